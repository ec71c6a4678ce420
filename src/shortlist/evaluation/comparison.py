"""Ranks models on a leaderboard, with bootstrap intervals for their differences."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from shortlist.evaluation.metrics.definitions import Metric, PerUser
from shortlist.evaluation.results import Assessment

RESAMPLES = 2000
GROUPS = 1000
"""Users are divided into this many groups, which are then resampled: the same spread at a cost that does not grow."""


def leaderboard(assessments: Iterable[Assessment], objective: str | None = None) -> list[dict[str, Any]]:
    """A flat row for each model, best first by the objective on validation data; by default, their own objective.

    Models without that figure follow in the order given. The interval and the comparison with the first
    row describe the objective on test data, and play no part in the order.
    """
    entries = list(assessments)
    if not entries:
        return []
    own = Metric.parse(entries[0].objective)
    metric = Metric.parse(objective, own.cutoff or 20) if objective else own
    name = str(metric)
    entries.sort(key=lambda entry: -metric.sign * entry.validation[name] if name in entry.validation else np.inf)
    scores = [entry.per_user if entry.objective == name else None for entry in entries]
    draws = _bootstrap(scores, entries[0].seed)
    rows: list[dict[str, Any]] = []
    for entry, own_draws in zip(entries, draws, strict=True):
        row: dict[str, Any] = {"model": entry.model, **entry.test}
        if name in entry.validation:
            row[f"validation_{name}"] = entry.validation[name]
        row |= {"fit_seconds": entry.fit_seconds, "score_seconds": entry.score_seconds}
        if own_draws is not None:
            row["interval_low"], row["interval_high"] = _interval(own_draws)
            if rows and draws[0] is not None:
                row["difference"] = entry.test[name] - entries[0].test[name]
                row |= _paired(own_draws - draws[0])
        rows.append(row)
    return rows


def _bootstrap(scores: list[PerUser | None], seed: int) -> list[np.ndarray | None]:
    """Each model's metric on the same resamples of the users. None for a model with fewer than two users."""
    usable = [score if score is not None and np.count_nonzero(score.weights) > 1 else None for score in scores]
    users = np.unique(np.concatenate([np.empty(0, np.int32), *(score.users for score in usable if score)]))
    if not len(users):
        return [None] * len(scores)
    chance, groups = np.random.default_rng(seed % 2**64), min(len(users), GROUPS)
    group_of = chance.permutation(len(users)) % groups
    picks = chance.integers(groups, size=(RESAMPLES, groups))

    def resample(score: PerUser) -> np.ndarray:
        group = group_of[np.searchsorted(users, score.users)]
        return score.combine(
            *(np.bincount(group, part, groups)[picks].sum(1) for part in (score.totals, score.weights))
        )

    return [None if score is None else resample(score) for score in usable]


def _interval(draws: np.ndarray) -> list[float]:
    return np.quantile(draws[np.isfinite(draws)], [0.025, 0.975]).tolist()


def _paired(differences: np.ndarray) -> dict[str, float]:
    low, high = _interval(differences)
    rarer_side = min(np.count_nonzero(differences <= 0), np.count_nonzero(differences >= 0))
    p_value = min(2 * (rarer_side + 1) / (np.count_nonzero(np.isfinite(differences)) + 1), 1.0)
    return {"difference_low": low, "difference_high": high, "p_value": float(p_value)}
