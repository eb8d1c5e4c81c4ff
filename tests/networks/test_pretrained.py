import numpy as np
import pytest
from safetensors.numpy import save_file

from itn_tf import UserError
from itn_tf.data.pixels import centred
from itn_tf.networks.pretrained import load_resnet
from tests.helpers import random_resnet


@pytest.mark.parametrize("blocks", [(2, 2, 2, 2), (3, 4, 6, 3)])
def test_ported_weights_compute_what_pytorch_would(tmp_path, blocks):
    image = np.random.default_rng(1).integers(0, 256, (40, 51, 3), np.uint8)
    weights, expected = random_resnet(image, blocks)
    save_file(weights, tmp_path / "w")
    actual = load_resnet(tmp_path / "w", image.shape)(centred(image[None]))[0]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert expected.std() > 0.1

    save_file(weights | {"layer1.0.se.fc1.weight": np.zeros(1, "f")}, tmp_path / "other")
    with pytest.raises(UserError, match="plain ResNet"):
        load_resnet(tmp_path / "other", image.shape)


def test_a_pickle_is_refused(tmp_path):
    (tmp_path / "w.pth").write_bytes(b"\x80\x04N.")
    with pytest.raises(UserError, match="safetensors"):
        load_resnet(tmp_path / "w.pth", (32, 32, 3))
