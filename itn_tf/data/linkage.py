"""Single-linkage clustering that keeps only the clusters that stand apart from the rest.

A threshold alone would chain a dense class, such as the digit 1, into one cluster. In such a
class, whatever lies outside a cluster is nearly as close to it as its own members are.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array, csgraph

# From some rows to `[P, 2]` pairs of places among them, and the positive likeness of each pair.
Links = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass
class _Cluster:
    size: int
    most: float
    likeness: float = np.inf  # Of its weakest link.
    links: list[tuple[int, int]] = field(default_factory=list)  # Those not yet accepted.


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` rows, the first row that a chain of `[P, 2]` pairs joins it to."""
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return first_equal(csgraph.connected_components(graph, directed=False)[1])


def first_equal(values: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same value."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def united(*partitions: np.ndarray) -> np.ndarray:
    """For each row, the first row that a chain of equal values, in any partition, joins it to."""
    rows = np.arange(len(partitions[0]))
    return components(len(rows), np.vstack([np.c_[rows, first_equal(p)] for p in partitions]))


def isolated_clusters(links: Links, most: np.ndarray, gap: float, neighbours: int) -> np.ndarray:
    """For each row, the first row of its cluster.

    Links within a cluster have a likeness of 1 or more, and `gap` times that of any link out of it.

    Args:
        most: `[N]`, the size of the largest cluster that each row may be in.
        neighbours: how many links a row gets. A cluster that uses them up is searched from again.
    """
    first = np.arange(len(most))
    while len(rows := np.unique(first)) > 1:
        sizes = np.bincount(first)[rows]
        found = components(len(rows), _accepted(*links(rows), sizes, most[rows], gap))
        first = rows[found][np.searchsorted(rows, first)]
        if np.bincount(found).max() <= neighbours:
            break
    return first


def _accepted(
    pairs: np.ndarray, likeness: np.ndarray, sizes: np.ndarray, most: np.ndarray, gap: float
) -> np.ndarray:
    """Kruskal's algorithm, which judges each cluster when it meets the next."""
    matters = likeness >= 1 / gap
    graph = coo_array((1 / likeness[matters], tuple(pairs[matters].T)), (len(sizes),) * 2)
    tree = csgraph.minimum_spanning_tree(graph).tocoo()
    clusters = {int(i): _Cluster(sizes[i], most[i]) for i in np.union1d(tree.row, tree.col)}
    sets, accepted = DisjointSet(clusters), []

    def judge(cluster: _Cluster, outside: float) -> None:
        if cluster.likeness >= max(1, gap * outside) and cluster.size <= cluster.most:
            accepted.extend(cluster.links)
            cluster.links = []

    for distance, i, j in sorted(zip(tree.data, tree.row.tolist(), tree.col.tolist(), strict=True)):
        small, large = sorted((clusters.pop(sets[i]), clusters.pop(sets[j])), key=lambda c: c.size)
        judge(small, 1 / distance)
        judge(large, 1 / distance)
        large.links += [*small.links, (i, j)]
        sets.merge(i, j)
        limit = min(small.most, large.most)
        clusters[sets[i]] = _Cluster(small.size + large.size, limit, 1 / distance, large.links)
    for cluster in clusters.values():
        judge(cluster, 0)
    return np.array(accepted, int).reshape(-1, 2)


def neighbour_pairs(nearest: np.ndarray) -> np.ndarray:
    """The distinct `[P, 2]` pairs in `[N, k]` neighbours, where `N` stands for none."""
    count = len(nearest)
    own = np.broadcast_to(np.arange(count)[:, None], nearest.shape)
    low, high = np.minimum(own, nearest), np.maximum(own, nearest)
    codes = np.unique((low * count + high)[(low < high) & (high < count)])
    return np.stack(np.divmod(codes, count), 1)
