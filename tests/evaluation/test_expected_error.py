import numpy as np
import pytest
from PIL import Image
from scipy import stats

from itn_tf.data.labelled import Labelled
from itn_tf.data.sources import read_source
from itn_tf.evaluation.expected_error import expected_error, too_few
from itn_tf.evaluation.stability import stability
from itn_tf.heads.stacking import HeldOut

EQUAL = np.array([0.5, 0.5])


def test_independent_pictures_get_wilsons_interval():
    found = expected_error(np.arange(100) < 20, HeldOut(np.arange(100) % 2, np.arange(100)), EQUAL)
    wilson = stats.binomtest(20, 100).proportion_ci(method="wilson")
    assert found["expected_error"] == pytest.approx(0.2)
    assert found["expected_error_interval"] == pytest.approx(wilson, abs=1e-3)


@pytest.mark.parametrize(("shift", "high"), [(0, 0.0273), (0.05, 0.07), (0.5, 0.12)])
def test_a_shift_raises_the_upper_end_by_up_to_ten_points(shift, high):
    held = HeldOut(np.arange(2000) % 2, np.arange(2000))
    found = expected_error(np.arange(2000) < 40, held, EQUAL, shift=shift)
    assert found["expected_error_interval"][1] == pytest.approx(high, abs=1e-3)


@pytest.mark.parametrize("error", [0.05, 0.3])
def test_the_interval_holds_the_truth_when_shots_of_a_scene_err_together(error):
    random, groups, holds = np.random.default_rng(0), np.arange(240) // 6, []
    for _ in range(300):
        wrong = (random.random(40) < error)[groups]
        low, high = expected_error(wrong, HeldOut(groups % 2, groups), EQUAL)[
            "expected_error_interval"
        ]
        holds.append(low <= error <= high)
    assert 0.92 < np.mean(holds) < 0.99


def test_classes_count_by_their_frequencies_and_not_by_their_pictures():
    held = HeldOut(np.repeat([0, 1], [990, 10]), np.arange(1000))
    wrong = np.arange(1000) >= 992
    assert expected_error(wrong, held, EQUAL)["expected_error"] == pytest.approx(0.4)
    assert expected_error(wrong, held, np.array([0.99, 0.01]))["expected_error"] == pytest.approx(
        0.008
    )


def test_too_few_scenes_are_named():
    labels = np.arange(100) % 2
    assert "Only 10 independent" in too_few(HeldOut(labels, np.arange(100) % 10), ("a", "b"))[0]
    assert (
        "such as b,"
        in too_few(HeldOut(labels, np.arange(100) * (1 - labels) - labels), ("a", "b"))[0]
    )
    assert not too_few(HeldOut(labels, np.arange(100)), ("a", "b"))


def test_stability_counts_the_labels_that_change():
    images = np.random.default_rng(0).integers(0, 256, (60, 16, 16, 3), np.uint8)
    data = Labelled(images, np.zeros(60, int), ("a", "b"))
    steady = stability(lambda x: np.eye(2)[(x.mean((1, 2, 3)) > 10) * 1], data)
    fickle = stability(lambda x: np.eye(2)[x[:, 5, 5, 0] % 2], data)
    assert steady["changed_by_resave"] == steady["changed_by_trim"] == 0
    assert min(fickle["changed_by_resave"], fickle["changed_by_trim"]) > 0.3


def test_stability_changes_a_file_before_it_is_shrunk(tmp_path):
    (tmp_path / "a").mkdir()
    for i, image in enumerate(np.random.default_rng(0).integers(0, 256, (30, 256, 256), np.uint8)):
        Image.fromarray(image).save(tmp_path / "a" / f"{i}.png")
    data, seen = read_source(str(tmp_path), lambda _: (8, 8, 1))["train"], []
    stability(lambda x: seen.append(x.astype(int)) or np.ones((len(x), 2)), data)
    np.testing.assert_array_equal(seen[0], data.images[:])
    assert 0 < np.abs(seen[2] - seen[0]).mean() < 0.5  # A stored pixel less would move it by more.
