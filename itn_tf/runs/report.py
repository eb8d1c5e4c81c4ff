"""Self-contained HTML reports, made of sections of text, tables and pictures."""

import base64
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from itn_tf.data.pixels import conform_array
from itn_tf.data.shapes import choose_shape
from itn_tf.settings import Settings

NOTICE = "The report holds some of your pictures. --report_pictures=false leaves them out."
_PICTURE = re.compile(r'<img (?!class="plot")[^>]*>')
_THUMBNAIL = 112


class _Plot(bytes):
    """A PNG file that shows none of the user's pictures."""


class Section(NamedTuple):
    """Part of a report. All of its text is escaped, so it may hold users' names for things."""

    title: str
    text: str = ""
    picture: bytes = b""  # PNG
    table: Sequence[Sequence[Any]] = ()  # The first row is the header; bytes are PNG pictures.
    shades: np.ndarray | None = None  # 0 to 1 for each cell, headers and row names apart.
    shown: int = 0  # If given, the table's later rows are folded away.


class Card(NamedTuple):
    """A question that a report answers before all else."""

    question: str
    answer: str
    lines: Sequence[str]


class Report(NamedTuple):
    title: str
    summary: str
    sections: Sequence[Section]
    cards: Sequence[Card] = ()

    def html(self, settings: Settings) -> str:
        """The page. It may be shared, so paths start at the folders that the flags name."""
        values = settings.flat()
        places = {k: p for k, v in values.items() if isinstance(v, str) and (p := _absolute(v))}
        flags = settings.flagfile().splitlines()
        flags = [
            f"--{k}={places[k].name}" if k in places else line
            for k, line in zip(values, flags, strict=False)
        ]
        roots = sorted({str(p.parent) + os.sep for p in places.values() if p.parent.name}, key=len)

        def relative(value: Any) -> Any:
            if not isinstance(value, str):
                return value
            for root in reversed(roots):
                value = re.sub(rf"(?<!\S){re.escape(root)}", "", value)
            return str(Path(*path.parts[1:][-2:])) if (path := _absolute(value)) else value

        pages = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."), autoescape=True, finalize=relative
        )
        pages.filters["png"] = lambda data: (
            "data:image/png;base64," + base64.b64encode(data).decode()
        )
        pages.tests["is_png"] = lambda cell: isinstance(cell, bytes)
        pages.tests["is_plot"] = lambda picture: isinstance(picture, _Plot)
        template = pages.get_template("report.html.j2")
        page = template.render(flags="\n".join(flags), notice=NOTICE, **self._asdict())
        return page if _PICTURE.search(page) else without_pictures(page)


def without_pictures(page: str) -> str:
    """A report with only its plots."""
    return _PICTURE.sub("", page).replace(NOTICE, "This report holds none of your pictures.")


def _absolute(text: str) -> Path | None:
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (`Path` raises for an unknown user.)
    return path if path.is_absolute() and path.name else None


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


def thumbnails_png(images: Sequence[np.ndarray]) -> bytes:
    """Grey or colour pictures of one size, side by side."""
    height, width = images[0].shape[:2]
    scale = min(1, _THUMBNAIL / (height * width) ** 0.5)
    shape = max(1, round(scale * height)), max(1, round(scale * width)), 3
    return grid_png(np.stack([conform_array(image[None], shape) for image in images], 1))


class Panel(NamedTuple):
    """One plot: for each line's name, its x and y, and perhaps the error of y."""

    lines: Mapping[str, Any]
    labels: Mapping[str, Any]  # Such as its `title` and `xlabel`.
    band: Sequence[Any] = ()  # To shade: x, and the y below and above.


def plots_png(panels: Sequence[Panel], width: float = 2.8) -> bytes:
    columns, rows = min(3, len(panels)), -(-len(panels) // 3)
    figure = Figure(figsize=(1.5 + width * columns, 2.6 * rows), layout="constrained")
    for place, (lines, labels, band) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        for name, values in lines.items():
            axes.errorbar(*values, marker=".", capsize=3, label=name.replace("_", " "))
        if band:
            axes.fill_between(*band, color="0.9")
        if any(lines):
            axes.legend(fontsize="small")
        axes.set(**labels)
        axes.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="png", dpi=110)
    return _Plot(file.getvalue())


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
