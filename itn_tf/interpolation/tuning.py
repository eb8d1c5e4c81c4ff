"""Searches the flags of `adapt` on episodes among classes that a bank has not seen."""

from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.interpolation.comparing import Comparison
from itn_tf.interpolation.methods import parse_method
from itn_tf.interpolation.settings import BankTuneSettings, EpisodeSettings, LearnSettings
from itn_tf.runs.search import TUNING, search


def tune_adaptation(**flags: Any) -> list[dict[str, Any]]:
    """Does what `python -m itn_tf.tune --bank` does, with its flags as keywords.

    Returns:
        The trials as in `OUT/metrics.json`, best first.
    """
    settings = BankTuneSettings.create(**flags)
    folder, method = Path(settings.out).expanduser(), parse_method(settings.method)
    TUNING.refuse_foreign(folder)
    shared = {field.name for field in EpisodeSettings.declared()}
    own = {name: value for name, value in settings.flat().items() if name in shared}
    own["measure_on"] = "validation" if settings.validation_classes else "test"
    comparison = Comparison(EpisodeSettings.create(**own), folder)

    def learning(chosen: dict[str, Any]) -> LearnSettings:
        return LearnSettings.create(**settings.learning.flat() | chosen)

    def trial(chosen: dict[str, Any], budget: float, _: Path) -> float:
        count = max(1, round(budget * settings.episodes))
        found = comparison.outcomes(method, settings.shots, count, learning(chosen))
        return 1 - float(np.mean([outcome.correct.mean() for outcome in found if outcome]))

    def flagfile(chosen: dict[str, Any]) -> str:
        bank = Path(settings.bank).expanduser().absolute()
        return f"--bank={bank}\n--method={settings.method}\n{learning(chosen).flagfile()}"

    identity = comparison.identity | settings.flat(locations=False)
    return search(settings, settings.ranges(), trial, flagfile, folder, identity)
