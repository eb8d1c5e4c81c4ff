"""Edits the classes and the pictures of a run's statistics. The network stays as it is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from itn_tf.backbones.embedder import Embedder, Readouts
from itn_tf.data.copies import exposed_alike, find_copies
from itn_tf.data.labelled import Labelled
from itn_tf.data.learned import records
from itn_tf.errors import UserError
from itn_tf.evaluation.held_out import Fitted
from itn_tf.fewshot.restacking import KeptHeads, restacked
from itn_tf.heads.classifier import Classifier
from itn_tf.heads.layer import Member
from itn_tf.heads.patch import Patch
from itn_tf.heads.plda import PLDA
from itn_tf.heads.refitting import POOLED_HEADS, Voter, pooled_voter, voter_of
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import WhitenedMeans
from itn_tf.warps.policy import WarpPolicy

_MOST_VIEWS, _ALL_VIEWS = 6, 300
_GONE = " "  # The answer of a class that is removed. No class has this name.
_ONLY_SUMS = (
    "A run of 0.1.0 keeps only a sum of each class, so the pictures that it learned from cannot be "
    "relabelled, suspected or shown. Train anew for that."
)


class Editor:
    """Makes one new classifier from an old one.

    Attributes:
        kept: the heads that learned from more than the statistics hold. They go on voting.
        notes: what this run does not allow, in words.
    """

    def __init__(self, old: Classifier, statistics: ClassStatistics) -> None:
        self.old, self.statistics, self.notes = old, statistics, list[str]()
        (_, *members), edits, spans = old.head.members(), old.head.edits(), old.backbone.spans()
        voters = [voter_of(member, statistics, spans) for member in members]
        self.kept = [member for member, voter in zip(members, voters, strict=True) if not voter]
        self.voters = [voter for voter in voters if voter]
        self.columns, self.bias = [[*own] for own in edits.columns], old.head.bias.numpy()
        if not old.head.is_edited:  # The prior is added anew, for all heads together.
            self.bias -= np.log(statistics.frequencies[: len(self.bias)])
        self._was_taught, self._known, self._said = False, len(old.class_names), [*old.class_names]
        self._moved: Labelled | None = None  # The pictures that have a new label.

    def rename(self, fates: Mapping[str, str], names: Sequence[str]) -> None:
        """Classes go on under their `fates`, or are removed; `names` are all of them afterwards."""
        statistics, merged = self.statistics, dict[str, list[int]]()
        later = statistics.class_names[len(self.columns) :]  # The kept heads do not know these.
        for name, own in zip(statistics.class_names, self.columns, strict=False):
            if name in fates:
                merged.setdefault(fates[name], []).extend(own)
        self.columns, self._known = [*merged.values()], len(set(fates.values()))
        self._said = [fates.get(name, _GONE) for name in statistics.class_names]
        self.kept *= len(merged) > 1
        self._was_taught = any(fates.get(name) in merged for name in later)
        policy = WarpPolicy.from_json(statistics.ranges)
        alone = {old: new for old, new in fates.items() if [*fates.values()].count(new) == 1}
        limits = tuple((alone[name], own) for name, own in policy.classes if name in alone)
        ranges = replace(policy, classes=limits).with_classes(names).to_json()
        answers = [fates.get(name, name and _GONE) for name in statistics.column("answer", [""])]
        statistics = replace(
            statistics, columns={**statistics.columns, "answer": np.array(answers, str)}
        )
        self.statistics = replace(statistics.with_classes(names, fates), ranges=ranges)

    def add(self, pictures: Labelled, seed: int) -> dict[str, Any]:
        """Takes pictures whose labels number the classes. Returns what they were to the run."""
        statistics, names = self.statistics, self.statistics.class_names
        if statistics.has_sums:
            summed = np.isin(
                pictures.marks(), np.setdiff1d(statistics.learned, statistics.rows["digest"])
            )
            pictures = pictures[~summed]
            self.notes.append(
                _ONLY_SUMS
                + f" {summed.sum()} of them were given again, and left out." * bool(summed.any())
            )
        pictures = pictures[np.sort(np.unique(pictures.marks(), return_index=True)[1])]
        if not len(pictures):
            return {"added": 0, "known": 0, "relabelled": []}
        before = statistics.pictures()
        twins, groups = _twins(before, pictures)
        # Of several copies of one known picture, the first stands for all.
        keys = np.where(twins < 0, -1 - np.arange(len(twins)), twins)
        rows = np.sort(np.unique(keys, return_index=True)[1])
        pictures, twins, groups = pictures[rows], twins[rows], groups[rows]
        was = np.r_[before.rows["label"], -1][twins]
        pictures, moved = replace(pictures, group_ids=groups), (was >= 0) & (was != pictures.labels)
        self._was_taught |= bool(np.any(pictures.labels < len(self.columns)))
        self._moved = pictures[moved]

        reads = {"embeddings", *self.old.head.reads()}
        embed = Embedder(self.old.backbone, sorted(reads))
        count = int(np.clip(_ALL_VIEWS // len(pictures), 2, _MOST_VIEWS))
        policy = WarpPolicy.from_json(statistics.ranges).with_classes(names)
        views = embed.views(pictures, policy, count, seed)
        # A network that was trained on a picture would flatter it.
        is_query = np.r_[before.rows["is_query"], True][twins]
        is_query &= (twins >= 0) | ~np.isin(pictures.marks(), statistics.learned) | (not self.kept)
        tokens = [views[name] for name in views if "tokens" in name]
        columns = {"tokens": tokens[0]} if tokens and "tokens" in statistics.columns else {}
        replaced = statistics.places(before.rows["digest"][twins[twins >= 0]]) >= 0
        statistics = statistics.subset(~replaced).with_pictures(
            pictures, views["embeddings"], is_query=is_query, **columns
        )
        digests, old = pictures.marks(), before.subset(twins[twins >= 0])
        if self.kept:
            statistics = statistics.noting(
                digests, votes=self._votes({k: v[0] for k, v in views.items()})
            )
        # To the old classifier, new pictures of its own classes are held out too.
        if len(own := np.flatnonzero((twins < 0) & (pictures.labels < self._known))):
            said = self.old.probabilities(pictures.images[own]).argmax(1)
            statistics = statistics.noting(digests[own], answer=np.array(self._said)[said])
        inherited = {
            name: old.columns[name] for name in ("fold", "votes", "answer") if name in old.columns
        }
        self.statistics = statistics.naming(pictures).noting(digests[twins >= 0], **inherited)
        return {
            "added": int(np.sum(twins < 0)),
            "known": int(np.sum(twins >= 0) - moved.sum()),
            "relabelled": [pictures.name(row) for row in np.flatnonzero(moved)],
        }

    def _votes(self, readouts: Readouts) -> np.ndarray:
        def logits(member: Member) -> np.ndarray:
            x, head = np.concatenate([readouts[name] for name in member.reads()], -1), member.head
            return head.condensed_logits(x) if isinstance(head, Patch) else head.logits(x)

        return np.asarray(sum(own.scale * logits(own) for own in self.kept) + self.bias, "f")

    def fit(self) -> Fitted:
        statistics, kept = self.statistics, self.kept
        counts = statistics.moments()[0][: len(names := statistics.class_names)]
        if empty := [name for name, count in zip(names, counts, strict=True) if not count]:
            raise UserError(
                f"No picture of {empty[0]} would be left. "
                f"Add --remove={empty[0]}, or merge it by --rename."
            )
        old = KeptHeads(kept, self.columns, self.bias) if kept else None
        fitted = restacked(self.old, statistics, self._voters(), old)
        if kept and self._moved:
            answers = fitted.classifier.probabilities(self._moved.images).argmax(1)
            if count := np.sum(answers != self._moved.labels):
                self.notes.append(
                    f"{count} relabelled pictures do not get their new label, because a network "
                    "was trained on the old one. Train anew to change that."
                )
        fitted.metrics["warnings"] += self.notes
        return fitted

    def _voters(self) -> list[Voter]:
        """Beside the run's own: with more pictures, or other ones, another head may be the best."""
        kinds = {voter.kind for voter in self.voters}
        if PLDA in kinds or (self.kept and not self._was_taught):
            return self.voters
        offered = (
            POOLED_HEADS
            if (self.kept or kinds) and not self.statistics.has_sums
            else [WhitenedMeans]
        )
        return [*self.voters, *(pooled_voter(kind) for kind in offered if kind not in kinds)]


