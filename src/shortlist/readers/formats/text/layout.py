"""Which delimiter a text file uses, and where its header and data start."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from shortlist.config.source import FileSettings
from shortlist.readers.formats.header import SAMPLE_ROWS, Header, find_header
from shortlist.readers.formats.text.dialect import Dialect
from shortlist.readers.formats.text.stray_quotes import StrayQuoteCheck
from shortlist.readers.limits import COLUMNS
from shortlist.readers.table import check_width, no_rows

# On a tie the earlier wins: values often hold commas and spaces, and seldom the others.
_DELIMITERS = ("::", "\t", ";", "|", ",", " ")


@dataclass(frozen=True)
class TextLayout:
    """How a delimited file is laid out: its dialect, its header as written, and the first line that may hold data.

    Rows may end in spare delimiters only if the last column is never blank. Otherwise such a row cannot be told
    from one with an unquoted delimiter in a cell, whose later cells have all moved along.
    """

    dialect: Dialect
    header: Header
    header_text: str | None
    first_line: int
    allows_spare_delimiters: bool
    stray_quotes: StrayQuoteCheck

    @property
    def width(self) -> int:
        return len(self.header.columns)


class _Record(NamedTuple):
    line: int
    text: str
    cells: list[str]


def find_layout(name: str, sample: str, settings: FileSettings) -> TextLayout:
    """The reading of a file's first lines that recognises most column names, or else gives the most regular rows."""
    readings = []
    for delimiter in dict.fromkeys([settings.delimiter or _DELIMITERS[0], *_DELIMITERS]):
        if delimiter not in sample and delimiter != ",":
            continue
        records = _first_records(sample, dialect := Dialect(delimiter))
        if not records:
            raise no_rows(name)
        rows = [record.cells for record in records]
        if delimiter == "," or max(map(len, rows)) > 1:
            header = find_header(rows, settings)
            readings.append((_score(delimiter, rows, header, settings), dialect, header, records))
    _, dialect, header, records = max(readings, key=lambda reading: reading[0])

    check_width(name, width := len(header.columns))
    above, data = records[: header.data_from], records[header.data_from :]
    stray_quotes = StrayQuoteCheck(name, dialect.delimiter, width, [(text, cells) for _, text, cells in data])
    for line, text, _ in above:
        if "\n" in text:
            stray_quotes.check(text, line)
    allows_spare = all(record.cells[-1] for record in data if len(record.cells) == width)
    if not header.present:
        return TextLayout(dialect, header, None, data[0].line, allows_spare, stray_quotes)
    line, text, _ = above[-1]
    return TextLayout(dialect, header, text, line + text.count("\n") + 1, allows_spare, stray_quotes)


def _score(delimiter: str, rows: list[list[str]], header: Header, settings: FileSettings) -> tuple[int, float]:
    """How many column names a reading recognises, and how well its rows line up."""
    width = len(header.columns)
    if width == 1:
        if delimiter != ",":
            return 0, 0.0
        regular = max(Counter(map(len, rows)).values())
        return 0, 0.55 if header.known and regular > len(rows) / 2 else 0.01
    data = rows[header.data_from :] or rows
    share = sum(len(row) == width for row in data) / len(data)
    if delimiter == settings.delimiter and share >= 0.5:
        return header.known, 2.0
    if delimiter == " " and settings.delimiter and header.known < 2:
        return 0, 0.0  # One column, of values with spaces in them.
    if delimiter != " ":
        return header.known, 1.0 if share >= 0.9 else share
    # Words of a title, or of one long name, are no header for rows that do not line up under them.
    return header.known if share >= 0.5 else 0, 0.6 * share


def _first_records(sample: str, dialect: Dialect) -> list[_Record]:
    """The first records that are not blank."""
    data, blank, record = sample.encode(), re.compile(dialect.blank), dialect.record(1, COLUMNS)
    records: list[_Record] = []
    position, line = 0, 1
    while position < len(data) and len(records) < SAMPLE_ROWS:
        end = data.index(b"\n", position) + 1
        if b'"' in data[position:end] and (match := record.match(data, position)):
            end = match.end()
        text = data[position : end - 1].decode()
        if not blank.match(text) and not (line == 1 and re.fullmatch(r'"?sep=."?', text)):
            records.append(_Record(line, text, dialect.split(text)))
        position, line = end, line + text.count("\n") + 1
    return records
