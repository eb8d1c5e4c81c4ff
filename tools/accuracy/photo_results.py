"""Regenerates the results on photographs, against plain Keras with RandAugment.

python tools/accuracy/photo_results.py --data=grocery/ --out=runs/photos

--data has train/ and test/. It resumes, and prints Markdown.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np
from experiments import Lab, Result, markdown, spread
from randaugment_peer import train_peer

import itn_tf
from itn_tf.backbones.catalog import make_backbone
from itn_tf.cli import run_command
from itn_tf.data.pixels import conform_array
from itn_tf.data.sources import read_source
from itn_tf.runs.rates import best_rate, search_rate
from itn_tf.serving.formats import ServedClassifier
from itn_tf.settings import REQUIRED, Settings, setting
from itn_tf.training.preparation import prepare
from itn_tf.training.settings import RESNET, TrainSettings
from itn_tf.warps.families import Warp
from itn_tf.warps.settings import WarpSettings

CHANGES = WarpSettings(
    warp=("affine", "lighting"),
    max_rotation=30,
    max_zoom=1.3,
    max_shear=0,
    max_shift=0,
    max_brightness=0.15,
    max_contrast=1.5,
    max_colour=0.3,
)
RATE, SIZES, FACTOR = 1e-3, (128, 224), 0.25


class PhotoSettings(Settings):
    data: str = setting(REQUIRED, "A folder with train/ and test/.")
    out: str = setting(REQUIRED, "The folder for runs and results.")
    seeds: int = setting(1, "How many seeds.", least=1)


def errors(
    data: Path, model: Callable[[np.ndarray], np.ndarray], shape: tuple[int, int, int]
) -> Result:
    """On the test photographs as they are, and each rotated, zoomed and relit once."""
    clean = read_source(str(data / "test"), lambda _: shape, "crop")["train"]
    large = read_source(str(data / "test"), lambda _: (256, 256, 3), "crop")["train"]
    warp = Warp(CHANGES)
    amounts = np.random.default_rng(0).uniform(-1, 1, (len(large), len(warp.parameters)))
    changed = conform_array(warp.pixels(large.images, amounts), shape)
    found = (model(images).argmax(1) != clean.labels for images in (clean.images[:], changed))
    return dict(zip(("error", "changed"), (float(wrong.mean()) for wrong in found), strict=True))


def ours(data: Path, out: Path, seed: int) -> Result:
    started = time.monotonic()
    metrics = itn_tf.train_classifier(data=data, out=out, seed=seed, method="itn", resize="crop")
    seconds, model = time.monotonic() - started, ServedClassifier(out)
    kept = {name: metrics[name] for name in ("steps", "calibration_error")}
    return kept | {"seconds": seconds} | errors(data, model.probabilities, model.image_shape)


def peer(
    data: Path, seconds: float, rate: float, size: int, seed: int, validation: float
) -> Result:
    flags = {"backbone": RESNET, "train_layers": "all", "image_size": str(size)}
    settings, splits = prepare(
        TrainSettings.create(
            data=data, out="-", learning_rate=rate, seed=seed, validation=validation, **flags
        )
    )
    keras.utils.set_random_seed(seed)
    shape, held = splits.train.shape, splits.validation
    model, steps = train_peer(make_backbone(RESNET, shape), splits.train, settings, FACTOR, seconds)
    if not validation:
        return {"steps": steps, "seconds": seconds} | errors(data, model, shape)
    probabilities = model(held.images)
    loss = -np.log(probabilities[np.arange(len(held)), held.labels]).mean()
    return {"error": float(np.mean(probabilities.argmax(1) != held.labels)), "loss": float(loss)}


def against_peer(lab: Lab, data: Path, seeds: range) -> str:
    itn = [lab.kept(partial(ours, data, lab.folder / f"itn-{s}", s), "itn", s) for s in seeds]
    seconds = round(np.mean([result["seconds"] for result in itn]))

    def validated(rate: float, size: int) -> tuple[float, float]:
        found = lab.kept(partial(peer, data, seconds / 2, rate, size, 0, 0.3), "tune", rate, size)
        return found["error"], found["loss"]

    rate = best_rate(search_rate(lambda rate: -validated(rate, SIZES[0])[0], RATE))
    size = min(SIZES, key=lambda size: validated(rate, size))
    theirs = [lab.kept(partial(peer, data, seconds, rate, size, s, 0), "peer", s) for s in seeds]
    rows = [
        ["", "Test error", "Rotated, zoomed and relit", "Calibration error", "Steps", "Seconds"]
    ]
    for name, found in (("`train`", itn), (f"Peer, {size} pixels, rate {rate}", theirs)):
        figures = [spread(found, kind, 1) for kind in ("error", "changed", "calibration_error")]
        rows.append(
            [
                name,
                *figures,
                *(f"{np.mean([r[k] for r in found]):.0f}" for k in ("steps", "seconds")),
            ]
        )
    return markdown("Against the peer (%)", rows)


def main(settings: PhotoSettings) -> None:
    lab, data = Lab(Path(settings.out).absolute()), Path(settings.data).absolute()
    print(against_peer(lab, data, range(settings.seeds)))


if __name__ == "__main__":
    run_command(__doc__, PhotoSettings, main)
