import numpy as np
import pytest
from scipy import special, stats

from itn_tf.fewshot.bank_calibration import calibrate_bank
from itn_tf.heads import calibration
from itn_tf.heads.plda import PLDA, fit_plda


@pytest.mark.parametrize("shots", [0, 1, 4])
def test_plda_scores_are_the_models_conditional_densities(shots):
    random = np.random.default_rng(shots)
    between, support, queries = (
        random.uniform(0.1, 3, 3),
        random.normal(size=(shots, 3)),
        random.normal(size=(5, 3)),
    )

    def joint(points):  # Pictures of one class share its mean, so each axis is one Gaussian.
        models = [stats.multivariate_normal(cov=b + np.eye(len(points))) for b in between]
        return sum(model.logpdf(axis) for model, axis in zip(models, points.T, strict=True))

    given = joint(support) if shots else 0
    expected = [
        joint(np.vstack([support, q])) - given - stats.norm.logpdf(q).sum() for q in queries
    ]
    mean = support.sum(0, keepdims=True) / max(1, shots)
    actual = PLDA(np.zeros(0), between).given(mean, np.array([shots])).log_densities(queries)[:, 0]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def gaussian_classes(count, random):
    """Classes differ on four axes, and pictures vary far more on the other eight."""
    means = np.pad(random.normal(0, 1.5, (count, 1, 4)), [(0, 0), (0, 0), (0, 8)])
    return list(means + random.normal(size=(count, 60, 12)) * np.repeat([1, 6], [4, 8]))


def test_plda_learns_which_axes_matter_and_is_calibrated_on_new_classes():
    random = np.random.default_rng(0)
    known = gaussian_classes(45, random)
    plda, scale = fit_plda(known), calibrate_bank(known, 0).at(1).ways_scale
    logits, nearest, labels = [], [], np.tile(np.arange(5).repeat(10), 150)
    for _ in range(150):
        new = np.stack(gaussian_classes(5, random))
        support, queries = new[:, 0], new[:, 1:11].reshape(-1, 12)
        logits.append(scale * plda.given(plda.project(support), np.ones(5)).logits(queries))
        nearest.append(np.linalg.norm(queries[:, None] - support, axis=2).argmin(1))
    confidence, correct = calibration.outcomes(np.concatenate(logits), labels)
    assert correct.mean() > 0.6 > 0.35 > np.mean(np.concatenate(nearest) == labels)
    assert calibration.calibration_error(confidence, correct) < 0.04


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_small_bank_is_not_overconfident_on_new_classes(count):
    random = np.random.default_rng(0)
    classes = random.normal(0, 0.15, (count + 40, 1, 400)) + random.normal(
        size=(count + 40, 60, 400)
    )
    plda, found = fit_plda(classes[:count]), calibrate_bank(classes[:count], 0).at(1)
    new = plda.project(classes[count:, :11].reshape(-1, 400)).reshape(8, 5, 11, 400)
    logits = [plda.given(x[:, 0], np.ones(5)).log_densities(x[:, 1:].reshape(-1, 400)) for x in new]
    confidence, correct = calibration.outcomes(
        found.ways_scale * np.concatenate(logits), np.tile(np.arange(5).repeat(10), 8)
    )
    assert confidence.mean() < correct.mean() + 0.05 and np.isnan(found.ways_error)


def test_calibration_error_by_hand():
    confidence, correct = np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1], bool)
    assert calibration.calibration_error(confidence, correct) == pytest.approx(0.45)


def test_fit_scale_recovers_a_temperature_and_keeps_to_its_prior_without_data():
    logits = np.random.default_rng(0).normal(size=(50, 3))
    assert calibration.fit_scale(logits, special.softmax(0.3 * logits, 1)) == pytest.approx(
        0.3, 1e-3
    )
    assert calibration.fit_scale(logits[:0], logits[:0], 0.7) == pytest.approx(0.7, 1e-3)
