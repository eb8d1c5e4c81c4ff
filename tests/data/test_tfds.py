import os
import socket
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tensorflow_datasets as tfds

from itn_tf import UserError
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from tests.helpers import command

HEADLINE = f"--flagfile={Path(__file__).parents[2] / 'configs' / 'svhn.flags'}"


def test_svhn_prepared_on_disk_by_its_own_builder(tmp_path, monkeypatch):
    random, files, images = np.random.default_rng(0), {}, {}
    for split in ("train", "test", "extra"):
        images[split] = random.integers(0, 256, (20, 32, 32, 3), np.uint8)
        images[split][:, 0, 0, 0] = np.arange(20) % 10
        labels = np.array([10, *range(1, 10)] * 2, np.uint8)[:, None]
        files[split] = tmp_path / f"{split}.mat"
        scipy.io.savemat(files[split], {"X": images[split].transpose(1, 2, 3, 0), "y": labels})
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(tfds.download.DownloadManager, "download", lambda *_: files)
    tfds.builder("svhn_cropped", data_dir=tmp_path / "tfds").download_and_prepare()

    data = load_dataset(DataSettings(data="tfds:svhn_cropped"), seed=0)
    for split in ("train", "test"):
        part = getattr(data, split)
        assert {x.tobytes() for x in part.images} == {x.tobytes() for x in images[split]}
        assert [int(part.class_names[i]) for i in part.labels] == list(part.images[:, 0, 0, 0])
    result = command(
        "train", HEADLINE, "--steps=2", "--batch_size=8", "--chains=4", f"--out={tmp_path / 'run'}"
    )
    assert result.returncode == 0, result.stderr
    assert "on 20 images" in result.stdout


def test_with_no_network_the_headline_command_says_how_to_give_a_local_copy(tmp_path):
    with socket.socket() as closed:  # Bound but not listening: every request is refused here.
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        environment |= {"http_proxy": proxy, "https_proxy": proxy, "TFDS_DATA_DIR": str(tmp_path)}
        result = command("train", HEADLINE, f"--out={tmp_path / 'run'}", env=environment)
    assert result.returncode == 2
    assert "does not answer" in result.stderr and "--data=PATH" in result.stderr
    assert "Traceback" not in result.stderr and not (tmp_path / "run").exists()


def test_an_unknown_name_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    with pytest.raises(UserError, match="no data set svhn_croped"):
        load_dataset(DataSettings(data="tfds:svhn_croped"), seed=0)
