import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from PIL import Image

from itn_tf import UserError, cli, processor
from itn_tf.cli import parse_flags, printable
from itn_tf.fewshot.settings import BankSettings, EpisodeSettings
from itn_tf.files import DRAFT
from itn_tf.stylization.settings import StyleBankSettings
from itn_tf.training.settings import TrainSettings
from tests.helpers import ROOT, command, command_line, write_pictures


@pytest.mark.parametrize(
    "name", ["train", "tune", "evaluate", "predict", "export", "bank", "adapt", "episodes", "style"]
)
@pytest.mark.parametrize(("argument", "status"), [("--help", 0), ("--typo=1", 2)])
def test_help_and_flag_errors_do_not_import_tensorflow(name, argument, status):
    python, *rest = command_line(name, argument)
    result = subprocess.run([python, "-X", "importtime", *rest], capture_output=True, text=True)
    assert result.returncode == status
    assert "itn_tf.cli" in result.stderr and "tensorflow" not in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("machine", "known", "expected"),
    [
        ("x86_64", {"avx2", "avx_vnni"}, "0"),
        ("x86_64", {"avx2", "avx512f"}, "1"),
        ("AMD64", set(), "0"),
        ("aarch64", set(), None),
    ],
)
def test_onednn_is_on_with_avx512_and_off_where_one_picture_may_be_slow(
    machine, known, expected, monkeypatch
):
    monkeypatch.setattr(processor.platform, "machine", lambda: machine)
    monkeypatch.setattr(processor, "instructions", lambda: known)
    monkeypatch.setattr(os, "environ", {"TF_CPP_MIN_LOG_LEVEL": "0"})
    cli.import_tensorflow_quietly()
    assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == expected
    assert processor.uses_onednn() == (expected == "1")


def test_the_package_lists_its_commands_and_help_leads_with_common_flags():
    listed = subprocess.check_output([sys.executable, "-m", "itn_tf"], text=True).split()
    modules = [
        path for path in (ROOT / "itn_tf").glob("[!_]*.py") if "__main__" in path.read_text()
    ]
    assert len(modules) == 9 and all(path.stem in listed for path in modules)
    brief, full = (command("train", flag).stdout for flag in ("--help", "--helpfull"))
    assert "--data=" in brief and brief.count("\n  --") < 15
    assert all(f"  --{field.name}=" in full for field in TrainSettings.declared())
    assert command("tune", "--bank", "--help").returncode == 0


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--stepz=3", "Did you mean: steps"),
        ("--steps=many", "--steps=many"),
        ("--steps=-1", "at least 0"),
        ("--learning_rate=nan", "--learning_rate=nan"),
        ("--method=magic", "itn, itn_ng, ranges, augment, plain"),
        ("--image_size=big", "HxW"),
        ("--out=", "--out is required"),
        ("--flagfile=missing.flags", "missing.flags"),
    ],
)
def test_flag_errors_name_the_flag(argument, message):
    with pytest.raises(UserError, match=message):
        parse_flags(TrainSettings, ["--data=sample", "--out=x", argument])


@pytest.mark.parametrize("path", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.stem)
def test_every_config_is_valid_for_its_command(path, monkeypatch):
    monkeypatch.chdir(ROOT)
    kinds = {"bank": BankSettings, "episodes": EpisodeSettings, "table": EpisodeSettings}
    kinds["styles"] = StyleBankSettings
    kind = kinds.get(path.stem.rpartition("_")[2], TrainSettings)
    places = [f"--{field.name}=x" for field in kind.declared() if field.metadata["location"]]
    settings, rest = parse_flags(kind, [*places, f"--flagfile={path}"])
    assert not rest
    assert parse_flags(kind, settings.flagfile().splitlines())[0] == settings


def test_a_flagfile_saved_on_windows_and_overridden(tmp_path):
    (tmp_path / "f").write_bytes(
        "--data=é x \r\n# A note\r\n\r\n--steps=5\r\n--out=a\r\n".encode("utf-8-sig")
    )
    settings, rest = parse_flags(TrainSettings, ["--flagfile", str(tmp_path / "f"), "--steps=7"])
    assert (settings.source.data, settings.steps, rest) == ("é x", 7, [])


def test_train_is_quiet_and_resumes_after_kill_9(small_npz, tmp_path):
    flags = [f"--data={small_npz}", f"--out={tmp_path}", "--steps=60", "--method=itn_ng"]
    with subprocess.Popen(command_line("train", *flags), stderr=subprocess.PIPE) as process:
        said = [process.stderr.readline().decode() for _ in range(6)]
        assert said[0].startswith("Train: ") and said[5].startswith("Device: ")
        assert process.stderr.read(9) == b"\rTraining"
        process.kill()
    result = command("train", *flags)
    assert result.returncode == 0
    assert all(
        line.startswith("Training") and "left" in line
        for line in result.stderr.removeprefix("".join(said)).strip().splitlines()
    )
    assert f"Report: {tmp_path / 'report.html'}" in result.stdout


def test_predict_finishes_the_readable_pictures_and_names_the_rest(trained_run, digits, tmp_path):
    for i in range(3):
        Image.fromarray(digits["x_test"][i, ..., 0]).resize((90, 70)).save(tmp_path / f"{i} é.png")
    (tmp_path / "1 broken.jpg").write_text("no picture")
    result = command("predict", f"--model={trained_run}", "--json", tmp_path)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["label"] for line in lines] == [str(label) for label in digits["y_test"][:3]]
    assert lines[0]["path"] == str(tmp_path / "0 é.png") and 0.5 < lines[0]["probability"] <= 1
    assert (
        result.returncode == 2
        and "1 broken.jpg" in result.stderr
        and "Traceback" not in result.stderr
    )


@pytest.mark.parametrize("where", ["out", "TMPDIR"])
def test_a_full_disk_gets_a_clear_message(where, tmp_path):
    data = write_pictures(tmp_path / "data", {"a": 3, "b": 3})
    program = {
        "out": "os.makedirs('run/checkpoints')\n"
        f"os.symlink('/dev/full', 'run/checkpoints/{DRAFT}last.npz')",
        "TMPDIR": "tempfile.TemporaryFile = lambda **options: open('/dev/full', 'r+b', **options)",
    }[where]
    program = f"""
import os, runpy, tempfile
from itn_tf.runs import folder
folder._IGNORED += ('checkpoints',)
{program}
runpy.run_module("itn_tf.train", run_name="__main__")
"""
    flags = [f"--data={data}", "--out=run", "--method=plain"]
    result = subprocess.run(
        [sys.executable, "-c", program, *flags], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "The disk is full" in result.stderr and ("TMPDIR" in result.stderr) == (
        where == "TMPDIR"
    )


def test_names_cannot_steer_a_terminal():
    assert printable("é\x1b[2J\t\udcff") == "é\\x1b[2J\\t\\udcff"


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "itn_tf", tmp_path / "itn_tf", ignore=ignore)
    expected = {p.relative_to(tmp_path).as_posix() for p in tmp_path.rglob("*") if p.is_file()}
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True
    )
    (wheel,) = (tmp_path / "dist").iterdir()
    assert expected <= set(zipfile.ZipFile(wheel).namelist())
