"""Reads the files that `[rules]` names, and builds the rules for some items."""

import csv
import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from shortlist.config.rules import RulesSettings
from shortlist.errors import InputError
from shortlist.models.events import Events
from shortlist.models.rules import Rules
from shortlist.pipeline.workspace import log
from shortlist.readers import read_pairs

_FILES = ("allow_file", "deny_file", "exclusions_file")


def rule_files(settings: RulesSettings, base: Path) -> dict[str, Path]:
    files = {name: base / path for name in _FILES if (path := getattr(settings, name))}
    for name, path in files.items():
        if not path.is_file():
            raise InputError(f"rules.{name} names {path}, which does not exist. Its path is relative to the home.")
    return files


def rule_digests(settings: RulesSettings, base: Path) -> list[str]:
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in rule_files(settings, base).values()]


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
    exclusions = None
    if path := files.get("exclusions_file"):
        no_pairs = pa.table(dict.fromkeys(("user_id", "item_id"), pa.array([], pa.string())))
        is_blank = path.stat().st_size < 100 and not re.search(rb"\d|\n\s*\S", path.read_bytes())  # a header at most
        exclusions = as_known(no_pairs if is_blank else read_pairs(path))
    return Rules.build(settings, events.item_ids, events.catalogue, exclusions=exclusions, **lists)


def _ids(path: Path, item_ids: pa.Array) -> list[str]:
    """One id to a line, or in the first column. A header names no item, and so does no harm."""
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as text or CSV, with one item id to a line.") from None
    known = set(item_ids.to_pylist())

    def named(line: str) -> str:
        firsts = [next(csv.reader([line], delimiter=mark))[0].strip() for mark in ",;\t"]
        readings = (line, *firsts, *(first.removesuffix(".0") for first in firsts))
        return next((reading for reading in readings if reading in known), line)

    ids = [named(line) for line in lines]
    if unknown := sum(item not in known for item in ids[1:]):
        log.warning("%s: %d of its %d lines name no known item", path.name, unknown, len(ids))
    return ids
