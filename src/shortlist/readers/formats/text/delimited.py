"""Delimited text. Arrow parses every record; one that does not fit comes out with the reason, and none is dropped."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from shortlist.config.source import FileSettings
from shortlist.readers.formats.text.decoding import Text, TextRange
from shortlist.readers.formats.text.layout import TextLayout, find_layout
from shortlist.readers.formats.text.records import Records, read_records
from shortlist.readers.table import NO_TEXT, UNREADABLE, WRONG_WIDTH, Chunk, Table, bytes_of, in_parallel, to_mask


def open_delimited(text: Text, settings: FileSettings, section: str) -> Table:
    layout = find_layout(text.name, text.sample(), settings)
    layout.header.check(text.name, section)
    return Table(
        text.name,
        layout.header.columns,
        lambda: in_parallel(partial(_chunk, layout), read_records(text, layout)),
        has_header=layout.header.present,
        decimal_point="likely" if layout.dialect.delimiter in (",", "::", " ") else "unknown",
        split=lambda size: [partial(_read_range, layout, lines) for lines in text.split(size)],
    )


def _read_range(layout: TextLayout, lines: TextRange) -> Iterator[Chunk]:
    """A later range has no header, and its line 0 is the end of the range before."""
    if lines.start:
        layout = replace(layout, first_line=0)
    return map(partial(_chunk, layout), read_records(lines.open(), layout, 0 if lines.start else 1, lines.is_last))


def _chunk(layout: TextLayout, records: Records) -> Chunk:
    ended, lines, loose = records.text, records.lines, records.loose
    raw = pc.ascii_rtrim(ended, "\n")
    is_data = ~_is_blank(ended, layout)
    if layout.header_text is not None:  # Files that were joined end to end repeat it.
        is_data &= ~to_mask(pc.equal(raw, layout.header_text))
    if not is_data.all():
        ended, raw, lines, loose = ended.filter(is_data), raw.filter(is_data), lines[is_data], loose[is_data]
    if not len(lines):
        return Chunk(lines, [raw] * layout.width, None, raw, records.last_line)

    dialect = layout.dialect
    rewritten = dict(
        zip(np.flatnonzero(loose).tolist(), map(dialect.standardise, raw.filter(loose).to_pylist()), strict=True)
    )
    problems = {at: "a quote is not closed" for at, record in rewritten.items() if record is None}
    for character in {"\0", dialect.separator} - {dialect.delimiter}:
        if (bytes_of(raw) == ord(character)).any():
            unreadable = np.flatnonzero(to_mask(pc.match_substring(raw, character))).tolist()
            problems |= dict.fromkeys(unreadable, UNREADABLE)
            raw = pc.replace_substring(raw, "\0", "\\")
    standard = _replace(dialect.standardise_delimiters(ended), rewritten | dict.fromkeys(problems), layout)

    cells, ragged = _parse(standard, layout)
    if ragged:
        texts = standard.take(list(ragged)).to_pylist()
        fitted = {at: _fit(text, width, layout) for (at, width), text in zip(ragged.items(), texts, strict=True)}
        problems |= {at: WRONG_WIDTH for at, record in fitted.items() if record is None}
        cells, _ = _parse(_replace(standard, fitted, layout), layout)
    if not problems:
        return Chunk(lines, cells, None, raw, records.last_line)
    problem = _put(pa.nulls(len(lines), pa.string()), problems)
    cells = [pc.if_else(problem.is_null(), column, NO_TEXT) for column in cells]
    return Chunk(lines, cells, problem, raw, records.last_line)


def _is_blank(records: pa.Array, layout: TextLayout) -> np.ndarray:
    _, offsets, data = records.buffers()
    first = np.frombuffer(data, np.uint8)[np.frombuffer(offsets, np.int32, len(records))]
    blank = (first <= ord('"')) | (first == layout.dialect.delimiter.encode()[0]) | (first == 0xC2)
    if blank.any():
        blank[blank] = to_mask(pc.match_substring_regex(records.filter(blank), layout.dialect.blank))
    return blank


def _parse(records: pa.Array, layout: TextLayout) -> tuple[list[pa.Array], dict[int, int]]:
    """The cells of the records that have the right width, and the widths of the others by position."""
    ragged: dict[int, int] = {}

    def note(row: csv.InvalidRow) -> str:
        ragged[row.number - 1] = row.actual_columns
        return "skip"

    data, names = bytes_of(records), [str(position) for position in range(layout.width)]
    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=layout.dialect.separator, newlines_in_values=True, invalid_row_handler=note),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns], ragged


def _fit(record: str, width: int, layout: TextLayout) -> str | None:
    """The record at the header's width, if only delimiters at its end make it differ."""
    record, separator = record.removesuffix("\n"), layout.dialect.separator
    if width == layout.width - 1 and layout.header.columns[-1] == f"unnamed {layout.width}":
        return record + separator
    if width > layout.width and layout.allows_spare_delimiters:
        kept, *spare = record.rsplit(separator, width - layout.width)
        if all(cell.strip() in ("", '""') for cell in spare):
            return kept
    return None


def _replace(records: pa.Array, changes: Mapping[int, str | None], layout: TextLayout) -> pa.Array:
    """None stands for a record of empty cells, which keeps a bad row's place."""
    empty = '""' + layout.dialect.separator * (layout.width - 1)
    return _put(records, {at: f"{record or empty}\n" for at, record in changes.items()}) if changes else records


def _put(array: pa.Array, values: Mapping[int, str]) -> pa.Array:
    positions = np.arange(len(array))
    positions[list(values)] = len(array) + np.arange(len(values))
    return pa.concat_arrays([array, pa.array(list(values.values()), pa.string())]).take(positions)
