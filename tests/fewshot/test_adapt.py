import json

import numpy as np
import pytest
import tensorflow as tf

from itn_tf import (
    UserError,
    adapt_classifier,
    compare_methods,
    load_classifier,
    predict_images,
    train_classifier,
)
from itn_tf.data.inspection import describe
from itn_tf.fewshot.episodes import EpisodeSampler
from itn_tf.fewshot.learner import Learner
from itn_tf.fewshot.methods import parse_method
from itn_tf.fewshot.results import Result, summarise
from itn_tf.fewshot.settings import LearnSettings
from itn_tf.fewshot.support import Pictures, Support
from tests.helpers import command, write_digits


def served(run, images):
    outputs = tf.saved_model.load(str(run / "export" / "1")).signatures["pixels"](images=images)
    return outputs["label"].numpy().astype(str), outputs["probabilities"].numpy()


@pytest.mark.parametrize("method", ["default", "centroid", "full", "pcbn:loss:2"])
def test_unequal_shots_end_in_a_plain_saved_model(bank, digits, tmp_path, method):
    support = write_digits(tmp_path / "support", digits, "train", {6: 1, 7: 5, 8: 3})
    test = write_digits(tmp_path / "test", digits, "test", {6: 100, 7: 100, 8: 100})
    run = tmp_path / "run"
    metrics = adapt_classifier(
        bank=bank.folder, support=support, test_data=test, out=run, method=method
    )
    rows = np.isin(digits["y_test"], (6, 7, 8))
    labels, probabilities = served(run, digits["x_test"][rows])
    assert np.mean(labels != digits["y_test"][rows].astype(str)) == metrics["test_error"] < 0.25
    if method != "centroid":
        assert metrics["calibration_error"] < (0.1 if method == "default" else 0.3)
    # The others hold no picture out, so they may doubt too much, but must not be too sure.
    assert 0.45 < probabilities.max(1).mean() < 1.1 - metrics["test_error"]

    classifier = load_classifier(run)
    np.testing.assert_allclose(probabilities, classifier(digits["x_test"][rows]), atol=1e-4)
    kinds = {type(layer).__name__ for layer in classifier.backbone.layers}
    assert "FusedBatchNorm" in kinds and not kinds & {"ComBN", "PCBN"}
    # The template knows all ten digits, so the bank's validation finds no use for its components.
    assert bank.step == 0 and bool(metrics["components"]) == method.startswith("pcbn")
    page = (run / "report.html").read_text()
    assert all(f"{weight:.3f}" in page for weight in metrics["components"].values())


@pytest.mark.parametrize("method", ["default", "combn"])
def test_one_class_alone_is_told_from_anything_else(bank, digits, tmp_path, method):
    support = write_digits(tmp_path / "support", digits, "train", {7: 5})
    test = write_digits(tmp_path / "test", digits, "test", {0: 10, 3: 10, 6: 10, 7: 30})
    flags = {"bank": bank.folder, "support": support, "test_data": test, "method": method}
    assert adapt_classifier(out=tmp_path / "run", **flags)["test_error"] < 0.2
    assert {found.label for found in predict_images(tmp_path / "run", test)} == {"7", "other"}


def test_frozen_mixtures_stay_at_their_start_and_a_stated_weight_is_obeyed(bank, digits):
    rows = np.flatnonzero(digits["y_train"] > 7)[:8]
    task, settings = (
        Support(np.arange(8), digits["y_train"][rows] - 8, False),
        LearnSettings(steps=3),
    )
    learner, chosen = (
        Learner(Pictures(bank, digits["x_train"][rows])),
        [np.array([0]), np.array([1])],
    )
    frozen, moved = (
        learner.learn(parse_method(n), task, settings, chosen) for n in ("combn:frozen", "combn")
    )
    np.testing.assert_allclose(frozen.affine, bank.affines[:2].mean(0), atol=1e-6)
    assert np.abs(moved.affine - frozen.affine).max() > 1e-3
    shared = learner.learn(parse_method("default"), task, LearnSettings(shared=1.0, reach=0), [])
    np.testing.assert_allclose(shared.affine, bank.affines.mean(0), atol=1e-5)


