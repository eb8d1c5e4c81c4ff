"""`adapt --model` on frozen networks, and what its parts do alone."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.special import log_softmax, softmax

import itn_tf
from itn_tf import UserError, adapt_classifier, load_classifier
from itn_tf.cli import parse_flags
from itn_tf.evaluation.held_out import Answers, changes
from itn_tf.evaluation.summary import edit_lines
from itn_tf.fewshot.class_edits import class_names_after, fates_of
from itn_tf.fewshot.settings import AdaptSettings
from itn_tf.heads.layer import completed
from itn_tf.heads.statistics import ROW, ClassStatistics
from itn_tf.runs.exporting import export
from itn_tf.runs.run import load_statistics
from itn_tf.serving.settings import ExportSettings
from tests.helpers import write_digits


def counts(run):
    statistics = load_statistics(run)
    return dict(zip(statistics.class_names, statistics.moments()[0].round(), strict=True))


def test_a_model_grown_in_steps_is_the_one_trained_at_once(frozen_run, digits, tmp_path):
    run, data, flags = frozen_run
    first, later = (shutil.copytree(data, tmp_path / name) for name in ("first", "later"))
    shutil.rmtree(first / "train/7"), shutil.rmtree(first / "test/7")
    for number in range(10, 20):
        (first / f"train/0/{number}.png").unlink()
    itn_tf.train_classifier(**flags | {"data": first, "out": tmp_path / "small"})
    shutil.rmtree(first)
    metrics = adapt_classifier(model=tmp_path / "small", support=later, out=tmp_path / "grown")
    assert metrics["edits"]["added"] == 30 and metrics["edits"]["known"] == 30
    assert counts(tmp_path / "grown") == counts(run) and metrics["new_classes"] == ["7"]
    images = digits["x_test"][np.isin(digits["y_test"], (0, 1, 7))].repeat(3, 3)
    grown, whole = (load_classifier(x).probabilities(images) for x in (tmp_path / "grown", run))
    assert np.mean(grown.argmax(1) == whole.argmax(1)) > 0.99
    low, high = metrics["expected_error_interval"]
    assert low <= metrics["test_error"] <= high


def test_a_wrong_label_is_suspected_and_mended_even_by_a_file_saved_again(frozen_run, tmp_path):
    (run, data, _), wrong, right = frozen_run, tmp_path / "wrong/1", tmp_path / "right/0"
    wrong.mkdir(parents=True), right.mkdir(parents=True)
    shutil.copy(data / "train/0/3.png", wrong / "a.png"), shutil.copy(data / "train/1/0.png", wrong)
    spoilt = adapt_classifier(model=run, support=wrong.parent, out=tmp_path / "spoilt")
    assert spoilt["edits"]["relabelled"] == [str(wrong / "a.png")] == spoilt["suspect_labels"][:1]
    assert spoilt["likelier_classes"][0][0] == "0"
    assert counts(tmp_path / "spoilt") == {"0": 19, "1": 21, "7": 20}
    assert "0 added, 1 relabelled, 1 already known" in edit_lines(spoilt)[0]
    assert "wrong/1/a.png" in (tmp_path / "spoilt/report.html").read_text()

    Image.open(wrong / "a.png").save(right / "a.jpg", quality=95)
    mended = adapt_classifier(
        model=tmp_path / "spoilt", support=right.parent, out=tmp_path / "mended"
    )
    assert counts(tmp_path / "mended") == counts(run)
    assert mended["edits"]["relabelled"] == [str(right / "a.jpg")]


def test_test_pictures_and_an_exports_check_follow_a_name_that_is_used_again(frozen_run, tmp_path):
    run, data, _ = frozen_run
    given = [f"--model={run}", "--rename=0:7", "--rename=7:x", f"--out={tmp_path / 'run'}"]
    metrics = adapt_classifier(**parse_flags(AdaptSettings, given)[0].flat() | {"test_data": data})
    assert list(metrics["recall"]) == ["7", "1", "x"] and metrics["test_error"] < 0.1
    _, (line,) = export(ExportSettings(model=tmp_path / "run", out=tmp_path / "base"))
    assert float(re.search(r"Error: ([\d.]+)", line)[1]) < 15


def test_a_refused_edit_leaves_its_folder_free_and_single_pictures_are_enough(
    frozen_run, digits, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run, data, _ = frozen_run
    shutil.copytree(data / "train/0", "moved/nought")
    with pytest.raises(UserError, match="Add --remove=0"):
        adapt_classifier(model=run, support="moved", out="out")
    support = write_digits(tmp_path / "ones", digits, "train", {2: 1, 3: 1})
    metrics = adapt_classifier(model=run, support=support, remove="0,1,7", out="out")
    assert metrics["expected_error"] is None
    assert [own.label for own in itn_tf.predict_images("out", support)] == ["2", "3"]


def test_a_trained_head_goes_on_voting_through_merges_and_removals(trained_run, digits, tmp_path):
    flags = {"remove": "0,5", "rename": "4:9,1:one"}
    metrics = adapt_classifier(model=trained_run, out=tmp_path / "a", **flags)
    edited, images = load_classifier(tmp_path / "a"), digits["x_test"][:200]
    assert edited.class_names == ("one", "2", "3", "9", "6", "7", "8")
    old = load_classifier(trained_run).probabilities(images)
    merged = np.c_[old[:, 1:4], old[:, 4] + old[:, 9], old[:, 6:9]]
    assert np.mean(edited.probabilities(images).argmax(1) == merged.argmax(1)) > 0.97
    assert metrics["expected_error"] < 0.1 and not metrics["warnings"]

    # Its trained head knows nothing of this new meaning.
    support = write_digits(tmp_path / "support", digits, "test", {5: 30})
    (support / "5").rename(support / "one")
    adapt_classifier(model=tmp_path / "a", support=support, out=tmp_path / "b")
    fives = digits["x_test"][digits["y_test"] == 5][30:]
    before, after = (load_classifier(tmp_path / n).probabilities(fives)[:, 0].mean() for n in "ab")
    assert after > before + 0.3


@pytest.mark.parametrize("seed", range(3))
def test_a_kept_head_shares_out_what_the_others_leave_to_its_classes(seed):
    kept, others = np.random.default_rng(seed).normal(0, 3, (2, 20, 5))
    found, own = softmax(completed(kept, [[0, 3], [1], [4]], others), 1), softmax(kept, 1)
    np.testing.assert_allclose(np.log(found[:, 3:]), log_softmax(others, 1)[:, 3:], atol=1e-6)
    np.testing.assert_allclose(found[:, 0] / found[:, 2], (own[:, 0] + own[:, 3]) / own[:, 4])


def test_names_may_hold_commas_and_colons_and_may_change_places():
    names = ("a", "b", "nuts, mixed", "x:y")
    assert fates_of(names, ["nuts", "mixed"], ["a:b", "b:a", "x:y:z"]) == {
        "a": "b",
        "b": "a",
        "x:y": "z",
    }
    assert fates_of(names, [""], ["nuts", "mixed:b"])["nuts, mixed"] == "b"


@pytest.mark.parametrize(
    ("remove", "rename", "added", "message"),
    [
        (["cow"], [], [], "no class 'cow'"),
        ([], ["cat"], [], "OLD:NEW"),
        (["cat"], ["cat:x"], [], "one fate"),
        (["cat"], ["dog:007"], [], "fewer than two"),
        ([], [], ["Cat"], "only in spelling"),
        ([], [], ["7"], "only in spelling"),
        ([], ["cat:puss"], ["cat"], "the new name"),
    ],
)
def test_edits_that_are_unclear_are_refused(remove, rename, added, message):
    with pytest.raises(UserError, match=message):
        class_names_after(fates_of(("cat", "dog", "007"), remove, rename), added)


def test_changes_compare_each_picture_with_its_former_answer():
    rows = np.zeros(5, ROW)
    rows["label"] = 0, 0, 0, 1, 2
    columns = {"name": np.array([*"vwxyz"]), "answer": np.array(["a", "b", "b", "b", ""])}
    pictures = ClassStatistics(("a", "b", "c"), np.zeros((5, 1)), rows, columns=columns)
    found = changes(Answers(np.eye(3)[[0, 0, 1, 2, 0]], pictures))
    assert (found["pictures"], found["better"], found["worse"]) == (4, ["w"], ["y"])
    assert found["recall"] == {"b": [1, 0], "a": pytest.approx([1 / 3, 2 / 3])}
