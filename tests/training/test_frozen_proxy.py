import keras
import numpy as np
import pytest
import tensorflow as tf

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.catalog import ARCHITECTURES
from itn_tf.data.labelled import Labelled
from itn_tf.training import frozen_proxy
from itn_tf.warps.search import RangeSearch
from itn_tf.warps.settings import WarpSettings


class Pixels(Backbone):
    def readouts(self):
        return {"embeddings": self.output}


def rings(images):
    """The mean level at each distance from the centre, which no turn changes."""
    distances = np.hypot(*np.mgrid[-13.5:14, -13.5:14]).ravel()
    weights = np.exp(-np.square(distances[:, None] - np.arange(12)))
    return tf.reshape(images[..., 0], [-1, 784]) @ np.float32(weights / weights.sum(0))


def pixels(images):
    return tf.reshape(images[..., 0], [-1, 784])


@pytest.mark.parametrize(("features", "is_free"), [(rings, True), (pixels, False)])
def test_turns_are_free_only_for_a_network_that_withstands_them(
    digits, monkeypatch, features, is_free
):
    def network(_, shape):
        return Pixels(x := keras.Input(shape), keras.layers.Lambda(features)(x))

    monkeypatch.setattr(frozen_proxy, "_SIDE", 28)
    monkeypatch.setattr(frozen_proxy, "make_backbone", network)
    monkeypatch.setattr(frozen_proxy, "architecture_of", lambda _: ARCHITECTURES["bcnn"])
    kept = (0, 1) if is_free else (2, 4, 5, 7)
    rows = np.flatnonzero(np.isin(digits["y_train"], kept))[:140]
    labels = np.searchsorted(kept, digits["y_train"][rows])
    data = Labelled(digits["x_train"][rows], labels, tuple(map(str, kept)))
    search = RangeSearch(data.images, labels, WarpSettings(warp="affine"), 0)
    policy = search.for_frozen(lambda some: frozen_proxy.FrozenProxy("", data, 0, some))
    assert policy.ranges.max_rotation == 180 if is_free else policy.ranges.max_rotation <= 45
