import contextlib
import os
import tempfile

# The tests need no weights, and must not find any.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.path.join(tempfile.gettempdir(), "no-hub")}  # noqa: PTH118
# Each core has a process of tests, so further threads would only wait for each other.
os.environ |= dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), "1"
)

from itn_tf.cli import import_tensorflow_quietly

import_tensorflow_quietly()

import numpy as np  # noqa: E402
import pytest  # noqa: E402
import tensorflow as tf  # noqa: E402
from safetensors.numpy import save_file  # noqa: E402

import itn_tf  # noqa: E402
from itn_tf.data.sources import SAMPLE  # noqa: E402
from tests.helpers import random_dinov2, write_digits  # noqa: E402

tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
del os.environ["TF_CPP_MIN_LOG_LEVEL"]  # Commands under test must be quiet by themselves.


@pytest.fixture(scope="session")
def digits():
    """The embedded sample's arrays."""
    return dict(np.load(SAMPLE))


@pytest.fixture(scope="session")
def small_npz(tmp_path_factory, digits):
    """Digits at 14×12 pixels."""
    path = tmp_path_factory.mktemp("data") / "small.npz"
    np.savez(path, **{k: v[:, ::2, 2:26:2] if k[0] == "x" else v for k, v in digits.items()})
    return path


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "digits"
    itn_tf.train_classifier(data="sample", out=run, steps=200)
    return run


@pytest.fixture(scope="session")
def bank(trained_run, digits, tmp_path_factory):
    """The digits 0 to 5, on a template that knows all ten."""
    folder = tmp_path_factory.mktemp("bank")
    rows = digits["y_train"] < 6
    np.savez(folder / "d.npz", x_train=digits["x_train"][rows], y_train=digits["y_train"][rows])
    flags = {"template": trained_run, "data": folder / "d.npz", "per_class": 32}
    return itn_tf.build_bank(out=folder / "bank", **flags)


@pytest.fixture(scope="session")
def frozen_run(digits, tmp_path_factory):
    """A run on a tiny random transformer, its folder of three digits, and its flags."""
    folder = tmp_path_factory.mktemp("frozen")
    save_file(random_dinov2(np.zeros((28, 28, 3)))[0], folder / "w.safetensors")
    for split, count in {"train": 20, "test": 30}.items():
        write_digits(folder / "data" / split, digits, split, dict.fromkeys((0, 1, 7), count))
    flags = {"backbone": folder / "w.safetensors", "train_layers": "none", "image_size": "28"}
    flags |= {"warp": "none", "bfloat16": False}
    with contextlib.chdir(folder):  # It must find its pictures again from anywhere.
        itn_tf.train_classifier(data="data", out="run", **flags)
    return folder / "run", folder / "data", flags


def pytest_collection_modifyitems(items):
    """Files with the longest tests go first, so that the processes end together."""
    slow = "test_workers", "test_docs", "test_tuning", "test_runs", "test_kills", "test_photographs"
    items.sort(key=lambda item: item.path.stem not in slow)
