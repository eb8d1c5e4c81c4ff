"""Seeded, stratified subsets. A group of pictures stays on one side."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.linkage import first_equal
from itn_tf.data.marks import mark

_SPARE_SHARE = 0.1
_MOST_SPARED = 500


def hold_out(data: Labelled, share: float, seed: int) -> tuple[Labelled, Labelled]:
    """`(kept, held)`, where `held` has about `share` of each class, but never all of it."""
    return _split(data, seed, lambda keys: keys[: max(1, round(share * len(keys)))])


def hold_out_stably(data: Labelled, share: float, seed: int) -> tuple[Labelled, Labelled]:
    """As `hold_out`, but each group draws its own lot, so that adding others does not move it.

    A class that draws nothing lends one group, until it has one of its own to hold out.
    """
    limit = np.uint64(share * 2**64)
    return _split(data, seed, lambda keys: keys[: max(1, np.searchsorted(keys, limit))])


def spare(data: Labelled, seed: int, least: int) -> tuple[Labelled, Labelled]:
    """`(kept, held)`: a tenth of each class, from the pictures that `at_most` would take last.

    Args:
        least: how many a class of four to nine groups gives.
    """
    most = max(1, _MOST_SPARED // len(data.class_names))

    def last(keys: np.ndarray) -> np.ndarray:
        count = min(most, max(int(_SPARE_SHARE * len(keys)), least * (len(keys) >= 4)))
        return keys[len(keys) - count :]

    return _split(data, seed, last)


def at_most(data: Labelled, per_class: int, seed: int) -> Labelled:
    """Up to `per_class` random images of each class."""
    order = np.argsort(_keys(data, seed), kind="stable")
    rows = [order[data.labels[order] == label][:per_class] for label in np.unique(data.labels)]
    return data[np.sort(np.concatenate(rows))]


def turns(labels: np.ndarray) -> np.ndarray:
    """For each label, how many equal ones come before it."""
    order = np.argsort(labels, kind="stable")
    return (np.arange(len(labels)) - np.searchsorted(labels[order], labels[order]))[order.argsort()]


def folds(
    labels: np.ndarray, groups: np.ndarray, count: int, seed: int, given: np.ndarray | int = -1
) -> np.ndarray:
    """`[N]` fold numbers below `count`. A group has one fold, and a class's groups spread evenly.

    So a class with two groups is in two folds, and one with a single group is in one.

    Args:
        given: folds that pictures have already, or −1. Their groups stay there.
    """
    ids, numbers = np.unique(groups, return_inverse=True)
    members: list[Counter[int]] = [Counter() for _ in ids]
    for number, label in zip(numbers.tolist(), labels.tolist(), strict=True):
        members[number][label] += 1
    available = Counter(label for member in members for label in member)
    group_counts = {label: [0] * count for label in available}
    picture_counts = {label: [0] * count for label in available}
    totals, chosen = [0] * count, np.full(len(ids), -1)
    np.maximum.at(chosen, numbers, given)
    dealt = chosen.tolist()

    def urgency(number: int) -> tuple[int, ...]:
        member = members[number]
        rarest = min((available[c], c) for c in member)
        return dealt[number] < 0, -len(member), *rarest, -member.total()

    for number in sorted(np.random.default_rng(seed).permutation(len(ids)).tolist(), key=urgency):
        member = members[number]
        *_, fold = min(
            (
                sum(group_counts[c][f] / available[c] for c in member),
                sum(picture_counts[c][f] for c in member),
                totals[f],
                f,
            )
            for f in (range(count) if dealt[number] < 0 else [dealt[number]])
        )
        for label, size in member.items():
            group_counts[label][fold] += 1
            picture_counts[label][fold] += size
        totals[fold] += member.total()
        chosen[number] = fold
    return chosen[numbers]


def _split(
    data: Labelled, seed: int, choose: Callable[[np.ndarray], np.ndarray]
) -> tuple[Labelled, Labelled]:
    """`choose` picks what to hold out from a class's distinct keys, which are sorted."""
    keys, held = _group_keys(data, seed), np.zeros(len(data), bool)
    classes = sorted((np.flatnonzero(data.labels == c) for c in np.unique(data.labels)), key=len)
    for rows in classes:
        distinct = np.unique(keys[rows])
        held[rows] = np.isin(keys[rows], choose(distinct)[: len(distinct) - 1])
    if data.group_ids is not None:
        # A group with several classes follows the rarest, unless that leaves a class untrained.
        rarest_first = np.concatenate([np.zeros(0, int), *classes])
        held[rarest_first] = held[rarest_first][first_equal(keys[rarest_first])]
        for rows in classes:
            if held[rows].all():
                held[keys == keys[rows].max()] = False
    return data[~held], data[held]


def _group_keys(data: Labelled, seed: int) -> np.ndarray:
    """One key for each group. A picture that is alone in its group has the key of `_keys`."""
    if data.group_ids is None:
        return _keys(data, seed)
    arrays = {} if data.files is not None else {m: i for i, m in enumerate(data.marks().tolist())}
    contents = (data.images[arrays[int(g)]] if int(g) in arrays else g for g in data.group_ids)
    return np.array([mark(content, str(seed)) for content in contents], np.uint64)


def _keys(data: Labelled, seed: int) -> np.ndarray:
    """A random number for each image that depends on what it shows, not on its place."""
    contents = data.images if data.files is None else data.files["original"]
    return np.array([mark(content, str(seed)) for content in contents], np.uint64)
