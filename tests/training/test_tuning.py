from types import SimpleNamespace

import numpy as np
import pytest

from itn_tf import UserError, tune_classifier
from itn_tf.cli import parse_flags
from itn_tf.training import tuning
from itn_tf.training.settings import TrainSettings, TuneSettings


def test_a_search_survives_divergence_resumes_and_writes_flags_for_train(
    small_npz, tmp_path, monkeypatch
):
    flags = {"data": small_npz, "out": tmp_path, "method": "plain", "steps": 12, "batch_size": 8}
    flags |= {"tuner": "random", "search": "learning_rate:1e-4:1e16"}
    fit, rates = tuning.descend, []

    def counted(trial, data, *rest, **options):
        rates.append(trial.learning_rate)
        assert len(data.validation) == pytest.approx(800, abs=10)
        return fit(trial, data, *rest, **options)

    monkeypatch.setattr(tuning, "descend", counted)
    tune_classifier(max_trials=2, **flags)
    trials = tune_classifier(max_trials=4, **flags)
    assert len(rates) == len(trials) == 4
    assert trials[0]["validation_error"] is not None and trials[-1]["validation_error"] is None
    best, _ = parse_flags(TrainSettings, [f"--flagfile={tmp_path / 'best.flags'}"])
    assert best.learning_rate == trials[0]["flags"]["learning_rate"] and best.steps == 12


@pytest.mark.parametrize("tuner", ["random", "hyperband", "bayesian"])
def test_each_tuner_finds_a_known_optimum_and_replays_itself(
    tuner, small_npz, tmp_path, monkeypatch
):
    def bowl(trial, data):
        return float(abs(np.log10(trial.itn.negatives.update_threshold) + 2) / 3 + 1 / trial.steps)

    def untrained(trial, *_, **__):
        return SimpleNamespace(classifier=SimpleNamespace(probabilities=trial)), None

    monkeypatch.setattr(tuning, "descend", untrained)
    monkeypatch.setattr(tuning, "error_rate", bowl)
    flags = {"data": small_npz, "out": tmp_path, "tuner": tuner, "steps": 90}
    flags |= {
        "search": "update_threshold:1e-4:1,chains:4:8",
        "max_trials": 20 if tuner == "hyperband" else 9,
    }
    trials = tune_classifier(**flags)
    assert trials[0]["budget"] == 1 and 1e-3 < trials[0]["flags"]["update_threshold"] < 1e-1
    assert (min(trial["budget"] for trial in trials) < 1) == (tuner == "hyperband")
    assert tune_classifier(**flags) == trials


@pytest.mark.parametrize(
    "search", ["seed:0:9", "method:0:1", "steps:5", "steps:9:2", "steps:1.5:3", "max_shift:0:2"]
)
def test_a_bad_range_is_refused(search):
    with pytest.raises(UserError, match=search.partition(":")[0]):
        TuneSettings.create(data="sample", out="x", search=search)
