"""Delimited text. Arrow splits the regular rows; the few others are split one by one, and none is dropped."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from shortlist.config.source import FileSettings
from shortlist.readers import limits
from shortlist.readers.formats.dialect import Layout, find_layout
from shortlist.readers.formats.text import Text
from shortlist.readers.table import (
    UNREADABLE,
    WRONG_WIDTH,
    Chunk,
    Table,
    bytes_of,
    chunk_from_rows,
    in_parallel,
    no_rows,
    to_mask,
)

# Arrow takes a delimiter of one byte, so any other is swapped for this.
_STAND_IN = "\x1f"


@dataclass(frozen=True)
class _Records:
    """Records with their line ends, the line that each starts on, and which are too odd for Arrow."""

    text: pa.Array
    lines: np.ndarray
    odd: np.ndarray


def open_delimited(text: Text, settings: FileSettings, section: str) -> Table:
    layout = find_layout(text.name, text.sample(), settings)
    if layout is None:
        raise no_rows(text.name)
    layout.header.check(text.name, section)
    return Table(
        text.name,
        layout.header.columns,
        lambda: in_parallel(partial(_split, layout), _records(text, layout)),
        has_header=layout.header.present,
        decimal_point="likely" if layout.dialect.delimiter in (",", "::", " ") else "unknown",
    )


def _records(text: Text, layout: Layout) -> Iterator[_Records]:
    """Cut the file into records: lines, except where a quoted cell runs over several."""
    dialect, width = layout.dialect, len(layout.header.columns)
    # One more cell than the header has is allowed for a delimiter at the end.
    record, unfinished = dialect.record(width, width + 1), dialect.unfinished(width)
    carried, line = b"", 1
    for more in chain(text.blocks(), [b""]):
        block, carried = carried + more, b""
        offsets = line_offsets(block)
        if np.diff(offsets).max(initial=0) > limits.LINE_BYTES:
            raise text.too_long()
        count = len(offsets) - 1
        starts_record = np.arange(line, line + count) >= layout.first_line
        odd = _find_odd(block, cut(block, offsets), dialect.delimiter)
        done = 0
        for at, start in zip(
            np.flatnonzero(odd & starts_record).tolist(), offsets[:-1][odd & starts_record].tolist(), strict=True
        ):
            if start < done:
                continue
            if match := record.match(block, start, start + limits.LINE_BYTES):
                done = match.end()
                starts_record[at + 1 : at + block.count(b"\n", start, done)] = False
            elif more and len(block) - start < limits.LINE_BYTES and unfinished.match(block, start):
                carried, count = block[start:], at
                break
        kept = np.flatnonzero(starts_record[:count])
        if len(kept):
            records = cut(block, np.append(offsets[kept], offsets[count]))
            yield _Records(records, kept + line, _find_odd(block, records, dialect.delimiter) if done else odd[kept])
        line += count


def _find_odd(block: bytes, lines: pa.Array, delimiter: str) -> np.ndarray:
    odd = np.zeros(len(lines), bool)
    if b'"' in block and _suits_arrow(delimiter):
        mark = f"\\x{ord(delimiter):02x}"
        cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" ={mark}\n][^{mark}\n]*)?)'
        regular = pc.match_substring_regex(lines.cast(pa.binary()), rf"^{cell}(?:{mark}{cell})*\n$")
        odd |= ~to_mask(regular)
    for rare in ("\0", *(() if _suits_arrow(delimiter) else ('"', _STAND_IN))):
        if rare.encode() in block:
            odd |= to_mask(pc.match_substring(lines, rare))
    return odd


def _suits_arrow(delimiter: str) -> bool:
    return len(delimiter.encode()) == 1 and delimiter != " "


def _split(layout: Layout, records: _Records) -> Chunk:
    width = len(layout.header.columns)
    ended, lines, odd = records.text, records.lines, records.odd.copy()
    text = pc.ascii_rtrim(ended, "\n")
    is_data = ~_is_blank(ended, layout)
    if layout.header_text is not None:  # Files that were joined end to end repeat it.
        is_data &= ~to_mask(pc.equal(text, layout.header_text))
    if not is_data.all():
        ended, text, lines, odd = ended.filter(is_data), text.filter(is_data), lines[is_data], odd[is_data]

    cells, ragged = _split_regular(ended.filter(~odd) if odd.any() else ended, layout.dialect.delimiter, width)
    if ragged:
        odd[np.flatnonzero(~odd)[ragged]] = True
    if not odd.any():
        return Chunk(lines, cells, None, text)

    rows = [_split_odd(record, layout) for record in text.filter(odd).to_pylist()]
    others = chunk_from_rows(lines[odd], rows, width, None)
    order = np.argsort(np.concatenate([np.flatnonzero(~odd), np.flatnonzero(odd)]), kind="stable")
    cells = [pa.concat_arrays(parts).take(order) for parts in zip(cells, others.cells, strict=True)]
    problem = pa.concat_arrays([pa.nulls(len(lines) - len(rows), pa.string()), others.problem]).take(order)
    return Chunk(lines, cells, problem, pc.replace_substring(text, "\0", "\\") if UNREADABLE in rows else text)


def _is_blank(records: pa.Array, layout: Layout) -> np.ndarray:
    _, offsets, data = records.buffers()
    first = np.frombuffer(data, np.uint8)[np.frombuffer(offsets, np.int32, len(records))]
    blank = (first <= ord('"')) | (first == layout.dialect.delimiter.encode()[0]) | (first == 0xC2)
    if blank.any():
        blank[blank] = to_mask(pc.match_substring_regex(records.filter(blank), layout.dialect.blank))
    return blank


def _split_regular(records: pa.Array, delimiter: str, width: int) -> tuple[list[pa.Array], list[int]]:
    """The cells of the records that have the right width, and the positions of the others."""
    if not len(records):
        return [pa.array([], pa.string())] * width, []
    data = bytes_of(records)
    if delimiter == " ":
        spaced = b"\n" + data.tobytes()
        while b"  " in spaced:
            spaced = spaced.replace(b"  ", b" ")
        data = np.frombuffer(spaced.replace(b"\n ", b"\n").replace(b" \n", b"\n"), np.uint8)[1:]
    elif not _suits_arrow(delimiter):
        data, delimiter = (
            np.frombuffer(data.tobytes().replace(delimiter.encode(), _STAND_IN.encode()), np.uint8),
            _STAND_IN,
        )
    ragged: list[int] = []

    def note(row: csv.InvalidRow) -> str:
        ragged.append(row.number - 1)
        return "skip"

    names = [str(position) for position in range(width)]
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=note),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns], ragged


def _split_odd(record: str, layout: Layout) -> list[str] | str:
    """A record's cells, or the reason that it has none."""
    if "\0" in record:
        return UNREADABLE
    cells, width = layout.dialect.split(record), len(layout.header.columns)
    if cells is None:
        return "a quote is not closed"
    if layout.allows_spare_delimiters and not any(cell.strip() for cell in cells[width:]):
        cells = cells[:width]
    if len(cells) == width - 1 and layout.header.columns[-1] == f"unnamed {width}":
        cells.append("")
    return cells if len(cells) == width else WRONG_WIDTH


def line_offsets(block: bytes) -> np.ndarray:
    """Where each line starts, and where the last one ends."""
    return np.concatenate([[0], np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1]).astype(np.int32)


def cut(block: bytes, offsets: np.ndarray) -> pa.Array:
    """The text between the offsets, uncopied."""
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block))
