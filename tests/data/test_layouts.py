"""One small set, laid out as public sets and labelling tools do: the clean result, or a remedy."""

import random

import pytest
from PIL import Image

from itn_tf import UserError
from itn_tf.data.folders import list_folder
from itn_tf.data.reading import Reading
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from tests.helpers import photo, write_pictures

CLASSES = ("cat", "dog", "owl")
PICTURES = [
    ({"split": split, "Split": split.title(), "name": name, "i": i, "n": n}, photo(n, 12, 16))
    for n, (split, name, i) in enumerate(
        (split, name, i) for split in ("train", "test") for name in CLASSES for i in range(3)
    )
]
FLAT = "images/{n}.png"
# The pictures' paths; a table's header and rows; and, for a refusal, what it must say.
LAYOUTS = {
    "splits above classes": ("{split}/{name}/{i}.png",),
    "prefixed splits": ("seg_{split}/{name}/{i}.png",),
    "splits unpacked twice": ("seg_{split}/seg_{split}/{name}/{i}.png",),
    "splits in words": ("{Split}ing Data/{name}/{i}.png",),
    "splits run together": ("{split}set2017/{name}/{i}.png",),
    "splits in classes": ("{name}/{split}/{i}.png",),
    "wrapped": ("archive/pets-v2/{split}/{name}/{i}.png",),
    "wrapped splits in classes": ("pets/{name}/{Split}/{i}.png",),
    "images above classes": ("{split}/images/{name}/{i}.png",),
    "images above splits": ("images/{split}/{name}/{i}.png",),
    "images in classes": ("{split}/{name}/images/{i}.png",),
    "a folder for each picture": ("{split}/{name}/case {n}/scan.png",),
    "no extensions": ("{split}/{name}/{i}",),
    "table": (FLAT, "path,label,split", "images/{n}.png,{name},{split}"),
    "spreadsheet": (FLAT, "My pets\n\nSplit;File name;Class", "{Split};images\\{n}.png;{name}"),
    "pandas": (FLAT, ",filepaths,labels,subset", "{n},./images/{n}.png,{name},{split}"),
    "label studio": (FLAT, "id,choice,image,split", '{n},"{name}","images/{n}.png",{split}'),
    "table not given": (FLAT, "path,label", "images/{n}.png,{name}", "labels.csv has the labels"),
    "one-hot table": (FLAT, "filename,cat,dog", "images/{n}.png,0,1", "columns path and label"),
    "bare identifiers": (FLAT, "image,label", "{n},{name}", "line 2: no file"),
    "labels in names": ("{split}/{name}.{i}.png", "subfolder for each class"),
    "labels in names, no splits": ("{name}.{n}.png", "columns path and label"),
    "splits in class names": ("{name}_{split}/{i}.png", "subfolder for each class"),
    "detection": ("images/{split}/{n}.png", "subfolder for each class"),
    "sites above classes": ("site {i}/{name}/{n}.png", "hold the same subfolders"),
    "folds": ("fold{i}/{split}/{name}/{n}.png", "hold the same subfolders"),
}


def write(root, pattern, change=lambda image: image):
    for fields, image in PICTURES:
        path = root / pattern.format(**fields)
        path.parent.mkdir(parents=True, exist_ok=True)
        change(image).save(path, "PNG")
    return root


def load(source):
    return load_dataset(DataSettings(data=source, validation=0), 0)


def contents(data):
    return {
        (split, part.class_names[label], image.tobytes())
        for split, part in data.splits().items()
        for image, label in zip(part.images, part.labels, strict=True)
    }


CLEAN = {(fields["split"], fields["name"], image.tobytes()) for fields, image in PICTURES}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_clean_result_or_its_remedy(name, tmp_path):
    pattern, *rest = LAYOUTS[name]
    source = write(tmp_path, pattern)
    if len(rest) > 1:
        header, row, *rest = rest
        rows = [row.format(**fields) for fields, _ in PICTURES]
        (tmp_path / "labels.csv").write_text("\n".join([header, *rows]))
        source = tmp_path if name == "table not given" else tmp_path / "labels.csv"
    if rest:
        with pytest.raises(UserError, match=rest[0]):
            load(source)
    else:
        assert contents(load(source)) == CLEAN


