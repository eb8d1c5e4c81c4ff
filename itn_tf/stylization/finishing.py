"""What a finished folder of styles holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.pixels import conform_array
from itn_tf.files import write_json, write_text
from itn_tf.runs.checkpoint import Progress
from itn_tf.runs.folder import EXPORT, METRICS, REPORT
from itn_tf.runs.report import Section, curves_png, grid_png, render
from itn_tf.stylization.exporting import write_styles
from itn_tf.stylization.pictures import painting_pixels
from itn_tf.stylization.store import Styles, load_styles
from itn_tf.stylization.strips import stylise_picture

_SHOWN = (192, 192, 3)
_COLUMNS = 3


def finish_styles(
    folder: Path,
    styles: Styles,
    progress: Progress,
    example: np.ndarray,
    flags: str,
    closest: Mapping[str, float] | None = None,
) -> None:
    """Stores the results, the metrics last. The report shows each style on the `example`."""
    styles.save(folder)
    styles = load_styles(folder)
    if not (folder / EXPORT).exists():
        write_styles(styles, folder / EXPORT)
    metrics: dict[str, Any] = {"steps": progress.step, "train_seconds": round(progress.seconds, 1)}
    metrics |= {"loss": progress.history[-1]["loss"], "styles": styles.names}
    panels = {"Loss": ["loss"], "Content loss": ["content"], "Style loss": ["style"]}
    text = f"Each painting, then a picture in its style: {', '.join(styles.names)}."
    sections = [
        Section("Styles", text, _gallery(styles, example)),
        Section("Learning curves", picture=curves_png(progress.history, panels)),
    ]
    if closest:
        metrics["closest_styles"] = dict(closest)
        table = [
            ["Style", "Weight"],
            *([name, f"{weight:.2f}"] for name, weight in closest.items()),
        ]
        sections.append(Section("The closest mixture of the bank's styles", table=table))
    summary = f"Trained for {progress.step:,} steps in {progress.seconds:,.0f} seconds."
    write_text(folder / REPORT, render("Styles", summary, sections, flags))
    write_json(folder / METRICS, metrics)


def _gallery(styles: Styles, example: np.ndarray) -> bytes:
    example, cells = conform_array(example[None], _SHOWN, "crop")[0], []
    for painting, weights in zip(
        styles.paintings, np.eye(len(styles.names), dtype="f"), strict=True
    ):
        cells.append(conform_array(painting_pixels(painting)[None], _SHOWN, "crop")[0])
        cells.append(stylise_picture(example, styles, weights))
    columns = min(2 * _COLUMNS, len(cells))
    cells += [np.full(_SHOWN, 255, np.uint8)] * (-len(cells) % columns)
    return grid_png(np.reshape(cells, (-1, columns, *_SHOWN)))
