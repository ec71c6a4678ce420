"""Keeps held values in files while they are between tasks.

The digest of each pickle travels with the task, so whoever can write to the lake cannot make an executor run code.
"""

import io
import mmap
import pickle
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import cloudpickle
import pyarrow as pa
from cachetools import LRUCache, cached
from pyarrow.fs import FileSystem, LocalFileSystem

from shortlist.models.blocks.tasks import Held

_ALIGNMENT = 64  # the kernels load whole vectors
_MAPPED_FROM = 2**24  # each mapping keeps a file open
_CACHED_BYTES = 2**30


@dataclass(frozen=True)
class Shelf:
    files: Callable[[], FileSystem]
    """Opened by each process for itself, so that no credential travels."""
    folder: str

    def pack(self, value: Any) -> bytes:
        """A pickle in which each held value is a file, which lasts as long as the `Held` here."""
        _Packer(packed := io.BytesIO(), self).dump(value)
        return packed.getvalue()

    def hand_over(self, value: Any) -> bytes:
        """A pickle whose held values are in one file, which lasts as long as any of them once unpickled."""
        with _Writer(self) as writer:
            _Packer(packed := io.BytesIO(), self, writer).dump(value)
        return packed.getvalue()

    def remove(self, name: str) -> None:
        with suppress(OSError):  # the whole folder goes at the end of the run
            self.files().delete_file(f"{self.folder}/{name}")


@dataclass(frozen=True, eq=False)
class _File:
    shelf: Shelf
    name: str

    def owned(self) -> _File:
        """A handle that takes the file with it. Its copies do not."""
        weakref.finalize(handle := _File(self.shelf, self.name), self.shelf.remove, self.name).atexit = False
        return handle

    def read(self, start: int, size: int) -> memoryview:
        """A copy that may be changed. A large one from a disk costs only the pages that are touched."""
        files, path = self.shelf.files(), f"{self.shelf.folder}/{self.name}"
        is_local = isinstance(getattr(files, "base_fs", None), LocalFileSystem)
        if is_local and size >= _MAPPED_FROM:
            with Path(files.base_path, path).open("rb") as file:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))[start : start + size]
        if is_local or size > _CACHED_BYTES:
            return _read(files, path, start, size)
        (copy := _aligned(size))[:] = _read_once(files, path, start, size)
        return copy


class Stored[T](Held[T]):
    """Its bytes are the pickle and then the arrays, each of which starts on a boundary."""

    def __init__(self, file: _File, start: int, sizes: list[int], digest: bytes) -> None:
        self._place = file, start, sizes, digest

    def get(self) -> T:
        (file, start, sizes, digest), parts, at = self._place, [], 0
        content = file.read(start, sum(map(_padded, sizes)))
        for size in sizes:
            parts.append(content[at : at + size])
            at += _padded(size)
        if sha256(packed := bytes(parts[0])).digest() != digest:
            raise OSError(f"The lake's file {file.shelf.folder}/{file.name} has changed since this run wrote it.")
        return pickle.loads(packed, buffers=parts[1:])


class _Writer(ExitStack):
    """One file, made when the first value is added."""

    def __init__(self, shelf: Shelf) -> None:
        super().__init__()
        self.file, self._stream, self._end = _File(shelf, uuid4().hex), None, 0

    def add(self, held: Held[Any]) -> tuple[int, list[int], bytes]:
        shelf, start, buffers = self.file.shelf, self._end, list[pickle.PickleBuffer]()
        _Packer(packed := io.BytesIO(), shelf, on_buffer=buffers.append).dump(held.get())
        parts = [packed.getbuffer(), *map(pickle.PickleBuffer.raw, buffers)]
        path = f"{shelf.folder}/{self.file.name}"
        self._stream = stream = self._stream or self.enter_context(shelf.files().open_output_stream(path, None))
        for part in parts:
            self._end += stream.write(part) + stream.write(bytes(-part.nbytes % _ALIGNMENT))
        return start, [part.nbytes for part in parts], sha256(parts[0]).digest()


class _Packer(cloudpickle.Pickler):
    def __init__(self, into: io.BytesIO, shelf: Shelf, writer: _Writer | None = None, on_buffer: Any = None) -> None:
        super().__init__(into, protocol=5, buffer_callback=on_buffer)
        self._shelf, self._writer = shelf, writer

    def reducer_override(self, value: Any) -> Any:
        if self._writer is not None and value is self._writer.file:
            return _File.owned, (_File(value.shelf, value.name),)
        if type(value) is not Held:
            return super().reducer_override(value)
        if self._writer is not None:
            return Stored, (self._writer.file, *self._writer.add(value))
        if value not in _places:
            with _Writer(self._shelf) as writer:
                _places[value] = writer.file.owned(), *writer.add(value)
        return Stored, _places[value]


_places: weakref.WeakKeyDictionary[Held[Any], tuple[Any, ...]] = weakref.WeakKeyDictionary()


def _read(files: FileSystem, path: str, start: int, size: int) -> memoryview:
    with files.open_input_file(path) as file:
        file.seek(start)
        if file.readinto(content := _aligned(size)) < size:
            raise OSError(f"The lake's file {path} is shorter than this run wrote it.")
    return content


_read_once = cached(LRUCache(_CACHED_BYTES, getsizeof=len), key=lambda _, *place: place)(_read)


def _aligned(size: int) -> memoryview:
    return memoryview(pa.allocate_buffer(size)).cast("B")


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT
