"""The settings as digests of them are taken."""

from collections.abc import Collection
from typing import Any

from shortlist.config.rules import RulesSettings
from shortlist.config.section import Section
from shortlist.config.settings import Settings

_IN_FORMAT_1 = {
    Settings: "models rating_models split top seed spark privacy features training tuning rules",
    RulesSettings: "repeat allow allow_file deny deny_file available exclusions_file max_per_category family",
}


def digested(section: Section, exclude: Collection[str] = ()) -> dict[str, Any]:
    """The section's values. A setting newer than format 1 is left out at its default, so that stored digests hold."""
    values = section.model_dump(exclude=set(exclude))
    if type(section) not in _IN_FORMAT_1:
        return values
    kept = {*_IN_FORMAT_1[type(section)].split(), *section.model_dump(exclude_defaults=True)}
    parts = {name: digested(part) for name, part in section if isinstance(part, Section)}
    return {name: parts.get(name, value) for name, value in values.items() if name in kept}
