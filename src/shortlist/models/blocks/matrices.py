"""Sparse matrices in blocks of rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from shortlist.models.blocks.tasks import Blocks, Held, even_spans, holding


def transposed(rows: Blocks[csr_array], per_column: np.ndarray) -> Blocks[csr_array]:
    """As many blocks of columns, each with about the same number of entries."""
    spans = even_spans(per_column, len(rows))
    pieces = rows.each(partial(_columns, spans))
    return Blocks(rows.runner, rows.runner.map(partial(holding, _side_by_side), zip(*pieces, strict=True)), spans)


def stacked(rows: Sequence[csr_array]) -> csr_array:
    return rows[0] if len(rows) == 1 else vstack(rows, format="csr")


def _columns(spans: Sequence[slice], rows: csr_array) -> list[Held[csr_array]]:
    columns = rows.T.tocsr()
    return [Held(columns if len(spans) == 1 else columns[span]) for span in spans]


def _side_by_side(pieces: Sequence[Held[csr_array]]) -> csr_array:
    return pieces[0].get() if len(pieces) == 1 else hstack([piece.get() for piece in pieces], format="csr")
