"""The report of a training run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import as_pixels, centred
from itn_tf.evaluation.held_out import Fitted
from itn_tf.evaluation.summary import candidate_table, stability_line, winner
from itn_tf.introspection.model import ITN
from itn_tf.introspection.negatives import Source
from itn_tf.runs.report import Report, Section, curves_png, small_grid_png
from itn_tf.training.networks import short_name
from itn_tf.training.settings import TrainSettings
from itn_tf.warps.claims import NOUNS, claims
from itn_tf.warps.policy import WarpPolicy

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
    settings: TrainSettings,
    train: Labelled,
    metrics: Mapping[str, Any],
    sections: Sequence[Section],
) -> Report:
    height, width, _ = train.shape
    size = f"{len(train):,} images of {len(train.class_names)} classes at {height}×{width} pixels"
    summary = f"Trained on {size}. {stability_line(metrics['stability'])}"
    method = settings.itn.method if metrics["steps"] else "whitened means"
    title = winner(metrics) if settings.compares else f"{short_name(settings.backbone)}: {method}"
    return Report(title, summary, sections)


def comparison_sections(fitted: Fitted, settings: TrainSettings, train: Labelled) -> list[Section]:
    text = (
        "Each was scored on pictures that it had not learned from, with every class counting the "
        "same. One that was clearly behind was dropped, and may have seen fewer of them."
    )
    sections = [Section("Candidates", text, table=candidate_table(fitted.metrics))]
    policy = WarpPolicy.from_json(fitted.statistics.ranges).with_classes(train.class_names)
    random = np.random.default_rng(0)
    if not policy.warp.parameters:
        return sections
    some = _first_of_classes(train)
    draws = [
        policy.warp.pixels(some.images, policy.draw(some.labels, random))
        for _ in range(_COLUMNS - 1)
    ]
    return [*sections, _ranges(policy, settings), _warps("Learned warps", some, draws)]


def descent_sections(
    model: ITN, settings: TrainSettings, train: Labelled, history: Sequence[Mapping[str, float]]
) -> list[Section]:
    history = [{**entry, "training_error": 1 - entry["accuracy"]} for entry in history]
    curves = "Training figures are on the images as the network sees them, warps included. "
    curves += "The held-out curve uses some of the images, and nothing is chosen by it."
    if settings.is_pretrained:
        curves += " Both are of the head that trains the network; the final head does better."
    sections = []
    if model.warp.parameters:
        some, seeds = _first_of_classes(train), tf.constant([[0, i] for i in range(_COLUMNS - 1)])
        draws = [
            as_pixels(model.transform(centred(some.images[:]), s, some.labels)[0]) for s in seeds
        ]
        title = "Learned warps" if model.parts.range_search else "Random warps"
        sections += [_ranges(model.policy, settings), _warps(title, some, draws)]
    if not history:
        return sections
    sections += [_made_up(model.source)] if model.source else []
    return [*sections, Section("Training curves", curves, curves_png(history, _PANELS))]


def _ranges(policy: WarpPolicy, settings: TrainSettings) -> Section:
    table, worded = [["Warp", "Flag", "Value", "From"]], claims(policy)
    for name, value in policy.ranges.ranges().items():
        origin = "learned" if settings.itn.parts.range_search else "the default"
        if (stated := getattr(settings.itn.warps, name)) is not None:
            origin = "stated" if stated == value else "stated, and widened"
        table.append([worded.get(name, f"no {NOUNS[name]}"), f"--{name}", f"{value:.3g}", origin])
    text = "It learned from pictures warped this far. The evaluate command checks each of these."
    return Section("What it withstands", text, table=table)


def _first_of_classes(train: Labelled) -> Labelled:
    return train[np.unique(train.labels, return_index=True)[1][:10]]


def _warps(title: str, some: Labelled, draws: Sequence[np.ndarray]) -> Section:
    text = "Each row is a training image, then warps of it."
    return Section(title, text, small_grid_png(np.stack([some.images[:], *draws], 1)))


def _made_up(source: Source) -> Section:
    samples = as_pixels(source.samples(3 * _COLUMNS))
    rows = max(1, len(samples) // _COLUMNS)
    grid = samples[: rows * _COLUMNS].reshape(rows, -1, *samples.shape[1:])
    return Section("Pseudo-negatives", "Images that training made up.", small_grid_png(grid))
