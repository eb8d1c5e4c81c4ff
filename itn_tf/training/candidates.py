"""The classifiers that `train` compares: heads on frozen networks, and networks that train."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.catalog import architecture_of, make_backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.backbones.joined import join
from itn_tf.data.batches import balanced_rows, batch_rows
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import PRETRAINED_SIDE
from itn_tf.errors import DivergenceError
from itn_tf.heads.linear import Head, Linear
from itn_tf.heads.logistic import fit_logistic
from itn_tf.heads.patch import fit_patch
from itn_tf.heads.statistics import FOLDS, ClassStatistics
from itn_tf.heads.whitened_means import USUAL_SCALE
from itn_tf.introspection.model import ITN
from itn_tf.runs.checkpoint import variables_of
from itn_tf.runs.loop import compiled_step
from itn_tf.runs.seeds import seeded_weights
from itn_tf.training.descent import build_model, restart
from itn_tf.training.final_fit import SMOOTHED_SCALE
from itn_tf.training.folds import Arrays, Folds
from itn_tf.training.settings import TrainSettings

SAMPLE = 1000  # Pictures that the patch head learns from, and that a large set is screened on.
_MOST_WITH_TOKENS = 5000  # Each takes 200 KB of disk.
SIDE, NORMS_SIDE = PRETRAINED_SIDE, 128  # What a pretrained network takes: frozen, and training.
PATCH_DECAYS = (0.1, 0.25)


class Network:
    """A backbone that candidates read.

    Attributes:
        cost: of one picture, where ResNet-18's is 1. It is counted, not timed, so choices repeat.
    """

    def __init__(self, name: str, key: str, make: Callable[[], Backbone], folds: Folds) -> None:
        self.name, self.key, self._make, self.folds, self._paid = name, key, make, folds, 0
        self.seconds = 0.0  # Spent on embedding.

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
        return (len(self.folds.data) - self._paid) * (1 + len(self.folds.amounts)) * self.cost

    def first_views(self, count: int | None = None) -> np.ndarray:
        """`[V, count, E]`."""
        parts, started = [], time.monotonic()
        for chunk in self.folds.chunks(self.key, lambda: self.embed, count):
            parts.append(chunk["views"])
            before, self._paid = self.work(), max(self._paid, sum(p.shape[1] for p in parts))
            self.folds.bar.update(before - self.work())
        self.seconds += time.monotonic() - started
        return np.concatenate(parts, 1)

    @cached_property
    def views(self) -> np.ndarray:
        return self.first_views()


def pretrained_network(name: str, number: int, folds: Folds) -> Network:
    """At the size that it was trained at, or at the pictures' if `--image_size` made them larger."""
    own = folds.data.shape if math.prod(folds.data.shape[:2]) > SIDE**2 else (SIDE, SIDE, 3)
    shape = architecture_of(name).fitted(own)
    return Network(_short_name(name), f"frozen{number}", partial(make_backbone, name, shape), folds)


def _short_name(name: str) -> str:
    """Such as `resnet18`. A file that has the hub's own name is known by its folder's."""
    path = Path(name)
    return path.parent.name if path.name == "model.safetensors" else path.name.partition(".")[0]


class Candidate:
    """Anything that gives logits for the pictures of a fold, having learned from the others.

    Attributes:
        networks: the frozen ones that it reads, or the one that it trains.
        scale: the usual factor that calibrates its logits.
        fold_work: roughly, for the progress bar.
    """

    name: str
    networks: Sequence[Network]
    scale, fold_work = 1.0, 100.0

    def work(self) -> float:
        """Of all its folds and its final fit, without embedding."""
        return (FOLDS + 1) * self.fold_work

    def parameters(self) -> int:
        return sum(network.backbone.count_params() for network in self.networks)

    def held_out(self, fold: int) -> np.ndarray:
        raise NotImplementedError

    def final(self) -> list[tuple[Head, Sequence[Network]]]:
        """Heads whose mean is its answer after learning from all folds, with what they read."""
        raise NotImplementedError


class Pooled(Candidate):
    """A head on the embeddings of frozen networks."""

    def __init__(self, kind: str, networks: Sequence[Network]) -> None:
        self.name, self.networks = f"{' + '.join(n.name for n in networks)}: {kind}", networks
        self.fit, self.scale = POOLED_HEADS[kind]
        self.folds = networks[0].folds
        self.fold_work = 40 + 0.05 * len(self.folds.data) * (1 + len(self.folds.amounts))

    def views(self, count: int | None = None) -> np.ndarray:
        return np.concatenate(
            [n.first_views(count) if count else n.views for n in self.networks], 2
        )

    def logits(self, views: np.ndarray, held: np.ndarray) -> np.ndarray:
        return self.fit(self.folds.statistics(views, ~held)).logits(views[0, held].astype("f"))

    def held_out(self, fold: int) -> np.ndarray:
        return self.logits(self.views(), self.folds.numbers == fold)

    def final(self) -> list[tuple[Head, Sequence[Network]]]:
        return [(self.fit(self.folds.statistics(self.views())), self.networks)]


