"""The first rows of a file or frame, against which a column's role is checked."""

from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.readers.table import Chunk, Table, trimmed
from shortlist.readers.values.ids import join_ids
from shortlist.readers.values.numbers import parse_numbers

ROWS = 10_000


class Sample:
    """The first `ROWS` cells of each column. Only the columns asked about are converted."""

    def __init__(self, start: Callable[[str], pa.Array], values: Callable[[str], Iterable[set[str]]]) -> None:
        """`start` gives a column's first cells, and `values` gives `two_values` for each stretch of all of it."""
        self._values = values
        self._cells = cache(lambda column: start(column).slice(0, ROWS))
        self._text = cache(lambda column: trimmed(self._cells(column)))

    @classmethod
    def of(cls, table: Table, columns: list[str]) -> Sample:
        start = [table.first]
        if len(table.first) < ROWS:
            start = []
            for chunk in table.chunks():
                start.append(chunk)
                if sum(map(len, start)) >= ROWS:
                    break

        def values(column: str) -> Iterable[set[str]]:
            return table.probe(partial(_note_values, columns.index(column))) if sum(map(len, start)) >= ROWS else ()

        return cls(lambda column: pa.concat_arrays([chunk.cells[columns.index(column)] for chunk in start]), values)

    def text(self, *columns: str) -> pa.Array:
        """The cells of a column, or of several joined, null where blank."""
        return join_ids([self._text(column) for column in columns])

    def numbers(self, column: str) -> np.ndarray:
        """A column as numbers, NaN where there is none."""
        return parse_numbers(self._cells(column), lambda: ".")[0].to_numpy(zero_copy_only=False)

    def filled(self, column: str) -> int:
        return int(pc.count(self.text(column)).as_py())

    def distinct(self, column: str) -> int:
        return int(pc.count_distinct(self.text(column)).as_py())

    def varies(self, column: str) -> bool:
        """Whether the whole column has two values. In a sorted file the first rows may have only one."""
        if self.distinct(column) > 1:
            return True
        seen: set[str] = set()
        for values in self._values(column):
            seen |= values
            if len(seen) > 1:
                return True
        return False

    def share(self, column: str, pattern: str, among: str = "") -> float:
        """The share of the filled cells, or of those that match `among`, that match a pattern."""
        text = self.text(column).drop_null()
        text = text.filter(pc.match_substring_regex(text, among))
        return pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0.0


def two_values(cells: pa.Array) -> set[str]:
    """Up to two of the different values in some cells."""
    return set(trimmed(cells).unique().drop_null()[:2].to_pylist())


def _note_values(position: int, chunk: Chunk) -> set[str]:
    return two_values(chunk.cells[position])


def per_group(keys: pa.Array, values: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The distinct keys, how many values each has, and how many different ones."""
    rows = pa.table({"key": keys, "value": values}).filter(keys.is_valid())
    groups = rows.group_by("key", use_threads=False).aggregate([("value", "count"), ("value", "count_distinct")])
    return groups["key"].combine_chunks(), groups["value_count"].to_numpy(), groups["value_count_distinct"].to_numpy()


def varying_share(keys: pa.Array, values: pa.Array) -> float:
    """Of the keys that have several values, the share whose values differ."""
    _, count, distinct = per_group(keys, values)
    return int((distinct > 1).sum()) / max(int((count > 1).sum()), 1)
