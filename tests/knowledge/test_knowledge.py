import numpy as np
import pytest
from scipy.special import softmax

from itn_tf.knowledge.calibration import fit_temperature
from itn_tf.knowledge.statistics import Knowledge
from itn_tf.warps.settings import WarpSettings

NO_MARKS = np.zeros(0, np.uint64)


def world(seed, classes=25, size=24):
    """Classes that a few loud directions of noise hide from plain distances."""
    random = np.random.default_rng(seed)
    means, noise = random.normal(size=(classes, size)), random.normal(size=(3, size))

    def draw(labels):
        loud = 3 * random.normal(size=(len(labels), 3)) @ noise
        return (means[labels] + loud + 0.5 * random.normal(size=(len(labels), size))).astype("f")

    return draw


@pytest.mark.parametrize("seed", range(3))
def test_prototypes_see_through_noise_and_familiarity_is_uniform_on_known_classes(seed):
    draw, labels = world(seed), np.arange(1000) % 5
    known = Knowledge.of([draw([c] * 60)[None] for c in range(5)], WarpSettings(), NO_MARKS)
    layer = known.with_probes(draw(labels), labels).prototypes()
    logits, familiarity = map(np.asarray, layer(draw(labels)))
    accuracy = np.mean(logits.argmax(1) == labels)
    assert accuracy > 0.9 and softmax(logits, 1).max(1).mean() == pytest.approx(accuracy, abs=0.03)
    np.testing.assert_allclose(
        np.quantile(familiarity, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.06
    )
    assert np.mean(layer(draw(np.arange(200) % 20 + 5))[1]) < 0.2


def test_a_picture_left_out_scores_as_if_it_had_never_joined(tmp_path):
    draw = world(0)
    known = Knowledge.of([draw([c] * 30)[None] for c in range(3)], WarpSettings(), NO_MARKS)
    labels = np.array([3, 3, 3, 4])
    views = np.stack([draw(labels), draw(labels)])
    known.with_pictures(views, labels, NO_MARKS).save(tmp_path)
    cosines, found = Knowledge.load(tmp_path).held_out()
    assert list(found) == [3, 3, 3]  # A class of one has no other picture to be judged by.
    without = known.with_pictures(views[:, 1:], labels[1:], NO_MARKS)
    expected = without.with_probes(views[0, :1], labels[:1]).held_out()[0][-1]
    np.testing.assert_allclose(cosines[0], expected, atol=1e-5)


def test_few_right_answers_do_not_make_certainty():
    def sureness(count):
        logits = np.tile([3.0, 0, 0], (count, 1))
        return softmax(fit_temperature(logits, np.zeros(count, int), 1.0) * logits[0]).max()

    assert 0.85 < sureness(8) < 0.95 and sureness(1000) > 0.99
