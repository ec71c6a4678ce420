"""Works out what the rules say of each item on one day."""

from collections.abc import Callable
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.config.rules import MOST_BOOST, VARIETY_PLACES, Boost, RulesSettings
from shortlist.errors import InputError
from shortlist.models.events import NO_TIME, Events
from shortlist.models.policy import DAY
from shortlist.models.rules.item_columns import availability, has_values, item_categories, item_column
from shortlist.models.rules.variety import title_columns

type ReadDays = Callable[[pa.Array], pa.Array]
"""Turns a column of text into dates, or raises `ValueError`."""

_NEVER = np.iinfo(np.int64).max


def iso_days(column: pa.Array) -> pa.Array:
    return column.cast(pa.date32())


def item_details(
    settings: RulesSettings,
    item_ids: pa.Array,
    catalogue: pa.Table | None,
    today: date,
    read_days: ReadDays,
    ages: np.ndarray | None,
) -> pa.Table:
    """The table that is `Rules.details`. `ages` are the days since each item's first event, if a rule needs them."""
    details = {"item_id": item_ids.cast(pa.string())}
    if settings.available:
        stock = item_column(catalogue, settings.available, "rules.available")
        details["available"] = availability(stock, settings.available)
    if settings.max_per_category:
        details["category"] = item_categories(catalogue, "rules.max_per_category")
    if settings.family:
        details["family"] = item_column(catalogue, settings.family, "rules.family")
    since_start, since_end = (
        _days_since(catalogue, getattr(settings, name), f"rules.{name}", today, read_days) + np.zeros(len(item_ids))
        for name in ("on_sale_from", "on_sale_until")
    )
    if settings.on_sale_from or settings.on_sale_until:
        details["on_sale"] = ~((since_start < 0) | (since_end > 0))
    if ages is not None:
        details["age"] = np.where(np.isnan(since_start), ages, since_start)
    if boosts := [boost for boost in settings.boosts if boost.holds_on(today)]:
        details["boost"] = _boost_factors(boosts, details["item_id"], catalogue)
    if catalogue is not None and settings.max_alike < VARIETY_PLACES and has_values(catalogue, "title"):
        details |= title_columns(catalogue)
    return pa.table(details)


def item_ages(events: Events) -> tuple[np.ndarray, int]:
    """The days from each item's first event to the last event of all, and the time of that.

    An item with no event is 0 days old. One with an event that has no time may be of any age, and so is old.
    """
    parts = events.buckets.collect(_first_and_last)
    firsts, last = np.min([first for first, _ in parts], axis=0), max(last for _, last in parts)
    ages = np.select([firsts == _NEVER, firsts == NO_TIME], [0, np.inf], (last - firsts.astype(float)) / DAY)
    return ages, last


def _first_and_last(events: Events) -> tuple[np.ndarray, int]:
    firsts, time = np.full(events.n_items, _NEVER), NO_TIME if events.time is None else events.time
    np.minimum.at(firsts, events.item, time)
    return firsts, int(np.max(time, initial=NO_TIME))


def _days_since(
    catalogue: pa.Table | None, name: str | None, setting: str, today: date, read_days: ReadDays
) -> np.ndarray | float:
    """The days from each date of a column until today. NaN for a blank, or for no column."""
    if name is None:
        return np.nan
    try:
        days = read_days(item_column(catalogue, name, setting))
    except ValueError as error:
        raise InputError(f"{setting}: in the column '{name}', {error}. Write dates as 2024-12-24.") from None
    return np.asarray(pc.days_between(days, pa.scalar(today)).cast(pa.float64()).to_numpy(zero_copy_only=False))


def _boost_factors(boosts: list[Boost], item_ids: pa.Array, catalogue: pa.Table | None) -> np.ndarray:
    factors = np.ones(len(item_ids))
    for boost in boosts:
        meant = pc.is_in(item_ids, pa.array(boost.items, pa.string()))
        if boost.categories:
            meant = pc.or_(meant, pc.is_in(item_categories(catalogue, "rules.boosts"), pa.array(boost.categories)))
        factors[meant.to_numpy(zero_copy_only=False)] *= boost.factor
    return factors.clip(1 / MOST_BOOST, MOST_BOOST)
