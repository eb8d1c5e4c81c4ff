"""Labels in a table: a CSV file with the columns `path` and `label`, `split` and `group`."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from itn_tf.data.cells import unescaped
from itn_tf.data.labelled import Labelled
from itn_tf.data.names import plain_spelling, split_named, words
from itn_tf.data.picture_sets import Listing, read_listing
from itn_tf.data.reading import Reading, some
from itn_tf.data.shapes import ShapeRule
from itn_tf.errors import UserError
from itn_tf.files import read_text, reading

TABLE_SUFFIXES = (".csv", ".tsv")
# What each column may be called. The first name wins where there are several.
_COLUMNS = {
    "path": ("path", "filepath", "imagepath", "filename", "file", "imagename", "image"),
    "label": ("label", "classname", "class", "category", "choice"),
    "split": ("split", "subset", "set"),
    "group": ("group", "groupid"),
}
_NO_GROUP = ("-", "na", "n/a", "#n/a", "nan", "none", "null")
_TITLE_ROWS = 50


def read_table(path: Path, rule: ShapeRule, resize: str, seen: Reading) -> dict[str, Labelled]:
    """The splits of a table. One that has none is all `train`."""
    listing, groups = list_table(path, seen)
    return read_listing(listing, rule, resize, seen, groups)[0]


def list_table(table: Path, seen: Reading) -> tuple[Listing, dict[Path, str]]:
    """Which split and class each picture belongs to, and its group if the table has groups."""
    found: dict[str, dict[str, set[Path]]] = {}
    groups, problems = {}, []
    records = list(_records(table, seen))
    has_splits = any(cells.get("split") for _, cells in records)
    for line, cells in records:
        path = _located(table.parent, cells["path"])
        split = split_named(cells["split"]) if has_splits else "train"
        if not os.path.isfile(path):  # noqa: PTH113 (A cell may be too long for `Path.is_file`.)
            problems.append(f"line {line}: " + (f"no file {path}" if cells["path"] else "no path"))
        elif not cells["label"]:
            problems.append(f"line {line}: no label")
        elif not split:
            problems.append(f"line {line}: the split {cells['split']!r} is not train, val or test")
        else:
            label = unicodedata.normalize("NFC", cells["label"])
            found.setdefault(split, {}).setdefault(label, set()).add(path)
            group = plain_spelling(cells.get("group", ""))
            groups[path] = "" if group in _NO_GROUP else group
    if problems:
        raise UserError(
            f"Correct or remove these rows of {table}, whose paths start from its folder:\n  "
            + some(problems, 20, "\n  ")
        )
    if not found:
        raise UserError(f"{table} has no rows below its header. List the pictures there.")
    listing = {s: {c: sorted(own[c]) for c in sorted(own)} for s, own in sorted(found.items())}
    return listing, groups if any(groups.values()) else {}


def _located(folder: Path, cell: str) -> Path:
    """Windows writes backslashes, and macOS may spell a file's accents otherwise than the table."""
    plain = cell.replace("\\", "/")
    forms = [
        folder / t for t in (plain, *(unicodedata.normalize(f, plain) for f in ("NFC", "NFD")))
    ]
    return next(filter(os.path.isfile, [folder / cell, *forms]), forms[0])


def _records(table: Path, seen: Reading) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header that is not empty, with the number of its line."""
    text = read_text(table)
    with reading(table, "Save it again as CSV."):
        for separator in ",;\t|":
            rows = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
            for _, header in zip(range(_TITLE_ROWS), rows, strict=False):
                if not (places := _places(table, header)):
                    continue
                unused = (n for i, n in enumerate(header) if n.strip() and i not in places.values())
                seen.skip("columns of no known use", (f"{table}, {name}" for name in unused))
                for row in rows:
                    cells = [cell.strip() for cell in row] + [""] * len(header)
                    if any(cells[len(header) :]):
                        raise UserError(
                            f"{table}, line {rows.line_num}, has more cells than the header. "
                            f'Put "quotes" around a value that holds {separator!r}.'
                        )
                    if any("\n" in cells[place] for place in places.values()):
                        raise UserError(
                            f"{table} has a cell of several lines that ends on line "
                            f"{rows.line_num}. Close its quotes on the line that opens them."
                        )
                    if any(cells) and row != header:
                        yield (
                            rows.line_num,
                            {name: unescaped(cells[i]) for name, i in places.items()},
                        )
                return
    raise UserError(
        f"{table} has no header with the columns path and label; it starts with "
        f"{text.strip().partition(chr(10))[0][:80]!r}. Name those two columns so."
    )


def _places(table: Path, header: list[str]) -> dict[str, int]:
    """Where each column is; nothing if this row is not the header."""
    names = ["".join(words(cell)).removesuffix("s") for cell in header]
    chosen = {}
    for column, spellings in _COLUMNS.items():
        if known := [
            name.removesuffix("s") for name in spellings if name.removesuffix("s") in names
        ]:
            chosen[column] = known[0]
    if not {"path", "label"} <= chosen.keys():
        return {}
    if twice := [column for column, name in chosen.items() if names.count(name) > 1]:
        raise UserError(
            f"{table} has several columns for {twice[0]}. Keep one, or rename the rest."
        )
    return {column: names.index(name) for column, name in chosen.items()}
