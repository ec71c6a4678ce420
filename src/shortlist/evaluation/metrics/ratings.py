"""Metrics of predicted ratings, as the PREA toolkit defines them (Lee, Sun and Lebanon, 2012)."""

import numpy as np

from shortlist.errors import InputError
from shortlist.evaluation.metrics.definitions import PerUser, summarise
from shortlist.evaluation.metrics.ranking import exponential_gains
from shortlist.models.kernels.compiled import kernel
from shortlist.models.ratings.asymmetric_loss import asymmetric_loss

HALF_LIFE = 5
"""The place in a list that is half as likely to be seen as the first."""
HALF_LIFE_PLACES = 10


def rating_metrics(
    users: np.ndarray, ratings: np.ndarray, predictions: np.ndarray, scale: tuple[float, float]
) -> dict[str, float]:
    """Every rating metric, from one user, rating and prediction per pair and the two ends of the scale."""
    users, ratings, predictions = np.asarray(users), np.asarray(ratings, float), np.asarray(predictions, float)
    if not (users.ndim == 1 and users.shape == ratings.shape == predictions.shape):
        raise InputError("Give one user, one rating and one prediction for each pair.")
    if not (np.isfinite(ratings).all() and np.isfinite(predictions).all()):
        raise InputError("Every rating and prediction should be a finite number.")
    order = np.argsort(users, kind="stable")
    distinct, starts = np.unique(users[order], return_index=True)
    given = (distinct, np.append(starts, len(users)), ratings[order], predictions[order], scale)
    return summarise(error_metrics(*given) | (order_metrics(*given) if len(distinct) < len(users) else {}))


def error_metrics(
    users: np.ndarray, bounds: np.ndarray, ratings: np.ndarray, predictions: np.ndarray, scale: tuple[float, float]
) -> dict[str, PerUser]:
    """Means over ratings. The pairs of `users[n]` run from `bounds[n]` to `bounds[n + 1]`, and are at least one."""
    low, high = scale
    absolute, squared, asymmetric = _sum_errors(bounds, ratings, predictions, float(low), float(high))
    counts = np.diff(bounds).astype(np.float64)
    return {
        "rmse": PerUser(users, squared, counts, root=True),
        "mse": PerUser(users, squared, counts),
        "mae": PerUser(users, absolute, counts),
        "nmae": PerUser(users, absolute, counts * (high - low)),
        "asymmetric_loss": PerUser(users, asymmetric, counts),
    }


def order_metrics(
    users: np.ndarray, bounds: np.ndarray, ratings: np.ndarray, predictions: np.ndarray, scale: tuple[float, float]
) -> dict[str, PerUser]:
    """How well predictions order each user's own rated items."""
    low, high = scale
    counts = np.diff(bounds)
    levels = np.unique(ratings)
    utility, best_utility, ndcg, precision, kendall, spearman = _compare_orders(
        bounds,
        np.searchsorted(levels, ratings),
        predictions,
        np.maximum(levels.astype(np.float64) - (low + high) / 2, 0),
        exponential_gains(levels, low),
        levels >= low + 0.75 * (high - low),
        1 / np.log2(np.arange(counts.max(initial=0)) + 2),
    )
    weights = np.minimum(counts, HALF_LIFE_PLACES)
    return {
        "half_life_utility": PerUser(users, weights * utility, weights * best_utility),
        "rating_ndcg": PerUser.mean_of(users, ndcg),
        "rating_map": PerUser.mean_of(users, precision),
        "kendall_distance": PerUser.mean_of(users, kendall),
        "spearman_distance": PerUser.mean_of(users, spearman),
    }


@kernel
def _sum_errors(
    bounds: np.ndarray, ratings: np.ndarray, predictions: np.ndarray, low: float, high: float
) -> np.ndarray:
    sums = np.zeros((3, len(bounds) - 1))
    for row in range(len(bounds) - 1):
        for at in range(bounds[row], bounds[row + 1]):
            error = np.float64(ratings[at]) - predictions[at]
            sums[0, row] += abs(error)
            sums[1, row] += error * error
            sums[2, row] += asymmetric_loss(ratings[at], predictions[at], low, high)
    return sums


@kernel
def _compare_orders(
    bounds: np.ndarray,
    level: np.ndarray,
    predictions: np.ndarray,
    utility: np.ndarray,
    gain: np.ndarray,
    liked: np.ndarray,
    discounts: np.ndarray,
) -> np.ndarray:
    """Per user: utility, its ideal, NDCG, average precision, and Kendall's and Spearman's distances.

    `level` is each rating's position among the distinct ratings, by which `utility`, `gain` and `liked`
    are indexed. Items with equal predictions get the mean over all their orders, so luck plays no part.
    """
    values = np.zeros((6, len(bounds) - 1))
    attention = np.zeros(len(discounts))
    for place in range(min(len(discounts), HALF_LIFE_PLACES)):
        attention[place] = 0.5 ** (place / (HALF_LIFE - 1))
    tally, placed = np.zeros(len(gain) + 1, np.int64), np.zeros(len(gain), np.int64)
    for row in range(len(bounds) - 1):
        own, predicted = level[bounds[row] : bounds[row + 1]], predictions[bounds[row] : bounds[row + 1]]
        size, order = len(own), np.argsort(-predicted)
        agreement, gained, precisions, hits, start = 0, 0.0, 0.0, 0, 0
        places = np.empty(size)
        while start < size:
            end, tied_utility, tied_gain, tied_hits = start, 0.0, 0.0, 0
            while end < size and (end == start or predicted[order[end]] == predicted[order[start]]):
                grade = own[order[end]]
                tied_utility, tied_gain = tied_utility + utility[grade], tied_gain + gain[grade]
                tied_hits += liked[grade]
                agreement += start - _count_below(tally, grade + 1) - _count_below(tally, grade)
                end += 1
            tied = end - start
            for place in range(start, end):
                values[0, row] += tied_utility / tied * attention[place]
                gained += tied_gain / tied * discounts[place]
                hits_before = hits + (place - start) * (tied_hits - 1) / max(tied - 1, 1)
                precisions += tied_hits / tied * (hits_before + 1) / (place + 1)
                places[order[place]] = (start + end + 1) / 2
                _add(tally, own[order[place]], 1)
            hits, start = hits + tied_hits, end
        ideal, products = 0.0, 0.0
        for at in range(size):
            grade = own[at]
            better, no_worse = size - _count_below(tally, grade + 1), size - _count_below(tally, grade)
            products += places[at] * (better + no_worse + 1) / 2
            ideal_place = better + placed[grade]
            placed[grade] += 1
            values[1, row] += utility[grade] * attention[ideal_place]
            ideal += gain[grade] * discounts[ideal_place]
        for grade in own:
            _add(tally, grade, -placed[grade])
            placed[grade] = 0
        values[2, row], values[3, row] = gained / ideal, precisions / hits
        if size > 1:
            values[4, row] = 0.5 - agreement / (size * (size - 1))
            values[5, row] = (2 * size + 1 - 6 * products / (size * (size + 1))) / (size - 1)
    return values


@kernel
def _add(tally: np.ndarray, level: int, count: int) -> None:
    """`tally` is a Fenwick tree of counts by level, which keeps Kendall's distance from being quadratic."""
    node = level + 1
    while node < len(tally):
        tally[node] += count
        node += node & -node


@kernel
def _count_below(tally: np.ndarray, level: int) -> int:
    count, node = 0, level
    while node > 0:
        count += tally[node]
        node &= node - 1
    return count
