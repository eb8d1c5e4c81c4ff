import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from safetensors.numpy import save_file

from itn_tf import ComIN, UserError, apply_style, export_styles, learn_style, train_styles
from itn_tf.data.pixels import as_pixels, centred
from itn_tf.runs import loop
from itn_tf.runs.optimizer import orthogonalised
from itn_tf.stylization import painter, strips
from itn_tf.stylization.canvas import painted
from itn_tf.stylization.network import conditional_norm, stylise
from itn_tf.stylization.new_style import closest_mixture
from itn_tf.stylization.perceptual import Perception, gram
from itn_tf.stylization.refining import blend_grams
from itn_tf.stylization.store import SHIPPED, choose_styles, load_styles
from tests.helpers import command, encoded, photo, write_pictures

COLOURS = {"red": (220, 30, 30), "green": (30, 220, 30), "blue": (30, 30, 220)}


def painting(colour):
    noise = np.random.default_rng(0).integers(-25, 25, (20, 24, 1))
    return Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8))


def mean_colour(styles, weights):
    return strips.stylise_picture(np.asarray(photo(7)), styles, np.array(weights, "f")).mean((0, 1))


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """Three plain paintings, and a narrow random network under VGG-16's names."""
    folder, random, weights = tmp_path_factory.mktemp("styles"), np.random.default_rng(0), {}
    for number in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21):
        kernel = random.normal(0, 0.13, (12, 12 if number else 3, 3, 3)).astype("f")
        weights |= {
            f"features.{number}.weight": kernel,
            f"features.{number}.bias": np.zeros(12, "f"),
        }
    save_file(weights, folder / "vgg")
    write_pictures(folder, {"content": 8, "paintings": 0})
    for name, colour in COLOURS.items():
        painting(colour).save(folder / "paintings" / f"{name}.png")
    places = {"styles": folder / "paintings", "content": folder / "content", "vgg": folder / "vgg"}
    return places | {"width": 2, "crop": 16, "style_size": 16, "steps": 150, "learning_rate": 0.05}


@pytest.fixture(scope="module")
def small_bank(flags):
    train_styles(out=flags["vgg"].parent / "bank", **flags)
    return flags["vgg"].parent / "bank"


def test_each_style_takes_its_paintings_colour_and_a_blend_lies_between(small_bank):
    styles = load_styles(small_bank)
    for name, weights in zip(styles.names, np.eye(3), strict=True):
        assert mean_colour(styles, weights).argmax() == np.argmax(COLOURS[name])
    blend, weights = choose_styles("red:3, blue:1", str(small_bank))
    red, mixed, blue = (mean_colour(blend, w)[0] for w in ([1, 0], weights, [0, 1]))
    assert list(weights) == [0.75, 0.25] and blue < mixed < red


def test_refining_lowers_the_loss_and_counts_as_another_command(flags, small_bank, tmp_path):
    photo(7).resize((30, 22)).save(source := tmp_path / "a.png")
    how = {"style": "red", "bank": small_bank, "vgg": flags["vgg"], "stroke_size": 4}
    styles, weights = choose_styles("red", str(small_bank))
    perception, scene = Perception(str(flags["vgg"])), centred(np.array(Image.open(source))[None])
    fixed = scene, perception.content(scene), blend_grams(perception, styles, weights), 4.0
    losses = []
    for steps in (0, 20):
        (path,) = apply_style(source, out=tmp_path / str(steps), refine=steps, **how)
        losses.append(perception.loss(centred(np.array(Image.open(path))[None]), *fixed)["loss"][0])
    assert losses[1] < 0.9 * losses[0]
    with pytest.raises(UserError, match="already exists"):
        apply_style(source, out=tmp_path / "0", refine=20, **how)
    with pytest.raises(UserError, match=r"stroke_size of 0\.25"):
        apply_style(source, out=tmp_path / "fine", refine=1, **how | {"stroke_size": 0.1})


