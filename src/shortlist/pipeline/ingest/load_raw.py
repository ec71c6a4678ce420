"""Reads each new file into `raw_interactions`, as one commit, and enters it in the ledger."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError, WrongEncoding
from shortlist.pipeline.ingest.commit import finish_interrupted_load
from shortlist.pipeline.ingest.inbox import InputFile, RowDigest, inbox_files, named_files, settled
from shortlist.pipeline.ingest.ledger import PROVED_FORMATS, TURNED_AWAY, Details, Ledger, Load, batches
from shortlist.pipeline.ingest.requests import Request, find_loaded, open_source, reading_settings, removable
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.workspace import Workspace, digest, log
from shortlist.readers import EVENT_SCHEMA, EventFile, open_events

RAW = pa.schema([*EVENT_SCHEMA, ("batch", pa.int64()), ("row", pa.int64())])
_CHANGE_VALUES = (
    "spend_is_negative",
    "missing_ids",
    "no_rating",
    "time_zone",
    "date_format",
    "encoding",
    "sheet",
    "member",
)
_LISTED_ONE_BY_ONE = 5


def load_raw(work: Workspace, request: Request) -> list[Load]:
    """Land the named files and the inbox. Returns the new entries of the ledger."""
    finish_interrupted_load(work)
    ledger = Ledger.open(work.lake)
    known = len(ledger.loads)
    replaced = [load for name in request.replace for load in find_loaded(ledger, name)]
    withdrawn = [load for name in request.withdraw for load in find_loaded(ledger, name)]
    for load in withdrawn:
        load.status, load.run = "withdrawing", work.run_id
    inbox = settled(inbox_files(work.home), work.settings.ingest.settle_seconds)
    if work.settings.ingest.mode == "snapshot":  # the newest export must come last, whatever it is called
        inbox.sort(key=lambda arrival: arrival.path.stat().st_mtime_ns)
    named = named_files(request.files)
    paths = {arrival.path for arrival in named}
    RawLoader(work, ledger, request.reload, replaced).take([*(a for a in inbox if a.path not in paths), *named])
    if withdrawn or len(ledger.loads) > known:
        ledger.save()
    return ledger.loads[known:]


class RawLoader:
    def __init__(self, work: Workspace, ledger: Ledger, reload: bool, replaced: list[Load]) -> None:
        self.work, self.ledger, self.reload, self.replaced = work, ledger, reload, replaced
        self.source: SourceSettings = work.settings.source
        self.shown: dict[Path, dict[str, Any]] = {}
        """The formats that each new file shows by itself."""
        self.agreed: dict[str, Any] = {}
        self.settings = reading_settings(work.settings)
        self.first_batch = ledger.next_batch
        self.unchanged: list[int] = []
        self.content_by_stamp = {load.details.stamp: load.sha256 for load in ledger.loads}
        self.forgotten = Forgotten(work.home)
        self.mappings: list[dict[str, str]] = []
        self.skipped: list[str] = []

    def take(self, arrivals: list[InputFile]) -> None:
        # Flags that come with named files are about those, and must not release what is held in the inbox.
        self.retry_inbox = not any(arrival.named for arrival in arrivals)
        self._agree_on_formats([arrival for arrival in arrivals if self._may_be_read(arrival)])
        for load in [load for arrival in arrivals if (load := self._enter(arrival))]:
            load.details.beside = self.unchanged
        if len(self.skipped) > _LISTED_ONE_BY_ONE:
            self.skipped = [f"{len(self.skipped)} files were seen before, and add nothing"]
        for message in self.skipped:
            log.info(message)

    def _may_be_read(self, arrival: InputFile) -> bool:
        stamp = arrival.stamp()
        content = self.content_by_stamp[stamp] = arrival.content(self.content_by_stamp)
        earlier = self.ledger.with_content(content, "interactions")
        return not earlier or earlier.status in TURNED_AWAY or (arrival.named and self.reload)

    def _agree_on_formats(self, arrivals: list[InputFile]) -> None:
        """Fill the settings that files given together settle for one another, such as the order of day and month."""
        unset = [key for key in (*PROVED_FORMATS, "columns") if not getattr(self.source, key)]
        for arrival in arrivals if unset and len(arrivals) > 1 else ():
            # A file that cannot be opened shows nothing. The reason is reported when it is read.
            with suppress(InputError), open_source(arrival.path, self.source, self.work.settings) as file:
                self.shown[arrival.path] = {key: value for key in unset if (value := getattr(file.learned, key))}
        for key in unset:
            values = [shown[key] for shown in self.shown.values() if key in shown]
            if values and all(value == values[0] for value in values):
                self.agreed[key] = values[0]

    def _enter(self, arrival: InputFile) -> Load | None:
        stamp = arrival.stamp()
        load = Load(batch=self.ledger.next_batch, file=arrival.path.name, run=self.work.run_id)
        load.details = Details(path=str(arrival.path), size=arrival.size, stamp=stamp, settings=self.settings)
        load.sha256 = arrival.content(self.content_by_stamp)
        earlier = self.ledger.with_content(load.sha256, "interactions")
        if earlier and not self._deserves_another_go(arrival, earlier):
            return None
        if earlier and earlier.status == "loaded":
            load.details.replaces = sorted(batches(removable(self.ledger, earlier)))
        if arrival.named:
            load.details.insisted = self.reload
            load.details.replaces = sorted({*load.details.replaces, *batches(self.replaced)})
        self._read(arrival, load)
        if not arrival.path.exists() or arrival.stamp() != stamp:
            if arrival.named:
                raise InputError(f"{load.file} changed while it was being read. Run again once it is complete.")
            log.info("%s is still being written, and waits for the next run", load.file)
            return None
        if earlier and earlier.status in TURNED_AWAY:
            earlier.status, load.details.retries = "retried", earlier.batch
        self.ledger.loads.append(load)
        return load

    def _deserves_another_go(self, arrival: InputFile, earlier: Load) -> bool:
        if earlier.status in TURNED_AWAY:
            if earlier.batch >= self.first_batch:
                return False
            if arrival.named or (self.retry_inbox and earlier.details.settings != self.settings):
                return True
            log.warning("Still %s: %s", earlier.status, earlier.reason)
            return False
        if not arrival.named:
            return False
        if earlier.status != "landed" and (self.reload or self.replaced or self._is_read_differently(arrival, earlier)):
            return True
        fate = (
            "already loaded" if earlier.status in ("loaded", "landed") else "taken out before (--reload loads it again)"
        )
        self.unchanged.append(earlier.batch)
        alias = "" if earlier.file == arrival.path.name else f", as {earlier.file}"
        self.skipped.append(f"{arrival.path.name}: {fate}{alias}")
        return False

    def _is_read_differently(self, arrival: InputFile, earlier: Load) -> bool:
        """Whether the user has since changed how it is read, and so expects it to be read again."""
        now, then = self.work.settings.source.model_dump(mode="json", exclude_defaults=True), earlier.details.learned
        if earlier.status != "loaded" or now == then or self.ledger.continuation(self.ledger.whole_file(earlier)):
            return False
        is_changed = any(
            now[key] != then.get(key, now[key] if key in PROVED_FORMATS else None)
            for key in now.keys() & {*_CHANGE_VALUES, *PROVED_FORMATS}
        )
        try:
            with open_events(arrival.path, self.work.settings.source) as file:
                return is_changed or file.mapping != earlier.details.mapping
        except WrongEncoding:  # the encoding was set for other files
            return False
        except InputError:
            return is_changed

    def _read(self, arrival: InputFile, load: Load) -> None:
        source = self.source.model_copy(update=self.agreed)
        try:
            with open_source(arrival.path, source, self.work.settings) as file:
                self._write(file, load)
        except InputError as error:
            load.rows = 0
            load.turn_away("refused", str(error))
            return
        learned = source if file.learned.rating is False and source.rating else file.learned
        # What only other files showed is not remembered with this one, since they may yet be refused.
        borrowed = self.agreed.keys() - self.shown.get(arrival.path, {}).keys()
        load.details.mapping = file.mapping
        load.details.learned = learned.model_dump(mode="json", exclude_defaults=True, exclude=borrowed)
        load.details.replaces += self._cut_short(arrival, load)
        if load.details.mapping not in self.mappings:
            self.mappings.append(load.details.mapping)
            log.info("%s: %s", load.file, ", ".join(f"{role} = {name}" for role, name in file.mapping.items()))

    def _write(self, file: EventFile, load: Load) -> None:
        failures: list[BaseException] = []

        def rows() -> Iterator[pa.RecordBatch]:
            try:
                yield from self._numbered(file, load)
            except InputError as error:  # the Delta writer would hand it back as plain text
                failures.append(error)
                raise

        try:
            self.work.lake.put("raw_interactions", pa.RecordBatchReader.from_batches(RAW, rows()), batches=[load.batch])
        except Exception:
            if failures:
                raise failures[0] from None
            raise

    def _numbered(self, file: EventFile, load: Load) -> Iterator[pa.RecordBatch]:
        """The file's rows with their batch and place. On the way, notes the earlier files that it begins with."""
        running = RowDigest()
        kin: list[Load] = []
        for chunk in filter(len, file.batches()):
            start, raw = running.rows, chunk["raw"]
            if start == 0:
                load.details.first_row = digest(raw[0].as_py())
                kin = sorted(self._kin(load), key=lambda other: other.rows)
            while kin and kin[0].rows <= start + len(chunk):
                other = kin.pop(0)
                running.add(raw[running.rows - start : other.rows - start])
                if running.value() == other.details.digest:
                    load.details.begins_with.append(other.batch)
            running.add(raw[running.rows - start :])
            places = [pa.array(np.full(len(chunk), load.batch)), pa.array(np.arange(start + 1, running.rows + 1))]
            yield self.forgotten.blank(pa.RecordBatch.from_arrays([*chunk.columns, *places], schema=RAW))
        load.rows, load.details.digest = running.rows, running.value()

    def _kin(self, load: Load) -> list[Load]:
        live = self.ledger.having("loaded", "landed")
        return [o for o in live if o.details.first_row == load.details.first_row and o.batch != load.batch]

    def _cut_short(self, arrival: InputFile, load: Load) -> list[int]:
        """Earlier loads of this very file that ended in the middle of a row, and so hold a wrong one."""
        broken = [
            other
            for other in self.ledger.having("loaded", "landed")
            if other.batch not in load.details.begins_with
            and (other.details.first_row == load.details.first_row or other.rows == 1)
            and other.details.size < load.details.size
            and other.sha256 == arrival.sha256(other.details.size)
        ]
        return sorted({part.batch for other in broken for part in self.ledger.whole_file(other)})
