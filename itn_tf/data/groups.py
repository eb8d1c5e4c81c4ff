"""Groups of pictures that are not independent: copies, shots of one scene, and the user's own."""

from dataclasses import replace

import numpy as np

from itn_tf.data.copies import exposed_alike, find_copies, fingerprints
from itn_tf.data.labelled import Labelled
from itn_tf.data.linkage import united
from itn_tf.data.scenes import find_scenes
from itn_tf.data.stored import subset
from itn_tf.data.thumbnails import thumbnails_of


def with_groups(data: Labelled) -> Labelled:
    """The same pictures, with `groups` filled in. Where the user gave one, no scene is sought."""
    count, thumbnails = len(data), thumbnails_of(data)
    if not count:
        return replace(data, thumbnails=thumbnails, group_ids=np.zeros(0, np.uint64))
    rows, marks = np.arange(count), data.marks()
    given = np.zeros(count, np.uint64) if data.group_ids is None else data.group_ids
    # Results must not depend on the order of the files, so pictures are taken in that of marks.
    order = np.argsort(marks, kind="stable")
    labels, sorted_thumbnails = data.labels[order], subset(thumbnails, order)
    prints = fingerprints(sorted_thumbnails)
    copies = united(
        find_copies(prints, labels, sorted_thumbnails),
        find_copies(exposed_alike(prints), labels, sorted_thumbnails),
    )
    scenes, searched = rows.copy(), np.flatnonzero((copies == rows) & (given[order] == 0))
    scenes[searched] = searched[find_scenes(subset(sorted_thumbnails, searched), labels[searched])]
    found = united(copies, scenes)[np.argsort(order)]
    ids = np.where(given > 0, given, marks)
    groups = united(found, ids)
    # A group is named after its shortest path, so that `a copy.jpg` does not move `a.jpg`.
    names = [""] * count if data.files is None else list(data.files["path"])
    leaders: dict[int, int] = {}
    for row in sorted(order, key=lambda row: (not given[row], len(names[row]), names[row])):
        leaders.setdefault(groups[row], row)
    return replace(data, thumbnails=thumbnails, group_ids=ids[[leaders[g] for g in groups]])
