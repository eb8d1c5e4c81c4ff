"""Compares our pretrained backbones with what torch_features.py saved.

make pretrained DATA=FOLDER
"""

import sys

import numpy as np

from itn_tf.backbones.catalog import make_backbone
from itn_tf.backbones.embedder import Embedder


def differences(arrays: dict[str, np.ndarray], case: str) -> list[float]:
    """The largest in the features, and in any patch's token."""
    images, tokens = arrays[f"{case} images"], arrays.get(f"{case} tokens")
    backbone = make_backbone(case.split()[0], images.shape[1:])
    ours = Embedder(backbone, ["features", *["tokens"] * (tokens is not None)])(images)
    gaps = [np.abs(ours["features"] - arrays[f"{case} features"]).max()]
    if tokens is not None:  # Ours lack the last layer's scale and shift.
        gamma, beta = backbone.get_layer("features").get_weights()
        gaps.append(np.abs(ours["tokens"].reshape(tokens.shape) * gamma + beta - tokens).max())
    return gaps


if __name__ == "__main__":
    saved = dict(np.load(sys.argv[1]))
    cases = dict.fromkeys(key.rpartition(" ")[0] for key in saved)
    found = {case: differences(saved, case) for case in cases}
    for name, gaps in found.items():
        print(f"{name}: the largest differences are", *(f"{gap:.1e}" for gap in gaps))
    sys.exit(not all(gap < 1e-3 for gaps in found.values() for gap in gaps))
