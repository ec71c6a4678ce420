"""The settings that Dagster's launchpad can change for one run, as typed config in the shape of `shortlist.toml`."""

from collections.abc import Collection, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

import dagster as dg
from pydantic import Field, create_model

from shortlist.assets.metadata import asset_kind
from shortlist.config.credentials import PRIVATE_SETTINGS, withheld
from shortlist.config.section import Section, nested_section
from shortlist.config.settings import ABOUT_LOADING, Settings
from shortlist.errors import InputError

# Dagster stores run config and shows it, so nothing that can be a credential has a field.
_LEFT_OUT = {
    "services",
    "lists",
    *(f"{section}.{name}" for section, names in PRIVATE_SETTINGS.items() for name in names),
}
_LEFT_OUT |= {f"automation.{name}" for name in Settings().automation.model_dump().keys() - {"retention_days"}}

_FITTING_OR_LISTING = ("model", "rating_champion", "leaderboard", "champion", "recommendations")
_OBEYED_BY = {
    "models": ("leaderboard",),
    "rating_models": ("rating_champion",),
    "tuning": ("model", "rating_champion", "leaderboard"),
    "split": ("splits",),
    "seed": ("splits", "model", "rating_champion", "champion", "leaderboard"),
    **dict.fromkeys(("top", "rules", "training", "purpose", "per", "within"), _FITTING_OR_LISTING),
    "columns": ("recommendations",),
    "privacy": ("anonymised_transactions",),
    "features": ("customer_features",),
    **dict.fromkeys(ABOUT_LOADING, ("interactions",)),
}
"""For settings that only some assets read, the first parts of those assets' keys."""


def _config_class(section: type[Section], name: str, prefix: str = "") -> type[dg.Config]:
    """A config class with an optional field for each setting of a section."""
    fields: dict[str, Any] = {}
    for key, field in section.model_fields.items():
        if prefix + key not in _LEFT_OUT:
            nested = get_origin(field.annotation) is not tuple and nested_section(section, key)
            kind = _config_class(nested, name + nested.__name__, f"{prefix}{key}.") if nested else None
            fields[key] = (kind or _config_type(field.annotation)) | None, Field(None, description=field.description)
    return create_model(name, __base__=dg.Config, **fields)


def _config_type(annotation: Any) -> Any:
    """The nearest type that Dagster has. Ranges, choices and unions are checked when the settings are parsed."""
    origin, parts = get_origin(annotation), [part for part in get_args(annotation) if part not in (NoneType, ...)]
    if origin is Annotated or (origin is UnionType and len(parts) == 1):
        return _config_type(parts[0])
    if origin in (list, tuple):
        return list[_config_type(parts[0])]  # type: ignore[misc]
    if origin is dict:
        return dict[str, _config_type(parts[1])]  # type: ignore[misc]
    if origin is Literal:
        return type(parts[0])
    return annotation if annotation in (str, int, float, bool) else Any


Overrides = _config_class(Settings, "Overrides")


def given_settings(overrides: dg.Config | None) -> dict[str, Any]:
    """The settings that were typed into the launchpad."""
    settings = overrides.model_dump(exclude_none=True) if overrides else {}
    return {name: value for name, value in settings.items() if value != {}}


def require_obeyed(overrides: Mapping[str, Any], assets: Collection[dg.AssetKey]) -> None:
    """Refuse a credential, and any setting that none of a run's assets would read."""
    if withheld(overrides):
        raise InputError(
            "overrides.spark has a credential, and Dagster stores run config. Delete this run, and give the token "
            "in SPARK_CONNECT_AUTHENTICATE_TOKEN."
        )
    planned = {asset_kind(key) for key in assets}
    for name in overrides:
        if name in _OBEYED_BY and planned.isdisjoint(_OBEYED_BY[name]):
            raise InputError(
                f"overrides.{name} would have no effect, as this run does not materialise "
                f"`{_OBEYED_BY[name][-1]}`. Remove it, or launch a job that does."
            )
