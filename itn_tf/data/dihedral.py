"""Turned and mirrored copies of classes as further classes."""

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.data.stored import StoredImages
from itn_tf.errors import UserError


def with_dihedral_classes(data: Labelled) -> Labelled:
    """Eight classes for each. A network that must tell these apart suits unseen classes better."""
    if data.shape[0] != data.shape[1]:
        raise UserError("--dihedral_classes turns pictures, so give a square --image_size.")
    images, names = StoredImages(data.shape), list[str]()
    for is_mirrored in (False, True):
        for turns in range(4):
            how = ", mirrored" * is_mirrored + f", turned {90 * turns}°" * bool(turns)
            names += [name + how for name in data.class_names]
            for image in data.images:
                images.append(np.rot90(image[:, ::-1] if is_mirrored else image, turns))
    labels = np.add.outer(np.arange(8) * len(data.class_names), data.labels).ravel()
    return Labelled(images, labels, tuple(names), group_ids=np.tile(data.groups(), 8))
