"""Assigns every event to training, validation or test."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from shortlist.errors import InputError
from shortlist.evaluation import splits
from shortlist.evaluation.splits import SplitSpec
from shortlist.models.cuts import NEVER, cut_by_share, latest_of_each_user
from shortlist.models.events import NO_TIME, Events, encode
from shortlist.models.hashing import below, event_hashes, pair_hashes
from shortlist.models.ranking.holdouts import natural_kind

TRAIN, VALIDATION, TEST, UNUSED = range(4)
PART_NAMES = ("train", "validation", "test", "unused")
"""The word for each part, by its number."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def default_split(events: Events) -> SplitSpec:
    """`date` where enough known users try new items in both held-out periods, else `latest`; `pairs` without times."""
    return splits.KINDS[natural_kind(events)]()


def make_folds(events: Events, spec: SplitSpec, seed: int, test_pairs: pa.Table | None = None) -> list[np.ndarray]:
    """For each fold, the part that each event is in. On little data a part may be empty.

    `test_pairs` (`user_id`, `item_id`) is for the `predefined` split. If it also has `timestamp`, a
    pair's events from before its first listed time stay out of the test part.
    """
    if spec.needs_times and events.time is None:
        raise InputError(
            f"The split '{spec.kind}' needs times, and the data has none. Name the time column, or split by 'pairs'."
        )
    time = np.empty(0, np.int64) if events.time is None else events.time
    match spec:
        case splits.DateSplit():
            return [_periods(time, *_date_cuts(time, spec), NEVER)]
        case splits.RollingSplit():
            cuts = _rolling_cuts(time, spec)
            return [_periods(time, *cuts[window : window + 3]) for window in range(spec.windows)]
        case splits.LatestSplit():
            return [_latest(events, time, seed, share=spec.share)]
        case splits.LastSplit():
            return [_latest(events, time, seed, count=spec.n)]
        case splits.PairsSplit() | splits.RandomSplit():
            draw = pair_hashes if isinstance(spec, splits.PairsSplit) else event_hashes
            return [_parts(*(below(draw(events, seed, part), spec.share) for part in ("validation", "test")))]
        case splits.KFoldSplit():
            dealt = deal_pairs(events, spec.folds, seed, "test")
            validation = below(pair_hashes(events, seed, "validation"), 1 / spec.folds)
            return [_parts(validation, dealt == fold) for fold in range(spec.folds)]
        case _:
            test = _listed(events, test_pairs)
            return [_parts(_cut_like(test, events, seed), test)]


def deal_pairs(events: Events, folds: int, seed: int, purpose: str) -> np.ndarray:
    """A fold number for each event, the same for the events of one pair."""
    return (pair_hashes(events, seed, purpose) % np.uint64(folds)).astype(np.int8)


def _parts(validation: np.ndarray, test: np.ndarray) -> np.ndarray:
    return np.maximum(validation * np.int8(VALIDATION), test * np.int8(TEST))


def _periods(time: np.ndarray, validation: int, test: int, unused: int) -> np.ndarray:
    """The parts are numbered in order of time, so an event's part is the number of cuts that it has passed."""
    return (time >= validation).view(np.int8) + (time >= test) + (time >= unused)


def _date_cuts(time: np.ndarray, spec: splits.DateSplit) -> tuple[int, int]:
    if spec.moment is None:
        test = cut_by_share(time, spec.share)
        return cut_by_share(time, spec.share, before=test), test
    test, timed = (spec.moment - _EPOCH) // _MICROSECOND, time[time != NO_TIME]
    if len(timed) and not timed.min() < test <= timed.max():
        first, last = (np.datetime64(int(moment), "us").astype("M8[D]") for moment in (timed.min(), timed.max()))
        raise InputError(f"Split 'date': the data runs from {first} to {last}. Choose a cutoff between the two.")
    share = np.count_nonzero(timed >= test) / max(len(timed), 1)
    return cut_by_share(time, min(share, 0.5), before=test), test


def _rolling_cuts(time: np.ndarray, spec: splits.RollingSplit) -> list[int]:
    """The rising bounds of the windows, and of one more before them that validates the first."""
    cuts = [NEVER]
    for window in range(spec.windows + 1):
        if spec.days:
            end = int(time.max(initial=NO_TIME)) + 1
            cuts.append(max(end - (window + 1) * (timedelta(days=spec.days) // _MICROSECOND), NO_TIME + 1))
        else:
            cuts.append(cut_by_share(time, spec.share / (1 - window * spec.share), before=cuts[-1]))
    if spec.days and not (time < cuts[-1]).any():
        raise InputError(
            f"Split 'rolling': the data is too short for {spec.windows} windows of {spec.days:g} days and one more "
            "for validation. Lower 'windows' or 'days'."
        )
    return cuts[::-1]


def _latest(events: Events, time: np.ndarray, seed: int, *, share: float = 0.0, count: int = 0) -> np.ndarray:
    hashes = event_hashes(events, seed, "ties")
    test = latest_of_each_user(events.user, time, hashes, np.ones(len(events), bool), share, count)
    return _parts(latest_of_each_user(events.user, time, hashes, ~test, share, count), test)


def _cut_like(test: np.ndarray, events: Events, seed: int) -> np.ndarray:
    """A validation part to match a given test part: the period before it if it is the latest period, else pairs."""
    share = min(float(test.mean()), 0.5)
    if events.time is not None:
        start, rest = events.time[test].min(), events.time[~test]
        if NO_TIME < rest.max(initial=NO_TIME) < start:
            return events.time >= cut_by_share(rest, share)
    return below(pair_hashes(events, seed, "validation"), share)


def _listed(events: Events, pairs: pa.Table | None) -> np.ndarray:
    if pairs is None:
        raise InputError("The split 'predefined' needs its test pairs. Give them as predefined:file=PATH.")
    user, item = encode(pairs["user_id"], events.user_ids), encode(pairs["item_id"], events.item_ids)
    columns = [name for name in ("user_id", "item_id", "timestamp") if name in pairs.column_names]
    listed = Events.from_arrow(
        pairs.select(columns).filter((user >= 0) & (item >= 0)), user_ids=events.user_ids, item_ids=events.item_ids
    )
    keys, wanted = (side.user.astype(np.int64) * events.n_items + side.item for side in (events, listed))
    first = np.searchsorted(wanted, keys)
    test = np.append(wanted, -1)[first] == keys
    if events.time is not None and listed.time is not None:
        test &= events.time >= np.append(listed.time, NEVER)[first]
    if not test.any():
        raise InputError(
            "Split 'predefined': none of the file's pairs is in the data. Each line should be a user id, a tab and an "
            "item id, written as in the data."
        )
    return test
