"""The scale of 16-bit pictures belongs to the run, and to all that is made from it."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import itn_tf


def thermal(root, digits, split, classes, count, gain=0.5):
    for digit in classes:
        (root / str(digit)).mkdir(parents=True)
        for i, x in enumerate(digits[f"x_{split}"][digits[f"y_{split}"] == digit][:count]):
            values = (7200 + gain * x[::2, ::2, 0]).astype(np.uint16)
            Image.fromarray(values).save(root / str(digit) / f"{i}.png")
    return root


@pytest.fixture(scope="module")
def run(tmp_path_factory, digits):
    root = tmp_path_factory.mktemp("thermal")
    data = thermal(root / "data", digits, "train", (0, 1), 20)
    itn_tf.train_classifier(data=data, out=root / "run", steps=30, method="plain")
    return root / "run"


def test_a_dimmer_picture_has_one_answer_in_every_interface(run, digits, tmp_path):
    paths = sorted(thermal(tmp_path / "dim", digits, "test", (0, 1), 5, 0.25).rglob("*.png"))
    scaled = np.stack([2 * (np.asarray(Image.open(path)) - 7200) for path in paths])
    expected = itn_tf.load_classifier(run).probabilities(scaled[..., None].astype(np.uint8))
    assert np.ptp(expected[:, 0]) > 0.1
    export = itn_tf.export_model(run, tmp_path / "base")
    served = tf.saved_model.load(str(export)).signatures["serving_default"]
    found = served(image_bytes=tf.constant([path.read_bytes() for path in paths]))
    np.testing.assert_allclose(found["probabilities"], expected, atol=1e-3)
    predicted = [own.probability for own in itn_tf.predict_images(export, paths)]
    np.testing.assert_allclose(predicted, expected.max(1), atol=1e-3)
    still = {"draws": 1, "warp": "none", "warped_images": 2}
    metrics = itn_tf.evaluate_model(model=run, data=tmp_path / "dim", out=tmp_path / "e", **still)
    assert metrics["data"]["levels"] == [7200, 7327]


def test_banks_and_adapted_runs_keep_it(run, digits, tmp_path):
    others = thermal(tmp_path / "others", digits, "train", (2, 3), 6, 0.25)
    new = thermal(tmp_path / "new", digits, "train", (4, 5), 3, 0.25)
    bank = itn_tf.build_bank(template=run, data=others, out=tmp_path / "bank", steps=1)
    assert bank.levels == (7200, 7327)
    for name, start in (("model", run), ("bank", bank.folder)):
        out = tmp_path / f"from {name}"
        metrics = itn_tf.adapt_classifier(support=new, out=out, **{name: start})
        assert itn_tf.load_classifier(out).levels == (7200, 7327)
        assert metrics["data"]["splits"]["support"]["classes"] == {"4": 3, "5": 3}
