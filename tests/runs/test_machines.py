"""What differs between machines: GPUs, Windows, the hub, and a chief that is gone."""

import errno
import json
import os
import socket
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

import itn_tf
from itn_tf import UserError, files
from itn_tf.backbones import hub
from itn_tf.backbones.catalog import make_backbone
from itn_tf.runs import devices, search
from itn_tf.warps.cpab import flow
from tests.helpers import random_dinov2


def test_a_gpu_that_cannot_be_used_is_mentioned(tmp_path, monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_DRIVERS", [tmp_path / "driver"])
    assert devices.describe_device("single") == "Device: CPU"
    (tmp_path / "driver").touch()
    assert "[gpu]" in devices.describe_device("single")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert devices.describe_device("single") == "Device: CPU"


def test_the_flow_for_a_gpu_has_the_same_values_and_gradients(monkeypatch):
    random, found = np.random.default_rng(0), []
    fields, points = tf.constant(random.normal(0, 0.3, (2, 16, 2, 3))), random.random((2, 2, 5, 7))
    for gpus in ([], ["GPU"]):
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda _, gpus=gpus: gpus)
        with tf.GradientTape() as tape:
            tape.watch(fields)
            x, y = flow(fields, *tf.unstack(points), 2, 3)
            product = x * y
        found.append(np.r_[np.ravel(product), np.ravel(tape.gradient(product, fields))])
    np.testing.assert_allclose(*found, atol=1e-9)


def test_on_windows_tensorflow_is_given_only_ascii_paths(small_npz, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_IS_WINDOWS", True)
    paths, run = [], tmp_path / "Jürgen" / "run"
    calls = [(tf.saved_model, "save", 1), (tf.saved_model, "load", 0), (tf.io, "TFRecordWriter", 0)]
    for owner, name, place in [
        *calls,
        (tf.train, "load_checkpoint", 0),
        (tf.summary, "create_file_writer", 0),
    ]:

        def spy(*arguments, real=getattr(owner, name), place=place):  # noqa: B008
            paths.append(arguments[place])
            return real(*arguments)

        monkeypatch.setattr(owner, name, spy)
    itn_tf.train_classifier(data=small_npz, out=run, steps=2, method="plain", per_class=2)
    assert (itn_tf.export_model(run, run.parent / "base") / "saved_model.pb").exists()
    assert len(paths) == 7 and all(map(str.isascii, paths)) and any((run / "logs").iterdir())


def test_the_hub_is_asked_for_a_pinned_commit_and_a_full_disk_is_no_fault_of_its(monkeypatch):
    asked = []

    def download(name, file, revision=None):
        asked.append((file, revision))
        raise RuntimeError(f"IO error: {os.strerror(errno.ENOSPC)}")

    found = SimpleNamespace(size=1)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: found)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for name in ("timm/resnet34.tv_in1k", "timm/other"):
        with pytest.raises(RuntimeError):
            hub.find_weights(name)
    assert len(asked[0][1]) == 40 and asked[1] == ("config.json", None)


def test_the_colours_of_a_timm_config_are_used(tmp_path):
    save_file(random_dinov2(np.zeros((28, 28, 3)), 64, 1)[0], tmp_path / "w")
    config = {"pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    layer = make_backbone(str(tmp_path / "w"), (28, 28, 3)).get_layer("colours")
    np.testing.assert_allclose(layer(np.ones((1, 1, 1, 3), "f")), 2, rtol=1e-5)


def test_a_tuner_does_not_wait_for_a_chief_that_has_finished(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_CHIEF_SECONDS", 1)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("KERASTUNER_ORACLE_IP", "127.0.0.1")
        monkeypatch.setenv("KERASTUNER_ORACLE_PORT", str(unused.getsockname()[1]))
        (tmp_path / "metrics.json").write_text('{"trials": [1, 2]}')
        assert not search._chief_answers(tmp_path / "metrics.json", 2)
        with pytest.raises(UserError, match="No chief"):
            search._chief_answers(tmp_path / "metrics.json", 3)
