"""Assigns every event to training, validation or test."""

from datetime import UTC, datetime, timedelta
from functools import partial
from operator import itemgetter

import numpy as np
import pyarrow as pa

from shortlist.errors import InputError
from shortlist.evaluation.splits import specs
from shortlist.evaluation.splits.specs import SplitSpec
from shortlist.models.buckets import Buckets
from shortlist.models.events import NO_TIME, Events, encode
from shortlist.models.kernels.hashing import below, event_hashes, pair_hashes
from shortlist.models.ranker.holdouts import natural_kind
from shortlist.models.signals.holdouts import parts_by_pair, parts_by_user
from shortlist.models.time_cuts import NEVER, cut_by_share, latest_of_each_user, sample_times

TRAIN, VALIDATION, TEST, UNUSED = range(4)
PART_NAMES = ("train", "validation", "test", "unused")
"""The word for each part, by its number."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def default_split(events: Events) -> SplitSpec:
    """`date` where enough known users try new items in both held-out periods, else `latest`; `pairs` without times."""
    return specs.KINDS[natural_kind(events)]()


def make_folds(events: Events, spec: SplitSpec, seed: int, test_pairs: pa.Table | None = None) -> list[np.ndarray]:
    """For each fold, the part that each event is in. On little data a part may be empty.

    Shares are of the target events, and signals are held out with those that they could give away.

    `test_pairs` (`user_id`, `item_id`) is for the `predefined` split. If it also has `timestamp`, a
    pair's events from before its first listed time stay out of the test part.
    """
    return [fold.concatenate() for fold in make_bucket_folds(events, spec, seed, test_pairs)]


def make_bucket_folds(
    events: Events, spec: SplitSpec, seed: int, test_pairs: pa.Table | None = None
) -> list[Buckets[np.ndarray]]:
    """`make_folds`, with each fold in the buckets of the events."""
    if spec.needs_times and events.time is None:
        raise InputError(
            f"The split '{spec.kind}' needs times, and the data has none. Name the time column, or split by 'pairs'."
        )
    if isinstance(spec, specs.PredefinedSplit):
        return [_predefined(events, test_pairs, seed)]
    cuts = []
    if isinstance(spec, specs.DateSplit):
        cuts = [*_date_cuts(sample_times(events), spec), NEVER]
    elif isinstance(spec, specs.RollingSplit):
        cuts = _rolling_cuts(sample_times(events), spec)
    folds, counts = events.buckets.map(partial(_counted_folds, spec, cuts, seed)).unzip()
    return [folds.map(itemgetter(fold)) for fold in range(counts[0])]


def _counted_folds(spec: SplitSpec, cuts: list[int], seed: int, events: Events) -> tuple[list[np.ndarray], int]:
    return (folds := _folds(events, spec, cuts, seed)), len(folds)


def _folds(events: Events, spec: SplitSpec, cuts: list[int], seed: int) -> list[np.ndarray]:
    if events.has_signals and not cuts:
        parts = parts_by_user if spec.needs_times else parts_by_pair
        return [parts(events, fold) for fold in _folds(events.targets(), spec, cuts, seed)]
    time = np.empty(0, np.int64) if events.time is None else events.time
    match spec:
        case specs.LatestSplit():
            return [_latest(events, time, seed, share=spec.share)]
        case specs.LastSplit():
            return [_latest(events, time, seed, count=spec.n)]
        case specs.PairsSplit() | specs.RandomSplit():
            draw = pair_hashes if isinstance(spec, specs.PairsSplit) else event_hashes
            return [_parts(*(below(draw(events, seed, part), spec.share) for part in ("validation", "test")))]
        case specs.KFoldSplit():
            assigned = assign_pairs(events, spec.folds, seed, "test")
            validation = below(pair_hashes(events, seed, "validation"), 1 / spec.folds)
            return [_parts(validation, assigned == fold) for fold in range(spec.folds)]
        case _:
            return [_periods(time, *cuts[window : window + 3]) for window in range(len(cuts) - 2)]


def assign_pairs(events: Events, folds: int, seed: int, purpose: str) -> np.ndarray:
    """A fold number for each event, the same for the events of one pair."""
    return (pair_hashes(events, seed, purpose) % np.uint64(folds)).astype(np.int8)


def _parts(validation: np.ndarray, test: np.ndarray) -> np.ndarray:
    return np.maximum(validation * np.int8(VALIDATION), test * np.int8(TEST))


def _periods(time: np.ndarray, validation: int, test: int, unused: int) -> np.ndarray:
    """The parts are numbered in order of time, so an event's part is the number of cuts that it has passed."""
    return (time >= validation).view(np.int8) + (time >= test) + (time >= unused)


