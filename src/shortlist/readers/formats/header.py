"""Finding the header, or the lack of one, in the first rows of a text file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from shortlist.config.source import FileSettings
from shortlist.readers.names import is_usual, plain

SAMPLE_ROWS = 200
_HEADER_ROWS = 50
_VALUE = re.compile(r"[-+($£€]*\d[\d\s.,:/+TZ-]*[)€]?")
_NOT_COLUMNS = {*FileSettings.model_fields, "path", "names", "date_order", "date_format", "time_zone"} - {"columns"}


@dataclass(frozen=True)
class Header:
    """`data_from` counts rows of the sample. `known` is how many names were recognised."""

    columns: list[str]
    present: bool
    data_from: int
    known: int


def find_header(rows: Sequence[Sequence[str]], settings: FileSettings) -> Header:
    """`rows` has no empty ones. Titles and notes above the header are passed over."""
    width = Counter(map(len, rows[::-1])).most_common(1)[0][0]
    expected = _expected_names(settings)
    counts = [_known_names(row, expected) for row in rows[:_HEADER_ROWS]]
    known = max(counts)
    at = counts.index(known)
    # One familiar word proves little: it may be in a title, or a value further down.
    start = next((at for at, row in enumerate(rows) if not _is_title(row, width)), 0)
    if known < 2:
        full = next((at for at, row in enumerate(rows[:_HEADER_ROWS]) if at >= start and len(row) >= width), start)
        at = full if full != start and _looks_like_names(rows[full], rows[full + 1 :], strictly=True) else start
        known = counts[at] if at < len(counts) else 0
    present = settings.header
    if present is None:
        strictly = len(settings.columns) == width
        present = known > 0 or _looks_like_names(rows[at], rows[at + 1 :], strictly)
    if not present:
        return Header([str(position + 1) for position in range(width)], False, start, 0)
    names = [" ".join(name.split()) for name in rows[at]]
    names[0] = names[0].lstrip("# ") or names[0]
    below = rows[at + 1 :]
    width = Counter(map(len, below)).most_common(1)[0][0] if below else len(names)
    while len(names) > width and not names[-1]:
        names.pop()
    if width > len(names) and sum(len(row) == width and not any(row[len(names) :]) for row in below) > len(below) / 2:
        names += [""] * (width - len(names))  # Every row ends in a delimiter.
    return Header([name or f"column {position + 1}" for position, name in enumerate(names)], True, at + 1, known)


def _expected_names(settings: FileSettings) -> set[str]:
    values = [value for key, value in settings if key not in _NOT_COLUMNS]
    names = [name for value in values for name in (value if isinstance(value, list) else [value])]
    return {plain(name) for name in names if isinstance(name, str) and not name.isdecimal()} - {""}


def _known_names(row: Sequence[str], expected: set[str]) -> int:
    known = len({cell for cell in row if not _VALUE.fullmatch(cell) and (is_usual(cell) or plain(cell) in expected)})
    return known if known > sum(bool(_VALUE.fullmatch(cell)) for cell in row[1:]) or known > 2 else 0


def _is_title(row: Sequence[str], width: int) -> bool:
    filled = [cell for cell in row if cell]
    if width > 1 and len(filled) == 1 and not _VALUE.fullmatch(filled[0]):
        return True
    return row[0].startswith("#") and len(row) != width


def _looks_like_names(row: Sequence[str], below: Sequence[Sequence[str]], strictly: bool) -> bool:
    """Names stand out from the values below them. Where all is text, only `strictly` takes the row for data."""
    if list(row) in ([str(at) for at in range(len(row))], ["", *map(str, range(len(row) - 1))]) and len(row) > 2:
        return any(len(other) == len(row) and not all(map(str.isdecimal, other)) for other in below[:20])
    if any(_VALUE.fullmatch(cell) for cell in row):
        return False
    for position, name in enumerate(row):
        column = [other[position] for other in below if position < len(other) and other[position]]
        if name and column and sum(bool(_VALUE.fullmatch(cell)) for cell in column) > len(column) / 2:
            return True
    return not strictly
