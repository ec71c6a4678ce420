"""Files as they arrive: which are in the inbox, whether they are complete, and what their content is."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError
from shortlist.pipeline.workspace import digest, log
from shortlist.readers import find_files
from shortlist.storage.home import Home

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class InputFile:
    path: Path
    named: bool
    """The user named it, as opposed to leaving it in the inbox."""

    @property
    def _parts(self) -> list[Path]:
        """A Delta table's content is decided by its log."""
        return sorted((self.path / "_delta_log").glob("*.json")) if self.path.is_dir() else [self.path]

    def stamp(self) -> str:
        # The change time moves with every write or rename, and cannot be set back as the modification time can.
        return digest(str(self.path), [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, self._parts)])

    def state(self) -> tuple[str, float] | None:
        """The stamp and the seconds since it last changed, or None if the file is not there."""
        try:
            return self.stamp(), time.time() - max(part.stat().st_ctime for part in self._parts)
        except FileNotFoundError, ValueError:  # a Delta table has no log while it is being copied in
            return None

    @cached_property
    def size(self) -> int:
        return sum(part.stat().st_size for part in self._parts)

    def content(self, by_stamp: Mapping[str, str]) -> str:
        """The digest by which the ledger knows the file. `by_stamp` saves reading an untouched file again."""
        stamp = self.stamp()
        try:
            return by_stamp.get(stamp) or self.sha256()
        except PermissionError:
            return stamp  # the reader will say why; a change of rights changes the stamp

    def sha256(self, limit: int | None = None) -> str:
        """Of the content, or of its first `limit` bytes."""
        hasher, left = hashlib.sha256(), self.size if limit is None else limit
        for part in self._parts:
            with part.open("rb") as file:
                while chunk := file.read(min(left, _CHUNK_BYTES)):
                    hasher.update(chunk)
                    left -= len(chunk)
        return hasher.hexdigest()


def named_files(paths: Iterable[str | Path]) -> list[InputFile]:
    paths = list(paths)
    return [InputFile(path.resolve(), named=True) for path in find_files(paths)] if paths else []


def inbox_files(home: Home, table: str = "interactions") -> list[InputFile]:
    """The files for a table: those under `inbox/items` or `inbox/users`, or else all the others."""
    try:
        found = find_files([home.inbox])
    except InputError:  # an empty inbox is no fault
        return []
    tables = {path: path.relative_to(home.inbox).parts[0] for path in found}
    wanted = [path for path, top in tables.items() if table == (top if top in ("items", "users") else "interactions")]
    return [InputFile(path, named=False) for path in wanted]


def settled(arrivals: list[InputFile], seconds: float) -> list[InputFile]:
    """Wait up to `seconds` for files that have just changed, and leave out those that change again."""
    before = {arrival: state for arrival in arrivals if (state := arrival.state())}
    time.sleep(min(seconds, max([0, *(seconds - age for _, age in before.values())])))
    ready = []
    for arrival, (stamp, _) in before.items():
        if (now := arrival.state()) and now[0] == stamp:
            ready.append(arrival)
        elif now:
            log.info("%s is still being written, and waits for the next run", arrival.path.name)
    return ready


class RowDigest:
    """A running digest of rows, the same however they are cut into batches."""

    def __init__(self) -> None:
        self.rows = 0
        self._text, self._lengths = hashlib.sha256(), hashlib.sha256()

    def add(self, raw: pa.Array) -> None:
        if len(raw):
            raw = raw.cast(pa.string()).fill_null("")
            offsets = np.frombuffer(raw.buffers()[1], np.int32)[raw.offset : raw.offset + len(raw) + 1]
            self._text.update(memoryview(raw.buffers()[2])[offsets[0] : offsets[-1]])
            self._lengths.update(pc.binary_length(raw).to_numpy().tobytes())
            self.rows += len(raw)

    def value(self) -> str:
        return digest(self._text.hexdigest(), self._lengths.hexdigest())
