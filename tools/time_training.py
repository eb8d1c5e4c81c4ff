"""Times a default `itn` step against an `augment` step, averaged over whole rounds.

python tools/time_training.py

Run it on an idle machine. Chains take all their Langevin steps, which is the worst case.
"""

import time
from unittest import mock

import numpy as np
import tensorflow as tf

from itn_tf.data.labelled import Labelled
from itn_tf.introspection.pool import Pool
from itn_tf.introspection.settings import NegativeSettings, TrainSettings
from itn_tf.introspection.training import build_model, prepare
from itn_tf.runs.loop import compiled_step

CASES = (("bcnn", (28, 28, 1)), ("bcnn", (64, 64, 3)), ("resnet32", (32, 32, 3)))


def step_milliseconds(method: str, backbone: str, shape: tuple[int, int, int]) -> np.ndarray:
    """The shortest, median and longest of seven rounds, for each step."""
    flags = {"method": method, "backbone": backbone, "image_size": f"{shape[0]}x{shape[1]}"}
    settings, data = prepare(TrainSettings.create(data="sample", out="-", **flags))
    images = np.repeat(data.train.images[:64], shape[2], 3)
    train = Labelled(images, data.train.labels[:64], data.train.class_names)
    step, every = (
        compiled_step(build_model(settings, train)),
        settings.itn.negatives.negatives_every,
    )
    times = []
    for _ in range(8):
        started = time.perf_counter()
        for _ in range(every):
            step((images, train.labels))
        times.append(1000 * (time.perf_counter() - started) / every)
    return np.percentile(times[1:], [0, 50, 100])


def main() -> None:
    out_of_reach = tf.fill([NegativeSettings().sized(are_large=False).chains], np.inf)
    with mock.patch.object(Pool, "targets", return_value=out_of_reach):
        for backbone, shape in CASES:
            times = {
                method: step_milliseconds(method, backbone, shape) for method in ("itn", "augment")
            }
            parts = [
                f"{name} {t[1]:.1f} ms ({t[0]:.1f} to {t[2]:.1f})" for name, t in times.items()
            ]
            print(
                backbone,
                shape,
                *parts,
                f"ratio {times['itn'][1] / times['augment'][1]:.2f}",
                sep=", ",
            )


if __name__ == "__main__":
    main()
