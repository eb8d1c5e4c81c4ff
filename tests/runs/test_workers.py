"""Real processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from itn_tf import Bank, UserError, build_bank, load_classifier
from itn_tf.files import read_arrays
from itn_tf.runs.checkpoint import CHECKPOINT
from itn_tf.runs.cluster import make_strategy
from tests.helpers import command_line

# Trains as the command does, and leaves this worker's weights and one step's warps to compare.
WORKER = """
import sys, numpy as np, tensorflow as tf
from itn_tf.training import descent, job
from itn_tf.runs import loop, replicas

data, out, record, stop = sys.argv[1:]
loop.CHECKPOINT_SECONDS, fit, rows = 0, job.descend, descent.batch_rows

def stalling(count, size, seed, step):
    if step == int(stop):
        print("stalled", flush=True)
        sys.stdin.read()
    return rows(count, size, seed, step)

def recording(*arguments):
    model, progress = fit(*arguments)
    images = tf.random.stateless_uniform((2, 14, 12, 1), (0, 0))
    warp = lambda: model.transform(images, replicas.step_seed(0, tf.constant(0)))[0]
    warped = tf.function(lambda: model.distribute_strategy.run(warp))()
    np.savez(record, *model.get_weights(), warped=warped)
    return model, progress

job.descend, descent.batch_rows = recording, stalling
job.train_classifier(
    data=data, out=out, strategy="mirrored", per_class=10, steps=14, batch_size=8, chains=2,
    negatives_every=3, warp="affine",
)
"""


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [own.getsockname()[1] for own in sockets]


def cluster():
    workers = [f"127.0.0.1:{port}" for port in free_ports(2)]
    tasks = [
        {"cluster": {"worker": workers}, "task": {"type": "worker", "index": i}} for i in (0, 1)
    ]
    return [{"TF_CONFIG": json.dumps(task)} for task in tasks]


@contextmanager
def started(lines, environments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen(line, env=os.environ | own, **pipes)
        for line, own in zip(lines, environments, strict=True)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def finished(lines, environments):
    with started(lines, environments) as processes:
        outputs = [process.communicate(timeout=240)[0] for process in processes]
        assert [process.returncode for process in processes] == [0] * len(lines)
    return outputs


def test_two_workers_warp_differently_agree_on_weights_and_resume(small_npz, tmp_path):
    def lines(name, stop=-1):
        # The second worker has a disk of its own.
        outs = [tmp_path / f"{name}{i}" for i in (0, 1)]
        return [[sys.executable, "-c", WORKER, small_npz, o, f"{o}.npz", str(stop)] for o in outs]

    finished(lines("whole"), cluster())
    with started(lines("broken", stop=8), cluster()) as processes:
        assert processes[0].stdout.readline() == "stalled\n"
    assert json.loads(str(read_arrays(tmp_path / "broken0" / CHECKPOINT)["progress"]))["step"] == 8
    finished(lines("broken", stop=2), cluster())  # It would stall if it began again.

    chief, other, resumed = (
        read_arrays(tmp_path / f"{n}.npz") for n in ("whole0", "whole1", "broken1")
    )
    assert np.abs(chief.pop("warped") - other.pop("warped")).mean() > 0.05
    del resumed["warped"]
    np.testing.assert_equal(other, chief)
    np.testing.assert_equal(resumed, chief)
    assert not (tmp_path / "whole1").exists()
    assert len(load_classifier(tmp_path / "broken0").class_names) == 10


def test_two_workers_build_the_bank_that_one_would(small_npz, tmp_path):
    flags = {"template": "random:bcnn", "data": small_npz, "classes": 3, "per_class": 8}
    given = ["--strategy=multi_worker", *(f"--{k}={v}" for k, v in flags.items())]
    finished([command_line("bank", *given, f"--out={tmp_path / n}") for n in "ab"], cluster())
    alone = build_bank(out=tmp_path / "alone", **flags)
    np.testing.assert_allclose(Bank(tmp_path / "a").affines, alone.affines, atol=1e-4)
    assert not (tmp_path / "b").exists()


def test_two_tuners_share_the_trials_of_one_chief(small_npz, tmp_path):
    flags = [f"--data={small_npz}", "--method=plain", "--steps=150", "--batch_size=8"]
    flags += ["--max_trials=6", "--tuner=random", "--search=learning_rate:1e-4:1e-2"]
    oracle = {"KERASTUNER_ORACLE_IP": "127.0.0.1", "KERASTUNER_ORACLE_PORT": str(*free_ports(1))}
    names = ("chief", "tuner0", "tuner1")
    outputs = finished(
        [command_line("tune", *flags, f"--out={tmp_path / name}") for name in names],
        [oracle | {"KERASTUNER_TUNER_ID": name} for name in names],
    )
    trials = json.loads((tmp_path / "chief" / "metrics.json").read_text())["trials"]
    shares = [len(list((tmp_path / name).glob("trials/*.json"))) for name in names]
    assert len(trials) == sum(shares) == 6 and shares[0] == 0 < min(shares[1:])
    best = f"--learning_rate={trials[0]['flags']['learning_rate']}\n"
    assert best in (tmp_path / "chief" / "best.flags").read_text() and outputs[1:] == ["", ""]


def test_workers_need_a_cluster(monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    with pytest.raises(UserError, match="needs TF_CONFIG"):
        make_strategy("multi_worker")
