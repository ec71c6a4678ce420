"""The `[rules]` table of `shortlist.toml`."""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from shortlist.config.section import Section

type Repeat = Literal["never", "always"] | float

MOST_DAYS = 36_500
MOST_BOOST = 10
VARIETY_PLACES = 10
"""`max_alike` holds for any so many places in a row."""


def read_repeat(written: object) -> Repeat:
    """A repeat policy from `never`, `always`, or days such as `30` or `"30 days"`. Raises `ValueError`."""
    word = str(written).strip().lower()
    if word in ("never", "always"):
        return "never" if word == "never" else "always"
    if (days := re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?)\s*(?:d|days?)?", word)) and float(days[1]) <= MOST_DAYS:
        return float(days[1])
    raise ValueError(f'use "never", "always" or a number of days from 0 to {MOST_DAYS:,}')


def _as_id(written: object) -> str:
    if isinstance(written, bool) or not isinstance(written, str | int):
        raise ValueError('write each id as a whole number or in quotes, as in 17, "007" or "1.50"')
    return str(written).strip()


def _as_ids(written: Any) -> tuple[str, ...]:
    ids = written if isinstance(written, list | tuple | set | frozenset) else [written]
    return tuple(sorted(set(map(_as_id, ids))))


def _as_day(written: object) -> date:
    """Pydantic alone would take a number for seconds since 1970."""
    try:
        return date.fromisoformat(str(written))
    except ValueError:
        raise ValueError("write a date with no time, such as 2024-12-24") from None


Name = Annotated[str, Field(min_length=1)]
IdSet = Annotated[tuple[str, ...], BeforeValidator(_as_ids)]
Day = Annotated[date, BeforeValidator(_as_day)]
Days = Annotated[int, Field(ge=1, le=MOST_DAYS, strict=True)]
Rank = Annotated[int, Field(ge=1, le=1000, strict=True)]


class DatedRule(Section):
    """A rule that may hold for some days only."""

    first_day: Day | None = None
    """The first day on which it holds."""
    last_day: Day | None = None
    """The last day on which it holds."""

    @model_validator(mode="after")
    def _starts_before_it_ends(self) -> Self:
        if self.first_day and self.last_day and self.last_day < self.first_day:
            raise ValueError("its last_day is before its first_day")
        return self

    def holds_on(self, day: date) -> bool:
        return (self.first_day or day) <= day <= (self.last_day or day)


class Pin(DatedRule):
    """An item at a fixed rank, for everyone who may be given it. Write a `[[rules.pins]]` table for each."""

    item: Annotated[str, BeforeValidator(_as_id)]
    """The item's id."""
    rank: Rank = 1
    """Its place on the list. If an earlier pin has that, it takes the next."""


class Boost(DatedRule):
    """Items to move up or down the model's order. Write a `[[rules.boosts]]` table for each."""

    items: IdSet = ()
    """The items' ids."""
    categories: IdSet = ()
    """Categories, all of whose items are meant too."""
    factor: Annotated[float, Field(ge=1 / MOST_BOOST, le=MOST_BOOST, strict=True)]
    """What their ranks are divided by, from 0.1 to 10. With 3, the 30th item comes 10th."""

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.items or self.categories):
            raise ValueError("a boost needs items or categories")
        return self


class RotationSettings(Section):
    """Takes off a customer's list, for a while, what they were shown and passed over. The table switches it on."""

    after_days: Days = 7
    """An item has been passed over after so many days on the customer's published list."""
    rest_days: Days = 28
    """How long it then stays off that list."""
    places: Rank | None = None
    """How many places at the head of a list customers really see. By default, all."""


class RulesSettings(Section):
    """What may be on a list, and where. Rules apply before a list is cut to length, and to fallback lists too."""

    repeat: Repeat = "never"
    """When an item that the customer has had may be recommended: `"never"`, `"always"`, or after so many days."""
    allow: IdSet = ()
    """Recommend only these items, and those of `allow_file`. With neither, every item is allowed."""
    allow_file: Name | None = None
    """A file of more item ids to allow."""
    deny: IdSet = ()
    """Never recommend these items, even if they are allowed."""
    deny_file: Name | None = None
    """A file of more item ids to deny."""
    non_products: IdSet = ()
    """Ids such as postage or a fee, which are neither learnt from, recommended nor given as a reason."""
    available: Name | None = None
    """A column of the item table. `true`, `yes`, `in stock` or a number above 0 means available; a blank does not."""
    on_sale_from: Name | None = None
    """A column of the item table with the first day on which each item may be recommended. A blank sets no limit."""
    on_sale_until: Name | None = None
    """As `on_sale_from`, for the last day."""
    today: Day | None = None
    """The day that the rules' dates are compared with. By default, that of the run, in `automation.timezone`."""
    exclusions_file: Name | None = None
    """A file of customer and item pairs. That customer is never recommended that item."""
    max_per_category: Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)] | None = None
    """The most items of one category on a list. Items without a category are not limited."""
    family: Name | None = None
    """A column of the item table that groups variants. A list has one of a family at most, and `repeat` covers all."""
    max_alike: Annotated[int, Field(ge=1, le=VARIETY_PLACES, strict=True)] = 4
    """How many items with alike titles may be in ten places in a row. With 10, there is no limit."""
    new_item_ranks: tuple[Rank, ...] = ()
    """The places that are kept for each customer's best new items, such as `[3, 8]`."""
    new_days: Days = 30
    """An item is new for so many days from `on_sale_from`, or else from its first event."""
    only_new: bool = False
    """Recommend new items alone."""
    pins: tuple[Pin, ...] = ()
    boosts: tuple[Boost, ...] = ()
    rotation: RotationSettings | None = None

    @field_validator("repeat", mode="before")
    @classmethod
    def _is_a_policy(cls, written: object) -> Repeat:
        return read_repeat(written)

    @field_validator("new_item_ranks", mode="before")
    @classmethod
    def _is_a_list(cls, written: object) -> object:
        if not isinstance(written, list | tuple):
            raise ValueError("give a list of ranks, as in [3, 8]")
        return written

    @field_validator("pins", "boosts", mode="before")
    @classmethod
    def _are_tables(cls, written: object) -> object:
        if not isinstance(written, list | tuple):
            raise ValueError("give a list of tables, each under a heading in double brackets")
        return written

    @field_validator("new_item_ranks")
    @classmethod
    def _rise(cls, ranks: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(ranks)))

    @property
    def uses_new_items(self) -> bool:
        return bool(self.new_item_ranks) or self.only_new
