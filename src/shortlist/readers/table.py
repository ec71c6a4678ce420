"""What every format is read into: named columns, in chunks of rows, with no meaning given to them yet."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError
from shortlist.readers import limits

CHUNK_ROWS = 131_072
NO_TEXT = pa.scalar(None, pa.string())
WRONG_WIDTH = "wrong number of columns"
UNREADABLE = "unreadable characters"


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows. A row with a `problem` could not be split into cells, and its cells are null."""

    lines: np.ndarray
    cells: Sequence[pa.Array]
    problem: pa.Array | None = None
    text: pa.Array | None = None
    last_line: int = 0
    """The last line that was read, blank ones included. Formats that can be split say it."""

    def __len__(self) -> int:
        return len(self.lines)

    def raw(self) -> pa.Array:
        """Each row as it was written or, for formats that are not text, as a line of CSV."""
        if self.text is not None:
            return self.text
        return pc.binary_join_element_wise(*map(_csv_field, self.cells), ",", null_handling="replace")


type Part = Callable[[], Iterator[Chunk]]
"""Reads a run of a file's rows, with lines numbered from its own start. It can be pickled for another machine."""
type Probe = Callable[[Chunk], set[str]]
"""Notes what a chunk shows, for a question about the whole file. It can be pickled too."""


class CannotSplit(Exception):
    """A part cannot be read without the rest of its file, so the file has to be read whole."""


@dataclass(frozen=True)
class Table:
    """One file's rows, which can be read any number of times."""

    name: str
    columns: list[str]
    read: Callable[[], Iterator[Chunk]]
    has_header: bool = True
    # How far the format itself says that 1.234 is a little over one.
    decimal_point: Literal["certain", "likely", "unknown"] = "likely"
    split: Callable[[int], list[Part]] | None = None
    """Cuts the file into parts of about so many bytes, if its format allows."""
    probe_elsewhere: Callable[[Table, Probe], Iterable[set[str]]] | None = None
    """Takes over `probe`, so that the whole file need not be read here."""

    def __post_init__(self) -> None:
        check_width(self.name, len(self.columns))

    @cached_property
    def _start(self) -> list[Chunk]:
        return list(islice(filter(len, self.read()), 2))

    @property
    def first(self) -> Chunk:
        if not self._start:
            raise no_rows(self.name)
        return self._start[0]

    def chunks(self) -> Iterator[Chunk]:
        """The chunks that have rows. A file of one chunk is read only once."""
        return iter(self._start) if len(self._start) < 2 else filter(len, self.read())

    def probe(self, probe: Probe) -> Iterable[set[str]]:
        """What the probe notes in each stretch of the file. It reads only as far as it is iterated."""
        return self.probe_elsewhere(self, probe) if self.probe_elsewhere else map(probe, self.chunks())


def runs_of[T](pieces: Iterable[T], sizes: Iterable[int], limit: int) -> list[list[T]]:
    """Consecutive pieces, in runs that end once their sizes reach the limit."""
    runs: list[list[T]] = []
    filled = limit
    for piece, size in zip(pieces, sizes, strict=True):
        if filled >= limit:
            runs.append([])
            filled = 0
        runs[-1].append(piece)
        filled += size
    return runs


def no_rows(name: str) -> InputError:
    return InputError(f"{name}: it has no rows of data.")


def check_width(name: str, width: int) -> None:
    if width > limits.COLUMNS:
        raise InputError(f"{name}: {width:,} columns is over the limit of {limits.COLUMNS:,}. Export fewer columns.")


def chunk_from_rows(
    lines: Sequence[int] | np.ndarray, rows: Sequence[Sequence[str | None] | str], width: int, text: pa.Array | None
) -> Chunk:
    """A chunk of rows that were split in Python. A row that could not be is given as the reason."""
    blank = [None] * width
    columns = zip(*(blank if isinstance(row, str) else row for row in rows), strict=True) if rows else [()] * width
    problem = pa.array([row if isinstance(row, str) else None for row in rows], pa.string())
    return Chunk(np.asarray(lines, np.int64), [pa.array(column, pa.string()) for column in columns], problem, text)


def in_parallel[T, R](function: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
    """`map` on threads, in order, with only a few inputs in memory at once."""
    inputs = iter(inputs)
    start = list(islice(inputs, 2))
    if len(start) < 2:
        yield from map(function, start)
        return
    workers = min(pa.cpu_count(), 4)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[R]] = deque()
        for value in chain(start, inputs):
            pending.append(pool.submit(function, value))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def to_mask(condition: pa.Array) -> np.ndarray:
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def bytes_of(text: pa.Array) -> np.ndarray:
    """All the bytes of a string array, uncopied. One look at them often rules out work on each value."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.empty(0, np.uint8)
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]]


def is_number_type(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def as_text(cells: pa.Array) -> pa.Array:
    """Cells of any type as text. A whole number has no fraction or exponent, and a list is joined with bars."""
    kind = cells.type
    if pa.types.is_floating(kind):
        whole = pc.and_(pc.equal(pc.floor(wide := cells.cast(pa.float64())), wide), pc.less(pc.abs(wide), 2.0**63))
        text = pc.if_else(whole, wide, None).cast(pa.int64(), safe=False).cast(pa.string())
        if text.null_count == cells.null_count:
            return text
        return pc.if_else(pc.is_nan(wide), NO_TEXT, pc.coalesce(text, cells.cast(pa.string())))
    if pa.types.is_timestamp(kind):
        text = cells.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.replace_substring(text, ".000000", "")
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return pa.array(map(value_as_text, cells.to_pylist()), pa.string())


def value_as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return None if value != value else str(int(value)) if value.is_integer() and abs(value) < 2**53 else str(value)
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list):
        return "|".join(filter(None, map(value_as_text, value)))
    if isinstance(value, dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def trimmed(cells: pa.Array) -> pa.Array:
    """Cells as text with no space around it, null where blank."""
    text = as_text(cells)
    content = bytes_of(text)
    if len(content) and (content.min() <= ord(" ") or content.max() > 127):
        text = pc.utf8_trim(text, " \t\r\n\u00a0\u202f\u200b\ufeff\u3000")
    lengths = pc.binary_length(text)
    return pc.if_else(pc.equal(lengths, 0), NO_TEXT, text) if pc.min(lengths).as_py() == 0 else text


def _csv_field(cells: pa.Array) -> pa.Array:
    text = as_text(cells)
    content = bytes_of(text)
    if not ((content == ord(",")) | (content == ord('"'))).any():
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '[,"]'), quoted, text)
