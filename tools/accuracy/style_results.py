"""Learns the paintings that a bank lacks by each method: a table of losses, and Figure 4.

python tools/accuracy/style_results.py --styles=styles/ --content=content/ --out=runs/new-styles

Styles are learned on the bank's paintings, as `style learn` does, and measured on the last
photographs of --content, which the bank must have held out. It resumes, and prints Markdown.
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from experiments import Lab, Result, markdown
from PIL import Image

from itn_tf.cli import run_command
from itn_tf.data.pictures import PictureReader, decode
from itn_tf.data.pixels import conform_array
from itn_tf.files import digest
from itn_tf.runs.cluster import Cluster
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.stylization import new_style
from itn_tf.stylization.painter import Painter
from itn_tf.stylization.perceptual import STYLE_SHARES, Perception, relative_error
from itn_tf.stylization.pictures import (
    painting_pixels,
    pictures_in,
    random_crops,
    read_paintings,
    read_photographs,
    style_name,
)
from itn_tf.stylization.settings import StyleLearnSettings
from itn_tf.stylization.store import load_styles
from itn_tf.stylization.strips import stylise_picture

HELD_OUT = 16
STEPS = {"original": (50, 500), "pcin": (50,), "comin": (50,), "default": (50, 200)}
FIGURE = (("original", 500), ("pcin", 50), ("comin", 50), ("default", 200))
CELL = (192, 192, 3)


class ResultSettings(Settings):
    styles: str = setting(REQUIRED, "A folder of paintings.")
    content: str = setting(REQUIRED, "A folder of photographs.")
    out: str = setting(REQUIRED, "The folder for results and the figure.")
    bank: str = setting("", "A style bank; by default, the shipped one.")


class Trials:
    """The bank, and the paintings and photographs that it has not seen."""

    def __init__(self, settings: ResultSettings) -> None:
        self.bank, reader = load_styles(settings.bank), PictureReader()
        self.perception = Perception(StyleLearnSettings(out="-").vgg)
        self.known = self.perception.grams(
            list(map(painting_pixels, self.bank.paintings)), self.bank.recipe.crop
        )
        self.scenes, recipe = new_style.bank_scenes(self.bank), self.bank.recipe
        self.photographs = pictures_in(settings.content, "content")[-HELD_OUT:]
        held = read_photographs(self.photographs, recipe.crop, reader)
        self.crops = random_crops(held, recipe.crop, HELD_OUT, seed=0, step=0)
        paths = [
            p
            for p in pictures_in(settings.styles, "styles")
            if style_name(p) not in self.bank.names
        ]
        files = read_paintings(paths, recipe.style_size, reader)
        self.paintings = dict(zip(map(style_name, paths), map(painting_pixels, files), strict=True))

    def run(self, name: str, method: str, steps: int, rate: float | None = None) -> Result:
        """`nearest` is the bank's style with the closest Gram matrices, and 0 steps is a start."""
        grams = self.perception.grams([self.paintings[name]], self.bank.recipe.crop)
        mixture = new_style.closest_mixture(self.known, grams)
        if method == "nearest":
            distances = np.dot(STYLE_SHARES, list(map(relative_error, self.known, grams)))
            mixture, method = np.eye(len(mixture), dtype="f")[np.argmin(distances)], "default"
        norms, seconds = new_style.first_norms(self.bank, mixture, method), 0.0
        painter = Painter(self.bank.recipe, norms, self.perception, grams, self.bank.kernels)
        if steps:
            settings, rate = (
                StyleLearnSettings(out="-", steps=steps),
                rate or new_style.METHODS[method][1],
            )
            with tempfile.TemporaryDirectory() as folder:
                seconds = painter.learn(
                    self.scenes, settings, rate, Path(folder), Cluster("single")
                ).seconds
        losses = painter.errors(self.crops, tf.zeros(len(self.crops), tf.int32))["loss"]
        table = np.concatenate([norm.affine() for norm in painter.norms], 1)
        return {"loss": float(np.mean(losses)), "seconds": seconds, "table": table.tolist()}


def main(settings: ResultSettings) -> None:
    lab, trials = Lab(Path(settings.out).absolute()), Trials(settings)

    def results(method: str, steps: int) -> list[Result]:
        key = digest(*trials.bank.kernels), method, steps
        return [lab.kept(partial(trials.run, n, method, steps), n, *key) for n in trials.paintings]

    rows = [["Method", "Steps", "Seconds", "Loss", "Over the nearest style's"]]
    nearest = np.array([result["loss"] for result in results("nearest", 0)])
    for method, all_steps in (
        {"nearest": (0,)} | STEPS | {"default": (0, *STEPS["default"])}
    ).items():
        for steps in all_steps:
            losses, seconds = np.array(
                [(r["loss"], r["seconds"]) for r in results(method, steps)]
            ).T
            ratios = f"{np.mean(losses / nearest):.2f} ± {np.std(losses / nearest, ddof=1):.2f}"
            rows.append(
                [f"`{method}`", str(steps), f"{seconds.mean():.1f}", f"{losses.mean():.2f}", ratios]
            )
    print(markdown("New styles", rows))

    photograph, blank = decode(trials.photographs[0]), np.full(CELL, 255, np.uint8)
    figure = [[blank, *trials.paintings.values()]]
    for method, steps in FIGURE:
        styles = (
            replace(trials.bank, table=np.array([r["table"]], "f")) for r in results(method, steps)
        )
        figure.append(
            [photograph, *(stylise_picture(photograph, s, np.ones(1, "f")) for s in styles)]
        )
    cells = [np.hstack([conform_array(x[None], CELL, "crop")[0] for x in row]) for row in figure]
    Image.fromarray(np.vstack(cells)).save(lab.folder / "figure4.jpg", quality=85)


if __name__ == "__main__":
    run_command(__doc__, ResultSettings, main)
