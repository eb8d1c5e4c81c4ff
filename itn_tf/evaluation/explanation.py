"""Draws why a run answers as it does: the evidence in a picture, and its nearest training ones."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from itn_tf.data.pictures import picture_shape
from itn_tf.errors import printable
from itn_tf.evaluation.heat_maps import HeatMaps, overlaid, peak
from itn_tf.evaluation.opened_run import OpenedRun, directions
from itn_tf.files import digest, replacing, write_json
from itn_tf.runs.folder import FolderFormat, Output
from itn_tf.runs.pictures import RunPictures
from itn_tf.serving.prediction import Paths, files_at

EXPLANATION, INDEX = FolderFormat("explanation", version=1, flag="--explain"), "index.json"
_NEAREST, _SIDE, _GAP, _LINE = 4, 224, 8, 17

Tile = tuple[np.ndarray | None, Sequence[str]]  # A picture, unless it is gone, and its caption.


def explain_images(
    model: str | Path, paths: Paths, out: str | Path, only: Sequence[Path] | None = None
) -> list[dict[str, Any]]:
    """Does what `predict --explain` does: draws a sheet for each picture, and lists them.

    Args:
        only: those of the pictures to explain.

    Raises:
        UserError: at the end, naming every picture that could not be read.
    """
    given = [paths] if isinstance(paths, str | Path) else [*paths]
    output, files = Output(EXPLANATION, str(out), sources=map(str, given)), files_at(given)
    run, found = OpenedRun(model, "--explain"), []
    known, heat_maps = run.statistics.pictures(), HeatMaps(run.classifier)
    points, stored = directions(run.statistics, known.points), RunPictures(model, run.classifier)
    names, classes = known.column("name", [""]), run.classifier.class_names
    if not len(names):
        print(
            f"{model} is of 0.1.0, and knows no single training picture to show.", file=sys.stderr
        )
    with output.claim({}):
        for batch in run.batches(files if only is None else only):
            likeness = batch.directions @ points.T
            for i, heat in enumerate(heat_maps(batch.images)):
                path, image, rows = (
                    batch.paths[i],
                    batch.images[i],
                    np.argsort(-likeness[i])[:_NEAREST],
                )
                entry = {
                    "path": str(path),
                    "sheet": _sheet_name(path),
                    "label": classes[batch.probabilities[i].argmax()],
                    "probability": float(batch.probabilities[i].max()),
                    "peak": peak(heat),
                    "nearest": [
                        {
                            "name": str(names[row]),
                            "label": classes[known.rows["label"][row]],
                            "similarity": float(likeness[i, row]),
                        }
                        for row in rows
                    ],
                }
                shape = picture_shape(path) if run.classifier.resize == "stretch" else image.shape
                shown = _enlarged(image, shape)
                nearest = stored.images(known.subset(rows)) if len(rows) else []
                with replacing(output.path / _sheet_name(path)) as draft:
                    _sheet(_tiles(entry, shown, overlaid(shown, heat), nearest)).save(
                        draft, "PNG", compress_level=1
                    )
                found.append(entry)
        write_json(output.path / INDEX, found)
    run.reader.report_broken()
    return found


def _sheet_name(path: Path) -> str:
    """Pictures of one name in different folders each get their own."""
    return f"{re.sub(r'^[.]', '_', path.stem[:50])}-{digest(bytes(path.absolute()))[:8]}.png"


def _tiles(
    entry: dict[str, Any], image: np.ndarray, heat: np.ndarray, nearest: Sequence[np.ndarray | None]
) -> list[Tile]:
    tiles: list[Tile] = [
        (image, [entry["label"], entry["path"], f"probability {entry['probability']:.0%}"])
    ]
    tiles.append((heat, ["Evidence for that answer"]))
    for own, pixels in zip(entry["nearest"], nearest, strict=True):
        name = own["name"] or "(an older run keeps no names)"
        lines = [own["label"], name, f"training picture, similarity {own['similarity']:.2f}"]
        tiles.append((pixels if pixels is None else _enlarged(pixels, image.shape), lines))
    return tiles


def _enlarged(image: np.ndarray, proportions: Sequence[int]) -> np.ndarray:
    size = [max(1, round(side * _SIDE / max(proportions[:2]))) for side in proportions[1::-1]]
    colours = Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3)))
    return np.asarray(colours.resize((size[0], size[1]), Image.Resampling.BICUBIC))


def _sheet(tiles: Sequence[Tile]) -> Image.Image:
    height, font = (
        len(np.asarray(tiles[0][0])),
        ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 12),
    )
    size = len(tiles) * (_SIDE + _GAP) + _GAP, height + 3 * _LINE + 2 * _GAP
    draw = ImageDraw.Draw(sheet := Image.new("RGB", size, "white"))
    for place, (pixels, lines) in enumerate(tiles):
        left = _GAP + place * (_SIDE + _GAP)
        if pixels is None:
            draw.rectangle([left, _GAP, left + _SIDE, _GAP + height], "#eeeeee")
            draw.text(
                (left + _SIDE / 2, _GAP + height / 2), "no longer on disk", "#555555", font, "mm"
            )
        else:
            sheet.paste(Image.fromarray(pixels), (left, _GAP))
        for number, line in enumerate(printable(text)[-80:] for text in lines):
            while draw.textlength(line, font) > _SIDE:  # The end of a path says the most.
                line = "…" + line[2:]
            draw.text((left, _GAP + height + 4 + number * _LINE), line, "black", font)
    return sheet
