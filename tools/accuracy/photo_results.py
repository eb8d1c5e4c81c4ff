"""Regenerates the results on photographs, against plain Keras with RandAugment.

python tools/accuracy/photo_results.py --data=grocery/ --out=runs/photos

--data has train/ and test/. It resumes, and prints Markdown.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import keras
import numpy as np
from experiments import Lab, Result, markdown, spread
from randaugment_peer import train_peer
from sklearn.metrics import roc_auc_score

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
NEW_CLASSES, SHOTS = 6, 5


class PhotoSettings(Settings):
    data: str = setting(REQUIRED, "A folder with train/ and test/.")
    out: str = setting(REQUIRED, "The folder for runs and results.")
    seeds: int = setting(1, "How many seeds.", least=1)
    parts: tuple[str, ...] = setting(
        ("peer", "classes"), "What to make.", choices=("peer", "classes")
    )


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


def linked(source: Path, names: Sequence[str], target: Path, count: int | None, seed: int) -> Path:
    """A folder of links to `count` random pictures of each of some classes."""
    for name in names:
        files = sorted((source / name).iterdir())
        (target / name).mkdir(parents=True, exist_ok=True)
        for i in np.random.default_rng(seed).permutation(len(files))[:count]:
            if not (link := target / name / files[i].name).exists():
                link.symlink_to(files[i])
    return target


def adding(data: Path, out: Path, seed: int) -> Result:
    names = sorted(path.name for path in (data / "train").iterdir())
    new = [str(name) for name in np.random.default_rng(seed).permutation(names)[:NEW_CLASSES]]
    old = [name for name in names if name not in new]
    linked(data / "train", old, out / "data" / "train", None, seed)
    linked(data / "test", old, out / "data" / "test", 1, seed)  # Or `train` would hold some out.
    itn_tf.train_classifier(data=out / "data", out=out / "0", seed=seed)
    for number, name in enumerate(new):
        support = linked(data / "train", [name], out / "support" / name, SHOTS, seed)
        itn_tf.adapt_classifier(model=out / str(number), support=support, out=out / str(number + 1))
    before, after = (
        list(itn_tf.predict_images(out / str(n), data / "test")) for n in (0, len(new))
    )
    truth = np.array([Path(found.path).parent.name for found in before])
    is_old = np.isin(truth, old)
    was_right, is_right = (truth == [found.label for found in each] for each in (before, after))
    return {
        "error": float(1 - is_right.mean()),
        "Old classes before": float(was_right[is_old].mean()),
        "Old classes after": float(is_right[is_old].mean()),
        "New classes": float(is_right[~is_old].mean()),
        "AUROC of familiarity": roc_auc_score(is_old, [found.familiarity for found in before]),
        "AUROC of the top probability": roc_auc_score(
            is_old, [found.probability for found in before]
        ),
    }


def main(settings: PhotoSettings) -> None:
    lab, data = Lab(Path(settings.out).absolute()), Path(settings.data).absolute()
    seeds = range(settings.seeds)
    if "peer" in settings.parts:
        print(against_peer(lab, data, seeds), flush=True)
    if "classes" in settings.parts:
        found = [
            lab.kept(partial(adding, data, lab.folder / f"adding-{s}", s), "adding", s)
            for s in seeds
        ]
        rows = [["", *(f"Seed {seed}" for seed in seeds)]]
        for name in [name for name in found[0] if name[0].isupper()]:
            rows.append([name, *(f"{100 * result[name]:.1f}" for result in found)])
        print(markdown("Adding classes (%)", rows))


if __name__ == "__main__":
    run_command(__doc__, PhotoSettings, main)
