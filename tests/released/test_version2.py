"""Runs of format version 2 go on working. write_v2.py made the archive."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import itn_tf
from itn_tf.runs.run import load_statistics
from tests.helpers import write_digits


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("v2")
    with tarfile.open(Path(__file__).with_name("v2.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("run", ["run", "grown"])
def test_a_run_answers_as_it_did(stored, run, digits):
    found = itn_tf.load_classifier(stored / run)(digits["x_test"][:30])
    np.testing.assert_allclose(found, np.load(stored / "expected.npz")[run], atol=1e-4)


def test_a_run_is_edited_and_keeps_its_frequencies_and_its_patch_heads(stored, digits, tmp_path):
    support = write_digits(tmp_path / "support", digits, "train", {0: 20, 4: 10})
    flags = {"model": stored / "run", "support": support, "rename": "7:seven"}
    metrics = itn_tf.adapt_classifier(out=tmp_path / "run", **flags)
    assert metrics["edits"]["known"] > 5 and "no held-out answers" in metrics["warnings"][-1]
    np.testing.assert_allclose(load_statistics(tmp_path / "run").frequencies, [0.6, 0.6, 1.8, 1])
    classifier, rows = (
        itn_tf.load_classifier(tmp_path / "run"),
        np.isin(digits["y_test"], (0, 1, 7)),
    )
    assert classifier.class_names == ("0", "1", "seven", "4") and classifier.head.edits().kept == 2
    found = np.array([0, 1, 7, 4])[classifier.probabilities(digits["x_test"][rows]).argmax(1)]
    assert np.mean(found == digits["y_test"][rows]) > 0.7
