import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from safetensors.numpy import save_file

import itn_tf
from itn_tf import tune
from itn_tf.backbones import hub
from itn_tf.cli import parse_flags
from itn_tf.training.settings import TrainSettings
from tests.helpers import ROOT, photo, random_dinov2, write_pictures

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Appended to the examples, so that they take seconds.
TRAINING = "--steps=1 --method=plain --batch_size=4 --image_size=28"
ADAPTING = "--steps=1 --full_steps=1"
SMALL = {
    "train": TRAINING,
    "tune": f"{TRAINING} --max_trials=1",
    "evaluate": "--draws=1 --warped_images=2",
    "bank": "--steps=1 --image_size=28",
    "adapt": ADAPTING,
    "tune --bank": f"{ADAPTING} --max_trials=1 --episodes=2",
    "episodes": f"{ADAPTING} --episodes=2 --slow_episodes=2 --tuning_episodes=1 --queries=2",
    "style learn": "--steps=1",
    "style bank": "--steps=1 --width=2 --crop=16 --style_size=16",
}
# The examples' names for the user's own files, and what stands in for them.
INPUTS = {
    "photos": "photos shop",
    "more": "more-photos",
    "june": "june new new-classes",
    "july": "july",
    "loose": "new-photos more-pictures paintings",
    "loose/0.png": "picture.jpg a.jpg photo.jpg my-painting.jpg",
}
SPLITS = {"train": 4, "test": 1}  # Pictures of each class, which are named as the digits are.


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """The arguments of each example, after `python -m itn_tf.`, and whether it needs a cluster."""
    for block in blocks(page, "sh"):
        for line in re.findall(r"python -m itn_tf\.(.*)", block.replace("\\\n", "")):
            needs_cluster = "TF_CONFIG" in block or "KERASTUNER" in block
            yield shlex.split(re.sub("&$| > .*", "", line), comments=True), needs_cluster


def each_page(language=None):
    pages = [page for page in PAGES if not language or blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@each_page("python")
def test_python_examples_run(page, trained_run, digits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "demo").symlink_to(trained_run)
    Image.fromarray(digits["x_test"][digits["y_test"] == 1][0, ..., 0]).save("digit.png")
    for name in set(re.findall(r"digits\.(?:onnx|tflite)", page.read_text())):
        itn_tf.export_model(trained_run, name)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})
    printed = capsys.readouterr().out.splitlines()
    assert printed and (page.stem != "serving" or printed[1:] == ["1", "1"])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Random pictures, and tiny random networks in the place of the hub's."""
    folder, random = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    counts = {f"photos/{split}/{n}": count for split, count in SPLITS.items() for n in range(10)}
    counts |= {f"more/{name}": 10 for name in "defghijk"}
    write_pictures(folder, counts | {"june/l": 5, "june/m": 5, "july/n": 5, "loose": 2})
    save_file(random_dinov2(np.asarray(photo(0, 28, 28)), 64, 1)[0], folder / "backbone")
    vgg = {}
    for n in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21):
        vgg[f"features.{n}.weight"] = random.normal(0, 0.2, (4, 4 if n else 3, 3, 3)).astype("f")
        vgg[f"features.{n}.bias"] = np.zeros(4, "f")
    save_file(vgg, folder / "vgg")
    return folder


@pytest.fixture(scope="module")
def outputs():
    """For each command that has run, its `--out`. Pages repeat one another's commands."""
    return {}


@pytest.fixture
def run(inputs, outputs, tmp_path, monkeypatch):
    """Runs an example in this process, in a new folder that has the user's files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "3")
    monkeypatch.setattr(tf.config.experimental, "enable_op_determinism", lambda: None)
    monkeypatch.setattr(hub, "_download", lambda n: inputs / ("vgg" if "vgg" in n else "backbone"))
    link("configs", ROOT / "configs")
    for target, names in INPUTS.items():
        for name in names.split():
            link(name, inputs / target)

    def run(name, *arguments):
        flags = dict(argument.partition("=")[::2] for argument in arguments)
        if "--model" in flags and not Path("runs").exists():  # The page starts from a user's run.
            run("train", "--data=photos/", f"--out={flags['--model']}")
        # Links are resolved, so commands that differ only in their names for files are equal.
        key = (name, *(resolved(x) for pair in flags.items() if pair[0] != "--out" for x in pair))
        out = Path(flags.get("--out", "."))
        if key in outputs and not out.exists():
            link(out, outputs[key])
            return
        small = SMALL.get(f"{name} {next(iter(flags), '')}", SMALL.get(name, "")).split()
        flagfile = Path(flags["--flagfile"]).read_text() if "--flagfile" in flags else ""
        if "--data=tfds:" in " ".join([flagfile, *arguments]):
            small += ["--data=photos", "--backbone=bcnn"]
        monkeypatch.setattr(sys, "argv", [name, *arguments, *small])
        with pytest.raises(SystemExit) as end:
            runpy.run_path(ROOT / "itn_tf" / f"{name}.py", run_name="__main__")
        assert not end.value.code and out.exists(), sys.argv
        outputs[key] = out.resolve()

    return run


def link(path, target):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).symlink_to(target)


def resolved(text):
    return Path(text).resolve() if text and Path(text).exists() else text


@each_page("sh")
def test_shell_examples_run(page, run):
    examples, text = list(commands(page)), "\n".join(blocks(page, "sh"))
    targets = re.findall(r"^make ([\w-]+)", text, re.MULTILINE)
    rules = "".join(path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("tools/**/*.mk")))
    assert (examples or targets) and all(f"\n{target}:" in rules for target in targets)
    for (name, *arguments), needs_cluster in examples:
        if needs_cluster:
            parse_flags(tune.kind(arguments) if name == "tune" else TrainSettings, arguments)
        else:
            run(name, *arguments)


@each_page()
def test_links_lead_somewhere(page):
    prose = "".join(page.read_text().split("```")[::2])
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
