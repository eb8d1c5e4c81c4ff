"""An augmentation policy: the ranges of the warps, and how much of them each class takes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from itn_tf.warps.families import Warp
from itn_tf.warps.settings import EXTENTS, WarpSettings

Limits = Mapping[str, float]  # For parameters of a `Warp`, the share of the range; others have 1.


@dataclass(frozen=True)
class WarpPolicy:
    """A class that it does not know gets the strictest limit of each parameter."""

    ranges: WarpSettings
    classes: tuple[tuple[str, Limits], ...] = ()  # Names and limits, in the order of the labels.

    @cached_property
    def warp(self) -> Warp:
        return Warp(self.ranges)

    def limited(self) -> dict[str, Limits]:
        """The classes that have any limit."""
        return {name: limits for name, limits in self.classes if limits}

    def factors(self, labels: np.ndarray) -> np.ndarray:
        """`[N, P]`, by which the amounts for images of these classes are multiplied."""
        rows = [*(limits for _, limits in self.classes), self._strictest()]
        table = np.array([[row.get(p, 1) for p in self.warp.parameters] for row in rows], "f")
        return table[np.where((labels >= 0) & (labels < len(self.classes)), labels, -1)]

    def draw(self, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """`[N, P]` amounts for `warp`, uniform within each class's limits."""
        factors = self.factors(labels)
        return factors * random.uniform(-1, 1, factors.shape)

    def with_classes(self, class_names: Sequence[str]) -> Self:
        """For labels that number these classes."""
        known, strictest = dict(self.classes), self._strictest()
        return replace(self, classes=tuple((n, known.get(n, strictest)) for n in class_names))

    def within(self, other: Self) -> Self:
        """What both cover, where both are for the same classes or one has no limits."""
        ours, theirs = self.ranges.ranges(), other.ranges.ranges()
        if ours.keys() != theirs.keys():
            return self if len(ours) < len(theirs) else other
        ranges = {name: min(ours[name], theirs[name]) for name in ours}
        classes: dict[str, dict[str, float]] = {n: {} for n, _ in self.classes or other.classes}
        for policy, (name, whole) in product((self, other), ranges.items()):
            for class_name, width in policy.class_ranges(name).items():
                for parameter in EXTENTS[name].parameters if width < whole else ():
                    share, limits = round(EXTENTS[name].share(width, whole), 2), classes[class_name]
                    limits[parameter] = min(share, limits.get(parameter, 1))
        return type(self)(self.ranges.having(**ranges), tuple(classes.items()))

    def class_ranges(self, name: str) -> dict[str, float]:
        """For the classes that take less than the whole of a range, what they take."""
        extent, found = EXTENTS[name], {}
        for class_name, limits in self.classes:
            if (share := min((limits.get(p, 1) for p in extent.parameters), default=1)) < 1:
                found[class_name] = extent.scaled(self.ranges.range(name), share)
        return found

    def _strictest(self) -> Limits:
        limited = self.limited().values()
        return {name: min(own.get(name, 1) for own in limited) for own in limited for name in own}

    def to_json(self) -> str:
        return json.dumps(
            self.ranges.flat() | ({"classes": self.classes} if self.limited() else {})
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        classes = tuple((name, limits) for name, limits in values.pop("classes", ()))
        return cls(WarpSettings.create(**values), classes)


NO_WARPS = WarpPolicy(WarpSettings(warp=("none",)))
