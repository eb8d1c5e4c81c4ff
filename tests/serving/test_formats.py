"""LiteRT and ONNX files, and what `predict` prints."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest

import itn_tf
from itn_tf import UserError, export_model, predict_images
from itn_tf.data.cells import escaped, unescaped
from itn_tf.data.pixels import conformer
from itn_tf.data.resizing import pillow_conformer
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from itn_tf.runs import exporting
from itn_tf.serving.formats import ServedClassifier
from itn_tf.serving.listing import print_predictions
from itn_tf.serving.prediction import Prediction
from itn_tf.serving.settings import ExportSettings, PredictSettings
from tests.helpers import command_line, linear_classifier, write_digits, write_pictures


@pytest.mark.parametrize("name", ["m.tflite", "m.onnx"])
def test_a_file_answers_as_its_run_does_without_tensorflow(frozen_run, name, tmp_path):
    run, data, _ = frozen_run
    path, (line,) = exporting.export(ExportSettings(model=run, out=tmp_path / name))
    assert ("int8" in line) == (name == "m.tflite") and "of the labels agree" in line
    assert ("no test errors" in line) == ("int8" in line)  # Only int8 needs more than the test's.
    python, *rest = command_line(
        "predict", f"--model={path}", "--json", "--reject=0.5", data / "test"
    )
    result = subprocess.run([python, "-X", "importtime", *rest], capture_output=True, text=True)
    assert result.returncode == 0 and "| tensorflow" not in result.stderr
    found, wanted = (
        [*map(json.loads, result.stdout.splitlines())],
        [*predict_images(run, data / "test")],
    )
    assert (
        np.mean([a["top"][0]["label"] == b.label for a, b in zip(found, wanted, strict=True)])
        > 0.96
    )
    familiar = [own["familiarity"] for own in found], [own.familiarity for own in wanted]
    np.testing.assert_allclose(*familiar, atol=0.1 if "int8" in line else 1e-3)
    assert 0.3 < np.mean([own["rejected"] for own in found]) < 0.7


def test_int8_gives_way_where_it_changes_answers(trained_run, digits, tmp_path, monkeypatch):
    monkeypatch.setitem(exporting._LEAST_SHARE, "int8", 1.01)
    path, lines = exporting.export(ExportSettings(model=trained_run, out=tmp_path / "m.tflite"))
    assert [line.split(",")[0] for line in lines[:2]] == ["In int8", "In float32"]
    images = digits["x_test"]  # Enough that several interpreters share them.
    wanted = itn_tf.load_classifier(trained_run).probabilities(images)
    np.testing.assert_allclose(ServedClassifier(path).probabilities(images), wanted, atol=1e-4)


def test_an_export_that_cannot_be_made_leaves_no_file_and_says_why(tmp_path, monkeypatch):
    sound, undefined = linear_classifier((4, 4, 1)), linear_classifier((4, 4, 1))
    undefined.set_weights([np.nan * weights for weights in undefined.get_weights()])
    (tmp_path / "theirs.onnx").write_text("kept")
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    for model, name, flags, message in [
        (undefined, "a.tflite", {}, "damaged"),
        (sound, "theirs.onnx", {}, "Give another name"),
        (sound, "a.bin", {"format": "onnx"}, "ends in .onnx"),
        (sound, "a.onnx", {}, r"pip install '\.\[onnx\]'"),
    ]:
        with pytest.raises(UserError, match=message):
            export_model(model, tmp_path / name, **flags)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
    with pytest.raises(UserError, match="Give an export of itn_tf"):
        next(predict_images(tmp_path / "theirs.onnx", tmp_path))


def test_a_run_stores_its_weights_once(trained_run):
    weights = 4 * itn_tf.load_classifier(trained_run).count_params()
    stored = [trained_run / "model.npz", *(trained_run / "export/1/variables").iterdir()]
    assert sum(path.stat().st_size for path in stored) < 1.1 * weights


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
def test_pillow_fits_pictures_as_tensorflow_does(resize):
    random = np.random.default_rng(0)
    for shape in (17, 24, 3), (20, 9, 1):
        for bands in [1, 2, 3, 4] * 3:
            picture = random.integers(0, 256, (*random.integers(1, 90, 2), bands), np.uint8)
            ours, theirs = (own(shape, resize)(picture) for own in (pillow_conformer, conformer))
            np.testing.assert_allclose(ours, theirs.astype(int), atol=1)


def test_rejection_takes_about_its_share_and_most_of_the_mistakes(trained_run, digits, tmp_path):
    write_digits(tmp_path, digits, "test", dict.fromkeys(range(10), 60))
    found = list(predict_images(trained_run, tmp_path, top=3, reject=0.2))
    is_left = np.array([own.label is None for own in found])
    wrong = np.array([own.top[0][0] != own.path.split("/")[-2] for own in found])
    assert 0.12 < is_left.mean() < 0.28 and wrong[is_left].sum() > 0.7 * wrong.sum()
    assert all(own.top[0][1] == own.probability >= own.top[1][1] >= own.top[2][1] for own in found)
    alone = next(predict_images(trained_run, found[is_left.argmax()].path, reject=0.2))
    assert alone.label is None


def test_a_table_holds_no_formula_and_is_read_back(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(write_pictures(tmp_path, {"=é": 4}))
    names, files = ["=1+1;=2", "'@x\u200cy", '-a,"b"', "plain"], sorted(tmp_path.rglob("*.png"))
    rows = [Prediction(f"=é/{f.name}", n, 0.5, None) for f, n in zip(files, names, strict=True)]
    for row in rows:
        row.top = [(row.label, 0.5), ("+b", 0.4)]
    print_predictions(rows, PredictSettings(model="m", csv=True, top=2), files)
    text = capsys.readouterr().out
    assert text.startswith("\ufeffpath,label") and ";=" not in text
    assert not any(cell[:1] in [*"=+-@"] for row in csv.reader(io.StringIO(text)) for cell in row)
    (tmp_path / "elsewhere").mkdir()
    (table := tmp_path / "elsewhere/labels.csv").write_text(text, "utf-8")
    assert load_dataset(DataSettings(data=table), 0).train.class_names == tuple(sorted(names))
    assert all(unescaped(escaped(name)) == name for name in [*names, "'tis", "''=", " =a"])
