"""Exports with a row for each line of an order, and the order's own cells on its first line only."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.readers.roles.names import ORDERS, among, candidates, plain
from shortlist.readers.table import Chunk, to_mask, trimmed


def order_column(columns: Sequence[str]) -> str | None:
    """The column that says which order a line belongs to. Shopify calls it `Name`."""
    is_shopify = any(plain(column).startswith("lineitem") for column in columns)
    found = candidates("order", columns, ORDERS) or (among({"name"}, columns) if is_shopify else [])
    return found[0] if found else None


def fill_order_cells(
    chunks: Iterable[Chunk], columns: list[str], roles: dict[str, list[str]], order: str | None
) -> Iterator[Chunk]:
    """Give an order's later lines the customer and time of its first, where theirs are blank."""
    if order is None or order in (*roles["user"], *roles["item"]):
        yield from chunks
        return
    times = [columns.index(name) for name in roles.get("time", [])]
    shared = [*(columns.index(name) for name in roles["user"]), *times]
    used = [columns.index(order), *shared]
    # The first line of the last order so far, which may go on in the next chunk.
    carried: dict[int, pa.Array] = {}
    for chunk in chunks:
        if not any(_blank_as_null(chunk.cells[at]).null_count for at in shared):
            carried = {at: chunk.cells[at][-1:] for at in used}
            yield chunk
            continue
        cells = {
            at: pa.concat_arrays([carried.get(at, pa.nulls(1, chunk.cells[at].type)), chunk.cells[at]]) for at in used
        }
        text = {at: trimmed(cells[at]) if at == used[0] else _blank_as_null(cells[at]) for at in used}
        blank = {at: to_mask(text[at].is_null()) for at in used}
        continues = _same_as_above(text[used[0]])
        for at in times:
            continues &= blank[at] | _same_as_above(text[at])
        if times:  # Some exports leave out the order's number too.
            has_item = to_mask(trimmed(chunk.cells[columns.index(roles["item"][0])]).is_valid())
            continues[1:] |= np.logical_and.reduce(list(blank.values()))[1:] & has_item
        rows = np.arange(len(continues))
        first = np.maximum.accumulate(np.where(continues, 0, rows))
        carried = {at: cells[at].take(first[-1:]) for at in used}
        gaps = {at: gap for at in shared if (gap := blank[at] & ~blank[at][first]).any()}
        if gaps:
            filled = {at: cells[at].take(np.where(gap, first, rows)[1:]) for at, gap in gaps.items()}
            chunk = replace(chunk, cells=[filled.get(at, own) for at, own in enumerate(chunk.cells)], text=chunk.raw())
        yield chunk


def _blank_as_null(cells: pa.Array) -> pa.Array:
    return cells if pa.types.is_primitive(cells.type) and cells.type != pa.null() else trimmed(cells)


def _same_as_above(cells: pa.Array) -> np.ndarray:
    return np.concatenate([[False], to_mask(pc.equal(cells[1:], cells[:-1]))])
