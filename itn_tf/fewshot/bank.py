"""A bank on disk.

bank.json        the format's version, a digest of the template, and how pictures are read
template.keras   the one copy of the network
classes/*.npz    a `Component` for each class
summary.npz      the classes that count, and their statistics; replacing it commits new classes
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.catalog import register_layers
from itn_tf.backbones.embedder import Embedder
from itn_tf.data.levels import FULL_RANGE, Levels
from itn_tf.errors import UserError
from itn_tf.fewshot.bank_calibration import BankCalibration, calibrate_bank
from itn_tf.files import check_archive, digest, read_arrays, reading, write_arrays
from itn_tf.heads.plda import PLDA, fit_plda
from itn_tf.interpolation.components import Component
from itn_tf.runs.folder import FolderFormat

BANK = FolderFormat("bank", version=3)
TEMPLATE = "template.keras"
SUMMARY = "summary.npz"
_ORIGIN = ("projection", "between", "means", "calibration")
_DAMAGED = "The bank is damaged; restore it, or build it again in a new folder."


class Origin(NamedTuple):
    """A network that few-shot methods start from, with what the bank's classes say under it."""

    affine: np.ndarray | None  # None is the template's.
    plda: PLDA
    means: np.ndarray  # [J, R], of the classes, projected
    calibration: BankCalibration

    @classmethod
    def fit(cls, affine: np.ndarray | None, classes: Sequence[np.ndarray], seed: int) -> "Origin":
        plda = fit_plda(classes := [own.astype(np.float32) for own in classes])
        means = plda.project(np.stack([embeddings.mean(0) for embeddings in classes]))
        return cls(affine, plda, means, calibrate_bank(classes, seed))

    @classmethod
    def read(cls, summary: Mapping[str, np.ndarray], prefix: str = "") -> "Origin":
        projection, between, means, calibration = (summary[prefix + key] for key in _ORIGIN)
        affine = summary.get(f"{prefix}affine")
        return cls(affine, PLDA(projection, between), means, BankCalibration(*calibration))

    def arrays(self, prefix: str = "") -> dict[str, Any]:
        own = self.plda.projection, self.plda.between, self.means, self.calibration
        return {prefix + key: values for key, values in zip(_ORIGIN, own, strict=True)}


class Move(NamedTuple):
    """The step towards the mean of the components that the bank's validation chose."""

    step: float
    affine: np.ndarray
    classes: list[np.ndarray]  # Each one's embeddings under it, unless the step is 0.


class Bank:
    """An opened bank.

    Attributes:
        template: the backbone, from images in [-1, 1] to features.
        names: the J classes.
        affines: `[J, 2, C]`: each component's γ and β, for all layers side by side.
        heads: `[J, D + 1]`: each component's kernel and bias.
        step: that of its `Move`; `None` if it was built before banks had one.
        unmoved: the template as an `Origin`.
        moved: the same after that step.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        identity = BANK.manifest(self.folder)[1]
        self.resize: str = identity["resize"]
        self.levels: Levels = tuple(identity.get("levels", FULL_RANGE))
        if not (self.folder / SUMMARY).exists():
            raise UserError(
                f"{self.folder} is not finished. Run its `bank` command again to resume."
            )
        with reading(self.folder / SUMMARY, _DAMAGED):
            summary = read_arrays(self.folder / SUMMARY)
            self.names = tuple(map(str, summary["names"]))
            self.image_digests = dict(zip(self.names, map(str, summary["digests"]), strict=True))
            self.affines, self.heads = summary["affines"], summary["heads"]
            self.drifts, self.unmoved = summary["drifts"], Origin.read(summary)
            self.step = float(summary["step"]) if "step" in summary else None
            self.moved = Origin.read(summary, "moved_") if self.step else self.unmoved
        for path in (class_path(self.folder, name) for name in self.names):
            with reading(path, _DAMAGED):
                check_archive(path)
        self.template = read_template(self.folder)

    @cached_property
    def embed(self) -> Embedder:
        return Embedder(self.template)

    def digest(self) -> str:
        """Changes whenever the bank does."""
        return digest(self.affines, self.unmoved.means)

    def component(self, name: str) -> Component:
        return read_component(self.folder, name)

    def some_components(self, most: int, without: Sequence[str] = ()) -> list[Component]:
        """Spread over the bank's classes."""
        names = [name for name in self.names if name not in without] or self.names
        return [self.component(name) for name in names[:: -(-len(names) // most)]]

    def exemplars(self, count: int, without: Sequence[str] = ()) -> np.ndarray:
        """Up to `count` pictures, spread over the bank's classes."""
        kept = [component.exemplars for component in self.some_components(2 * count, without)]
        turns = np.concatenate([np.arange(len(pictures)) for pictures in kept])
        return np.concatenate(kept)[np.argsort(turns, kind="stable")[:count]]


def class_path(folder: Path, name: str) -> Path:
    """A class's name may be anything, so its file is named by a digest of it."""
    return folder / "classes" / f"{digest(name)}.npz"


def read_template(folder: Path) -> Backbone:
    register_layers()
    with reading(folder / TEMPLATE, _DAMAGED):
        template = Backbone.of(keras.saving.load_model(folder / TEMPLATE, compile=False))
    if template.digest() != BANK.manifest(folder)[1].get("template"):
        raise UserError(f"{folder / TEMPLATE} is not the bank's own template. {_DAMAGED}")
    return template


def read_component(folder: Path, name: str) -> Component:
    with reading(class_path(folder, name), _DAMAGED):
        arrays = read_arrays(class_path(folder, name))
        return Component(*(arrays[field] for field in Component._fields))


def has_component(folder: Path, name: str, recipe: str) -> bool:
    """Whether an interrupted build left this class's component, made from the same `recipe`."""
    path = class_path(folder, name)
    with reading(path, "Delete it, and run the command again."):
        return path.exists() and str(read_arrays(path)["recipe"]) == recipe


def write_component(folder: Path, name: str, component: Component, recipe: str) -> None:
    write_arrays(class_path(folder, name), component._asdict() | {"name": name, "recipe": recipe})


def read_move(folder: Path) -> Move | None:
    with reading(folder / SUMMARY, _DAMAGED):
        if "step" not in (summary := read_arrays(folder / SUMMARY)):
            return None
        classes = [summary[key] for key in summary if key.startswith("moved_class")]
        return Move(float(summary["step"]), summary["moved_affine"], classes)


def write_summary(
    folder: Path, image_digests: Mapping[str, str], move: Move | None, seed: int
) -> None:
    """Fits the statistics of these classes, and makes them the bank's."""
    components = [
        read_component(folder, name)._replace(exemplars=np.zeros(0)) for name in image_digests
    ]
    summary = {
        "names": list(image_digests),
        "digests": list(image_digests.values()),
        "affines": [component.affine for component in components],
        "heads": [component.head for component in components],
        "drifts": [component.drift for component in components],
    } | Origin.fit(None, [component.embeddings for component in components], seed).arrays()
    if move:
        summary |= {"step": move.step, "moved_affine": move.affine}
        summary |= {f"moved_class{number}": own for number, own in enumerate(move.classes)}
        summary |= Origin.fit(move.affine, move.classes, seed).arrays("moved_") if move.step else {}
    write_arrays(folder / SUMMARY, summary)
