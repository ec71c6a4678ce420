"""A block approximation to the inverse of a large Gramian, in time and memory that grow in step with the items.

The most popular items form a head, and the others are clustered. Clusters are taken to be independent given the head,
as in the PITC approximation (Quiñonero-Candela and Rasmussen 2005), so no matrix larger than these is inverted.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.inverse import inverse_gramian, invert
from shortlist.models.kernels.sparse.products import dense_product
from shortlist.models.kernels.threads import run_blocks

_CLUSTERS_AT_ONCE = 8


@dataclass(frozen=True)
class BlockPrecision:
    """The inverse of `X'X + penalty`, where the columns of `X` are the head and then each cluster in turn."""

    head: np.ndarray
    """Head by head."""
    clusters: list[np.ndarray]
    """For each cluster, its rows: the head's columns and then its own. The rest are zero."""

    @classmethod
    def of(cls, head: csr_array, clusters: list[csr_array], penalty: float) -> Self:
        """`head` is users by items, and each cluster is items by users."""
        inverse = inverse_gramian(head, penalty)
        whole, rows = inverse.copy(), []
        for first in range(0, len(clusters), _CLUSTERS_AT_ONCE):
            some = clusters[first : first + _CLUSTERS_AT_ONCE]
            for own, to_head in run_blocks(partial(_solve_cluster, head, inverse, penalty), some):
                rows.append(own)
                whole += to_head
        return cls(whole, rows)

    def diagonal(self) -> np.ndarray:
        return np.concatenate([self.head.diagonal(), *(rows.diagonal(len(self.head)) for rows in self.clusters)])

    def head_rows(self, rows: slice) -> np.ndarray:
        """Some of the head's rows, over all the columns."""
        return np.hstack([self.head[rows], *(cluster[:, rows].T for cluster in self.clusters)])


def _solve_cluster(
    head: csr_array, inverse: np.ndarray, penalty: float, cluster: csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """The cluster's rows, by its Schur complement, and what it adds to the head's block."""
    with_head = dense_product(cluster, head)
    slopes = with_head @ inverse
    own = dense_product(cluster, cluster.T.tocsr()) - slopes @ with_head.T
    own[np.diag_indices(len(own))] += penalty
    invert(own)
    across = own @ slopes
    return np.hstack([-across, own]), slopes.T @ across


def clustered(neighbours: csr_array, size: int) -> list[np.ndarray]:
    """Clusters of at most `size` rows, which keep the strongest links of a graph within them."""
    graph = neighbours.tocoo()
    order = np.lexsort((graph.col, graph.row, -graph.data))
    roots = _merge_components(graph.row[order], graph.col[order], neighbours.shape[0], size)
    members = np.argsort(roots, kind="stable")
    cuts, ends = [0], np.flatnonzero(np.diff(roots[members], append=-1)) + 1
    while cuts[-1] < len(members):  # small components share a cluster
        cuts.append(ends[np.searchsorted(ends, cuts[-1] + size, "right") - 1])
    return np.split(members, cuts[1:-1])


@kernel
def _merge_components(left: np.ndarray, right: np.ndarray, count: int, most: int) -> np.ndarray:
    """Each node's root after Kruskal's algorithm on these edges, with no component over `most` nodes."""
    parents, sizes = np.arange(count), np.ones(count, np.int64)
    for edge in range(len(left)):
        one, other = _root(parents, np.int64(left[edge])), _root(parents, np.int64(right[edge]))
        if one != other and sizes[one] + sizes[other] <= most:
            parents[other] = one
            sizes[one] += sizes[other]
    for node in range(count):
        parents[node] = _root(parents, node)
    return parents


@kernel
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
