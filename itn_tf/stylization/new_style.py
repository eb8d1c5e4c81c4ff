"""Learns one new style on a bank's network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import optimize

from itn_tf.data.pictures import PictureReader
from itn_tf.data.pixels import centred, conform_array
from itn_tf.data.stored import Images
from itn_tf.errors import UserError
from itn_tf.files import digest
from itn_tf.interpolation.layers import PCIN, ComIN, FreeIN, InterpolatedNorm
from itn_tf.runs.folder import Metrics, Output
from itn_tf.runs.report import Report
from itn_tf.stylization import pictures
from itn_tf.stylization.network import neutral
from itn_tf.stylization.painter import Painter
from itn_tf.stylization.perceptual import STYLE_SHARES, Grams, Perception, gram
from itn_tf.stylization.report import finish_styles
from itn_tf.stylization.settings import StyleLearnSettings
from itn_tf.stylization.store import STYLES, Styles, as_begun, load_styles

_GLANCE = 112
# Each method's layer, and Adam's rate as chosen on validation pictures.
METHODS = {
    "default": (FreeIN, 0.07),
    "comin": (ComIN, 0.015),
    "pcin": (PCIN, 0.1),
    "original": (FreeIN, 0.07),
}


def learn_style(painting: str | Path, **flags: Any) -> Metrics:
    """Does what `python -m itn_tf.style learn` does, and returns the metrics."""
    settings, painting = StyleLearnSettings.create(**flags), Path(painting).expanduser()
    output = Output(STYLES, settings.out, sources=[settings.content])
    settings = as_begun(settings, output)
    bank, reader = load_styles(settings.bank), PictureReader()
    if settings.method == "pcin" and len(bank.names) < 2:
        raise UserError("--method=pcin needs a bank of two or more styles. Give another.")
    files = pictures.read_paintings([painting], bank.recipe.style_size, reader)
    paths = pictures.pictures_in(settings.content, "content") if settings.content else []
    scenes = pictures.read_photographs(paths, bank.recipe.crop, reader) or bank_scenes(bank)
    reader.report_broken()
    perception = Perception(settings.vgg, settings.bfloat16)

    def work() -> tuple[Metrics, Report]:
        pixels = pictures.painting_pixels(files[0])
        grams = perception.grams([pixels], bank.recipe.crop)
        mixture = closest_mixture(glance(perception, bank.paintings), glance(perception, files))
        norms, rate = first_norms(bank, mixture, settings.method), settings.learning_rate
        rate = METHODS[settings.method][1] if rate is None else rate
        painter = Painter(bank.recipe, norms, perception, grams, bank.kernels)
        progress = painter.learn(scenes, settings, rate, output.path, output.cluster)
        table = np.concatenate([norm.affine() for norm in norms], 1)[None]
        style = replace(
            bank, names=(pictures.style_name(painting),), table=table, paintings=(*files,)
        )
        closest = {bank.names[j]: float(mixture[j]) for j in np.argsort(-mixture) if mixture[j]}
        return finish_styles(output.path, style, progress, scenes[:1][0], closest)

    identity = {"command": "style learn", "network": digest(*bank.kernels), "bank": bank.names}
    identity |= {"pictures": digest(*files, *scenes)} | settings.flat(locations=False)
    return output.produce(settings, identity, work)


def bank_scenes(bank: Styles) -> Images:
    """A bank has no photographs, but its paintings show things too."""
    shape = pictures.scene_shape(bank.recipe.crop)
    each = map(pictures.painting_pixels, bank.paintings)
    return np.concatenate([conform_array(pixels[None], shape, "crop") for pixels in each])


def glance(perception: Perception, paintings: Sequence[bytes]) -> Grams:
    """Gram matrices of the paintings as small squares, which are enough to rank them."""
    shape = _GLANCE, _GLANCE, 3
    pixels = [conform_array(pictures.painting_pixels(p)[None], shape, "crop") for p in paintings]
    return [gram(x) for x in perception.features(centred(np.concatenate(pixels)))]


def closest_mixture(known: Grams, wanted: Grams) -> np.ndarray:
    """The `[J]` weights, positive and summing to 1, under which known Gram matrices fit best."""
    products = 0
    for share, block, target in zip(STYLE_SHARES, known, wanted, strict=False):
        # Where weights sum to 1, the mixture's error is that mixture of the styles' own errors.
        errors = np.reshape((block - target) / (tf.norm(target) + 1e-6), (len(block), -1))
        errors = errors.astype(float)
        products += share * (errors @ errors.T)
    count = len(known[0])
    root = np.linalg.cholesky(products + 1e-6 * (1 + np.trace(products) / count) * np.eye(count)).T
    weights = optimize.nnls(np.vstack([root, np.ones(count)]), np.eye(count + 1)[-1])[0]
    return np.asarray(weights / weights.sum(), np.float32)


def first_norms(bank: Styles, mixture: np.ndarray, method: str) -> list[InterpolatedNorm]:
    """The method's layers, at their start."""
    layer, norms = METHODS[method][0], []
    for table in bank.by_layer(bank.table):
        start = neutral(table.shape[2]) if method == "original" else np.tensordot(mixture, table, 1)
        norms.append(layer.from_table(table, start))
        if layer is ComIN:
            norms[-1].mixture.assign(mixture)
    return norms
