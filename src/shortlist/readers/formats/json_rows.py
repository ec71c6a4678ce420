"""JSON Lines, and a JSON list of objects. Numbers are kept as written, so that a long id loses no digit."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shortlist.errors import InputError
from shortlist.readers import limits
from shortlist.readers.formats.text import Text
from shortlist.readers.table import CHUNK_ROWS, UNREADABLE, Chunk, Table, check_width, no_rows, value_as_text

_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda word: None if word == "NaN" else word)
_NOT_AN_OBJECT = "not a JSON object"

Rows = list[tuple[int, str]]


def open_json(text: Text) -> Table:
    blocks = _document(text) if text.sample.lstrip().startswith("[") else lambda: _lines(text)
    names: dict[str, None] = {}
    for _, row in next(filter(None, blocks()), []):
        names.update(dict.fromkeys(_parse(row) or ()))
        check_width(text.name, len(names))
    if not names:
        raise InputError(
            f"{text.name}: it has no rows. Each line should be one JSON object, or the file a list of them."
        )
    return Table(text.name, list(names), lambda: (_chunk(rows, list(names)) for rows in blocks()))


def _lines(text: Text) -> Iterator[Rows]:
    for first, lines in text.lines():
        yield [(number, line) for number, line in enumerate(lines, first) if line.strip() not in ("", "{}")]


def _document(text: Text) -> Callable[[], Iterator[Rows]]:
    """A list's objects are numbered from 1, as they may all be on one line."""
    document = text.whole(limits.JSON_DOCUMENT_BYTES)
    if document is None:
        limit = limits.JSON_DOCUMENT_BYTES // limits.MB
        raise InputError(f"{text.name}: a JSON list is limited to {limit} MB. Export it as JSON Lines.")
    try:
        rows = [(at, json.dumps(row)) for at, row in enumerate(json.loads(document), 1)]
    except (ValueError, RecursionError):
        raise InputError(f"{text.name}: it is not valid JSON, or is cut short. Export it again.") from None
    if not rows:
        raise no_rows(text.name)
    return lambda: (rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS))


def _parse(line: str) -> dict[str, Any] | None:
    """An object's values, with those of the objects inside it under dotted names."""
    try:
        row = _decode.decode(line)
        if not isinstance(row, dict):
            return None
        return dict(_flatten(row, "")) if line.count("{") > 1 else row
    except (ValueError, RecursionError):
        return None


def _flatten(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _chunk(rows: Rows, names: list[str]) -> Chunk:
    parsed = [_parse(line) for _, line in rows]
    reasons = [
        None if row is not None else UNREADABLE if "\0" in line else _NOT_AN_OBJECT
        for row, (_, line) in zip(parsed, rows, strict=True)
    ]
    objects = [row or {} for row in parsed]
    return Chunk(
        np.array([number for number, _ in rows], np.int64),
        [_column([row.get(name) for row in objects]) for name in names],
        pa.array(reasons, pa.string()),
        pa.array([line.replace("\0", "\\") for _, line in rows], pa.string()),
    )


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except (pa.ArrowException, UnicodeError):  # Lists, booleans, or half of an escaped surrogate pair.
        texts = map(value_as_text, values)
        return pa.array([text and text.encode(errors="backslashreplace") for text in texts], pa.string())
