import unicodedata

import numpy as np
import pytest
import scipy.io
from PIL import Image

from itn_tf import UserError
from itn_tf.data.batches import batch_rows
from itn_tf.data.labelled import Labelled
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import SAMPLE, load_dataset
from itn_tf.data.splits import hold_out
from tests.helpers import photo, write_pictures

IMAGES = np.random.default_rng(0).integers(0, 256, (30, 6, 8, 1), np.uint8)
LABELS = np.arange(30) % 3


def load(source, seed=0, **settings):
    return load_dataset(DataSettings(data=source, **{"validation": 0} | settings), seed)


def npz(path, **arrays):
    np.savez(
        path,
        **{"x_train": IMAGES, "y_train": LABELS, "x_test": ~IMAGES[:6], "y_test": LABELS[:6]}
        | arrays,
    )
    return path


def test_the_sample_is_small_and_balanced():
    data = load("sample")
    assert SAMPLE.stat().st_size <= 10**6
    assert set(data.train.counts()) == {400} and set(data.test.counts()) == {100}


@pytest.mark.parametrize(
    "form",
    [
        {"x_train": IMAGES[..., 0]},
        {"x_train": IMAGES / 255},
        {"x_train": IMAGES.astype("float32")},
        {"x_train": IMAGES.astype("int64")},
        {"y_train": LABELS[:, None]},
        {"y_train": np.eye(3)[LABELS]},
        {"y_train": LABELS.astype(float)},
        {"y_train": LABELS + 1, "y_test": LABELS[:6] + 1},
        {"y_train": np.array(list("abc"))[LABELS], "y_test": np.array(list("abc"))[LABELS[:6]]},
    ],
)
def test_arrays_as_people_save_them(tmp_path, form):
    data = load(npz(tmp_path / "d.npz", **form))
    np.testing.assert_array_equal(data.train.images, IMAGES)
    np.testing.assert_array_equal(data.train.labels, LABELS)
    np.testing.assert_array_equal(data.test.labels, LABELS[:6])


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"x_train": IMAGES / 128 - 1}, "pixels go from -1"),
        ({"x_train": IMAGES / 100}, "pixels go from 0"),
        ({"x_train": IMAGES * np.nan}, "pixels go from nan"),
        ({"x_train": IMAGES.reshape(30, -1)}, "shape"),
        ({"x_train": IMAGES.transpose(0, 3, 1, 2)}, "channels last"),
        ({"x_train": IMAGES.repeat(2, 3)}, "2 bands"),
        ({"x_train": IMAGES.repeat(4, 3)}, "4 bands.*alpha=True"),
        ({"X_Val": IMAGES}, "labels as y_validation"),
        ({"x_train": IMAGES // 20}, "nearly blank"),
        ({"x_train": IMAGES[[0] * 30]}, "all equal"),
        ({"x_test": IMAGES[:6]}, "6 of the 6 test pictures are copies"),
        ({"y_train": LABELS[1:]}, "30 images but 29 labels"),
        ({"y_train": LABELS / 2}, "one label"),
        ({"y_train": LABELS + 1, "class_names": list("abc")}, "starting at 0"),
        ({"y_test": LABELS[:6] + 1}, "training lacks: 3"),
        ({"class_names": np.array(["a", 1, None], object)}, "without Python objects"),
    ],
)
def test_ambiguous_arrays_are_refused_with_the_cause(tmp_path, form, cause):
    with pytest.raises(UserError, match=cause):
        load(npz(tmp_path / "d.npz", **form))


@pytest.mark.parametrize(
    "keys",
    ["X_test Y_test", "test_images test_labels", "testX testY", "Xtest ytest", "x_val y_val"],
)
def test_other_spellings_of_keys_are_read_and_unused_arrays_are_named(tmp_path, keys):
    arrays = dict(zip(keys.split(), (~IMAGES[:9], LABELS[:9]), strict=True))
    np.savez(tmp_path / "d.npz", x_train=IMAGES, y_train=LABELS, weights=LABELS, **arrays)
    data = load(tmp_path / "d.npz")
    np.testing.assert_array_equal(data.test.images, ~IMAGES[:9])
    assert list(data.reading.skipped.values()) == [[f"{tmp_path / 'd.npz'}, weights"]]


