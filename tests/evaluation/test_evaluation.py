import json

import numpy as np
import pytest

from itn_tf import UserError, evaluate_model, load_classifier
from itn_tf.data.labelled import Labelled
from itn_tf.evaluation.claims import check_claims, verdict
from itn_tf.evaluation.test_sets import make_test_set
from itn_tf.serving.formats import ServedClassifier
from itn_tf.warps.policy import WarpPolicy
from itn_tf.warps.settings import WarpSettings
from tests.helpers import write_digits


def test_errors_grow_with_the_warps(trained_run, tmp_path):
    flags = {"model": trained_run, "data": "sample", "draws": 6, "warped_images": 60}
    metrics = evaluate_model(out=tmp_path, max_rotation=45, **flags)
    assert (
        metrics["clean_error"]
        == json.loads((trained_run / "metrics.json").read_text())["test_error"]
    )
    assert metrics["clean_error"] < metrics["average_warp_error"] < metrics["worst_warp_error"]
    claim = metrics["claims"]["max_rotation"]
    assert claim["claim"].startswith("turns of ±") and claim["errors"][-1] > claim["errors"][0]
    rotation = metrics["sweep_errors"]["rotation"]
    assert min(rotation[0], rotation[-1]) > 0.5 > 0.25 > rotation[4]
    assert (tmp_path / "report.html").read_text().count("<img") > 21
    assert (
        metrics["blur_errors"][-1] > 0.3 > metrics["blur_error"] and metrics["lighting_error"] < 0.3
    )
    assert {"brightness", "contrast"} < set(metrics["sweep_errors"]) and "tint" not in metrics[
        "sweep_errors"
    ]
    low, high = metrics["recall"]["0"]["interval"]
    assert low < metrics["recall"]["0"]["recall"] <= high < low + 0.15
    with pytest.raises(UserError, match="holds another evaluation"):
        evaluate_model(out=tmp_path, **flags)


def test_with_no_draws_each_picture_is_tried_once(trained_run, tmp_path, monkeypatch):
    tried, answers = [], ServedClassifier.answers
    monkeypatch.setattr(
        ServedClassifier, "answers", lambda own, x: tried.append(len(x)) or answers(own, x)
    )
    metrics = evaluate_model(
        model=trained_run, baseline=trained_run, data="sample", draws=0, out=tmp_path
    )
    assert tried == [metrics["images"]] * 2 and "worst_warp_error" not in metrics
    assert metrics["clean_error"] == pytest.approx(metrics["baseline"]["error_before"])
    assert f"{metrics['clean_error']:.2%}" in (tmp_path / "report.html").read_text()


def test_a_claim_holds_only_if_the_model_withstands_it(trained_run, digits):
    model = load_classifier(trained_run).probabilities
    data = Labelled(digits["x_test"][:200], digits["y_test"][:200], tuple("0123456789"))
    ranges = WarpSettings(warp="affine,mirror", max_rotation=120, max_shear=0.05, mirror_share=0.5)
    checked = check_claims(model, data, WarpPolicy(ranges), 0)
    holds = [checked[name]["holds"] for name in ("max_rotation", "max_shear", "mirror_share")]
    assert holds == [False, True, False] and "not those of turns" in verdict(checked)
    assert checked["max_rotation"]["strengths"] == [0, 0.5, 1, 1.5]  # The next is past a half turn.
    limited = tuple((name, {"rotation": 0.02}) for name in data.class_names)
    assert check_claims(model, data, WarpPolicy(ranges, limited), 0)["max_rotation"]["holds"]


def test_with_no_range_all_errors_agree_and_classes_match_by_name(trained_run, digits, tmp_path):
    data = write_digits(tmp_path / "data", digits, "test", {7: 10, 1: 10})
    (data / "7" / "0.png").rename(data / "1" / "a seven.png")
    still = {"max_rotation": 0, "max_shear": 0, "max_zoom": 1, "max_shift": 0, "draws": 2}
    metrics = evaluate_model(
        model=trained_run / "export/1", data=data, out=tmp_path / "out", **still
    )
    assert 0.05 <= metrics["clean_error"] <= 0.15
    assert metrics["clean_error"] == metrics["average_warp_error"] == metrics["worst_warp_error"]


@pytest.mark.parametrize(("name", "side"), [("affnist", 40), ("ddt", 42), ("ddt_st", 42)])
def test_the_papers_test_sets_move_digits_and_keep_their_ink(digits, name, side):
    images = digits["x_test"][:50]
    made = make_test_set(name, images, np.random.default_rng(0))
    assert made.shape == (50, side, side, 1) and made.dtype == np.uint8
    ink = made.sum((1, 2, 3)) / images.sum((1, 2, 3))
    assert 0.9 < np.median(ink) < 1.1 and ink.min() > 0.4 and ink.std() > 0.05
    assert made.sum(2)[..., 0].argmax(1).std() > 3
