import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from itn_tf import UserError
from itn_tf.data.pixels import centred
from itn_tf.stylization.canvas import LEAST_LIKENESS, paint, painted
from itn_tf.stylization.perceptual import brightness, correlation, likeness
from itn_tf.stylization.settings import Look, Recipe
from itn_tf.stylization.store import load_styles

RECIPE = Recipe(canvas=64, grain=0)


def scene(seed=0, height=64, width=64):
    """Soft blobs of muted colours, which look the same at any size."""
    cells = np.random.default_rng(seed).integers(70, 190, (6, 6, 3), np.uint8)
    return np.asarray(Image.fromarray(cells).resize((width, height), Image.Resampling.BICUBIC))


def stripes(picture):
    """A network whose strokes are eight pixels apart."""
    waves = 20 * np.sin(np.arange(picture.shape[1]) * np.pi / 4)[:, None]
    return (np.asarray(picture) * [1, 0.8, 0.6] + waves).astype(np.uint8)


def strokes(picture):
    return 5 + np.abs(np.fft.rfft(np.mean(picture, (0, 2))))[5:].argmax()


@pytest.mark.parametrize("side", [48, 64, 200, 777])
@pytest.mark.parametrize(("size", "count"), [(1, 8), (0.5, 16)])
def test_a_picture_of_any_size_gets_as_many_strokes(side, size, count):
    result = paint(scene(0, side, side), stripes, RECIPE, Look(stroke_size=size))
    assert result.shape == (side, side, 3) and strokes(result) == count


def test_a_large_picture_keeps_its_fine_detail():
    picture = scene(0, 512, 512).copy()
    picture[:, 300] = 0
    result = np.mean(paint(picture, stripes, RECIPE), (0, 2))
    assert result[300] < result[[298, 302]].min() - 50


def test_strength_leads_from_the_photograph_to_the_style():
    none, half, whole = (paint(scene(), stripes, RECIPE, Look(strength=s)) for s in (0, 0.5, 1))
    np.testing.assert_array_equal(none, scene())
    np.testing.assert_allclose(half, np.mean([none, whole], 0), atol=1)
    assert np.abs(np.int32(whole) - scene()).mean() > 10


def test_keeping_colours_changes_only_the_brightness():
    result = np.float32(paint(scene(), stripes, RECIPE, Look(keep_colours=True)))
    np.testing.assert_allclose(np.diff(result), np.diff(np.float32(scene())), atol=1)
    assert strokes(result) == 8 and abs(np.mean(brightness(result - scene()))) < 1


@pytest.mark.parametrize("seed", range(4))
def test_the_scene_survives_a_style_that_loses_it(seed):
    picture = scene(seed)
    for made in (scene(9), ~picture, np.full_like(picture, 12), scene(9) // 16):
        result = paint(picture, lambda _, made=made: made, RECIPE)
        assert likeness(centred(result[None]), centred(picture[None])) > LEAST_LIKENESS - 0.03


def test_a_shipped_style_paints_a_large_picture_as_it_does_a_small_one():
    styles, weights = load_styles(), np.eye(32, dtype="f")[30]
    small, large = (painted(scene(0, n, n), styles, weights) for n in (256, 768))
    shrunk = tf.image.resize(large[None], (256, 256), "lanczos3", antialias=True)
    both = shrunk, np.float32(small[None])
    assert correlation(*(x - tf.nn.avg_pool2d(x, 9, 1, "SAME") for x in both)) > 0.9


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 3000, 4), (500, 2, 2)])
def test_slivers_and_any_channels_are_painted(shape):
    sides = []

    def network(picture):
        sides.append(picture.shape[0] * picture.shape[1])
        return picture

    result = paint(np.full(shape, 255, np.uint8), network, RECIPE)
    assert result.shape == (*shape[:2], 3) and np.min(result) >= 254 and sides[0] <= 64**2


@pytest.mark.parametrize("flag", [{"strength": 1.5}, {"stroke_size": 0}])
def test_a_look_beyond_its_range_is_refused(flag):
    with pytest.raises(UserError, match="give a number from"):
        Look(**flag)
