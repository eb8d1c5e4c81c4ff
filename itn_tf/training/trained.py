"""The candidates that ITN trains."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.catalog import architecture_of, make_backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.data.batches import balanced_rows, batch_rows
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import conform_array
from itn_tf.errors import DivergenceError
from itn_tf.heads.linear import Head, Linear
from itn_tf.heads.statistics import FOLDS
from itn_tf.heads.whitened_means import USUAL_SCALE
from itn_tf.introspection.model import ITN
from itn_tf.runs.checkpoint import variables_of
from itn_tf.runs.loop import compiled_step
from itn_tf.runs.seeds import seeded_weights
from itn_tf.training.candidates import Candidate, pooled
from itn_tf.training.descent import build_model, restart
from itn_tf.training.final_fit import SMOOTHED_SCALE
from itn_tf.training.folds import Arrays, Folds
from itn_tf.training.networks import Network, short_name
from itn_tf.training.policies import Policies
from itn_tf.training.settings import EFFORTS, TrainSettings
from itn_tf.warps.policy import WarpPolicy

# A network from random weights takes pictures up to the first side as they are, else the second.
_LARGEST_KEPT, _SMALL_SIDE = 48, 32
_PRETRAINED_SIDE = 128


class Trained(Candidate):
    """A network that ITN trains anew for each fold.

    From random weights, the folds' networks answer together: between them they have seen every
    picture, at no further training. A pretrained one is too large for that, so the first fold's
    serves alone, under whitened means of all the pictures.
    """

    def __init__(
        self, settings: TrainSettings, pictures: Labelled, folds: Folds, policy: WarpPolicy
    ) -> None:
        """`pictures` are those of the folds, at the size that the network takes."""
        self.settings, self.pictures, self.folds = settings, pictures, folds
        short = short_name(settings.backbone)
        self.name = f"{short}: ITN" + (", normalisation layers" if settings.is_pretrained else "")
        self.scale = USUAL_SCALE if settings.is_pretrained else SMOOTHED_SCALE
        self.each = [
            Network(short, f"{short}{f}", partial(self._trained, f), folds, policy)
            for f in range(FOLDS)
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
        model = build_model(self.settings, self.pictures, self.networks[0].policy)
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
            return pooled([self.each[fold]]).held_out(fold)
        images = self.pictures[self.folds.numbers == fold].images
        features = Embedder(self.each[fold].backbone, ["features"])(images)["features"]
        return Linear(self._weights(fold)[-1]).logits(features)

    def final(self) -> list[tuple[Head, Sequence[Network]]]:
        if self.settings.is_pretrained:
            return pooled(self.networks).final()
        return [(Linear(self._weights(f)[-1]), [network]) for f, network in enumerate(self.each)]


def trained_candidates(settings: TrainSettings, folds: Folds, policies: Policies) -> list[Trained]:
    """Those that the effort allows."""
    effort, data, found = EFFORTS[settings.effort], folds.data, []
    if settings.train_layers == "none":
        return []
    height, width, channels = data.shape
    side = (height * width) ** 0.5
    scale = 1 if side <= _LARGEST_KEPT else _SMALL_SIDE / side
    shapes = {"bcnn": (max(1, round(height * scale)), max(1, round(width * scale)), channels)}
    for name in settings.pretrained_names if effort.trains_norms else ():
        if architecture_of(name).patch == 1:  # A transformer would take hours.
            shapes[name] = (_PRETRAINED_SIDE, _PRETRAINED_SIDE, 3)
    for name, shape in shapes.items():
        own = settings.having(backbone=name).filled(len(data), name != "bcnn")
        if name == "bcnn":
            own = own.having(steps=int(np.clip(12 * len(data) // own.batch_size, *effort.steps)))
        pictures = replace(data, images=conform_array(data.images, shape))
        found.append(Trained(own, pictures, folds, policies.for_training(own.steps)))
    return found
