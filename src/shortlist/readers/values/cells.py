"""One file's cells as ids, numbers and times."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.source import FileSettings, SourceSettings
from shortlist.errors import InputError
from shortlist.readers.roles.finder import setting_name
from shortlist.readers.table import Chunk, Table, trimmed
from shortlist.readers.values.ids import NA_WORDS, NULL_WORDS, join_ids, parse_ids, without, words_among
from shortlist.readers.values.numbers import parse_numbers
from shortlist.readers.values.questions import FileQuestions, time_cells
from shortlist.readers.values.times import TimeFormat, parse_times
from shortlist.readers.values.zones import AMBIGUOUS, zone_offsets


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
    """Reads a chunk's columns by name, as ids, numbers or times."""

    def __init__(
        self, table: Table, columns: Sequence[str], settings: FileSettings, section: str, numeric: Sequence[str] = ()
    ) -> None:
        self._name, self._section = table.name, section
        self._positions = {name: position for position, name in enumerate(columns)}
        self._missing = settings.missing_ids or []
        self._judges_words = isinstance(settings, SourceSettings) and settings.missing_ids is None
        self._known = settings if isinstance(settings, SourceSettings) else SourceSettings(missing_ids=self._missing)
        self.questions = FileQuestions(table, self._positions, self._known, section, numeric)

    def cells(self, chunk: Chunk, column: str) -> pa.Array:
        return chunk.cells[self._positions[column]]

    def ids(self, chunk: Chunk, columns: Sequence[str], problems: Problems, role: str) -> pa.Array:
        parts = []
        for column in columns:
            is_numeric = partial(self.questions.answer, "numeric", column)
            text, rounded = parse_ids(self.cells(chunk, column), self._missing, is_numeric)
            problems.add(rounded, f"{role} id was rounded by a spreadsheet or a float column")
            if self._judges_words and (words := words_among(text)):
                text = self._judge_words(text, words, column, role)
            parts.append(text)
        return join_ids(parts)

    def numbers(self, chunk: Chunk, column: str) -> tuple[pa.Array, np.ndarray]:
        return parse_numbers(self.cells(chunk, column), partial(self.questions.answer, "decimal", column))

    def times(self, chunk: Chunk, columns: Sequence[str], problems: Problems) -> pa.Array:
        spelling = TimeFormat(
            order=partial(self.questions.answer, "order", *columns),
            small_numbers=self.questions.answer("small numbers", *columns),
            zone=self._known.time_zone,
            pattern=self._known.date_format,
            abbreviation=partial(self._zone_offset, columns[0]),
        )
        cells = time_cells(chunk, [self._positions[column] for column in columns])
        times = parse_times(cells, spelling)
        if times.null_count:
            problems.add_missing(trimmed(cells), "no time")
            problems.add_missing(times, "time is not a date")
        return times

    def _judge_words(self, ids: pa.Array, words: set[str], column: str, role: str) -> pa.Array:
        """Taken for an id, the word for a missing value would make all guests one customer."""
        among_numbers = self.questions.answer("numbered", column)
        if among_numbers and role != "user":
            words = words - {*NA_WORDS}
        if doubtful := words & ({*NA_WORDS} if among_numbers else {"NULL"}):
            raise InputError(
                f"{self._name}: in '{column}', {min(doubtful)} could be an id or mean that there is none. "
                f'Set {setting_name(self._section, "missing_ids")} to ["{min(doubtful)}"] if it means none, '
                "or to [] if it is an id."
            )
        return without(ids, NULL_WORDS) if among_numbers else ids

    def _zone_offset(self, column: str, abbreviation: str) -> timedelta | None:
        offset = zone_offsets(self._known.time_zone).get(abbreviation)
        if offset is None and abbreviation in AMBIGUOUS:
            raise InputError(
                f"{self._name}: the times in '{column}' are in {abbreviation}, which is the name of several "
                f"zones. Set {setting_name(self._section, 'time_zone')} to the one that is meant, such as "
                f"{AMBIGUOUS[abbreviation]}."
            )
        return offset
