import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from itn_tf import UserError, export_model, load_classifier, predict_images
from itn_tf.data.pictures import decode
from itn_tf.data.pixels import conform, conform_array
from itn_tf.data.settings import DataSettings
from itn_tf.data.sources import load_dataset
from itn_tf.serving.decoding import decode_file
from tests.helpers import encoded, linear_classifier, photo

SHAPE = (10, 14, 3)
PHOTO = photo()
GREY = PHOTO.convert("L")


def exif(orientation, endian=">"):
    tags = Image.Exif()
    tags.endian = endian
    tags.update({0x010F: "A maker", 0x0112: orientation})
    return tags.tobytes()


def translucent(image):
    image = image.copy()
    image.putalpha(photo(1).convert("L"))
    return image


FILES = {
    "jpeg": encoded(PHOTO, "JPEG"),
    "progressive": encoded(PHOTO, "JPEG", progressive=True),
    "grey jpeg": encoded(GREY, "JPEG"),
    "cmyk": encoded(PHOTO.convert("CMYK"), "JPEG"),
    "large": encoded(photo(2, 300, 500), "JPEG", exif=exif(6, "<"), icc_profile=bytes(70000)),
    "halved": encoded(photo(3, 1024, 1301), "JPEG", exif=exif(3)),
    "quartered": encoded(photo(4, 2051, 2500).effect_spread(200), "JPEG", exif=exif(6)),
    "png": encoded(PHOTO, "PNG"),
    "palette": encoded(PHOTO.convert("P"), "PNG"),
    "4-bit palette": encoded(PHOTO.quantize(16), "PNG"),
    "transparent palette": encoded(PHOTO.quantize(4), "PNG", transparency=1),
    "transparent grey": encoded(GREY, "PNG", transparency=GREY.getpixel((3, 3))),
    "transparent colour": encoded(PHOTO, "PNG", transparency=PHOTO.getpixel((3, 3))),
    "alpha": encoded(translucent(PHOTO), "PNG"),
    "grey alpha": encoded(translucent(GREY), "PNG"),
    "1 bit": encoded(GREY.convert("1"), "PNG"),
    "16 bits": encoded(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257), "PNG"),
    "transparent 16 bits": encoded(
        Image.fromarray(np.asarray(GREY).astype(np.uint16) * 256),
        "PNG",
        transparency=256 * GREY.getpixel((3, 3)),
    ),
    "16-bit colour": tf.io.encode_png(np.asarray(translucent(PHOTO), np.uint16) * 250).numpy(),
    "gif": encoded(PHOTO, "GIF", comment="A note"),
    "animated gif": encoded(PHOTO, "GIF", save_all=True, append_images=[photo(1)], loop=0),
    "transparent gif": encoded(PHOTO.quantize(8), "GIF", transparency=1, comment="A note"),
    "bmp": encoded(photo(0, 23, 37), "BMP"),
    "palette bmp": encoded(photo(0, 23, 37).quantize(20), "BMP"),
    "alpha bmp": encoded(translucent(PHOTO), "BMP"),
    "webp": encoded(PHOTO, "WEBP"),
    "lossless webp": encoded(translucent(PHOTO), "WEBP", lossless=True),
    "turned webp": encoded(translucent(PHOTO), "WEBP", exif=exif(6)),
    "turned png": encoded(PHOTO, "PNG", exif=exif(8)),
    "bad exif": encoded(PHOTO, "JPEG", exif=b"Exif\0\0nonsense"),
    **{f"orientation {n}": encoded(PHOTO, "JPEG", exif=exif(n)) for n in range(10)},
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    classifier = linear_classifier(SHAPE, ("a", "é <b>", "c"))
    folder = export_model(classifier, tmp_path_factory.mktemp("base"))
    return classifier, folder, tf.saved_model.load(str(folder))