# How each is fitted to class statistics, and its usual scale.
POOLED_HEADS: dict[str, tuple[Callable[[ClassStatistics], Head], float]] = {
    "whitened means": (ClassStatistics.whitened_means, USUAL_SCALE),
    "logistic": (fit_logistic, 1.5),
}


class Patches(Candidate):
    """The patch head on a frozen network's tokens."""

    scale = 3.0

    def __init__(self, network: Network, decay: float) -> None:
        self.name, self.networks, self.decay = (
            f"{network.name}: patches, decay {decay}",
            [network],
            decay,
        )
        self.folds = network.folds
        self.fold_work = min(len(self.folds.data), SAMPLE) * (
            0.4 + len(self.folds.data.class_names) / 30
        )

    def _tokens(self, end: int | None = None) -> Iterator[np.ndarray]:
        (network,) = self.networks
        return (
            own["0.tokens"] for own in self.folds.chunks(network.key, lambda: network.embed, end)
        )

    def _fit(self, fold: int) -> Head:
        tokens = np.concatenate(list(self._tokens(SAMPLE)))
        rows = np.flatnonzero(self.folds.numbers[: len(tokens)] != fold)
        return fit_patch(tokens[rows], self.folds.data.labels[rows], self.decay)

    def held_out(self, fold: int) -> np.ndarray:
        head, is_held = self._fit(fold), iter(self.folds.numbers == fold)
        held = (own[[next(is_held) for _ in own]].astype("f") for own in self._tokens())
        return np.concatenate([head.logits(tokens) for tokens in held])

    def final(self) -> list[tuple[Head, Sequence[Network]]]:
        return [(self._fit(FOLDS), self.networks)]


class Trained(Candidate):
    """A network that ITN trains anew for each fold.

    From random weights, the folds' networks answer together, which beats one trained on all
    folds, and costs no further training. A pretrained one is too large for that: the first
    fold's serves alone, under whitened means of all the pictures.
    """

    def __init__(self, settings: TrainSettings, pictures: Labelled, folds: Folds) -> None:
        """`pictures` are those of the folds, at the size that the network takes."""
        self.settings, self.pictures, self.folds = settings, pictures, folds
        short = _short_name(settings.backbone)
        self.name = f"{short}: ITN" + (", normalisation layers" if settings.is_pretrained else "")
        self.scale = USUAL_SCALE if settings.is_pretrained else SMOOTHED_SCALE
        self.each = [
            Network(short, f"{short}{f}", partial(self._trained, f), folds) for f in range(FOLDS)
        ]
        self.networks = self.each[:1]
        self._step_work = settings.batch_size * (1.0 if settings.is_pretrained else 0.04)
        self.fold_work = 0.0  # It reports each step by itself.

    def work(self) -> float:
        return FOLDS * self.settings.steps * self._step_work

    def parameters(self) -> int:
        return super().parameters() * (1 if self.settings.is_pretrained else FOLDS)

    @cached_property
    def _model(self) -> tuple[ITN, Any, Arrays]:
        model = build_model(self.settings, self.pictures, self.folds.policy)
        return model, compiled_step(model), {k: v.numpy() for k, v in variables_of(model).items()}

    def _train(self, fold: int) -> Arrays:
        (model, step, start), settings = self._model, self.settings
        train, seed = self.pictures[self.folds.numbers != fold], settings.itn.seed + fold
        restart(model, start, settings, train, seed)
        rows = balanced_rows(train.labels)
        for number in range(settings.steps):
            batch = rows[batch_rows(len(rows), settings.batch_size, seed, number)]
            if not np.isfinite(step((train.images[batch], train.labels[batch]))["loss"]):
                raise DivergenceError(
                    f"{self.name} diverged. Lower --learning_rate, with a new --out."
                )
            self.folds.bar.update(self._step_work)
        weights = [
            *model.classifier.backbone.get_weights(),
            np.vstack(model.classifier.head.get_weights()),
        ]
        return {str(i): values for i, values in enumerate(weights)}

    def _weights(self, fold: int) -> list[np.ndarray]:
        return [
            *self.folds.kept(f"trained-{self.each[fold].key}", partial(self._train, fold)).values()
        ]

    def _trained(self, fold: int) -> Backbone:
        with seeded_weights(0):
            backbone = make_backbone(self.settings.backbone, self.pictures.shape)
        backbone.set_weights(self._weights(fold)[:-1])
        return backbone

    def held_out(self, fold: int) -> np.ndarray:
        if self.settings.is_pretrained:
            return Pooled("whitened means", [self.each[fold]]).held_out(fold)
        images = self.pictures[self.folds.numbers == fold].images
        features = Embedder(self.each[fold].backbone, ["features"])(images)["features"]
        return Linear(self._weights(fold)[-1]).logits(features)

    def final(self) -> list[tuple[Head, Sequence[Network]]]:
        if self.settings.is_pretrained:
            return Pooled("whitened means", self.networks).final()
        return [(Linear(self._weights(f)[-1]), [network]) for f, network in enumerate(self.each)]
