"""JSON Lines, and a JSON list of objects. Numbers are kept as written, so that a long id loses no digit."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.errors import InputError
from shortlist.readers import limits
from shortlist.readers.formats.text.decoding import Text
from shortlist.readers.table import CHUNK_ROWS, UNREADABLE, Chunk, Table, check_width, no_rows, value_as_text

_decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda word: None if word == "NaN" else word)
_NOT_AN_OBJECT = "not a JSON object"

type Rows = list[tuple[int, str]]


def open_json(text: Text) -> Table:
    blocks = _document(text) if text.start.lstrip().startswith("[") else lambda: _lines(text)
    names = _keys(text.name, blocks())
    if not names:
        raise InputError(f"{text.name}: it has no rows. It should be a JSON object on each line, or a list of them.")
    return Table(text.name, names, lambda: (_chunk(rows, names) for rows in blocks()), decimal_point="certain")


def _keys(name: str, blocks: Iterable[Rows]) -> list[str]:
    """Every key of the file. Writers leave out null values, so one may first appear anywhere."""
    keys: dict[str, None] = {}
    for rows in blocks:
        lines = [line for _, line in rows]
        if not _has_only(keys, lines):
            keys |= dict.fromkeys(chain.from_iterable(filter(None, _parse_all(lines))))
            check_width(name, len(keys))
    return list(keys)


def _has_only(keys: Iterable[str], lines: list[str]) -> bool:
    """Whether the lines are plainly flat objects with no other key, which saves parsing them twice."""
    text = "".join(lines)
    if text.count("{") > len(lines) or re.search(r'"\s+:', text):
        return False
    return text.count('":') == sum(text.count(f'"{key}":') for key in keys)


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
        rows = [(at, json.dumps(row)) for at, row in enumerate(_decoder.decode(document), 1)]
    except ValueError, RecursionError:
        raise InputError(f"{text.name}: it is not valid JSON, or is cut short. Export it again.") from None
    if not rows:
        raise no_rows(text.name)
    return lambda: (rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS))


def _parse_all(lines: list[str]) -> list[dict[str, Any] | None]:
    """Lines that are each one flat object are parsed in one call, which is several times quicker."""
    joined = ",\n".join(lines)
    if joined.count("{") == joined.count("},\n{") + 1 == len(lines) and joined.startswith("{") and joined.endswith("}"):
        with suppress(ValueError, RecursionError):
            if len(objects := _decoder.decode(f"[{joined}]")) == len(lines):
                return objects
    return list(map(_parse, lines))


def _parse(line: str) -> dict[str, Any] | None:
    """An object's values, with those of the objects inside it under dotted names."""
    try:
        row = _decoder.decode(line)
        if not isinstance(row, dict):
            return None
        return dict(_flatten(row, "")) if line.count("{") > 1 else row
    except ValueError, RecursionError:
        return None


def _flatten(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _chunk(rows: Rows, names: list[str]) -> Chunk:
    lines = [line for _, line in rows]
    parsed = _parse_all(lines)
    reasons = [
        None if row is not None else UNREADABLE if "\0" in line else _NOT_AN_OBJECT
        for row, line in zip(parsed, lines, strict=True)
    ]
    objects = [row or {} for row in parsed]
    return Chunk(
        np.array([number for number, _ in rows], np.int64),
        [_column([row.get(name) for row in objects]) for name in names],
        pa.array(reasons, pa.string()),
        pc.replace_substring(pa.array(lines, pa.string()), "\0", "\\"),
    )


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except pa.ArrowException, UnicodeError:  # Lists, booleans, or half of an escaped surrogate pair.
        texts = map(value_as_text, values)
        return pa.array([text and text.encode(errors="backslashreplace") for text in texts], pa.string())
