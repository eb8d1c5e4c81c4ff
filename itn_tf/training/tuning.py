"""Searches training flags on a validation split."""

from pathlib import Path
from typing import Any

from itn_tf.data.inspection import announce
from itn_tf.data.splits import hold_out
from itn_tf.errors import UserError
from itn_tf.evaluation.measures import error_rate
from itn_tf.introspection.settings import DEFAULT_METHOD, NegativeSettings
from itn_tf.runs.folder import Output
from itn_tf.runs.search import TUNING, search
from itn_tf.training.descent import descend
from itn_tf.training.final_fit import fit_classifier
from itn_tf.training.preparation import identity, prepare
from itn_tf.training.settings import TuneSettings

_VALIDATION_SHARE = 0.2


def tune_classifier(**flags: Any) -> list[dict[str, Any]]:
    """Does what `python -m itn_tf.tune` does, and returns the trials, best first."""
    settings = TuneSettings.create(**flags)
    given = settings.train.source
    output = Output(
        TUNING, settings.train.out, settings.train.strategy, (given.data, given.test_data)
    )
    # To search a flag of the adversary or of the pseudo-negatives is to ask for the whole of ITN.
    flags_of_negatives = {field.name for field in NegativeSettings.declared()}
    is_asked = any(
        f in flags_of_negatives or f.startswith("adversary") for f, *_ in settings.ranges()
    )
    method = "itn" if is_asked or output.data_version == 1 else DEFAULT_METHOD
    method = settings.train.itn.method.replace("auto", method)
    # What `train` spares by itself is too little to compare settings on.
    base, data = prepare(
        settings.train.having(method=method, validation=given.validation or 0), output
    )
    if not len(data.validation):
        train, validation = hold_out(data.train, _VALIDATION_SHARE, base.itn.seed)
        data = data._replace(train=train, validation=validation)
    if not len(data.validation):
        raise UserError(f"{given.data} has too few images to validate on. Add some.")
    inspection = announce(data.splits(), data.reading)
    if base.dry_run:
        return []

    def trial(chosen: dict[str, Any], budget: float, run: Path) -> float:
        own = base.having(**chosen)
        own = own.having(steps=max(1, round(own.steps * budget)))
        model, _ = descend(own, data, run, output.cluster)
        if own.has_own_head:  # The final fit cannot change its answers.
            return error_rate(model.classifier.probabilities, data.validation)
        return fit_classifier(model, own, data).metrics["validation_error"]

    def flagfile(chosen: dict[str, Any]) -> str:
        return base.having(
            **chosen, out=output.path / "best", validation=given.validation
        ).flagfile()

    return search(
        settings,
        settings.ranges(),
        trial,
        flagfile,
        output,
        identity(settings.having(method=method), data),
        inspection,
    )
