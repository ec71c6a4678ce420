"""Sets apart the settings of one call that can hold credentials, so that the rest can be recorded."""

from collections.abc import Mapping
from typing import Any

PRIVATE_SETTINGS = {"engine": ("config", "jars"), "automation": ("webhook",)}
_PLAIN_CONNECT_OPTIONS = ("use_ssl=", "user_id=", "user_agent=")


def recordable(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Spark's properties are left out whole, since a name does not always show that its value is a secret."""
    kept = dict(overrides)
    for section, private in PRIVATE_SETTINGS.items():
        if section in kept:
            kept[section] = {name: value for name, value in kept[section].items() if name not in private}
    if kept.get("spark"):
        address, *options = kept["spark"].split(";")
        kept["spark"] = ";".join([address, *(text for text in options if text.startswith(_PLAIN_CONNECT_OPTIONS))])
    return kept


def withheld(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The sections from which `recordable` leaves something out."""
    kept = recordable(overrides)
    return {key: value for key, value in overrides.items() if value != kept[key]}
