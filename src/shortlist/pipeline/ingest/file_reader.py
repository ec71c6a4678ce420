"""Hashes and reads a run's files of events into `raw_interactions`: on the driver, or if large, on the executors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import pyarrow as pa

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError, ShortlistError
from shortlist.pipeline.ingest import grown_files
from shortlist.pipeline.ingest.executor_reader import ExecutorReader
from shortlist.pipeline.ingest.inbox import InputFile, is_for_executors
from shortlist.pipeline.ingest.ledger import Ledger, Load
from shortlist.pipeline.ingest.requests import may_be_pairs
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.workspace import Workspace, digest
from shortlist.readers import open_events
from shortlist.readers.checksums import RunningChecksum
from shortlist.readers.content import content_hash, sha256_of
from shortlist.spark_jobs.read_files import RAW, FileResult, WholeFile, raw_rows, read_file


class FileReader:
    """Gives the same results wherever a file is read. `cleanup` ends what it stages."""

    def __init__(self, work: Workspace, ledger: Ledger, cleanup: ExitStack) -> None:
        self._work, self._ledger, self._blank = work, ledger, Forgotten(work.home).blank
        self._executors = ExecutorReader(work, self._blank, cleanup)
        self._read_ahead: dict[InputFile, FileResult] = {}

    def hashes(self, files: Sequence[InputFile]) -> dict[InputFile, str]:
        """The hash by which the ledger knows each file."""
        known, found = self._ledger.hashes_by_stamp(), dict[InputFile, str | None]()
        if is_for_executors(self._work.settings, new := [file for file in files if file.stamp not in known]):
            found = self._executors.call({file: partial(content_hash, file.path) for file in new}, str | None)
        return {file: found.get(file) or file.content(known) for file in files}

    def inspect(self, files: Sequence[InputFile], source: SourceSettings) -> dict[InputFile, FileResult]:
        """What opening each file shows."""
        found = self._on_executors(files, source, rows=False)
        return {file: found.get(file) or read_file(self._whole(file, source)) or FileResult() for file in files}

    def read_ahead(self, files: Sequence[InputFile], source: SourceSettings) -> None:
        """Have the executors read these files all at once, if they are large."""
        self._read_ahead = self._on_executors(files, source, rows=True)

    def read(self, file: InputFile, source: SourceSettings, load: Load) -> FileResult:
        """Read a file as a load's batch, and note in the load its rows and the earlier loads that it grew from."""
        whole = self._whole(file, source)
        try:
            result, checksum = (self._read_ahead[file], None) if file in self._read_ahead else self._write(whole, load)
        except InputError as error:
            return FileResult.refused(error)
        if result.refusal:
            return result
        load.rows, details = result.checksum.rows, load.details
        details.first_row, details.checksum = digest(result.first_row), str(result.checksum)
        if earlier := grown_files.with_first_row(self._ledger, result.first_row):
            counts = {other.rows for other in earlier}
            of_first = checksum.of_first if checksum else self._executors.checksums_of_first(file, counts)
            details.begins_with = grown_files.beginning_of(whole, earlier, of_first)
        details.replaces += grown_files.cut_short(self._ledger, load, partial(self._sha256_of_first, file))
        return result

    def commit(self, loads: Mapping[InputFile, Load]) -> None:
        """Write the rows that were read ahead. Those that the driver read are written already."""
        self._executors.commit({file: load.batch for file, load in loads.items() if file in self._read_ahead})

    def _whole(self, file: InputFile, source: SourceSettings) -> WholeFile:
        return WholeFile(file.path, source, may_be_pairs(source, self._work.settings), self._work.base)

    def _on_executors(
        self, files: Sequence[InputFile], source: SourceSettings, *, rows: bool
    ) -> dict[InputFile, FileResult]:
        if source.orders or not is_for_executors(self._work.settings, files):
            return {}
        return self._executors.read({file: self._whole(file, source) for file in files}, rows=rows)

    def _sha256_of_first(self, file: InputFile, size: int) -> str:
        call = partial(sha256_of, file.path, size)
        return self._executors.call_anywhere(file, [call], str)[0] if file in self._read_ahead else call()

    def _write(self, whole: WholeFile, load: Load) -> tuple[FileResult, RunningChecksum]:
        """Stream a file through the driver into the table, as one commit."""
        with open_events(whole.path, whole.source, may_be_pairs=whole.may_be_pairs, base=whole.base) as events:
            earlier = grown_files.with_first_row(self._ledger, events.first_row)
            checksum, failures = RunningChecksum(other.rows for other in earlier), []

            def rows() -> Iterator[pa.RecordBatch]:
                try:
                    yield from raw_rows(events.batches(), load.batch, checksum, self._blank)
                except ShortlistError as error:  # the Delta writer would hand it back as plain text
                    failures.append(error)
                    raise

            try:
                stream = pa.RecordBatchReader.from_batches(RAW, rows())
                self._work.lake.put("raw_interactions", stream, batches=[load.batch])
            except Exception:
                if failures:
                    raise failures[0] from None
                raise
            return FileResult.of(events, checksum.total), checksum
