"""Predictions as lines of text, of JSON or of CSV."""

import csv
import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from itn_tf.data.cells import escaped
from itn_tf.errors import printable
from itn_tf.serving.prediction import Prediction
from itn_tf.serving.settings import PredictSettings

REJECTED = "(for a person)"


def print_predictions(
    predictions: Iterable[Prediction], settings: PredictSettings, files: Iterable[Path]
) -> None:
    """A picture that is left for a person has no label, but its guesses are listed."""
    has_guesses, rejected, count = settings.top > 1 or settings.reject > 0, 0, 0
    table = csv.writer(sys.stdout, lineterminator="\n")
    for count, found in enumerate(predictions, 1):
        guesses, rejected = found.top if has_guesses else (), rejected + (found.label is None)
        if settings.json:
            more: dict[str, object] = {
                "top": [{"label": name, "probability": p} for name, p in guesses]
            }
            more = {"rejected": found.label is None} | more if settings.reject else more
            print(json.dumps(found._asdict() | (more if has_guesses else {})))
        elif settings.csv:
            if count == 1:
                # Without this mark, Excel would not read other letters as UTF-8.
                texts = *map(os.path.abspath, files), *found.classes
                print("" if all(map(str.isascii, texts)) else "\ufeff", end="")
                table.writerow(_header(len(guesses)))
            cells = os.path.abspath(found.path), found.label or "", *found[2:]  # noqa: PTH100
            table.writerow(_cell(x, escaped) for x in (*cells, *sum(guesses, ())))
        else:
            cells = found.path, found.label or REJECTED, *found[2:]
            others = sum(guesses[found.label is not None :], ())
            print(*(_cell(x, printable) for x in (*cells, *others) if x is not None), sep="\t")
    if settings.reject and count:
        print(f"Left for a person: {rejected:,} of {count:,} pictures.", file=sys.stderr)


def _header(guesses: int) -> list[str]:
    pairs = (f"{name}_{rank + 1}" for rank in range(guesses) for name in ("guess", "probability"))
    return [*Prediction._fields, *pairs]


def _cell(value: str | float | None, safe: Callable[[str], str]) -> str:
    if isinstance(value, str):
        return safe(value)
    return "" if value is None else f"{value:.4f}"
