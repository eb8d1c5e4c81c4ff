"""Makes the benchmark's runs and pictures, unless they are there."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from samples import basis_path, cifar100, data_folder, made, pictures

import itn_tf
from itn_tf.data.pictures import decode, find_pictures
from itn_tf.files import replacing
from itn_tf.training.settings import DINOV2, RESNET
from itn_tf.warps.tessellation import field_basis

sys.path.append(str(Path(__file__).parents[1] / "accuracy"))
from make_affnist import make_affnist

NETWORKS = (("bcnn", 28), ("resnet32", 32), ("resnet18", 224), ("dinov2", 224))


def photographs(count: int, rows: int, columns: int, name: str) -> None:
    """JPEGs that are mosaics of real photographs, and so as detailed as those."""
    tiles = np.stack([decode(path) for path in find_pictures(data_folder() / "content")])
    for number in range(count):
        if not (path := made(f"{name}_{count}/{number % 10}/{number}.jpg")).exists():
            chosen = np.random.default_rng(number).choice(tiles, (rows, columns))
            mosaic = chosen.swapaxes(1, 2).reshape(rows * tiles.shape[1], -1, 3)
            with replacing(path) as draft:
                Image.fromarray(mosaic).save(draft, "JPEG", quality=90)


def subsets() -> None:
    data = np.load(cifar100())
    images, labels = data["x_train"], data["y_train"]
    save = partial(np.savez, allow_pickle=False)
    for count in (10, 100):
        save(
            made(f"classes_{count}"), x_train=images[labels < count], y_train=labels[labels < count]
        )
    for count in (1000, 10000):
        mirrored = images[:count, :, ::-1]  # Or they would be copies of the runs' own pictures.
        save(made(f"images_{count}"), x_train=mirrored, y_train=labels[:count] % 10)
    for count in (5, 50):
        rows = np.concatenate([np.flatnonzero(labels == 50 + c)[:5] for c in range(count)])
        save(made(f"support_{count}"), x_train=images[rows], y_train=labels[rows])


def runs() -> None:
    """Their speed does not depend on how well they are trained."""
    for network, side in NETWORKS:
        run = made(f"{network}_{side}")
        if not (run / "picture.jpg").exists():
            count = 100 if side > 96 else 1000
            np.savez(f"{run}.npz", x_train=pictures(side, count), y_train=np.arange(count) % 10)
            backbone = {"resnet18": RESNET, "dinov2": DINOV2}.get(network, network)
            flags = {"backbone": backbone, "method": "plain", "steps": 10}
            flags |= {"train_layers": "none"} if side > 96 else {}
            itn_tf.train_classifier(data=f"{run}.npz", out=run, **flags)
            itn_tf.export_model(run, f"{run}.tflite", precision="int8")
            if network == "dinov2":
                itn_tf.export_model(run, f"{run}.onnx")
            Image.fromarray(pictures(side, 1).squeeze()).save(run / "picture.jpg")


if __name__ == "__main__":
    made("").mkdir(parents=True, exist_ok=True)
    np.save(basis_path(), field_basis(2, "closed"))
    if "race" in sys.argv and not made("affnist_style.npz").exists():
        make_affnist(str(data_folder() / "mnist.npz"), made("affnist_style.npz"))
    if not made("styles").exists():
        itn_tf.export_styles(out=made("styles"))
    photographs(20, 1, 1, "small")
    photographs(200, 1, 1, "small")
    if {"reading", "growth"} & {*sys.argv}:
        photographs(200, 6, 8, "jpegs")
        photographs(2000, 6, 8, "jpegs")
    if "reading" in sys.argv:
        photographs(200, 12, 16, "phone")
    subsets()
    runs()
