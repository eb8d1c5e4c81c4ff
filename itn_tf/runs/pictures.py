"""The pictures that a run was made from, as far as they are still there. A run holds none."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.marks import mark
from itn_tf.data.pictures import PictureReader
from itn_tf.data.pixels import conformer
from itn_tf.data.reading import Reading
from itn_tf.data.sources import read_source
from itn_tf.errors import UserError
from itn_tf.files import read_json
from itn_tf.flagfiles import with_flagfiles
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.runs.folder import FLAGS, METRICS


def _fate(name: str, fates: dict[str, str]) -> str:
    return fates.get(name, name)


class RunPictures:
    """They come at the classifier's size."""

    def __init__(self, run: str | Path, classifier: Classifier) -> None:
        self._run, self._classifier = Path(run).expanduser(), classifier

    def read(self, source: str) -> dict[str, Labelled]:
        own = self._classifier
        return read_source(
            source, lambda _: own.image_shape, own.resize, Reading(levels=own.levels)
        )

    def splits(self, only_arrays: bool = False) -> Iterator[Labelled]:
        """Of the run's sources, and then of the runs that it was adapted from, under its names."""
        run, seen, later = self._run, set(), list[dict[str, str]]()
        while run not in seen and (run / FLAGS).is_file():
            seen.add(run)
            flags = dict(
                x.partition("=")[::2] for x in with_flagfiles([f"--flagfile={run / FLAGS}"])
            )
            edits = read_json(run / METRICS).get("edits", {}) if (run / METRICS).exists() else {}
            fates = dict.fromkeys(edits.get("removed", ()), "") | edits.get("renamed", {})
            if edits.get("renamed"):  # Its test pictures may have the former names or the new.
                flags.pop("--test_data", None)
            for source in filter(None, map(flags.get, ("--test_data", "--data", "--support"))):
                if not only_arrays or source == "sample" or source.endswith((".npz", ".mat")):
                    with suppress(UserError):
                        for part in self.read(source).values():
                            names = (reduce(_fate, later, name) for name in part.class_names)
                            yield replace(part, class_names=tuple(names))
            later.insert(0, fates)
            run = Path(flags.get("--model") or run)

    def images(self, pictures: ClassStatistics) -> list[np.ndarray | None]:
        """For each row, its picture; or `None` if that is gone, or another has taken its name."""
        names, digests = pictures.column("name", [""]).tolist(), pictures.rows["digest"].tolist()
        own, paths = self._classifier, [Path(name) for name in names if Path(name).is_absolute()]
        read = PictureReader(own.levels).pixels(
            paths, own.image_shape, conformer(own.image_shape, own.resize)
        )
        found = {mark(picture.miniature): picture.pixels for _, picture in read}
        arrays = self._arrays if len(paths) < len(names) else {}
        return [found.get(digest, arrays.get(digest)) for digest in digests]

    @cached_property
    def _arrays(self) -> dict[int, np.ndarray]:
        parts = self.splits(only_arrays=True)
        return {mark(image): image for part in parts for image in part.images}
