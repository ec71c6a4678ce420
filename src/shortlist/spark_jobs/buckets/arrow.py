"""A task's result as an Arrow file: one row, with a column for each array, and the structure in the metadata.

Reading runs no code from the file, and copies no array.
"""

import json
from collections import Counter
from collections.abc import Buffer
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

_OWN_MODULES = ("shortlist.models.", "shortlist.evaluation.", "shortlist.pipeline.")


def write(value: Any, sink: pa.NativeFile) -> None:
    encoder = _Encoder()
    structure = json.dumps(encoder.encode(value))
    columns = [pa.LargeListArray.from_arrays([0, len(array)], array) for array in encoder.arrays]
    batch = pa.record_batch(columns, names=[str(at) for at in range(len(columns))], metadata={"structure": structure})
    with pa.ipc.new_file(sink, batch.schema) as file:
        file.write_batch(batch)


def to_bytes(value: Any) -> bytes:
    write(value, sink := pa.BufferOutputStream())
    return bytes(sink.getvalue())


def read(memory: Buffer) -> Any:
    """The value in a file's bytes. Its arrays are views of `memory`, which must be writable."""
    content = pa.py_buffer(memory)
    batch = pa.ipc.open_file(content).get_batch(0)
    return _Decoder(batch, memory, content.address).decode(json.loads(batch.schema.metadata[b"structure"]))


class _Encoder:
    def __init__(self) -> None:
        self.arrays: list[pa.Array] = []
        self._columns: dict[object, tuple[int, np.ndarray]] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return {"scalar": value.item(), "dtype": value.dtype.str}
            case None | bool() | int() | float() | str():
                return value
            case np.ndarray() if value.dtype.kind == "T":
                return {"text": self._add(pa.array(value.astype(object), pa.large_string()))}
            case np.ndarray():
                return {"array": self._add_numbers(value), "dtype": value.dtype.str, "shape": value.shape}
            case csr_array():
                return {"sparse": self.encode([value.data, value.indices, value.indptr]), "shape": value.shape}
            case pa.Array():
                return {"column": self._add(value)}
            case pa.Table():
                columns = zip(value.column_names, value.unify_dictionaries().columns, strict=True)
                return {"table": {name: self._add(column.combine_chunks()) for name, column in columns}}
            case list():
                return [self.encode(entry) for entry in value]
            case dict():
                return {"counter" if isinstance(value, Counter) else "dict": self.encode([*map(list, value.items())])}
            case tuple() if type(value) is tuple:
                return {"tuple": self.encode(list(value))}
        kind = type(value)
        if not _is_own_record(kind):
            raise TypeError(f"a task cannot return a {kind.__name__}")
        names = kind._fields if isinstance(value, tuple) else [field.name for field in fields(kind)]
        entries = {name: self.encode(getattr(value, name)) for name in names}
        return {"record": [kind.__module__, kind.__name__], "fields": entries}

    def _add(self, array: pa.Array) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1

    def _add_numbers(self, array: np.ndarray) -> int:
        """Matrices often share their index arrays, which are then written once."""
        memory = (array.ctypes.data, array.shape, array.strides, array.dtype)
        if memory not in self._columns:
            flat = np.ascontiguousarray(array).ravel()
            column = self._add(pa.array(flat.view(np.uint8) if flat.dtype == bool else flat))
            self._columns[memory] = column, array  # kept, so that its address is not used again
        return self._columns[memory][0]


class _Decoder:
    def __init__(self, batch: pa.RecordBatch, memory: Buffer, address: int) -> None:
        self._batch, self._memory, self._address = batch, memory, address

    def decode(self, entry: Any) -> Any:
        match entry:
            case list():
                return [self.decode(part) for part in entry]
            case {"scalar": number, "dtype": dtype}:
                return np.dtype(dtype).type(number)
            case {"text": column}:
                return self._column(column).to_numpy(zero_copy_only=False).astype("T")
            case {"array": column, "dtype": dtype, "shape": shape}:
                return self._numbers(self._column(column), dtype).reshape(shape)
            case {"sparse": parts, "shape": shape}:
                return csr_array(tuple(self.decode(parts)), shape=tuple(shape))
            case {"column": column}:
                return self._column(column)
            case {"table": columns}:
                return pa.table({name: self._column(column) for name, column in columns.items()})
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"counter": pairs}:
                return Counter(dict(self.decode(pairs)))
            case {"tuple": parts}:
                return tuple(self.decode(parts))
            case {"record": [str(module), str(name)], "fields": entries} if module.startswith(_OWN_MODULES):
                if _is_own_record(kind := getattr(import_module(module), name)):
                    return kind(**{field: self.decode(part) for field, part in entries.items()})
        if isinstance(entry, dict):
            raise ValueError("the file holds something other than a task's result")
        return entry

    def _column(self, number: int) -> pa.Array:
        return self._batch.column(number).values

    def _numbers(self, column: pa.Array, dtype: str) -> np.ndarray:
        """Arrow's own view is read-only, and Numba would compile each kernel a second time for such arrays."""
        if not len(column):
            return np.empty(0, dtype)
        return np.frombuffer(self._memory, dtype, len(column), column.buffers()[1].address - self._address)


def _is_own_record(kind: Any) -> bool:
    is_record = isinstance(kind, type) and (
        is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    )
    return is_record and kind.__module__.startswith(_OWN_MODULES)