@pytest.mark.parametrize("name", FILES)
def test_one_file_gives_one_answer_in_training_predict_and_serving(name, exported, tmp_path):
    classifier, folder, loaded = exported
    path = tmp_path / "class" / "picture.jpg"
    path.parent.mkdir()
    path.write_bytes(FILES[name])
    full_size = (*decode(path).shape[:2], 3)
    served_pixels = conform(decode_file(tf.constant(FILES[name]))[None], full_size).numpy()
    np.testing.assert_allclose(
        served_pixels, conform_array(decode(path)[None], full_size).astype(int), atol=1
    )

    expected = classifier(
        load_dataset(DataSettings(data=tmp_path), 0, lambda _: SHAPE).train.images[:]
    )
    served = loaded.signatures["serving_default"](image_bytes=tf.constant([FILES[name]]))
    np.testing.assert_allclose(
        served["probabilities"], expected, atol=5e-3 if name == "cmyk" else 1e-4
    )
    if name in ("large", "alpha"):
        (prediction,) = predict_images(folder, path)
        assert prediction.probability == pytest.approx(np.max(expected), abs=1e-4)
        assert prediction.label == served["label"][0].numpy().decode()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
def test_pictures_are_turned_upright(tmp_path, kind, orientation):
    (tmp_path / "p").write_bytes(
        encoded(PHOTO, kind, exif=exif(orientation), quality=100)
        if kind != "TIFF"
        else encoded(PHOTO, kind, exif=exif(orientation))
    )
    reference = PHOTO.copy()
    reference.info["exif"] = exif(orientation)
    error = decode(tmp_path / "p").astype(int) - np.asarray(ImageOps.exif_transpose(reference))
    assert np.abs(error).mean() < 6


def test_16_bits_are_scaled_and_transparency_is_white(tmp_path):
    (tmp_path / "p").write_bytes(FILES["16 bits"])
    np.testing.assert_array_equal(decode(tmp_path / "p")[..., 0], GREY)
    rgba = np.array([[[[9, 9, 9, 0], [255, 0, 0, 255]]]], np.uint8)
    assert conform_array(rgba, (1, 2, 1)).ravel().tolist() == [255, 76]


@pytest.mark.parametrize(
    "file",
    [
        encoded(PHOTO, "TIFF"),
        encoded(PHOTO.convert("1"), "BMP"),
        encoded(PHOTO, "WEBP", save_all=True, append_images=[photo(1)]),
        b"",
    ],
    ids=["tiff", "1-bit bmp", "animated webp", "empty"],
)
def test_serving_rejects_what_tensorflow_would_misread(exported, file):
    with pytest.raises(tf.errors.InvalidArgumentError, match="Convert it to PNG"):
        exported[2].signatures["serving_default"](image_bytes=tf.constant([file]))


@pytest.mark.parametrize(
    "name", ["jpeg", "png", "gif", "bmp", "webp", "lossless webp", "turned webp"]
)
def test_each_format_is_measured_before_it_is_decoded(name):
    contents = tf.constant(FILES[name])
    size = np.prod(decode_file(contents).shape[:2])
    decode_file(contents, size)
    with pytest.raises(tf.errors.InvalidArgumentError, match="over the limit"):
        decode_file(contents, size - 1)


def test_serving_rejects_a_picture_over_the_limit(exported):
    huge = encoded(Image.new("1", (9000, 9000)), "PNG")
    with pytest.raises(tf.errors.InvalidArgumentError, match="80 megapixels"):
        exported[2].signatures["serving_default"](image_bytes=tf.constant([huge]))


def test_signatures_take_mixed_sizes_and_lead_with_the_batch_axis(exported):
    signatures = exported[2].signatures
    files = tf.constant([FILES["large"], FILES["grey alpha"]])
    for outputs in (
        signatures["serving_default"](image_bytes=files),
        signatures["pixels"](images=np.zeros((2, 33, 5, 1), np.uint8)),
    ):
        assert {k: v.shape for k, v in outputs.items()} == {
            "probabilities": (2, 3),
            "classes": (2, 3),
            "label": (2,),
        }
        assert [name.decode() for name in outputs["classes"][1].numpy()] == ["a", "é <b>", "c"]
        assert outputs["label"][1] == outputs["classes"][1, np.argmax(outputs["probabilities"][1])]


