"""Reads the files that `[rules]` names, and builds the rules for some items."""

import csv
import hashlib
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path

import pyarrow as pa

from shortlist.config.rules import RulesSettings
from shortlist.errors import InputError
from shortlist.models.events import Events, encode
from shortlist.models.rules import Rules
from shortlist.pipeline.workspace import digest, log
from shortlist.readers import read_pairs

_DELIMITERS, _LONGEST_LONE_LINE = ",;\t", 250
_FILES = ("allow_file", "deny_file", "exclusions_file")


def rule_files(settings: RulesSettings, base: Path) -> dict[str, Path]:
    files = {name: base / path for name in _FILES if (path := getattr(settings, name))}
    for name, path in files.items():
        if not path.is_file():
            raise InputError(f"rules.{name} names {path}, which does not exist. Its path is relative to the home.")
    return files


def rules_digest(settings: RulesSettings, base: Path) -> str:
    files = [hashlib.sha256(path.read_bytes()).hexdigest() for path in rule_files(settings, base).values()]
    return digest(settings.model_dump(), files)


def build_rules(
    settings: RulesSettings, base: Path, events: Events, as_known: Callable[[pa.Table], pa.Table] = lambda pairs: pairs
) -> Rules | None:
    """`as_known` turns the exclusions' real ids into those that the model knows."""
    if settings == RulesSettings(repeat=settings.repeat):
        return None
    files = rule_files(settings, base)
    lists = {
        name: _ids(files[f"{name}_file"], events.item_ids) for name in ("allow", "deny") if f"{name}_file" in files
    }
    for name in ("allow", "deny"):
        written = pa.array(getattr(settings, name), pa.string())
        if unknown := written.filter(encode(written, events.item_ids) < 0).to_pylist():
            log.warning("rules.%s has ids of no known item: %s", name, ", ".join(unknown[:5]))
    path = files.get("exclusions_file")
    exclusions = as_known(_pairs(path, events.item_ids)) if path else None
    return Rules.build(settings, events.item_ids, events.catalogue, exclusions=exclusions, **lists)


def _ids(path: Path, item_ids: pa.Array) -> list[str]:
    """The whole lines or else the column, whichever names the most items. A header names none, and does no harm."""
    known, lines = set(item_ids.to_pylist()), _lines(path)
    tables = [list(csv.reader(lines, delimiter=mark)) for mark in _DELIMITERS]
    readings = [lines, *(list(column) for rows in tables for column in zip_longest(*rows, fillvalue=""))]
    readings = [
        [cell if (cell := text.strip()) in known else cell.removesuffix(".0") for text in cells] for cells in readings
    ]
    ids = max(readings, key=lambda cells: sum(cell in known for cell in cells))
    if unknown := sum(item not in known for item in ids[1:]):
        log.warning("%s: %d of its %d lines name no known item", path.name, unknown, len(ids))
    return ids


def _pairs(path: Path, item_ids: pa.Array) -> pa.Table:
    """Unlike a file of events, this one may well be empty, or have one line that is either a header or a pair."""
    if path.stat().st_size > _LONGEST_LONE_LINE or len(lines := _lines(path)) > 1:
        return read_pairs(path)
    rows = [row for mark in _DELIMITERS for row in csv.reader(lines, delimiter=mark) if len(row) > 1]
    pairs = [(row[0].strip(), row[1].strip()) for row in rows if row[1].strip() in item_ids.to_pylist()]
    return pa.table(
        {name: pa.array([pair[at] for pair in pairs], pa.string()) for at, name in enumerate(("user_id", "item_id"))}
    )


def _lines(path: Path) -> list[str]:
    try:
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 text or CSV.") from None
