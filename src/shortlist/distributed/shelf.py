"""Keeps held values in files while they are between tasks.

A file has only the bytes of arrays. The pickle that makes sense of them travels with the task, so whoever can
write to the lake cannot make an executor run code.
"""

import io
import mmap
import pickle
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
import pyarrow as pa
from cachetools import LRUCache, cached
from pyarrow.fs import FileSystem, LocalFileSystem

from shortlist.models.blocks.tasks import Held

T = TypeVar("T")

_ALIGNMENT = 64  # the kernels load whole vectors
_CACHED_BYTES = 2**30


@dataclass(frozen=True)
class Shelf:
    files: Callable[[], FileSystem]
    """Opened by each process for itself, so that no credential travels."""
    folder: str

    def pack(self, value: Any, *, giving_up: bool = False) -> bytes:
        """A pickle in which every held value is a file.

        The file lasts as long as the `Held` here or, with `giving_up`, as long as the one that is unpickled.
        """
        _Packer(packed := io.BytesIO(), self, giving_up).dump(value)
        return packed.getvalue()

    def store(self, held: Held[T]) -> "Stored[T]":
        buffers: list[pickle.PickleBuffer] = []
        _Packer(packed := io.BytesIO(), self, False, buffers.append).dump(held.get())
        path, places, end = f"{self.folder}/{uuid4().hex}", [], 0
        with self.files().open_output_stream(path, compression=None) as file:
            for buffer in map(pickle.PickleBuffer.raw, buffers):
                places.append(slice(end, end + buffer.nbytes))
                end += file.write(buffer) + file.write(bytes(-buffer.nbytes % _ALIGNMENT))
            file.write(b"\0")  # an empty file cannot be mapped
        return Stored(self, path, packed.getvalue(), places)

    def read(self, path: str) -> memoryview:
        """A copy that may be changed. On a disk it costs only the pages that are touched."""
        files = self.files()
        if isinstance(getattr(files, "base_fs", None), LocalFileSystem):
            with Path(files.base_path, path).open("rb") as file:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        content = _download(self, path)
        if len(content) > _CACHED_BYTES:
            return content
        (copy := _aligned(len(content)))[:] = content
        return copy

    def remove(self, path: str) -> None:
        with suppress(OSError):  # the whole folder goes at the end of the run
            self.files().delete_file(path)


class Stored(Held[T]):
    def __init__(self, shelf: Shelf, path: str, packed: bytes, places: list[slice]) -> None:
        self.shelf, self.path, self._packed, self._places = shelf, path, packed, places

    def get(self) -> T:
        content = self.shelf.read(self.path)
        return pickle.loads(self._packed, buffers=[content[place] for place in self._places])

    def kept_while(self, owner: object) -> "Stored[T]":
        weakref.finalize(owner, self.shelf.remove, self.path).atexit = False
        return self


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, shelf: Shelf, giving_up: bool, on_buffer: Any = None) -> None:
        super().__init__(file, protocol=5, buffer_callback=on_buffer)
        self._shelf, self._giving_up = shelf, giving_up

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not Held:
            return super().reducer_override(value)
        if self._giving_up:
            return _taken_over, (self._shelf.store(value),)
        if value not in _stored:
            _stored[value] = self._shelf.store(value).kept_while(value)
        return _borrowed, (_stored[value],)


_stored: "weakref.WeakKeyDictionary[Held[Any], Stored[Any]]" = weakref.WeakKeyDictionary()


def _taken_over(stored: Stored[T]) -> Stored[T]:
    return stored.kept_while(stored)


def _borrowed(stored: Stored[T]) -> Stored[T]:
    return stored


@cached(LRUCache(_CACHED_BYTES, getsizeof=len), key=lambda _, path: path)
def _download(shelf: Shelf, path: str) -> memoryview:
    with shelf.files().open_input_file(path) as file:
        file.readinto(content := _aligned(file.size()))
    return content


def _aligned(size: int) -> memoryview:
    return memoryview(pa.allocate_buffer(size)).cast("B")
