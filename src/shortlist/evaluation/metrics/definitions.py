"""The metrics' names and directions, and the form in which they are kept for each user."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shortlist.errors import InputError, suggest

HIT_METRICS = ("map", "map_all", "ndcg", "precision", "recall", "hit_rate", "mrr", "graded_ndcg")
LIST_METRICS = (*HIT_METRICS, "coverage", "novelty")
"""Metrics of the first k items of each list, written `name@k`."""
ERROR_METRICS = ("rmse", "mse", "mae", "nmae", "asymmetric_loss")
ORDER_METRICS = ("half_life_utility", "rating_ndcg", "rating_map", "kendall_distance", "spearman_distance")
RATING_METRICS = (*ERROR_METRICS, *ORDER_METRICS)
LOWER_IS_BETTER = (*ERROR_METRICS, "kendall_distance", "spearman_distance")
MAX_CUTOFF = 10_000


@dataclass(frozen=True)
class Metric:
    """A metric by which settings and models can be chosen."""

    family: str
    cutoff: int | None = None

    @classmethod
    def parse(cls, text: str | None, top: int = 20) -> Self:
        """Read a name such as `ndcg@10` or `rmse`. No name means MAP, and no cutoff means `top`."""
        family, at, cutoff = (part.strip() for part in (text or "map").lower().partition("@"))
        if family not in (families := (*LIST_METRICS, "auc", *RATING_METRICS)):
            raise InputError(f"There is no metric '{text}' to choose by. {suggest(family, families)}")
        if family not in LIST_METRICS:
            if at:
                raise InputError(f"The metric '{family}' has no cutoff. Write it without '@{cutoff}'.")
            return cls(family)
        if at and not (cutoff.isdecimal() and len(cutoff) < 10 and 1 <= int(cutoff) <= MAX_CUTOFF):
            raise InputError(f"In the metric '{text}', the cutoff should be a whole number from 1 to {MAX_CUTOFF}.")
        return cls(family, int(cutoff) if at else top)

    @property
    def sign(self) -> int:
        """The factor that makes higher values better."""
        return -1 if self.family in LOWER_IS_BETTER else 1

    @property
    def needs_predictions(self) -> bool:
        return self.family in RATING_METRICS

    def __str__(self) -> str:
        return self.family if self.cutoff is None else f"{self.family}@{self.cutoff}"


@dataclass(frozen=True)
class PerUser:
    """A metric as each user's part in a ratio of sums, which is what a bootstrap resamples.

    A plain mean over users has weights of 1; a mean over ratings weighs users by their number of ratings.
    """

    users: np.ndarray
    totals: np.ndarray
    weights: np.ndarray
    root: bool = False
    """Whether the metric is the square root of the ratio, as RMSE is."""

    @classmethod
    def mean_of(cls, users: np.ndarray, values: np.ndarray) -> Self:
        """A plain mean over the users whose value is not NaN."""
        missing = np.isnan(values)
        if missing.any():
            users, values = users[~missing], values[~missing]
        return cls(users, values, np.broadcast_to(1.0, len(values)))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The entries of several groups of users, one group after another."""
        users, totals, weights = map(np.concatenate, zip(*((p.users, p.totals, p.weights) for p in parts), strict=True))
        return cls(users, totals, weights, parts[0].root)

    @classmethod
    def pooled(cls, folds: list[Self]) -> Self:
        """One entry per user, in which every fold counts equally."""
        users, position = np.unique(np.concatenate([fold.users for fold in folds]), return_inverse=True)
        totals = np.concatenate([fold.totals / fold.weights.sum() for fold in folds])
        weights = np.concatenate([fold.weights / fold.weights.sum() for fold in folds])
        return cls(users, np.bincount(position, totals), np.bincount(position, weights), folds[0].root)

    @property
    def values(self) -> np.ndarray:
        """The metric for each user alone."""
        return self.combine(self.totals, self.weights)

    @property
    def overall(self) -> float:
        """The metric over all the users; NaN if there are none."""
        return float(self.combine(self.totals.sum(), self.weights.sum()))

    def combine(self, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.sqrt(totals / weights) if self.root else totals / weights


def summarise(scores: dict[str, PerUser | float] | dict[str, PerUser]) -> dict[str, float]:
    """Each metric as one number, without those that could not be computed."""
    values = {name: score.overall if isinstance(score, PerUser) else float(score) for name, score in scores.items()}
    return {name: value for name, value in values.items() if np.isfinite(value)}
