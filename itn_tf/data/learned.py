"""What a run remembers of the pictures that it learned from, so that no copy is measured on."""

from collections.abc import Iterable, Mapping

import numpy as np

from itn_tf.data.copies import FINGERPRINT, find_copies, fingerprints
from itn_tf.data.labelled import Labelled
from itn_tf.data.marks import mark
from itn_tf.data.thumbnails import thumbnails_of

RECORD = np.dtype([("class", np.uint64), ("fingerprint", np.float16, FINGERPRINT)])


def records(parts: Iterable[Labelled]) -> np.ndarray:
    """A `RECORD` for each picture."""
    found = [np.zeros(0, RECORD)]
    for part in parts:
        classes = np.array([mark(np.zeros(0), name) for name in part.class_names], np.uint64)
        found.append(own := np.zeros(len(part), RECORD))
        own["class"], own["fingerprint"] = classes[part.labels], fingerprints(thumbnails_of(part))
    return np.concatenate(found)


def renamed(known: np.ndarray, fates: Mapping[str, str]) -> np.ndarray:
    """The records, once some classes have other names."""
    found = known.copy()
    for old, new in fates.items():
        found["class"][known["class"] == mark(np.zeros(0), old)] = mark(np.zeros(0), new)
    return found


def are_learned(data: Labelled, known: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Whether each picture has one of these `marks`, or copies a `known` record of its class."""
    both = np.concatenate([known, records([data])])
    labels = np.unique(both["class"], return_inverse=True)[1]
    copies = find_copies(both["fingerprint"].astype(np.float32), labels)
    keys = copies * len(both) + labels
    return np.isin(keys[len(known) :], keys[: len(known)]) | np.isin(data.marks(), marks)
