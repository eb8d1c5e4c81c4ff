"""What a finished folder of styles holds."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from itn_tf.data.pixels import conform_array
from itn_tf.runs.checkpoint import Progress
from itn_tf.runs.folder import EXPORT, Metrics
from itn_tf.runs.report import Report, Section, curves_png, grid_png
from itn_tf.stylization.canvas import painted
from itn_tf.stylization.pictures import painting_pixels
from itn_tf.stylization.signature import write_styles
from itn_tf.stylization.store import Styles, load_styles

_SHOWN = (256, 256, 3)
_COLUMNS = 2


def finish_styles(
    folder: Path, styles: Styles, progress: Progress, example: np.ndarray, near: Mapping[str, float]
) -> tuple[Metrics, Report]:
    """Stores the styles. The report shows each on the `example`, and any mixture `near` to them."""
    styles.save(folder)
    styles = load_styles(folder)
    if not (folder / EXPORT).exists():
        write_styles(styles, folder / EXPORT)
    metrics = {**progress.metrics(), "loss": progress.history[-1]["loss"], "styles": styles.names}
    panels = {"Loss": ["loss"], "Content loss": ["content"], "Style loss": ["style"]}
    text = f"Each painting, then a picture in its style: {', '.join(styles.names)}."
    sections = [Section("Styles", text, _gallery(styles, example))]
    sections.append(Section("Learning curves", picture=curves_png(progress.history, panels)))
    if near:
        metrics["closest_styles"] = dict(near)
        table = [["Style", "Weight"], *([name, f"{weight:.2f}"] for name, weight in near.items())]
        sections.append(Section("The closest mixture of the bank's styles", table=table))
    summary = f"Trained for {progress.step:,} steps in {progress.seconds:,.0f} seconds."
    return metrics, Report("Styles", summary, sections)


def _gallery(styles: Styles, example: np.ndarray) -> bytes:
    example, cells = conform_array(example[None], _SHOWN, "crop")[0], []
    for painting, weights in zip(
        styles.paintings, np.eye(len(styles.names), dtype="f"), strict=True
    ):
        cells.append(conform_array(painting_pixels(painting)[None], _SHOWN, "crop")[0])
        cells.append(painted(example, styles, weights))
    columns = min(2 * _COLUMNS, len(cells))
    cells += [np.full(_SHOWN, 255, np.uint8)] * (-len(cells) % columns)
    return grid_png(np.reshape(cells, (-1, columns, *_SHOWN)))
