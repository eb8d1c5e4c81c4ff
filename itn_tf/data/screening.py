"""Checks that hold for every source: pictures and labels that would mislead a fit or a figure."""

from collections.abc import Iterable, Mapping

import numpy as np

from itn_tf.data.copies import find_copies, fingerprints
from itn_tf.data.labelled import Labelled
from itn_tf.data.levels import FULL_RANGE
from itn_tf.data.linkage import first_equal
from itn_tf.data.marks import mark
from itn_tf.data.names import plain_spelling
from itn_tf.data.reading import Reading, some
from itn_tf.data.stored import joined
from itn_tf.data.thumbnails import thumbnails_of, with_thumbnails
from itn_tf.errors import UserError

_NARROWEST = 16  # Levels. It is what the high byte of 12-bit pictures spans.


def refuse_two_spellings(names: Iterable[str], source: str) -> None:
    spellings: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        spellings.setdefault(plain_spelling(name), []).append(name)
    alike = [own for own in spellings.values() if len(own) > 1]
    is_alphabet = len(alike) > 2 and all(len(name) == 1 for own in alike for name in own)
    if alike and not is_alphabet:
        raise UserError(
            f"{source} has classes that differ only in spelling: "
            f"{some([' and '.join(map(repr, own)) for own in alike], separator='; ')}. "
            "Give them one name if they are one class, or clearly different names if not."
        )


def refuse_blank(data: Labelled, source: str, reading: Reading) -> None:
    """Fails if nothing is left to tell classes apart by, or a model's scale hides 16-bit values."""
    is_alone = len(np.unique(data.labels)) < 2
    if not len(data) or (is_alone and not reading.has_deep):
        return
    low = high = data.images[0]
    for image in data.images:
        low, high = np.minimum(low, image), np.maximum(high, image)
        if (is_alone or (high - low).max() > 1) and high.max() - low.min() > _NARROWEST:
            return
    state = "equal" if (high - low).max() <= 1 else "nearly blank"
    scale = " 16-bit values are scaled from {} to {}.".format(*reading.levels or FULL_RANGE)
    raise UserError(
        f"The pictures of {source} are all {state} once decoded, with values from {low.min()} to "
        f"{high.max()} of 255. Open {data.name(0)} to see why. Save them as PNG files, with no "
        "transparency, and with their content spread over the range of values."
        + scale
        * reading.has_deep
    )


def screened(splits: Mapping[str, Labelled], source: str, reading: Reading) -> dict[str, Labelled]:
    """The splits without pictures that have two labels, or that copy one of an earlier split.

    Args:
        splits: with the same classes, in the order train, validation, test.
    """
    parts = {name: with_thumbnails(part) for name, part in splits.items()}
    kept = sound_rows(parts, source, reading)
    return {n: part if len(part) == len(kept[n]) else part[kept[n]] for n, part in parts.items()}


def sound_rows(
    parts: Mapping[str, Labelled], source: str, reading: Reading
) -> dict[str, np.ndarray]:
    """The rows of each split that `screened` keeps."""
    sides = np.repeat(np.arange(len(parts)), list(map(len, parts.values())))
    rows = np.concatenate([np.arange(len(part)) for part in parts.values()])
    labels = np.concatenate([part.labels for part in parts.values()])
    thumbnails = joined([thumbnails_of(part) for part in parts.values()])
    copies, by_side = find_copies(fingerprints(thumbnails), labels, thumbnails), list(parts.items())

    def name(i: int) -> str:
        split, part = by_side[sides[i]]
        return f"{split} {part.name(rows[i])}" if part.files is None else part.name(rows[i])

    def conflicts(first: np.ndarray) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for i in np.flatnonzero(np.isin(first, first[labels != labels[first]])).tolist():
            found.setdefault(first[i], []).append(i)
        return found

    def take_a_class(found: dict[int, list[int]]) -> bool:
        lost = np.array([i for own in found.values() for i in own if not sides[i]], int)
        counts = by_side[0][1].counts()
        return bool((np.bincount(labels[lost], minlength=len(counts)) > counts / 2).any())

    twice = conflicts(copies)
    if take_a_class(twice):
        # The classes may be versions of each picture, such as sharp and blurred ones.
        exact = [mark(image) for part in parts.values() for image in part.images]
        twice = conflicts(first_equal(np.array(exact, np.uint64)))
    described = [
        " = ".join(f"{name(i)} ({by_side[0][1].class_names[labels[i]]})" for i in own)
        for own in twice.values()
    ]
    if take_a_class(twice):
        raise UserError(
            f"Most pictures of a class in {source} are also in another: "
            f"{some(described, separator='; ')}. Give each picture one class."
        )
    reading.skip("pictures that are in two classes", described)
    kept = ~np.isin(np.arange(len(labels)), [i for own in twice.values() for i in own])
    found = {}
    for side, split in enumerate(parts):
        own = np.flatnonzero(kept & (sides == side))
        seen = sides[copies[own]] < side
        pairs = [f"{name(i)} = {name(copies[i])}" for i in own[seen]]
        leave_out_copies(pairs, len(own), f"{split} pictures", reading)
        found[split] = rows[own[~seen]]
    return found


def leave_out_copies(copies: list[str], total: int, what: str, reading: Reading) -> None:
    """Records that some pictures will not count in a figure, or fails if too few others do."""
    if total - len(copies) < max(total / 10, min(5, total / 2)):
        raise UserError(
            f"{len(copies):,} of the {total:,} {what} are copies of pictures that the model learns "
            f"from ({some(copies, 2, '; ')}), which leaves too few to measure on. Give new "
            "pictures, or remove the copies."
        )
    reading.skip(f"{what} that are copies of pictures that the model learns from", copies)
