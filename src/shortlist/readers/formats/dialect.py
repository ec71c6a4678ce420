"""How a line of delimited text splits into cells, and which delimiter a file uses."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from shortlist.config.source import FileSettings
from shortlist.readers.formats.header import SAMPLE_ROWS, Header, find_header
from shortlist.readers.limits import COLUMNS
from shortlist.readers.table import check_width

# On a tie the earlier wins: values often hold commas and spaces, and seldom the others.
_DELIMITERS = ("::", "\t", ";", "|", ",", " ")


class Dialect:
    """Quoting as in RFC 4180, and also with spaces around the quotes or a backslash before an inner one."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        mark = " +" if delimiter == " " else re.escape(delimiter)
        pad = "" if delimiter == " " else " *+"
        quoted = rf'{pad}=?"(?P<doubled>(?:[^"]++|"")*+)"{pad}|{pad}"(?P<escaped>(?:[^"\\]++|\\.)*+)"{pad}'
        self._cell = re.compile(rf"(?:{quoted}|(?P<bare>.*?))(?:(?P<more>{mark})|\Z)", re.S)
        cell = rf'(?:{pad}"(?:[^"]++|"")*+"{pad}|(?!{pad}")(?:(?!{mark})[^\n])*+)'
        self._mark, self._any_cell, self._open_cell = mark, cell, rf'{pad}"(?:[^"]++|"")*+\Z'
        self.blank = rf'^(?:\s|\x1a|\xa0|""|{re.escape(delimiter)})*$'

    def record(self, fewest: int, most: int) -> re.Pattern[bytes]:
        """Matches a whole record of so many cells, of which the quoted ones may run over several lines."""
        return re.compile(rf"{self._any_cell}(?:{self._mark}{self._any_cell}){{{fewest - 1},{most - 1}}}+\n".encode())

    def unfinished(self, most: int) -> re.Pattern[bytes]:
        """Matches a record if the text ends inside one of its quoted cells."""
        return re.compile(rf"(?:{self._any_cell}{self._mark}){{0,{most - 1}}}+{self._open_cell}".encode())

    def split(self, record: str) -> list[str] | None:
        """The cells; None if a quote is never closed."""
        if self.delimiter == " ":
            record = record.strip(" ")
        if '"' not in record:
            return re.split(" +", record) if self.delimiter == " " else record.split(self.delimiter)
        cells = []
        for match in self._cell.finditer(record):
            if match["doubled"] is not None:
                cells.append(match["doubled"].replace('""', '"'))
            elif match["escaped"] is not None:
                cells.append(re.sub(r'\\(["\\])', r"\1", match["escaped"]))
            elif match["bare"].lstrip().startswith('"') and match["bare"].count('"') == 1:
                return None
            else:
                cells.append(match["bare"])
            if not match["more"]:
                break
        return cells


@dataclass(frozen=True)
class Layout:
    """`header_text` is the header as written, and `first_line` the first that may hold data.

    Rows may end in spare delimiters only if the last column is never blank. Otherwise such a row cannot be told
    from one with an unquoted delimiter in a cell, whose later cells have all moved along.
    """

    dialect: Dialect
    header: Header
    header_text: str | None
    first_line: int
    allows_spare_delimiters: bool


def find_layout(name: str, sample: str, settings: FileSettings) -> Layout | None:
    """The reading that recognises most column names, or else gives the most regular rows. None if there are none."""
    best, best_score = None, (-1, 0.0)
    for delimiter in dict.fromkeys([settings.delimiter or _DELIMITERS[0], *_DELIMITERS]):
        if delimiter not in sample and delimiter != ",":
            continue
        dialect = Dialect(delimiter)
        records = _first_records(sample, dialect)
        if not records:
            return None
        rows = [cells for _, _, cells in records]
        regular = max(Counter(map(len, rows)).values())
        if delimiter != "," and max(map(len, rows)) == 1:
            continue
        header = find_header(rows, settings)
        width = len(header.columns)
        data = rows[header.data_from :] or rows
        share = sum(len(row) == width for row in data) / len(data) if width > 1 else 0.0
        # Words of a title, or of one long name, are no header for rows that do not line up under them.
        known = header.known if width > 1 and (share >= 0.5 or delimiter != " ") else 0
        score = (known, 0.6 * share if delimiter == " " else 1.0 if share >= 0.9 else share)
        if delimiter == settings.delimiter and share >= 0.5:
            score = (known, 2.0)
        if width == 1 and delimiter == ",":
            score = (0, 0.55 if header.known and regular > len(rows) / 2 else 0.01)
        if score > best_score:
            line, text, _ = records[header.data_from - 1 if header.present else header.data_from]
            first_line = line + text.count("\n") + 1 if header.present else line
            allows_spare = all(row[-1] for row in data if len(row) == width)
            best, best_score = (
                Layout(dialect, header, text if header.present else None, first_line, allows_spare),
                score,
            )
    if best:
        check_width(name, len(best.header.columns))
    return best


def _first_records(sample: str, dialect: Dialect) -> list[tuple[int, str, list[str]]]:
    """The line, text and cells of the first records that are not blank."""
    data, blank, record = sample.encode(), re.compile(dialect.blank), dialect.record(1, COLUMNS)
    records: list[tuple[int, str, list[str]]] = []
    position, line = 0, 1
    while position < len(data) and len(records) < SAMPLE_ROWS:
        end = data.index(b"\n", position) + 1
        if b'"' in data[position:end] and (match := record.match(data, position)):
            end = match.end()
        text = data[position : end - 1].decode()
        if not blank.match(text) and not (line == 1 and re.fullmatch(r'"?sep=."?', text)):
            cells = dialect.split(text) or text.split(dialect.delimiter)
            records.append((line, text, [cell.strip() for cell in islice(cells, 100_000)]))
        position, line = end, line + text.count("\n") + 1
    return records
