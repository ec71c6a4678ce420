"""Generates a district's card transactions, with habits that a model can learn.

People shop near home, in the kinds of business that suit their stage of life, and in the style that
they like. Each finds new places through the year, and goes back to some. In their bank's app they look at places
and save them, often some days before a first visit.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

_TOWNS = {"Ashwick": "AW", "Brindle Bay": "BY", "Coldharbour": "CX", "Dunmere": "DM", "Elverton": "EV"}
# The usual spend, and the appeal to the young, to families and to the retired.
_CATEGORIES = {
    "Bakery": (6, 1, 2, 3),
    "Bookshop": (15, 1, 1, 3),
    "Cafe": (7, 4, 2, 2),
    "Cinema": (18, 3, 2, 0.5),
    "Garden Centre": (35, 0.2, 1, 4),
    "Grocer": (28, 2, 4, 3),
    "Gym": (30, 4, 1, 0.2),
    "Hardware": (24, 0.3, 3, 2),
    "Pharmacy": (11, 0.5, 2, 4),
    "Pub": (22, 4, 1, 1.5),
    "Restaurant": (48, 2, 2, 1.5),
    "Toy Shop": (26, 0.2, 4, 0.7),
}
_NAMES = "Acorn Beacon Bramble Copper Foxglove Harbour Juniper Kestrel Lantern Magpie Otter Plover Thistle Willow"
_OCCUPATIONS = (
    ("student", "clerical", "technical"),
    ("manager", "technical", "trades"),
    ("retired", "retired", "trades"),
)
# For each first visit: the chance that such an event led to it, and how many more led to nothing.
_SIGNALS = {"view": (0.15, 0.15), "wishlist": (0.05, 0.02), "dislike": (0.0, 0.01)}
_DAYS_AHEAD = 40  # the most by which a signal precedes its visit
_STYLES = 6
_FIRST_DAY, _DAYS = np.datetime64("2024-01-01T00:00:00"), 364


@dataclass(frozen=True)
class DemoFiles:
    transactions: Path
    merchants: Path
    customers: Path


def generate_transactions(
    folder: Path, customers: int = 2000, merchants: int = 500, seed: int = 7, *, signals: bool = False
) -> DemoFiles:
    """Write three CSV files, the same ones each time. A few of the transactions are dirty on purpose.

    With `signals`, the events have types, and those of the app are among them.
    """
    chance = np.random.default_rng(seed)
    shops, people = _merchants(chance, merchants), _customers(chance, customers)
    visits = _transactions(chance, shops, people)
    visits = _with_signals(chance, visits, shops) if signals else visits
    folder.mkdir(parents=True, exist_ok=True)
    files = DemoFiles(*(folder / f"{name}.csv" for name in ("transactions", "merchants", "customers")))
    _soil(chance, visits).to_csv(files.transactions, index=False)
    shops.drop(columns=["style", "draw"]).to_csv(files.merchants, index=False)
    people.drop(columns=["stage", "style", "town"]).to_csv(files.customers, index=False)
    return files


def _merchants(chance: np.random.Generator, count: int) -> pd.DataFrame:
    every = pd.MultiIndex.from_product([_NAMES.split(), _CATEGORIES, _TOWNS], names=["name", "category", "town"])
    shops = every.to_frame(index=False).sample(count, random_state=chance).reset_index(drop=True)
    merchant = shops.pop("name") + " " + shops["category"]
    districts, sectors = chance.integers(1, 4, count), chance.integers(1, 4, count)
    units = ["".join(letters) for letters in chance.choice(list("ABDEFGHJ"), (count, 2))]
    places = zip(shops["town"], districts, sectors, units, strict=True)
    return shops.assign(
        merchant=merchant,
        sign=merchant + ", " + shops["town"],
        postcode=[f"{_TOWNS[town]}{district} {sector}{unit}" for town, district, sector, unit in places],
        style=chance.integers(_STYLES, size=count),
        draw=chance.lognormal(0, 0.7, count),
    )


def _customers(chance: np.random.Generator, count: int) -> pd.DataFrame:
    stage = chance.choice(3, count, p=[0.35, 0.42, 0.23])
    return pd.DataFrame(
        {
            "customer_id": [f"C{number:05d}" for number in range(1, count + 1)],
            "age": np.array([18, 33, 62])[stage] + (chance.random(count) * np.array([15, 29, 25])[stage]).astype(int),
            "gender": chance.choice(["female", "male"], count),
            "marital_status": np.where(chance.random(count) < np.array([0.15, 0.75, 0.6])[stage], "married", "single"),
            "occupation": np.array(_OCCUPATIONS)[stage, chance.integers(3, size=count)],
            "banks_online": np.where(chance.random(count) < np.array([0.95, 0.8, 0.4])[stage], "yes", "no"),
            "stage": stage,
            "style": chance.integers(_STYLES, size=count),
            "town": chance.choice(list(_TOWNS), count),
        }
    )


def _transactions(chance: np.random.Generator, shops: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    traits = np.array([_CATEGORIES[category] for category in shops["category"]])
    draw, towns, styles = (shops[column].to_numpy() for column in ("draw", "town", "style"))
    who, where, days = [], [], []
    for person, (stage, town, style) in enumerate(people[["stage", "town", "style"]].itertuples(index=False)):
        appeal = draw * traits[:, 1 + stage] * np.where(towns == town, 15, 1) * np.where(styles == style, 6, 1)
        found = chance.choice(
            len(shops), min(5 + chance.poisson(14), len(shops)), replace=False, p=appeal / appeal.sum()
        )
        visits = chance.geometric(0.4, len(found))
        first = np.repeat(chance.integers(_DAYS, size=len(found)), visits)
        later = (chance.random(len(first)) * (_DAYS - first)).astype(int)
        later[np.cumsum(visits) - visits] = 0
        who.append(np.full(len(first), person))
        where.append(np.repeat(found, visits))
        days.append(first + later)
    shop, day = np.concatenate(where), np.concatenate(days)
    seconds = day * 86_400 + chance.integers(8 * 3600, 22 * 3600, len(day))
    rows = {
        "customer_id": people["customer_id"].to_numpy()[np.concatenate(who)],
        "merchant": shops["merchant"].to_numpy()[shop],
        "town": towns[shop],
        "amount": (traits[shop, 0] * chance.lognormal(0, 0.45, len(shop))).round(2),
        "timestamp": _FIRST_DAY + seconds.astype("timedelta64[s]"),
    }
    purchases = pd.DataFrame(rows)
    refunds = purchases.sample(frac=0.004, random_state=chance)
    refunds = refunds.assign(amount=-refunds["amount"], timestamp=refunds["timestamp"] + pd.Timedelta(hours=1))
    return pd.concat([purchases, refunds]).sort_values("timestamp", kind="stable").reset_index(drop=True).astype(str)


def _with_signals(chance: np.random.Generator, visits: pd.DataFrame, shops: pd.DataFrame) -> pd.DataFrame:
    """The last weeks are cut off, so that the latest signals are of visits that are yet to come."""
    firsts = visits.drop_duplicates(["customer_id", "merchant", "town"]).drop(columns="amount")
    parts = [visits.assign(event_type=np.where(visits["amount"].str.startswith("-"), "refund", "purchase"))]
    for event_type, (before_a_visit, in_passing) in _SIGNALS.items():
        idle = firsts.sample(frac=in_passing, random_state=chance)
        idle[["merchant", "town"]] = shops[["merchant", "town"]].to_numpy()[chance.integers(len(shops), size=len(idle))]
        rows = pd.concat([firsts.sample(frac=before_a_visit, random_state=chance), idle])
        times = pd.to_datetime(rows["timestamp"]) - chance.integers(3600, _DAYS_AHEAD * 86_400, len(rows)).astype(
            "m8[s]"
        )
        parts.append(rows.assign(event_type=event_type, amount="", timestamp=times.astype(str))[times >= _FIRST_DAY])
    events, end = pd.concat(parts), str(_FIRST_DAY.astype("M8[D]") + np.timedelta64(_DAYS - _DAYS_AHEAD, "D"))
    return events[events["timestamp"] < end].sort_values("timestamp", kind="stable").reset_index(drop=True)


def _soil(chance: np.random.Generator, visits: pd.DataFrame) -> pd.DataFrame:
    faults = [
        {"amount": "see receipt"},
        {"timestamp": "unknown"},
        {"timestamp": "2099-01-01 00:00:00"},
        {"merchant": "", "town": ""},
        {"customer_id": ""},
    ]
    for row, fault in zip(chance.choice(len(visits), 3 * len(faults), replace=False), faults * 3, strict=True):
        visits.loc[row, list(fault)] = list(fault.values())
    return visits
