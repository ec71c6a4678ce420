"""A delimiter, and the quoting that goes with it."""

import csv
import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.readers.table import bytes_of

# Arrow takes a delimiter of one byte, so any other is swapped for this.
_STAND_IN = "\x1f"


class Dialect:
    """Finds where records end, and rewrites them as RFC 4180 with `separator` between cells, for a CSV parser.

    Beyond RFC 4180, a quoted cell may have spaces around it, `=` before it, or a backslash before an inner quote.
    A cell that only starts with a quoted word keeps its quotes, and a run of spaces is one delimiter.
    """

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self.separator = delimiter if len(delimiter.encode()) == 1 else _STAND_IN
        self.blank = rf'^(?:\s|\x1a|\xa0|""|{re.escape(delimiter)})*$'
        one = re.escape(delimiter)
        mark, pad = (" +", "") if delimiter == " " else (one, " *+")
        self._mark, self._opening = mark, rf'{pad}=?"(?:[^"]++|"")*+'
        self._cell = rf'(?:{self._opening}"{pad}|(?!{pad}=?")(?:(?!{mark})[^\n])*+)'
        quoted = rf'{pad}=?(?P<doubled>"(?:[^"]++|"")*+"){pad}|{pad}"(?P<escaped>(?:[^"\\]++|\\.)*+)"{pad}'
        self._cell_start = re.compile(rf'(?P<mark>\A|{mark})(?:(?:{quoted}|(?P<bare>{pad}".*?))(?={one}|\Z))?', re.S)

    def record(self, fewest: int, most: int) -> re.Pattern[bytes]:
        """Matches a whole record of so many cells, of which the quoted ones may run over several lines."""
        return re.compile(rf"{self._cell}(?:{self._mark}{self._cell}){{{fewest - 1},{most - 1}}}+\n".encode())

    def unfinished(self, most: int) -> re.Pattern[bytes]:
        """Matches a record if the text ends inside one of its quoted cells."""
        return re.compile(rf"(?:{self._cell}{self._mark}){{0,{most - 1}}}+{self._opening}\Z".encode())

    def has_loose_quotes(self, records: pa.Array) -> pa.Array:
        """Which of these records, each with its line end, are not quoted as a CSV parser expects."""
        if self.delimiter == " " or self.separator != self.delimiter:
            return pc.match_substring(records, '"')
        mark = f"\\x{ord(self.delimiter):02x}"
        cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" ={mark}\n][^{mark}\n]*)?)'
        return pc.invert(pc.match_substring_regex(records.cast(pa.binary()), rf"^{cell}(?:{mark}{cell})*\n$"))

    def standardise_delimiters(self, records: pa.Array) -> pa.Array:
        """`standardise` for many records at once, each with its line end. It is right for those with no quote."""
        if self.separator != self.delimiter:
            return pc.replace_substring(records, self.delimiter, self.separator)
        if self.delimiter == " ":
            while b"  " in (data := bytes_of(records).tobytes()):
                records = pc.replace_substring(records, "  ", " ")
            if b" \n" in data or b"\n " in data or data.startswith(b" "):
                return pc.replace_substring(pc.ascii_ltrim(records, " "), " \n", "\n")
        return records

    def standardise(self, record: str) -> str | None:
        """The record as RFC 4180; None if a quote is never closed."""
        with suppress(_UnclosedQuote):
            return self._cell_start.sub(self._rewrite, record.strip(" ") if self.delimiter == " " else record)
        return None

    def split(self, record: str) -> list[str]:
        """One record's cells, without the space around them, to judge a file's layout by."""
        if (standard := self.standardise(record)) is None:
            return [cell.strip() for cell in record.split(self.delimiter)]
        (cells,) = csv.reader([standard[: csv.field_size_limit()]], delimiter=self.separator)
        return [cell.strip() for cell in cells]

    def _rewrite(self, match: re.Match[str]) -> str:
        cell = match["doubled"] or ""
        if match["escaped"] is not None:
            cell = _quoted(re.sub(r'\\(["\\])', r"\1", match["escaped"]))
        elif match["bare"]:
            if match["bare"].count('"') == 1:
                raise _UnclosedQuote
            cell = _quoted(match["bare"])
        return self.separator + cell if match["mark"] else cell


class _UnclosedQuote(Exception):
    pass


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
