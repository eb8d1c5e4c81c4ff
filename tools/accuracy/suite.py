"""Default `train` beside the probe, on seven small sets of different kinds.

make suite DATA=FOLDER

It resumes, and prints Markdown. Time it on an idle machine.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from experiments import Lab, Result, markdown
from PIL import Image
from scipy import ndimage, stats
from strangers import aurocs

import itn_tf
from itn_tf.cli import run_command
from itn_tf.files import read_json
from itn_tf.settings import REQUIRED, Settings, setting

SETS = {"grocery": "grocery"} | {name: f"suite/{name}" for name in ("waste", "tiles", "hangul")}
SETS |= {name: f"suite/{name}.npz" for name in ("cifar", "svhn", "mnist")}
PROBE = Path(__file__).with_name("probe.py")


class SuiteSettings(Settings):
    data: str = setting(REQUIRED, "A folder with grocery/ and suite/.")
    out: str = setting(REQUIRED, "The folder for runs and results.")
    torch_python: str = setting(REQUIRED, "A Python that has PyTorch and transformers.")
    sets: tuple[str, ...] = setting(tuple(SETS), "Which to run.", choices=SETS)
    seed: int = setting(0, "The seed of `train`.")


def timed(*command: object) -> tuple[str, float]:
    started = time.monotonic()
    return subprocess.check_output([*map(str, command)], text=True), time.monotonic() - started


def ours(source: Path, run: Path, seed: int) -> Result:
    shutil.rmtree(run, ignore_errors=True)  # A resumed run's time would be unknown.
    flags = f"--data={source}", f"--out={run}", f"--seed={seed}"
    summary, seconds = timed(sys.executable, "-m", "itn_tf.train", *flags)
    print(summary, file=sys.stderr)
    return read_json(run / "metrics.json") | {"seconds": seconds}


def probe(source: Path, python: str) -> Result:
    output, seconds = timed(python, "-W", "ignore", PROBE, source)
    return json.loads(output) | {"seconds": seconds}


def served(source: Path, run: Path) -> Result:
    """Of every test file through the export: the error, and the labels that a re-save changes."""
    paths = sorted(source.glob("test/*/*"))
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(folder, f"{i}.jpg") for i in range(len(paths))]
        for path, copy in zip(paths, copies, strict=True):
            Image.open(path).save(copy, quality=90)
        before, after = (
            np.array([p.label for p in itn_tf.predict_images(run, own)]) for own in (paths, copies)
        )
    return {
        "error": np.mean(before != [p.parent.name for p in paths]),
        "changed": np.mean(before != after),
    }


def turned(source: Path, run: Path) -> Result:
    """The error on the test files at any angle. SciPy turns them, and mirrors at their edges."""
    paths, random = sorted(source.glob("test/*/*")), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(folder, f"{i}.png") for i in range(len(paths))]
        for path, copy in zip(paths, copies, strict=True):
            pixels, angle = np.asarray(Image.open(path)), random.uniform(-180, 180)
            pixels = ndimage.rotate(pixels, angle, reshape=False, order=1, mode="reflect")
            Image.fromarray(pixels).save(copy, compress_level=1)
        labels = np.array([own.label for own in itn_tf.predict_images(run, copies)])
    return {"error": np.mean(labels != [path.parent.name for path in paths])}


def main(settings: SuiteSettings) -> None:
    lab, ratios = Lab(Path(settings.out).absolute()), []
    rows = [["Set", "Error", "Expected", "Interval", "Calibration error", "Seconds"]]
    rows[0] += ["Probe", "Its seconds", "Ratio"]
    for name in settings.sets:
        source, run = Path(settings.data, SETS[name]), lab.folder / f"{name}-{settings.seed}"
        own = lab.kept(partial(ours, source, run, settings.seed), "ours", name, settings.seed)
        theirs = lab.kept(partial(probe, source, settings.torch_python), "probe", name, of=PROBE)
        if name == "tiles":  # `train` leaves a few test files out, as copies of training ones.
            found = lab.kept(partial(served, source, run), "served", name, settings.seed)
            print(f"Tiles: a re-save changes {found['changed']:.1%} of the labels.\n")
            own["test_error"] = found["error"]
        if name == "waste":
            found = lab.kept(partial(turned, source, run), "turned", name, settings.seed)
            print(f"Waste: the error in any rotation is {found['error']:.1%}.\n")
        if name in ("grocery", "waste", "cifar"):
            found = lab.kept(partial(aurocs, source, run), "strangers", name, settings.seed)
            each = (f"{key}: {100 * value:.1f}" for key, value in found.items() if key[0].isupper())
            print(f"AUROC on unseen classes of {name}. {'. '.join(each)}.\n")
        ratios.append(own["test_error"] / theirs["error"])
        interval = "{:.1f} to {:.1f}".format(*(100 * end for end in own["expected_error_interval"]))
        error, expected, gap = (
            f"{100 * own[k + '_error']:.1f}" for k in ("test", "expected", "calibration")
        )
        against = f"{100 * theirs['error']:.1f}", f"{theirs['seconds']:.0f}", f"{ratios[-1]:.2f}"
        rows.append([name, error, expected, interval, gap, f"{own['seconds']:.0f}", *against])
    print(markdown(f"Percent; the ratios' geometric mean is {stats.gmean(ratios):.2f}", rows))
    print(f"Made by commit {', '.join(sorted(lab.commits))}.")


if __name__ == "__main__":
    run_command(__doc__, SuiteSettings, main)
