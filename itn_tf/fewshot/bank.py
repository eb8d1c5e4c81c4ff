"""A bank on disk.

bank.json        the format's version, a digest of the template, and how pictures are read
template.keras   the one copy of the network
classes/*.npz    a `Component` for each class
summary.npz      the classes that count, and their statistics; replacing it commits new classes
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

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

BANK = FolderFormat("bank", version=2)
TEMPLATE = "template.keras"
SUMMARY = "summary.npz"
_DAMAGED = "The bank is damaged; restore it, or build it again in a new folder."


class Bank:
    """An opened bank.

    Attributes:
        template: the backbone, from images in [-1, 1] to features.
        names: the J classes.
        affines: `[J, 2, C]`: each component's γ and β, for all layers side by side.
        heads: `[J, D + 1]`: each component's kernel and bias.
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
            self.drifts, self.means = summary["drifts"], summary["means"]
            self.plda = PLDA(summary["projection"], summary["between"])
            self.calibration = BankCalibration(*summary["calibration"])
        for path in (class_path(self.folder, name) for name in self.names):
            with reading(path, _DAMAGED):
                check_archive(path)
        self.template = read_template(self.folder)

    @cached_property
    def embed(self) -> Embedder:
        return Embedder(self.template)

    def digest(self) -> str:
        """Changes whenever the bank does."""
        return digest(self.affines, self.means)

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


def write_summary(folder: Path, image_digests: Mapping[str, str], seed: int) -> None:
    """Fits the statistics of these classes, and makes them the bank's."""
    components = [
        read_component(folder, name)._replace(exemplars=np.zeros(0)) for name in image_digests
    ]
    classes = [component.embeddings.astype(np.float32) for component in components]
    plda = fit_plda(classes)
    summary = {
        "names": list(image_digests),
        "digests": list(image_digests.values()),
        "affines": [component.affine for component in components],
        "heads": [component.head for component in components],
        "drifts": [component.drift for component in components],
        "means": plda.project(np.stack([embeddings.mean(0) for embeddings in classes])),
        "calibration": calibrate_bank(classes, seed),
    }
    write_arrays(
        folder / SUMMARY, summary | {"projection": plda.projection, "between": plda.between}
    )
