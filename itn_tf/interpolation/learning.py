"""The few-shot methods: from a support set to a network and a head."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from itn_tf.interpolation.calibration import leave_one_out
from itn_tf.interpolation.fitting import FineTuner, Scope, Task, Tuned
from itn_tf.interpolation.heads import Head, dense, nearest_centroid
from itn_tf.interpolation.methods import RATES, Method
from itn_tf.interpolation.network import Network
from itn_tf.interpolation.pictures import Pictures, Support
from itn_tf.interpolation.selection import select
from itn_tf.interpolation.settings import LearnSettings
from itn_tf.interpolation.spaces import composite_space, principal_space
from itn_tf.knowledge.calibration import fit_scale

_SCOPES: dict[str, Scope] = {
    "last": "head",
    "bn": "bn",
    "max": "bn",
    "combn": "space",
    "pcbn": "space",
}
_TEMPERING_PICTURES = 32


@dataclass(frozen=True)
class Learned:
    """A new classifier."""

    network: Network
    head: Head
    affine: np.ndarray | None = None  # None keeps the template's.
    kernels: Sequence[np.ndarray] = ()
    weights: dict[int, float] = field(default_factory=dict)  # of the components, by number

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self.head.logits(self.network.run(images, self.affine, self.kernels))

    def logits_of(self, pictures: Pictures, rows: np.ndarray) -> np.ndarray:
        """`logits`, from what is already known of the pictures if the template is unchanged."""
        if self.affine is None:
            return self.head.logits(pictures.outputs(rows))
        return self.logits(pictures.images[rows])


class Learner:
    """Learns tasks among `pictures` by any method. Later tasks reuse the graphs of earlier ones."""

    def __init__(self, pictures: Pictures, network: Network | None = None) -> None:
        """`network` replaces the bank's template, for methods that use no components."""
        self.pictures, self.bank = pictures, pictures.bank
        self.network = network or self.bank.network
        self._tuner = FineTuner(self.network)

    def learn(
        self,
        method: Method,
        supports: Sequence[Support],
        settings: LearnSettings,
        chosen: Sequence[list[np.ndarray]] = (),
    ) -> list[Learned]:
        """A calibrated classifier for each of some tasks of one size.

        Args:
            chosen: each task's components, where the support itself is not to choose them.
        """
        if method.family in ("default", "plda"):
            moves = settings.reach, settings.shared, settings.components
            own = moves if method.family == "default" else ()
            return [self._by_evidence(support, *own) for support in supports]
        if method.family == "centroid":
            results = [self._centroid(support) for support in supports]
        else:
            chosen = chosen or [self.choose(method, support, settings) for support in supports]
            results = self._by_descent(method, supports, chosen, settings)
        return [self._tempered(*pair) for pair in zip(results, supports, strict=True)]

    def choose(self, method: Method, judged: Support, settings: LearnSettings) -> list[np.ndarray]:
        """The components that `method` takes for each class, going by the `judged` pictures."""
        if method.family not in ("combn", "pcbn", "single"):
            return []
        if method.selection == "all":
            return [np.arange(len(self.bank.names))]
        return select(method, self.pictures.scores(judged.rows), judged, settings)

    def _by_evidence(
        self, support: Support, reach: float = 0, shared: float = 0, count: int = 0
    ) -> Learned:
        """PLDA on a ComBN of the template and the components.

        Args:
            reach: the weight on the components of the bank classes that are most like the new ones.
            shared: the weight on all components alike, which carries the template to their domain.
            count: how many components are nearest to each class.
        """
        bank, plda = self.bank, self.bank.plda
        # The bank's classes describe "the rest" better than a few pictures of it do.
        own = support.labels == 0 if support.against_rest else slice(None)
        rows, labels = support.rows[own], support.labels[own]
        counts = np.bincount(labels)

        def class_means(points: np.ndarray) -> np.ndarray:
            return np.stack([points[labels == label].mean(0) for label in range(len(counts))])

        projection, affine, alpha = plda.projection, None, np.zeros(len(bank.names), np.float32)
        points = plda.project(self.pictures.outputs(rows).embeddings)
        if reach or shared:
            means = class_means(points)
            evidence = plda.score(bank.means, means, counts) - plda.score(
                bank.means, means, 0 * counts
            )
            nearest = np.argsort(-evidence, 0)[:count]
            np.add.at(alpha, nearest.ravel(), reach / nearest.size)
            alpha += shared / len(alpha)
            affine = (1 - alpha.sum()) * self.network.affine + np.tensordot(alpha, bank.affines, 1)
            # The statistics follow the move to first order: their mean shifts, their shape stays.
            projection = projection.copy()
            projection[-1] -= alpha @ bank.drifts @ projection[:-1]
            points = dense(
                self.network.run(self.pictures.images[rows], affine).embeddings, projection
            )

        means, calibration = class_means(points), bank.calibration.at(counts)
        if support.against_rest:
            weights = (
                plda.log_densities(means[[0, 0]], np.array([counts[0], 0])) * calibration.rest_scale
            )
            weights[-1, 0] += calibration.rest_bias
        else:
            logits, truth = leave_one_out(plda, points, labels, means, counts)
            scale = fit_scale(logits, np.eye(len(counts))[truth], float(calibration.ways_scale))
            weights = plda.log_densities(means, counts) * scale
        used = {int(j): float(alpha[j]) for j in np.flatnonzero(alpha)}
        return Learned(
            self.network, Head(weights.astype(np.float32), projection), affine, weights=used
        )

    def _centroid(self, support: Support) -> Learned:
        features = self.pictures.outputs(support.rows).features
        return Learned(self.network, nearest_centroid(features, support.labels, support.classes))

    def _by_descent(
        self,
        method: Method,
        supports: Sequence[Support],
        chosen: Sequence[list[np.ndarray]],
        settings: LearnSettings,
    ) -> list[Learned]:
        scope = _SCOPES.get(method.family, "all")
        rate = settings.learning_rate or RATES[method.family]
        tasks = [self._task(method, *pair) for pair in zip(supports, chosen, strict=True)]
        results = self._tuner(tasks, scope, rate, settings.steps_of(method), settings.seed)
        return [
            Learned(
                self.network,
                Head(tuned.head),
                None if scope == "head" else tuned.affine,
                tuned.kernels,
                self._component_weights(tuned, np.unique(np.concatenate(own))) if own else {},
            )
            for tuned, own in zip(results, chosen, strict=True)
        ]

    def _task(self, method: Method, support: Support, chosen: list[np.ndarray]) -> Task:
        head = np.zeros((self.network.feature_size + 1, support.classes), np.float32)
        task = Task(self.pictures.images[support.rows], support.labels, head)
        if not chosen:
            return task
        if method.selection != "all":
            head[:, : len(chosen)] = np.stack([self.bank.heads[own].mean(0) for own in chosen], 1)
        rule = composite_space if method.family == "combn" else principal_space
        tables = self.network.by_layer(self.bank.affines[np.unique(np.concatenate(chosen))])
        return task._replace(
            spaces=list(map(rule, tables, self.network.by_layer(self.network.affine)))
        )

    def _component_weights(self, tuned: Tuned, used: np.ndarray) -> dict[int, float]:
        """The one mixture of the components that comes closest to the result, over all layers."""
        table = self.bank.affines[used].reshape(len(used), -1)
        weights = np.linalg.lstsq(table.T, tuned.affine.ravel())[0]
        return dict(zip(used.tolist(), weights.tolist(), strict=True))

    @cached_property
    def _probe(self) -> Pictures:
        return Pictures(self.bank, self.bank.exemplars(_TEMPERING_PICTURES))

    def _tempered(self, learned: Learned, support: Support) -> Learned:
        """Scales the logits to agree with calibrated PLDA on the support and on bank pictures.

        No picture is held out from a descent, so there is nothing else to calibrate it on.
        """
        teacher, logits, targets = self._by_evidence(support), [], []
        own = support.rows[:: -(-len(support.rows) // _TEMPERING_PICTURES)]
        foreign = np.arange(len(self._probe.images))
        for pictures, rows in ((self.pictures, own), (self._probe, foreign)):
            logits.append(learned.logits_of(pictures, rows))
            targets.append(softmax(teacher.logits_of(pictures, rows), 1) / len(rows))
        scale = fit_scale(np.concatenate(logits), np.concatenate(targets))
        return replace(learned, head=learned.head.scaled(scale))
