"""The settings that describe one list: at the top level of `shortlist.toml`, or under `[lists.NAME]`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from shortlist.config.list_names import DEFAULT_LIST, OWN_COLUMNS
from shortlist.config.rules import Name, RulesSettings
from shortlist.config.section import Section
from shortlist.errors import InputError

type Purpose = Literal["discover", "again", "next", "launches"]

WITH_OWN_ITEMS = ("again", "next")
"""The purposes whose lists hold items that the customer has had."""


def column_name(written: str) -> str:
    """What a column of the item table is called in a list's table: `Unit Price` becomes `unit_price`."""
    return re.sub(r"\W+", "_", written).strip("_").casefold()


class ListSettings(Section):
    """A [further list](lists.md).

    It takes `purpose`, `top`, `models`, `columns`, `per` and `within`, and the keys of `[rules]` under
    `[lists.NAME.rules]`. What it does not set comes from the top level.
    """

    purpose: Purpose = "discover"
    """`discover`: items new to the customer. `again`: only their own. `next`: both. `launches`: only new items."""
    top: Annotated[int, Field(ge=1, le=1000)] = 20
    """The length of each list."""
    models: tuple[str, ...] = ()
    """The models to compare, as specs such as `als:rank=64`. By default, the standard ones that suit the data."""
    columns: tuple[Name, ...] = ()
    """Columns of the item table to carry into the lists, such as a price, a URL or a picture."""
    per: Name | None = None
    """A column of the item table, such as `category`. Each customer gets a list for each of its values."""
    within: Name | None = None
    """A column of the customer table or of `source.context`, such as `store`. Lists keep to what is sold there."""
    rules: RulesSettings = RulesSettings()

    @model_validator(mode="before")
    @classmethod
    def _with_implied_rules(cls, values: Any) -> Any:
        """A purpose brings its rules, and a list for each category has no use for a limit on categories."""
        if not isinstance(values, dict):
            return values
        values = _cleared(values, cls)
        implied: dict[str, Any] = {}
        if "purpose" in values:
            implied["repeat"] = "always" if values["purpose"] in WITH_OWN_ITEMS else "never"
            implied["only_new"] = values["purpose"] == "launches"
        if column_name(str(values.get("per"))) == "category":
            implied["max_per_category"] = None
        if isinstance(rules := values.get("rules", {}), dict) and (implied or rules):
            values["rules"] = implied | _cleared(rules, RulesSettings)
        return values

    @field_validator("columns")
    @classmethod
    def _have_free_names(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        columns = tuple(column for column in columns if column_name(column) != "title")  # every list has it
        names = [_free_name(column) for column in columns]
        if len(set(names)) < len(names):
            raise ValueError("it names a column twice")
        return columns

    @field_validator("per")
    @classmethod
    def _has_a_free_name(cls, column: str | None) -> str | None:
        if column:
            _free_name(column)
        return column

    def conflict(self) -> str | None:
        """Why these settings contradict each other, if they do. It starts with a setting's name."""
        if self.purpose in WITH_OWN_ITEMS and self.rules.repeat == "never":
            return f'rules.repeat cannot be "never" when the purpose is "{self.purpose}". Leave it out, or give days'
        if self.purpose == "launches" and not self.rules.only_new:
            return 'rules.only_new cannot be false when the purpose is "launches"'
        if self.per and column_name(self.per) == "category" and self.rules.max_per_category:
            return "rules.max_per_category cannot limit a list that is made for each category. Use top"
        return None

    def overridden_by(self, other: ListSettings) -> Self:
        """These settings, with each one that `other` sets in its place."""
        changes = _given(other)
        if "rules" in changes:
            changes["rules"] = self.rules.model_copy(update=_given(other.rules))
        return self.model_copy(update=changes)

    def shape(self) -> dict[str, Any]:
        """Those of `purpose`, `per`, `within` and `columns` that are not at their defaults."""
        return self.model_dump(include={"purpose", "per", "within", "columns"}, exclude_defaults=True)


def not_set_by(own: ListSettings, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the top level's flags that a list inherits."""
    inherited = {name: value for name, value in flags.items() if name not in own.model_fields_set}
    if rules := {name: v for name, v in flags.get("rules", {}).items() if name not in own.rules.model_fields_set}:
        inherited["rules"] = rules
    return inherited


@contextmanager
def naming_list(name: str) -> Iterator[None]:
    """Make the message of an `InputError` say which list it is about."""
    try:
        yield
    except InputError as error:
        if name == DEFAULT_LIST:
            raise
        raise InputError(about_list(name, str(error))) from None


def about_list(name: str, message: str) -> str:
    """A message with a list's name, as a part of the setting's name if it starts with one."""
    if name == DEFAULT_LIST or message.startswith(f"lists.{name}"):
        return message
    starts_with_setting = re.match(rf"({'|'.join(ListSettings.model_fields)})\b", message)
    return f"lists.{name}{'.' if starts_with_setting else ': '}{message}"


def _given(section: Section) -> dict[str, Any]:
    return {name: getattr(section, name) for name in section.model_fields_set}


def _cleared(values: dict[str, Any], section: type[Section]) -> dict[str, Any]:
    """TOML cannot say "nothing", so `false` does."""
    optional = {name for name, field in section.model_fields.items() if field.default is None}
    return {name: None if value is False and name in optional else value for name, value in values.items()}


def _free_name(column: str) -> str:
    if not (name := column_name(column)) or name in OWN_COLUMNS:
        raise ValueError(f"a list's table cannot take a column called '{column}'. Rename it in the item table")
    return name
