import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

from itn_tf import UserError
from itn_tf.backbones.catalog import make_backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.data.pixels import centred
from tests.helpers import random_dinov2, random_resnet


@pytest.mark.parametrize(
    ("blocks", "bottleneck"), [((2, 2, 2, 2), False), ((3, 4, 6, 3), False), ((3, 4, 6, 3), True)]
)
def test_ported_weights_compute_what_pytorch_would(tmp_path, blocks, bottleneck):
    image = np.random.default_rng(1).integers(0, 256, (40, 51, 3), np.uint8)
    weights, expected = random_resnet(image, blocks, bottleneck)
    save_file(weights, tmp_path / "w")
    actual = make_backbone(str(tmp_path / "w"), image.shape)(centred(image[None]))[0]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert expected.std() > 0.1

    save_file(weights | {"layer1.0.se.fc1.weight": np.zeros(1, "f")}, tmp_path / "other")
    with pytest.raises(UserError, match="plain ResNet"):
        make_backbone(str(tmp_path / "other"), image.shape)


def test_a_pickle_is_refused(tmp_path):
    (tmp_path / "w.pth").write_bytes(b"\x80\x04N.")
    with pytest.raises(UserError, match="safetensors"):
        make_backbone(str(tmp_path / "w.pth"), (32, 32, 3))


def test_the_vision_transformer_computes_what_transformers_would(tmp_path):
    image = np.random.default_rng(1).integers(0, 256, (42, 42, 3), np.uint8)
    weights, expected = random_dinov2(image)
    save_file(weights, tmp_path / "w")
    backbone = make_backbone(str(tmp_path / "w"), image.shape)
    backbone.save(tmp_path / "b.keras")
    reloaded = keras.saving.load_model(tmp_path / "b.keras")
    body = reloaded.body(["features", "embeddings", "tokens"])
    found = keras.tree.map_structure(np.asarray, body(centred(np.stack([0 * image, image]))))
    gamma, beta = weights["layernorm.weight"], weights["layernorm.bias"]
    np.testing.assert_allclose(found["features"][1], expected[0], atol=1e-4)
    np.testing.assert_allclose(
        found["tokens"][1].reshape(9, -1) * gamma + beta, expected[1:], atol=1e-4
    )
    embed, affine = Embedder(reloaded), reloaded.affine()
    for own in (embed(image[None]), embed(image[None], affine)):
        np.testing.assert_allclose(own["embeddings"][0], found["embeddings"][1], atol=1e-4)
    moved = embed(image[None], affine + 0.1)["features"]
    np.testing.assert_allclose(moved, reloaded.copy(affine + 0.1)(centred(image[None])), atol=1e-4)
    last = found["embeddings"][1].reshape(-1, 3, 128)[-1] * gamma + beta
    np.testing.assert_allclose(last, [expected[0], expected[1:].mean(0), expected[5]], atol=1e-4)
    with pytest.raises(UserError, match="multiples of 14"):
        make_backbone(str(tmp_path / "w"), (42, 40, 3))


def test_positions_are_resized_as_pytorch_does(tmp_path):
    weights, _ = random_dinov2(np.zeros((42, 42, 3)))
    weights["embeddings.position_embeddings"][0, 1:, 0] = np.tile([0, 1, 0], 3)
    save_file(weights, tmp_path / "w")
    positions = make_backbone(str(tmp_path / "w"), (28, 84, 3)).get_layer("tokens").positions
    # The cubic of a = −0.75 is −0.1055 at a distance of 1.25, 0.2617 at 0.75 and 0.8789 at 0.25.
    half = [-0.10547, 0.26172, 0.87891]
    np.testing.assert_allclose(positions[1:, 0], [*half, *half[::-1]] * 2, atol=1e-4)
