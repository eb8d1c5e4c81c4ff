"""Self-contained HTML reports, made of sections of text, tables and pictures."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from itn_tf.data.pixels import choose_shape, conform_array


@dataclass(frozen=True)
class Section:
    """Part of a report. All of its text is escaped, so it may hold users' names for things."""

    title: str
    text: str = ""
    picture: bytes = b""  # PNG
    table: Sequence[Sequence[Any]] = ()  # The first row is the header; bytes are PNG pictures.
    shades: np.ndarray | None = None  # 0 to 1 for each cell, headers and row names apart.


def render(title: str, summary: str, sections: Sequence[Section], flags: str) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("itn_tf.runs", "."), autoescape=True)
    pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
    pages.tests["is_png"] = lambda cell: isinstance(cell, bytes)
    page = pages.get_template("report.html.j2")
    return page.render(title=title, summary=summary, sections=sections, flags=flags)


def figure_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    return file.getvalue()


def grid_png(images: np.ndarray) -> bytes:
    """uint8 `[rows, columns, H, W, C]` as one picture, enlarged without smoothing."""
    zoom = max(1, 64 // max(images.shape[2:4]))
    cells = images.repeat(zoom, 2).repeat(zoom, 3)
    cells = np.pad(cells, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=255)
    rows, columns, height, width, channels = cells.shape
    sheet = cells.swapaxes(1, 2).reshape(rows * height, columns * width, channels)
    file = io.BytesIO()
    Image.fromarray(sheet[..., 0] if channels == 1 else sheet).save(file, "PNG")
    return file.getvalue()


def small_grid_png(images: np.ndarray) -> bytes:
    """`grid_png`, with photographs shrunk."""
    shape = choose_shape([images.shape[2:]], None)
    flat = conform_array(images.reshape(-1, *images.shape[2:]), shape)
    return grid_png(flat.reshape(*images.shape[:2], *shape))


def curves_png(
    history: Sequence[Mapping[str, float]], panels: Mapping[str, Sequence[str]]
) -> bytes:
    """A plot against the step for each panel that has any of its series in `history`."""
    panels = {
        t: found for t, names in panels.items() if (found := [n for n in names if n in history[0]])
    }
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(3.2 * columns, 2.5 * rows), layout="constrained")
    for place, (title, names) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=title, xlabel="step")
        for name in names:
            points = [(entry["step"], entry[name]) for entry in history]
            axes.plot(*zip(*points, strict=True), ".-", label=name.replace("_", " "))
        axes.grid(alpha=0.3)
        if len(names) > 1:
            axes.legend()
    return figure_png(figure)


def confusion_section(
    title: str, labels: np.ndarray, predicted: np.ndarray, class_names: Sequence[str]
) -> Section:
    """The confusion matrix; above 40 classes, its part for the 40 with the most mistakes."""
    counts = np.zeros((len(class_names),) * 2, int)
    np.add.at(counts, (labels, predicted), 1)
    shades = counts / np.maximum(1, counts.sum(1, keepdims=True))
    mistakes = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:40])
    table = [["", *(class_names[i] for i in shown)]]
    table += [[class_names[i], *(count or "" for count in counts[i, shown])] for i in shown]
    text = "Rows are true classes and columns are predictions."
    if len(shown) < len(class_names):
        text += f" These are the {len(shown)} of {len(class_names)} classes that are most confused."
    return Section(title, text, table=table, shades=shades[np.ix_(shown, shown)])
