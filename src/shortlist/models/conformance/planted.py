"""Generated data with one plain pattern, which shows in every column that a model might learn from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shortlist.models.dataset import Dataset
from shortlist.models.events import Events

GROUPS, USERS, ITEMS = 4, 240, 96
LIKED, HIDDEN, DISLIKED = 14, 3, 9
IDLE_USER, IDLE_ITEM, LISTED_ITEM = "idle user", "idle item", "listed item"
"""Ids with a code and no pair. The last is in the item table, so it may be recommended."""

_DAY = 86_400_000_000
_START = 19_723 * _DAY  # Monday 1 January 2024
_THEMES = ["garden", "music", "travel", "books"]


@dataclass(frozen=True)
class Planted:
    """Users and items fall into groups. Users choose, rate highly and buy again the items of their own.

    A group also has its own category, tags, postcode sector and weekday.
    """

    train: pa.Table
    test: pa.Table
    """For each user, some more items of their own group and one of another."""
    catalogue: pa.Table

    def dataset(self) -> Dataset:
        """A fresh copy of the training data. Ids are coded out of text order, with the idle ones at both ends."""
        users = [IDLE_USER, *(_user(code) for code in range(USERS))]
        items = [IDLE_ITEM, *(_item(code) for code in range(ITEMS)), LISTED_ITEM]
        events = Events.from_arrow(
            self.train, user_ids=pa.array(users), item_ids=pa.array(items), catalogue=self.catalogue
        )
        return Dataset.from_events(events)


def plant() -> Planted:
    """Generate data with a planted pattern."""
    random = np.random.default_rng(0)
    generosity, merit = random.normal(0, 0.3, USERS), random.normal(0, 0.3, ITEMS)
    train: list[dict[str, object]] = []
    test: list[dict[str, object]] = []
    for user in range(USERS):
        own = np.arange(ITEMS) % GROUPS == user % GROUPS
        liked = random.choice(np.flatnonzero(own), LIKED + HIDDEN, replace=False)
        disliked = random.choice(np.flatnonzero(~own), DISLIKED + 1, replace=False)
        hidden = {*liked[:HIDDEN], disliked[0]}
        for item in (*liked, *disliked):
            stars = (4.2 if own[item] else 1.8) + generosity[user] + merit[item] + random.normal(0, 0.2)
            for _ in range(random.integers(1, 4) if own[item] and item not in hidden else 1):
                day = 7 * random.integers(26) + item % GROUPS + random.random()
                event = {
                    "user_id": _user(user),
                    "item_id": _item(item),
                    "rating": float(np.clip(round(stars * 2) / 2, 1, 5)),
                    "amount": round(random.uniform(5, 15) * (3 if own[item] else 1), 2),
                    "timestamp": _START + int(day * _DAY),
                }
                (test if item in hidden else train).append(event)
    catalogue = [_entry(_item(item), item) for item in range(ITEMS)] + [_entry(LISTED_ITEM, ITEMS)]
    return Planted(_events(train), _events(test), pa.Table.from_pylist(catalogue))


def _user(code: int) -> str:
    return f"user {code}"


def _item(code: int) -> str:
    return f"item {code}"


def _entry(item_id: str, code: int) -> dict[str, object]:
    theme = _THEMES[code % GROUPS]
    return {
        "item_id": item_id,
        "title": f"The {theme} shop, number {code}",
        "category": theme,
        "postcode": f"AB{code % GROUPS + 1} {code % GROUPS + 1}{'DEFGH'[code % 5]}Z",
        "tags": [theme, f"{theme} {code % 3}", f"size {code % 5}"],
    }


def _events(rows: list[dict[str, object]]) -> pa.Table:
    table = pa.Table.from_pylist(rows)
    times = table["timestamp"].cast(pa.timestamp("us", "UTC"))
    return table.drop_columns("timestamp").append_column("timestamp", times)
