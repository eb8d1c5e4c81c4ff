import json
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file
from tqdm import tqdm

import itn_tf
from itn_tf import UserError, train_classifier
from itn_tf.backbones.catalog import ARCHITECTURES
from itn_tf.cli import parse_flags
from itn_tf.data.labelled import Labelled
from itn_tf.heads import stacking
from itn_tf.heads.stacking import HeldOut
from itn_tf.serving.formats import ServedClassifier
from itn_tf.training import candidates, frozen_proxy, networks, race, settings
from itn_tf.training.candidates import Candidate
from itn_tf.training.folds import Folds
from itn_tf.training.race import Race
from tests.helpers import random_dinov2, write_digits

QUICK = {"warp": "affine", "batch_size": 16}


@pytest.fixture(scope="module", autouse=True)
def small():
    """Networks take small pictures, and train for few steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(networks, "PRETRAINED_SIDE", 28)
        patch.setattr(
            networks, "architecture_of", lambda _: ARCHITECTURES["dinov2"]._replace(least_side=0)
        )
        patch.setattr(frozen_proxy, "_SIDE", 28)
        patch.setitem(
            settings.EFFORTS, "normal", settings.EFFORTS["normal"]._replace(steps=(40, 40))
        )
        yield


@pytest.fixture(scope="module")
def flags(tmp_path_factory, digits):
    folder = tmp_path_factory.mktemp("compared")
    write_digits(folder / "data/train", digits, "train", dict.fromkeys((3, 5, 8), 20))
    write_digits(folder / "data/test", digits, "test", dict.fromkeys((3, 5, 8), 60))
    for name, depth in {"one": 2, "two": 1}.items():
        save_file(
            random_dinov2(np.zeros((28, 28, 3)), depth=depth)[0], folder / f"{name}.safetensors"
        )
    return QUICK | {
        "data": folder / "data",
        "pretrained": [*map(str, sorted(folder.glob("*.safetensors")))],
    }


@pytest.fixture(scope="module")
def run(flags):
    """It keeps every network that it finished, so that it is a combination."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stacking, "_TIE_NATS", -np.inf)
        patch.setattr(stacking, "_TIE_ERRORS", -np.inf)
        patch.setattr(stacking, "_LEAST_WEIGHT", 0)
        patch.setattr(race, "_SURPRISE", np.inf)
        train_classifier(out=flags["data"].parent / "run", **flags)
    return flags["data"].parent / "run"