def test_a_run_is_served_by_tensorflow_alone_with_each_weight_stored_once(
    trained_run, digits, tmp_path
):
    images, classifier = digits["x_test"][:20], load_classifier(trained_run)
    np.save(tmp_path / "images.npy", images)
    program = """
import json, sys
sys.modules["itn_tf"] = None
import numpy as np, tensorflow as tf
images = np.load(sys.argv[2])
files = [tf.io.encode_png(image).numpy() for image in images]
eager = tf.saved_model.load(sys.argv[1])
results = [eager.signatures["pixels"](images=images)["probabilities"].numpy()]
with tf.compat.v1.Session(graph=tf.Graph()) as session:  # As TF Serving loads it.
    graph = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
    default = graph.signature_def["serving_default"]
    feed = {default.inputs["image_bytes"].name: files}
    results.append(session.run(default.outputs["probabilities"].name, feed))
print(json.dumps(np.stack(results).tolist()))
"""
    export = trained_run / "export" / "1"
    output = subprocess.check_output(
        [sys.executable, "-c", program, export, tmp_path / "images.npy"]
    )
    for probabilities in json.loads(output):
        np.testing.assert_allclose(probabilities, classifier(images), atol=1e-4)
    stored = tf.train.list_variables(str(export / "variables" / "variables"))
    # Folded, each BN layer's four vectors are one bias.
    assert (
        sum(np.prod(shape) for _, shape in stored if shape)
        == classifier.count_params() - 4 * 3 * 64
    )
    graph = (export / "saved_model.pb").read_bytes()
    assert b"XlaCallModule" not in graph and b"CustomGradient" not in graph


def test_versions_count_up_and_the_newest_predicts(tmp_path):
    (tmp_path / "base" / "9").mkdir(parents=True)
    PHOTO.save(tmp_path / "p.png")
    assert export_model(linear_classifier(SHAPE, ["x", "y"]), tmp_path / "base").name == "10"
    assert next(predict_images(tmp_path / "base", tmp_path / "p.png")).label in "xy"
    manifest = tmp_path / "base/10/assets.extra/itn_tf.json"
    manifest.write_text('{"version": 2}')
    with pytest.raises(UserError, match="newer itn_tf"):
        next(predict_images(tmp_path / "base", tmp_path / "p.png"))


def test_a_batch_of_no_pictures_gets_empty_outputs(trained_run):
    loaded = tf.saved_model.load(str(trained_run / "export/1"))
    shapes = {"probabilities": (0, 10), "classes": (0, 10), "label": (0,), "familiarity": (0,)}
    for outputs in (
        loaded.signatures["serving_default"](image_bytes=tf.constant([], tf.string)),
        *(loaded.signatures["pixels"](images=np.zeros((0, n, n, 3), np.uint8)) for n in (0, 28)),
    ):
        assert {name: values.shape for name, values in outputs.items()} == shapes


@pytest.mark.parametrize("count", [1, 3, 5, 9, 17])
def test_a_batch_that_is_served_in_parts_keeps_its_order(large_export, count):
    classifier, loaded = large_export
    images = np.random.default_rng(count).integers(0, 256, (count, 200, 200, 1), np.uint8)
    files = tf.stack([tf.io.encode_png(image) for image in images])
    wanted = classifier.probabilities(images)
    assert len(np.unique(wanted.round(3), axis=0)) == count
    for found in (
        loaded.signatures["pixels"](images=images),
        loaded.signatures["serving_default"](image_bytes=files),
    ):
        np.testing.assert_allclose(found["probabilities"], wanted, atol=1e-4)


@pytest.fixture(scope="module")
def large_export(tmp_path_factory):
    """Its pictures are so large that four fill a part."""
    classifier = linear_classifier((200, 200, 1))
    return classifier, tf.saved_model.load(export_model(classifier, tmp_path_factory.mktemp("big")))
