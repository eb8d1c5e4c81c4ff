"""An augmentation policy: the ranges of the warps, and how much of them each class takes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from itn_tf.data.stored import Images
from itn_tf.warps.families import Warp
from itn_tf.warps.limits import class_limits
from itn_tf.warps.ranges import learn_ranges, proxy_rows
from itn_tf.warps.settings import SWITCHES, WarpSettings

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


def learn_policy(
    images: Images,
    labels: np.ndarray,
    settings: WarpSettings,
    seed: int,
    class_names: Sequence[str] = (),
    *,
    per_class: bool = True,
) -> WarpPolicy:
    """Learns the open ranges from uint8 images. A stated range holds for every class.

    Args:
        class_names: by default, the labels' numbers.
        per_class: whether to limit the classes that a learned range would turn into others.
    """

    def learned(settings: WarpSettings, among: np.ndarray) -> WarpSettings:
        rows = among[proxy_rows(labels[among], seed)]
        return learn_ranges(np.asarray(images[rows]), labels[rows], settings)

    ranges, wanted = learned(settings, np.arange(len(labels))), settings.open_ranges()
    if not (per_class and len(labels)):
        return WarpPolicy(ranges)
    names = class_names or [str(label) for label in range(labels.max() + 1)]
    present, numbers = np.unique(labels, return_inverse=True)
    refused = [name for name in wanted if name in SWITCHES and not ranges.range(name)]
    found = class_limits(
        images, numbers, ranges.having(**dict.fromkeys(refused, 0.5)), wanted, seed
    )
    for name in refused:
        is_free = found.get(SWITCHES[name], np.ones(1)) == 1
        if 0.5 <= is_free.mean() < 1:  # The few classes that it turns may be why it was refused.
            ranges = learned(ranges.having(**{name: None}), np.flatnonzero(is_free[numbers]))
        if not ranges.range(name):
            found.pop(SWITCHES[name], None)
    factors = {parameter: own.round(2).tolist() for parameter, own in found.items()}
    classes = tuple(
        (names[label], {parameter: own[i] for parameter, own in factors.items() if own[i] < 1})
        for i, label in enumerate(present)
    )
    return WarpPolicy(ranges, classes).with_classes(names)