def _twins(known: ClassStatistics, pictures: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """For each picture: the known one that it is, or is saved again from, or −1; and its group."""
    count, labels = len(known.rows), np.r_[known.rows["label"], pictures.labels]
    rows = {digest: row for row, digest in enumerate(known.rows["digest"].tolist())}
    twins = np.array([rows.get(digest, -1) for digest in pictures.marks().tolist()])
    kin, prints = twins, records([pictures])["fingerprint"]
    if (stored := known.column("fingerprint", prints)).any():
        prints = np.vstack([stored, prints]).astype(np.float32)
        copies, exposures = (
            find_copies(own, labels)[count:] for own in (prints, exposed_alike(prints))
        )
        # A class that is made from another's pictures, such as blurred ones, takes none away.
        taken = np.bincount(
            labels[copies[labels[copies] != pictures.labels]], minlength=labels.max() + 1
        )
        stays = (taken <= np.bincount(known.rows["label"], minlength=len(taken)) / 2)[
            labels[copies]
        ]
        is_copy = (copies < count) & (stays | (labels[copies] == pictures.labels))
        twins = np.where(twins >= 0, twins, np.where(is_copy, copies, -1))
        kin = np.where(twins >= 0, twins, np.where(exposures < count, exposures, -1))
    own = pictures.groups()
    joined = dict(
        zip(own[kin >= 0].tolist(), known.rows["group"][kin[kin >= 0]].tolist(), strict=True)
    )
    return twins, np.array([joined.get(group, group) for group in own.tolist()], np.uint64)
