"""Decides which files of events are new, has them read into `raw_interactions`, and enters them in the ledger."""

from contextlib import ExitStack, suppress
from typing import Any

from shortlist.errors import InputError
from shortlist.pipeline.ingest.commit import finish_interrupted_load
from shortlist.pipeline.ingest.file_reader import FileReader
from shortlist.pipeline.ingest.inbox import InputFile, inbox_files, named_files, settled
from shortlist.pipeline.ingest.ledger import PROVED_FORMATS, TURNED_AWAY, Details, Ledger, Load, batches
from shortlist.pipeline.ingest.requests import Request, find_loaded, reading_settings, removable
from shortlist.pipeline.workspace import Workspace, log
from shortlist.readers.orders.separate_files import order_files
from shortlist.spark_jobs.read_files import FileResult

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
    """Read the named files and the inbox into `raw_interactions`. Returns the new entries of the ledger."""
    finish_interrupted_load(work)
    ledger = Ledger.open(work.lake)
    known = len(ledger.loads)
    replaced = [load for name in request.replace for load in find_loaded(ledger, name, work.base)]
    withdrawn = [load for name in request.withdraw for load in find_loaded(ledger, name, work.base)]
    for load in withdrawn:
        load.status, load.run = "withdrawing", work.run_id
    inbox = settled(inbox_files(work.home), work.settings.ingest.settle_seconds)
    if work.settings.ingest.mode == "snapshot":  # the newest export must come last, whatever it is called
        inbox.sort(key=InputFile.modified)
    named = named_files(request.files, work.base)
    paths = {file.path for file in named}
    files = [*(file for file in inbox if file.path not in paths), *named]
    with suppress(InputError):  # a file that needs the orders says that they are missing
        orders = {path.resolve() for path in order_files(work.settings.source, work.base)}
        files = [file for file in files if file.path not in orders]
    with ExitStack() as cleanup:
        RawLoader(work, ledger, FileReader(work, ledger, cleanup), files, request.reload, replaced).load()
    if withdrawn or len(ledger.loads) > known:
        ledger.save()
    return ledger.loads[known:]


