"""Holds signals out with the target events, so that a model never sees the cart that led to what it must predict.

A split is made of the targets alone. Their parts are numbers that rise in the order in which they are held out.
"""

import numpy as np

from shortlist.models.events import NO_TIME, Events, count_codes

_NEVER = np.iinfo(np.int64).max


def parts_by_date(events: Events, of_targets: np.ndarray) -> np.ndarray:
    """A part for every event, where each part begins for everybody with its first target."""
    assert events.time is not None
    time, parts = events.time[events.is_target], np.zeros(len(events), np.int8)
    for part in range(1, int(of_targets.max(initial=0)) + 1):
        parts += events.time >= time[of_targets >= part].min()
    return parts


def parts_by_user(events: Events, of_targets: np.ndarray) -> np.ndarray:
    """A part for every event, where each user's part begins halfway between its first target and the one before.

    Lists are made between visits, and not just before the checkout.
    """
    assert events.time is not None
    is_target, parts = events.is_target, np.zeros(len(events), np.int8)
    user, time = events.user[is_target], events.time[is_target]
    for part in range(1, int(of_targets.max(initial=0)) + 1):
        first, before = np.full(events.n_users, _NEVER), np.full(events.n_users, NO_TIME)
        np.minimum.at(first, user[of_targets >= part], time[of_targets >= part])
        earlier = time < first[user]
        np.maximum.at(before, user[earlier], time[earlier])
        starts = np.where(before == NO_TIME, NO_TIME, before // 2 + first // 2)
        parts += events.time >= np.where(first == _NEVER, _NEVER, starts)[events.user]
    parts[is_target] = of_targets
    return parts


def parts_by_pair(events: Events, of_targets: np.ndarray) -> np.ndarray:
    """A part for every event, where signals go with the last part that their user and item have a target in."""
    is_target, parts = events.is_target, np.zeros(len(events), np.int8)
    parts[is_target] = of_targets
    starts = np.flatnonzero((np.diff(events.user, prepend=-1) != 0) | (np.diff(events.item, prepend=-1) != 0))
    return np.where(is_target, parts, np.repeat(np.maximum.reduceat(parts, starts), np.diff(starts, append=len(parts))))


def count_known_buyers(events: Events, start: int, stop: int) -> int:
    """How many users have any event before `start`, and a target from then until `stop`."""
    assert events.time is not None
    within = events.is_target & (events.time >= start) & (events.time < stop)
    known, buying = (count_codes(events.user[mask], events.n_users) > 0 for mask in (events.time < start, within))
    return int(np.count_nonzero(known & buying))
