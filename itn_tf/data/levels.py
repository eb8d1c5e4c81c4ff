"""The scale of 16-bit pictures. Cameras use only a part of that range, each its own."""

from collections.abc import Sequence

import numpy as np

# The 16-bit values that become 0 and 255.
Levels = tuple[int, int]
FULL_RANGE: Levels = (0, 65535)


def extremes(values: np.ndarray) -> np.ndarray:
    """A picture's least value, the ends of nearly all its values, and its greatest."""
    some = values.ravel()[:: 1 + values.size // 2**18]
    return np.r_[values.min(), np.quantile(some, [0.005, 0.995]), values.max()]


def choose_levels(pictures: Sequence[np.ndarray]) -> Levels:
    """The range that pictures with these `extremes` use, but for dead pixels and stray frames."""
    if not pictures:
        return FULL_RANGE
    least, lows, highs, greatest = np.transpose(pictures)
    low, high = np.quantile(lows, 0.02, method="higher"), np.quantile(highs, 0.98, method="lower")
    margin = high - low if high > low else np.inf
    low, high = int(max(least.min(), low - margin)), int(min(greatest.max(), high + margin))
    if high - low > FULL_RANGE[1] // 2:
        return FULL_RANGE
    step = 2 ** max(0, (high - low).bit_length() - 4)  # Round ends seldom move as files are added.
    return low // step * step, (high // step + 1) * step - 1


def scale_table(levels: Levels) -> np.ndarray:
    """The uint8 that each 16-bit value becomes."""
    low, high = levels
    return ((np.arange(2**16) - low) * 256 // (high - low + 1)).clip(0, 255).astype(np.uint8)