def test_an_array_has_alpha_if_its_file_says_so(tmp_path):
    drawn = np.concatenate([0 * IMAGES, IMAGES], 3)
    data = load(npz(tmp_path / "d.npz", x_train=drawn, x_test=IMAGES[:6], alpha=True))
    np.testing.assert_array_equal(data.train.images, ~IMAGES)


@pytest.mark.parametrize("kind", [bool, np.uint8, int])
def test_ones_in_a_binary_image_are_white(tmp_path, kind):
    data = load(npz(tmp_path / "d.npz", x_train=(IMAGES > 99).astype(kind)))
    np.testing.assert_array_equal(data.train.images, 255 * (IMAGES > 99))


def test_shards_join_in_name_order(tmp_path):
    for name, rows in (("d-1", slice(10, 30)), ("d-0", slice(10))):
        npz(
            tmp_path / f"{name}.npz",
            x_train=IMAGES[rows],
            y_train=LABELS[rows],
            x_test=~IMAGES[rows][:6],
            class_names=list("zyx"),
        )
    data = load(str(tmp_path / "d-*.npz"))
    np.testing.assert_array_equal(data.train.images, IMAGES)
    assert data.train.class_names == ("z", "y", "x") and len(data.test) == 12


def test_svhn_files_call_zero_ten(tmp_path):
    colour = IMAGES.repeat(3, 3)
    for name, rows in (("train", slice(20)), ("test", slice(20, 30))):
        arrays = {
            "X": colour[rows].transpose(1, 2, 3, 0),
            "y": np.array([10, 1, 2])[LABELS[rows], None],
        }
        scipy.io.savemat(tmp_path / f"{name}_32x32.mat", arrays)
    scipy.io.savemat(tmp_path / "extra_32x32.mat", arrays | {"X": 255 - arrays["X"]})
    alone, beside = (load(str(tmp_path / name), validation=0) for name in ("t*.mat", "*.mat"))
    assert len(alone.train) == len(beside.train) and "extra_32" in str(beside.reading.skipped)
    for data in (
        load(str(tmp_path / "*.mat")),
        load(tmp_path / "train_32x32.mat", test_data=tmp_path / "test_32x32.mat"),
    ):
        np.testing.assert_array_equal(data.test.images, colour[20:])
        assert [data.test.class_names[i] for i in data.test.labels] == [str(i) for i in LABELS[20:]]


def test_affnist_batches_that_join_two_splits_are_not_read_twice(tmp_path):
    images = np.random.default_rng(1).integers(0, 256, (30, 1600), np.uint8)
    splits = {"training": slice(15), "validation": slice(15, 21), "test": slice(21, 30)}
    for name, rows in (splits | {"training_and_validation": slice(21)}).items():
        (tmp_path / f"{name}_batches").mkdir()
        record = {"image": images[rows].T, "label_int": LABELS[None, rows]}
        scipy.io.savemat(tmp_path / f"{name}_batches/1.mat", {"affNISTdata": record})
    assert [*map(len, load(str(tmp_path / "*_batches/1.mat")).splits().values())] == [15, 6, 9]


def test_affnist_files_hold_a_column_for_each_image(tmp_path):
    images = np.random.default_rng(1).integers(0, 256, (30, 40, 40, 1), np.uint8)
    record = {"image": images.reshape(30, 1600).T, "label_int": LABELS[None]}
    scipy.io.savemat(tmp_path / "test.mat", {"affNISTdata": record})
    data = load(npz(tmp_path / "d.npz"), test_data=tmp_path / "test.mat", image_size="40")
    np.testing.assert_array_equal(data.test.images, images)
    np.testing.assert_array_equal(data.test.labels, LABELS)


