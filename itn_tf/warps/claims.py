"""What a model withstands, in words: the ranges that it learned from."""

import math
from collections import defaultdict

import numpy as np
import tensorflow as tf

from itn_tf.warps.cpab import CPAB
from itn_tf.warps.policy import WarpPolicy
from itn_tf.warps.settings import EXTENTS, SWITCHES, WarpSettings

NOUNS = {
    "max_rotation": "turns",
    "max_shear": "shears",
    "max_zoom": "zooms",
    "max_shift": "shifts",
    "max_deformation": "deformations",
    "mirror_share": "mirroring",
    "max_brightness": "changes of brightness",
    "max_contrast": "changes of contrast",
    "max_colour": "changes of colour",
    "inversion_share": "negatives",
}
_MOST_NAMES, _MOST_EXCEPTIONS = 3, 2


def claims(policy: WarpPolicy) -> dict[str, str]:
    """For each range that changes anything, such as "turns of ±40°, but ±15° for 6 and 9"."""
    found = {}
    for name, width in policy.ranges.ranges().items():
        if width == EXTENTS[name].rest:
            continue
        limited = defaultdict(list)
        for class_name, own in sorted(policy.class_ranges(name).items(), key=lambda item: item[1]):
            limited[_amount(policy.ranges, name, own)].append(class_name)
        exceptions = [f"{amount} for {_listed(names)}" for amount, names in limited.items()]
        if rest := sum(map(len, list(limited.values())[_MOST_EXCEPTIONS:])):
            exceptions[_MOST_EXCEPTIONS:] = [f"less for {rest} more"]
        whole = f" of {_amount(policy.ranges, name, width)}" * (name not in SWITCHES)
        found[name] = NOUNS[name] + whole + f", but {', '.join(exceptions)}" * bool(exceptions)
    return found


def _amount(ranges: WarpSettings, name: str, width: float) -> str:
    if width == EXTENTS[name].rest:
        return "not" if name in SWITCHES else "none"
    if EXTENTS[name].rest:
        return f"{1 / width:.2f} to {width:.2f} times"
    if name == "max_deformation":
        return f"about {_mean_move(ranges):.0%} of the side"
    return {
        "max_rotation": f"±{width:.0f}°",
        "max_shear": f"±{math.degrees(math.atan(width)):.0f}°",
        "max_shift": f"±{width:.0%} of the side",
        "max_brightness": f"±{255 * width:.0f} levels of 255",
    }.get(name, f"±{width:.0%}")


def _listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _mean_move(ranges: WarpSettings) -> float:
    """The mean distance that a random deformation moves a point of the unit square."""
    family, random = CPAB(ranges), np.random.default_rng(0)
    x, y = tf.constant(random.uniform(-0.5, 0.5, (2, 64, 1, 16)), "float32")
    amounts = tf.constant(random.uniform(-1, 1, (64, len(family.parameters))), "float32")
    moved_x, moved_y = family.source(amounts, x, y, (1, 1))
    return float(np.hypot(moved_x - x, moved_y - y).mean())