def test_the_command_is_quiet_and_its_folder_is_its_own(bank, digits, tmp_path):
    support, run = write_digits(tmp_path / "s", digits, "train", {6: 1, 9: 1}), tmp_path / "run"
    result = command("adapt", f"--bank={bank.folder}", f"--support={support}", f"--out={run}")
    stored = json.loads((run / "metrics.json").read_text())
    assert (result.returncode, result.stderr) == (0, describe(stored["data"]) + "\n")
    assert 0 < stored["bank_calibration_error"] < 0.2
    with pytest.raises(UserError, match="holds another run"):
        adapt_classifier(bank=bank.folder, support=support, out=run, method="plda")
    with pytest.raises(UserError, match="`episodes` only"):
        adapt_classifier(bank=bank.folder, support=support, out=run, method="combn:threshold")


@pytest.mark.parametrize("ways", [1, 3])
def test_episodes_are_balanced_repeatable_and_keep_queries_unseen(ways):
    labels, is_test = np.arange(600) % 10, np.arange(600) >= 400
    sampler = EpisodeSampler(labels, is_test, [2, 5, 7, 8], ways, seed=0)
    for number in range(20):
        episode = sampler.episode(number, shots=3, queries=6)
        np.testing.assert_array_equal(
            episode.support.rows, sampler.episode(number, 3, 6).support.rows
        )
        assert list(np.bincount(episode.support.labels)) == [3] * max(2, ways)
        assert is_test[episode.queries.rows].all()
        assert not is_test[np.r_[episode.support.rows, episode.oracle.rows]].any()
        pairs = {
            pair for part in episode for pair in zip(labels[part.rows], part.labels, strict=True)
        }
        assert len(pairs) == len(dict(pairs)) and set(dict(pairs)) <= {2, 5, 7, 8}


def test_gains_are_paired_over_shared_episodes():
    def result(method, accuracies):
        return Result(method, 1, accuracies, [], 0.0, {}, 0.0)

    row, _ = summarise([result("combn", [0.6, None, 0.9, 0.0]), result("full", [0.5, 0.2, 0.8])])
    assert row["episodes"] == 3 and row["accuracy"] == pytest.approx(0.5)
    assert row["interval"] == pytest.approx(4.303 * np.std([0.6, 0.9, 0], ddof=1) / 3**0.5, 1e-3)
    assert row["over_full"] == pytest.approx((0.1, 0))


def test_every_method_runs_on_disjoint_classes_and_results_are_kept(bank, tmp_path):
    train_classifier(data="sample", out=tmp_path / "t", method="plain", steps=1, per_class=2)
    names = ["default", "plda", "centroid", "last", "full", "bn", "combn", "single", "max", "sgm"]
    names += ["combn:frozen", "combn:loss@9:3", "combn:accuracy:3", "combn:threshold", "pcbn:all"]
    flags = {
        "bank": bank.folder,
        "data": "sample",
        "out": tmp_path / "e",
        "shots": [2],
        "episodes": 8,
    }
    flags |= {"slow_episodes": 4, "validation_classes": 2, "tuning_episodes": 4, "steps": 5}
    flags |= {"full_steps": 10, "sgm_template": tmp_path / "t"}
    rows = {row["method"]: row for row in compare_methods(methods=names, **flags)}
    assert all(rows[name]["accuracy"] > 0.6 for name in ("centroid", "last", "full", "bn", "max"))
    assert [rows[name]["episodes"] for name in ("default", "full")] == [8, 4]
    assert rows["sgm"]["accuracy"] < rows["full"]["accuracy"] - 0.02  # Its template is untrained.
    assert "over_frozen" in rows["combn"] and not rows["combn:frozen"]["validation"]
    assert len(rows["last"]["validation"]) >= 3 and rows["combn:threshold"]["oracle"]
    classes = json.loads((tmp_path / "e/metrics.json").read_text())["classes"]
    assert sorted(name for group in classes.values() for name in group) == list("0123456789")

    stamps = {path: path.stat().st_mtime_ns for path in (tmp_path / "e/results").iterdir()}
    assert compare_methods(methods=["bn"], **flags)[0]["accuracy"] == rows["bn"]["accuracy"]
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


def test_n_way_episodes(bank, tmp_path):
    flags = {"bank": bank.folder, "data": "sample", "shots": "5", "episodes": 4, "steps": 5}
    rows = compare_methods(out=tmp_path / "a", ways=4, methods="default,combn,single", **flags)
    assert rows[0]["accuracy"] > 0.85 and rows[1]["accuracy"] > 0.6
    with pytest.raises(UserError, match="need 5 test classes"):
        compare_methods(out=tmp_path / "b", ways=5, **flags)
