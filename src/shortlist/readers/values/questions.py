"""The questions about a file's values that only all of it can answer, such as the order of day and month."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from threading import RLock
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers.roles.finder import setting_name
from shortlist.readers.table import Chunk, Probe, Table, trimmed
from shortlist.readers.values.days import ORDERS
from shortlist.readers.values.ids import all_numeric
from shortlist.readers.values.numbers import decimal_evidence
from shortlist.readers.values.times import order_evidence, small_numbers_in

TOTAL = r"(?i)^(grand |sub)?totals?:?$"
_ONCE_FOR_A_FILE = ("decimal", "order", "small numbers")

type Question = Sequence[str]
"""Its kind, then the columns that it is about."""


class Unanswered(Exception):
    """A part of a file raised a question that has to be put to the whole."""

    def __init__(self, question: Question) -> None:
        self.question = question


class FileQuestions:
    """Answers each question once. One costs a pass over the file, so it waits until some value raises it.

    A pickled copy has the answers so far and not the file, and raises `Unanswered` for any other.
    """

    def __init__(
        self, table: Table, positions: Mapping[str, int], known: SourceSettings, section: str, numeric: Sequence[str]
    ) -> None:
        self._table, self._positions, self._known, self._section = table, positions, known, section
        self._numeric = [positions[column] for column in numeric]
        self._answers: dict[tuple[str, ...], Any] = {}
        self._lock: AbstractContextManager[Any] = RLock()
        self.proved_order: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"_answers": self._answers, "_lock": nullcontext(), "_table": None}

    def answer(self, kind: str, *columns: str) -> Any:
        key = (kind,) if kind in _ONCE_FOR_A_FILE else (kind, *columns)
        with self._lock:
            if key not in self._answers:
                if self._table is None:
                    raise Unanswered([kind, *columns])
                ways: dict[str, Any] = {
                    "numeric": self._is_numeric,
                    "numbered": self._is_numbered,
                    "decimal": self._decimal,
                    "order": self._order,
                    "small numbers": self._small_numbers,
                }
                self._answers[key] = ways[kind](*columns)
            return self._answers[key]

    def proved_decimal(self) -> str | None:
        """The decimal mark, if the file's first rows show one and only one."""
        if self._table.decimal_point == "certain":
            return None  # The format chose it, which says nothing about the source's text files.
        marks = _decimal_marks(self._numeric, self._table.first)
        return marks.pop() if len(marks) == 1 else None

    def _noted(self, probe: Probe) -> set[str]:
        return set().union(*self._table.probe(probe))

    def _is_numeric(self, column: str) -> bool:
        return not any(self._table.probe(partial(_note_text, self._positions[column], self._known.missing_ids or [])))

    def _is_numbered(self, column: str) -> bool:
        """Whether the column has numbers, and nothing else but words for a missing value."""
        has_digits = partial(_note_digits, self._positions[column])
        return self.answer("numeric", column) and any(self._table.probe(has_digits))

    def _small_numbers(self, *columns: str) -> str:
        return small_numbers_in(time_cells(self._table.first, [self._positions[column] for column in columns]))

    def _decimal(self, column: str) -> str:
        notes = self._noted(partial(_note_decimals, self._positions[column], self._numeric))
        for where in ("own", "any"):
            if len(marks := [mark for mark in ".," if f"{where} {mark}" in notes]) == 1:
                return marks[0]
        only_points = not notes & {"commas", "any .", "any ,"}
        if only_points and self._table.decimal_point == "certain":
            return "."
        if self._known.decimal:
            return self._known.decimal
        if only_points and self._table.decimal_point == "likely":
            return "."
        raise InputError(
            f"{self._table.name}: in '{column}', a number such as 1,234 or 1.234 could be about one or over a "
            f'thousand. Set {setting_name(self._section, "decimal")} to "." or ",".'
        )

    def _order(self, *columns: str) -> str:
        known = self._known.date_order
        days = self._noted(partial(_note_days, [self._positions[column] for column in columns], known == "ymd"))
        evidence = Counter(day.partition(":")[0] for day in days)
        fits = {order: sum(count for orders, count in evidence.items() if order in orders) for order in ORDERS}
        best = [order for order in ORDERS if fits[order] == max(fits.values())]
        subject = f"{self._table.name}: the dates in '{columns[0]}'"
        # A stray date in another order is a bad row. Many mean that the doubtful ones could be either.
        strays, proofs = evidence.total() - fits[best[0]], evidence[best[0]]
        if strays and proofs < 10 * strays and not (strays == 1 and known in best):
            raise InputError(f"{subject} are written both day first and month first. Export them in one order.")
        if len(best) == 1:
            self.proved_order = best[0]
            return best[0]
        if known in best:
            return str(known)
        choices = " or ".join(f'"{order}"' for order in best)
        raise InputError(
            f"{subject} do not show which part is the day (as in 03/04/2024). "
            f"Set {setting_name(self._section, 'date_order')} to {choices}."
        )


def time_cells(chunk: Chunk, positions: Sequence[int]) -> pa.Array:
    """A column of times, or a column of dates joined with one of times of day."""
    if len(positions) == 1:
        return chunk.cells[positions[0]]
    day, *rest = (trimmed(chunk.cells[position]) for position in positions)
    day = pc.replace_substring_regex(day, "[ T]00:00:00$", "")
    return pc.coalesce(pc.binary_join_element_wise(day, *rest, " "), day)


def _note_text(position: int, missing: Sequence[str], chunk: Chunk) -> set[str]:
    """A closing "Total" does not count, since it must not change the ids above it."""
    cells = chunk.cells[position]
    is_data = pc.invert(pc.match_substring_regex(trimmed(cells), TOTAL))
    return set() if all_numeric(cells.filter(is_data), missing) else {"text"}


def _note_digits(position: int, chunk: Chunk) -> set[str]:
    return {"digit"} if pc.any(pc.match_substring_regex(trimmed(chunk.cells[position]), r"\d")).as_py() else set()


def _decimal_marks(positions: Sequence[int], chunk: Chunk) -> set[str]:
    return set().union(*(decimal_evidence(chunk.cells[position]) for position in positions))


def _note_decimals(position: int, numeric: Sequence[int], chunk: Chunk) -> set[str]:
    """The marks that a column's own values prove, those that any column of numbers does, and whether it has commas."""
    notes = {f"own {mark}" for mark in _decimal_marks([position], chunk)}
    notes |= {f"any {mark}" for mark in _decimal_marks(numeric, chunk)}
    has_commas = pc.any(pc.match_substring(trimmed(chunk.cells[position]), ",")).as_py()
    return notes | {"commas"} if has_commas else notes


def _note_days(positions: Sequence[int], year_may_lead: bool, chunk: Chunk) -> set[str]:
    return {f"{orders}:{day}" for day, orders in order_evidence(time_cells(chunk, positions), year_may_lead).items()}