def test_every_kind_of_candidate_is_tried_and_the_interval_holds_the_test_error(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert {own["name"] for own in metrics["candidates"]} == {
        *(f"{name}: whitened means" for name in ("one", "two", "one + two")),
        *(f"{name}: logistic" for name in ("one", "two")),
        *(f"one: {name}" for name in candidates.PATCHES),
        "bcnn: ITN",
    }
    low, high = metrics["expected_error_interval"]
    assert low < metrics["test_error"] < min(high, 0.25) and metrics["calibration_error"] < 0.15
    assert metrics["train_images"] == metrics["validation_images"] == 60
    assert "Candidates" in (run / "report.html").read_text() and not (run / "checkpoints").exists()


def test_a_combination_is_a_run_like_any_other(run, flags, digits, tmp_path):
    classifier, test = itn_tf.load_classifier(run), flags["data"] / "test"
    assert len(classifier.head.members()) == 1 + 8 + 5
    clean = itn_tf.evaluate_model(
        model=run, data=flags["data"], out=tmp_path / "e", draws=1, warp="none", warped_images=4
    )
    assert clean["clean_error"] == json.loads((run / "metrics.json").read_text())["test_error"]

    support = write_digits(tmp_path / "support", digits, "train", {1: 5})
    itn_tf.adapt_classifier(model=run, support=support, out=tmp_path / "grown")
    old, ones = (digits["x_test"][digits["y_test"] == digit] for digit in (3, 1))
    grown = itn_tf.load_classifier(tmp_path / "grown")
    # The five trained heads stay as they are, and the eight others are fitted to four classes.
    members = grown.head.members()
    np.testing.assert_equal(
        *([m.head.weights for m in own] for own in (members[1:6], classifier.head.members()[-5:]))
    )
    assert len(members) == 14 and grown.head.edits().kept == 5
    before, after = classifier.probabilities(old), grown.probabilities(old)
    assert np.mean(after[:, :3].argmax(1) == before.argmax(1)) >= 0.9
    assert np.mean(after.argmax(1) == 0) > np.mean(before.argmax(1) == 0) - 0.1
    assert np.mean(grown.probabilities(ones).argmax(1) == 3) > 0.7
    for name in ("grown.tflite", "grown.onnx"):
        path = itn_tf.export_model(tmp_path / "grown", tmp_path / name, precision="float32")
        np.testing.assert_allclose(ServedClassifier(path).probabilities(old), after, atol=1e-3)

    bank = itn_tf.build_bank(template=run, data=test, out=tmp_path / "bank", steps=2, per_class=4)
    assert np.abs(bank.affines - bank.template.affine()).max() > 1e-3


def test_it_resumes_without_repeating_work_and_its_flagfile_repeats_it(
    flags, tmp_path, monkeypatch
):
    flags = flags | {"pretrained": flags["pretrained"][:1]}
    monkeypatch.setattr(race, "_SURPRISE", np.inf)
    computed, kept = [], Folds.kept

    def counted(self, name, compute):
        def noted():
            computed.append(name)
            if computed == ["views-frozen0-0", "trained-bcnn0", "trained-bcnn1"]:
                raise KeyboardInterrupt
            return compute()

        return kept(self, name, noted)

    monkeypatch.setattr(Folds, "kept", counted)
    with pytest.raises(KeyboardInterrupt):
        train_classifier(out=tmp_path / "broken", **flags)
    train_classifier(out=tmp_path / "broken", **flags)
    assert computed[3:7] == [f"trained-bcnn{fold}" for fold in range(1, 5)]
    again, _ = parse_flags(settings.TrainSettings, [f"--flagfile={tmp_path}/broken/config.flags"])
    train_classifier(**again.flat() | {"out": tmp_path / "whole"})
    np.testing.assert_equal(
        *(itn_tf.load_classifier(tmp_path / n).get_weights() for n in ("broken", "whole"))
    )


def test_offline_it_says_what_is_left_out_and_finds_a_rare_class(digits, tmp_path, capsys):
    write_digits(tmp_path / "data/train", digits, "train", {4: 200, 1: 6})
    write_digits(tmp_path / "data/test", digits, "test", {4: 50, 1: 50})
    metrics = train_classifier(data=tmp_path / "data", out=tmp_path / "run", **QUICK)
    assert "Candidates on facebook/dinov2-small are left out" in capsys.readouterr().err
    assert [own["name"] for own in metrics["candidates"]] == ["bcnn: ITN"]
    assert min(own["recall"] for own in metrics["recall"].values()) > 0.85
    assert "--pretrained=none" in (tmp_path / "run/config.flags").read_text()


def test_class_frequencies_multiply_the_odds_and_one_picture_a_class_is_enough(
    flags, digits, tmp_path
):
    write_digits(tmp_path / "data", digits, "train", {3: 1, 8: 1})
    own, odds = flags | {"data": tmp_path / "data"}, []
    for name, frequencies in {"equal": "equal", "threes": "3:4"}.items():
        metrics = train_classifier(out=tmp_path / name, class_frequencies=frequencies, **own)
        three, eight = itn_tf.load_classifier(tmp_path / name).probabilities(digits["x_test"][:5]).T
        odds.append(three / eight)
    np.testing.assert_allclose(odds[1], 4 * odds[0], rtol=1e-3)
    assert metrics["expected_error_interval"] == [0, 1] and "too few" in metrics["warnings"][0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"class_frequencies": "7:2"}, "one of 3, 5, 8"),
        ({"class_frequencies": "3:0"}, "positive weight"),
        ({"pretrained": "nobody/nothing"}, "cannot be downloaded"),
        ({"pretrained": "none", "train_layers": "none"}, "needs a pretrained network"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(flags, tmp_path, given, message):
    with pytest.raises(UserError, match=message):
        train_classifier(out=tmp_path / "run", **flags | given)
    assert not (tmp_path / "run").exists()


def test_a_dry_run_only_inspects(flags, tmp_path):
    found = train_classifier(data=flags["data"], out=tmp_path / "run", dry_run=True)
    assert list(found) == ["data"] and not (tmp_path / "run").exists()


def test_a_clear_loser_is_dropped_after_one_fold_and_a_near_one_is_not():
    labels = np.arange(500) % 2
    folds = SimpleNamespace(numbers=np.arange(500) // 100, held=HeldOut(labels, np.arange(500)))
    folds.data, folds.bar = Labelled(np.zeros((500, 1, 1, 1)), labels, ("a", "b")), tqdm(total=1)

    class Fixed(Candidate):
        def __init__(self, name, strength):
            noise = np.random.default_rng(len(name)).normal(size=(500, 2))
            self.name, self.networks, self.all = name, (), strength * np.eye(2)[labels] + noise

        def held_out(self, fold):
            return self.all[folds.numbers == fold]

    best, near, poor = entrants = Fixed("best", 2), Fixed("nearby", 1.9), Fixed("bad", 0.2)
    (contest := Race(folds)).run(entrants)
    assert contest.finished() == [best, near] and contest.folds_run[poor] == [0]