@pytest.mark.parametrize(
    ("pictures", "masks"),
    [
        ("{split}/{name}/{i}.jpg", "{split}/{name}/{i}.png"),
        ("{name}/{name} ({n}).png", "{name}/{name} ({n})_mask.png"),
        ("{name}/{n}.png", "{name}/outline-{n}.png"),
        ("{name}/{n}.png", "{name}/truth/{n}.png"),
        ("{name}/images/{n}.png", "{name}/masks/{n}.png"),
        ("images/{n}.png", "masks/{n}.png"),
    ],
)
def test_masks_are_refused(tmp_path, pictures, masks):
    write(
        write(tmp_path, pictures), masks, lambda x: x.convert("L").point(lambda v: 255 * (v > 99))
    )
    with pytest.raises(UserError, match=r"masks.*CSV"):
        load(tmp_path)


def test_a_class_may_be_called_mask_or_have_few_colours(tmp_path):
    write_pictures(tmp_path, {"mask": 4, "no_mask": 4, "sketch": 4})
    for path in tmp_path.glob("sketch/*"):
        Image.open(path).quantize(4).save(path)
    assert load(tmp_path).train.class_names == ("mask", "no_mask", "sketch")


@pytest.mark.parametrize(
    "names", [("Three", "three"), ("red apple", "red_apple"), ("a", "a "), ("1", "1.0")]
)
def test_two_spellings_of_a_class_are_refused(tmp_path, names):
    with pytest.raises(UserError, match="differ only in spelling"):
        load(write_pictures(tmp_path, dict.fromkeys((*names, "other"), 2)))


def test_a_test_split_may_have_one_class_with_subfolders(tmp_path):
    write_pictures(tmp_path, {"train/a": 2, "train/b": 2, "test/a/may": 1, "test/a/june": 1})
    assert list(load(tmp_path).test.labels) == [0, 0]


def test_letters_and_signs_are_not_spellings(tmp_path):
    names = ("-1", "1", "A", "A-", "B", "C", "a", "b", "c")
    assert load(write_pictures(tmp_path, dict.fromkeys(names, 1))).train.class_names == names


def test_links_never_give_a_file_another_label(tmp_path):
    root = write(tmp_path / "pets", "{split}/{name}/{i}.png")
    write_pictures(tmp_path, {"elsewhere": 1})
    (root / "train/owl").rename(tmp_path / "owls")
    (root / "train/owl").symlink_to(tmp_path / "owls")
    links = {"train/cat/up": "..", "train/cat/top": tmp_path, "train/owl/up": ".."}
    links |= {"train/cat/dogs": "../dog", "train/cat/9.png": "../dog/0.png"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    data = load(root)
    assert contents(data) == CLEAN
    assert list(data.reading.skipped.values()) == [sorted(str(root / name) for name in links)]


@pytest.mark.parametrize("seed", range(150))
def test_any_tree_gives_each_picture_once_under_one_of_its_folders_or_is_refused(seed, tmp_path):
    draw = random.Random(seed)
    names = ["a", "b", "é [1]", "train", "test", "seg_val", "images", "\udcff"]
    levels = [draw.sample(names, draw.randint(1, 3)) for _ in range(draw.randint(1, 3))]
    pictures = set()
    for i in range(draw.randint(0, 12)):
        parts = [draw.choice(level) for level in levels if draw.random() < 0.97]
        (folder := tmp_path.joinpath(*parts)).mkdir(parents=True, exist_ok=True)
        pictures.add(folder / f"{i}.png")
        for name in (f"{i}.png", draw.choice([".hidden.png", "notes.txt"])):
            (folder / name).touch()
        if draw.random() < 0.2:
            targets = ["..", ".", "nowhere", f"link{i}", tmp_path, draw.choice(sorted(pictures))]
            (folder / f"link{i}").symlink_to(draw.choice(targets))
    try:
        listing = list_folder(tmp_path, Reading(needs_classes=bool(seed % 2)))
    except UserError as error:
        assert str(tmp_path) in str(error)
        return
    found = [(s, c, p) for s, own in listing.items() for c, paths in own.items() for p in paths]
    assert sorted(path for *_, path in found) == sorted(pictures)
    for split, name, path in found:
        folders = path.relative_to(tmp_path).parent.parts
        assert name in folders and name != "\udcff"
        assert split == "train" or {"test": "test", "validation": "seg_val"}[split] in folders
