"""Searches training flags on a validation split."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from itn_tf.data.splits import hold_out
from itn_tf.errors import UserError
from itn_tf.introspection.finishing import validation_error
from itn_tf.introspection.settings import TrainSettings, TuneSettings
from itn_tf.introspection.training import fit, identity, prepare
from itn_tf.runs.search import TUNING, search

_VALIDATION_SHARE = 0.2


def tune_classifier(**flags: Any) -> list[dict[str, Any]]:
    """Does what `python -m itn_tf.tune` does, with its flags as keywords.

    Returns:
        The trials as in `OUT/metrics.json`, best first.
    """
    settings = TuneSettings.create(**flags)
    given = settings.train.source
    TUNING.refuse_foreign(Path(settings.train.out).expanduser())
    # What `train` spares by itself is too little to compare settings on.
    source = replace(given, validation=given.validation or 0)
    base, data = prepare(replace(settings.train, source=source))
    if not len(data.validation):
        train, validation = hold_out(data.train, _VALIDATION_SHARE, base.itn.seed)
        data = data._replace(train=train, validation=validation)
    if not len(data.validation):
        raise UserError(f"{given.data} has too few images to validate on. Add some.")
    folder = Path(base.out)

    def trial(chosen: dict[str, Any], budget: float, run: Path) -> float:
        own = TrainSettings.create(**base.flat() | chosen)
        own = replace(own, steps=max(1, round(own.steps * budget)))
        return validation_error(fit(own, data, run)[0], own, data)

    def flagfile(chosen: dict[str, Any]) -> str:
        own = {"out": str(folder / "best"), "validation": given.validation}
        return TrainSettings.create(**base.flat() | chosen | own).flagfile()

    return search(settings, settings.ranges(), trial, flagfile, folder, identity(settings, data))
