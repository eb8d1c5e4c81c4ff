"""From `--data` and its companion flags to training, validation and test images."""

import glob
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from itn_tf.data.arrays import read_array_files
from itn_tf.data.folders import read_folder
from itn_tf.data.groups import with_groups
from itn_tf.data.labelled import Labelled, concatenate
from itn_tf.data.levels import FULL_RANGE, Levels
from itn_tf.data.reading import DATA_VERSION, Reading
from itn_tf.data.screening import refuse_blank, refuse_two_spellings, screened
from itn_tf.data.settings import SOURCES, DataSettings, parse_size
from itn_tf.data.shapes import Shape, ShapeRule, choose_shape, is_large
from itn_tf.data.splits import at_most, hold_out, hold_out_stably, spare
from itn_tf.data.tables import TABLE_SUFFIXES, read_table
from itn_tf.errors import UserError
from itn_tf.settings import Settings

S = TypeVar("S", bound=Settings)
SAMPLE = Path(__file__).with_name("sample.npz")
TEST_SHARE = 0.2


class Dataset(NamedTuple):
    """Splits with one image shape and one list of classes. `validation` and `test` may be empty."""

    train: Labelled
    validation: Labelled
    test: Labelled
    is_spared: bool = False  # Whether `validation` was taken from training without being asked for.
    reading: Reading | None = None

    @property
    def levels(self) -> Levels:
        """The scale of 16-bit pictures, which a model of these splits must keep."""
        return (self.reading and self.reading.levels) or FULL_RANGE

    def splits(self) -> dict[str, Labelled]:
        return {"train": self.train, "validation": self.validation, "test": self.test}


def read_source(
    source: str, rule: ShapeRule, resize: str = "auto", reading: Reading | None = None
) -> dict[str, Labelled]:
    """Whichever of `train`, `validation` and `test` a source has, shaped by `rule`."""
    reading = reading or Reading()
    found = _read(source, rule, resize, reading)
    splits = {name: replace(own, numbers=np.arange(len(own))) for name, own in found.items()}
    reading.levels = reading.levels or FULL_RANGE
    if reading.version > 1:
        refuse_two_spellings((name for s in splits.values() for name in s.class_names), source)
        for split in splits.values():
            refuse_blank(split, source, reading)
    return splits


def _read(source: str, rule: ShapeRule, resize: str, reading: Reading) -> dict[str, Labelled]:
    if source.startswith("tfds:"):
        from itn_tf.data.tfds import read_tfds  # Slow to import.

        return read_tfds(source.removeprefix("tfds:"), rule, resize, reading)
    path = SAMPLE if source == "sample" else Path(source).expanduser()
    if path.is_dir():
        return read_folder(path, rule, resize, reading)
    if path.is_file() and path.suffix.lower() in (*TABLE_SUFFIXES, ".txt"):
        return read_table(path, rule, resize, reading)
    paths = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
    if not paths:
        raise UserError(f"{source} does not exist. Give {SOURCES}.")
    if others := [p for p in paths if p.suffix.lower() not in (".npz", ".mat")]:
        raise UserError(
            f"{others[0]} is not a source of labelled images. Give {SOURCES}. "
            "Unpack an archive first, and save a spreadsheet as CSV."
        )
    return read_array_files(paths, rule, resize, reading)


def training_split(splits: dict[str, Labelled], source: str) -> Labelled:
    """The `train` split, with only the classes that it has images of."""
    if "train" not in splits:
        raise UserError(f"{source} has no training split. Give it as --test_data instead.")
    return splits["train"].without_empty_classes()


def test_split(splits: dict[str, Labelled]) -> Labelled:
    """What `--test_data` means: the `test` split, or everything if there is none."""
    if "test" in splits:
        return splits["test"]
    names = sorted({name for split in splits.values() for name in split.class_names})
    return concatenate([split.renumbered(names, "") for split in splits.values()])


def read_support(
    support: str, test_data: str, shape: Shape, resize: str, reading: Reading | None = None
) -> tuple[Labelled, Labelled]:
    """Pictures to adapt to, and any to test on. None is held out, since there are so few."""
    reading = reading or Reading(levels=FULL_RANGE)
    splits = read_source(support, lambda _: shape, resize, reading) if support else {}
    nothing = Labelled(np.zeros((0, *shape), np.uint8), np.zeros(0, int), ())
    pictures = training_split(splits, support) if support else nothing
    test = splits.get("test", splits.get("validation", pictures[:0]))
    if test_data:
        test = test_split(read_source(test_data, lambda _: shape, resize, reading))
    if reading.version == 1 or not len(pictures) + len(test):
        return pictures, test
    names = list(dict.fromkeys(pictures.class_names + test.class_names))
    both = {"train": pictures.renumbered(names, ""), "test": test.renumbered(names, "")}
    kept, tested = screened(both, support, reading).values()
    return with_groups(kept.without_empty_classes()), tested.renumbered(test.class_names, "")


def with_absolute_paths(settings: S) -> S:
    """The settings as they can be given from any working directory."""
    places = {
        f.name: settings.flat()[f.name] for f in settings.declared() if f.metadata["location"]
    }
    for name, path in places.items():
        if path and not (name.endswith(("data", "support")) and re.match("sample$|tfds:", path)):
            places[name] = str(Path(path).expanduser().absolute())
    return settings.having(**places)


def load_dataset(
    settings: DataSettings,
    seed: int,
    rule: ShapeRule | None = None,
    *,
    version: int = DATA_VERSION,
    levels: Levels | None = None,
) -> Dataset:
    """Reads and splits the data. With no test split, a validation or held-out one tests.

    Args:
        version: 1 gives the splits that a run of format version 1 was started with.
        levels: the scale of 16-bit pictures, if a model has set it already.
    """
    rule = rule or partial(choose_shape, size=parse_size(settings.image_size))
    reading = Reading(version, levels if version > 1 else FULL_RANGE, needs_classes=True)
    splits = read_source(settings.data, rule, settings.resize, reading)
    train = training_split(splits, settings.data)
    names = train.class_names
    if settings.test_data:
        reading.needs_classes = False
        given = read_source(settings.test_data, lambda _: train.shape, settings.resize, reading)
        splits["test"] = test_split(given).renumbered(names, settings.test_data)
    splits = {name: part.renumbered(names, settings.data) for name, part in splits.items()}

    if "test" not in splits and "validation" in splits:
        splits["test"] = splits.pop("validation")
    if version > 1:
        ordered = {s: splits[s] for s in Dataset._fields if s in splits}
        splits = _grouped(screened(ordered, settings.data, reading))
        train = splits["train"]

    if "test" in splits:
        test = splits["test"]
    else:
        train, test = hold_out_stably(train, TEST_SHARE, seed)
    validation = splits.get("validation", train[:0])
    is_spared = settings.validation is None and not len(validation)
    if settings.validation:
        train, validation = hold_out(train, settings.validation, seed)
    elif is_spared:
        train, validation = spare(train, seed, least=int(is_large(train.shape)))
    if settings.per_class:
        train = at_most(train, settings.per_class, seed)
    return Dataset(train, validation, test, is_spared, reading)


def _grouped(splits: dict[str, Labelled]) -> dict[str, Labelled]:
    """Training and validation pictures may be dealt into folds together, so they share groups."""
    count = len(splits["train"])
    both = with_groups(concatenate([splits[s] for s in ("train", "validation") if s in splits]))
    grouped = {"train": both[:count], "validation": both[count:]}
    return grouped | {name: with_groups(s) for name, s in splits.items() if name == "test"}
