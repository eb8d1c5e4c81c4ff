"""Learns the open ranges of a policy, and each class's limits, from labelled images."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from itn_tf.data.stored import Images
from itn_tf.warps.lighting import TINTS
from itn_tf.warps.limits import DEVIATIONS, ClassLimits
from itn_tf.warps.neighbours import NeighbourProxy
from itn_tf.warps.policy import WarpPolicy
from itn_tf.warps.ranges import Proxy, Trials
from itn_tf.warps.settings import EXTENTS, SWITCHES, WarpSettings

# A network pays for width in training steps, which no proxy shows. So these end where trials on
# validation images found that its error on unwarped ones begins to rise.
_WIDTHS = {
    "max_rotation": (5, 10, 15, 22, 30, 45, 60, 75, 90, 120, 150, 180),
    "max_shear": (0.07, 0.15, 0.22),
    "max_zoom": (1.07, 1.15, 1.22, 1.3),
    "max_shift": (0.03, 0.06, 0.1, 0.14, 0.18, 0.22, 0.25),
    "max_deformation": (0.3, 0.6, 0.9),
    "max_brightness": (0.05, 0.1),
    "max_contrast": (1.15, 1.3),
    "max_colour": (0.12, 0.25),
}
_MOST_FREE = {name: widths[-1] for name, widths in _WIDTHS.items()} | {"max_deformation": 0.6}
_FEW_IMAGES = 2000  # A network passes over so few often enough to afford any deformation.
_FEWEST_STEPS = 600  # In fewer, it can afford no more than the safe ranges.
# Neighbours hardly mind turns of any size, while a network must learn every angle anew.
_DEAR = {"max_rotation": 30}
# Images that the proxy cannot label leave a network few steps to spare.
_CAUTIOUS = {"max_rotation": 10, "max_deformation": 0.3}
# For a frozen network, each width is another pass over the pictures.
_FROZEN_WIDTHS: dict[str, Sequence[float]] = {name: (most,) for name, most in _MOST_FREE.items()}
_FROZEN_WIDTHS |= {"max_rotation": (45, 90, 180), "mirror_share": (0.5,)}
_MOST_IMAGES, _MOST_FROZEN_IMAGES, _MOST_CLASSES = 400, 140, 20
# How useful changed images must be to the proxy, beside the originals. Some mirrored digits are
# still themselves; but negatives say nothing at all, unless the data has both kinds.
_SYMMETRY = {"mirror": 0.7, "inversion": 0.3}


class RangeSearch:
    """On uint8 images. A stated range holds for every class.

    Args:
        class_names: by default, the labels' numbers.
    """

    def __init__(
        self,
        images: Images,
        labels: np.ndarray,
        settings: WarpSettings,
        seed: int,
        class_names: Sequence[str] = (),
    ) -> None:
        self.images, self.settings, self.seed = images, settings, seed
        self.names = class_names or [str(label) for label in range(labels.max(initial=0) + 1)]
        self.present, self.labels = np.unique(labels, return_inverse=True)
        self.rows, self.wanted = self._rows(_MOST_IMAGES), settings.open_ranges()

    def for_training(self, steps: float = math.inf) -> WarpPolicy:
        """The policy for a network that descends for so many steps."""
        ranges = dict(self._safe)
        for name, trials in self._trials.items() if steps >= _FEWEST_STEPS else ():
            most = _MOST_FREE[name] if len(self.labels) > _FEW_IMAGES else math.inf
            ranges[name] = max(ranges[name], trials.widest(most, _DEAR.get(name, math.inf)))
        return self._policy(ranges)

    def for_frozen(self, proxy_of: Callable[[np.ndarray], Proxy]) -> WarpPolicy:
        """The policy for a frozen network's views, given its proxy for any rows of the images."""
        ranges = dict(self._safe)
        if names := [name for name in ranges if name in _FROZEN_WIDTHS and self._changes(name)]:
            proxy = proxy_of(self._rows(_MOST_FROZEN_IMAGES))
        for name in names:
            if wider := [width for width in _FROZEN_WIDTHS[name] if width > ranges[name]]:
                trials = Trials(proxy, self.settings, name, wider, self._limits.widest(name))
                ranges[name] = max(ranges[name], trials.widest())
        return self._policy(ranges)

    @cached_property
    def _limits(self) -> ClassLimits:
        widest = {name: own[-1] for name, own in _WIDTHS.items()} | dict.fromkeys(SWITCHES, 0.5)
        settings = self.settings.having(**widest)
        return ClassLimits(self.images, self.labels, settings, self.wanted, self.seed)

    @cached_property
    def _trials(self) -> dict[str, Trials]:
        if not (len(self.rows) and self.wanted):
            return {}
        grey, labels = self._grey(self.rows), self.labels[self.rows]
        coloured = NeighbourProxy(np.asarray(self.images[self.rows]), labels)
        return {
            name: Trials(
                coloured if EXTENTS[name].family == "lighting" else grey,
                self.settings,
                name,
                _WIDTHS[name],
                self._limits.widest(name),
            )
            for name in self.wanted
            if name in _WIDTHS and self._changes(name)
        }

    @cached_property
    def _safe(self) -> dict[str, float]:
        """Ranges that cover how the images differ, and are otherwise near the usual ones."""
        if not (len(self.rows) and self.wanted):
            return {}
        ranges = {}
        for name, trials in self._trials.items():
            usual = EXTENTS[name].usual
            ranges[name] = trials.safe(usual if trials.can_tell else _CAUTIOUS.get(name, usual))
        ranges |= _lighting_spread(np.asarray(self.images[self.rows]), self.labels[self.rows])
        for name in SWITCHES.keys() & self.wanted:
            # The few classes that it would turn into others must not speak against it.
            is_free, parameter = self._limits.widest(name) > 0, SWITCHES[name]
            rows = self._rows(_MOST_IMAGES, is_free) if is_free.mean() >= 0.5 else self.rows[:0]
            holds = len(rows) and self._grey(rows).is_symmetry(parameter, _SYMMETRY[parameter])
            ranges[name] = 0.5 * bool(holds)
        return {name: ranges[name] for name in self.wanted}

    def _policy(self, learned: dict[str, float]) -> WarpPolicy:
        ranges = self.settings.having(**self.settings.ranges() | learned)
        shares = self._limits.shares(ranges) if learned else {}
        factors = {parameter: own.round(2).tolist() for parameter, own in shares.items()}
        classes = tuple(
            (self.names[label], {name: own[i] for name, own in factors.items() if own[i] < 1})
            for i, label in enumerate(self.present)
        )
        return WarpPolicy(ranges, classes).with_classes(self.names)

    def _rows(self, most: int, is_wanted: np.ndarray | bool = True) -> np.ndarray:
        """As many of each of some classes, and none that is alone in one."""
        random, labels = np.random.default_rng(self.seed), self.labels
        classes = np.flatnonzero((np.bincount(labels) > 1) & is_wanted)
        classes, order = (
            random.permutation(classes)[:_MOST_CLASSES],
            random.permutation(len(labels)),
        )
        rows = [order[labels[order] == label][: most // len(classes)] for label in classes]
        return np.concatenate(rows) if len(rows) > 1 else order[:0]

    def _changes(self, name: str) -> bool:
        return name != "max_colour" or self.images.shape[3] > 1

    def _grey(self, rows: np.ndarray) -> NeighbourProxy:
        grey = np.asarray(self.images[rows]).mean(3, np.float32, keepdims=True)
        return NeighbourProxy(grey, self.labels[rows])


def _lighting_spread(images: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Lighting changes at least about as much as it differs among the images of one class."""
    step = max(1, min(images.shape[1:3]) // 32)
    pixels = images[:, ::step, ::step] / np.float32(255)

    def spread(values: np.ndarray) -> float:
        variances = [values[labels == label].var(0, ddof=1) for label in np.unique(labels)]
        return DEVIATIONS * float(np.sqrt(np.mean(variances)))

    colour = 0.0
    if pixels.shape[3] == 3:
        colour = spread(2 * pixels.mean((1, 2)) @ np.linalg.pinv(TINTS))
    return {
        "max_brightness": round(min(spread(pixels.mean((1, 2, 3))), 0.3), 2),
        "max_contrast": round(min(math.exp(spread(np.log(pixels.std((1, 2, 3)) + 0.02))), 2), 2),
        "max_colour": round(min(colour, 0.5), 2),
    }