def test_a_resumed_bank_equals_an_unbroken_one(flags, small_bank, tmp_path, monkeypatch):
    crops, asked = painter.random_crops, []

    def interrupted(*arguments):
        asked.append(arguments[-1])
        monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0 if len(asked) == 50 else 1e9)
        if len(asked) == 60:
            raise KeyboardInterrupt
        return crops(*arguments)

    monkeypatch.setattr(painter, "random_crops", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train_styles(out=tmp_path, **flags)
    train_styles(out=tmp_path, **flags)
    assert asked[60] == 50
    np.testing.assert_array_equal(load_styles(tmp_path).table, load_styles(small_bank).table)


@pytest.mark.parametrize("method", ["comin", "pcin", "original"])
def test_a_new_style_is_learned_on_the_unchanged_network(flags, small_bank, tmp_path, method):
    painting((140, 140, 30)).save(tmp_path / "olive.png")
    own = {"bank": small_bank, "vgg": flags["vgg"], "content": flags["content"], "steps": 120}
    own["learning_rate"] = 0.03 if method == "comin" else 0.1
    learn_style(tmp_path / "olive.png", out=tmp_path / "style", method=method, **own)
    bank, style = load_styles(small_bank), load_styles(tmp_path / "style")
    colours = [mean_colour(style, [1]), *(mean_colour(bank, weights) for weights in np.eye(3))]
    gaps = np.linalg.norm(np.subtract(colours, (140, 140, 30)), axis=1)
    assert gaps[0] < 0.8 * gaps[1:].min()
    np.testing.assert_equal(style.kernels, bank.kernels)
    known, new = (
        styles.by_layer(styles.table)[5].reshape(len(styles.names), -1) for styles in (bank, style)
    )
    if method != "pcin":  # ComIN stays among the mixtures of the bank's styles.
        assert (np.linalg.lstsq(known.T, new[0])[1] < 1e-8) == (method == "comin")
    assert choose_styles(f"{tmp_path / 'style'}:1,red:1", str(small_bank))[0].names == (
        "olive",
        "red",
    )
    with pytest.raises(UserError, match="different banks"):
        choose_styles(f"{tmp_path / 'style'},{load_styles().names[0]}", "")


def test_comin_is_the_weighted_sum_of_its_components():
    random = np.random.default_rng(0)
    table, alpha, x = (random.normal(size=s).astype("f") for s in ((4, 2, 3), 4, (2, 5, 6, 3)))
    layer = ComIN.from_table(table, table[0])
    layer.mixture.assign(alpha)
    z = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    expected = sum(a * (gamma * z + beta) for a, (gamma, beta) in zip(alpha, table, strict=True))
    np.testing.assert_allclose(layer(x), expected, atol=1e-5)
    np.testing.assert_allclose(
        conditional_norm(x, table, np.tile(alpha, (2, 1))), expected, atol=1e-5
    )


def test_a_darker_copy_keeps_the_scene_and_another_picture_loses_it(flags):
    perception = Perception(str(flags["vgg"]))
    own, other = (centred(np.asarray(photo(seed, 32, 32))[None]) for seed in (0, 1))
    fixed = own, perception.content(own), [gram(x) for x in perception.features(own)], 4.0
    same, dark, lost = (perception.loss(x, *fixed) for x in (own, own / 2 - 0.2, other))
    assert same["content"] < 0.01 and same["deep_style"] < 1e-6 < dark["deep_style"]
    assert dark["likeness"] > 0.99 and dark["content"] < lost["content"] / 2
    assert lost["loss"] - lost["content"] - 4 * lost["style"] > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_muons_step_keeps_a_matrixs_axes_and_evens_their_sizes(seed):
    left, _, right = np.linalg.svd(np.random.default_rng(seed).normal(size=(30, 6)), False)
    found = orthogonalised(np.float32(left * np.geomspace(1, 0.02, 6) @ right))
    np.testing.assert_allclose(left.T @ np.array(found) @ right.T, 0.92 * np.eye(6), atol=0.3)


def test_the_closest_mixture_recovers_a_known_one():
    known = gram(tf.random.stateless_normal((5, 3, 3, 6), (0, 0)))
    weights = np.array([0.7, 0, 0.3, 0, 0], "f")
    found = closest_mixture([known], [tf.tensordot(weights, known, 1)[None]])
    np.testing.assert_allclose(found, weights, atol=0.01)


@pytest.mark.parametrize("size", [(37, 53), (64, 30), (9, 8)])
@pytest.mark.parametrize("most_whole", [2**22, 0])
def test_strips_give_the_whole_pictures_result(size, most_whole, monkeypatch):
    styles, picture = load_styles(), np.asarray(photo(1, *size))
    tables, weights = styles.by_layer(styles.table), np.eye(len(styles.names), dtype="f")[3]
    whole = stylise(
        centred(picture[None]),
        styles.kernels,
        lambda i, x: conditional_norm(x, tables[i], weights[None]),
    )
    monkeypatch.setattr(strips, "STRIP_PIXELS", 150)
    monkeypatch.setattr(strips, "MOST_WHOLE", most_whole)
    difference = np.abs(
        strips.stylise_picture(picture, styles, weights) - as_pixels(whole[0]).astype(int)
    )
    assert difference.max() <= (1 if most_whole else 4) and difference.mean() < 1


@pytest.mark.parametrize("most_whole", [2**22, 0])
def test_a_blank_picture_stays_blank(most_whole, monkeypatch):
    monkeypatch.setattr(strips, "STRIP_PIXELS", 1000)
    monkeypatch.setattr(strips, "MOST_WHOLE", most_whole)
    blank, weights = np.full((61, 70, 3), 250, np.uint8), np.eye(32, dtype="f")[3]
    assert strips.stylise_picture(blank, load_styles(), weights).std((0, 1)).max() < 1


def test_the_command_keeps_names_and_sizes_and_replaces_nothing(tmp_path):
    pictures, out, name = (
        write_pictures(tmp_path / "in", {"a": 1}),
        tmp_path / "out",
        load_styles().names[0],
    )
    photo(0, 3, 1).convert("LA").save(pictures / "é tiny.PNG")
    photo(0, 31, 45).save(pictures / "b.jpg")
    (pictures / "broken.jpg").write_text("no")
    result = command("style", "apply", pictures, f"--style={name}", f"--out={out}")
    assert (
        result.returncode == 2
        and "broken.jpg" in result.stderr
        and "Traceback" not in result.stderr
    )
    for file in ("a/0.png", "é tiny.PNG", "b.jpg"):
        made, given = Image.open(out / file), Image.open(pictures / file)
        assert (made.size, made.format) == (given.size, given.format)
    with pytest.raises(UserError, match="already exists"):
        apply_style(pictures / "b.jpg", style=name, out=pictures)
    with pytest.raises(UserError, match=name):
        apply_style(pictures, style="nobody", out=tmp_path / "other")


def test_an_interrupted_command_goes_on_but_another_replaces_nothing(tmp_path, monkeypatch):
    pictures, names, done = write_pictures(tmp_path, {"a": 3}), load_styles().names, []

    def interrupted(picture, *_):
        done.append(picture)
        if len(done) == 3:
            raise KeyboardInterrupt
        return ~picture

    monkeypatch.setattr("itn_tf.stylization.files.painted", interrupted)
    with pytest.raises(KeyboardInterrupt):
        apply_style(pictures, style=names[0], out=pictures / "out")
    made = apply_style(pictures, style=names[0], out=pictures / "out")
    assert made == sorted(pictures.glob("out/**/*.png")) and (len(made), len(done)) == (3, 4)
    with pytest.raises(UserError, match="already exists"):
        apply_style(pictures, style=names[1], out=pictures / "out")
    with pytest.raises(UserError, match="already exists"):
        apply_style(pictures, style=names[0], strength=0.5, out=pictures / "out")


def test_the_saved_model_paints_each_picture_in_its_own_blend(small_bank, tmp_path):
    model, styles = (
        tf.saved_model.load(str(export_styles(bank=small_bank, out=tmp_path))),
        load_styles(small_bank),
    )
    pictures, weights = (
        [photo(0, 37, 50), photo(1, 5, 20).convert("RGBA")],
        np.array([[0, 2, 0], [1, 0, 1]], "f"),
    )
    files = tf.constant([encoded(picture, "PNG") for picture in pictures])
    outputs = model.signatures["serving_default"](
        image_bytes=files, style_weights=tf.constant(weights)
    )
    assert [name.decode() for name in outputs["styles"][1].numpy()] == list(styles.names)
    for picture, own, file in zip(pictures, weights, outputs["image_bytes"].numpy(), strict=True):
        expected = painted(np.asarray(picture), styles, own / own.sum())
        assert np.abs(np.asarray(Image.open(io.BytesIO(file)), int) - expected).mean() < 3
    none = model.signatures["serving_default"](
        image_bytes=files[:0], style_weights=tf.zeros((0, 3))
    )
    assert (none["image_bytes"].shape, none["styles"].shape) == ((0,), (0, 3))
    with pytest.raises(tf.errors.InvalidArgumentError, match="not all 0"):
        model.signatures["serving_default"](image_bytes=files, style_weights=tf.zeros((2, 3)))


def test_the_shipped_bank_is_small_and_credits_every_painting():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 10**7
    credits, names = (SHIPPED / "CREDITS.md").read_text(), load_styles().names
    assert len(names) == 32 and all(f"`{name}`" in credits for name in names)
