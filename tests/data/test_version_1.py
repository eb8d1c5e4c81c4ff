import json
import tarfile

import numpy as np
from PIL import Image

from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from tests.helpers import ROOT


def test_only_version_1_crops_photographs(tmp_path):
    (tmp_path / "a").mkdir()
    Image.fromarray(np.repeat(np.uint8([[0, 99, 200]]), 100, 1).repeat(100, 0)).save(
        tmp_path / "a/0.png"
    )
    for version, edge in ((1, 99), (2, 0)):
        data = load_dataset(DataSettings(data=tmp_path, image_size="100"), 0, version=version)
        assert data.train.images[0][0, 0, 0] == edge


def test_version_1_gives_the_splits_that_a_stored_run_was_started_with(tmp_path):
    with tarfile.open(ROOT / "tests/released/v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored = json.loads((tmp_path / "unfinished/run.json").read_text())["identity"]
    data = load_dataset(DataSettings(data=tmp_path / "pictures/old"), stored["seed"], version=1)
    for name, split in data.splits().items():
        assert split.digest() == stored[f"{name} images"]
