"""Hold-outs inside the training data, from which the ranker takes its training examples."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from shortlist.models.events import Events, count_codes
from shortlist.models.kernels.hashing import event_hashes, pair_hashes
from shortlist.models.signals.holdouts import count_known_buyers, parts_by_date, parts_by_pair, parts_by_user
from shortlist.models.time_cuts import NEVER, count_returning_users, cut_by_share, latest_of_each_user, sample_times

Kind = Literal["date", "latest", "pairs"]
type Masks = tuple[np.ndarray, np.ndarray]
"""The events to learn from, and those to predict."""

_PERIOD = 0.1  # of the events
_LATEST = 0.2  # of a user's events
_FOLDS = 8


def natural_kind(events: Events | None) -> Kind:
    """The kind of split that suits the data: `date` if enough users return, else `latest`; `pairs` if untimed."""
    if events is None or events.time is None:
        return "pairs"
    last = cut_by_share(times := sample_times(events), _PERIOD)
    periods = [(cut_by_share(times, _PERIOD, before=last), last), (last, NEVER)]
    users, *returning = np.sum(events.buckets.collect(partial(_count_users, periods)), axis=0)
    return "date" if min(returning) >= min(max(users // 10, 20), 1000) else "latest"


def _count_users(periods: list[tuple[int, int]], events: Events) -> list[int]:
    """The number of users, followed by the number who return in each period."""
    assert events.time is not None
    if events.has_signals:
        returning = [count_known_buyers(events, *period) for period in periods]
    else:
        returning = [count_returning_users(events.user, events.item, events.time, *period) for period in periods]
    return [int(np.count_nonzero(count_codes(events.targets().user, events.n_users))), *returning]


def cuts(events: Events, kind: Kind, seed: int) -> Iterator[Masks]:
    """Hold-outs, from the most like the whole data to the least. Those by time overlap by half."""
    if events.has_signals:
        return _with_signals(events, "pairs" if events.time is None else kind, seed)
    if kind == "pairs" or events.time is None:
        return _by_pairs(events, seed)
    return _by_date(events.time) if kind == "date" else _by_user(events, events.time, seed)


def _with_signals(events: Events, kind: Kind, seed: int) -> Iterator[Masks]:
    parts = {"date": parts_by_date, "latest": parts_by_user, "pairs": parts_by_pair}[kind]
    for known, held_out in cuts(events.targets(), kind, seed):
        truth = events.is_target
        truth[truth.copy()] = held_out
        yield parts(events, (~known).view(np.int8)) == 0, truth


def _by_pairs(events: Events, seed: int) -> Iterator[Masks]:
    folds = (pair_hashes(events, seed, "ranker") % np.uint64(_FOLDS)).astype(np.int8)
    for fold in range(_FOLDS):
        yield folds != fold, folds == fold


def _by_date(time: np.ndarray) -> Iterator[Masks]:
    for back in np.arange(_FOLDS) * _PERIOD / 2:
        start, stop = cut_by_share(time, back + _PERIOD), cut_by_share(time, back) if back else NEVER
        yield time < start, (time >= start) & (time < stop)


def _by_user(events: Events, time: np.ndarray, seed: int) -> Iterator[Masks]:
    hashes, left = event_hashes(events, seed, "ranker"), np.ones(len(events), bool)
    for _ in range(_FOLDS):
        held_out = latest_of_each_user(events.user, time, hashes, left, _LATEST, 0)
        yield left & ~held_out, held_out
        left = left & ~latest_of_each_user(events.user, time, hashes, left, _LATEST / 2, 0)
