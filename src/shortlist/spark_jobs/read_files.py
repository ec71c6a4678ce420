"""Reads users' files, whole or in parts, into rows of `raw_interactions`. The driver and the executors both use it.

An executor cannot know a file's batch, nor how many rows come before its part. So it stages a piece with numbers of
its own, which `numbered` corrects.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError, WrongEncoding
from shortlist.readers import EVENT_SCHEMA, EventFile, open_events
from shortlist.readers.checksums import RowChecksum, RunningChecksum
from shortlist.readers.events import EventPart, events_in
from shortlist.readers.formats import open_table
from shortlist.readers.formats.packing import refusing_damage
from shortlist.readers.orders.separate_files import with_orders
from shortlist.readers.table import CannotSplit, Part, Probe
from shortlist.readers.values.questions import Unanswered
from shortlist.spark_jobs.joins import matching
from shortlist.storage.locations import Location
from shortlist.storage.spark_lake import Parts

RAW = pa.schema([*EVENT_SCHEMA, ("batch", pa.int64()), ("row", pa.int64())])
_STAGED_FILE_BYTES = 64 * 2**20
_FILES_PER_PIECE = 100_000

type Blank = Callable[[pa.RecordBatch], pa.RecordBatch]
"""Empties the rows of forgotten customers."""


@dataclass(frozen=True)
class WholeFile:
    """A file of events, with the settings to read it by."""

    path: Location
    source: SourceSettings
    may_be_pairs: bool
    base: Path | None = None
    """What `source.orders` is relative to."""

    def batches(self) -> Iterator[pa.RecordBatch]:
        with open_events(self.path, self.source, may_be_pairs=self.may_be_pairs, base=self.base) as file:
            yield from file.batches()


@dataclass(frozen=True)
class FileResult:
    """What reading a file showed, or why it was refused."""

    mapping: dict[str, str] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    first_row: str = field(default="", repr=False)
    checksum: RowChecksum = field(default_factory=RowChecksum)
    refusal: str = ""
    wrong_encoding: bool = False

    @classmethod
    def of(cls, file: EventFile, checksum: RowChecksum) -> Self:
        return cls(file.mapping, file.learned.model_dump(mode="json", exclude_defaults=True), file.first_row, checksum)

    @classmethod
    def refused(cls, error: InputError) -> Self:
        return cls(refusal=str(error), wrong_encoding=isinstance(error, WrongEncoding))


@dataclass(frozen=True)
class PartResult:
    """What reading a part of a file showed."""

    checksum: RowChecksum = field(default_factory=RowChecksum)
    lines: int = 0
    notes: set[str] = field(default_factory=set, repr=False)
    question: list[str] = field(default_factory=list)
    """It stopped at a question about the whole file, and can be read once that is answered."""
    needs_whole: bool = False
    """It cannot be read alone, or it met a fault whose true line only a reading of the whole file can give."""


@dataclass(frozen=True)
class Staging:
    """Where an executor leaves the rows of one piece: a file, or a part of one."""

    parts: Parts
    piece: int
    blank: Blank

    def write(self, batches: Iterable[pa.RecordBatch]) -> RowChecksum:
        """A second attempt writes the same files under the same names."""
        checksum, names, waiting = RunningChecksum(), count(self.piece * _FILES_PER_PIECE), []
        for rows in raw_rows(batches, self.piece, checksum, self.blank):
            waiting.append(rows)
            if sum(batch.nbytes for batch in waiting) >= _STAGED_FILE_BYTES:
                self.parts.write(next(names), pa.Table.from_batches(waiting))
                waiting = []
        if waiting:
            self.parts.write(next(names), pa.Table.from_batches(waiting))
        return checksum.total


def raw_rows(
    batches: Iterable[pa.RecordBatch], batch: int, checksum: RunningChecksum, blank: Blank
) -> Iterator[pa.RecordBatch]:
    """Events with their batch and row numbers. The checksum sees them before any is blanked."""
    for events in filter(len, batches):
        rows = checksum.total.rows + np.arange(1, len(events) + 1)
        checksum.add(events["raw"])
        yield blank(pa.RecordBatch.from_arrays([*events.columns, np.full(len(events), batch), rows], schema=RAW))


def read_file(file: WholeFile, staging: Staging | None = None, part_bytes: int | None = None) -> FileResult | None:
    """Open a file and, given `staging`, read all of it. None if it is better read in parts of `part_bytes`."""
    try:
        with open_table(file.path, file.source, "source") as table:
            if part_bytes and table.split and len(table.split(part_bytes)) > 1:
                return None
            events = events_in(with_orders(table, file.source, file.base), file.source, may_be_pairs=file.may_be_pairs)
            return FileResult.of(events, staging.write(events.batches()) if staging else RowChecksum())
    except InputError as error:
        return FileResult.refused(error)


def read_part(part: EventPart, staging: Staging) -> PartResult:
    try:
        return PartResult(staging.write(_sound(part.batches)), part.lines)
    except Unanswered as unanswered:
        return PartResult(question=list(unanswered.question))
    except CannotSplit:
        return PartResult(needs_whole=True)


def probe_part(part: Part, probe: Probe) -> PartResult:
    try:
        return PartResult(notes=set().union(*map(probe, filter(len, _sound(part)))))
    except CannotSplit:
        return PartResult(needs_whole=True)


def _sound[T](read: Callable[[], Iterator[T]]) -> Iterator[T]:
    try:
        with refusing_damage(""):
            yield from read()
    except InputError:
        raise CannotSplit from None


def checksums_of_first(piece: WholeFile | EventPart, counts: Collection[int]) -> dict[int, RowChecksum]:
    """For each count, the checksum of so many of the piece's first rows."""
    checksum = RunningChecksum(counts)
    for events in piece.batches():
        checksum.add(events["raw"])
        if checksum.total.rows >= max(counts):
            break
    return checksum.of_first


def numbered(staged: DataFrame, pieces: DataFrame) -> DataFrame:
    """The staged rows of each `piece` that is listed, in its `batch`, after its `lines_before` and `rows_before`."""
    rows = matching(staged.withColumnRenamed("batch", "piece"), pieces, "piece")
    places = {"line": F.col("line") + F.col("lines_before"), "row": F.col("row") + F.col("rows_before")}
    return rows.withColumns(places).select(*RAW.names)
