"""Where the splits by time cut: once for everybody, or once for each user."""

from functools import partial

import numpy as np

from shortlist.models.events import NO_TIME, Events
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.hashing import below, pair_hashes
from shortlist.models.kernels.selection import select

NEVER = np.iinfo(np.int64).max
"""A cut that holds nothing out."""
SAMPLED_TIMES = 2_000_000
"""Quantiles of time are exact up to so many events. Beyond that they come from a sample of this size."""


def sample_times(events: Events) -> np.ndarray:
    """The targets' times, or a sample with the first and the last. The sample depends on ids, and not on buckets."""
    if events.time is None:
        return np.empty(0, np.int64)
    events = events.targets()
    parts = events.buckets.collect(partial(_sample_bucket, SAMPLED_TIMES / max(len(events), 1)))
    samples, ends = (np.concatenate(side) for side in zip(*parts, strict=True))
    return np.append(samples, [ends.min(), ends.max()]) if len(ends) else samples


def _sample_bucket(share: float, events: Events) -> tuple[np.ndarray, np.ndarray]:
    """The sample and, unless that is all of the times, the first and the last."""
    time, ends = events.time, np.empty(0, np.int64)
    assert time is not None
    if share >= 1:
        return time, ends
    if len(dated := time[time != NO_TIME]):
        ends = np.array([dated.min(), dated.max()])
    return time[below(pair_hashes(events, 0, "times"), share)], ends


def cut_by_share(time: np.ndarray, share: float, before: int = NEVER) -> int:
    """The moment from which about `share` of the timed events that precede `before` fall.

    Events of one moment stay together, and the earliest moment is never held out.
    """
    times = time[(time != NO_TIME) & (time < before)]
    if not len(times):
        return before
    wanted = min(max(round(share * len(times)), 1), len(times))
    times.partition(len(times) - wanted)
    moment = times[-wanted]
    later = times[-wanted:][times[-wanted:] > moment]
    from_moment = np.count_nonzero(times >= moment)
    leaves_nothing = from_moment == len(times)
    if len(later) and (leaves_nothing or wanted - len(later) < from_moment - wanted):
        return int(later.min())
    return before if leaves_nothing else int(moment)


@kernel
def latest_of_each_user(
    user: np.ndarray, time: np.ndarray, hashes: np.ndarray, among: np.ndarray, share: float, count: int
) -> np.ndarray:
    """A mask of each user's last `count` plus `share` of the events in `among`, short of all of them.

    `hashes` break ties in time. Identical events stay together.
    """
    latest = np.zeros(len(user), np.bool_)
    rows, keys = np.empty(0, np.int64), np.empty(0, np.int64)
    end = 0
    while end < len(user):
        start = end
        while end < len(user) and user[end] == user[start]:
            end += 1
        if end - start > len(rows):
            rows, keys = np.empty(2 * (end - start), np.int64), np.empty(2 * (end - start), np.int64)
        size = 0
        for at in range(start, end):
            rows[size], keys[size] = at, time[at]
            size += among[at]
        # The margin keeps a product such as 0.2 * 15 from rounding up to 4.
        kept = max(size - count - int(np.ceil(share * size - 1e-9)), 1)
        if kept >= size:
            continue
        last_time, tied = select(keys, size, kept - 1), 0
        for at in rows[:size]:
            kept -= time[at] < last_time
            keys[tied] = np.int64(hashes[at])
            tied += time[at] == last_time
        last_hash = select(keys, tied, kept - 1)
        for at in rows[:size]:
            latest[at] = (time[at] > last_time) | ((time[at] == last_time) & (np.int64(hashes[at]) > last_hash))
    return latest


@kernel
def count_returning_users(user: np.ndarray, item: np.ndarray, time: np.ndarray, start: int, stop: int) -> int:
    """How many users have an event before `start`, and meet an item for the first time from then until `stop`."""
    count, known, explores = 0, False, False
    for at in range(len(user)):
        if at == 0 or user[at] != user[at - 1]:
            count, known, explores = count + (known and explores), False, False
        elif item[at] == item[at - 1]:
            continue
        known |= time[at] < start
        explores |= start <= time[at] < stop
    return count + (known and explores)