def test_a_folder_without_splits_holds_out_about_a_fifth_of_each_class(tmp_path):
    root = write_pictures(tmp_path / "a [1]", {"bus": 10, "train": 20, "tram": 1})
    data = load(root)
    assert data.train.class_names == ("bus", "train", "tram") and data.train.shape == (24, 36, 3)
    assert list(data.train.counts() + data.test.counts()) == [10, 20, 1]
    assert (
        1 <= data.test.counts()[0] <= 4
        and 1 <= data.test.counts()[1] <= 8
        and data.train.counts()[2]
    )
    assert load(root).test.digest() == data.test.digest() != load(root, seed=1).test.digest()


def test_a_messy_folder_with_splits(tmp_path):
    accented = unicodedata.normalize("NFD", "é")
    root = write_pictures(
        tmp_path,
        {"Train/a": 2, "Train/a/2020": 1, "Train/é": 2, "valid/a": 1, f"test/{accented}": 2},
    )
    write_pictures(root, {"Train/.ipynb_checkpoints": 1, "__MACOSX/Train": 1})
    for name in (".DS_Store", "Thumbs.db", "._0.png", "notes.txt"):
        (root / "Train/a" / name).write_text("clutter")
    photo(7, 50, 20).convert("L").save(root / "Train/é/odd one.JPG", "GIF")
    (root / "Train/a/2020/loop").symlink_to(root / "Train/a")
    photo(8).save(root / "Train/é/no extension", "JPEG")
    data = load(root)
    assert list(data.train.counts()) == [3, 4] and data.train.shape == (24, 36, 3)
    assert list(data.validation.labels) == [0] and list(data.test.labels) == [1, 1]


def test_large_pictures_shrink_and_keep_their_proportions(tmp_path):
    for name, level in (("a", 0), ("b", 99)):
        (tmp_path / name).mkdir()
        Image.new("L", (800, 200), level).save(tmp_path / name / "0.png")
    assert load(tmp_path).train.shape == (32, 128, 1)
    assert load(tmp_path, image_size="10x12").train.shape == (10, 12, 1)


def test_every_broken_picture_is_named(tmp_path):
    root = write_pictures(tmp_path, {"train/a": 2, "train/b": 2, "test/a": 1})
    (root / "train/a/empty.jpg").touch()
    (root / "test/a/cut.png").write_bytes((root / "test/a/0.png").read_bytes()[:200])
    Image.new("1", (9000, 9000)).save(root / "train/b/huge.png")
    with pytest.raises(UserError, match=r"(?s)cut\.png.*empty\.jpg.*huge\.png.*80 megapixels"):
        load(root)


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({"a": 2, "b": 0}, "no pictures in b"),
        ({"": 2}, "is in no class"),
        ({"train": 2, "test": 2}, "subfolder for each class"),
        ({"train/a": 2, "test/b": 2}, "training lacks: b"),
        ({"train/a": 2, "extra/a": 2}, "other folders of pictures"),
    ],
)
def test_ambiguous_folders_are_refused_with_the_cause(tmp_path, counts, cause):
    with pytest.raises(UserError, match=cause):
        load(write_pictures(tmp_path / "d", counts))


def test_validation_and_few_labels_are_disjoint():
    data = load("sample", validation=0.25, per_class=7)
    assert set(data.train.counts()) == {7} and set(data.validation.counts()) == {100}
    assert not {x.tobytes() for x in data.train.images} & {
        x.tobytes() for x in data.validation.images
    }


@pytest.mark.parametrize("seed", range(5))
def test_copies_of_an_image_stay_on_one_side(seed):
    kept, held = hold_out(
        Labelled(np.tile(IMAGES, (2, 1, 1, 1)), np.tile(LABELS, 2), tuple("abc")), 0.3, seed
    )
    assert len(held) == 18 and len(kept) == 42
    assert not {x.tobytes() for x in kept.images} & {x.tobytes() for x in held.images}


@pytest.mark.parametrize(("count", "size"), [(10, 4), (3, 8), (12, 12)])
def test_batches_are_full_and_each_epoch_has_every_row_once(count, size):
    epochs = np.concatenate([batch_rows(count, size, 0, step) for step in range(count)]).reshape(
        size, count
    )
    assert (np.sort(epochs, 1) == np.arange(count)).all()
    assert len(np.unique(epochs, axis=0)) > 1
