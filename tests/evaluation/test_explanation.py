import json
import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import itn_tf
from itn_tf import UserError
from itn_tf.backbones.catalog import make_backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.backbones.joined import join
from itn_tf.data.labelled import Labelled
from itn_tf.evaluation.heat_maps import HeatMaps, peak
from itn_tf.evaluation.queueing import covering
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.critic import unit
from itn_tf.heads.layer import Member
from itn_tf.heads.logistic import fit_logistic
from itn_tf.heads.patch import fit_patch
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.runs.seeds import seeded_weights
from tests.helpers import photo, random_dinov2

SIDE, MARK = 56, 14


def marked(count, seed):
    """Dim pictures, of which every other one has a red square; and the squares' centres."""
    images = np.stack(
        [np.asarray(photo(100 * seed + i, SIDE, SIDE)) // 8 + 90 for i in range(count)]
    )
    corners = np.random.default_rng(seed).integers(0, SIDE // MARK, (count, 2)) * MARK
    for image, (left, top) in zip(images[1::2], corners[1::2], strict=True):
        image[top : top + MARK, left : left + MARK] = 255, 0, 0
    return Labelled(images, np.arange(count) % 2, ("plain", "marked")), corners + MARK / 2


@pytest.mark.parametrize(
    ("network", "head"),
    [("bcnn", None), ("resnet32", fit_logistic), ("dinov2", None), ("dinov2", fit_patch)],
)
def test_the_peak_is_on_a_planted_mark(network, head, tmp_path):
    # Random attention and positions would drown what a trained network keeps in each patch.
    weights = random_dinov2(np.zeros((SIDE, SIDE, 3)), 64)[0]
    save_file(
        {k: v / 20 if "lambda" in k or "position" in k else v for k, v in weights.items()},
        tmp_path / "w",
    )
    with seeded_weights(0):
        backbone = make_backbone(network.replace("dinov2", str(tmp_path / "w")), (SIDE, SIDE, 3))
    backbone, (train, _), (test, centres) = (
        join(backbone.image_shape, [backbone]),
        marked(60, 1),
        marked(16, 2),
    )
    seen = Embedder(backbone, ["embeddings", *["0.tokens"] * (head is fit_patch)])(train.images)
    tokens = {"tokens": seen["0.tokens"][None]} if head is fit_patch else {}
    statistics = ClassStatistics().with_pictures(train, seen["embeddings"][None], **tokens)
    heads = [Member(head(statistics, *[0.1] * len(tokens)), 1, [0])] if head else []
    maps = HeatMaps(Classifier.of(backbone, statistics, "stretch", heads))(test.images[1::2])
    misses = np.abs(SIDE * np.array([peak(heat) for heat in maps]) - centres[1::2]).max(1)
    assert np.sum(misses <= MARK / 2 + 1) >= 7


def test_a_sheet_shows_the_nearest_pictures_and_names_those_that_are_gone(frozen_run, tmp_path):
    run, data, _ = frozen_run
    (folder := tmp_path / "asked").mkdir()
    for name in ("a/x.png", "b/x.png"):
        (folder / name).parent.mkdir()
        shutil.copy(data / "train/7/4.png", folder / name)
    first, second = itn_tf.explain_images(run, folder, tmp_path / "why")
    assert first["sheet"] != second["sheet"] and first["label"] == "7"
    assert first["nearest"][0]["name"] == str(data / "train/7/4.png")
    assert first["nearest"][0]["similarity"] == pytest.approx(1, abs=0.02)
    before = np.asarray(Image.open(tmp_path / "why" / first["sheet"]))
    moved = data.rename(tmp_path / "moved")
    try:
        itn_tf.explain_images(run, folder / "a", tmp_path / "why")
    finally:
        moved.rename(data)
    after = np.asarray(Image.open(tmp_path / "why" / first["sheet"]))
    assert before[8:232, 472:696].mean() < 100 < 230 < after[8:232, 472:696].mean()
    assert json.loads((tmp_path / "why/index.json").read_text())[0]["sheet"] == first["sheet"]
    for model, out, message in [
        (run / "export/1", tmp_path / "new", "Give a run folder"),
        (run, folder / "why", "among the pictures"),
        (run, data, "other files"),
    ]:
        with pytest.raises(UserError, match=message):
            itn_tf.explain_images(model, folder, out)


@pytest.mark.parametrize("seed", range(3))
def test_the_queue_takes_one_of_each_unsure_kind(seed):
    random, kinds = np.random.default_rng(seed), np.arange(100) % 5
    centres = random.normal(size=(5, 50))
    points, doubts = (
        unit(centres[kinds] + random.normal(0, 0.2, (100, 50))),
        np.r_[1, 0.9, 0.8, 0.01, 1],
    )
    chosen = covering(points, doubts[kinds], unit(centres[4:]), 3)
    assert sorted(kinds[chosen]) == [0, 1, 2]  # The fourth kind is sure, and the fifth is known.


def test_the_queue_skips_pictures_that_the_run_has_and_repeats(frozen_run):
    run, data, _ = frozen_run
    found = list(itn_tf.queue_images(run, [data, data / "test"], 1000))
    assert sorted(found) == sorted((data / "test").rglob("*.png"))
