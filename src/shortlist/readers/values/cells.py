"""One file's cells as ids, numbers and times, with the questions that only the whole file can settle."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from datetime import timedelta
from functools import partial
from threading import RLock
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import FileSettings, SourceSettings
from shortlist.errors import InputError
from shortlist.readers.roles.finder import setting_name
from shortlist.readers.table import Chunk, Table, trimmed
from shortlist.readers.values.days import ORDERS
from shortlist.readers.values.ids import NA_WORDS, NULL_WORDS, all_numeric, join_ids, parse_ids, without, words_among
from shortlist.readers.values.numbers import decimal_evidence, parse_numbers
from shortlist.readers.values.times import TimeFormat, order_evidence, parse_times, small_numbers_in
from shortlist.readers.values.zones import AMBIGUOUS, zone_offsets

TOTAL = r"(?i)^(grand |sub)?totals?:?$"


class Problems:
    """The first problem of each row of a chunk."""

    def __init__(self, chunk: Chunk) -> None:
        self.reasons = pa.nulls(len(chunk), pa.string()) if chunk.problem is None else chunk.problem

    def add(self, rows: np.ndarray, reason: str) -> None:
        if rows.any():
            self.reasons = pc.if_else(pc.and_(rows, self.reasons.is_null()), reason, self.reasons)

    def add_missing(self, values: pa.Array, reason: str) -> None:
        if values.null_count:
            self.add(values.is_null().to_numpy(zero_copy_only=False), reason)


class Values:
    """Reads columns by name. A question costs a pass over the file, so it waits until some value raises it."""

    def __init__(
        self, table: Table, columns: Sequence[str], settings: FileSettings, section: str, numeric: Sequence[str] = ()
    ) -> None:
        self._table, self._section, self._numeric = table, section, numeric
        self._positions = {name: position for position, name in enumerate(columns)}
        self._missing = settings.missing_ids or []
        self._judges_words = isinstance(settings, SourceSettings) and settings.missing_ids is None
        self._known = settings if isinstance(settings, SourceSettings) else SourceSettings()
        self._answers: dict[Hashable, Any] = {}
        self._lock = RLock()
        self.proved_order: str | None = None

    def cells(self, chunk: Chunk, column: str) -> pa.Array:
        return chunk.cells[self._positions[column]]

    def ids(self, chunk: Chunk, columns: Sequence[str], problems: Problems, role: str) -> pa.Array:
        parts = []
        for column in columns:
            is_numeric = partial(self._once, ("numeric", column), partial(self._is_numeric, column))
            text, rounded = parse_ids(self.cells(chunk, column), self._missing, is_numeric)
            problems.add(rounded, f"{role} id was rounded by a spreadsheet or a float column")
            if self._judges_words and (words := words_among(text)):
                text = self._judge_words(text, words, column, role)
            parts.append(text)
        return join_ids(parts)

    def numbers(self, chunk: Chunk, column: str) -> tuple[pa.Array, np.ndarray]:
        return parse_numbers(self.cells(chunk, column), lambda: self._once("decimal", partial(self._decimal, column)))

    def times(self, chunk: Chunk, columns: Sequence[str], problems: Problems) -> pa.Array:
        spelling = TimeFormat(
            order=lambda: self._once("order", partial(self._order, columns)),
            small_numbers=self._once("small", lambda: small_numbers_in(self._time_cells(self._table.first, columns))),
            zone=self._known.time_zone,
            pattern=self._known.date_format,
            abbreviation=partial(self._zone_offset, columns[0]),
        )
        cells = self._time_cells(chunk, columns)
        times = parse_times(cells, spelling)
        if times.null_count:
            problems.add_missing(trimmed(cells), "no time")
            problems.add_missing(times, "time is not a date")
        return times

    def proved_decimal(self) -> str | None:
        """The decimal mark, if the file's first rows show one and only one."""
        if self._table.decimal_point == "certain":
            return None  # The format chose it, which says nothing about the source's text files.
        evidence = self._once("first decimals", lambda: self._decimal_evidence(self._table.first))
        return next(iter(evidence)) if len(evidence) == 1 else None

    def _once[T](self, question: Hashable, answer: Callable[[], T]) -> T:
        with self._lock:
            if question not in self._answers:
                self._answers[question] = answer()
            return self._answers[question]

    def _judge_words(self, ids: pa.Array, words: set[str], column: str, role: str) -> pa.Array:
        """Taken for an id, the word for a missing value would make all guests one customer."""
        among_numbers = self._once(("numbered", column), partial(self._is_numbered, column))
        if among_numbers and role != "user":
            words = words - {*NA_WORDS}
        if doubtful := words & ({*NA_WORDS} if among_numbers else {"NULL"}):
            raise InputError(
                f"{self._table.name}: in '{column}', {min(doubtful)} could be an id or mean that there is none. "
                f'Set {setting_name(self._section, "missing_ids")} to ["{min(doubtful)}"] if it means none, '
                "or to [] if it is an id."
            )
        return without(ids, NULL_WORDS) if among_numbers else ids

    def _is_numbered(self, column: str) -> bool:
        """Whether the column has numbers, and nothing else but words for a missing value."""
        digits = (pc.match_substring_regex(trimmed(self.cells(chunk, column)), r"\d") for chunk in self._table.chunks())
        is_numeric = self._once(("numeric", column), partial(self._is_numeric, column))
        return is_numeric and any(pc.any(found).as_py() for found in digits)

    def _is_numeric(self, column: str) -> bool:
        return all(all_numeric(self._of_data_rows(chunk, column), self._missing) for chunk in self._table.chunks())

    def _of_data_rows(self, chunk: Chunk, column: str) -> pa.Array:
        """A column without a closing "Total", which must not change the ids above it."""
        cells = self.cells(chunk, column)
        return cells.filter(pc.invert(pc.match_substring_regex(trimmed(cells), TOTAL)))

    def _time_cells(self, chunk: Chunk, columns: Sequence[str]) -> pa.Array:
        if len(columns) == 1:
            return self.cells(chunk, columns[0])
        day, *rest = (trimmed(self.cells(chunk, column)) for column in columns)
        day = pc.replace_substring_regex(day, "[ T]00:00:00$", "")
        return pc.coalesce(pc.binary_join_element_wise(day, *rest, " "), day)

    def _zone_offset(self, column: str, abbreviation: str) -> timedelta | None:
        offset = zone_offsets(self._known.time_zone).get(abbreviation)
        if offset is None and abbreviation in AMBIGUOUS:
            raise InputError(
                f"{self._table.name}: the times in '{column}' are in {abbreviation}, which is the name of several "
                f"zones. Set {setting_name(self._section, 'time_zone')} to the one that is meant, such as "
                f"{AMBIGUOUS[abbreviation]}."
            )
        return offset

    def _decimal_evidence(self, chunk: Chunk) -> Counter[str]:
        return sum((decimal_evidence(self.cells(chunk, column)) for column in self._numeric), Counter())

    def _decimal(self, column: str) -> str:
        evidence: Counter[str] = Counter()
        own: Counter[str] = Counter()
        has_commas = False
        for chunk in self._table.chunks():
            cells = self.cells(chunk, column)
            evidence += self._decimal_evidence(chunk)
            own += decimal_evidence(cells)
            has_commas = has_commas or bool(pc.any(pc.match_substring(trimmed(cells), ",")).as_py())
        for marks in (own, evidence):
            if len(marks) == 1:
                return next(iter(marks))
        only_points = not has_commas and not evidence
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

    def _order(self, columns: Sequence[str]) -> str:
        known = self._known.date_order
        evidence: Counter[str] = Counter()
        for chunk in self._table.chunks():
            evidence += order_evidence(self._time_cells(chunk, columns), year_may_lead=known == "ymd")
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
