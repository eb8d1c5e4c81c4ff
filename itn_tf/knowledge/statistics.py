"""Class means, how pictures vary about them, and held-out pictures to check both against.

These are embeddings only: no picture is kept.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import scipy.linalg

from itn_tf.files import check_version, read_arrays, reading, write_arrays
from itn_tf.knowledge.calibration import fit_scale
from itn_tf.networks.prototypes import Prototypes, familiarity_scores
from itn_tf.warps.settings import WarpSettings

KNOWLEDGE = "knowledge.npz"
_VERSION = 1
# Chosen on validation photographs: the share of the covariance that is made round, and the logits'
# scale where there are few held-out pictures to go by.
_SHRINKAGE = 0.15
_USUAL_SCALE = 40.0


@dataclass(frozen=True)
class Knowledge:
    """Of K classes, in embeddings of size E. M probes are pictures that the network never saw."""

    sums: np.ndarray  # [K, E]; a picture counts as the mean of its views
    counts: np.ndarray  # [K]
    scatter: np.ndarray  # [E, E], of views about their class's mean
    freedom: np.ndarray  # The scatter's degrees of freedom.
    centre: np.ndarray  # [E]; it stays where it is when classes are added
    spread: np.ndarray  # [E], the variance of the means about it; so does this
    probes: np.ndarray  # [M, E]
    probe_labels: np.ndarray  # [M]
    probe_parts: np.ndarray  # [M, E]: what each added to its class's sum, or zeros
    borrowed: np.ndarray  # Familiarity scores of other classes' pictures, where probes are too few.
    ranges: np.ndarray  # JSON of the warps that views are drawn from
    marks: np.ndarray  # of the pictures that were learned from
    banks: np.ndarray  # Digests of the banks that the scatter includes.

    @classmethod
    def of(cls, classes: Iterable[np.ndarray], ranges: WarpSettings, marks: np.ndarray) -> Self:
        """From each class's views, `[views, n, E]`."""
        sums, counts, scatter, freedom = [], [], np.float32(0), 0
        for views in classes:
            sums.append(views.mean(0).sum(0))
            counts.append(views.shape[1])
            scatter, freedom = scatter + _scatter(views), freedom + views[..., 0].size - 1
        means = np.stack([total / count for total, count in zip(sums, counts, strict=True)])
        none = np.zeros((0, len(sums[0])), np.float32)
        return cls(
            sums=np.stack(sums),
            counts=np.array(counts),
            scatter=np.asarray(scatter),
            freedom=np.array(freedom),
            centre=means.mean(0),
            spread=means.var(0),
            probes=none,
            probe_labels=np.zeros(0, int),
            probe_parts=none,
            borrowed=np.zeros(0, np.float32),
            ranges=np.array(json.dumps(ranges.flat())),
            marks=marks,
            banks=np.zeros(0, str),
        )

    def warps(self) -> WarpSettings:
        return WarpSettings.create(**json.loads(str(self.ranges)))

    def with_probes(self, embeddings: np.ndarray, labels: np.ndarray) -> Self:
        """With pictures that are only checked against."""
        return self._probed(embeddings, labels, np.zeros_like(embeddings))

    def with_pictures(self, views: np.ndarray, labels: np.ndarray, marks: np.ndarray) -> Self:
        """With pictures that join their classes, which may be new. Each is left out to probe."""
        more = max(0, labels.max() + 1 - len(self.counts))
        sums, counts = np.pad(self.sums, [(0, more), (0, 0)]), np.pad(self.counts, (0, more))
        np.add.at(sums, labels, views.mean(0))
        np.add.at(counts, labels, 1)
        grown = replace(self, sums=sums, counts=counts, marks=np.concatenate([self.marks, marks]))
        return grown._probed(views[0], labels, views.mean(0))

    def with_variation(self, classes: Iterable[np.ndarray], bank: str) -> Self:
        """With what the views of a bank's classes show of how pictures vary."""
        other = self.of(classes, self.warps(), self.marks)
        scatter, freedom = self.scatter + other.scatter, self.freedom + other.freedom
        return replace(self, scatter=scatter, freedom=freedom, banks=np.append(self.banks, bank))

    def _probed(self, embeddings: np.ndarray, labels: np.ndarray, parts: np.ndarray) -> Self:
        return replace(
            self,
            probes=np.concatenate([self.probes, embeddings]),
            probe_labels=np.concatenate([self.probe_labels, labels]),
            probe_parts=np.concatenate([self.probe_parts, parts]),
        )

    @cached_property
    def whitening(self) -> np.ndarray:
        """`[E, E]`, after which pictures of one class vary about equally in every direction."""
        within = self.scatter.astype(np.float64) / max(1, int(self.freedom))
        scale = np.sqrt(within.diagonal() + self.spread)
        scale += 0.1 * scale.mean() + 1e-6  # A channel that hardly ever fires is not magnified.
        within /= np.outer(scale, scale)
        floor = _SHRINKAGE * within.diagonal().mean() + 1e-4
        root = np.linalg.cholesky((1 - _SHRINKAGE) * within + floor * np.eye(len(scale)))
        inverse = scipy.linalg.lapack.dtrtri(root, lower=True)[0]
        return np.asarray(inverse.T / scale[:, None], np.float32)

    def directions(self, embeddings: np.ndarray) -> np.ndarray:
        """`[N, E]` unit vectors in the whitened space."""
        points = (embeddings - self.centre).astype(np.float32) @ self.whitening
        return np.asarray(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9))

    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The probes' `[M, K]` cosines and labels, each left out of a class that has others."""
        included = np.asarray(self.probe_parts.any(1))
        usable = self.counts[self.probe_labels] > included
        labels, points = self.probe_labels[usable], self.directions(self.probes[usable])
        cosines = points @ self.directions(self.sums / self.counts[:, None]).T
        others = self.counts[labels] - included[usable]
        own = self.directions((self.sums[labels] - self.probe_parts[usable]) / others[:, None])
        cosines[np.arange(len(labels)), labels] = (points * own).sum(1)
        return cosines, labels

    def prototypes(self) -> Prototypes:
        """The calibrated layer that tells these classes."""
        cosines, labels = self.held_out()
        reference = np.sort(np.concatenate([familiarity_scores(cosines), self.borrowed]))
        layer = Prototypes(len(self.centre), len(self.counts), len(reference), name="prototypes")
        directions = self.directions(self.sums / self.counts[:, None]).T
        scale = np.array(fit_scale(cosines, np.eye(len(self.counts))[labels], _USUAL_SCALE))
        layer.set_weights([self.centre, self.whitening, directions, scale, reference])
        return layer

    def save(self, run: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        write_arrays(run / KNOWLEDGE, arrays | {"version": _VERSION})

    @classmethod
    def load(cls, run: Path) -> Self:
        with reading(run / KNOWLEDGE, "Give a finished run folder of `train` or `adapt`."):
            arrays = read_arrays(run / KNOWLEDGE)
            check_version(run / KNOWLEDGE, int(arrays.pop("version")), _VERSION)
            return cls(**arrays)


def _scatter(views: np.ndarray) -> np.ndarray:
    flat = views.reshape(-1, views.shape[2]).astype(np.float32)
    flat = flat - flat.mean(0)
    return np.asarray(flat.T @ flat)
