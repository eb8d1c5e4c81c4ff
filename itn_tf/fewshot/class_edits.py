"""What `--remove` and `--rename` make of a run's classes."""

import unicodedata
from collections.abc import Sequence

from itn_tf.data.names import plain_spelling
from itn_tf.data.reading import some
from itn_tf.errors import UserError


def fates_of(names: Sequence[str], remove: Sequence[str], rename: Sequence[str]) -> dict[str, str]:
    """The name that each class goes on under, unless it is removed. Renames are simultaneous."""
    fates = {name: name for name in names}
    for name in _rejoined(remove, names):
        fates.pop(_known(name, names, "--remove"), None)
    renamed = set()
    for text in _rejoined(rename, [f"{name}:" for name in names]):
        # A name may itself hold a colon.
        old = max((name for name in names if text.startswith(f"{name}:")), key=len, default="")
        if not (new := text[len(old or text.partition(":")[0]) + 1 :].strip()):
            raise UserError(f"--rename={text}: give OLD:NEW.")
        old = _known(old or text.partition(":")[0], names, "--rename")
        if old in renamed or old not in fates:
            raise UserError(
                f"--rename={text}: {old} is already renamed or removed. Give it one fate."
            )
        fates[old] = new
        renamed.add(old)
    return fates


def class_names_after(fates: dict[str, str], added: Sequence[str]) -> tuple[str, ...]:
    """The run's classes keep their order, and the new ones follow."""
    names = tuple(dict.fromkeys((*fates.values(), *added)))
    if len(names) < 2:
        raise UserError("That would leave fewer than two classes. Remove or merge fewer.")
    if stale := [name for name in added if name in fates and name not in fates.values()]:
        raise UserError(
            f"--support has pictures of {stale[0]}, which --rename makes {fates[stale[0]]}. "
            "Give them the new name."
        )
    for new in (name for name in names if fates.get(name) != name):
        if alike := [name for name in names if name != new and _spelling(name) == _spelling(new)]:
            raise UserError(
                f"{new!r} differs only in spelling from the class {alike[0]!r}. Write it so if it "
                "is that class, or give it a clearly different name."
            )
    return names


def _spelling(name: str) -> str:
    """A spreadsheet drops the zeros before a number. A single letter's case may be its class."""
    plain = plain_spelling(name)
    return plain.lstrip("0") if plain.isdecimal() else plain if len(name) > 1 else name


def _known(name: str, names: Sequence[str], flag: str) -> str:
    if name not in names:
        raise UserError(f"{flag}: the run has no class {name!r}. It has {some(names, 30)}.")
    return name


def _rejoined(items: Sequence[str], starts: Sequence[str]) -> list[str]:
    """A flag's items, with those put together again that a comma in a class's name has split."""
    found, rest = [], [unicodedata.normalize("NFC", item) for item in items if item]
    while rest:
        count, text = 1, rest[0]
        for start in starts:
            parts = [part.strip() for part in start.split(",")]
            last = "".join(rest[len(parts) - 1 : len(parts)])
            fits = last.startswith(parts[-1]) if start.endswith(":") else last == parts[-1]
            if len(parts) > count and rest[: len(parts) - 1] == parts[:-1] and fits:
                count, text = len(parts), start + last[len(parts[-1]) :]
        found.append(text)
        del rest[:count]
    return found
