"""A file's bytes, out of any gzip, bzip2, xz, Zstandard or zip wrapping."""

import bz2
import gzip
import lzma
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from shortlist.config.source import FileSettings
from shortlist.errors import InputError, Unreachable
from shortlist.readers import limits
from shortlist.readers.files import is_passed_over
from shortlist.storage.locations import Location

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_DAMAGE = (
    OSError,
    EOFError,
    UnicodeError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    pa.ArrowInvalid,
)
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD)
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Refuse a damaged or unreadable file. The libraries' own words are left out, as they may quote the data."""
    try:
        yield
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{name}: cannot be read ({error.strerror or 'a part is missing'}).") from None
    except _DAMAGE as error:
        if isinstance(error, Unreachable) or (isinstance(error, OSError) and error.errno):
            raise  # The machine's trouble, such as a full disk, and no reason to refuse the file.
        raise InputError(f"{name}: the file is damaged or cut short. Copy or export it again.") from None


@dataclass(frozen=True)
class ByteSource:
    """Bytes that can be read any number of times."""

    name: str
    path: Location
    unpacker: Callable[[IO[bytes]], Any] | None = None
    span: tuple[int, int] | None = None
    """Where the bytes start and end, if they are only a range of a file that is not packed."""

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file, self.unpacker(file) if self.unpacker else file as stream:
            yield stream

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(8)

    def pieces(self, size: int) -> Iterator[bytes]:
        limit, total = _unpacked_limit(self.path), 0
        with self.open() as stream:
            start, end = self.span or (0, sys.maxsize)
            if start:
                stream.seek(start)
            while piece := stream.read(min(size, end - start - total)):
                total += len(piece)
                if total > limit:
                    raise _too_packed(self.name)
                yield piece

    def seekable(self, cleanup: ExitStack) -> Location:
        """The file, or an unpacked copy of it, for formats that are not read from start to end."""
        if not self.unpacker:
            return self.path
        copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="shortlist-"))) / "unpacked"
        with copy.open("wb") as stream:
            stream.writelines(self.pieces(limits.MB))
        return copy


def _unpacked_limit(path: Location) -> int:
    return max(limits.UNPACK_FLOOR_BYTES, limits.UNPACK_RATIO * path.stat().st_size)


def unpack(path: Location, settings: FileSettings, section: str, cleanup: ExitStack) -> ByteSource:
    source = ByteSource(str(path), path)
    start = source.start()
    for magic, opener in _UNPACKERS.items():
        if start.startswith(magic):
            return ByteSource(source.name, path, opener)
    if not start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return source
    archive = cleanup.enter_context(zipfile.ZipFile(cleanup.enter_context(path.open("rb"))))
    if _WORKBOOK_PARTS & set(archive.namelist()):
        return source
    member = _choose_member(source.name, archive, settings.member, section)
    if member.flag_bits & 1 or member.compress_type not in _ZIP_METHODS:
        raise InputError(f"{path}: the archive has a password or an unusual compression. Unpack it first.")
    if member.file_size > _unpacked_limit(path):
        raise _too_packed(source.name)
    return ByteSource(source.name, path, lambda _: archive.open(member))


def _choose_member(name: str, archive: zipfile.ZipFile, wanted: str | None, section: str) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not any(map(is_passed_over, PurePosixPath(member.filename).parts))
    ]
    named = [member for member in members if wanted in (member.filename, PurePosixPath(member.filename).name)]
    if len(named or members) == 1:
        return (named or members)[0]
    if not members:
        raise InputError(f"{name}: the archive holds no data file.")
    listing = ", ".join(member.filename for member in members[:10])
    raise InputError(
        f"{name}: the archive holds {len(members)} files ({listing}). "
        f"Unpack it, or name one as {section}.member in shortlist.toml."
    )


def _too_packed(name: str) -> InputError:
    return InputError(
        f"{name}: it unpacks to over {limits.UNPACK_RATIO} times its size, which is the limit. "
        "If it is sound, unpack it first."
    )
