"""`kill -9` at random moments. `KILLS=20 pytest` on this file makes the long check."""

import multiprocessing
import os
import shutil
import time

import numpy as np

import itn_tf
from itn_tf.serving.formats import ServedClassifier
from itn_tf.serving.versions import versions
from tests.helpers import checkpoint_always

KILLS = int(os.environ.get("KILLS", 2))
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["itn_tf.training.job", "itn_tf.fewshot.building"])


def attempt(name, flags, seconds=None):
    """Whether the work ended before it was killed."""
    process = PROCESSES.Process(target=checkpoint_always, args=(name, flags))
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return process.exitcode == 0


def killed_again_and_again(name, flags, folder, result):
    attempt("UserError", {})  # Starts the server, which is not to be timed.
    started = time.monotonic()
    assert attempt(name, flags | {"out": folder / "whole"})
    seconds, expected = time.monotonic() - started, result(folder / "whole")
    flags, kills, random = flags | {"out": folder / "broken"}, 0, np.random.default_rng(0)
    while kills <= KILLS:
        if attempt(name, flags, seconds * random.uniform(0.15, 1) if kills < KILLS else None):
            np.testing.assert_equal(result(folder / "broken"), expected)
            assert not list((folder / "broken").rglob(".partial-*"))
            shutil.rmtree(folder / "broken")
            kills += kills == KILLS
        else:
            kills += 1


def answers(model):
    served = ServedClassifier(model)
    images = np.random.default_rng(0).integers(0, 256, (4, *served.image_shape), np.uint8)
    return served.answers(images)


def test_train(small_npz, tmp_path):
    flags = {"data": small_npz, "per_class": 10, "steps": 80, "batch_size": 8, "chains": 2}
    flags |= {"warp": "affine", "test_data": small_npz}
    killed_again_and_again("train_classifier", flags, tmp_path, answers)


def test_bank(small_npz, tmp_path):
    def result(folder):
        bank = itn_tf.Bank(folder)
        return bank.names, bank.affines, bank.heads, bank.unmoved.means

    flags = {"template": "random:bcnn", "data": small_npz, "per_class": 30, "steps": 10}
    killed_again_and_again("build_bank", flags, tmp_path, result)


def test_export(trained_run, tmp_path):
    def result(base):
        # A kill just after the rename leaves a version that is whole, and the next adds another.
        *earlier, last = map(answers, versions(base))
        np.testing.assert_equal(earlier, [last] * len(earlier))
        return last

    killed_again_and_again("export_model", {"model": trained_run}, tmp_path, result)
