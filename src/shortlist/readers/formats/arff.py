"""ARFF, dense or sparse: one event on each row, or PREA's layout of one user on each row."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from shortlist.errors import InputError
from shortlist.readers.formats.java_dates import date_reader
from shortlist.readers.formats.text.decoding import Text
from shortlist.readers.roles.names import candidates
from shortlist.readers.table import CHUNK_ROWS, UNREADABLE, WRONG_WIDTH, Chunk, Table, chunk_from_rows

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.I)
_PIECE = {mark: re.compile(rf"((?:{_QUOTED}|[^{mark}])*+)(?:{mark}|$)") for mark in ",\t"}
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_ROW_WEIGHT = re.compile(r",\s*\{[\d.]+\}$")

# A row's line, its cells or the reason that it has none, and its text.
type Row = tuple[int, list[str | None] | str, str]


@dataclass(frozen=True)
class _Attribute:
    """`default` is what a sparse row means by leaving the attribute out."""

    name: str
    default: str | None
    read_date: Callable[[str], str] | None = None

    def cell(self, value: str | None) -> str | None:
        return self.read_date(value) if self.read_date and value else value


def open_arff(text: Text) -> Table:
    attributes, data_line = _read_header(text)
    names = [attribute.name for attribute in attributes]
    if item_count := _item_count(attributes):
        # PREA declares times whether or not it has any.
        has_times = any(
            index > item_count for _, values, _ in _data(text, data_line, len(names)) for index in _indexes(values)
        )
        names = ["user_id", "item_id", "rating", "timestamp"][: 3 + has_times]

    def read() -> Iterator[Chunk]:
        data = _data(text, data_line, len(attributes))
        rows = _ratings(data, attributes, item_count, len(names)) if item_count else _events(data, attributes)
        while block := list(islice(rows, CHUNK_ROWS)):
            lines, cells, raw = zip(*block, strict=True)
            yield chunk_from_rows(lines, cells, len(names), pa.array(raw, pa.string()))

    return Table(text.name, names, read, decimal_point="certain")


def _content(text: Text) -> Iterator[tuple[int, str]]:
    for first, lines in text.lines():
        for number, line in enumerate(lines, first):
            if "%" in line and (match := _BEFORE_COMMENT.match(line)):
                line = match[0]
            if line := line.strip():
                yield number, line


def _read_header(text: Text) -> tuple[list[_Attribute], int]:
    attributes: list[_Attribute] = []
    for number, line in _content(text):
        if line.lower() == "@data" and attributes:
            return attributes, number
        if match := _ATTRIBUTE.fullmatch(line):
            kind = match[2].lower()
            default = "0" if kind in ("numeric", "real", "integer") else None
            if kind.startswith("{"):
                default = _unquote(_pieces(match[2].strip("{}"))[0])
            pattern = _unquote(match[2][4:]) if kind.startswith("date") else None
            attributes.append(_Attribute(_unquote(match[1]) or "", default, date_reader(pattern) if pattern else None))
        elif not line.lower().startswith("@relation"):
            raise InputError(f"{text.name}, line {number}: an ARFF header needs @attribute lines and then @data.")
    raise InputError(f"{text.name}: the ARFF file has no @data line. It may be cut short.")


def _item_count(attributes: list[_Attribute]) -> int:
    """How many items there are if each row is one user's ratings, followed perhaps by a time for each; else 0."""
    user, *others = attributes
    names = [attribute.name for attribute in others]
    # PREA names its attributes after items, with the id in square brackets.
    bracketed = [re.findall(r"\[([^][]+)\]", name)[-1:] for name in names]
    numbered = len(names) > 1 and all(re.search(r"\d", name) for name in names) and candidates("user", [user.name])
    if not names or not (all(bracketed) or numbered):
        return 0
    half, uneven = divmod(len(names), 2)
    repeats_ids = all(bracketed) and bracketed[:half] == bracketed[half:]
    ends_in_times = others[-1].default is None or all(re.search("time|date", name, re.I) for name in names[half:])
    return half if not uneven and (repeats_ids or ends_in_times) else len(names)


type Values = dict[int, str | None] | str
type Data = Iterator[tuple[int, Values, str]]


def _indexes(values: Values) -> list[int]:
    return [] if isinstance(values, str) else [index for index, value in values.items() if value not in (None, "0")]


def _data(text: Text, data_line: int, width: int) -> Data:
    for number, line in _content(text):
        if number > data_line:
            yield number, _values(_ROW_WEIGHT.sub("", line), width), line.replace("\0", "\\")


def _values(line: str, width: int) -> Values:
    """A row's values by index, or the reason that it has none."""
    if "\0" in line:
        return UNREADABLE
    if not line.startswith("{"):
        pieces = _pieces(line)
        return dict(enumerate(map(_unquote, pieces))) if len(pieces) == width else WRONG_WIDTH
    pairs = [piece.split(None, 1) for piece in _pieces(line[1:-1]) if piece.strip()]
    if not line.endswith("}") or not all(
        len(pair) == 2 and pair[0].isdecimal() and len(pair[0]) < 10 for pair in pairs
    ):
        return "not a sparse ARFF row"
    values = {int(index): _unquote(value) for index, value in pairs}
    return values if len(values) == len(pairs) and max(values, default=0) < width else WRONG_WIDTH


def _events(data: Data, attributes: list[_Attribute]) -> Iterator[Row]:
    for number, values, raw in data:
        if isinstance(values, str):
            yield number, values, raw
        else:
            yield number, [kind.cell(values.get(at, kind.default)) for at, kind in enumerate(attributes)], raw


def _ratings(data: Data, attributes: list[_Attribute], item_count: int, width: int) -> Iterator[Row]:
    """An item's id is its index. In a dense row, as in a sparse one, a zero is no rating."""
    for number, values, raw in data:
        if isinstance(values, str):
            yield number, values, raw
            continue
        for index, rating in values.items():
            if 0 < index <= item_count and rating not in (None, "0", "0.0"):
                cells = [values.get(0, "0"), str(index), rating, values.get(item_count + index)][:width]
                written = ",".join(cell or "" for cell in cells)
                if width > 3 and cells[3]:
                    cells[3] = attributes[item_count + index].cell(cells[3])
                yield number, cells, written


def _pieces(text: str) -> list[str]:
    """Values are parted by commas or, where there is no comma outside quotes, by tabs."""
    mark = "\t" if "\t" in text and "," not in re.sub(_QUOTED, "", text) else ","
    if "'" not in text and '"' not in text:
        return text.split(mark)
    pieces = _PIECE[mark].findall(text)
    return pieces if text.endswith(mark) else pieces[:-1]


def _unquote(value: str) -> str | None:
    value = value.strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: {"n": "\n", "t": "\t", "r": "\r"}.get(match[1], match[1]), value[1:-1])
    return None if value == "?" else value
