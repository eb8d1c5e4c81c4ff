"""Compares our pretrained backbones with what torch_features.py saved.

make pretrained DATA=FOLDER
"""

import sys

import numpy as np

from itn_tf.backbones.catalog import make_backbone
from itn_tf.data.batches import in_batches
from itn_tf.data.pixels import centred

BOUND = 1e-3


def differences(arrays: dict[str, np.ndarray], case: str) -> dict[str, list[float]]:
    """For the features and any patches' tokens: the largest of ours, and of PyTorch's float32."""
    images, names = arrays[f"{case} images"], ["features", "tokens"][: 1 + ("dinov2" in case)]
    backbone = make_backbone(case.split()[0], images.shape[1:])
    ours = in_batches(lambda batch: backbone.body(names)(centred(batch)), images)
    if "tokens" in ours:  # Ours lack the last layer's scale and shift.
        gamma, beta = backbone.get_layer("features").get_weights()
        ours["tokens"] = ours["tokens"].reshape(len(images), -1, len(gamma)) * gamma + beta
    return {
        name: [
            np.abs(own - arrays[f"{case} {name}"]).max()
            for own in (ours[name], arrays[f"{case} {name}_in_float32"])
        ]
        for name in names
    }


if __name__ == "__main__":
    saved, passed = dict(np.load(sys.argv[1])), True
    for case in dict.fromkeys(key.rpartition(" ")[0] for key in saved):
        for name, (gap, rounding) in differences(saved, case).items():
            print(f"{case} {name}: ours differ by {gap:.1e}, PyTorch's float32 by {rounding:.1e}")
            passed &= bool(gap < BOUND + rounding)
    sys.exit(not passed)
