import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from safetensors.numpy import save_file

from itn_tf import (
    UserError,
    adapt_classifier,
    build_bank,
    evaluate_model,
    load_classifier,
    predict_images,
    train_classifier,
)
from itn_tf.backbones.catalog import ARCHITECTURES, make_backbone
from itn_tf.training import preparation
from itn_tf.training.settings import RESNET, TrainSettings
from tests.helpers import photo, random_dinov2, random_resnet


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "w.safetensors"
    save_file(random_resnet(np.zeros((8, 8, 3)), (2, 2, 2, 2))[0], path)
    return path


def write_tinted(root, size):
    for label, name in enumerate(("red", "green", "blue")):
        (root / name).mkdir(parents=True)
        for i in range(12):
            pixels = np.asarray(photo(100 * label + i, *size)) // 3
            Image.fromarray(pixels + 150 * np.eye(3, dtype=np.uint8)[label]).save(
                root / name / f"{i}.jpg"
            )
    return root


def test_photographs_get_a_pretrained_network_and_are_told_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(preparation, "architecture_of", lambda name: ARCHITECTURES["resnet18"])
    flags = {"data": write_tinted(tmp_path, (300, 400)), "out": "-", "method": "itn"}
    settings, data = preparation.prepare(TrainSettings.create(**flags))
    assert settings.backbone == RESNET and RESNET in capsys.readouterr().err
    assert (data.train.shape, settings.source.resize, settings.train_layers) == (
        (194, 259, 3),
        "stretch",
        "bn",
    )
    assert preparation.prepare(TrainSettings.create(**flags, image_size="32"))[0].backbone == "bcnn"
    with pytest.raises(UserError, match="choose from auto"):
        TrainSettings.create(**flags, backbone="resnet50")


@pytest.mark.parametrize(("layers", "method"), [("bn", "itn"), ("all", "plain")])
def test_a_pretrained_network_trains_the_chosen_layers_and_is_served(
    weights, tmp_path, layers, method
):
    data, run = write_tinted(tmp_path / "data", (40, 60)), tmp_path / "run"
    flags = {"backbone": weights, "train_layers": layers, "method": method, "warp": "lighting"}
    flags |= {"image_size": "32", "resize": "pad", "steps": 3, "batch_size": 8, "chains": 2}
    metrics = train_classifier(data=data, out=run, **flags)
    assert metrics["test_error"] < 0.2
    before, after = make_backbone(str(weights), (32, 32, 3)), load_classifier(run).backbone

    def moved(name):
        # A stored kernel has its BN's scale folded in, which may cost its last bit.
        both = (network.get_layer(name).get_weights()[0] for network in (before, after))
        return not np.allclose(*both, rtol=1e-6, atol=0)

    assert moved("layer1_0_bn1") and moved("layer1_0_conv1") == (layers == "all")
    if layers == "bn":
        (predicted,) = predict_images(run, data / "red" / "0.jpg")
        model = tf.saved_model.load(str(run / "export" / "1"))
        files = tf.io.read_file(str(data / "red" / "0.jpg"))[None]
        served = model.signatures["serving_default"](image_bytes=files)
        assert predicted.probability == pytest.approx(np.max(served["probabilities"]), abs=1e-5)
        # Given the folder that it was trained from, `evaluate` finds the held-out pictures again.
        found = evaluate_model(model=run, data=data, out=tmp_path / "e", draws=1, warp="none")
        assert found["training_images"] >= metrics["train_images"]
        assert metrics["test_images"] <= found["images"] <= 36 - metrics["train_images"]


def test_a_frozen_transformer_is_trained_grown_and_made_a_template(tmp_path):
    save_file(random_dinov2(np.zeros((42, 42, 3)))[0], weights := tmp_path / "w.safetensors")
    data, run = write_tinted(tmp_path / "data", (40, 60)), tmp_path / "run"
    (new := tmp_path / "new").mkdir()
    (data / "blue").rename(new / "blue")
    flags = {"backbone": weights, "image_size": "28x42", "warp": "affine"}
    metrics = train_classifier(data=data, out=run, train_layers="none", **flags)
    assert (metrics["steps"], metrics["test_error"]) == (0, 0)
    untouched = make_backbone(str(weights), (28, 42, 3)).get_weights()
    np.testing.assert_equal(load_classifier(run).backbone.get_weights(), untouched)
    adapt_classifier(model=run, support=new, out=tmp_path / "grown")
    assert {found.label for found in predict_images(tmp_path / "grown", new)} == {"blue"}

    bank = build_bank(template=run, data=data, out=tmp_path / "bank", steps=2)
    assert np.abs(bank.affines - bank.template.affine()).max() > 1e-3
    adapt_classifier(bank=bank.folder, support=new, out=tmp_path / "alone", method="pcbn", steps=2)
    found = predict_images(tmp_path / "alone", [new / "blue/0.jpg", data / "red/0.jpg"])
    assert [own.label for own in found] == ["blue", "other"]

    train_classifier(data=data, out=tmp_path / "norms", steps=2, batch_size=4, chains=2, **flags)
    trained = load_classifier(tmp_path / "norms").backbone
    moved = {
        v.name
        for v, old in zip(trained.weights, untouched, strict=True)
        if (v.numpy() != old).any()
    }
    assert moved == {"gamma", "beta"}
