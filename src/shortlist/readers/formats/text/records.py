"""Delimited text as records with their line numbers, which no CSV parser gives for the rows that it accepts."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from shortlist.readers import limits
from shortlist.readers.formats.text.decoding import Text
from shortlist.readers.formats.text.dialect import Dialect
from shortlist.readers.formats.text.layout import TextLayout
from shortlist.readers.table import CannotSplit, to_mask


@dataclass(frozen=True)
class Records:
    """Records with their line ends, the line that each starts on, and which are not quoted as RFC 4180 asks."""

    text: pa.Array
    lines: np.ndarray
    loose: np.ndarray
    last_line: int


def read_records(text: Text, layout: TextLayout, line: int = 1, is_last: bool = True) -> Iterator[Records]:
    """Cut text into records: lines, except where a quoted cell runs over several and leaves the right width.

    For a range of a file, `line` is the number of its first line, and `is_last` says that no text follows.
    """
    dialect = layout.dialect
    # One more cell than the header has is allowed for a delimiter at the end.
    record, unfinished = dialect.record(layout.width, layout.width + 1), dialect.unfinished(layout.width)
    carried = b""
    for more in chain(text.blocks(), [b""]):
        if not (more or is_last) and (carried or line <= layout.first_line):
            raise CannotSplit  # the range ends inside a quoted cell, or before the first row
        block, carried = carried + more, b""
        offsets = np.append(0, np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1).astype(np.int32)
        if np.diff(offsets).max(initial=0) > limits.LINE_BYTES:
            raise text.too_long()
        count = len(offsets) - 1
        starts_record = np.ones(count, bool)
        starts_record[: max(layout.first_line - line, 0)] = False
        lines = _cut(block, offsets)
        loose = _loose(block, lines, dialect)
        doubtful, done = np.flatnonzero(loose & starts_record), 0
        for at, start in zip(doubtful.tolist(), offsets[doubtful].tolist(), strict=True):
            if start < done:
                continue
            if match := record.match(block, start, start + limits.LINE_BYTES):
                done = match.end()
                if (length := block.count(b"\n", start, done)) > 1:
                    layout.stray_quotes.check(block[start : done - 1].decode(), line + at)
                    starts_record[at + 1 : at + length] = False
            elif more and len(block) - start < limits.LINE_BYTES and unfinished.match(block, start):
                carried, count = block[start:], at
                break
        if count and starts_record.all():
            yield Records(lines[:count], np.arange(line, line + count), loose[:count], line + count - 1)
        elif len(kept := np.flatnonzero(starts_record[:count])):
            records = _cut(block, np.append(offsets[kept], offsets[count]))
            yield Records(records, kept + line, _loose(block, records, dialect), line + count - 1)
        line += count


def _loose(block: bytes, records: pa.Array, dialect: Dialect) -> np.ndarray:
    return to_mask(dialect.has_loose_quotes(records)) if b'"' in block else np.zeros(len(records), bool)


def _cut(block: bytes, offsets: np.ndarray) -> pa.Array:
    """The text between the offsets, uncopied."""
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block))
