"""Labels picture files with an export."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from itn_tf.data.pictures import PictureReader, pictures_at
from itn_tf.errors import UserError
from itn_tf.heads.linear import log_odds
from itn_tf.serving.formats import ServedClassifier
from itn_tf.serving.settings import PredictSettings

_BATCH = 32
Paths = str | Path | Iterable[str | Path]


class _Answer(NamedTuple):
    path: str
    label: str | None  # `None` if it is left for a person.
    probability: float
    familiarity: float | None  # An export of a bare `ITN` has none.


class Prediction(_Answer):
    """It unpacks into those four."""

    top: Sequence[tuple[str, float]] = ()  # The likeliest classes, with their probabilities.
    classes: Sequence[str] = ()  # All that the model knows.


def predict_images(
    model: str | Path, paths: Paths, top: int = 1, reject: float = 0.0
) -> Iterator[Prediction]:
    """Does what `python -m itn_tf.predict` does: yields a prediction for each picture.

    Args:
        model: a run folder, or an export.
        paths: picture files, and folders to search.

    Raises:
        UserError: after the last prediction, naming every picture that could not be read.
    """
    PredictSettings(model=str(model), top=top, reject=reject)
    classifier, files = ServedClassifier(model), files_at(paths)
    least, reader = _least_sureness(classifier, reject), PictureReader(classifier.levels)
    for batch in reader.batches(files, classifier.image_shape, classifier.conformer(), _BATCH):
        answers = classifier.answers(np.stack([picture.pixels for _, picture in batch]))
        probabilities = answers["probabilities"]
        is_sure = log_odds(np.log(probabilities.clip(1e-37))) >= least
        familiar = answers.get("familiarity", np.full(len(batch), None)).tolist()
        for i, (path, _) in enumerate(batch):
            ranked = np.argsort(-probabilities[i], kind="stable")[:top]
            best = [(classifier.class_names[c], float(probabilities[i, c])) for c in ranked]
            found = Prediction(
                str(path), best[0][0] if is_sure[i] else None, best[0][1], familiar[i]
            )
            found.top, found.classes = best, classifier.class_names
            yield found
    reader.report_broken()


def files_at(paths: Paths) -> list[Path]:
    given = [paths] if isinstance(paths, str | Path) else paths
    return [file for path in given for file in pictures_at(Path(path))]


def _least_sureness(classifier: ServedClassifier, share: float) -> float:
    """It depends on the model alone, so a picture has one fate in any batch."""
    if share in (0, 1):
        return np.inf if share else -np.inf
    if not (known := classifier.manifest.sureness):
        raise UserError(
            f"--reject needs to know how sure {classifier.path} is of held-out pictures. "
            "If an older release exported it, `export` its run again. Otherwise the run could hold "
            "too few out: add pictures, or with a bank take the default method."
        )
    return float(np.interp(share, np.linspace(0, 1, len(known)), known))
