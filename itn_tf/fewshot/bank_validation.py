"""Whether interpolation helps classes that a bank has not seen, and how far it should go."""

from collections.abc import Sequence

import numpy as np

from itn_tf.backbones.embedder import Embedder
from itn_tf.heads.calibration import fit_scale
from itn_tf.heads.linear import log_sum_exp
from itn_tf.heads.plda import fit_plda

FEWEST_CLASSES, PICTURES = 6, 24
# Components differ so much that their mean is a short step, which pays to extrapolate.
_STEPS, _SHOTS, _DRAWS = (1.0, 2.0, 3.0), 5, 20


def moved_affine(template: np.ndarray, components: np.ndarray, step: float) -> np.ndarray:
    """ComBN with the weight `step` shared by all components, and the rest on the template."""
    return np.asarray(template + step * (components.mean(0) - template), np.float32)


def choose_step(
    embed: Embedder, components: np.ndarray, classes: Sequence[np.ndarray], seed: int
) -> float:
    """The step with the least few-shot loss, or 0 unless it gains two standard errors.

    A third of the classes are held out: neither their components nor their statistics are used.

    Args:
        classes: some pictures of each component's class.
    """
    if len(classes) < FEWEST_CLASSES:
        return 0.0
    order = np.random.default_rng(seed).permutation(len(classes))
    held, known = np.split(order, [len(classes) // 3])
    images, ends = np.concatenate(classes), np.cumsum([len(own) for own in classes])[:-1]

    def losses(step: float) -> np.ndarray:
        affine = moved_affine(embed.backbone.affine(), components[known], step)
        each = np.split(embed(images, affine)["embeddings"], ends)
        return _few_shot_losses([each[i] for i in known], [each[i] for i in held], seed)

    unmoved, best, most = losses(0), 0.0, 0.0
    for step in _STEPS:
        gains = unmoved - losses(step)
        if not gains.mean() > most:  # Further steps would only be worse.
            break
        most = gains.mean()
        best = step if most > 2 * gains.std() / np.sqrt(len(gains)) else best
    return best


def _few_shot_losses(
    known: Sequence[np.ndarray], held: Sequence[np.ndarray], seed: int
) -> np.ndarray:
    """Each held picture's mean log loss as a query, among all the held classes."""
    plda, random = fit_plda(known), np.random.default_rng(seed)
    points, sizes = plda.project(np.concatenate(held)), np.array([len(own) for own in held])
    labels, shots = np.repeat(np.arange(len(held)), sizes), np.minimum(_SHOTS, sizes // 2)
    logits, rows = [], []
    for _ in range(_DRAWS):
        each = [random.permutation(np.flatnonzero(labels == c)) for c in range(len(held))]
        means = np.stack([points[own[:n]].mean(0) for own, n in zip(each, shots, strict=True)])
        rows.append(np.concatenate([own[n:] for own, n in zip(each, shots, strict=True)]))
        logits.append(plda.given(means, shots).log_densities(points[rows[-1]]))
    z, asked = np.concatenate(logits), np.concatenate(rows)
    z *= fit_scale(z, np.eye(len(held))[labels[asked]])
    found = log_sum_exp(z) - z[np.arange(len(z)), labels[asked]]
    return np.asarray(
        np.bincount(asked, found, len(labels)) / np.bincount(asked, None, len(labels)).clip(1)
    )
