"""Runs one method on episodes, and chooses its rate on validation episodes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from itn_tf.interpolation.learning import Learned, Learner
from itn_tf.interpolation.methods import RATES, Method
from itn_tf.interpolation.pictures import Support
from itn_tf.interpolation.sampling import Episode, first_shots
from itn_tf.interpolation.selection import component_accuracies
from itn_tf.interpolation.settings import LearnSettings
from itn_tf.knowledge.calibration import outcomes

_RATE_STEP = 3
_MOST_RATES = 6
_AT_ONCE = 48


class Outcome(NamedTuple):
    """How an episode went."""

    confidence: np.ndarray  # for each query
    correct: np.ndarray
    components: list[float]  # Against the rest: the accuracy of each chosen component by itself.


def run_trials(
    learner: Learner, method: Method, episodes: Sequence[Episode], settings: LearnSettings
) -> Iterator[Outcome | None]:
    """An outcome for each episode; `None` where too few components pass the threshold."""
    if method.family == "max":
        yield from _upper_bound(learner, method, episodes, settings)
        return
    # Tasks with kernels of their own are too large to hold many of.
    size = 1 if method.family in ("full", "sgm", "l2") else _AT_ONCE
    for start in range(0, len(episodes), size):
        group = dict(enumerate(episodes[start : start + size], start))
        chosen = {
            i: learner.choose(method, _judged(method, e, i), settings) for i, e in group.items()
        }
        if method.family == "single":
            yield from (_single(learner, chosen[i], e.queries) for i, e in group.items())
            continue
        possible = [i for i in group if all(map(len, chosen[i]))]
        supports, components = [group[i].support for i in possible], [chosen[i] for i in possible]
        learned = learner.learn(method, supports, settings, components) if possible else []
        results = dict(zip(possible, learned, strict=True))
        for i, episode in group.items():
            shown = chosen[i] if method.selection == "threshold" else []
            yield _measure(learner, results[i], episode.queries, shown) if i in results else None


def tune(
    learner: Learner, method: Method, episodes: Sequence[Episode], settings: LearnSettings
) -> dict[float, float]:
    """The accuracy on `episodes` of each of some learning rates.

    Rates go up and down from the method's own by threes, until the best lies between two others.
    """
    tried: dict[float, float] = {}
    own = RATES[method.family]
    candidates = [own, own / _RATE_STEP, own * _RATE_STEP]
    while candidates and len(tried) < _MOST_RATES:
        rate = candidates.pop(0)
        results = run_trials(learner, method, episodes, replace(settings, learning_rate=rate))
        tried[rate] = float(np.mean([result.correct.mean() for result in results if result]))
        best = max(tried, key=tried.__getitem__)
        if not candidates and best in (min(tried), max(tried)):
            candidates = [best / _RATE_STEP if best == min(tried) else best * _RATE_STEP]
    return tried


def _judged(method: Method, episode: Episode, number: int) -> Support:
    if method.selection_shots:
        return first_shots(episode.oracle, method.selection_shots, number)
    return episode.oracle if method.is_oracle else episode.support


def _single(learner: Learner, chosen: list[np.ndarray], queries: Support) -> Outcome:
    logits = learner.pictures.scores(queries.rows)[:, np.concatenate(chosen)]
    return Outcome(
        *outcomes(np.pad(logits, [(0, 0), (0, int(queries.against_rest))]), queries.labels), []
    )


def _upper_bound(
    learner: Learner, method: Method, episodes: Sequence[Episode], settings: LearnSettings
) -> Iterator[Outcome]:
    """BN fine-tuning on all training pictures, as for a component, once for each set of them."""
    known: dict[bytes, Learned] = {}
    for episode in episodes:
        key = episode.oracle.rows.tobytes()
        if key not in known:
            (known[key],) = learner.learn(method, [episode.oracle], settings)
        yield _measure(learner, known[key], episode.queries, [])


def _measure(
    learner: Learner, learned: Learned, queries: Support, chosen: list[np.ndarray]
) -> Outcome:
    pictures = learner.pictures
    logits = learned.logits_of(pictures, queries.rows)
    alone = []
    if chosen and queries.against_rest:
        scores = pictures.scores(queries.rows)[:, chosen[0]]
        alone = component_accuracies(scores, queries.labels == 0).tolist()
    return Outcome(*outcomes(np.nan_to_num(logits), queries.labels), alone)
