"""Pictures that would mislead a fit or a figure."""

import shutil

import numpy as np
import pytest
from PIL import Image

from itn_tf import UserError
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset, read_support
from tests.helpers import photo, write_digits, write_pictures


def load(source, **settings):
    return load_dataset(DataSettings(data=source, validation=0, **settings), 0)


def paths(data):
    return {path for part in data.splits().values() for path in part.files["path"]}


@pytest.fixture
def root(tmp_path, digits):
    for split in ("train", "test"):
        write_digits(tmp_path / split, digits, split, {1: 20, 3: 20})
    return tmp_path


@pytest.mark.parametrize("split", ["test", "val"])
def test_copies_of_training_pictures_are_left_out_and_named(root, split):
    before, copy = paths(load(root)), root / split / "3" / "again.jpg"
    copy.parent.mkdir(parents=True, exist_ok=True)
    photo().save(new := copy.with_name("new.png"))
    Image.open(root / "train/3/5.png").save(copy, quality=80)
    data = load(root)
    assert paths(data) == before | {str(new)}
    assert list(data.reading.skipped.values()) == [[f"{copy} = {root / 'train/3/5.png'}"]]


def test_a_test_set_of_copies_is_refused(root):
    for path in root.glob("test/*/*"):
        Image.open(root / "train" / path.parent.name / path.name).save(path, "JPEG", quality=90)
    with pytest.raises(UserError, match="40 of the 40 test pictures are copies"):
        load(root)
    with pytest.raises(UserError, match="40 of the 40 test pictures are copies"):
        read_support(str(root / "train"), str(root / "test"), (28, 28, 1), "stretch")


def test_a_picture_in_two_classes_is_named_twice_and_not_used(root):
    before, original, copy = paths(load(root)), root / "train/3/5.png", root / "train/1/x.jpg"
    Image.open(original).save(copy, quality=95)
    data = load(root)
    assert paths(data) == before - {str(original)}
    assert list(data.reading.skipped.values()) == [[f"{copy} (1) = {original} (3)"]]


def test_a_class_that_repeats_another_is_refused(root):
    shutil.copytree(root / "train/3", root / "train/all")
    with pytest.raises(UserError, match="also in another"):
        load(root)


@pytest.mark.parametrize("changed", [2, 10])
def test_a_small_defect_or_a_blur_does_not_make_a_copy(tmp_path, changed):
    write_pictures(tmp_path, {"good": 0, "bad": 0})
    for i in range(10):
        photo(i, 96, 96).save(tmp_path / "good" / f"{i}.png")
        bad = photo(i if i < changed else 99 + i, 96, 96)
        if changed == 2:
            bad.paste((0, 0, 0), (40, 40, 44, 44))
        else:
            bad = bad.resize((32, 32)).resize((96, 96))
        bad.save(tmp_path / "bad" / f"{i}.png")
    assert len(paths(load(tmp_path))) == 20


def test_a_fixed_camera_does_not_make_copies(tmp_path):
    random = np.random.default_rng(0)
    x = np.asarray(photo(0, 48, 48)) * 0.8 + random.normal(20, 3, (80, 48, 48, 3))
    y = np.arange(80) % 2
    for i in np.flatnonzero(y):
        top, left = random.integers(0, 45, 2)
        x[i, top : top + 3, left : left + 3] /= 2
    np.savez(tmp_path / "d.npz", x_train=x[:50], y_train=y[:50], x_test=x[50:], y_test=y[50:])
    data = load(tmp_path / "d.npz")
    assert len(data.train) == 50 and len(data.test) >= 28 and len(set(data.train.groups())) >= 45


def test_white_drawings_on_transparency_are_refused(root):
    alpha = Image.open(root / "train/3/5.png")
    Image.merge("LA", [Image.new("L", alpha.size, 255), alpha]).save(root / "train/3/5.png")
    with pytest.raises(UserError, match=r"white drawings.*3/5\.png.*dark background"):
        load(root)
