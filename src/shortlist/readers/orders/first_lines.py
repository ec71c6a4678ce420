"""Exports with a row for each line of an order, and the order's own cells on its first line only."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.readers.table import Chunk, to_mask, trimmed


class OrderFiller:
    """Gives an order's later lines the customer, time and context of its first, where theirs are blank."""

    def __init__(self, columns: list[str], roles: dict[str, list[str]]) -> None:
        self._order = columns.index(roles["order"][0]) if "order" in roles else None
        self._item = columns.index(roles["item"][0])
        self._times = [columns.index(name) for name in roles.get("time", [])]
        self._shared = [*(columns.index(name) for name in (*roles["user"], *roles.get("context", []))), *self._times]
        self._carried: dict[int, pa.Array] = {}
        """The first line of the last order so far, which may go on in the next chunk."""
        self.start_has_gaps = False
        """Whether the first order of the latest chunk has blanks, which earlier lines might fill."""
        self.is_one_order = False
        """Whether that order also takes up the whole chunk."""

    def fill(self, chunk: Chunk) -> Chunk:
        """The next chunk of the file, filled."""
        if (order := self._order) is None:
            return chunk
        times, shared, used = self._times, self._shared, [order, *self._shared]
        if not any(_blank_as_null(chunk.cells[at]).null_count for at in shared):
            self._carried = {at: chunk.cells[at][-1:] for at in used}
            self.start_has_gaps = self.is_one_order = False
            return chunk
        above = self._carried or {at: pa.nulls(1, chunk.cells[at].type) for at in used}
        cells = {at: pa.concat_arrays([above[at], chunk.cells[at]]) for at in used}
        text = {at: trimmed(cells[at]) if at == order else _blank_as_null(cells[at]) for at in used}
        blank = {at: to_mask(text[at].is_null()) for at in used}
        continues = _same_as_above(text[order])
        for at in times:
            continues &= blank[at] | _same_as_above(text[at])
        if times:  # Some exports leave out the order's number too.
            has_item = to_mask(trimmed(chunk.cells[self._item]).is_valid())
            continues[1:] |= np.logical_and.reduce(list(blank.values()))[1:] & has_item
        rows = np.arange(len(continues))
        first = np.maximum.accumulate(np.where(continues, 0, rows))
        self._carried = {at: cells[at].take(first[-1:]) for at in used}
        in_first_order = first[1:] <= 1
        self.start_has_gaps = any(blank[at][1:][in_first_order].any() for at in shared)
        self.is_one_order = self.start_has_gaps and bool(in_first_order.all())
        if not (gaps := {at: gap for at in shared if (gap := blank[at] & ~blank[at][first]).any()}):
            return chunk
        filled = {at: cells[at].take(np.where(gap, first, rows)[1:]) for at, gap in gaps.items()}
        return replace(chunk, cells=[filled.get(at, own) for at, own in enumerate(chunk.cells)], text=chunk.raw())


def _blank_as_null(cells: pa.Array) -> pa.Array:
    return cells if pa.types.is_primitive(cells.type) and cells.type != pa.null() else trimmed(cells)


def _same_as_above(cells: pa.Array) -> np.ndarray:
    return np.concatenate([[False], to_mask(pc.equal(cells[1:], cells[:-1]))])
