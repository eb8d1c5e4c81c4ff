import shutil

import numpy as np
import pytest
from PIL import Image

from itn_tf.data import pictures
from itn_tf.data.pixels import conform_array
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from itn_tf.data.stored import StoredImages
from tests.helpers import photo, write_pictures


def sides(root, seed=0):
    """Whether each file is in the test set, by its name."""
    data = load_dataset(DataSettings(data=root), seed)
    return {
        split.name(i): n == "test" for n, split in data.splits().items() for i in range(len(split))
    }


@pytest.mark.parametrize("seed", range(3))
def test_no_picture_changes_side_as_files_and_classes_are_added(tmp_path, seed):
    before = sides(write_pictures(tmp_path, {"b": 30, "c": 30}), seed)
    for name in "ab":
        (tmp_path / name).mkdir(exist_ok=True)
        for i in range(60):  # These change the median size too.
            photo(5000 + 100 * ord(name) + i, 50, 40).save(tmp_path / name / f"0{i}.png")
    after = sides(tmp_path, seed)
    assert before.items() <= after.items() and 0.1 < np.mean(list(after.values())) < 0.3


def test_copies_join_their_original_and_do_not_move_it(tmp_path):
    before = sides(write_pictures(tmp_path, {"a": 20, "b": 20}))
    for path in list(tmp_path.glob("*/*.png")):
        shutil.copy(path, path.with_name(f"{path.stem} copy.png"))
        larger = Image.open(path).resize((72, 48), Image.Resampling.BICUBIC)
        larger.save(path.with_name(f"{path.stem} large.jpg"), quality=85)
    for name, side in sides(tmp_path).items():
        assert side == before[name.replace(" copy", "").replace(" large.jpg", ".png")], name


def test_a_class_of_look_alikes_is_still_split(tmp_path):
    for name, level in (("dark", 40), ("light", 200)):
        (tmp_path / name).mkdir()
        for i in range(10):
            pixels = np.tile([[level - 40, level + 40]], (12, 6)).astype(np.uint8)
            pixels[i, i] += 9
            Image.fromarray(pixels).save(tmp_path / name / f"{i}.png")
    assert 2 <= sum(sides(tmp_path).values()) <= 8


def test_a_folder_is_decoded_once_into_a_file_that_reads_like_an_array(tmp_path, monkeypatch):
    decode, decoded = pictures._upright, []
    monkeypatch.setattr(pictures, "_upright", lambda *a: decoded.append(a) or decode(*a))
    train = load_dataset(DataSettings(data=write_pictures(tmp_path, {"a": 9, "b": 9})), 0).train
    assert isinstance(train.images, StoredImages)
    expected = np.stack([np.asarray(Image.open(train.name(i))) for i in range(len(train))])
    for rows in (3, slice(1, None, 2), np.array([4, 0, 4]), train.labels == 1, slice(0)):
        np.testing.assert_array_equal(train.images[rows], expected[rows])
    np.testing.assert_array_equal(train[2:][::3].images, expected[2::3])
    assert len(decoded) == 18


def test_each_way_of_resizing_puts_a_known_picture_where_it_says():
    thirds = np.repeat(np.array([50, 150, 250], np.uint8), 30)[None, None, :, None].repeat(30, 1)
    fitted = {
        mode: conform_array(thirds, (9, 9, 1), mode)[0, ..., 0]
        for mode in ("crop", "pad", "stretch")
    }
    assert (fitted["crop"] == 150).all()
    assert list(fitted["stretch"][0, 1::3]) == list(fitted["pad"][4, 1::3]) == [50, 150, 250]
    assert not fitted["pad"][:3].any() and not fitted["pad"][6:].any()
    for mode in fitted:  # A sliver keeps at least a pixel.
        assert conform_array(np.full((1, 1, 900, 1), 9, np.uint8), (9, 9, 1), mode).max() == 9
