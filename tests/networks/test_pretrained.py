import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

from itn_tf import UserError
from itn_tf.networks.classifier import centred
from itn_tf.networks.pretrained import load_resnet


def windows(x, size, stride, fill=0):
    """As PyTorch takes them from `[C, H, W]`."""
    padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2], constant_values=fill)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def random_resnet(image, blocks):
    """Random weights under PyTorch's names, and the features that PyTorch gives with them."""
    random, weights = np.random.default_rng(0), {}

    def conv_bn(x, conv, bn, width, size, stride):
        kernel = random.standard_normal((width, len(x), size, size), "f") / (size * len(x) ** 0.5)
        vectors = random.uniform(
            [[0.5], [-0.2], [-0.2], [0.5]], [[1], [0.2], [0.2], [2]], (4, width)
        )
        names = [f"{bn}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        weights.update(zip(names, vectors.astype("f"), strict=True))
        weights.update({f"{conv}.weight": kernel, f"{bn}.num_batches_tracked": np.ones(1, int)})
        gamma, beta, mean, variance = vectors[..., None, None]
        y = np.tensordot(kernel, windows(x, size, stride), ([1, 2, 3], [0, 3, 4]))
        return gamma * (y - mean) / np.sqrt(variance + 1e-5) + beta

    x = ((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    x = windows(conv_bn(x, "conv1", "bn1", 64, 7, 2).clip(0), 3, 2, -np.inf).max((3, 4))
    for stage, count in enumerate(blocks):
        for block in range(count):
            name, width = f"layer{stage + 1}.{block}", 64 << stage
            stride = 2 if stage and not block else 1
            y = conv_bn(x, f"{name}.conv1", f"{name}.bn1", width, 3, stride).clip(0)
            if stride == 2:
                x = conv_bn(x, f"{name}.downsample.0", f"{name}.downsample.1", width, 1, 2)
            x = (x + conv_bn(y, f"{name}.conv2", f"{name}.bn2", width, 3, 1)).clip(0)
    return weights, x.mean((1, 2))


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
