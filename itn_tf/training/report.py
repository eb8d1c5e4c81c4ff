"""The report of a training run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import as_pixels, centred
from itn_tf.data.sources import Dataset
from itn_tf.introspection.model import ITN
from itn_tf.introspection.negatives import Source
from itn_tf.runs.report import Report, Section, curves_png, small_grid_png
from itn_tf.training.final_fit import FEWEST_HELD_OUT
from itn_tf.training.settings import TrainSettings
from itn_tf.warps.cpab import CPAB

_PANELS = {
    "Training loss": ["loss"],
    "Error": ["training_error", "validation_error", "test_error"],
    "Adversary's drift": ["adversary_drift"],
    "Wasserstein estimate": ["wasserstein"],
    "Gradient penalty": ["gradient_penalty"],
    "Share of chains that arrive": ["arrived"],
    "Discriminator's loss": ["discriminator_loss"],
    "Loss on made-up images": ["negative_loss"],
}
_COLUMNS = 16


def training_report(
    model: ITN,
    settings: TrainSettings,
    data: Dataset,
    history: Sequence[Mapping[str, float]],
    metrics: Mapping[str, Any],
    assessed: Sequence[Section],
) -> Report:
    """`assessed` are the sections on the test images."""
    height, width, _ = data.train.shape
    summary = "".join(
        f"{name.capitalize()} error {metrics[f'{name}_error']:.2%} on {len(split):,} images. "
        for name, split in reversed(data.splits().items())
        if f"{name}_error" in metrics
    )
    summary += (
        f"Trained on {len(data.train):,} images of {len(data.train.class_names)} classes at "
        f"{height}×{width} pixels, for {metrics['steps']:,} steps in "
        f"{metrics['train_seconds']:,.0f} seconds."
    )
    if len(data.validation) < FEWEST_HELD_OUT and history:
        summary += " Too few images were held out, so probabilities and familiarity are set on"
        summary += " warped training images, and are rough."
    history = [{**entry, "training_error": 1 - entry["accuracy"]} for entry in history]
    curves = "Training figures are on the images as the network sees them, warps included. "
    curves += "The held-out curve uses some of the images, and nothing is chosen by it."
    if settings.is_pretrained:
        curves += " Both are of the head that trains the network; the final head does better."
    sections = [Section("Learning curves", curves, curves_png(history, _PANELS))] if history else []
    if model.warp.parameters:
        sections += [_ranges(model, (height, width)), _warps(model, data.train)]
    if model.source and history:
        sections.append(_made_up(model.source))
    title = f"{settings.itn.method} with {settings.backbone}"
    return Report(title, summary, [*sections, *assessed])


def _ranges(model: ITN, size: tuple[int, int]) -> Section:
    height, width = size
    words = {
        "max_rotation": "±{:.0f} degrees".format,
        "max_shear": lambda v: f"±{np.degrees(np.arctan(v)):.0f} degrees",
        "max_zoom": lambda v: f"{1 / v:.2f} to {v:.2f} times",
        "max_shift": lambda v: f"±{v * width:.1f} pixels across, ±{v * height:.1f} down",
        "max_deformation": lambda _: f"about {_deformation(model, size):.1f} pixels",
        "max_brightness": lambda v: f"±{255 * v:.0f} levels of 255",
        "max_contrast": lambda v: f"{1 / v:.2f} to {v:.2f} times",
        "max_colour": "saturation ±{:.0%}".format,
    }
    stated, table = model.settings.warps, [["Flag", "Value", "Means", "From"]]
    for name, value in model.ranges.ranges().items():
        origin = "learned" if model.adversary else "the default"
        if getattr(stated, name) is not None:
            origin = "stated" if getattr(stated, name) == value else "stated, and widened"
        meaning = words.get(name, "{:.0%} of images".format)(value)
        table.append([f"--{name}", f"{value:.3g}", meaning, origin])
    return Section("Ranges", "How far each warp may go.", table=table)


def _deformation(model: ITN, size: tuple[int, int]) -> float:
    """The mean distance that a random deformation moves a point."""
    family, random = CPAB(model.ranges), np.random.default_rng(0)
    y, x = (tf.constant(side * random.uniform(-0.5, 0.5, (64, 1, 16)), "float32") for side in size)
    amounts = tf.constant(random.uniform(-1, 1, (64, len(family.parameters))), "float32")
    moved_x, moved_y = family.source(amounts, x, y, size)
    return float(np.hypot(moved_x - x, moved_y - y).mean())


def _warps(model: ITN, train: Labelled) -> Section:
    _, first_of_class = np.unique(train.labels, return_index=True)
    images = centred(train.images[first_of_class[:10]])
    draws = [model.transform(images, tf.constant([0, draw]))[0] for draw in range(_COLUMNS - 1)]
    title, source = (
        ("Learned warps", "adversary") if model.adversary else ("Random warps", "ranges")
    )
    text = f"Each row is a training image, then warps of it drawn from the {source}."
    return Section(title, text, small_grid_png(as_pixels(tf.stack([images, *draws], 1))))


def _made_up(source: Source) -> Section:
    samples = as_pixels(source.samples(3 * _COLUMNS))
    rows = max(1, len(samples) // _COLUMNS)
    grid = samples[: rows * _COLUMNS].reshape(rows, -1, *samples.shape[1:])
    return Section("Pseudo-negatives", "Images that training made up.", small_grid_png(grid))
