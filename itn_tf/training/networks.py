"""The backbones that candidates read, each of which embeds the pictures once."""

import math
import time
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.catalog import architecture_of, make_backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.backbones.joined import join
from itn_tf.data.shapes import PRETRAINED_SIDE
from itn_tf.training.folds import Arrays, Folds
from itn_tf.warps.policy import WarpPolicy

_MOST_WITH_TOKENS = 5000  # Each takes 25 KB of a run that serves a patch head.


class Network:
    """A backbone that candidates read.

    Attributes:
        cost: of one picture, where ResNet-18's is 1. It is counted, not timed, so choices repeat.
    """

    def __init__(
        self,
        name: str,
        key: str,
        make: Callable[[], Backbone],
        folds: Folds,
        policy: WarpPolicy | None = None,
    ) -> None:
        self.name, self.key, self._make, self.folds, self._paid = name, key, make, folds, 0
        self.seconds, self.policy = 0.0, policy or folds.policy  # Spent on embedding; of its views.

    @cached_property
    def backbone(self) -> Backbone:
        return self._make()

    @cached_property
    def cost(self) -> float:
        return self.backbone.products() / 1.8e9

    @cached_property
    def has_tokens(self) -> bool:
        return len(self.folds.data) <= _MOST_WITH_TOKENS and "tokens" in self.backbone.readouts()

    @cached_property
    def embed(self) -> Embedder:
        """It takes pictures at the run's size."""
        names = ["embeddings", *["0.tokens"] * self.has_tokens]
        return Embedder(join(self.folds.data.shape, [self.backbone]), names)

    def work(self) -> float:
        """What is left to do to embed all pictures."""
        return (len(self.folds.data) - self._paid) * self.folds.views * self.cost

    def first_views(self, count: int | None = None) -> Arrays:
        """The `embeddings`, and any `0.tokens`, each `[V, count, ...]`."""
        parts, started = [], time.monotonic()
        for chunk in self.folds.chunks(self.key, lambda: self.embed, self.policy, count):
            parts.append(chunk)
            done = sum(part["embeddings"].shape[1] for part in parts)
            before, self._paid = self.work(), max(self._paid, done)
            self.folds.bar.update(before - self.work())
        self.seconds += time.monotonic() - started
        return {name: np.concatenate([part[name] for part in parts], 1) for name in parts[0]}

    @cached_property
    def views(self) -> Arrays:
        return self.first_views()


def pretrained_network(name: str, number: int, folds: Folds) -> Network:
    """At the size that it was trained at, or at a larger one that `--image_size` gave."""
    is_larger = math.prod(folds.data.shape[:2]) > PRETRAINED_SIDE**2
    usual = PRETRAINED_SIDE, PRETRAINED_SIDE, 3
    shape = architecture_of(name).fitted(folds.data.shape if is_larger else usual)
    return Network(short_name(name), f"frozen{number}", partial(make_backbone, name, shape), folds)


def short_name(name: str) -> str:
    """Such as `resnet18`. A file that has the hub's own name is known by its folder's."""
    path = Path(name)
    return path.parent.name if path.name == "model.safetensors" else path.name.partition(".")[0]
