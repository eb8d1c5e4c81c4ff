"""Styles on disk. A bank and a learned style are one format: a network, and one or more styles."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from itn_tf.errors import UserError
from itn_tf.files import digest, read_arrays, reading, write_arrays
from itn_tf.runs.folder import EXPORT, FolderFormat, Output
from itn_tf.stylization.network import stages
from itn_tf.stylization.settings import Descent, Recipe

WEIGHTS = "styles.npz"
STYLES = FolderFormat("styles", version=2, results=(EXPORT, WEIGHTS))
# What the first version of the format takes for granted.
_FIRST_RECIPE = {"canvas": 0, "grain": 0.0}
SHIPPED = Path(__file__).with_name("bank")
D = TypeVar("D", bound=Descent)


@dataclass(frozen=True)
class Styles:
    """J styles of one network."""

    names: tuple[str, ...]
    table: np.ndarray  # [J, 2, C]: γ above β, for all layers side by side
    kernels: tuple[np.ndarray, ...]
    paintings: tuple[bytes, ...]  # small JPEG files
    recipe: Recipe

    def by_layer(self, table: np.ndarray) -> list[np.ndarray]:
        """`[..., C]` cut into one part for each layer."""
        return np.split(table, np.cumsum([kernel.shape[3] for kernel in self.kernels])[:-1], -1)

    def only(self, name: str) -> Self:
        row = self.names.index(name)
        return replace(
            self, names=(name,), table=self.table[[row]], paintings=(self.paintings[row],)
        )

    def save(self, folder: Path) -> None:
        """Kernels are kept in float16, which halves the file and changes no picture visibly."""
        arrays = {f"kernel{i}": kernel.astype(np.float16) for i, kernel in enumerate(self.kernels)}
        arrays |= {f"painting{i}": np.frombuffer(p, np.uint8) for i, p in enumerate(self.paintings)}
        own = {"names": self.names, "table": self.table, "recipe": json.dumps(self.recipe.flat())}
        write_arrays(folder / WEIGHTS, arrays | own)


def as_begun(settings: D, output: Output) -> D:
    """A folder of version 1 goes on under the defaults that it began with."""
    if not output.stored or STYLES.manifest(output.path)[0] > 1:
        return settings
    given, stored = settings.flat(locations=False), output.stored | _FIRST_RECIPE
    unstated = [
        field.name for field in settings.declared() if given.get(field.name) == field.default
    ]
    return settings.having(**{name: stored[name] for name in unstated if name in stored})


def load_styles(folder: str | Path = "") -> Styles:
    """The styles of a folder of `style bank` or `style learn`; by default, the shipped ones."""
    folder = Path(folder or SHIPPED).expanduser()
    version, _ = STYLES.manifest(folder)
    if not (folder / WEIGHTS).exists():
        raise UserError(f"{folder} has not finished. Run its command again to resume it.")
    with reading(folder / WEIGHTS, "It is damaged; delete it and run its command again."):
        arrays = read_arrays(folder / WEIGHTS)
        stored = (_FIRST_RECIPE if version == 1 else {}) | json.loads(str(arrays["recipe"]))
        recipe, names = Recipe.create(**stored), arrays["names"]
        return Styles(
            tuple(map(str, names)),
            arrays["table"],
            tuple(arrays[f"kernel{i}"].astype("f") for i in range(len(stages(recipe.width)))),
            tuple(arrays[f"painting{i}"].tobytes() for i in range(len(names))),
            recipe,
        )


def choose_styles(text: str, bank: str) -> tuple[Styles, np.ndarray]:
    """The styles that `--style` names, and their weights, which sum to 1."""
    is_one = Path(text).expanduser().is_dir()
    terms = [(text, 1.0)] if is_one else [_term(part.strip()) for part in text.split(",")]
    parts = [_style(name, bank) for name, _ in terms]
    if len({digest(*part.kernels) for part in parts}) > 1:
        advice = "Give the --bank that they were learned on, or learn them again on one."
        raise UserError(f"--style={text} mixes styles of different banks. {advice}")
    weights = np.array([weight for _, weight in terms])
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.sum() > 0):
        raise UserError(f"--style={text}: give weights of 0 or more, and not all 0.")
    joined = replace(
        parts[0],
        names=tuple(part.names[0] for part in parts),
        table=np.concatenate([part.table for part in parts]),
        paintings=tuple(part.paintings[0] for part in parts),
    )
    return joined, (weights / weights.sum()).astype(np.float32)


def _term(text: str) -> tuple[str, float]:
    name, _, weight = text.rpartition(":")
    try:
        return (name, float(weight)) if name else (text, 1.0)
    except ValueError:
        return text, 1.0


def _style(name: str, bank: str) -> Styles:
    is_folder = STYLES.holds(name)
    styles = load_styles(name if is_folder else bank)
    if is_folder and len(styles.names) == 1:
        return styles
    if name in styles.names and not is_folder:
        return styles.only(name)
    problem = "is a bank; give it as --bank" if is_folder else "is no folder of `style learn`"
    raise UserError(f"--style={name} {problem}. The bank's styles are {', '.join(styles.names)}.")
