"""Reads the files that `[rules]` names, and builds the rules for some items."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from shortlist.config.digests import digested
from shortlist.config.rules import RulesSettings
from shortlist.errors import InputError
from shortlist.models.events import Events, encode
from shortlist.models.rules.business_rules import Rules
from shortlist.pipeline.workspace import digest, log
from shortlist.readers import read_exclusions, read_item_ids
from shortlist.storage.locations import Location, locate

_FILES = ("allow_file", "deny_file", "exclusions_file")


def rule_files(settings: RulesSettings, base: Path) -> dict[str, Location]:
    files = {name: locate(path, base, relative_to=base) for name in _FILES if (path := getattr(settings, name))}
    for name, path in files.items():
        if not path.is_file():
            raise InputError(f"rules.{name} names {path}, which does not exist. Its path is relative to the home.")
    return files


def rules_digest(settings: RulesSettings, base: Path) -> str:
    files = [hashlib.sha256(path.read_bytes()).hexdigest() for path in rule_files(settings, base).values()]
    return digest(digested(settings), files)


def build_rules(
    settings: RulesSettings, base: Path, events: Events, as_known: Callable[[pa.Table], pa.Table] = lambda pairs: pairs
) -> Rules | None:
    """`as_known` turns the exclusions' real ids into those that the model knows."""
    if settings == RulesSettings(repeat=settings.repeat):
        return None
    files = rule_files(settings, base)
    known = set(events.item_ids.to_pylist()) if files else set()
    lists = {name: _ids(files[f"{name}_file"], known) for name in ("allow", "deny") if f"{name}_file" in files}
    for name in ("allow", "deny"):
        written = pa.array(getattr(settings, name), pa.string())
        if unknown := written.filter(encode(written, events.item_ids) < 0).to_pylist():
            log.warning("rules.%s has ids of no known item: %s", name, ", ".join(unknown[:5]))
    path = files.get("exclusions_file")
    exclusions = as_known(read_exclusions(path, known)) if path else None
    return Rules.build(settings, events.item_ids, events.catalogue, exclusions=exclusions, **lists)


def _ids(path: Location, known: set[str]) -> list[str]:
    ids = read_item_ids(path, known)
    # The first may be a heading.
    if unknown := sum(item not in known for item in ids[1:]):
        log.warning("%s: %d of its %d ids name no known item", path.name, unknown, len(ids))
    return ids
