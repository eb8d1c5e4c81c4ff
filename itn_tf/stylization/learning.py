"""Learns one new style on a bank's network."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import optimize

from itn_tf.data.pictures import PictureReader
from itn_tf.data.pixels import conform_array
from itn_tf.data.stored import Images
from itn_tf.errors import UserError
from itn_tf.files import read_json, write_text
from itn_tf.interpolation.layers import PCIN, ComIN, FreeIN
from itn_tf.runs.checkpoint import Progress
from itn_tf.runs.folder import METRICS, is_finished
from itn_tf.runs.loop import run_training
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.stylization.finishing import finish_styles
from itn_tf.stylization.normalization import neutral
from itn_tf.stylization.painter import Painter
from itn_tf.stylization.perceptual import STYLE_SHARES, Grams, Perception
from itn_tf.stylization.pictures import (
    painting_pixels,
    pictures_in,
    random_crops,
    read_paintings,
    read_photographs,
    scene_shape,
)
from itn_tf.stylization.settings import StyleLearnSettings
from itn_tf.stylization.store import STYLES, WEIGHTS, Styles, load_styles
from itn_tf.stylization.training import digest, style_name

# Each method's layer, and Adam's rate as chosen on validation pictures.
METHODS = {
    "default": (FreeIN, 0.06),
    "comin": (ComIN, 0.02),
    "pcin": (PCIN, 0.05),
    "original": (FreeIN, 0.06),
}


def learn_style(painting: str | Path, **flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.style learn` does, and returns the metrics."""
    settings, painting = StyleLearnSettings.create(**flags), Path(painting).expanduser()
    folder, reader = Path(settings.out).expanduser(), PictureReader()
    STYLES.refuse_foreign(folder)
    bank = load_styles(settings.bank)
    if settings.method == "pcin" and len(bank.names) < 2:
        raise UserError("--method=pcin needs a bank of two or more styles. Give another.")
    files, scenes = read_paintings([painting], bank.recipe.style_size, reader), bank_scenes(bank)
    if settings.content:
        scenes = read_photographs(
            pictures_in(settings.content, "content"), bank.recipe.crop, reader
        )
    reader.report_broken()
    perception = Perception(settings.vgg)
    identity = {"command": "style learn", "network": bank.network_digest(), "bank": bank.names}
    identity |= {"pictures": digest(files, scenes)} | settings.flat(locations=False)

    with STYLES.claim(folder, identity):
        if not is_finished(folder, WEIGHTS):
            write_text(folder / "config.flags", settings.flagfile())
            pixels = list(map(painting_pixels, (*bank.paintings, *files)))
            found = perception.grams(pixels, bank.recipe.crop)
            grams = [block[-1:] for block in found]
            mixture = closest_mixture([block[:-1] for block in found], grams)
            painter = new_painter(bank, perception, grams, mixture, settings)
            progress = train_style(painter, scenes, settings, folder)
            table = np.concatenate([norm.affine() for norm in painter.norms], 1)[None]
            style = replace(
                bank, names=(style_name(painting),), table=table, paintings=tuple(files)
            )
            closest = {bank.names[j]: float(mixture[j]) for j in np.argsort(-mixture) if mixture[j]}
            shown = painting_pixels(bank.paintings[0])
            finish_styles(folder, style, progress, shown, settings.flagfile(), closest)
        return read_json(folder / METRICS)


def bank_scenes(bank: Styles) -> Images:
    """A bank has no photographs, but its paintings show things too."""
    shape = scene_shape(bank.recipe.crop)
    return np.concatenate(
        [conform_array(painting_pixels(p)[None], shape, "crop") for p in bank.paintings]
    )


def closest_mixture(known: Grams, wanted: Grams) -> np.ndarray:
    """The `[J]` weights, positive and summing to 1, under which known Gram matrices fit best."""
    products = 0
    for share, block, target in zip(STYLE_SHARES, known, wanted, strict=False):
        # Where weights sum to 1, the mixture's error is that mixture of the styles' own errors.
        errors = np.reshape((block - target) / (tf.norm(target) + 1e-6), (len(block), -1))
        products += share * (errors @ errors.T).astype(float)
    count = len(known[0])
    root = np.linalg.cholesky(products + 1e-4 * (1 + np.trace(products) / count) * np.eye(count)).T
    weights = optimize.nnls(np.vstack([root, np.ones(count)]), np.eye(count + 1)[-1])[0]
    return np.asarray(weights / weights.sum(), np.float32)


def new_painter(
    bank: Styles,
    perception: Perception,
    grams: Grams,
    mixture: np.ndarray,
    settings: StyleLearnSettings,
) -> Painter:
    """The bank's network, frozen, with the method's layers at their start."""
    (layer, rate), norms = METHODS[settings.method], []
    for table in bank.by_layer(bank.table):
        start = np.tensordot(mixture, table, 1)
        norms.append(
            layer.from_table(
                table, neutral(table.shape[2]) if settings.method == "original" else start
            )
        )
        if layer is ComIN:
            norms[-1].mixture.assign(mixture)
    painter = Painter(bank.recipe, norms, perception, grams, bank.kernels)
    painter.prepare(
        rate if settings.learning_rate is None else settings.learning_rate, settings.steps
    )
    return painter


def train_style(
    painter: Painter, scenes: Images, settings: StyleLearnSettings, folder: Path
) -> Progress:
    def batch_at(step: int) -> tuple[np.ndarray, np.ndarray]:
        crops = random_crops(scenes, painter.recipe.crop, settings.batch_size, settings.seed, step)
        return crops, np.zeros(len(crops), int)

    tf.config.experimental.enable_op_determinism()
    with bfloat16_convolutions(settings.bfloat16):
        return run_training(painter, batch_at, settings.steps, folder)
