"""Exports a run in any format, and checks the export against it before anyone can load it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from itn_tf.data.batches import in_batches
from itn_tf.data.labelled import Labelled
from itn_tf.data.pixels import conform_array
from itn_tf.data.sources import test_split
from itn_tf.errors import UserError
from itn_tf.files import replacing
from itn_tf.heads.classifier import Classifier
from itn_tf.runs.pictures import RunPictures
from itn_tf.runs.run import load_run, sureness
from itn_tf.serving.formats import format_module, needing_extra
from itn_tf.serving.graph import Graph
from itn_tf.serving.manifest import METADATA, Runtime
from itn_tf.serving.saved_model import UNSOUND, new_version, within_output
from itn_tf.serving.settings import ExportSettings
from itn_tf.serving.signatures import export_classifier

# For each precision: on how many pictures it is checked, and the share of labels that must agree.
_PICTURES, _LEAST_SHARE = {"int8": 400, "float32": 50}, {"int8": 0.97, "float32": 0.995}
_FEWEST_FOR_INT8, _MADE_UP, _MOST_RISE, _MOST_GAP = 20, 8, 0.01, 0.05


class Agreement(NamedTuple):
    """Of an export with its run."""

    precision: str
    pictures: int
    share: float  # of the labels
    gap: float  # The largest between probabilities.
    errors: tuple[float, ...]  # The run's and the export's, if the pictures are real.
    learned: int  # How many of the pictures the run learned from.

    @property
    def holds(self) -> bool:
        if self.precision == "float32":  # Made-up pictures are ties, which rounding may break.
            return self.gap < _MOST_GAP and (
                not self.errors or self.share >= _LEAST_SHARE["float32"]
            )
        return self.share >= _LEAST_SHARE["int8"] and np.diff(self.errors).sum() <= _MOST_RISE

    def __str__(self) -> str:
        kind = "pictures" if self.errors else "made-up pictures"
        text = f"In {self.precision}, {self.share:.1%} of the labels agree with the run's on "
        text += f"{self.pictures} {kind}, and probabilities differ by at most {self.gap:.2g}."
        if self.errors:
            text += " Error: {1:.1%}, for the run's {0:.1%}.".format(*self.errors)
        if self.learned:
            text += f" The run learned from {self.learned} of them, so these are no test errors."
        return text


class _Check:
    """On labelled pictures at the classifier's size or, if there are none, on blotches."""

    def __init__(
        self, classifier: Classifier, parts: Iterable[Labelled], count: int, learned: np.ndarray
    ) -> None:
        self._classifier, self.results, random = (
            classifier,
            list[Agreement](),
            np.random.default_rng(0),
        )
        numbers = {name: number for number, name in enumerate(classifier.class_names)}
        found: list[tuple[np.ndarray, int]] = []
        taken = np.zeros(0, np.uint64)
        for part in parts:
            labels = np.array([numbers.get(name, -1) for name in part.class_names])[part.labels]
            rows = random.permutation(
                np.flatnonzero((labels >= 0) & ~np.isin(part.marks(), taken))
            )[: count - len(found)]
            taken = np.r_[taken, part.marks()[rows]]
            found += zip(part.images[rows], labels[rows], strict=True)
        self.labels = np.array([label for _, label in found])
        self._is_learned = np.isin(taken, learned)
        blotches = random.integers(0, 256, (_MADE_UP, 8, 8, 3), np.uint8)
        self._images = np.stack(
            [image for image, _ in found] or [*conform_array(blotches, classifier.image_shape)]
        )

    def __call__(self, runtime: Runtime, precision: str = "float32") -> bool:
        images, labels = (own[: _PICTURES[precision]] for own in (self._images, self.labels))
        ours, theirs = (
            self._classifier.probabilities(images),
            in_batches(runtime, images)["probabilities"],
        )
        answers = ours.argmax(1), theirs.argmax(1)
        errors = tuple(float(np.mean(own != labels)) for own in answers) if len(labels) else ()
        share, gap = float(np.mean(np.equal(*answers))), float(np.abs(ours - theirs).max())
        learned = int(self._is_learned[: len(images)].sum())
        self.results.append(Agreement(precision, len(images), share, gap, errors, learned))
        return bool(np.isfinite(gap)) and self.results[-1].holds


def export_model(model: str | Path | Classifier, out: str | Path, **flags: Any) -> Path:
    """Does what `python -m itn_tf.export` does, and returns the file or the new version's folder.

    Args:
        model: a finished run folder, or the `classifier` of a trained `ITN`.
        out: the base path, or the file.
    """
    own = model if isinstance(model, Classifier) else None
    return export(ExportSettings.create(model="-" if own else model, out=out, **flags), own)[0]


def export(settings: ExportSettings, given: Classifier | None = None) -> tuple[Path, list[str]]:
    """Where the export is, and how it agrees with the run."""
    out, module = Path(settings.out).expanduser(), format_module(settings.kind)
    if settings.kind != "saved_model":
        _refuse_taken(out)
    classifier, statistics = (given, None) if given else load_run(settings.model)
    graph, pictures = (
        Graph(classifier, sureness(statistics) if statistics else ()),
        RunPictures(settings.model, classifier),
    )
    parts = [test_split(pictures.read(settings.data))] if settings.data else [*pictures.splits()]
    # Training pictures are answered with wide margins, so they come last.
    learned = statistics.learned if statistics else np.zeros(0, np.uint64)
    seen = [np.isin(part.marks(), learned) for part in parts]
    parts = [
        part[own == is_seen]
        for is_seen in (False, True)
        for part, own in zip(parts, seen, strict=True)
    ]
    is_int8 = settings.kind == "litert" and settings.precision != "float32"
    check = _Check(classifier, parts, _PICTURES["int8" if is_int8 else "float32"], learned)
    notes = []
    if settings.data and not len(check.labels):
        raise UserError(
            f"--data={settings.data} has none of the run's classes. Give other pictures."
        )
    if settings.kind == "saved_model":
        with new_version(out) as version:
            export_classifier(graph, version, check)
        return version, [*map(str, check.results)]
    precisions = ["int8"] * is_int8 + ["float32"] * (settings.precision != "int8")
    if len(precisions) > 1 and len(check.labels) < _FEWEST_FOR_INT8:
        precisions, notes = ["float32"], ["For int8, give --data: pictures to check it on."]
    with replacing(out) as draft, needing_extra(settings.kind):
        for precision in precisions:
            draft.write_bytes(module.convert(graph, precision))
            is_kept = check(module.load(draft)[1], precision)
            if is_kept or (settings.precision == "int8" and np.isfinite(check.results[-1].gap)):
                return out, [*map(str, check.results), *notes]
            notes = ["So the file is in float32. --precision=int8 takes the smaller one anyway."]
        raise UserError(UNSOUND)


def _refuse_taken(out: Path) -> None:
    if taken := within_output(out):
        raise UserError(f"--out={out} {taken}. Give a file elsewhere.")
    if files := [parent for parent in out.parents if parent.is_file()]:
        raise UserError(f"--out={out} lies in {files[0]}, which is a file. Give another.")
    if out.exists() and METADATA.encode() not in out.read_bytes():
        raise UserError(f"--out={out} exists, and is no export of itn_tf. Give another name.")
