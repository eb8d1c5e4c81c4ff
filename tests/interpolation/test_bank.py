import shutil

import numpy as np
import pytest

from itn_tf import Bank, UserError, build_bank
from itn_tf.data.pixels import centred
from itn_tf.interpolation import building
from itn_tf.interpolation.components import binarised
from itn_tf.interpolation.fitting import FineTuner
from itn_tf.interpolation.heads import dense
from itn_tf.interpolation.network import Network
from itn_tf.interpolation.spaces import composite_space
from itn_tf.networks.backbones import resnet32
from itn_tf.networks.embedding import with_embedding
from tests.helpers import write_digits


def test_each_component_detects_its_class(bank, digits):
    assert bank.names == tuple("012345")
    known = digits["y_test"] < 6
    images, labels = digits["x_test"][known], digits["y_test"][known]
    for digit, (affine, head) in enumerate(zip(bank.affines, bank.heads, strict=True)):
        found = dense(bank.network.run(images, affine).features, head) > 0
        assert found[labels == digit].mean() > 0.85 and found[labels != digit].mean() < 0.2
        assert np.abs(affine - bank.network.affine).max() > 0.01


def test_a_bank_is_self_contained_with_one_template_and_no_pickles(bank, tmp_path):
    copy = shutil.copytree(bank.folder, tmp_path / "moved")
    assert Bank(copy).digest() == bank.digest()
    assert [path.name for path in copy.rglob("*.keras")] == ["template.keras"]
    for path in (copy / "classes").iterdir():
        assert path.stat().st_size < (copy / "template.keras").stat().st_size / 10
        assert dict(np.load(path, allow_pickle=False))["affine"].shape == (2, 256)


def test_an_interrupted_build_resumes_to_the_same_bank(digits, tmp_path, monkeypatch):
    data = write_digits(tmp_path / "data", digits, "train", {0: 4, 1: 6, 2: 4})
    flags = {"template": "random:bcnn", "data": data, "steps": 3}
    whole = build_bank(out=tmp_path / "whole", **flags)
    train, calls = building.train_component, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return train(*arguments)

    monkeypatch.setattr(building, "train_component", interrupted)
    with pytest.raises(KeyboardInterrupt):
        build_bank(out=tmp_path / "broken", **flags)
    with pytest.raises(UserError, match="not finished"):
        Bank(tmp_path / "broken")
    assert build_bank(out=tmp_path / "broken", **flags).digest() == whole.digest()
    assert len(calls) == 4


def test_one_class_can_be_added_and_the_others_stay(bank, digits, tmp_path):
    copy = shutil.copytree(bank.folder, tmp_path / "bank")
    data = write_digits(tmp_path / "new", digits, "train", {8: 20})
    grown = build_bank(data=data, out=copy)
    assert grown.names == (*bank.names, "8")
    np.testing.assert_array_equal(grown.affines[:6], bank.affines)
    scores = dense(grown.network.run(digits["x_test"], grown.affines[6]).features, grown.heads[6])
    assert (
        (scores[digits["y_test"] == 8] > 0).mean()
        > 0.8
        > 0.1
        > (scores[digits["y_test"] < 6] > 0).mean()
    )
    assert build_bank(data=data, out=copy).digest() == grown.digest()
    with pytest.raises(UserError, match="other pictures of 8"):
        build_bank(data=write_digits(tmp_path / "clash", digits, "test", {8: 3}), out=copy)
    with pytest.raises(UserError, match="holds another bank"):
        build_bank(template="random:bcnn", data=data, out=copy)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x40
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda folder: (folder / "bank.json").write_text('{"version": 2}'), "newer itn_tf"),
        (lambda folder: (folder / "bank.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "bank.json").unlink(), "not a bank"),
        (lambda folder: flip_a_byte(folder / "summary.npz"), "damaged"),
        (lambda folder: flip_a_byte(folder / "template.keras"), "damaged"),
        (lambda folder: next((folder / "classes").iterdir()).unlink(), "damaged"),
        (lambda folder: flip_a_byte(next((folder / "classes").iterdir())), "damaged"),
    ],
)
def test_a_damaged_or_newer_bank_gets_a_clear_error(bank, tmp_path, harm, message):
    harm(shutil.copytree(bank.folder, tmp_path / "bank"))
    with pytest.raises(UserError, match=message):
        Bank(tmp_path / "bank")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "needs --template"),
        ({"template": "no such run"}, "does not exist"),
        ({"template": "random:vgg"}, "choose from"),
        ({"template": "random:bcnn", "classes": 1}, "two or more classes"),
    ],
)
def test_mistakes_leave_no_folder(small_npz, tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        build_bank(data=small_npz, out=tmp_path / "bank", **flags)
    assert not (tmp_path / "bank").exists()


def test_a_resnet_runs_alike_as_a_function_and_folded():
    random, network = np.random.default_rng(0), Network(resnet32((9, 12, 3)))
    images = random.integers(0, 256, (4, 9, 12, 3), np.uint8)
    affine = network.affine + random.normal(0, 0.2, network.affine.shape).astype("f")
    np.testing.assert_allclose(
        network.run(images).features, network.backbone(centred(images)), atol=1e-5
    )
    folded = with_embedding(network.with_parameters(affine))(centred(images))["embeddings"]
    np.testing.assert_allclose(folded, network.run(images, affine).embeddings, atol=1e-4)


def test_tasks_side_by_side_end_as_they_would_alone(bank, digits):
    network, images, tasks = bank.network, digits["x_test"], []
    for first, chosen in ((0, [0, 1]), (10, [2, 3, 4])):
        spaces = map(
            composite_space,
            network.by_layer(bank.affines[chosen]),
            network.by_layer(network.affine),
        )
        task = binarised(
            images[first : first + 2], images[first + 2 : first + 4], network.feature_size
        )
        tasks.append(task._replace(spaces=list(spaces)))
    tuner = FineTuner(network)
    together, (alone,) = tuner(tasks, "space", 0.01, 4)[0], tuner(tasks[:1], "space", 0.01, 4)
    np.testing.assert_allclose(together.affine, alone.affine, atol=1e-4)
    assert np.abs(alone.affine - bank.affines[:2].mean(0)).max() > 0.01


def test_classes_of_different_sizes_share_one_graph(digits, tmp_path, monkeypatch):
    traced, descent = [], FineTuner._descent
    monkeypatch.setattr(FineTuner, "_descent", lambda *a: traced.append(1) or descent(*a))
    data = write_digits(tmp_path / "data", digits, "train", {0: 3, 1: 5, 2: 20, 3: 9})
    bank = build_bank(template="random:bcnn", data=data, out=tmp_path / "bank")
    assert len(traced) == 1 and len(np.unique(bank.affines, axis=0)) == 4
