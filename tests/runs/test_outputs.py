"""What commands write, and where."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import itn_tf
from itn_tf import UserError
from itn_tf.cli import print_report
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from tests.helpers import linear_classifier, write_digits, write_pictures

STILL = {"draws": 1, "warp": "none", "warped_images": 2}


def test_a_report_has_no_absolute_path_and_says_whether_it_holds_pictures(
    trained_run, digits, tmp_path, capsys
):
    data = write_digits(tmp_path / "photos", digits, "test", {7: 5, 1: 5})
    (data / "7" / "0.png").rename(data / "1" / "a seven.png")
    for shows in (True, False):
        flags = {"data": data, "out": tmp_path / "out", "report_pictures": shows}
        itn_tf.evaluate_model(model=trained_run, **flags, **STILL)
        page = (tmp_path / "out/report.html").read_text()
        assert ">photos/1/a seven.png<" in page and str(tmp_path.parent) not in page
        assert 'class="plot"' in page and bool(re.search('<img (?!class="plot")', page)) == shows
        print_report(tmp_path / "out")
        for text in (page, capsys.readouterr().out):
            assert ("holds some of your pictures" in text) == shows


def test_the_pictures_can_be_taken_out_of_a_finished_runs_report(trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    before = (run / "report.html").read_text()
    itn_tf.train_classifier(data="sample", out=run, steps=200, report_pictures=False)
    after = (run / "report.html").read_text()
    assert before.count("<img") > after.count("<img") == after.count('<img class="plot"') > 0


def test_out_may_not_lie_among_the_pictures(trained_run, tmp_path):
    data = write_pictures(tmp_path / "data", {"a": 2, "b": 2})
    (tmp_path / "link").symlink_to(data)
    for job, flags in [
        (itn_tf.train_classifier, {"data": data}),
        (itn_tf.tune_classifier, {"data": "sample", "test_data": data}),
        (itn_tf.evaluate_model, {"data": data, "model": trained_run}),
        (itn_tf.build_bank, {"data": data, "template": trained_run}),
        (itn_tf.adapt_classifier, {"support": data, "model": trained_run}),
    ]:
        with pytest.raises(UserError, match="among the pictures"):
            job(out=tmp_path / "link/runs/1", **flags)
    assert not (data / "runs").exists()


def test_an_export_disturbs_neither_a_run_nor_pictures(trained_run, tmp_path):
    classifier, data = linear_classifier((4, 4, 1)), write_pictures(tmp_path, {"0": 2, "1": 2})
    for out in (trained_run, trained_run / "export", trained_run / "new", data, data / "1"):
        with pytest.raises(UserError, match="a folder of its own"):
            itn_tf.export_model(classifier, out)
    itn_tf.export_model(classifier, data / "models" / "mine")
    assert load_dataset(DataSettings(data=data), 0).train.class_names == ("0", "1")


def test_a_damaged_model_is_not_exported(trained_run, tmp_path):
    run = shutil.copytree(trained_run, tmp_path / "run")
    (weights,) = (run / "export/1/variables").glob("*.data*")
    stored = bytearray(weights.read_bytes())
    stored[len(stored) // 2] ^= 0x40
    weights.write_bytes(stored)
    undefined = linear_classifier((4, 4, 1))
    undefined.set_weights([np.nan * weights for weights in undefined.get_weights()])
    for model in (run, undefined):
        with pytest.raises(UserError, match="damaged"):
            itn_tf.export_model(model, tmp_path / "base")
    assert not list(tmp_path.glob("base/*/"))


def test_copies_of_training_pictures_never_count(trained_run, digits, tmp_path):
    data = write_digits(tmp_path / "data", digits, "train", {1: 15, 3: 15})
    for path in data.rglob("*.png"):
        Image.open(path).save(path, "JPEG", quality=90)
    with pytest.raises(UserError, match="30 of the 30 test pictures are copies"):
        itn_tf.evaluate_model(model=trained_run, data=data, out=tmp_path / "out")
    new = write_digits(tmp_path / "new", digits, "test", {5: 12})
    shutil.move(new / "5", data)
    model = trained_run / "export/1"
    metrics = itn_tf.evaluate_model(model=model, data=data, out=tmp_path / "out", **STILL)
    assert (metrics["images"], metrics["training_images"]) == (12, 30)
    assert (
        json.loads((tmp_path / "out/metrics.json").read_text())["data"]["skipped"][0]["count"] == 30
    )

    support = write_pictures(tmp_path / "support", {"new": 3})
    flags = {"model": trained_run, "support": support, "test_data": data}
    assert itn_tf.adapt_classifier(out=tmp_path / "grown", **flags)["test_images"] == 12
