"""Chooses the pictures that are most worth labelling next (active learning)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from itn_tf.evaluation.opened_run import OpenedRun, directions
from itn_tf.serving.prediction import Paths, files_at

_POOL = 2000  # The least sure pictures, among which it chooses.


def queue_images(model: str | Path, paths: Paths, count: int) -> Iterator[Path]:
    """Does what `predict --queue` does: yields up to `count` pictures, the most useful first.

    Raises:
        UserError: after the last, naming every picture that could not be read.
    """
    run, most = OpenedRun(model, "--queue"), max(_POOL, 2 * count)
    seen, pool = set(run.statistics.learned.tolist()), []
    for batch in run.batches(files_at(paths)):
        each = doubts(batch.probabilities), batch.paths, batch.directions, batch.digests.tolist()
        for doubt, path, direction, digest in zip(*each, strict=True):
            pool += [(doubt, path, direction.copy())] * (digest not in seen)
            seen.add(digest)
        pool = sorted(pool, key=lambda own: -own[0])[:most]
    if pool:
        weights, files, points = zip(*pool, strict=True)
        known = directions(run.statistics, run.statistics.pictures().points)
        yield from (files[i] for i in covering(np.stack(points), np.array(weights), known, count))
    run.reader.report_broken()


def doubts(probabilities: np.ndarray) -> np.ndarray:
    """One less the margin between the two likeliest classes."""
    others = np.sort(probabilities, 1)[:, :-1]
    return np.asarray(others.sum(1) + others[:, -1] + 1e-30)


def covering(points: np.ndarray, weights: np.ndarray, known: np.ndarray, count: int) -> list[int]:
    """Greedy facility location on unit vectors.

    Each choice is the one that brings the weighted points closest to a labelled one, so it is
    unsure, like many unsure ones, and unlike those that are `known` or chosen.
    """
    likeness, chosen = points @ points.T, list[int]()
    covered = np.max(points @ known.T, 1, initial=0)
    for _ in range(min(count, len(points))):
        gains = (likeness - covered).clip(0) @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return chosen
