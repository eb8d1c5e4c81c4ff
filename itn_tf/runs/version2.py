"""What runs before format version 3 do not hold in their statistics."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.files import read_json
from itn_tf.heads.frequencies import class_frequencies
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.runs.folder import METRICS

MODEL = "model.keras"
_FEWEST_HELD_OUT = 5  # With fewer, they added stand-ins.


def upgraded(statistics: ClassStatistics, run: Path, identity: dict[str, Any]) -> ClassStatistics:
    metrics, names = read_json(run / METRICS), statistics.class_names
    frequencies = np.ones(len(names))
    if "class_frequencies" in identity and names == tuple(counts := _training_counts(metrics)):
        sizes = np.array([*counts.values()])
        frequencies = class_frequencies(identity["class_frequencies"], names, sizes)
    is_short = metrics.get("validation_images", 0) < _FEWEST_HELD_OUT
    is_stand_in = (statistics.rows["weight"] == 0) & is_short
    return replace(statistics, frequencies=frequencies, columns={"is_stand_in": is_stand_in})


def _training_counts(metrics: dict[str, Any]) -> dict[str, int]:
    return dict(metrics["data"]["splits"]["train"]["classes"])
