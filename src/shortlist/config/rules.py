"""The `[rules]` table of `shortlist.toml`."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from shortlist.config.section import Section

type Repeat = Literal["never", "always"] | float
Name = Annotated[str, Field(min_length=1)]

MOST_DAYS = 36_500


def read_repeat(written: object) -> Repeat:
    """A repeat policy from `never`, `always`, or days such as `30` or `"30 days"`. Raises `ValueError`."""
    word = str(written).strip().lower()
    if word in ("never", "always"):
        return "never" if word == "never" else "always"
    if (days := re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?)\s*(?:d|days?)?", word)) and float(days[1]) <= MOST_DAYS:
        return float(days[1])
    raise ValueError(f'use "never", "always" or a number of days from 0 to {MOST_DAYS:,}')


class RulesSettings(Section):
    """What may be on a list. Rules apply before a list is cut to length, and to fallback lists too."""

    repeat: Repeat = "never"
    """When an item that the customer has had may be recommended: `"never"`, `"always"`, or after so many days."""
    allow: tuple[str, ...] = ()
    """Recommend only these items, and those of `allow_file`. With neither, every item is allowed."""
    allow_file: Name | None = None
    """A file of more item ids to allow."""
    deny: tuple[str, ...] = ()
    """Never recommend these items, even if they are allowed."""
    deny_file: Name | None = None
    """A file of more item ids to deny."""
    available: Name | None = None
    """A column of the item table. `true`, `yes`, `in stock` or a number above 0 means available; a blank does not."""
    exclusions_file: Name | None = None
    """A file of customer and item pairs. That customer is never recommended that item."""
    max_per_category: Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)] | None = None
    """The most items of one category on a list. Items without a category are not limited."""
    family: Name | None = None
    """A column of the item table that groups variants. A list has one of a family at most, and `repeat` covers all."""

    @field_validator("repeat", mode="before")
    @classmethod
    def _is_a_policy(cls, written: object) -> Repeat:
        return read_repeat(written)

    @field_validator("allow", "deny", mode="before")
    @classmethod
    def _are_ids(cls, written: Any) -> tuple[str, ...]:
        ids = written if isinstance(written, list | tuple | set | frozenset) else [written]
        if any(isinstance(one, bool) or not isinstance(one, str | int) for one in ids):
            raise ValueError('write each id as a whole number or in quotes, as in [17, "007", "1.50"]')
        return tuple(sorted({str(one).strip() for one in ids}))
