"""Finding the header, or the lack of one, in the first rows of a text file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from shortlist.config.source import FileSettings
from shortlist.errors import InputError
from shortlist.readers.roles.names import is_usual, plain

SAMPLE_ROWS = 200
_HEADER_ROWS = 50
_VALUE = re.compile(r"[-+($£€]*\d[\d\s.,:/+TZ-]*[)€]?")
_NOT_COLUMNS = {*FileSettings.model_fields, "path", "names", "date_order", "date_format", "time_zone"} - {"columns"}


@dataclass(frozen=True)
class Header:
    """A table's column names, the row of the sample at which its data starts, and how many names are `known`."""

    columns: list[str]
    present: bool
    data_from: int
    known: int = 0
    in_doubt: bool = False

    def check(self, name: str, section: str) -> None:
        if self.in_doubt:
            raise InputError(
                f"{name}: its first row could be column names or data. "
                f"Set {section}.header to true or false in shortlist.toml."
            )


def find_header(rows: Sequence[Sequence[str]], settings: FileSettings) -> Header:
    """The header among the first rows that are not empty. Titles and notes above it are passed over."""
    width = _usual_width(rows)
    given = _given_names(settings)
    expected = {plain(name) for name in given if not name.isdecimal()} - {""}
    counts = [_known_names(row, expected) for row in _before_data(rows, width)]
    start = next((at for at, row in enumerate(rows) if not _is_title(row, width)), 0)
    at = counts.index(max(counts))
    # One familiar word proves little: it may be in a title, or a value further down.
    if counts[at] < 2 and not (counts[at] and at == start + 1 and _is_banner(rows[start], width)):
        at = next((at for at in range(start, len(counts)) if len(rows[at]) >= width), start)
        at = at if _are_names(rows[at], rows[at + 1 :]) else start
    known = counts[at] if at < len(counts) else 0

    present = settings.header
    if present is None or known > 1:
        present = True if known else _are_names(rows[at], rows[at + 1 :])
    if present is False or (present is None and len(settings.columns) == width):
        return Header([str(position + 1) for position in range(width)], False, start)
    # Unless columns are given by position, a row of data taken for names stops the file anyway.
    in_doubt = present is None and any(map(str.isdecimal, given))
    return Header(_names(rows[at], rows[at + 1 :]), True, at + 1, known, in_doubt)


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def _names(row: Sequence[str], below: Sequence[Sequence[str]]) -> list[str]:
    """Blank names pad the header to the rows' width, or are cut from it, where one has delimiters to spare."""
    names = [" ".join(name.split()) for name in row]
    names[0] = names[0].lstrip("# ") or names[0]
    width = _usual_width(below) if below else len(names)
    while len(names) > width and not names[-1]:
        names.pop()
    if sum(len(other) == width and not any(other[len(names) :]) for other in below) > len(below) / 2:
        names += [""] * (width - len(names))
    return [name or f"unnamed {position + 1}" for position, name in enumerate(names)]


def _before_data(rows: Sequence[Sequence[str]], width: int) -> Sequence[Sequence[str]]:
    """The rows that could be the header: once two are plainly data, it cannot follow."""
    rows = rows[:_HEADER_ROWS]
    data = [at for at, row in enumerate(rows) if sum(map(bool, row)) >= max(3, width) and any(map(is_value, row))]
    return rows[: data[1]] if len(data) > 1 else rows


def _given_names(settings: FileSettings) -> list[str]:
    values = [value for key, value in settings if key not in _NOT_COLUMNS]
    names = [name for value in values for name in (value if isinstance(value, list) else [value])]
    return [name for name in names if isinstance(name, str)]


def _known_names(row: Sequence[str], expected: set[str]) -> int:
    known = len({cell for cell in row if not is_value(cell) and (is_usual(cell) or plain(cell) in expected)})
    return known if known > 2 or known > sum(map(is_value, row[1:])) else 0


def is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell) is not None


def _is_title(row: Sequence[str], width: int) -> bool:
    filled = [cell for cell in row if cell]
    if width > 1 and len(filled) == 1 and not is_value(filled[0]):
        is_beside_an_index = width == 2 and not row[0] and is_usual(filled[0])  # as pandas writes one column
        return not is_beside_an_index
    return row[0].startswith("#") and len(row) != width


def _is_banner(row: Sequence[str], width: int) -> bool:
    """Whether a row could be the upper one of a header in two rows, which names groups of columns."""
    return len(set(row) - {""}) < width and not any(map(is_value, row))


def _are_names(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool | None:
    """Names stand out from the values under them. None if there is no telling."""
    if any(map(is_value, row)):
        return False
    verdicts = set()
    for position, name in enumerate(row):
        column = [other[position] for other in below if position < len(other) and other[position]]
        if not name or not column:
            continue
        shapes = Counter(map(_shape, column))
        if ("9" in _shape(name) and shapes[_shape(name)] > len(column) / 2) or (name in column and row not in below):
            return False
        if sum(count for shape, count in shapes.items() if "9" in shape) > len(column) / 2:
            verdicts.add("9" not in _shape(name) or sum(map(is_value, column)) > len(column) / 2)
    return True if True in verdicts else None


def _shape(cell: str) -> str:
    """C-007 and D-12 have one shape."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", cell[:100]))
