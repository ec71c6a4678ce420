"""Exact nearest neighbours by cosine, from matrix products a tile at a time."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from shortlist.models.events import count_codes
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.sparse.products import Rows, add_row
from shortlist.models.kernels.threads import even_blocks
from shortlist.models.kernels.top_k import Best
from shortlist.models.rules.exclusions import as_bits

_POINTS_PER_TILE = 2048
_DENSE_FROM = 0.1  # the share of the points that have a column, above which BLAS is quicker than an inverted index


class BlockSearch:
    """Finds the nearest of some points, which are sparse rows of length 1."""

    def __init__(self, points: csr_array) -> None:
        count, width = points.shape
        self._dense = np.flatnonzero(count_codes(points.indices, width) > _DENSE_FROM * count)
        self._itself, self._nobody = eye_array(count, format="csr"), as_bits(np.zeros(count, bool))
        self._tiles = []
        for part in even_blocks(count, _POINTS_PER_TILE):
            dense, sparse = self._divide(points[part])
            codes = np.arange(part.start, part.stop, dtype=np.int32)
            self._tiles.append((codes, dense.T.copy(), Rows.of(sparse.T.tocsr())))

    def nearest(self, queries: csr_array, own: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each query's nearest points, padded with -1, and their cosines. `own` is a point to skip for each, or -1."""
        best, rows = Best(self._itself, own, self._nobody, count), np.arange(len(own))
        dense, sparse = self._divide(queries)
        sparse_rows = Rows.of(sparse)
        for codes, dense_tile, sparse_tile in self._tiles:
            cosines = dense @ dense_tile
            _add_product(sparse_rows, sparse_tile, cosines)
            best.offer(cosines, rows, codes)
        return best.lists()

    def _divide(self, rows: csr_array) -> tuple[np.ndarray, csr_array]:
        rest = rows.copy()
        rest.data[np.isin(rest.indices, self._dense)] = 0
        rest.eliminate_zeros()
        return rows[:, self._dense].toarray(), rest


@kernel
def _add_product(left: Rows, right: Rows, sums: np.ndarray) -> None:
    for row in range(len(sums)):
        add_row(left, row, right, sums[row])
