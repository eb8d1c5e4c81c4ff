import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from itn_tf import ITN, train_classifier
from itn_tf.cli import parse_flags
from itn_tf.data.pixels import centred
from itn_tf.files import read_arrays
from itn_tf.introspection.negatives import Positives
from itn_tf.introspection.settings import ITNSettings
from itn_tf.runs.checkpoint import variables_of
from itn_tf.training.settings import TrainSettings
from itn_tf.warps.settings import WarpSettings
from tests.helpers import ROOT, tiny_backbone


@pytest.mark.parametrize("method", ["winn", "icn", "dcgan", "wgan_gp", "ac_gatn"])
def test_each_baseline_learns_digits_and_learns_from_its_own_images(digits, method):
    keras.utils.set_random_seed(0)
    images, labels = digits["x_train"][:1600, ::2, ::2], digits["y_train"][:1600]
    model = ITN(tiny_backbone(), 10, method=method, warp="mirror", negatives_every=2, chains=8)
    model.compile(keras.optimizers.Adam(1e-2))
    model.train_on_batch(images[:32], labels[:32])
    first = model.source.samples(8).numpy()
    logs = model.fit(images, labels, epochs=2, verbose=0).history
    assert logs["accuracy"][-1] > 0.75 and np.isfinite(list(logs.values())).all()
    samples = model.source.samples(8).numpy()
    assert np.abs(samples - first).mean() > 0.05 and samples.std(0).mean() > 0.02

    update = model.source.update(model.classifier, *positives(images))
    assert max(np.abs(gradient).max() for gradient in update.gradients[:3]) > 0
    has_gan = any(name.startswith("generator_optimizer") for name in variables_of(model))
    assert has_gan == ("gan" in method or "gatn" in method)


def test_steps_on_which_the_chains_rest_give_their_figures_in_bfloat16(small_npz, tmp_path):
    flags = {"method": "icn", "steps": 3, "per_class": 4, "warp": "none", "bfloat16": True}
    assert train_classifier(data=small_npz, out=tmp_path, **flags)["steps"] == 3


def positives(images):
    given = Positives(centred(images[:8]), tf.constant(1.0))
    return given, tf.constant(0, tf.int64), tf.constant([1, 2])


def test_the_literal_flagfile_leaves_no_setting_of_the_method_to_a_default():
    stated = re.findall(r"^--(\w+)", (ROOT / "configs/paper_literal.flags").read_text(), re.M)
    unused = {"seed", "range_margin", "inversion_delay", "negative_weight", "generator_rate"}
    unused |= {field.name for field in WarpSettings.declared()}  # Of the other families.
    assert {field.name for field in ITNSettings.declared()} - unused <= set(stated)


def test_the_papers_literal_settings_train(small_npz, tmp_path):
    flags = [f"--flagfile={ROOT}/configs/paper_literal.flags", f"--data={small_npz}"]
    flags += [f"--out={tmp_path}", "--steps=40", "--langevin_steps=2", "--per_class=20"]
    metrics = train_classifier(**parse_flags(TrainSettings, flags)[0].flat())
    assert metrics["test_error"] < 0.5 and metrics["ranges"]["max_rotation"] == 20
    # The pool's two counters, then the optimisers': 64 fresh chains on every step.
    state = read_arrays(tmp_path / "checkpoints" / "last.npz")
    assert [int(v) for v in state.values() if v.dtype.kind == "i"][:4] == [40 * 64, 40, 40, 40]
