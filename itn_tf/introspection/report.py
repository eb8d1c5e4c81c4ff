"""The report of a training run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from itn_tf.data.labelled import Labelled
from itn_tf.data.sources import Dataset
from itn_tf.introspection.model import ITN
from itn_tf.introspection.pool import Pool
from itn_tf.introspection.settings import TrainSettings
from itn_tf.networks.classifier import centred
from itn_tf.runs.report import Section, confusion_section, curves_png, grid_png, render

_PANELS = {
    "Training loss": ["loss"],
    "Error": ["training_error", "validation_error", "test_error"],
    "Adversary's drift": ["adversary_drift"],
    "Wasserstein estimate": ["wasserstein"],
    "Gradient penalty": ["gradient_penalty"],
    "Share of chains that arrive": ["arrived"],
}
_COLUMNS = 16


def training_report(
    model: ITN,
    settings: TrainSettings,
    data: Dataset,
    history: Sequence[Mapping[str, float]],
    metrics: Mapping[str, Any],
    predictions: Mapping[str, np.ndarray],
) -> str:
    """The page's HTML. `predictions` has the predicted labels of each held-out split."""
    names = data.train.class_names
    height, width, _ = data.train.shape
    summary = "".join(
        f"{split.capitalize()} error {metrics[f'{split}_error']:.2%} on {len(labels):,} images. "
        for split, labels in predictions.items()
    )
    summary += (
        f"Trained on {len(data.train):,} images of {len(names)} classes at {height}×{width} "
        f"pixels, for {metrics['steps']:,} steps in {metrics['train_seconds']:,.0f} seconds."
    )
    history = [{**entry, "training_error": 1 - entry["accuracy"]} for entry in history]
    curves = "Training figures are on the images as the network sees them, warps included. "
    curves += "The held-out curve uses up to 1,000 images, and nothing is chosen by it."
    sections = [Section("Learning curves", curves, curves_png(history, _PANELS))]
    for split, predicted in predictions.items():
        title = f"Confusion matrix ({split})"
        sections.append(confusion_section(title, getattr(data, split).labels, predicted, names))
    if model.warp:
        sections.append(_warps(model, data.train))
    if model.introspector:
        sections.append(_negatives(model.introspector.pool))
    title = f"{settings.itn.method} with {settings.backbone}"
    return render(title, summary, sections, settings.flagfile())


def _warps(model: ITN, train: Labelled) -> Section:
    _, first_of_class = np.unique(train.labels, return_index=True)
    images = centred(train.images[first_of_class[:10]])
    draws = [model.transform(images, tf.constant([0, draw]))[0] for draw in range(_COLUMNS - 1)]
    title, source = (
        ("Learned warps", "adversary") if model.adversary else ("Random warps", "ranges")
    )
    text = f"Each row is a training image, then warps of it drawn from the {source}."
    return Section(title, text, grid_png(_as_pixels(tf.stack([images, *draws], 1))))


def _negatives(pool: Pool) -> Section:
    samples = _as_pixels(pool.samples()[: 5 * _COLUMNS])
    rows = max(1, len(samples) // _COLUMNS)
    grid = samples[: rows * _COLUMNS].reshape(rows, -1, *samples.shape[1:])
    text = (
        "Images that the network made to please its own critic. Blurred ones have just restarted."
    )
    return Section("Pseudo-negatives", text, grid_png(grid))


def _as_pixels(images: tf.Tensor) -> np.ndarray:
    return np.asarray(tf.saturate_cast(tf.round((images + 1) * 127.5), tf.uint8))
