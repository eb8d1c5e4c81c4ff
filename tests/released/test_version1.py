"""What commit 542ead7 stored goes on working. write_v1.py made the archive."""

import json
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import itn_tf
from itn_tf.training import descent, tuning

RUNS = ["run", "grown", "from_bank"]
TRAIN = {"data": "pictures/old", "steps": 60, "batch_size": 16, "chains": 2, "bfloat16": False}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("v1")
    with tarfile.open(Path(__file__).with_name("v1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def expected(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)
    return dict(np.load("expected.npz"))


def predicted(model):
    return list(itn_tf.predict_images(model, "pictures/test"))


def recall(model, digits):
    found = [(Path(own.path).parent.name, own.label) for own in predicted(model)]
    return np.mean([truth == label for truth, label in found if truth in digits])


@pytest.mark.parametrize("run", RUNS)
def test_a_run_opens_predicts_and_exports_the_same(run, expected, tmp_path):
    found = itn_tf.load_classifier(run).probabilities(expected["images"])
    np.testing.assert_allclose(found, expected[run], atol=1e-4)
    for model in (run, itn_tf.export_model(run, tmp_path), *["export"] * (run == "run")):
        _, _, probabilities, familiarities = zip(*predicted(model), strict=True)
        np.testing.assert_allclose(probabilities, expected[run].max(1), atol=1e-4)
        np.testing.assert_allclose(familiarities, expected[f"{run} familiarity"], atol=1e-3)


@pytest.mark.parametrize("run", RUNS)
def test_a_run_takes_another_class_and_keeps_its_own(run, expected, tmp_path):
    itn_tf.adapt_classifier(model=run, support="pictures/later", out=tmp_path)
    names = itn_tf.load_classifier(run).class_names
    assert itn_tf.load_classifier(tmp_path).class_names == (*names, "8")
    assert recall(tmp_path, "8") >= 0.4 and recall(tmp_path, names) > recall(run, names) - 0.15


def test_finished_work_is_recognised_and_its_pictures_are_known(expected, tmp_path):
    stored = {name: json.loads(Path(name, "metrics.json").read_text()) for name in RUNS}
    assert itn_tf.train_classifier(out="run", **TRAIN) == stored["run"]
    for out, flags in {"grown": {"model": "run"}, "from_bank": {"bank": "bank"}}.items():
        assert itn_tf.adapt_classifier(support="pictures/new", out=out, **flags) == stored[out]
    found = itn_tf.evaluate_model(
        model="run", data="pictures/old", out=tmp_path, draws=1, warp="none"
    )
    assert found["training_images"] == stored["run"]["train_images"]


def test_an_unfinished_run_resumes_to_nearly_the_end_that_it_would_have_had(expected, monkeypatch):
    rows, asked = descent.batch_rows, []
    monkeypatch.setattr(descent, "batch_rows", lambda *a: asked.append(a[-1]) or rows(*a))
    itn_tf.train_classifier(out="unfinished", **TRAIN)
    assert asked == list(range(50, 60))
    found = itn_tf.load_classifier("unfinished").probabilities(expected["images"])
    np.testing.assert_allclose(found, expected["run"], atol=0.1)


def test_a_bank_adapts_as_it_did_and_takes_another_class(expected, tmp_path):
    itn_tf.adapt_classifier(bank="bank", support="pictures/new", out=tmp_path)
    found = itn_tf.load_classifier(tmp_path).probabilities(expected["images"])
    np.testing.assert_array_equal(found.argmax(1), expected["from_bank"].argmax(1))
    np.testing.assert_allclose(found, expected["from_bank"], atol=0.1)
    before = itn_tf.Bank("bank")
    grown = itn_tf.build_bank(template="run", data="pictures/later", out="bank")
    assert grown.names == (*before.names, "8")
    np.testing.assert_array_equal(grown.affines[:-1], before.affines)


def test_a_search_goes_on_without_repeating_a_trial(expected, monkeypatch):
    before, descend, runs = json.loads(Path("search/metrics.json").read_text()), tuning.descend, []
    monkeypatch.setattr(tuning, "descend", lambda *a, **k: runs.append(1) or descend(*a, **k))
    flags = {"data": "pictures/old", "steps": 5, "method": "plain", "tuner": "random"}
    trials = itn_tf.tune_classifier(out="search", max_trials=3, **flags)
    assert len(runs) == 1 and all(trial in trials for trial in before["trials"])


def test_a_style_paints_the_same_and_exports(expected, tmp_path):
    (path,) = itn_tf.apply_style("paintings/a.png", style="style", out=tmp_path / "painted")
    np.testing.assert_allclose(Image.open(path), np.int32(Image.open("painted/a.png")), atol=1)
    with pytest.raises(itn_tf.UserError, match="Learn it again"):
        itn_tf.apply_style("paintings/a.png", style="style", out=tmp_path / "refined", refine=1)
    assert (itn_tf.export_styles(style="style", out=tmp_path / "base") / "saved_model.pb").exists()


def test_a_style_bank_is_finished_from_its_checkpoint(expected):
    before = np.load("styles/styles.npz")["table"]
    Path("styles/styles.npz").unlink()
    flags = {"content": "pictures/test", "vgg": "vgg.safetensors", "steps": 5, "bfloat16": False}
    itn_tf.train_styles(styles="paintings", out="styles", width=2, crop=16, style_size=16, **flags)
    np.testing.assert_array_equal(np.load("styles/styles.npz")["table"], before)


def test_a_saved_itn_model_opens_and_goes_on(expected):
    assert itn_tf.ITN  # Using the name registers it.
    model = keras.saving.load_model("itn.keras")
    np.testing.assert_allclose(model(expected["images"]), expected["itn"], atol=1e-5)
    model.train_on_batch(expected["images"], np.arange(90) // 10)
    assert model.optimizer.iterations == 4
