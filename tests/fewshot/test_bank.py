import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from itn_tf import Bank, ComBN, UserError, adapt_classifier, build_bank, load_classifier
from itn_tf.backbones.embedder import Embedder
from itn_tf.backbones.resnet import resnet32
from itn_tf.data.pixels import centred
from itn_tf.fewshot import building
from itn_tf.fewshot.bank_validation import choose_step
from itn_tf.heads.linear import dense
from itn_tf.interpolation import finetuning
from itn_tf.interpolation.components import binarised
from itn_tf.interpolation.finetuning import FineTuner
from tests.helpers import write_digits


def test_each_component_detects_its_class(bank, digits):
    assert bank.names == tuple("012345")
    known = digits["y_test"] < 6
    images, labels = digits["x_test"][known], digits["y_test"][known]
    for digit, (affine, head) in enumerate(zip(bank.affines, bank.heads, strict=True)):
        found = dense(bank.embed(images, affine)["features"], head) > 0
        assert found[labels == digit].mean() > 0.85 and found[labels != digit].mean() < 0.2
        assert np.abs(affine - bank.template.affine()).max() > 0.01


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

    def interrupted(tuner, embed, task, *rest):
        if len(task.labels) == 12:  # The second class.
            raise KeyboardInterrupt
        return train(tuner, embed, task, *rest)

    monkeypatch.setattr(building, "train_component", interrupted)
    with pytest.raises(KeyboardInterrupt):
        build_bank(out=tmp_path / "broken", **flags)
    with pytest.raises(UserError, match="not finished"):
        Bank(tmp_path / "broken")
    monkeypatch.setattr(building, "train_component", lambda *a: calls.append(1) or train(*a))
    assert build_bank(out=tmp_path / "broken", **flags).digest() == whole.digest()
    assert len(calls) == 2


def test_one_class_can_be_added_and_the_others_stay(bank, digits, tmp_path):
    copy = shutil.copytree(bank.folder, tmp_path / "bank")
    data = write_digits(tmp_path / "new", digits, "train", {8: 20})
    grown = build_bank(data=data, out=copy)
    assert grown.names == (*bank.names, "8")
    np.testing.assert_array_equal(grown.affines[:6], bank.affines)
    scores = dense(grown.embed(digits["x_test"], grown.affines[6])["features"], grown.heads[6])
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


@pytest.mark.parametrize("helps", [False, True])
def test_validation_takes_a_step_only_where_it_helps_unseen_classes(helps):
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(12, 1, 8)).repeat(20, 1), random.normal(size=(12, 20, 8))

    def embed(images, affine):
        """A step makes the classes' signal stronger, or weaker."""
        gain = 0.5 + affine.item() / 3 if helps else 1 / (1 + affine.item())
        return {"embeddings": gain * images[:, :8] + images[:, 8:]}

    embed.backbone = SimpleNamespace(affine=lambda: np.zeros(1))
    classes = [*np.concatenate([signal, noise], 2)]
    assert choose_step(embed, np.ones((12, 1)), classes, 0) == 3 * helps


def test_a_bank_that_takes_a_step_adapts_and_grows_under_it(
    trained_run, digits, tmp_path, monkeypatch
):
    monkeypatch.setattr(building, "choose_step", lambda *_: 2.0)
    flags = {"template": trained_run, "out": tmp_path / "bank", "steps": 3}
    first = build_bank(data=write_digits(tmp_path / "a", digits, "train", {0: 9, 1: 9}), **flags)
    template = first.template.affine()
    np.testing.assert_allclose(first.moved.affine, 2 * first.affines.mean(0) - template, atol=1e-6)
    grown = build_bank(data=write_digits(tmp_path / "b", digits, "train", {2: 9}), **flags)
    twos = grown.embed(digits["x_train"][digits["y_train"] == 2][:9], first.moved.affine)
    wanted = grown.moved.plda.project(twos["embeddings"]).mean(0)
    np.testing.assert_allclose(grown.moved.means[2], wanted, atol=0.1 * wanted.std())
    support = write_digits(tmp_path / "s", digits, "train", {3: 3, 7: 3})
    adapt_classifier(bank=grown.folder, support=support, out=tmp_path / "run", reach=0)
    np.testing.assert_array_equal(
        load_classifier(tmp_path / "run").backbone.affine(), first.moved.affine
    )


def test_several_runs_make_one_template(trained_run, frozen_run, digits, tmp_path):
    data = write_digits(tmp_path / "data", digits, "train", {0: 4, 1: 4})
    twice = build_bank(
        template=f"{trained_run},{trained_run}", data=data, out=tmp_path / "a", steps=1
    )
    np.testing.assert_array_equal(*np.split(twice.component("0").embeddings, 2, 1))
    with pytest.raises(UserError, match="read pictures alike"):
        build_bank(template=f"{trained_run},{frozen_run[0]}", data=data, out=tmp_path / "b")


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x40
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda folder: (folder / "bank.json").write_text('{"version": 4}'), "newer itn_tf"),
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


def test_other_weights_give_the_same_when_passed_in_as_when_copied_in():
    random, backbone = np.random.default_rng(0), resnet32((9, 12, 3))
    images, embed = random.integers(0, 256, (4, 9, 12, 3), np.uint8), Embedder(backbone)
    affine = backbone.affine() + random.normal(0, 0.2, backbone.affine().shape).astype("f")
    kernels = [1.1 * kernel.numpy() for kernel in backbone.kernels()]
    expected = backbone.copy(affine, kernels).body()(centred(images))["embeddings"]
    np.testing.assert_allclose(embed(images, affine, kernels)["embeddings"], expected, atol=1e-3)
    np.testing.assert_allclose(embed(images)["features"], backbone(centred(images)), atol=1e-5)


def test_combn_descends_through_the_public_layer_within_its_components_span(
    bank, digits, monkeypatch
):
    called, call = [], ComBN.call
    monkeypatch.setattr(ComBN, "call", lambda self, x: called.append(self) or call(self, x))
    tuner, task = FineTuner(bank.template), binarised(digits["x_test"][:2], digits["x_test"][2:4])
    for chosen in ([0, 1, 2, 3], [2, 3, 4]):  # The second leaves one direction of the graph unused.
        tuned = tuner(task._replace(components=bank.affines[chosen]), "combn", 0.01, 4)
        first_layer = bank.affines[chosen, :, :64].reshape(len(chosen), -1)
        assert np.linalg.lstsq(first_layer.T, tuned.affine[:, :64].ravel())[1] < 1e-8
        assert np.abs(tuned.affine - bank.affines[chosen].mean(0)).max() > 0.01
    assert len(set(called)) == 4


def test_classes_of_different_sizes_share_one_graph(digits, tmp_path, monkeypatch):
    traced, adam = [], finetuning.adam
    monkeypatch.setattr(finetuning, "adam", lambda *a: traced.append(1) or adam(*a))
    data = write_digits(tmp_path / "data", digits, "train", {0: 3, 1: 5, 2: 20, 3: 9})
    bank = build_bank(template="random:bcnn", data=data, out=tmp_path / "bank")
    assert len(traced) == 1 and len(np.unique(bank.affines, axis=0)) == 4
