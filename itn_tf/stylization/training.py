"""Trains a bank of styles."""

import hashlib
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from itn_tf.data.batches import batch_rows
from itn_tf.data.pictures import PictureReader, decode
from itn_tf.data.stored import Images
from itn_tf.errors import UserError
from itn_tf.files import read_json, write_text
from itn_tf.runs.folder import METRICS, is_finished
from itn_tf.runs.loop import run_training
from itn_tf.runs.precision import bfloat16_convolutions
from itn_tf.runs.team import Team, make_strategy
from itn_tf.stylization.finishing import finish_styles
from itn_tf.stylization.network import stages
from itn_tf.stylization.normalization import ConditionalNorm
from itn_tf.stylization.painter import Painter
from itn_tf.stylization.perceptual import Perception
from itn_tf.stylization.pictures import (
    painting_pixels,
    pictures_in,
    random_crops,
    read_paintings,
    read_photographs,
)
from itn_tf.stylization.settings import StyleBankSettings
from itn_tf.stylization.store import STYLES, WEIGHTS, Styles

_QUIET = 0.2


def train_styles(**flags: Any) -> dict[str, Any]:
    """Does what `python -m itn_tf.style bank` does, and returns the metrics."""
    settings = StyleBankSettings.create(**flags)
    folder, recipe, seed = Path(settings.out).expanduser(), settings.recipe, settings.seed
    STYLES.refuse_foreign(folder)
    team, reader = Team(make_strategy(settings.strategy)), PictureReader()
    named, scenes = _paintings(settings), pictures_in(settings.content, "content")
    if settings.held_out >= len(scenes):
        raise UserError(f"--held_out={settings.held_out} leaves none of {len(scenes)} photographs.")
    reader.shapes(scenes[-1:])  # The report shows it.
    paintings = read_paintings(list(named.values()), recipe.style_size, reader)
    photographs = read_photographs(scenes[: len(scenes) - settings.held_out], recipe.crop, reader)
    reader.report_broken()
    perception = Perception(settings.vgg)
    identity = {"command": "style bank", "pictures": digest(paintings, photographs)}

    def batch_at(step: int) -> tuple[np.ndarray, np.ndarray]:
        crops = random_crops(photographs, recipe.crop, settings.batch_size, seed, step)
        return crops, batch_rows(len(paintings), settings.batch_size, seed + 1, step)

    with team.claim(
        STYLES, folder, identity | settings.flat(locations=False) | {"names": [*named]}
    ):
        if not team.chiefs(is_finished(folder, WEIGHTS)):
            if team.is_chief:
                write_text(folder / "config.flags", settings.flagfile())
            keras.utils.set_random_seed(seed)
            tf.config.experimental.enable_op_determinism()
            pixels = list(map(painting_pixels, paintings))
            grams = perception.grams(pixels, recipe.crop)
            with team.strategy.scope():
                norms = _first_norms(pixels, recipe.width)
                painter = Painter(recipe, norms, perception, grams)
                painter.prepare(settings.learning_rate, settings.steps)
            with bfloat16_convolutions(settings.bfloat16):
                progress = run_training(painter, batch_at, settings.steps, folder)
            table = np.concatenate([norm.table.numpy() for norm in norms], 2)
            kernels = tuple(kernel.numpy() for kernel in painter.kernels)
            if team.is_chief:
                styles = Styles(tuple(named), table, kernels, tuple(paintings), recipe)
                finish_styles(folder, styles, progress, decode(scenes[-1]), settings.flagfile())
        return dict(team.chiefs(read_json(folder / METRICS) if team.is_chief else {}))


def _first_norms(paintings: list[np.ndarray], width: int) -> list[ConditionalNorm]:
    """Residual blocks start quiet, and outputs with their painting's brightness and contrast."""
    norms = [ConditionalNorm(len(paintings), stage.outputs) for stage in stages(width)]
    for stage, norm in zip(stages(width), norms, strict=True):
        if stage.role == "closes":
            norm.table.assign(_QUIET * norm.table)
    logits = [special.logit((painting.reshape(-1, 3) + 4.0) / 263) for painting in paintings]
    norms[-1].table.assign(np.array([(own.std(0), own.mean(0)) for own in logits]))
    return norms


def digest(paintings: list[bytes], photographs: Images) -> str:
    found = hashlib.sha256(b"".join(paintings))
    for photograph in photographs:
        found.update(photograph.tobytes())
    return found.hexdigest()[:16]


def style_name(painting: Path) -> str:
    """The file's name, without the signs that `--style` reads."""
    name = unicodedata.normalize("NFC", painting.stem.encode(errors="replace").decode())
    return name.replace(",", "_").replace(":", "_").strip()


def _paintings(settings: StyleBankSettings) -> dict[str, Path]:
    paths = pictures_in(settings.styles, "styles")
    names = list(map(style_name, paths))
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{settings.styles} has two paintings named {twice[0]}. Rename one.")
    if unknown := set(settings.leave_out) - {"", *names}:
        raise UserError(f"--leave_out names {min(unknown)}, which {settings.styles} lacks.")
    kept = {
        name: path
        for name, path in zip(names, paths, strict=True)
        if name not in settings.leave_out
    }
    if not kept:
        raise UserError("--leave_out leaves no painting. Keep one or more.")
    return kept
