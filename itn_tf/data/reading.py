"""How a command reads its sources, and what it has noticed in them so far."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from itn_tf.data.levels import Levels

DATA_VERSION = 2
FURTHER_SPLITS = "splits other than train, validation and test"


@dataclass
class Reading:
    """One serves all the sources of a command.

    Args:
        version: 1 reads as runs of format version 1 did, with none of the later checks.
        levels: the scale of 16-bit pictures. With `None`, the first source's pictures set it.
        needs_classes: whether one class is too few, so that a lone folder must hold the classes.
    """

    version: int = DATA_VERSION
    levels: Levels | None = None
    needs_classes: bool = False
    has_deep: bool = False  # Whether any picture had 16 bits.
    sizes: list[Sequence[int]] = field(default_factory=list)  # Each `(H, W, C)` before resizing.
    skipped: dict[str, list[str]] = field(default_factory=dict)  # What is not used, by reason.
    notes: dict[str, list[str]] = field(default_factory=dict)  # What is used, with a caveat.

    def skip(self, reason: str, names: Iterable[object]) -> None:
        for name in names:
            self.skipped.setdefault(reason, []).append(str(name))

    def note(self, caveat: str, names: Iterable[object]) -> None:
        for name in names:
            self.notes.setdefault(caveat, []).append(str(name))


def some(names: Sequence[object], most: int = 3, separator: str = ", ") -> str:
    """The first few of a list, for a message."""
    rest = [f"and {len(names) - most:,} more"] * (len(names) > most)
    return separator.join([*map(str, names[:most]), *rest])
