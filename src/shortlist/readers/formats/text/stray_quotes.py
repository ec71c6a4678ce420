"""Telling a quoted cell of several lines from rows that lie between two stray quotes. Both are valid CSV."""

import re
from collections.abc import Callable, Sequence

from shortlist.errors import InputError
from shortlist.readers.formats.header import is_value

_DIGIT = re.compile(r"\d")


class StrayQuoteCheck:
    """Refuses a record whose lines, each by itself, look like the file's rows."""

    def __init__(self, name: str, delimiter: str, width: int, sample: Sequence[tuple[str, list[str]]]) -> None:
        """`sample` has the text and cells of the first records of data."""
        self._name, self._delimiter, self._width = name, delimiter, width
        rows = [cells for _, cells in sample if len(cells) >= width]
        self._column_tests = [_test_for([row[at] for row in rows]) for at in range(width)]
        self._is_padded = any(text.partition(delimiter)[2].startswith(" ") for text, _ in sample)

    def check(self, record: str, line: int) -> None:
        if record.count(self._delimiter) < 2 * (self._width - 1):
            return
        lines = record.split("\n")
        rows = [text for text in lines[1:] if self._has_width(text) and self._is_row(text)]
        # One line of a true record may look like a row: that which has its delimiters, and so a quote as well.
        if rows and (not all(map(_has_quote, rows)) or sum(map(self._has_width, filter(_has_quote, lines))) > 1):
            raise InputError(
                f"{self._name}, line {line}: a quote opens here and closes on line {line + len(lines) - 1}, around "
                "lines that look like rows. Close or remove the quote. If those lines really are one cell, export "
                "the file as Parquet, JSON Lines or Excel."
            )

    def _cells(self, line: str) -> list[str]:
        return line.split() if self._delimiter == " " else line.split(self._delimiter)

    def _has_width(self, line: str) -> bool:
        """Whether a line has a row's delimiters. In prose, a space follows a comma."""
        cells = self._cells(line)
        return len(cells) >= self._width and (self._is_padded or len(cells) == 1 or not cells[1].startswith(" "))

    def _is_row(self, line: str) -> bool:
        cells = self._cells(line)
        if any(cell.strip() for cell in cells[self._width :]):
            return False
        cells = [cell.strip(' "') for cell in cells]
        return any(cells) and all(test(cell) for test, cell in zip(self._column_tests, cells, strict=False) if cell)


def _has_quote(line: str) -> bool:
    """Whether a quoted cell opens or closes on the line."""
    return '"' in line.replace('""', "")


def _test_for(column: Sequence[str]) -> Callable[[str], object]:
    """A test that all of a column's cells pass: being a number or date, holding a digit, or nothing at all."""
    cells = [cell for cell in column if cell]
    if cells and not any("\n" in cell for cell in cells):
        for test in (is_value, _DIGIT.search):
            if all(map(test, cells)):
                return test
    return bool
