"""Item features. Counts are shares, so that they mean the same in a hold-out and in all the data."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from shortlist.models.baselines.trending import recent_shares
from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.kernels.sparse.entries import per_entry, row_sums
from shortlist.models.neighbours.history_weights import halved, log_spend
from shortlist.models.recency import age_in_history

PERIODS = 64
_HALF_LIVES = {"now": 0.01, "recent": 0.04, "season": 0.15, "long": 0.5}  # of the median age
_PRIOR = 3  # pairs of the overall mean, added to each item's own


def item_features(data: Dataset, popularity: np.ndarray) -> dict[str, np.ndarray]:
    """The features that need no times, by name. Which there are depends only on the columns of the data."""
    activity = per_entry(data.counts, np.diff(data.counts.indptr))
    features = {
        "popularity": np.log(popularity.clip(min=0.5) / popularity.sum()),
        "audience": _means(data, np.log(activity / activity.mean())),
        "repeats": _means(data, np.log(data.counts.data)),
    }
    if data.rating is not None:
        features["rating"] = _means(data, data.rating)
    if data.amount is not None:
        features["price"] = _means(data, log_spend(data.amount / data.counts.data))
    return features


def score_per_user(data: Dataset, links: csr_array) -> np.ndarray:
    """The sum of all users' scores for each item, per user of its own. A score means less if many have one."""
    sums = data.popularity.astype(np.float32) @ links / (data.popularity + _PRIOR)
    return sums / (np.abs(sums).mean() or 1)


def time_features(data: Dataset, ages: np.ndarray, first_ages: np.ndarray) -> dict[str, np.ndarray]:
    """The features of recency and trend, from the ages of each pair's last event and its first."""
    assert data.time is not None
    items, (age, idle) = data.counts.indices, np.full((2, data.n_items), np.nan)
    np.fmax.at(age, items, first_ages)
    np.fmin.at(idle, items, ages)
    for values in (age, idle):  # a sample lacks some items that other users' histories have
        values[data.popularity == 0] = np.median(known) if len(known := values[~np.isnan(values)]) else np.nan
    features = {"age": age, "idle": idle, "mean age": _means(data, ages)}
    features["lateness"] = _means(data, age_in_history(data.counts.indptr, data.time))
    usual = (data.popularity + _PRIOR) / data.counts.nnz
    for span, half_life in _HALF_LIVES.items():
        # Newcomers can only be those who lacked the item, who are few if it is very popular.
        newness = halved(first_ages / half_life)
        exploring = row_sums(data.counts, newness)
        had = np.bincount(items, per_entry(data.counts, exploring) * (1 - newness), data.n_items) / exploring.sum()
        features[f"newcomers {span}"] = recent_shares(items, first_ages, half_life, data.n_items) / (1.02 - had)
        features[f"rise {span}"] = recent_shares(items, ages, half_life, data.n_items) / usual
    features["trend"] = features["rise recent"] * usual
    features["surge"] = features["newcomers recent"] / (features["newcomers season"] + 1e-9)
    features["spike"] = features["rise now"] / (features["rise season"] + 1e-9)
    return features


def first_times(data: Dataset) -> np.ndarray:
    """The time of each pair's first event."""
    events: Events | None = data.events
    assert data.time is not None
    if events is None or events.time is None:
        return data.time
    keys = events.user.astype(np.int64) * data.n_items + events.item
    users = per_entry(data.counts, np.arange(data.n_users))
    return events.time[np.searchsorted(keys, users * data.n_items + data.counts.indices)]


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
