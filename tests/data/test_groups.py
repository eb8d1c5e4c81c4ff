import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw

from itn_tf.data.groups import with_groups
from itn_tf.data.labelled import Labelled, concatenate
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset, read_support
from itn_tf.data.splits import folds, hold_out, hold_out_stably, spare
from tests.helpers import encoded


def shot(scene, number=0):
    """A textured scene, from a camera that moves a little and changes its exposure."""
    coarse = np.random.default_rng(scene).integers(40, 200, (24, 24, 3), np.uint8)
    whole = np.asarray(Image.fromarray(coarse).resize((72, 72), Image.Resampling.BICUBIC))
    random = np.random.default_rng([scene, number])
    top, left = random.integers(0, 5, 2)
    seen = whole[top : top + 64, left : left + 64] * random.uniform(0.4, 1.2)
    return (seen + random.normal(0, 3, seen.shape)).clip(0, 255).astype(np.uint8)


def saved_again(pixels, quality):
    file = encoded(Image.fromarray(pixels), "JPEG", quality=quality)
    return np.asarray(Image.open(io.BytesIO(file)))


def same_partition(one, other):
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


@pytest.fixture(scope="module")
def shots():
    """Images, labels and true scenes: single shots, bursts of 6 and 40, and 30 copies."""
    sizes = [1] * 24 + [6] * 8 + [40]
    pairs = [(shot(scene, i), scene) for scene, size in enumerate(sizes) for i in range(size)]
    pairs += [(saved_again(shot(1), quality), 1) for quality in range(65, 95)]
    images, scenes = map(np.array, zip(*pairs, strict=True))
    return images, scenes % 2, scenes


@pytest.mark.parametrize("form", ["folder", "arrays"])
def test_shots_of_one_scene_are_one_group_on_one_side(shots, form, tmp_path):
    images, labels, scenes = shots
    source = tmp_path if form == "folder" else tmp_path / "d.npz"
    if form == "arrays":
        np.savez(source, x_train=images, y_train=labels)
    for i in range(len(images) * (form == "folder")):
        (tmp_path / str(labels[i])).mkdir(exist_ok=True)
        Image.fromarray(images[i]).save(tmp_path / str(labels[i]) / f"{i}.png")
    scene_of = {image.tobytes(): scene for image, scene in zip(images, scenes, strict=True)}
    parts = list(load_dataset(DataSettings(data=source), 0).splits().values())
    sides = [{scene_of[image.tobytes()] for image in part.images} for part in parts]
    assert all(sides) and sum(map(len, sides)) == len(set(scenes))
    for whole in (concatenate(parts), read_support(str(source), "", (64, 64, 3), "stretch")[0]):
        assert same_partition(whole.groups(), [scene_of[x.tobytes()] for x in whole.images])


def test_groups_do_not_depend_on_the_order(shots):
    data, order = Labelled(*shots[:2], ("a", "b")), np.random.default_rng(0).permutation(142)
    np.testing.assert_array_equal(
        with_groups(data)[order].groups(), with_groups(data[order]).groups()
    )


def test_the_users_groups_win_but_copies_join_them():
    images = np.stack(
        [shot(0), shot(0, 1), shot(1), saved_again(shot(1), 90), *map(shot, range(2, 9))]
    )
    given = np.array([1, 2, 3, 4, 5, 5, *range(6, 11)], np.uint64)
    found = with_groups(Labelled(images, np.zeros(11, int), ("a",), group_ids=given)).groups()
    assert same_partition(found, [1, 2, 3, 3, 5, 5, *range(6, 11)])


def test_digits_and_drawn_signs_do_not_collapse(digits):
    random, signs = np.random.default_rng(0), []
    for i in range(120):
        sign, centre = (
            Image.new("L", (28, 28), int(random.integers(150, 255))),
            random.uniform(11, 17, 2),
        )
        reach = random.uniform(6, 10) * np.array([[1, 0], [0, 1], [1, 1]][i % 3])
        ImageDraw.Draw(sign).line([*(centre - reach), *(centre + reach)], 0, 2)
        ImageDraw.Draw(sign).circle(tuple(centre + reach), random.uniform(2, 5), outline=0)
        signs.append(np.asarray(sign)[..., None])
    for images, labels in [
        (digits["x_train"][::2], digits["y_train"][::2]),
        (np.stack(signs), np.arange(120) % 3),
    ]:
        groups = with_groups(Labelled(images, labels, tuple("0123456789"))).groups()
        for label in set(labels):
            assert len(set(groups[labels == label])) > 0.6 * np.sum(labels == label)


@pytest.mark.parametrize("seed", range(8))
def test_a_group_with_several_classes_stays_on_one_side(seed):
    random = np.random.default_rng(seed)
    labels, groups = random.integers(0, 6, 50), random.integers(1, 15, 50).astype(np.uint64)
    images = random.integers(0, 256, (50, 2, 2, 1), np.uint8)
    data = Labelled(images, labels, tuple("abcdef"), group_ids=groups)
    for kept, held in (
        hold_out(data, 0.6, seed),
        hold_out_stably(data, 0.6, seed),
        spare(data, seed, 1),
    ):
        assert len(held) and not set(kept.groups()) & set(held.groups())
        assert set(kept.labels) == set(labels)


@pytest.mark.parametrize("seed", range(4))
def test_folds_keep_groups_whole_and_spread_each_class(seed):
    random = np.random.default_rng(seed)
    classes = np.repeat(np.arange(8), [1, 1, 2, 2, 3, 7, 11, 60])
    groups = random.permutation(np.repeat(np.arange(87), random.integers(1, 7, 87)))
    numbers = folds(classes[groups], groups, 5, seed)
    assert len(set(zip(groups, numbers, strict=True))) == 87
    for label in range(8):
        counts = [len(set(groups[(classes[groups] == label) & (numbers == f)])) for f in range(5)]
        assert np.ptp(counts) <= 1
    assert np.ptp(np.bincount(numbers)) <= 12
    assert (folds(classes[groups], groups, 5, seed + 1) != numbers).any()


def test_folds_need_no_tensorflow():
    program = "import sys, itn_tf.data.splits; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