class RawLoader:
    """Loads the files of one run, in order."""

    def __init__(
        self,
        work: Workspace,
        ledger: Ledger,
        reader: FileReader,
        files: list[InputFile],
        reload: bool,
        replaced: list[Load],
    ) -> None:
        self.work, self.ledger, self.reader, self.reload, self.replaced = work, ledger, reader, reload, replaced
        self.settings = reading_settings(work.settings, "interactions")
        self.first_batch = ledger.next_batch
        # Flags that come with named files are about those, and must not release what is held in the inbox.
        self.retry_inbox = not any(file.named for file in files)
        self.hashes = reader.hashes(files)
        self.read_differently = self._read_differently()
        self.shown: dict[InputFile, dict[str, Any]] = {}
        """The formats that each new file shows by itself."""
        self.agreed = self._agreed_formats([file for file in files if self._may_be_read(file)])
        self.source = work.settings.source.model_copy(update=self.agreed)
        self.unchanged: list[int] = []
        self.mappings: list[dict[str, str]] = []
        self.skipped: list[str] = []

    def load(self) -> None:
        first_copies: dict[str, InputFile] = {}
        for file in filter(self._is_to_be_read, self.hashes):
            first_copies.setdefault(self.hashes[file], file)
        self.reader.read_ahead(list(first_copies.values()), self.source)
        loads = {file: load for file in self.hashes if (load := self._enter(file))}
        self.reader.commit(loads)
        for load in loads.values():
            load.details.beside = self.unchanged
        if len(self.skipped) > _LISTED_ONE_BY_ONE:
            self.skipped = [f"{len(self.skipped)} files were seen before, and add nothing"]
        for message in self.skipped:
            log.info(message)

    def _earlier(self, file: InputFile) -> Load | None:
        return self.ledger.with_content(self.hashes[file], "interactions")

    def _may_be_read(self, file: InputFile) -> bool:
        earlier = self._earlier(file)
        return not earlier or earlier.status in TURNED_AWAY or (file.named and self.reload)

    def _is_to_be_read(self, file: InputFile) -> bool:
        if not (earlier := self._earlier(file)):
            return True
        if earlier.status in TURNED_AWAY:
            has_new_settings = self.retry_inbox and earlier.details.settings != self.settings
            return earlier.batch < self.first_batch and (file.named or has_new_settings)
        is_asked_for = bool(self.reload or self.replaced or file in self.read_differently)
        return file.named and earlier.status != "landed" and is_asked_for

    def _agreed_formats(self, files: list[InputFile]) -> dict[str, Any]:
        """The settings that files given together settle for one another, such as the order of day and month."""
        source = self.work.settings.source
        unset = [key for key in (*PROVED_FORMATS, "columns") if not getattr(source, key)]
        # A file that cannot be opened shows nothing. The reason is reported when it is read.
        for file, result in self.reader.inspect(files if unset and len(files) > 1 else [], source).items():
            self.shown[file] = {key: value for key in unset if (value := result.learned.get(key))}
        values = {key: [shown[key] for shown in self.shown.values() if key in shown] for key in unset}
        return {key: seen[0] for key, seen in values.items() if seen and seen.count(seen[0]) == len(seen)}

    def _read_differently(self) -> set[InputFile]:
        """The named files whose settings have changed since they were loaded, so that they are to be read again."""
        source = self.work.settings.source
        now = source.model_dump(mode="json", exclude_defaults=True)
        loaded = {
            file: earlier
            for file in self.hashes
            if file.named and not (self.reload or self.replaced) and (earlier := self._earlier(file))
            if earlier.status == "loaded" and now != earlier.details.learned
            if not self.ledger.continuation(self.ledger.whole_file(earlier))
        }
        results = self.reader.inspect(list(loaded), source)
        return {file for file, result in results.items() if _differs(result, now, loaded[file].details)}

    def _enter(self, file: InputFile) -> Load | None:
        earlier = self._earlier(file)
        if earlier and not self._is_to_be_read(file):
            self._note_skipped(file, earlier)
            return None
        load = Load(batch=self.ledger.next_batch, file=file.path.name, run=self.work.run_id, sha256=self.hashes[file])
        load.details = Details(path=str(file.path), size=file.size, stamp=file.stamp, settings=self.settings)
        if earlier and earlier.status == "loaded":
            load.details.replaces = sorted(batches(removable(self.ledger, earlier)))
        if file.named:
            load.details.insisted = self.reload
            load.details.replaces = sorted({*load.details.replaces, *batches(self.replaced)})
        self._read(file, load)
        if file.has_changed():
            if file.named:
                raise InputError(f"{load.file} changed while it was being read. Run again once it is complete.")
            log.info("%s is still being written, and waits for the next run", load.file)
            return None
        if earlier and earlier.status in TURNED_AWAY:
            earlier.status, load.details.retries = "retried", earlier.batch
        self.ledger.loads.append(load)
        return load

    def _note_skipped(self, file: InputFile, earlier: Load) -> None:
        if earlier.status in TURNED_AWAY:
            if earlier.batch < self.first_batch:
                log.warning("Still %s: %s", earlier.status, earlier.reason)
        elif file.named:
            is_in = earlier.status in ("loaded", "landed")
            fate = "already loaded" if is_in else "taken out before (--reload loads it again)"
            self.unchanged.append(earlier.batch)
            alias = "" if earlier.file == file.path.name else f", as {earlier.file}"
            self.skipped.append(f"{file.path.name}: {fate}{alias}")

    def _read(self, file: InputFile, load: Load) -> None:
        result = self.reader.read(file, self.source, load)
        if result.refusal:
            load.turn_away("refused", result.refusal)
            return
        learned = result.learned
        if learned.get("rating") is False and self.source.rating:  # bare pairs say nothing about the source
            learned = self.source.model_dump(mode="json", exclude_defaults=True)
        # What only other files showed is not remembered with this one, since they may yet be refused.
        borrowed = self.agreed.keys() - self.shown.get(file, {}).keys()
        load.details.mapping = result.mapping
        load.details.learned = {key: value for key, value in learned.items() if key not in borrowed}
        if result.mapping not in self.mappings:
            self.mappings.append(result.mapping)
            log.info("%s: %s", load.file, ", ".join(f"{role} = {name}" for role, name in result.mapping.items()))


def _differs(result: FileResult, settings: dict[str, Any], loaded: Details) -> bool:
    """Whether a file would have other values under today's settings than it was loaded with."""
    if result.wrong_encoding:  # the encoding was set for other files
        return False
    is_changed = any(
        settings[key] != loaded.learned.get(key, settings[key] if key in PROVED_FORMATS else None)
        for key in settings.keys() & {*_CHANGE_VALUES, *PROVED_FORMATS}
    )
    return is_changed or (not result.refusal and result.mapping != loaded.mapping)
