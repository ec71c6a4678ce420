"""The declared columns of events, between Arrow and NumPy. Types and orders become integer codes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.events import UNTYPED, EventSettings, Role, Roles, type_name
from shortlist.storage.schema import EventColumn


def to_numpy(values: pa.ChunkedArray, column: EventColumn) -> np.ndarray:
    """Any column but the type, which `code_types` converts."""
    if column.key == "order":
        return _code_orders(values)
    if column.gap.dtype.kind == "T":
        texts, places = _distinct(values)
        return np.array([text or "" for text in texts], "T")[places]
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("us"))
    elif pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us", values.type.tz), safe=False)
    return values.cast(pa.from_numpy_dtype(column.gap.dtype), safe=False).fill_null(column.gap.item()).to_numpy()


def to_arrow(values: np.ndarray | None, column: EventColumn, count: int, types: Roles) -> pa.Array:
    """A column for a table. An order stays a number."""
    if values is None:
        return pa.nulls(count, column.type)
    missing = np.isnan(values) if values.dtype.kind == "f" else values == column.gap
    array = pa.array(values.astype(object) if values.dtype.kind == "T" else values, mask=missing)
    if column.key == "type":
        return pa.DictionaryArray.from_arrays(array.cast(pa.int32()), pa.array(list(types), pa.string()))
    return array if column.key == "order" else array.cast(column.type)


def types_in(table: pa.Table) -> set[str]:
    """The names of the types that a table of events has."""
    if "event_type" not in table.column_names:
        return set()
    return {UNTYPED if text is None else type_name(text) for text in _distinct(table["event_type"])[0]}


def code_types(column: pa.ChunkedArray, types: Roles) -> tuple[np.ndarray, Roles]:
    """Each type's position in `types`, or -1 for none. Usual types that those lack are added to them."""
    written, places = _distinct(column)
    names = [UNTYPED if text is None else type_name(text) for text in written]
    types = types | {name: EventSettings().role_of(name) for name in sorted(set(names) - types.keys())}
    codes = {name: code for code, name in enumerate(types)} | {UNTYPED: -1}
    return np.array([codes[name] for name in names], np.int16)[places], types


def with_role(types: Roles, *roles: Role) -> np.ndarray:
    """A mask of the type codes that have one of these roles. Its last entry is for -1, which is a target."""
    return np.array([role in roles for role in (*types.values(), "target")])


def _code_orders(column: pa.ChunkedArray) -> np.ndarray:
    """A code for each distinct order, or -1 for none."""
    column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
    return pc.dictionary_encode(column).combine_chunks().indices.fill_null(-1).to_numpy().astype(np.int32)


def numbered_per_user(user: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Each user's orders numbered from 0 as they first occur, so that no number tells of an id. `user` is sorted."""
    keys = pa.array(user.astype(np.int64) << 32 | orders, mask=orders < 0)
    numbers = keys.dictionary_encode().indices.fill_null(-1).to_numpy()
    starts = np.flatnonzero(np.diff(user, prepend=-1))
    before = np.append(np.int32(-1), np.maximum.accumulate(numbers))[starts]
    return np.where(orders < 0, orders, numbers - np.repeat(before + 1, np.diff(starts, append=len(user))))


def _distinct(column: pa.ChunkedArray) -> tuple[list[str | None], np.ndarray]:
    """A column's values, None among them, and each row's place there."""
    coded = pc.dictionary_encode(column.cast(pa.string()), null_encoding="encode").combine_chunks()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()
