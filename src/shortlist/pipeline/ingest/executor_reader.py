"""Has a cluster's executors hash and read large sources. Whatever they cannot reach is left to the driver."""

import pickle
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, count
from typing import Any

import pyarrow as pa

from shortlist.errors import InputError
from shortlist.pipeline.ingest.inbox import InputFile
from shortlist.pipeline.workspace import Workspace, log
from shortlist.readers.checksums import RowChecksum
from shortlist.readers.events import EventFile, EventPart, events_in
from shortlist.readers.formats import open_table
from shortlist.readers.table import CannotSplit, Probe, Table
from shortlist.spark_jobs import read_files
from shortlist.spark_jobs.file_tasks import FileCall, OutOfReach, run_on_executors
from shortlist.spark_jobs.read_files import RAW, Blank, FileResult, PartResult, Staging, WholeFile
from shortlist.storage.spark_lake import Parts

PART_BYTES = 128 * 2**20
_FILES_SPLIT_AT_ONCE = 8


@dataclass(frozen=True)
class _Piece:
    """The staged rows of a file, or of a part of one."""

    number: int
    source: WholeFile | EventPart
    checksum: RowChecksum
    lines: int = 0


class ExecutorReader:
    """Reads files into staging, which lasts as long as `cleanup`, and commits those that are wanted."""

    def __init__(self, work: Workspace, blank: Blank, cleanup: ExitStack) -> None:
        self._work, self._blank, self._cleanup = work, blank, cleanup
        self._numbers = count(1)
        self._pieces: dict[InputFile, list[_Piece]] = {}
        self._out_of_reach: set[InputFile] = set()

    def call[T](self, calls: Mapping[InputFile, Callable[[], T]], result: Any) -> dict[InputFile, T]:
        """The result of a call on each file that the executors can reach."""
        calls = {file: call for file, call in calls.items() if file not in self._out_of_reach}
        tasks = [FileCall(file.path, file.metadata, call) for file, call in calls.items()]
        found = dict(zip(calls, run_on_executors(self._work.tables.spark, tasks, result), strict=True))
        self._leave_to_driver({file: fault for file, fault in found.items() if isinstance(fault, OutOfReach)})
        return {file: value for file, value in found.items() if not isinstance(value, OutOfReach)}

    def read(self, files: Mapping[InputFile, WholeFile], *, rows: bool) -> dict[InputFile, FileResult]:
        """Open each file that the executors can reach, and with `rows`, stage all of it."""
        found = self._read_whole(files, rows, PART_BYTES)
        large = [file for file, result in found.items() if result is None]
        with ThreadPoolExecutor(_FILES_SPLIT_AT_ONCE) as pool:
            found |= zip(large, pool.map(lambda file: self._read_split(file, files[file], rows), large), strict=True)
        if unsplit := {file: files[file] for file in large if found[file] is None}:
            found |= self._read_whole(unsplit, rows, None)
        results = {file: result for file, result in found.items() if result}
        if rows and (parts := sum(len(self._pieces.get(file, ())) for file in results)):
            log.info("The executors read %d of %d files, in %d parts", len(results), len(files), parts)
        return results

    def checksums_of_first(self, file: InputFile, counts: Collection[int]) -> dict[int, RowChecksum]:
        """For a file that was read: the checksum of its first so many rows, for each count that it reaches."""
        pieces = self._pieces[file]
        found, calls, starts = {}, [], []
        for piece, start in zip(pieces, accumulate((p.checksum for p in pieces), initial=RowChecksum()), strict=False):
            found[start.rows + piece.checksum.rows] = start + piece.checksum
            if within := [rows - start.rows for rows in counts if 0 < rows - start.rows < piece.checksum.rows]:
                calls.append(partial(read_files.checksums_of_first, piece.source, within))
                starts.append(start)
        for start, sums in zip(starts, self.call_anywhere(file, calls, dict[int, RowChecksum]), strict=True):
            found |= {start.rows + rows: start + checksum for rows, checksum in sums.items()}
        return found

    def call_anywhere[T](self, file: InputFile, calls: Sequence[Callable[[], T]], result: type[T]) -> list[T]:
        """The results of some calls on a file: from the executors, or from the driver where they fail to reach it."""
        found = self._call_on(file, calls, result)
        return [call() if isinstance(value, OutOfReach) else value for call, value in zip(calls, found, strict=True)]

    def commit(self, batches: Mapping[InputFile, int]) -> None:
        """Put the staged rows of some files into `raw_interactions`, in one commit."""
        places = []
        for file, batch in batches.items():
            lines = rows = 0
            for piece in self._pieces.get(file, ()):
                places.append({"piece": piece.number, "batch": batch, "lines_before": lines, "rows_before": rows})
                lines, rows = lines + piece.lines, rows + piece.checksum.rows
        if places:
            tables = self._work.tables
            tables.lake.ensure("raw_interactions", RAW)
            with tables.staged(pa.Table.from_pylist(places)) as pieces:
                numbered = read_files.numbered(tables.read_parts(self._parts), pieces)
                tables.write("raw_interactions", numbered, batches=batches.values())

    @cached_property
    def _parts(self) -> Parts:
        return self._cleanup.enter_context(self._work.tables.parts())

    def _new_staging(self) -> Staging:
        return Staging(self._parts, next(self._numbers), self._blank)

    def _read_whole(
        self, files: Mapping[InputFile, WholeFile], rows: bool, part_bytes: int | None
    ) -> dict[InputFile, FileResult | None]:
        """A task for each file. A file that is to be split has None."""
        stagings = {file: self._new_staging() for file in files if rows}
        calls = {file: partial(read_files.read_file, files[file], stagings.get(file), part_bytes) for file in files}
        found = self.call(calls, FileResult | None)
        for file, result in found.items():
            if rows and result and not result.refusal:
                self._pieces[file] = [_Piece(stagings[file].piece, files[file], result.checksum)]
        return found

    def _read_split(self, file: InputFile, whole: WholeFile, rows: bool) -> FileResult | None:
        """A task for each part, once the driver has seen the first rows. None if it has to be read whole after all."""
        try:
            with open_table(file.path, whole.source, "source") as table:
                table = replace(table, probe_elsewhere=partial(self._probe, file))
                events = events_in(table, whole.source, may_be_pairs=whole.may_be_pairs)
                self._pieces[file] = self._stage_parts(file, events) if rows else []
                return FileResult.of(events, sum((piece.checksum for piece in self._pieces[file]), RowChecksum()))
        except InputError as error:
            return FileResult.refused(error)
        except CannotSplit:
            return None

    def _stage_parts(self, file: InputFile, events: EventFile) -> list[_Piece]:
        parts = events.split(PART_BYTES)
        stagings, done = [self._new_staging() for _ in parts], dict[int, PartResult]()
        while waiting := [at for at in range(len(parts)) if at not in done]:
            calls = [partial(read_files.read_part, parts[at], stagings[at]) for at in waiting]
            for at, result in zip(waiting, self._call_on_parts(file, calls), strict=True):
                if result.question:
                    events.questions.answer(*result.question)
                else:
                    done[at] = result
        parts = pickle.loads(pickle.dumps(parts))  # without the first rows, which the open file holds
        return [_Piece(stagings[at].piece, part, done[at].checksum, done[at].lines) for at, part in enumerate(parts)]

    def _probe(self, file: InputFile, table: Table, probe: Probe) -> list[set[str]]:
        assert table.split
        calls = [partial(read_files.probe_part, part, probe) for part in table.split(PART_BYTES)]
        return [result.notes for result in self._call_on_parts(file, calls)]

    def _call_on_parts(self, file: InputFile, calls: Sequence[Callable[[], PartResult]]) -> list[PartResult]:
        found = self._call_on(file, calls, PartResult)
        if faults := [fault for fault in found if isinstance(fault, OutOfReach)]:
            self._leave_to_driver({file: faults[0]})
        results = [result for result in found if isinstance(result, PartResult) and not result.needs_whole]
        if len(results) < len(calls):
            raise CannotSplit
        return results

    def _call_on[T](self, file: InputFile, calls: Sequence[Callable[[], T]], result: type[T]) -> list[T | OutOfReach]:
        tasks = [FileCall(file.path, file.metadata, call) for call in calls]
        return run_on_executors(self._work.tables.spark, tasks, result)

    def _leave_to_driver(self, faults: Mapping[InputFile, OutOfReach]) -> None:
        self._out_of_reach |= faults.keys()
        if faults:
            file, fault = next(iter(faults.items()))
            others = f" and {len(faults) - 1} more" * (len(faults) > 1)
            log.warning("The driver reads %s%s, since the executors cannot (%s)", file.path, others, fault)
