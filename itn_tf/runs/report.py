"""Self-contained HTML reports, made of sections of text, tables and pictures."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from itn_tf.data.pixels import choose_shape, conform_array


class Section(NamedTuple):
    """Part of a report. All of its text is escaped, so it may hold users' names for things."""

    title: str
    text: str = ""
    picture: bytes = b""  # PNG
    table: Sequence[Sequence[Any]] = ()  # The first row is the header; bytes are PNG pictures.
    shades: np.ndarray | None = None  # 0 to 1 for each cell, headers and row names apart.


class Report(NamedTuple):
    title: str
    summary: str
    sections: Sequence[Section]

    def html(self, flags: str) -> str:
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
        pages.filters["base64"] = lambda data: base64.b64encode(data).decode()
        pages.tests["is_png"] = lambda cell: isinstance(cell, bytes)
        return pages.get_template("report.html.j2").render(flags=flags, **self._asdict())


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


class Panel(NamedTuple):
    """One plot: for each line's name, its x and y, and perhaps the error of y."""

    lines: Mapping[str, Any]
    labels: Mapping[str, Any]  # Such as its `title` and `xlabel`.
    band: Sequence[Any] = ()  # To shade: x, and the y below and above.


def plots_png(panels: Sequence[Panel]) -> bytes:
    columns, rows = min(3, len(panels)), -(-len(panels) // 3)
    figure = Figure(figsize=(1.5 + 2.8 * columns, 2.6 * rows), layout="constrained")
    for place, (lines, labels, band) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place, **labels)
        for name, values in lines.items():
            axes.errorbar(*values, marker=".", capsize=3, label=name.replace("_", " "))
        if band:
            axes.fill_between(*band, color="0.9")
        if any(lines):
            axes.legend(fontsize="small")
        axes.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="png", dpi=110)
    return file.getvalue()


def curves_png(
    history: Sequence[Mapping[str, float]], panels: Mapping[str, Sequence[str]]
) -> bytes:
    """A plot against the step for each panel that has any of its series in `history`."""
    series, shown = {name: [entry[name] for entry in history] for name in history[0]}, []
    for title, names in panels.items():
        if lines := {
            n * (len(names) > 1): (series["step"], series[n]) for n in names if n in series
        }:
            shown.append(Panel(lines, {"title": title, "xlabel": "step"}))
    return plots_png(shown)
