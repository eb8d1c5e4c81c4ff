"""What a run knows of its classes. These are embeddings only: no picture is kept."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from itn_tf.data.labelled import Labelled
from itn_tf.data.splits import folds
from itn_tf.files import check_version, read_arrays, write_arrays
from itn_tf.heads.whitened_means import WhitenedMeans, fit_whitened_means

FOLDS = 5
_VERSION = 2

ROW = np.dtype(
    [
        ("label", np.int64),  # Below 0 are background classes, which only show how pictures vary.
        ("digest", np.uint64),  # of the picture that this is a view of
        ("group", np.uint64),  # Pictures of one group are never on both sides of a fold.
        ("weight", np.float32),  # A picture's views weigh 1 together, or 0 if it is only tested on.
        ("is_query", bool),  # The picture as it is, if the network never trained on it.
    ]
)


@dataclass(frozen=True)
class ClassStatistics:
    """`[M, E]` embeddings, and a `ROW` for each."""

    class_names: tuple[str, ...] = ()
    embeddings: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float16))
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, ROW))
    # Digests of all pictures that were learned from, embedded or not.
    learned: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    # Familiarity scores of other classes' pictures, for when too few can be held out.
    borrowed: np.ndarray = field(default_factory=lambda: np.zeros(0))
    ranges: str = '{"warp": "none"}'  # JSON of the warps that views are drawn from
    banks: tuple[str, ...] = ()  # Digests of those whose classes are in the background.

    def with_classes(self, class_names: Sequence[str]) -> Self:
        """With these classes, in this order. Any others are removed, and new ones are empty."""
        numbers = {name: number for number, name in enumerate(class_names)}
        new = np.array([*(numbers.get(name, -1) for name in self.class_names), 0])
        labels, rows = self.rows["label"], self.rows.copy()
        rows["label"] = np.where(labels < 0, labels, new[np.maximum(labels, -1)])
        renamed = replace(self, class_names=tuple(class_names), rows=rows)
        return renamed.subset((labels < 0) | (rows["label"] >= 0))

    def with_pictures(
        self, pictures: Labelled, views: np.ndarray, *, is_query: bool = True, weight: float = 1
    ) -> Self:
        """From `[V, N, E]` views, the first unwarped. A picture that was here is replaced."""
        names = tuple(dict.fromkeys((*self.class_names, *pictures.class_names)))
        rows, digests = np.zeros(views.shape[:2], ROW), pictures.marks()
        rows["label"], rows["weight"] = pictures.renumbered(names, "").labels, weight / len(views)
        rows["digest"], rows["group"], rows["is_query"][0] = digests, pictures.groups(), is_query
        kept = self.with_classes(names).subset(~np.isin(self.rows["digest"], digests))
        learned = np.union1d(self.learned, digests) if weight else self.learned
        return replace(kept.with_rows(views, rows), learned=learned)

    def with_background(self, classes: Iterable[np.ndarray], bank: str) -> Self:
        """With the `[V, n, E]` views of each of a bank's classes."""
        groups, first = list(classes), self.rows["label"].min(initial=0) - 1
        rows = np.zeros(sum(sizes := [views[..., 0].size for views in groups]), ROW)
        rows["label"] = np.repeat(first - np.arange(len(groups)), sizes)
        rows["weight"] = np.repeat([1 / len(views) for views in groups], sizes)
        embeddings = np.concatenate([np.concatenate(views) for views in groups])
        return replace(self.with_rows(embeddings, rows), banks=(*self.banks, bank))

    def with_rows(self, embeddings: np.ndarray, rows: np.ndarray) -> Self:
        size = embeddings.shape[-1]
        both = [part.reshape(-1, size) for part in (self.embeddings, embeddings)]
        rows = np.concatenate([self.rows, rows.ravel()])
        return replace(self, embeddings=np.concatenate(both, dtype=np.float16), rows=rows)

    def subset(self, kept: np.ndarray) -> Self:
        return replace(self, embeddings=self.embeddings[kept], rows=self.rows[kept])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of pictures and the mean of each class; the background's come last."""
        labels, weights = self.rows["label"], self.rows["weight"]
        total = len(self.class_names) - labels.min(initial=0)
        members = sparse.csr_array(
            (weights, (labels % total, range(len(labels)))), (total, len(labels))
        )
        counts = members.sum(1)
        return counts, members @ self.embeddings.astype(np.float32) / counts.clip(1e-6)[:, None]

    def whitened_means(self, others: np.ndarray | None = None) -> WhitenedMeans:
        """The head for the classes, and after them for any `others`, which are means."""
        used, (counts, means) = self.subset(self.rows["weight"] > 0), self.moments()
        residuals = used.embeddings - means[used.rows["label"]]
        residuals *= np.sqrt(used.rows["weight"] / counts.sum())[:, None]
        wanted = np.vstack([means[: len(self.class_names)], *([] if others is None else others)])
        return fit_whitened_means(wanted, means[counts > 0], residuals)

    @cached_property
    def means(self) -> WhitenedMeans:
        return self.whitened_means()

    @cached_property
    def _folds(self) -> list[tuple[Self, np.ndarray]]:
        """For each fold: the statistics without it, and which rows are its queries.

        A class of one group has no other picture to be told by, and gives no query.
        """
        rows, fold = self.rows, np.full(len(self.rows), -1)
        grouped = np.isin(rows["group"], rows["group"][rows["is_query"]])
        fold[grouped] = folds(rows["label"][grouped], rows["group"][grouped], FOLDS, seed=0)
        counted = rows["weight"] > 0
        fold[~np.isin(rows["group"], rows["group"][counted])] = FOLDS  # They need no refit.
        for own in (rows["label"] == label for label in np.unique(rows["label"][grouped])):
            if len(np.unique(fold[own & counted])) == 1:
                fold[own] = np.where(counted[own], -1, fold[own])
        queries = rows["is_query"] & (fold >= 0)
        each = (fold == number for number in np.unique(fold[queries]))
        return [(self.subset(~held), np.flatnonzero(held & queries)) for held in each]

    def held_out(self, ask: Callable[[Self, np.ndarray], np.ndarray]) -> np.ndarray:
        """What `ask` gives for the `queries`, from their embeddings and the other folds."""
        if not self._folds:
            return ask(self, self.embeddings[:0].astype("f"))
        found = [ask(known, self.embeddings[asked].astype("f")) for known, asked in self._folds]
        return np.concatenate(found)[np.argsort(np.hstack([asked for _, asked in self._folds]))]

    @cached_property
    def queries(self) -> np.ndarray:
        """The rows that can be held out."""
        return self.rows[sorted(row for _, asked in self._folds for row in asked)]

    @cached_property
    def held_out_cosines(self) -> np.ndarray:
        return self.held_out(lambda known, x: known.means.logits(x))

    def save(self, path: Path) -> None:
        write_arrays(
            path, {f.name: getattr(self, f.name) for f in fields(self)} | {"version": _VERSION}
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = read_arrays(path)
        check_version(path, int(arrays.pop("version")), _VERSION)
        texts: dict[str, Any] = {
            name: tuple(arrays[name].tolist()) for name in ("class_names", "banks")
        }
        texts["ranges"] = str(arrays["ranges"])
        return cls(**arrays | texts)
