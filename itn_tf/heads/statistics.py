"""What a run knows of its classes. These are embeddings only: no picture is kept."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from itn_tf.data.labelled import Labelled
from itn_tf.data.learned import records
from itn_tf.data.splits import folds, turns
from itn_tf.files import check_version, read_arrays, write_arrays
from itn_tf.heads.whitened_means import WhitenedMeans, fit_whitened_means

FOLDS = 5
_VERSION = 3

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
    """`[M, E]` embeddings, with a `ROW` and a value in each of the `columns` for each.

    A row has zero or an empty text in a column that says nothing of it. The columns are:

        name, fingerprint   of the picture
        tokens              `condensed`, if a patch head reads them
        fold                counted from 1
        votes               held-out logits of the heads that cannot be fitted again, with no prior
        answer, sureness    the whole classifier's held-out class, and its log odds
        is_stand_in         a warped training picture, to calibrate on for want of others
    """

    class_names: tuple[str, ...] = ()
    embeddings: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float16))
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, ROW))
    # Digests of all pictures that were learned from, embedded or not.
    learned: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    # Familiarity scores of other classes' pictures, for when too few can be held out.
    borrowed: np.ndarray = field(default_factory=lambda: np.zeros(0))
    ranges: str = '{"warp": "none"}'  # JSON of the warps that views are drawn from
    banks: tuple[str, ...] = ()  # Digests of those whose classes are in the background.
    # How common each class is where the model is used, beside an ordinary one.
    frequencies: np.ndarray = field(default_factory=lambda: np.zeros(0))
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)

    def with_classes(
        self, class_names: Sequence[str], fates: Mapping[str, str] | None = None
    ) -> Self:
        """With these classes, in this order. Any others are removed, and new ones are empty.

        Args:
            fates: for each class that stays, the name that it takes. Classes of one name merge.
        """
        numbers = {name: number for number, name in enumerate(class_names)}
        if fates is not None:
            numbers = {old: numbers[new] for old, new in fates.items()}
        new = np.array([*(numbers.get(name, -1) for name in self.class_names), 0])
        labels, rows = self.rows["label"], self.rows.copy()
        rows["label"] = np.where(labels < 0, labels, new[np.maximum(labels, -1)])
        frequencies = np.ones(len(class_names) + 1)  # The last is for those that are removed.
        frequencies[new[: len(self.frequencies)]] = self.frequencies
        renamed = replace(
            self, class_names=tuple(class_names), rows=rows, frequencies=frequencies[:-1]
        )
        return renamed.subset((labels < 0) | (rows["label"] >= 0))

    def with_pictures(
        self,
        pictures: Labelled,
        views: np.ndarray,
        *,
        is_query: Any = True,
        weight: Any = 1,
        **columns: np.ndarray,
    ) -> Self:
        """From `[V, N, E]` views, the first unwarped. A picture that was here is replaced.

        Args:
            columns: each is `[V, N, ...]`, or of only the first views.
        """
        names = tuple(dict.fromkeys((*self.class_names, *pictures.class_names)))
        rows, digests = np.zeros(views.shape[:2], ROW), pictures.marks()
        rows["label"], rows["weight"] = pictures.renumbered(names, "").labels, weight / len(views)
        rows["digest"], rows["group"], rows["is_query"][0] = digests, pictures.groups(), is_query
        kept = self.with_classes(names).subset(~np.isin(self.rows["digest"], digests))
        learned = np.union1d(self.learned, digests) if weight else self.learned
        for name, own in columns.items():
            columns[name] = np.zeros((rows.size, *own.shape[2:]), own.dtype)
            columns[name][: len(own) * len(pictures)] = own.reshape(-1, *own.shape[2:])
        return replace(kept.with_rows(views, rows, **columns), learned=learned)

    def naming(self, *parts: Labelled) -> Self:
        """With the name and the fingerprint of these pictures."""
        digests = np.concatenate([part.marks() for part in parts])
        names = np.array([name for part in parts for name in part.lasting_names()], str)
        return self.noting(digests, name=names, fingerprint=records(parts)["fingerprint"])

    def noting(self, digests: np.ndarray, **columns: Any) -> Self:
        """With these `[N, ...]` values for the rows of some pictures."""
        places, found = self.places(digests), dict(self.columns)
        for name, values in columns.items():
            old = self.column(name, values := np.asarray(values))
            found[name] = old.astype(np.result_type(old, values))
            found[name][places >= 0] = values[places[places >= 0]]
        return replace(self, columns=found)

    def places(self, digests: np.ndarray) -> np.ndarray:
        """For each row, where its picture is among these, or −1."""
        numbers = {digest: number for number, digest in enumerate(digests.tolist()) if digest}
        return np.array([numbers.get(digest, -1) for digest in self.rows["digest"].tolist()], int)

    def column(self, name: str, like: Any = (0,)) -> np.ndarray:
        """A column; or, if no row has a value in it, an empty one for values `like` these."""
        if name in self.columns:
            return self.columns[name]
        return np.zeros((len(self.rows), *np.shape(like)[1:]), np.asarray(like).dtype)

    def pictures(self) -> Self:
        """The unwarped view of each real picture of the classes."""
        rows = np.sort(np.unique(self.rows["digest"], return_index=True)[1])
        is_real = (self.rows["digest"] > 0) & (self.column("is_stand_in") == 0)
        return self.subset(rows[is_real[rows]])

    @property
    def has_sums(self) -> bool:
        """Whether some rows stand for many pictures, as in a run of format version 1."""
        return bool(np.any((self.rows["label"] >= 0) & (self.rows["digest"] == 0)))

    def own(self, most: int | None = None) -> Self:
        """What the classes learn from, without the background. Of too many, each has a share."""
        rows = np.flatnonzero((self.rows["label"] >= 0) & (self.rows["weight"] > 0))
        if most and len(rows) > most:
            rows = np.random.default_rng(0).permutation(rows)
            rows = rows[np.argsort(turns(self.rows["label"][rows]), kind="stable")[:most]]
        return self if len(rows) == len(self.rows) else self.subset(rows)

    def with_background(self, classes: Iterable[np.ndarray], bank: str) -> Self:
        """With the `[V, n, E]` views of each of a bank's classes."""
        groups, first = list(classes), self.rows["label"].min(initial=0) - 1
        rows = np.zeros(sum(sizes := [views[..., 0].size for views in groups]), ROW)
        rows["label"] = np.repeat(first - np.arange(len(groups)), sizes)
        rows["weight"] = np.repeat([1 / len(views) for views in groups], sizes)
        embeddings = np.concatenate([np.concatenate(views) for views in groups])
        return replace(self.with_rows(embeddings, rows), banks=(*self.banks, bank))

    def with_rows(self, embeddings: np.ndarray, rows: np.ndarray, **columns: np.ndarray) -> Self:
        size, new = embeddings.shape[-1], type(self)(rows=rows.ravel(), columns=columns)
        both = [part.reshape(-1, size) for part in (self.embeddings, embeddings)]
        return replace(
            self,
            embeddings=np.concatenate(both, dtype=np.float16),
            rows=np.concatenate([self.rows, new.rows]),
            columns={
                name: np.concatenate([part.column(name, like) for part in (self, new)])
                for name, like in {**self.columns, **columns}.items()
            },
        )

    def subset(self, kept: np.ndarray) -> Self:
        columns = {name: own[kept] for name, own in self.columns.items()}
        return replace(
            self, embeddings=self.embeddings[kept], rows=self.rows[kept], columns=columns
        )

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of pictures and the mean of each class; the background's come last."""
        labels, weights = self.rows["label"], self.rows["weight"]
        total = len(self.class_names) - labels.min(initial=0)
        members = sparse.csr_array(
            (weights, (labels % total, range(len(labels)))), (total, len(labels))
        )
        counts = members.sum(1)
        return counts, members @ self.points / counts.clip(1e-6)[:, None]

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
    def fold_numbers(self) -> np.ndarray:
        """Each row's fold. A class of one group has no other picture to be told by, and gets −1."""
        rows, fold = self.rows, np.full(len(self.rows), -1)
        grouped = np.isin(rows["group"], rows["group"][rows["is_query"]])
        given = self.column("fold")[grouped] - 1
        fold[grouped] = folds(rows["label"][grouped], rows["group"][grouped], FOLDS, 0, given)
        counted = rows["weight"] > 0
        fold[~np.isin(rows["group"], rows["group"][counted])] = FOLDS  # They need no refit.
        for own in (rows["label"] == label for label in np.unique(rows["label"][grouped])):
            if len(np.unique(fold[own & counted])) == 1:
                fold[own] = np.where(counted[own], -1, fold[own])
        return fold

    @cached_property
    def queries(self) -> Self:
        """The rows that can be held out."""
        return self.subset(self.rows["is_query"] & (self.fold_numbers >= 0))

    @cached_property
    def query_folds(self) -> np.ndarray:
        return self.fold_numbers[self.rows["is_query"] & (self.fold_numbers >= 0)]

    @cached_property
    def _without_folds(self) -> dict[int, Self]:
        numbers = np.unique(self.query_folds).tolist()
        return {number: self.subset(self.fold_numbers != number) for number in numbers}

    def held_out(self, ask: Callable[[Self, Self], np.ndarray], mapper: Any = map) -> np.ndarray:
        """What `ask` gives for the `queries`, from the other folds and a fold's queries."""
        known = self._without_folds or {0: self}
        asked = (self.queries.subset(self.query_folds == number) for number in known)
        found = list(mapper(ask, known.values(), asked))
        return np.concatenate(found)[np.argsort(np.argsort(self.query_folds, kind="stable"))]

    @property
    def points(self) -> np.ndarray:
        """The embeddings, in the precision that heads take."""
        return self.embeddings.astype(np.float32)

    @cached_property
    def held_out_cosines(self) -> np.ndarray:
        return self.held_out(lambda known, asked: known.means.logits(asked.points))

    def save(self, path: Path) -> None:
        arrays = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "columns"}
        arrays |= {f"columns/{name}": own for name, own in self.columns.items()}
        write_arrays(path, arrays | {"version": _VERSION}, compressed=True)  # Much of it is zeros.

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = read_arrays(path)
        check_version(path, int(arrays.pop("version")), _VERSION)
        columns = {key.split("/")[1]: arrays.pop(key) for key in list(arrays) if "/" in key}
        for name in ("class_names", "banks"):
            arrays[name] = tuple(arrays[name].tolist())
        arrays["ranges"] = str(arrays["ranges"])
        return cls(**arrays, columns=columns)
