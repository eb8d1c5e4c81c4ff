"""A picture's patch tokens as a few weighted ones, which are cheap to store and to learn from."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

_KEPT = 32  # On validation pictures, a head learned as well from these as from all 256.


def condensed(tokens: np.ndarray) -> np.ndarray:
    """`[N, h, w, D]` as `[N, 32, D + 1]`: each cluster's mean, and then its share of the picture.

    Average linkage merges the plain parts first, and leaves an odd patch by itself.
    """
    found = np.zeros((len(tokens), _KEPT, tokens.shape[3] + 1), np.float16)
    for x, own in zip(tokens.reshape(len(tokens), -1, tokens.shape[3]), found, strict=True):
        clusters = np.arange(len(x))
        if len(x) > _KEPT:
            squares = (products := x @ x.T).diagonal()
            distances = np.sqrt((squares[:, None] + squares - 2 * products).clip(0))
            tree = hierarchy.average(squareform(distances, checks=False))
            clusters = hierarchy.fcluster(tree, _KEPT, "maxclust") - 1
        members = np.eye(_KEPT, dtype=np.float32)[:, clusters]
        own[:, :-1], own[:, -1] = members @ x / members.sum(1)[:, None].clip(1), members.mean(1)
    return found
