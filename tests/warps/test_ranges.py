import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from itn_tf import ITN
from itn_tf.warps.families import Warp
from itn_tf.warps.search import RangeSearch
from itn_tf.warps.settings import WarpSettings
from tests.helpers import tiny_backbone


def learned(images, labels, **stated):
    return RangeSearch(images, labels, WarpSettings(**stated), 0).for_training().ranges.ranges()


def some(digits, seed, each=8):
    order = np.random.default_rng(seed).permutation(len(digits["y_train"]))
    rows = np.concatenate([order[digits["y_train"][order] == d][:each] for d in range(10)])
    return digits["x_train"][rows], digits["y_train"][rows]


def turned(images, seed=0):
    angles = np.random.default_rng(seed).uniform(0, 360, len(images))
    return np.stack(
        [ndimage.rotate(x, a, reshape=False, order=1) for x, a in zip(images, angles, strict=True)]
    )


@pytest.mark.parametrize("seed", range(3))
def test_rotation_opens_wide_only_on_digits_with_no_upright_pose(digits, seed):
    images, labels = some(digits, seed)
    upright = learned(images, labels)
    assert 5 <= upright["max_rotation"] <= 45
    assert upright["mirror_share"] == upright["inversion_share"] == upright["max_colour"] == 0
    assert learned(turned(images, seed), labels, warp="affine")["max_rotation"] >= 90


def test_rotation_closes_where_it_is_the_label(digits):
    ones = np.pad(np.full((60, 20, 2, 1), 255, np.uint8), [(0, 0), (4, 4), (13, 13), (0, 0)])
    labels, noise = np.arange(60) % 4, np.random.default_rng(0).normal(0, 1.5, 60)
    bars = [
        ndimage.rotate(x, a, reshape=False, order=1)
        for x, a in zip(ones, 10 * labels + noise, strict=True)
    ]
    assert learned(np.stack(bars), labels)["max_rotation"] <= 5


def test_symmetries_and_spreads_that_the_data_has_are_found(digits):
    (images, labels), random = some(digits, 0, each=20), np.random.default_rng(0)
    plain, half = (
        learned(images, labels, warp="lighting"),
        random.random((len(labels), 1, 1, 1)) < 0.5,
    )
    assert (
        learned(np.where(half, images[:, :, ::-1], images), labels, warp="mirror")["mirror_share"]
        == 0.5
    )
    assert (
        learned(np.where(half, 255 - images, images), labels, warp="lighting")["inversion_share"]
        == 0.5
    )
    lit = images // 2 + random.integers(0, 128, half.shape, np.uint8)
    assert learned(lit, labels, warp="lighting")["max_brightness"] > 1.5 * plain["max_brightness"]


def test_shifts_are_as_wide_as_the_frame_leaves_room_for_though_no_digit_is_shifted(digits):
    images, labels = some(digits, 0, each=20)
    roomy, tight = np.pad(images, [(0, 0), (8, 8), (8, 8), (0, 0)]), images[:, 5:-5, 7:-7]
    roomy, tight = (learned(own, labels, warp="affine") for own in (roomy, tight))
    assert roomy["max_shift"] >= 0.22 > 0.14 >= tight["max_shift"]
    assert roomy["max_rotation"] >= 22 and roomy["max_zoom"] >= 1.22


@pytest.mark.parametrize("labels", [[0, 1, 2], [0, 0, 1], [0, 0, 1, 1]])
def test_too_little_to_go_by_leaves_the_usual_warps(labels):
    ranges = learned(np.zeros((len(labels), 3, 40, 3), np.uint8), np.array(labels))
    assert (ranges["max_rotation"], ranges["max_shift"], ranges["mirror_share"]) in {
        (15, 0.1, 0),
        (10, 0.1, 0),
    }


@pytest.mark.parametrize("form", ["arrays", "dataset", "generator"])
def test_fit_learns_the_open_ranges_and_saving_keeps_them(digits, form, tmp_path):
    images, labels = some(digits, 0)
    data = turned(images), labels
    batches = tf.data.Dataset.from_tensor_slices(data).batch(40)
    given = {"arrays": data, "dataset": [batches], "generator": [(b for b in batches)]}[form]
    model = ITN(tiny_backbone(), 10, method="ranges", warp="affine", max_shift=0.2)
    model.compile()
    model.fit(*given, verbose=0)
    assert model.ranges.max_rotation >= 90 and model.ranges.max_shift == 0.25
    assert model.optimizer.iterations.numpy() >= 2
    model.save(tmp_path / "m.keras")
    assert keras.saving.load_model(tmp_path / "m.keras").ranges == model.ranges


def test_lighting_and_mirroring_are_in_their_stated_units():
    ranges = {"max_brightness": 0.1, "max_contrast": 2, "max_colour": 1}
    warp = Warp(
        WarpSettings(warp="mirror,lighting", mirror_share=0.5, inversion_share=0.25, **ranges)
    )
    image = tf.random.stateless_uniform((1, 4, 5, 3), (0, 0), -0.3, 0.3).numpy()

    def changed(name, amount):
        return warp(tf.constant(image), amount * tf.one_hot([warp.parameters.index(name)], 7))

    for actual, expected in [
        (changed("brightness", 1), image + 0.2),
        (changed("contrast", 1), 2 * image - image.mean()),
        (changed("saturation", -1), image.mean(3, keepdims=True).repeat(3, 3)),
        (changed("mirror", 0.1), image[:, :, ::-1]),
        (changed("inversion", 0.4), image),
        (changed("inversion", 0.6), -image),
    ]:
        np.testing.assert_allclose(actual, expected, atol=1e-6)
