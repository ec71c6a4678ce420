"""The files of a run: those that were named, and those in the inbox that are complete."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shortlist.config.settings import Settings
from shortlist.errors import InputError
from shortlist.pipeline.workspace import digest, log
from shortlist.readers import find_files
from shortlist.readers.content import Metadata, content_hash, deciding_files, metadata_of
from shortlist.readers.formats.delta import delta_bytes
from shortlist.storage.home import Home
from shortlist.storage.locations import Location, S3Path

LARGE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class InputFile:
    """A file or Delta table that a run was given, as it was when first looked at."""

    path: Location
    named: bool
    """The user named it, as opposed to leaving it in the inbox."""

    @cached_property
    def metadata(self) -> Metadata:
        return metadata_of(self.path)

    @cached_property
    def stamp(self) -> str:
        """Changes whenever the file does."""
        return digest(str(self.path), self.metadata)

    @property
    def size(self) -> int:
        """The bytes that are hashed, which for a Delta table are those of its log."""
        return sum(part[0] for part in self.metadata)

    @cached_property
    def data_bytes(self) -> int:
        try:
            return delta_bytes(self.path) if self.path.is_dir() else self.size
        except InputError:  # the reader will say why
            return 0

    def content(self, by_stamp: Mapping[str, str]) -> str:
        """The hash by which the ledger knows the file, or its stamp if it cannot be read.

        `by_stamp` saves reading an untouched file again.
        """
        return by_stamp.get(self.stamp) or content_hash(self.path) or self.stamp

    def has_changed(self) -> bool:
        now = self.path.as_now() if isinstance(self.path, S3Path) else self.path
        return not now.exists() or metadata_of(now) != self.metadata

    def modified(self) -> int:
        """When a file in the inbox was last written, in nanoseconds."""
        return Path(str(self.path)).stat().st_mtime_ns

    def state(self) -> tuple[str, float] | None:
        """For a file in the inbox: its stamp now and the seconds since it last changed, or None if it is gone."""
        try:
            changed = max(Path(str(part)).stat().st_ctime for part in deciding_files(self.path))
            return InputFile(self.path, self.named).stamp, time.time() - changed
        except FileNotFoundError, ValueError:  # a Delta table has no log while it is being copied in
            return None


def named_files(paths: Iterable[str | Path], base: Path) -> list[InputFile]:
    """The files that some paths, URLs and patterns mean. The home at `base` says where S3 is."""
    return [InputFile(path.resolve(), named=True) for path in find_files(list(paths), base)]


def is_for_executors(settings: Settings, files: Collection[InputFile]) -> bool:
    """Whether there is a cluster, and enough in the files to repay its tasks."""
    spark, asked = settings.spark, settings.engine.distribute
    if not (spark and files) or asked == "never":
        return False
    return asked == "always" or (not spark.startswith("local") and sum(f.data_bytes for f in files) >= LARGE_BYTES)


def inbox_files(home: Home, table: str = "interactions") -> list[InputFile]:
    """The files for a table: those under `inbox/items` or `inbox/users`, or else all the others."""
    try:
        found = find_files([home.inbox])
    except InputError:  # an empty inbox is no fault
        return []
    tables = {path: path.parts[len(home.inbox.parts)] for path in found}
    wanted = [path for path, top in tables.items() if table == (top if top in ("items", "users") else "interactions")]
    return [InputFile(path, named=False) for path in wanted]


def settled(files: list[InputFile], seconds: float) -> list[InputFile]:
    """Wait up to `seconds` for files that have just changed, and leave out those that change again."""
    before = {file: state for file in files if (state := file.state())}
    time.sleep(min(seconds, max([0, *(seconds - age for _, age in before.values())])))
    ready = []
    for file, (stamp, _) in before.items():
        if (now := file.state()) and now[0] == stamp:
            ready.append(file)
        elif now:
            log.info("%s is still being written, and waits for the next run", file.path.name)
    return ready
