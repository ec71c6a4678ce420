"""Turns a call's keywords, or a command's flags, into settings that override `shortlist.toml`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.storage.home import merged

_SECTION_OF = {
    **dict.fromkeys(SourceSettings.model_fields, "source"),
    **dict.fromkeys(("mode", "overlap"), "ingest"),
    **dict.fromkeys(("min_per_user", "min_per_item"), "training"),
    "trials": "tuning",
}


def overrides(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as settings. Common ones have short names, such as `user`; others are as `tuning={"folds": 5}`."""
    result: dict[str, Any] = {}
    if encoding := options.get("encoding"):
        result = {section: {"encoding": encoding} for section in ("source", "items", "users")}
    for name, value in options.items():
        if value is None or (isinstance(value, list) and not value and name != "missing_ids"):
            continue
        if name in ("model", "models"):
            name, value = "models", [value] if isinstance(value, str) else list(value)
        if name == "orders" and len(paths := as_paths(value)) == 1:  # the setting is relative to the home
            value = paths[0] if "://" in paths[0] else str(Path(paths[0]).expanduser().absolute())
        result = merged(result, {_SECTION_OF[name]: {name: value}} if name in _SECTION_OF else {name: value})
    return result


def as_names(given: str | Iterable[str] | None) -> list[str]:
    """None, one name or several, as a list."""
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def as_paths(given: Any) -> list[str]:
    """None, one path, or any nesting of lists of them, as a flat list."""
    if given is None:
        return []
    if isinstance(given, str | Path | int):
        return [str(given)]
    if hasattr(given, "columns"):
        raise InputError("A home takes files. Save the frame as one, or use `shortlist.fit`, which takes frames.")
    return [path for part in given for path in as_paths(part)]
