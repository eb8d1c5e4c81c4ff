"""How like the known classes a picture is."""

from typing import Any

import numpy as np

# Chosen on validation photographs.
_SHARPNESS = 40.0
_NEARNESS = 1 / 3


def familiarity_scores(cosines: Any, ops: Any = np) -> Any:
    """From `[N, K]` cosines: the nearest class's lead over its rivals, and a part of its nearness.

    The lead tells a stranger between two classes, and the nearness one that is far from all.
    """
    ranked = ops.sort(cosines, 1)
    rivals = 1 + ops.sum(ops.exp(_SHARPNESS * ranked[:, :-1]), 1)  # The 1 is "anything else".
    return (1 + _NEARNESS) * ranked[:, -1] - ops.log(rivals) / _SHARPNESS


def familiarity(cosines: Any, reference: Any, ops: Any = np) -> Any:
    """The share of `reference` scores below each picture's; soft, so the lowest stay in order."""
    softness = 0.3 * ops.std(reference) * reference.shape[0] ** -0.2 + 1e-3
    gaps = (familiarity_scores(cosines, ops)[:, None] - reference) / softness
    return ops.mean(1 / (1 + ops.exp(ops.minimum(-gaps, 80.0))), 1)
