import json
import tarfile

from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from tests.helpers import ROOT


def test_version_1_gives_the_splits_that_a_stored_run_was_started_with(tmp_path):
    with tarfile.open(ROOT / "tests/released/v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    stored = json.loads((tmp_path / "unfinished/run.json").read_text())["identity"]
    data = load_dataset(DataSettings(data=tmp_path / "pictures/old"), stored["seed"], version=1)
    for name, split in data.splits().items():
        assert split.digest() == stored[f"{name} images"]
