import numpy as np
import pytest
from scipy.special import softmax

from itn_tf.data.labelled import Labelled
from itn_tf.heads import logistic
from itn_tf.heads.calibration import calibrate
from itn_tf.heads.critic import critic_scores, fit_critic
from itn_tf.heads.familiarity import familiarity, familiarity_scores, fit_familiarity
from itn_tf.heads.statistics import ROW, ClassStatistics
from itn_tf.heads.whitened_means import USUAL_SCALE, WhitenedMeans


def pictures(labels, first=0, names="abcde"):
    """Each is told from the others by its number."""
    numbers = np.arange(first, first + len(labels), dtype=np.uint32)
    return Labelled(numbers.view(np.uint8).reshape(-1, 2, 2, 1), np.array(labels), tuple(names))


def world(seed, classes=25, size=24):
    """Classes that a few loud directions of noise hide from plain distances."""
    random = np.random.default_rng(seed)
    means, noise = random.normal(size=(classes, size)), random.normal(size=(3, size))

    def draw(labels):
        loud = 3 * random.normal(size=(len(labels), 3)) @ noise
        return (means[labels] + loud + 0.5 * random.normal(size=(len(labels), size))).astype("f")

    return draw


@pytest.mark.parametrize("seed", range(3))
def test_whitened_means_see_through_noise_and_familiarity_is_uniform_on_known_classes(seed):
    draw, labels = world(seed), np.arange(1000) % 5
    statistics = ClassStatistics().with_pictures(pictures(labels), draw(labels)[None])
    held, rows = statistics.held_out_cosines, statistics.queries.rows
    head, reference = fit_familiarity(statistics)
    cosines = head.logits(draw(labels))

    def familiar(x):
        return familiarity(familiarity_scores(head, x, head.logits(x)), reference)

    accuracy, scale = (
        np.mean(cosines.argmax(1) == labels),
        calibrate(held, rows["label"], USUAL_SCALE),
    )
    assert accuracy > 0.9
    assert softmax(scale * cosines, 1).max(1).mean() == pytest.approx(accuracy, abs=0.03)
    shares = np.quantile(familiar(draw(labels)), [0.1, 0.5, 0.9])
    np.testing.assert_allclose(shares, [0.1, 0.5, 0.9], atol=0.06)
    assert familiar(draw(np.arange(200) % 20 + 5)).mean() < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_a_stranger_off_the_known_axes_is_explained_less(seed):
    random, labels = np.random.default_rng(seed), np.arange(100) % 4
    means, axes = random.normal(size=(4, 400)), random.normal(size=(2, 20, 400)) / 4

    def draw(kind):
        return (means[labels] + random.normal(size=(100, 20)) @ axes[kind]).astype("f")

    statistics = ClassStatistics().with_pictures(pictures(labels, names="abcd"), draw(0)[None])
    head, _ = fit_familiarity(statistics)
    known, strange = (head.terms(draw(kind))[:, 0] for kind in (0, 1))
    assert known.min() > strange.max()
    assert type(fit_familiarity(statistics.subset(np.arange(100) < 20))[0]) is WhitenedMeans


def test_the_critic_scores_points_like_its_own_above_others():
    random = np.random.default_rng(0)
    centres = random.normal(size=(6, 16))
    train, near = (centres[np.arange(120) % 6] + random.normal(0, 0.2, (2, 120, 16))).astype("f")
    weights = fit_critic(train)
    others = critic_scores(random.normal(size=near.shape), *weights)
    assert np.quantile(critic_scores(near, *weights), 0.1) > np.quantile(others, 0.9)


@pytest.mark.parametrize("count", [15, 60])
def test_whitened_means_are_cosines_under_the_shrunk_within_class_covariance(count):
    labels = np.arange(count) % 3
    x = world(0)(labels).astype(np.float16).astype(float)
    head = ClassStatistics().with_pictures(pictures(labels, names="abc"), x[None]).whitened_means()
    means = np.stack([x[labels == label].mean(0) for label in range(3)])
    within = np.cov(((x - means[labels]) / head.deviation).T, bias=True)
    root = np.linalg.cholesky(np.linalg.inv(within + np.eye(24) * np.trace(within) / 24))
    points, targets = ((v - means.mean(0)) / head.deviation @ root for v in (x, means))
    lengths = np.outer(*(np.linalg.norm(v, axis=1) for v in (points, targets)))
    np.testing.assert_allclose(head.logits(x), points @ targets.T / lengths, atol=2e-3)


def test_a_held_out_picture_is_scored_without_any_of_its_views():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    views = random.normal(size=(1, 200, 500)) + random.normal(0, 0.01, (3, 200, 500))
    statistics = ClassStatistics().with_pictures(pictures(labels, names="ab"), views)
    statistics = statistics.with_pictures(pictures([2], 200, "abc"), views[:, :1] + 1)
    cosines, rows = statistics.held_out_cosines, statistics.queries.rows
    assert list(rows["label"]) == list(labels)  # A class of one has no other to be told by.
    assert np.mean(cosines.argmax(1) == labels) < 0.7  # The labels are noise.
    assert np.mean(statistics.whitened_means().logits(views[0]).argmax(1) == labels) > 0.95


def test_pictures_and_classes_are_added_replaced_removed_and_stored(tmp_path):
    x = np.arange(8.0).reshape(1, 4, 2)
    statistics = ClassStatistics().with_pictures(pictures([0, 0, 1, 2], names="abc"), x)
    statistics = statistics.with_background([x + 100], "bank")
    moved = statistics.with_pictures(pictures([0], names="c"), x[:, :1])
    moved.with_classes("ca").save(tmp_path / "s.npz")
    loaded = ClassStatistics.load(tmp_path / "s.npz")
    assert (loaded.class_names, loaded.banks, len(loaded.learned)) == (("c", "a"), ("bank",), 4)
    np.testing.assert_equal(loaded.moments(), ([2, 1, 4], [[3, 4], [2, 3], [103, 104]]))


def test_few_right_answers_do_not_make_certainty():
    def sureness(count):
        logits = np.tile([3.0, 0, 0], (count, 1))
        return softmax(calibrate(logits, np.zeros(count, int), 1.0) * logits[0]).max()

    assert 0.85 < sureness(8) < 0.95 and sureness(1000) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_a_logistic_head_in_the_span_of_few_points_is_the_one_in_the_whole_space(seed, monkeypatch):
    random, labels = np.random.default_rng(seed), np.arange(30) % 3
    points = random.normal(size=(3, 80))[labels] + 2 * random.normal(size=(30, 80))
    points[3] = points[0]  # A copy makes their inner products singular.
    rows = np.zeros(30, ROW)
    rows["label"], rows["weight"] = labels, 1
    statistics = ClassStatistics(("a", "b", "c")).with_rows(points, rows)
    in_span = logistic.fit_logistic(statistics).weights
    monkeypatch.setattr(logistic, "MOST_EXACT", 0)
    whole = logistic.fit_logistic(statistics).weights
    assert np.abs(in_span - whole).max() < 0.1 * np.abs(whole).max()
