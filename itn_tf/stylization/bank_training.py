"""Trains a bank of styles."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from itn_tf.data.pictures import PictureReader, decode, read_header
from itn_tf.errors import UserError
from itn_tf.files import digest
from itn_tf.runs.folder import Metrics, Output
from itn_tf.runs.report import Report
from itn_tf.runs.seeds import seeded_weights
from itn_tf.stylization import pictures
from itn_tf.stylization.network import neutral, stages
from itn_tf.stylization.painter import Painter
from itn_tf.stylization.perceptual import Perception
from itn_tf.stylization.report import finish_styles
from itn_tf.stylization.settings import StyleBankSettings
from itn_tf.stylization.store import STYLES, Styles, as_begun

_QUIET = 0.2


def train_styles(**flags: Any) -> Metrics:
    """Does what `python -m itn_tf.style bank` does, and returns the metrics."""
    settings = StyleBankSettings.create(**flags)
    output = Output(STYLES, settings.out, settings.strategy, (settings.styles, settings.content))
    settings = as_begun(settings, output)
    recipe = settings.recipe
    named, scenes = _paintings(settings), pictures.pictures_in(settings.content, "content")
    if (kept := len(scenes) - settings.held_out) < 1:
        raise UserError(f"--held_out={settings.held_out} leaves none of {len(scenes)} photographs.")
    reader = PictureReader()
    list(reader.each(read_header, scenes[-1:]))  # The report shows it, so it must be readable.
    paintings = pictures.read_paintings(list(named.values()), recipe.style_size, reader)
    photographs = pictures.read_photographs(scenes[:kept], recipe.crop, reader)
    reader.report_broken()
    perception, folder = Perception(settings.vgg, settings.bfloat16), output.path

    def work() -> tuple[Metrics, Report] | None:
        pixels = list(map(pictures.painting_pixels, paintings))
        grams = perception.grams(pixels, recipe.crop)
        with output.cluster.strategy.scope(), seeded_weights(settings.seed):
            painter = Painter(recipe, _first_tables(pixels, recipe.width), perception, grams)
        progress = painter.learn(
            photographs, settings, settings.learning_rate, folder, output.cluster
        )
        table = np.concatenate([norm.numpy() for norm in painter.norms], 2)
        kernels = tuple(kernel.numpy() for kernel in painter.kernels)
        styles = Styles(tuple(named), table, kernels, tuple(paintings), recipe)
        if not output.cluster.is_chief:
            return None
        return finish_styles(folder, styles, progress, decode(scenes[-1]), {})

    own = {"command": "style bank", "pictures": digest(*paintings, *photographs), "names": [*named]}
    return output.produce(settings, own | settings.flat(locations=False), work)


def _first_tables(paintings: list[np.ndarray], width: int) -> list[np.ndarray]:
    """Residual blocks start quiet, and outputs with their painting's brightness and contrast."""
    tables = [
        neutral(s.outputs) * (_QUIET if s.role == "closes" else 1) for s in stages(width)[:-1]
    ]
    logits = [special.logit((painting.reshape(-1, 3) + 4.0) / 263) for painting in paintings]
    last = np.array([(own.std(0), own.mean(0)) for own in logits], np.float32)
    return [*(np.tile(table, (len(paintings), 1, 1)) for table in tables), last]


def _paintings(settings: StyleBankSettings) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in pictures.pictures_in(settings.styles, "styles"):
        if (name := pictures.style_name(path)) in named:
            raise UserError(f"{settings.styles} has two paintings named {name}. Rename one.")
        named[name] = path
    if unknown := set(settings.leave_out) - {"", *named}:
        raise UserError(f"--leave_out names {min(unknown)}, which {settings.styles} lacks.")
    kept = {name: path for name, path in named.items() if name not in settings.leave_out}
    if not kept:
        raise UserError("--leave_out leaves no painting. Keep one or more.")
    return kept
