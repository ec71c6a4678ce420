"""Metrics of top-N lists against held-out items."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.evaluation.metrics.definitions import HIT_METRICS, PerUser, summarise
from shortlist.models.kernels.compiled import kernel


def ranking_metrics(
    lists: np.ndarray, truth: csr_array, cutoffs: Iterable[int] | None = None, *, graded: bool = False
) -> dict[str, float]:
    """MAP, NDCG, precision, recall, hit rate and MRR at each cutoff; by default, at the lists' length.

    `lists` has a row of item codes for each row of `truth`, best first and padded with -1. Every entry
    stored in `truth` is relevant. Users without one are left out, and users without a list score zero.
    With `graded`, the entries are ratings, which adds `graded_ndcg`.
    """
    lists, truth = np.asarray(lists), csr_array(truth)
    if lists.ndim != 2 or len(lists) != truth.shape[0] or lists.dtype.kind not in "iu":
        raise InputError("The lists should be an array of item codes with one row for each row of the truth.")
    if lists.size and lists.max() >= truth.shape[1]:
        raise InputError("The lists hold an item code that is beyond the truth's last column.")
    cutoffs = [max(lists.shape[1], 1)] if cutoffs is None else list(cutoffs)
    if min(cutoffs, default=0) < 1:
        raise InputError("Give at least one cutoff, each of 1 or more.")
    if not truth.has_canonical_format:
        truth = truth.copy()
        truth.sum_duplicates()
    return summarise(hit_metrics(lists, np.arange(len(lists)), truth, cutoffs, graded_gains(truth) if graded else None))


def hit_metrics(
    lists: np.ndarray, users: np.ndarray, truth: csr_array, cutoffs: Iterable[int], gains: np.ndarray | None = None
) -> dict[str, PerUser]:
    """The metrics that count hits, for the rows `users` of `truth`. `gains` is from `graded_gains`."""
    relevant = np.diff(truth.indptr)[users]
    if not relevant.all():
        lists, users = lists[relevant > 0], users[relevant > 0]
    grades = np.empty((2, 0)) if gains is None else gains
    scores: dict[str, PerUser] = {}
    for cutoff in cutoffs:
        discounts = 1 / np.log2(np.arange(min(cutoff, max(lists.shape[1], truth.shape[1]))) + 2)
        values = _count_hits(lists, users, truth.indptr, truth.indices, truth.shape[1], grades, discounts, cutoff)
        scores |= {
            f"{name}@{cutoff}": PerUser.mean_of(users, row) for name, row in zip(HIT_METRICS, values, strict=False)
        }
    return scores


def graded_gains(truth: csr_array, lowest: float | None = None) -> np.ndarray:
    """Two rows: the gain of each entry of `truth`, and each user's gains in the ideal order."""
    gains = exponential_gains(truth.data, float(np.fmin.reduce(truth.data, initial=0)) if lowest is None else lowest)
    return np.stack([gains, _falling_within_rows(gains, truth.indptr)])


def exponential_gains(ratings: np.ndarray, lowest: float) -> np.ndarray:
    """2^rating - 1, times a constant that NDCG cancels and that prevents overflow. No rating gains nothing."""
    grades = np.nan_to_num(ratings.astype(np.float64) - min(lowest, 0))  # a scale that starts below zero moves up
    top = grades.max(initial=0)
    return np.exp2(grades - top) - np.exp2(-top)


class Coverage(NamedTuple):
    """Of the items that may be recommended, those that are on some list."""

    listed: np.ndarray
    lists: int

    @classmethod
    def of(cls, lists: np.ndarray, recommendable: np.ndarray) -> Self:
        listed = np.zeros(len(recommendable) + 1, bool)  # the last place takes the padding
        listed[lists] = True
        return cls(listed[:-1][recommendable], len(lists))

    @staticmethod
    def share(blocks: Sequence[Coverage]) -> float:
        listed = np.logical_or.reduce([block.listed for block in blocks])
        return float(listed.mean()) if len(listed) and any(block.lists for block in blocks) else np.nan


def novelty(lists: np.ndarray, users: np.ndarray, popularity: np.ndarray, n_users: int) -> PerUser:
    """The mean of -log2(the share of users who have the item) over listed items. A new item counts as having one."""
    surprise = np.append(np.log2(max(n_users, 1) / np.maximum(popularity, 1)), 0)
    return PerUser(users, surprise[lists].sum(axis=1), np.count_nonzero(lists >= 0, axis=1).astype(np.float64))


def areas_under_curve(
    scores: np.ndarray, judged: np.ndarray, known: np.ndarray, truth: csr_array, seen: csr_array
) -> np.ndarray:
    """For each row, the chance that an item of its truth outscores another known and unseen one; a tie counts half.

    `scores` covers the first items, and is overwritten. Items without a score, or not `judged`, tie last.
    """
    width, areas = scores.shape[1], np.full(len(scores), np.nan)
    scores[np.isnan(scores) | ~judged[:width]] = -np.inf
    for at, row in enumerate(scores):
        relevant, others = truth.indices[truth.indptr[at] : truth.indptr[at + 1]], known.copy()
        others[relevant] = others[seen.indices[seen.indptr[at] : seen.indptr[at + 1]]] = False
        if len(relevant) and (count := np.count_nonzero(others)):
            own = np.where(relevant < width, row.take(relevant, mode="clip"), -np.inf)
            rivals = np.sort(row[others[:width] & (row > -np.inf)])
            last = (count - len(rivals)) * (1 + (own > -np.inf))
            areas[at] = (last + rivals.searchsorted(own, "left") + rivals.searchsorted(own, "right")).mean() / 2 / count
    return areas


@kernel
def _count_hits(
    lists: np.ndarray,
    users: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    n_items: int,
    grades: np.ndarray,
    discounts: np.ndarray,
    cutoff: int,
) -> np.ndarray:
    """A row for each of `HIT_METRICS`, without the last if `grades` is empty."""
    gains, best_first = grades[0], grades[1]
    values = np.empty((8 if len(gains) else 7, len(users)))
    ideal = np.cumsum(discounts)
    entry_of = np.full(n_items, -1, np.int64)
    for row, user in enumerate(users):
        start, end = indptr[user], indptr[user + 1]
        for entry in range(start, end):
            entry_of[indices[entry]] = entry
        hits, precisions, discounted, graded, reciprocal = 0, 0.0, 0.0, 0.0, 0.0
        for place in range(min(cutoff, lists.shape[1])):
            item = lists[row, place]
            if item < 0 or not start <= entry_of[item] < end:
                continue
            if len(gains):
                graded += gains[entry_of[item]] * discounts[place]
            entry_of[item] = -1  # an item listed twice is a hit once
            hits += 1
            precisions += hits / (place + 1)
            discounted += discounts[place]
            reciprocal = max(reciprocal, 1 / (place + 1))
        reachable = min(end - start, cutoff)
        values[0, row] = precisions / reachable
        values[1, row] = precisions / (end - start)
        values[2, row] = discounted / ideal[reachable - 1]
        values[3, row] = hits / cutoff
        values[4, row] = hits / (end - start)
        values[5, row] = hits > 0
        values[6, row] = reciprocal
        if len(gains):
            best = 0.0
            for place in range(reachable):
                best += best_first[start + place] * discounts[place]
            values[7, row] = graded / best if best > 0 else np.nan
    return values


@kernel
def _falling_within_rows(values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    ordered = values.copy()
    for row in range(len(indptr) - 1):
        ordered[indptr[row] : indptr[row + 1]][::-1].sort()
    return ordered