def _date_cuts(time: np.ndarray, spec: specs.DateSplit) -> tuple[int, int]:
    if spec.moment is None:
        test = cut_by_share(time, spec.share)
        return cut_by_share(time, spec.share, before=test), test
    test, timed = (spec.moment - _EPOCH) // _MICROSECOND, time[time != NO_TIME]
    if len(timed) and not timed.min() < test <= timed.max():
        first, last = (np.datetime64(int(moment), "us").astype("M8[D]") for moment in (timed.min(), timed.max()))
        raise InputError(f"Split 'date': the data runs from {first} to {last}. Choose a cutoff between the two.")
    share = np.count_nonzero(timed >= test) / max(len(timed), 1)
    return cut_by_share(time, min(share, 0.5), before=test), test


def _rolling_cuts(time: np.ndarray, spec: specs.RollingSplit) -> list[int]:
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


def _predefined(events: Events, pairs: pa.Table | None, seed: int) -> Buckets[np.ndarray]:
    """Validation matches the given test part: the period before it if it is the latest period, or else pairs."""
    if pairs is None:
        raise InputError("The split 'predefined' needs its test pairs. Give them as predefined:file=PATH.")
    targets = events.targets()
    tests, summaries = targets.buckets.map(partial(_listed, pairs)).unzip()
    counts, starts, ends = zip(*summaries, strict=True)
    if not sum(counts):
        raise InputError(
            "Split 'predefined': none of the file's pairs is in the data. Each line should be a user id, a tab and an "
            "item id, written as in the data."
        )
    share = min(sum(counts) / len(targets), 0.5)
    cut = cut_by_share(sample_times(events), share, before=min(starts)) if NO_TIME < max(ends) < min(starts) else None
    return events.buckets.map(partial(_around_test, cut, min(starts), share, seed), tests).cache()


def _around_test(cut: int | None, start: int, share: float, seed: int, events: Events, test: np.ndarray) -> np.ndarray:
    """`test` is a mask of the targets. With a `cut`, it is all those from `start` on."""
    if cut is not None and events.time is not None:
        return _periods(events.time, cut, start, NEVER)
    parts = _parts(below(pair_hashes(events.targets(), seed, "validation"), share), test)
    return parts_by_pair(events, parts) if events.has_signals else parts


def _listed(pairs: pa.Table, events: Events) -> tuple[np.ndarray, tuple[int, int, int]]:
    """A mask of the listed events, their number, the time of the first of them, and that of the last of the rest."""
    user, item = encode(pairs["user_id"], events.user_ids), encode(pairs["item_id"], events.item_ids)
    columns = [name for name in ("user_id", "item_id", "timestamp") if name in pairs.column_names]
    listed = Events.from_arrow(
        pairs.select(columns).filter((user >= 0) & (item >= 0)), user_ids=events.user_ids, item_ids=events.item_ids
    )
    keys, wanted = (side.user.astype(np.int64) * events.n_items + side.item for side in (events, listed))
    first = np.searchsorted(wanted, keys)
    test = np.append(wanted, -1)[first] == keys
    if events.time is None:
        return test, (int(test.sum()), NEVER, NO_TIME)
    if listed.time is not None:
        test &= events.time >= np.append(listed.time, NEVER)[first]
    start, end = events.time[test].min(initial=NEVER), events.time[~test].max(initial=NO_TIME)
    return test, (int(test.sum()), int(start), int(end))
