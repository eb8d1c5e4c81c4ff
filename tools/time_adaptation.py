"""Times interpolation: ComBN's step against the number of components, and adaptation against Full.

python tools/time_adaptation.py BANK SUPPORT_FOLDER

Run it on an idle machine. Each ComBN is measured in a process of its own, for its peak memory.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import keras
import numpy as np

import itn_tf
from itn_tf.data.sources import read_source
from itn_tf.interpolation.learning import Learner
from itn_tf.interpolation.methods import parse_method
from itn_tf.interpolation.pictures import Pictures, Support
from itn_tf.interpolation.settings import LearnSettings


def seconds(work: Callable[[], object], repeats: int, warm_up: int = 1) -> np.ndarray:
    """The shortest, median and longest time."""
    times = []
    for _ in range(warm_up + repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return np.percentile(times[warm_up:], [0, 50, 100])


def show(name: str, times: np.ndarray) -> None:
    print(f"{name}: {times[1]:.3f} s ({times[0]:.3f} to {times[2]:.3f})", flush=True)


def combn_step(folder: str, components: int) -> tuple[np.ndarray, float]:
    """The time of a step on 64 images, and the process's peak memory in MB."""
    bank = itn_tf.Bank(folder)
    table = bank.affines[np.arange(components) % len(bank.affines)]
    model = keras.Sequential(
        [itn_tf.interpolate_network(bank.template, table), keras.layers.Dense(2)]
    )
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    images = np.random.default_rng(0).uniform(-1, 1, (64, *bank.template.input_shape[1:]))
    times = seconds(lambda: model.train_on_batch(images, np.arange(64) % 2), 30, warm_up=3)
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(folder: str, support_folder: str) -> None:
    for components in (3, 200):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            times, memory = pool.submit(combn_step, folder, components).result()
        show(f"ComBN step, {components} components, {memory:.0f} MB", times)

    bank = itn_tf.Bank(folder)
    data = read_source(support_folder, lambda _: bank.network.image_shape)["train"]
    support = Support(np.arange(len(data)), data.labels, against_rest=False)
    learner = Learner(Pictures(bank, data.images))

    def adapt(method: str) -> None:
        learner.pictures = Pictures(bank, data.images)  # Nothing is remembered of the pictures.
        learner.learn(parse_method(method), [support], LearnSettings())

    for method in ("default", "combn", "full"):
        show(f"{method}, {len(data)} pictures", seconds(lambda m=method: adapt(m), 5))  # type: ignore[misc]

    def command() -> None:
        with tempfile.TemporaryDirectory() as out:
            flags = [f"--bank={folder}", f"--support={support_folder}", f"--out={out}"]
            subprocess.run(
                [sys.executable, "-m", "itn_tf.adapt", *flags], check=True, capture_output=True
            )

    show("The adapt command", seconds(command, 3, warm_up=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
