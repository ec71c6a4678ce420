"""Saves models as JSON, NumPy and Arrow files. Loading imports a model's class, and runs no code from them."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather
from scipy import sparse

from shortlist.errors import InputError
from shortlist.models.base import Model
from shortlist.models.registry import BUILT_IN, model_class

FORMAT = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Pieces:
    """An array that is written as it comes, and read back whole."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    parts: Callable[[], Iterable[np.ndarray]]


@dataclass(frozen=True)
class SparsePieces:
    """Read back as a `csr_array`."""

    parts: tuple[Pieces, Pieces, np.ndarray]
    shape: tuple[int, int]


def save(value: Any, folder: Path) -> None:
    """Write a value, replacing what an earlier call left in the folder. The manifest is written last."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in (folder / MANIFEST, *folder.glob("array-*.npy"), *folder.glob("table-*.arrow")):
        stale.unlink(missing_ok=True)
    manifest = {"format": FORMAT, "value": _Writer(folder).write(value)}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def replace(folder: Path, key: str, value: Any) -> list[Path]:
    """Change one entry of a saved dictionary to a value without NumPy arrays. Returns the files written, in order.

    The manifest is swapped in one step, so a reader gets the old entry or the new.
    """
    manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
    stored = {int(path.stem.removeprefix("table-")) for path in folder.glob("table-*.arrow")}
    in_use = {int(number) for number in re.findall(r'\{"table": (\d+)\}', json.dumps(manifest))}
    writer = _Writer(folder)
    writer.tables = last = max(stored, default=0)
    manifest["value"]["fields"][key] = writer.write(value)
    (draft := folder / f"{MANIFEST}.tmp").write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    draft.replace(folder / MANIFEST)
    for number in stored - in_use:  # those of the entry before last, which no reader can still want
        (folder / f"table-{number}.arrow").unlink()
    return [*(folder / f"table-{number + 1}.arrow" for number in range(last, writer.tables)), folder / MANIFEST]


def load(folder: Path, *keys: str, mapped: bool = False) -> Any:
    """The value, or only what some keys lead to within it. `mapped` arrays are read only if they are used."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} holds no saved model: it has no {MANIFEST}.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if manifest["format"] != FORMAT:
            raise InputError(
                f"The model in {folder} has format {manifest['format']}, and this version of Shortlist "
                f"reads format {FORMAT}. Train it again, or use the version that saved it."
            )
        return _Reader(folder, mapped).read(reduce(lambda entry, key: entry["fields"][key], keys, manifest["value"]))
    except (FileNotFoundError, EOFError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The model in {folder} is damaged or incomplete. Copy or train it again.") from error


def load_optional(folder: Path, key: str) -> Any:
    """One entry of a saved dictionary, or None if it has no such entry."""
    entries = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))["value"]["fields"]
    return load(folder, key) if key in entries else None


def _findable_name(family: type[Model[Any]]) -> str:
    """A built-in model's name, which outlasts a move to another module, and `module:Class` for any other."""
    if family.name in BUILT_IN and model_class(family.name) is family:
        return family.name
    return f"{family.__module__}:{family.__qualname__}"


class _Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tables = 0
        self.arrays: dict[object, tuple[int, np.ndarray | Pieces]] = {}

    def write(self, value: Any) -> Any:
        match value:
            case np.generic():  # not as a Python number, with which later arithmetic would round differently
                return {"scalar": self.write_array(np.asarray(value))}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.write(entry) for entry in value]
            case tuple():
                return {"tuple": self.write(list(value))}
            case dict() if all(isinstance(key, str) for key in value):
                return {"fields": {key: self.write(entry) for key, entry in value.items()}}
            case np.ndarray():
                return {"array": self.write_array(value)}
            case sparse.csr_array() | sparse.csc_array():
                parts = self.write((value.data, value.indices, value.indptr))
                return {"sparse": value.format, "parts": parts, "shape": self.write(value.shape)}
            case Pieces():
                return {"array": self.write_pieces(value)}
            case SparsePieces():
                return {"sparse": "csr", "parts": self.write(value.parts), "shape": self.write(value.shape)}
            case pa.Array():
                return {"column": self.write(pa.table({"values": value}))}
            case pa.Table():
                self.tables += 1
                feather.write_feather(value, self.folder / f"table-{self.tables}.arrow", "uncompressed")
                return {"table": self.tables}
            case Model():
                state = {key: entry for key, entry in vars(value).items() if key != "config" and key[0] != "_"}
                config = value.config.model_dump(mode="json")
                return {"model": _findable_name(type(value)), "config": config, "state": self.write(state)}
        raise TypeError(f"a {type(value).__name__} cannot be saved: keep it in an attribute that starts with _")

    def write_array(self, array: np.ndarray) -> int:
        """Matrices often share their index arrays, which are then written once."""
        memory = (array.ctypes.data, array.shape, array.strides, array.dtype)
        if memory not in self.arrays:
            self.arrays[memory] = (len(self.arrays), array)  # kept, so that its address is not used again
            np.save(self.folder / f"array-{self.arrays[memory][0]}.npy", array, allow_pickle=False)
        return self.arrays[memory][0]

    def write_pieces(self, array: Pieces) -> int:
        if array not in self.arrays:
            self.arrays[array] = (len(self.arrays), array)
            header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
            with (self.folder / f"array-{self.arrays[array][0]}.npy").open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                for part in array.parts():
                    part.astype(array.dtype, copy=False).tofile(file)
        return self.arrays[array][0]


class _Reader:
    def __init__(self, folder: Path, mapped: bool) -> None:
        self.folder, self.mapped = folder, mapped
        self.arrays: dict[int, np.ndarray] = {}

    def read(self, entry: Any) -> Any:
        match entry:
            case list():
                return [self.read(part) for part in entry]
            case {"tuple": parts}:
                return tuple(self.read(parts))
            case {"fields": fields}:
                return {key: self.read(part) for key, part in fields.items()}
            case {"array": int(number)}:
                if number not in self.arrays:
                    file = self.folder / f"array-{number}.npy"
                    self.arrays[number] = np.asarray(np.load(file, "c" if self.mapped else None, allow_pickle=False))
                return self.arrays[number]
            case {"scalar": number}:
                return self.read({"array": number})[()]
            case {"sparse": layout, "parts": parts, "shape": shape}:
                kind = sparse.csr_array if layout == "csr" else sparse.csc_array
                matrix = kind(self.read(parts), shape=self.read(shape))
                matrix.check_format()  # the kernels trust the indices
                return matrix
            case {"column": table}:
                return self.read(table)["values"].combine_chunks()
            case {"table": int(number)}:
                return feather.read_table(self.folder / f"table-{number}.arrow", memory_map=False)
            case {"model": name, "config": config, "state": state}:
                family = model_class(name)
                model = family(family.Config.parse(config, f"Saved model '{name}'"))
                vars(model).update(self.read(state))
                return model
            case dict():
                raise ValueError("an entry of an unknown kind")
        return entry
