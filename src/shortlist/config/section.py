"""The base of every group of settings."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from shortlist.config.redaction import redact
from shortlist.errors import InputError, suggest


class Section(BaseModel):
    """Frozen settings that refuse unknown keys. An attribute's docstring is its reference text."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate what a user wrote; `where` opens the message of the `InputError` if it is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            path = cls._known_prefix(first["loc"])
            name = ".".join(path)
            if first["type"] == "extra_forbidden":
                section = cls._section_at(path[:-1])
                hint = suggest(path[-1], section.model_fields)
                if homes := section._homes_of(path[-1]):
                    hint = f"It belongs under [{'.'.join([*path[:-1], homes[0]])}]."
                elif homes := cls._homes_of(path[-1]):
                    hint = f"It belongs under [{homes[0]}]."
                elif path[-1] in cls.model_fields:
                    hint = "It belongs at the top, above every [section]."
                raise InputError(f"{where}: unknown setting '{name}'. {hint}") from None
            reason = first["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
            if first["type"] == "missing":
                raise InputError(f"{where}: the setting '{name}' is missing.") from None
            given = repr(first["input"])
            # In a malformed URL, there is no telling which part is the password.
            is_url = re.search(r"://|:.*@|;.*=", given)
            subject = f"'{name}' cannot be {'as given' if is_url else redact(given)}: " if name else ""
            raise InputError(f"{where}: {subject}{reason}.") from None

    @classmethod
    def _homes_of(cls, name: str) -> list[str]:
        """The sections in this one that have a setting."""
        sections = {key: nested_section(cls, key) for key in cls.model_fields if not has_named_tables(cls, key)}
        return [key for key, section in sections.items() if section and name in section.model_fields]

    @classmethod
    def _section_at(cls, path: list[str]) -> type[Section]:
        section: type[Section] = cls
        keys = iter(path)
        for key in keys:
            if has_named_tables(section, key):
                next(keys, None)
            section = nested_section(section, key) or section
        return section

    @classmethod
    def _known_prefix(cls, location: tuple[int | str, ...]) -> list[str]:
        """The setting's path, without the list positions and union members that pydantic adds."""
        path: list[str] = []
        section: type[Section] | None = cls
        keys = iter(location)
        for key in keys:
            if section is not None and isinstance(key, str):
                path += [key, *map(str, islice(keys, int(has_named_tables(section, key))))]
                section = nested_section(section, key)
        return path


def has_named_tables(section: type[Section], key: str) -> bool:
    """Whether a key holds sections under names of the user's choice, as in `[lists.NAME]`."""
    return bool(nested_section(section, key)) and get_origin(section.model_fields[key].annotation) is dict


def nested_section(section: type[Section], key: str) -> type[Section] | None:
    if key not in section.model_fields:
        return None
    annotation = section.model_fields[key].annotation
    kinds = (annotation, *get_args(annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)
