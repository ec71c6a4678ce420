"""What tells one content of a file or Delta table from another: its metadata, and the hash of its bytes."""

import hashlib
import sys
from pathlib import Path

from shortlist.errors import InputError
from shortlist.readers.limits import MB
from shortlist.storage.locations import Location

type Metadata = list[tuple[int, int, int] | tuple[int, str]]


def deciding_files(path: Location) -> list[Location]:
    """The file itself or, for a Delta table, the commits of its log."""
    if not path.is_dir():
        return [path]
    return sorted((file for file in (path / "_delta_log").iterdir() if file.name.endswith(".json")), key=str)


def metadata_of(path: Location) -> Metadata:
    """The size of each deciding file, with what changes whenever it does."""
    return list(map(_metadata, deciding_files(path)))


def sha256_of(path: Location, limit: int = sys.maxsize) -> str:
    """The hash of the deciding files, or of their first `limit` bytes."""
    hasher = hashlib.sha256()
    for part in deciding_files(path):
        with part.open("rb") as file:
            while piece := file.read(min(limit, 8 * MB)):
                hasher.update(piece)
                limit -= len(piece)
        if not limit:
            break
    return hasher.hexdigest()


def content_hash(path: Location) -> str | None:
    """The hash of all of it, or None if it may not be read. The reader then says why."""
    try:
        return sha256_of(path)
    except PermissionError, InputError:
        return None


def _metadata(file: Location) -> tuple[int, int, int] | tuple[int, str]:
    if not isinstance(file, Path):
        return file.stat()
    # The change time moves with every write or rename, and cannot be set back as the modification time can.
    return (found := file.stat()).st_size, found.st_mtime_ns, found.st_ctime_ns
