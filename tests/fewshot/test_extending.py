import json

import numpy as np
import pytest

import itn_tf
from itn_tf import UserError, adapt_classifier, evaluate_model, load_classifier, predict_images
from itn_tf.cli import parse_flags
from itn_tf.fewshot.settings import AdaptSettings
from tests.helpers import write_digits

QUICK = {"draws": 1, "warped_images": 4, "warp": "none"}


@pytest.fixture(scope="module")
def five(digits, tmp_path_factory):
    """A run that knows five digits, whose pictures are gone."""
    folder = tmp_path_factory.mktemp("five")
    rows = np.isin(digits["y_train"], (9, 1, 4, 6, 2))
    np.savez(folder / "d.npz", x_train=digits["x_train"][rows], y_train=digits["y_train"][rows])
    itn_tf.train_classifier(data=folder / "d.npz", out=folder / "run", steps=150, method="augment")
    (folder / "d.npz").unlink()
    return folder / "run"


def test_familiarity_is_a_share_of_known_pictures_and_low_on_unknown_ones(five, digits, tmp_path):
    write_digits(tmp_path, digits, "test", dict.fromkeys(range(10), 40))
    known, unknown = (
        [found.familiarity for found in predict_images(five, [tmp_path / d for d in names])]
        for names in ("12469", "03578")
    )
    assert 0.4 < np.mean(known) < 0.6 and np.mean(unknown) < 0.15


def test_classes_are_appended_one_at_a_time_and_the_old_ones_stay(five, bank, digits, tmp_path):
    model = five
    for digit, more in ((7, {}), (0, {"bank": bank.folder})):
        support = write_digits(tmp_path / f"support{digit}", digits, "train", {digit: 5})
        adapt_classifier(model=model, support=support, out=tmp_path / str(digit), **more)
        model = tmp_path / str(digit)
    assert load_classifier(model).class_names == tuple("1246970")

    test = write_digits(tmp_path / "test", digits, "test", dict.fromkeys((1, 2, 4, 6, 9, 7, 0), 60))
    metrics = evaluate_model(model=model, baseline=five, data=test, out=tmp_path / "e", **QUICK)
    assert min(metrics["recall"][name]["recall"] for name in "70") > 0.55
    old = metrics["baseline"]
    assert old["images"] == 300 and old["error_after"] < old["error_before"] + 0.06
    assert len(old["worse"]) - len(old["better"]) == round(
        300 * (old["error_after"] - old["error_before"])
    )
    page = (tmp_path / "e" / "report.html").read_text()
    names = old["worse"] + metrics["misclassified"]
    assert all(name.removeprefix(f"{test.parent}/") in page for name in names)
    assert page.count("new class") == 2

    with pytest.raises(UserError, match="holds another run"):
        adapt_classifier(model=five, support=support, out=five)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({}, "Give --model"),
        ({"model": "m", "method": "bn"}, "would change"),
        ({"bank": "b", "remove": "a"}, "edit a run"),
        ({"model": "m", "support": ""}, "Give --support"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, cause):
    with pytest.raises(UserError, match=cause):
        adapt_classifier(**{"support": "s", "out": "o"} | flags)


def test_tuning_with_a_bank_writes_flags_for_adapt(bank, digits, tmp_path):
    flags = {"bank": bank.folder, "data": "sample", "episodes": 3, "steps": 2, "max_trials": 3}
    flags |= {"search": "components:1:6,selection_threshold:0.1:0.3"}
    trials = itn_tf.tune_adaptation(out=tmp_path / "search", **flags)
    assert len({trial["validation_error"] for trial in trials}) > 1
    support = write_digits(tmp_path / "support", digits, "train", {7: 3})
    given = [
        f"--flagfile={tmp_path}/search/best.flags",
        f"--support={support}",
        f"--out={tmp_path}/run",
    ]
    adapt_classifier(**parse_flags(AdaptSettings, given)[0].flat())
    used = json.loads((tmp_path / "run" / "metrics.json").read_text())["components"]
    assert 1 <= len(used) <= trials[0]["flags"]["components"]
    with pytest.raises(UserError, match="one class from the rest"):
        adapt_classifier(model=tmp_path / "run", support=support, out=tmp_path / "more")


def test_a_run_from_a_bank_keeps_its_head_as_it_grows(bank, digits, tmp_path):
    flags = {"bank": bank.folder, "method": "plda"}
    for name, counts in {"all": {6: 4, 7: 4, 8: 4}, "first": {6: 4, 7: 4}, "later": {8: 4}}.items():
        support = write_digits(tmp_path / f"{name}-support", digits, "train", counts)
        own = {"model": tmp_path / "first"} if name == "later" else flags
        adapt_classifier(support=support, out=tmp_path / name, **own)
    images = digits["x_test"][:200]
    at_once, grown = (load_classifier(tmp_path / n).probabilities(images) for n in ("all", "later"))
    np.testing.assert_array_equal(grown.argmax(1), at_once.argmax(1))
