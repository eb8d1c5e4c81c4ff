"""Compares our pretrained backbones with what torch_features.py saved.

make pretrained DATA=FOLDER
"""

import sys

import numpy as np

from itn_tf.backbones.catalog import make_backbone
from itn_tf.backbones.embedder import Embedder


def gap(arrays: dict[str, np.ndarray], case: str) -> float:
    images, tokens = arrays[f"{case} images"], arrays.get(f"{case} tokens")
    backbone = make_backbone(case.split()[0], images.shape[1:])
    ours = Embedder(backbone, ["features", *["tokens"] * (tokens is not None)])(images)
    gaps = [np.abs(ours["features"] - arrays[f"{case} features"]).max()]
    if tokens is not None:  # Ours lack the last layer's scale and shift.
        gamma, beta = backbone.get_layer("features").get_weights()
        gaps.append(np.abs(ours["tokens"].reshape(tokens.shape) * gamma + beta - tokens).max())
    return float(np.max(gaps))


if __name__ == "__main__":
    saved = dict(np.load(sys.argv[1]))
    found = {case: gap(saved, case) for case in dict.fromkeys(k.rpartition(" ")[0] for k in saved)}
    for name, value in found.items():
        print(f"{name}: the largest difference is {value:.1e}")
    sys.exit(not all(value < 1e-3 for value in found.values()))
