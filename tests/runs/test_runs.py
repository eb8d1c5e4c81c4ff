import json
import re

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from itn_tf import DivergenceError, UserError, load_classifier, train_classifier
from itn_tf.cli import parse_flags
from itn_tf.files import read_arrays
from itn_tf.runs import loop
from itn_tf.runs.checkpoint import CHECKPOINT
from itn_tf.runs.folder import Output
from itn_tf.runs.run import RUN
from itn_tf.training import descent
from itn_tf.training.settings import TrainSettings
from tests.helpers import write_pictures

SMALL = {"steps": 50, "batch_size": 16, "chains": 4, "pool_size": 8, "langevin_steps": 3}
SMALL |= {"warp": "affine", "per_class": 20}


def checkpoint(run):
    """Every stored array, and the progress."""
    arrays = read_arrays(run / CHECKPOINT)
    return arrays, json.loads(str(arrays.pop("progress")))


def test_a_run_folder_is_whole(trained_run, digits):
    metrics = json.loads((trained_run / "metrics.json").read_text())
    predicted = load_classifier(trained_run).probabilities(digits["x_test"]).argmax(1)
    assert metrics["test_error"] == np.mean(predicted != digits["y_test"]) < 0.1
    assert metrics["steps"] == 200 and metrics["train_seconds"] > 0
    events = EventAccumulator(str(trained_run / "logs"), size_guidance={"tensors": 0}).Reload()
    assert [event.step for event in events.Tensors("loss")] == list(range(8, 201, 12))
    page = (trained_run / "report.html").read_text()
    titles = ["Confusion matrix", "Rejecting pictures, and adding them"]
    titles += [f"Mistakes ({len(metrics['misclassified'])})"]
    titles += [f"Suspect labels ({len(metrics['suspect_labels'])})", "Recall"]
    titles += ["What it withstands", "Learned warps", "Training curves"]
    answers = re.findall("<strong>(.*?)</strong>", page[: page.index("<h2>")])
    worst = min(metrics["recall"], key=lambda name: metrics["recall"][name]["recall"])
    interval = "{:.1%} to {:.1%}".format(*metrics["expected_error_interval"])
    assert len(answers) == 5 and answers[:3] == [
        f"{metrics['test_error']:.1%} error",
        interval,
        worst,
    ]
    counts = [point["pictures"] for point in metrics["learning_curve"]]
    np.testing.assert_allclose(np.divide(counts, counts[-1]), [0.125, 0.25, 0.5, 1], atol=0.02)
    assert re.search(
        r"turns of ±\d+°[^<]*</th><td>--max_rotation</td><td>\d+</td><td>learned", page
    )
    assert metrics["calibration_error"] < 0.04
    assert re.findall("<h2>(.*)</h2>", page) == titles
    assert set(re.findall('(?:src|href)="([a-z]+)', page)) == {"data"}


def test_its_flagfile_names_the_same_run(trained_run):
    settings, _ = parse_flags(TrainSettings, [f"--flagfile={trained_run / 'config.flags'}"])
    before = (trained_run / "model.npz").stat().st_mtime_ns
    assert train_classifier(**settings.flat())["steps"] == 200
    assert (trained_run / "model.npz").stat().st_mtime_ns == before


@pytest.mark.parametrize("strategy", ["single", "mirrored"])
def test_a_resumed_run_equals_an_unbroken_one(small_npz, tmp_path, monkeypatch, strategy):
    flags = SMALL | {"data": small_npz, "strategy": strategy, "standard_shift": 1}
    train_classifier(out=tmp_path / "whole", **flags)
    rows, asked = descent.batch_rows, []

    def interrupted(count, size, seed, step):
        asked.append(step)
        monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0 if step == 20 else 1e9)
        if len(asked) == 30:
            raise KeyboardInterrupt
        return rows(count, size, seed, step)

    monkeypatch.setattr(descent, "batch_rows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train_classifier(out=tmp_path / "broken", **flags)
    train_classifier(out=tmp_path / "broken", **flags)
    assert asked == [*range(30), *range(21, 50)]
    (whole, whole_progress), (broken, progress) = (
        checkpoint(tmp_path / n) for n in ("whole", "broken")
    )
    assert {"optimizer", "adversary_optimizer", "weights"} <= {
        p for k in whole for p in k.split("/")
    }
    for name, values in whole.items():
        np.testing.assert_array_equal(broken[name], values, name)
    for ours, theirs in zip(progress["history"], whole_progress["history"], strict=True):
        assert ours == pytest.approx(theirs)


def test_another_seed_gives_another_result(small_npz, tmp_path):
    for seed in (0, 1):
        train_classifier(
            data=small_npz, out=tmp_path / str(seed), method="plain", steps=1, seed=seed
        )
    first, second = (load_classifier(tmp_path / seed).get_weights()[0] for seed in "01")
    assert np.abs(first - second).max() > 0.01


def test_an_out_that_holds_anything_else_is_refused_and_untouched(trained_run, small_npz, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(UserError, match="other files"):
            train_classifier(data="sample", out=out)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
    flags = (trained_run / "config.flags").read_text()
    with pytest.raises(UserError, match="steps was 200, now 101"):
        train_classifier(data="sample", out=trained_run, steps=101)
    with pytest.raises(UserError, match="train images was"):
        train_classifier(data=small_npz, out=trained_run, steps=200)
    assert (trained_run / "config.flags").read_text() == flags


def test_two_runs_cannot_share_a_folder(tmp_path):
    with Output(RUN, str(tmp_path)).claim({}), pytest.raises(UserError, match="in use"):
        train_classifier(data="sample", out=tmp_path)


def test_a_run_from_a_newer_release_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"version": RUN.version + 1}))
    with pytest.raises(UserError, match="newer itn_tf"):
        load_classifier(tmp_path)


def test_divergence_is_an_error_and_keeps_the_last_good_checkpoint(
    small_npz, tmp_path, monkeypatch
):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(DivergenceError, match="--learning_rate"):
        train_classifier(data=small_npz, out=tmp_path, learning_rate=1e12, **SMALL)
    arrays, progress = checkpoint(tmp_path)
    assert progress["step"] > 0 and all(np.isfinite(values).all() for values in arrays.values())
    assert not (tmp_path / "export").exists() and not (tmp_path / "metrics.json").exists()


def test_class_names_stay_text_in_the_report(tmp_path):
    root = write_pictures(tmp_path / "data", {"<img src=x>": 3, "$\\frac{ & {{7*7}}": 3})
    train_classifier(data=root, out=tmp_path / "run", method="augment", steps=2, bfloat16=True)
    page = (tmp_path / "run" / "report.html").read_text()
    assert (
        "<img src=x>" not in page
        and "&lt;img src=x&gt;" in page
        and "$\\frac{ &amp; {{7*7}}" in page
    )


def test_one_class_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(UserError, match="one class"):
        train_classifier(data=write_pictures(tmp_path / "data", {"a": 3}), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
