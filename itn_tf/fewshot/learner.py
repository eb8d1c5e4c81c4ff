"""The few-shot methods: from a support set to a network and a head."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.embedder import Embedder
from itn_tf.data.labelled import Labelled
from itn_tf.fewshot.methods import RATES, Method
from itn_tf.fewshot.settings import LearnSettings
from itn_tf.fewshot.support import Pictures, Support
from itn_tf.heads.calibration import fit_scale
from itn_tf.heads.linear import Head, nearest_centroid
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.interpolation.finetuning import FineTuner, Task
from itn_tf.interpolation.selection import rank_components

_SCOPES = {"max": "bn", "sgm": "full", "l2": "full"}
_TEMPERING_PICTURES = 32
# The paper's selection by threshold: the accuracy to pass, and how many components it takes.
_THRESHOLD, _FEWEST, _MOST = 0.75, 3, 10


class Learned(NamedTuple):
    """A new classifier."""

    head: Head
    affine: np.ndarray | None = None  # None keeps the template's.
    kernels: Sequence[np.ndarray] = ()
    scale: float = 1.0
    components: Sequence[tuple[Any, float]] = ()  # Their numbers and weights.


class Learner:
    """Learns tasks among `pictures` by any method. Later tasks reuse the graphs of earlier ones."""

    def __init__(self, pictures: Pictures, template: Backbone | None = None) -> None:
        """`template` replaces the bank's, for methods that use no components."""
        self.pictures, self.bank = pictures, pictures.bank
        self.embed = Embedder(template) if template else self.bank.embed
        self._tuner = FineTuner(self.embed.backbone)

    def learn(
        self, method: Method, support: Support, settings: LearnSettings, chosen: list[np.ndarray]
    ) -> Learned:
        """A calibrated classifier, from the components that `choose` gave."""
        if method.family in ("default", "plda"):
            return self._by_plda(support, settings if method.family == "default" else None)
        if method.family == "centroid":
            features = self.pictures.readout("features", support.rows)
            return self._tempered(Learned(nearest_centroid(features, support.labels)), support)
        return self._tempered(self._by_descent(method, support, settings, chosen), support)

    def logits(self, learned: Learned, rows: np.ndarray, of: Pictures | None = None) -> np.ndarray:
        pictures, name = of or self.pictures, learned.head.reads
        if learned.affine is None:
            return learned.scale * learned.head.logits(pictures.readout(name, rows))
        if learned.affine is self.bank.moved.affine:
            return learned.scale * learned.head.logits(pictures.moved(rows))
        readouts = self.embed(pictures.images[rows], learned.affine, learned.kernels)
        return learned.scale * learned.head.logits(readouts[name])

    def choose(self, method: Method, seen: Support, settings: LearnSettings) -> list[np.ndarray]:
        """Each class's components. If none passes the threshold, the best stays; or none does."""
        if method.family not in ("combn", "pcbn", "single"):
            return []
        if method.selection == "all":
            return [np.arange(len(self.bank.names))]
        scores, by_threshold = self.pictures.scores(seen.rows), method.selection == "threshold"
        if (threshold := settings.selection_threshold) is None:
            threshold = _THRESHOLD if by_threshold else -1
        chosen = []
        for label in seen.own_labels():
            given = scores, seen.labels == label, method.selection == "loss"
            passing = rank_components(*given, threshold)
            if by_threshold:
                chosen.append(passing[: _MOST if len(passing) >= _FEWEST else 0])
            else:
                best = passing if len(passing) else rank_components(*given)[:1]
                chosen.append(best[: method.count or settings.components])
        return chosen

    def _by_plda(self, support: Support, moves: LearnSettings | None = None) -> Learned:
        """PLDA; with `moves`, on a ComBN of the template and the components that needs no descent.

        Its `shared` weight carries the template to the bank's domain. Its `reach` goes to the
        bank's classes that are most like the new ones. By default, the first is what the bank's
        validation chose, and the second, which validation classes gained nothing by, is 0.
        """
        bank, shared, reach = self.bank, 0.0, 0.0
        origin, alpha = bank.unmoved, np.zeros(len(bank.names))
        if moves and moves.shared is not None:
            shared, reach = moves.shared, moves.reach or 0.0
        elif moves:
            origin, reach = bank.moved, moves.reach or 0.0
            alpha += (bank.step or 0) / len(alpha)
        # The bank's classes describe "the rest" better than a few pictures of it do.
        own = support.labels < len(support.own_labels())
        rows, names = support.rows[own], tuple(map(str, support.own_labels()))
        pictures = Labelled(self.pictures.images[rows], support.labels[own], names)
        plda, affine = origin.plda, origin.affine
        embeddings = (
            self.pictures.readout("embeddings", rows)
            if affine is None
            else self.pictures.moved(rows)
        )
        if moves and (reach or shared):
            counts, means = ClassStatistics().with_pictures(pictures, embeddings[None]).moments()
            new, anything = (plda.given(plda.project(means), n) for n in (counts, 0 * counts))
            evidence = new.log_densities(origin.means) - anything.log_densities(origin.means)
            nearest = np.argsort(-evidence, 0)[: moves.components].ravel()
            more = np.bincount(nearest, None, len(alpha)) * reach / len(nearest) + shared / len(
                alpha
            )
            start, alpha = self._tuner.affine, alpha + more
            affine = (start if affine is None else affine) + np.tensordot(
                more, bank.affines - start, 1
            )
            # The statistics follow this move to first order: their mean shifts, their shape stays.
            plda = replace(plda, projection=plda.projection.copy())
            plda.projection[-1] -= more @ bank.drifts @ plda.projection[:-1]
            embeddings = self.embed(pictures.images, affine)["embeddings"]
        expected = origin.calibration.at(pictures.counts())
        if support.against_rest:
            head = plda.given(plda.project(embeddings.mean(0)[None]), np.array([len(rows), 0]))
            head.weights[-1, 0] += expected.rest_bias / (scale := float(expected.rest_scale))
        else:
            statistics = ClassStatistics().with_pictures(pictures, embeddings[None])
            head, scale = plda.calibrated(statistics, float(expected.ways_scale))
        return Learned(head, affine, (), scale, [(j, alpha[j]) for j in np.flatnonzero(alpha)])

    def _by_descent(
        self, method: Method, support: Support, settings: LearnSettings, chosen: list[np.ndarray]
    ) -> Learned:
        bank, used = self.bank, np.unique(np.concatenate([np.zeros(0, int), *chosen]))
        task = Task(self.pictures.images[support.rows], support.labels, None, bank.affines[used])
        if chosen and method.selection != "all":
            heads = np.stack([bank.heads[own].mean(0) for own in chosen], 1)
            task = task._replace(head=np.pad(heads, [(0, 0), (0, int(support.against_rest))]))
        scope, rate = _SCOPES.get(method.family, method.family), settings.learning_rate
        rate = 0.0 if method.is_frozen else rate or RATES[method.family]
        tuned = self._tuner(task, scope, rate, settings.steps_of(method), settings.seed)
        if not chosen:
            return Learned(*tuned)
        # The one mixture of the components that comes closest to the result, over all layers.
        weights = np.linalg.lstsq(
            task.components.reshape(len(used), -1).T, np.asarray(tuned.affine).ravel()
        )
        return Learned(*tuned, components=[*zip(used, weights[0], strict=True)])

    @cached_property
    def _exemplars(self) -> Pictures:
        return Pictures(self.bank, self.bank.exemplars(_TEMPERING_PICTURES))

    def _tempered(self, learned: Learned, support: Support) -> Learned:
        """Scales the logits to agree with calibrated PLDA on the support and on bank pictures.

        No picture is held out from a descent, so there is nothing else to calibrate it on.
        """
        own = support.rows[:: -(-len(support.rows) // _TEMPERING_PICTURES)]
        foreign, teacher = np.arange(len(self._exemplars.images)), self._by_plda(support)
        both = (own, self.pictures), (foreign, self._exemplars)
        logits = np.vstack([self.logits(learned, *part) for part in both])
        targets = [softmax(self.logits(teacher, *part), 1) / len(part[0]) for part in both]
        return learned._replace(scale=fit_scale(logits, np.vstack(targets)))
