"""What a classifier made from a bank knows of its classes."""

from dataclasses import replace

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.interpolation.learning import Learned
from itn_tf.interpolation.store import Bank, read_component
from itn_tf.knowledge.statistics import Knowledge
from itn_tf.networks.prototypes import familiarity_scores
from itn_tf.warps.settings import WarpSettings

_BORROWED = 100


def bank_knowledge(bank: Bank, learned: Learned, support: Labelled) -> Knowledge:
    """The bank's classes show how pictures vary, and how near a class's next picture lies."""
    classes = [read_component(bank.folder, name).embeddings.astype("f") for name in bank.names]
    known = Knowledge.of(
        (own[None] for own in classes), WarpSettings(warp=("none",)), support.marks()[:0]
    )
    # The learned network is not quite the template, so its embeddings are shifted.
    seen = learned.network.run(support.images, learned.affine, learned.kernels).embeddings
    shift = (seen - bank.network.run(support.images).embeddings).mean(0)
    empty = replace(
        known, sums=known.sums[:0], counts=known.counts[:0], centre=known.centre + shift
    )
    knowledge = empty.with_pictures(seen[None], support.labels, support.marks())

    shots, borrowed = round(float(np.median(support.counts()))), []
    rivals = knowledge.directions(knowledge.sums / knowledge.counts[:, None])[1:]
    for own in classes[:_BORROWED]:
        count = min(shots, len(own) - 1)
        others = own[count:][: max(1, _BORROWED // len(classes))]
        points = knowledge.directions(np.vstack([own[:count].mean(0), others]) + shift)
        borrowed += list(familiarity_scores(points[1:] @ np.vstack([points[0], rivals]).T).numpy())
    # The support's own pictures, each left out, take the place of borrowed ones as they grow.
    wanted = max(0, _BORROWED // 2 - len(knowledge.held_out()[1]))
    quantiles = np.quantile(borrowed, (np.arange(wanted) + 0.5) / max(1, wanted))
    return replace(knowledge, borrowed=quantiles.astype(np.float32))
