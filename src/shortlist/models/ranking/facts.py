"""What the events say about each item. Counts are shares, so that they mean the same in a hold-out and in the whole."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from shortlist.models.dataset import Dataset
from shortlist.models.ranking.histories import as_moments, log_spend
from shortlist.models.ranking.trending import Clock, recent_shares
from shortlist.models.ratings.products import per_entry
from shortlist.models.recency import age_in_history

PERIODS = 64
_HALF_LIVES = (0.01, 0.04, 0.15, 0.5)  # of the median age
_PRIOR = 3  # pairs of the overall mean, added to each item's own


def item_facts(data: Dataset, clock: Clock) -> dict[str, np.ndarray]:
    """A float32 for each item under each name. Which names there are depends only on the columns of the data."""
    activity = per_entry(data.counts, np.diff(data.counts.indptr))
    facts = {
        "popularity": np.log(data.popularity.clip(min=0.5) / data.counts.nnz),
        "audience": _means(data, np.log(activity) - np.log(activity.mean())),
        "repeats": _means(data, np.log(data.counts.data)),
    }
    if data.rating is not None:
        facts["rating"] = _means(data, data.rating)
    if data.amount is not None:
        facts["price"] = _means(data, log_spend(data.amount / data.counts.data))
    if data.time is not None:
        facts |= _in_time(data, data.time, clock)
    return {name: values.astype(np.float32) for name, values in facts.items()}


def _in_time(data: Dataset, time: np.ndarray, clock: Clock) -> dict[str, np.ndarray]:
    items, ages = data.counts.indices, clock.ages(as_moments(time))
    newcomers, first_ages = _first_meetings(data, clock)
    age, idle = np.full((2, data.n_items), np.nan)
    np.fmax.at(age, newcomers, first_ages)
    np.fmin.at(idle, items, ages)
    facts = {"age": age, "idle": idle, "lateness": _means(data, age_in_history(data.counts.indptr, time))}
    facts["mean age"] = _means(data, ages)
    usual = (data.popularity + _PRIOR) / data.counts.nnz
    for half_life in _HALF_LIVES:
        facts[f"newcomers {half_life}"] = recent_shares(newcomers, first_ages, half_life, data.n_items)
    for half_life in _HALF_LIVES[1:3]:
        facts[f"trend {half_life}"] = recent_shares(items, ages, half_life, data.n_items)
        facts[f"rise {half_life}"] = facts[f"trend {half_life}"] / usual
    facts["surge"] = facts[f"newcomers {_HALF_LIVES[1]}"] / (facts[f"newcomers {_HALF_LIVES[2]}"] + 1e-9)
    return facts


def _first_meetings(data: Dataset, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    """The item and the age of each pair's first event."""
    events = data.events
    assert events is not None and events.time is not None
    first = np.ones(len(events), bool)
    first[1:] = (events.user[1:] != events.user[:-1]) | (events.item[1:] != events.item[:-1])
    return events.item[first], clock.ages(as_moments(events.time[first]))


def _means(data: Dataset, values: np.ndarray) -> np.ndarray:
    given = ~np.isnan(values)
    items, values = data.counts.indices[given], values[given]
    prior = _PRIOR * values.sum(dtype=np.float64) / max(1, len(values))
    return (np.bincount(items, values, data.n_items) + prior) / (np.bincount(items, minlength=data.n_items) + _PRIOR)


def period_starts(time: np.ndarray) -> np.ndarray:
    """The times that cut the pairs into `PERIODS` equal parts."""
    return np.quantile(time, np.arange(1, PERIODS) / PERIODS, method="lower")


def calendar(data: Dataset, starts: np.ndarray) -> np.ndarray:
    """Items by periods: each item's share of the pairs of that period and those around it."""
    assert data.time is not None
    cells = data.counts.indices.astype(np.int64) * PERIODS + np.searchsorted(starts, data.time)
    counts = np.bincount(cells, minlength=data.n_items * PERIODS).reshape(-1, PERIODS).astype(np.float32)
    return gaussian_filter1d(counts, 1.5, axis=1) * np.float32(PERIODS / data.counts.nnz)
