"""The shared top-N: fills lists from one source of scores after another, under the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from math import ceil

import numpy as np
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.kernels.top_k import Best
from shortlist.models.progress import progress_bar
from shortlist.models.rules.coded_rules import CodedRules
from shortlist.models.rules.exclusions import as_bits
from shortlist.models.rules.placement import boosted, reserved_order
from shortlist.models.rules.variety import Variety, is_crowded

_LISTS_PER_BLOCK = 512
_BYTES_PER_BLOCK = 2**24
_DEPTHS = (3, 12, 48)
"""Where groups are limited: how many candidates each round asks for, in list lengths. The last repeats."""
_FLOAT = np.finfo(np.float32)


class Origin(IntEnum):
    """What put an item on a list."""

    MODEL = 0
    POPULAR = 1
    NEW = 2
    PIN = 3


@dataclass(frozen=True)
class Lists:
    """One row per user, best first, as wide as `n` or the catalogue, whichever is less."""

    items: np.ndarray
    """Item codes; -1 once a user has no eligible item left."""
    scores: np.ndarray
    """They never rise along a row: one that would is lowered."""
    sources: np.ndarray
    """The `Origin` of each place, or -1."""

    @property
    def from_model(self) -> np.ndarray:
        """How many places of each row the model chose."""
        return np.asarray(np.count_nonzero(self.sources == Origin.MODEL, axis=1))


@dataclass(frozen=True)
class ScoreSource:
    offer: Callable[[np.ndarray, Best], None]
    """Hands over the scores of a block of owners."""
    items: np.ndarray
    """A mask of the items that it may put on a list."""
    serves: np.ndarray | bool = True
    """A mask of the lists for which it is asked."""
    origin: Origin = Origin.MODEL


@dataclass(frozen=True)
class Owners:
    """Whose lists are wanted: users, or items for their similar ones."""

    codes: np.ndarray
    """Rows of `seen`, or -1."""
    seen: csr_array
    excludes_families: bool
    """Whether a seen item excludes the rest of its family."""
    excluded_rows: np.ndarray | None = None
    """Each one's row of `CodedRules.excluded`, or -1."""
    exclude: Sequence[Callable[[Best, np.ndarray], None]] = ()
    """Each closes more items to a block of lists, given their positions in `codes`."""


def choose(owners: Owners, sources: Sequence[ScoreSource], limits: CodedRules, n: int) -> Lists:
    """Go down each source's order in turn, and take every item that the rules leave room for, until there are `n`.

    Pins and new items are taken first, so that they count against the limits on groups, and then moved to their ranks.
    """
    if n < 1:
        raise InputError(f"A list cannot have {n} items. Ask for 1 or more.")
    draft = _Draft(owners, limits, min(n, len(limits.eligible)))
    pins, new_ranks = limits.pins[limits.pins[:, 1] <= n], limits.new_ranks[limits.new_ranks <= n]
    if len(pins):
        known = np.any([source.items for source in sources], axis=0)
        offer = partial(_offer_pins, pins[:, 0].copy())
        draft.fill(ScoreSource(offer, known, origin=Origin.PIN), draft.width)
    pinned = draft.lengths.copy()
    for source in sources if len(new_ranks) else ():
        draft.fill(replace(source, items=source.items & limits.new, origin=Origin.NEW), pinned + len(new_ranks))
    reserved = draft.lengths.copy()
    if reserved.any():
        draft.lists.scores[draft.lists.items >= 0] = _FLOAT.max  # so that they lower no later score
    for source in sources:
        if source.origin != Origin.NEW or not len(limits.new_ranks):
            draft.fill(source, draft.width)
    if not reserved.any():
        return draft.lists
    rank_of_item = np.zeros(len(limits.eligible), np.int32)
    rank_of_item[pins[:, 0]] = pins[:, 1]
    heads = draft.lists.items[:, : reserved.max()]
    slots = np.arange(heads.shape[1]) - pinned[:, None]
    ranks = np.where(slots < 0, rank_of_item[heads], np.append(new_ranks, 0).take(slots, mode="clip"))
    return _reordered(draft.lists, reserved_order(ranks - 1, reserved, draft.lengths, draft.width))


def _offer_pins(items: np.ndarray, _: np.ndarray, best: Best) -> None:
    best.offer_in_order(items, -np.arange(len(items), dtype=np.float32))


def _reordered(lists: Lists, order: np.ndarray) -> Lists:
    """A reserved place gets the score of the next place that is not reserved, or else of the last, or else 0."""
    items, scores, sources = (np.take_along_axis(values, order, axis=1) for values in vars(lists).values())
    is_own = (sources >= 0) & (sources < Origin.NEW)
    lowest = scores.min(axis=1, keepdims=True, where=is_own, initial=_FLOAT.max)
    own = np.where(is_own, scores, np.where(is_own.any(axis=1, keepdims=True), lowest, 0))
    filled = np.maximum.accumulate(own[:, ::-1], axis=1)[:, ::-1]
    return Lists(items, np.where(items < 0, scores, filled), sources)


class _Draft:
    """Lists while they are being filled."""

    def __init__(self, owners: Owners, limits: CodedRules, width: int) -> None:
        self.owners, self.limits, self.width = owners, limits, width
        shape = len(owners.codes), width
        self.lists = Lists(np.full(shape, -1, np.int32), np.full(shape, _FLOAT.min), np.full(shape, -1, np.int8))
        self.lengths = np.zeros(len(owners.codes), np.int32)

    def fill(self, source: ScoreSource, length: np.ndarray | int) -> None:
        """Add a source's items to the lists that are shorter than `length`."""
        limits, n_items = self.limits, len(self.limits.eligible)
        goals = np.minimum(length, np.full(len(self.lengths), self.width)).astype(np.int32)
        short = np.flatnonzero((self.lengths < goals) & source.serves)
        boosts = None if source.origin == Origin.PIN else limits.boosts
        lookahead = 0 if source.origin == Origin.PIN else limits.variety.lookahead
        reach = 1 if boosts is None else limits.reach
        rounds = _DEPTHS if len(limits.room) else (1,)
        depths = [min(n_items, ceil((self.width * times + lookahead) * reach)) for times in rounds]
        size = max(1, min(_LISTS_PER_BLOCK, _BYTES_PER_BLOCK // (n_items // 8 + 32 * depths[-1] + 1)))
        banned, lists = as_bits(~(source.items & limits.eligible)), tuple(vars(self.lists).values())
        rules = limits.groups, limits.room, limits.variety, lookahead

        def extend(block: np.ndarray) -> None:
            rows = block
            # Whatever has no room is excluded before each round, so each takes at least one candidate.
            for round_ in range(self.width):
                best = self._open_places(rows, banned, depths[min(round_, len(depths) - 1)])
                source.offer(self.owners.codes[rows], best)
                found, scores = best.lists()
                has_more = found[:, -1] >= 0
                found = found if boosts is None else boosted(found, boosts)
                _append(found, scores, int(source.origin), rows, *lists, self.lengths, goals, *rules)
                if not len(rows := rows[(self.lengths[rows] < goals[rows]) & has_more]):
                    break
            bar.update(len(block))

        with progress_bar("Ranking", len(short)) as bar:
            run_blocks(extend, [short[part] for part in even_blocks(len(short), size)])

    def _open_places(self, rows: np.ndarray, banned: np.ndarray, depth: int) -> Best:
        owners, limits = self.owners, self.limits
        best = Best(owners.seen, owners.codes[rows], banned, depth)
        if owners.excluded_rows is not None:
            best.exclude_rows(limits.excluded, owners.excluded_rows[rows])
        for exclude in owners.exclude:
            exclude(best, rows)
        if limits.has_families and owners.excludes_families:
            best.exclude_groups(limits.families_in(owners.seen, owners.codes[rows]), limits.members)
        if self.lengths[rows].any():
            best.exclude(listed := self.lists.items[rows])
            if len(limits.room):
                best.exclude_groups(limits.full_groups(listed), limits.members)
        return best


@kernel
def _append(
    found: np.ndarray,
    found_scores: np.ndarray,
    origin: int,
    rows: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    sources: np.ndarray,
    lengths: np.ndarray,
    goals: np.ndarray,
    groups: np.ndarray,
    room: np.ndarray,
    variety: Variety,
    lookahead: int,
) -> None:
    """Give each next place the first candidate whose groups have room, or a near one if that has too many like it.

    A candidate that is taken, or has no room, is crossed out in `found`.
    """
    used, kinds = np.zeros(len(room) + 1, np.int32), groups.shape[1]  # the spare entry counts group -1
    for line, row in enumerate(rows):
        length, first = lengths[row], 0
        for place in range(length):
            for kind in range(kinds):
                used[groups[items[row, place], kind]] += 1
        while length < goals[row]:
            chosen, passed = -1, 0
            for at in range(first, found.shape[1]):
                item = found[line, at]
                fits = item >= 0
                for kind in range(kinds):
                    group = groups[item, kind]
                    fits = fits and (group < 0 or used[group] < room[group])
                if not fits:
                    found[line, at] = -1
                    continue
                if not passed:
                    chosen = first = at
                if not (lookahead and is_crowded(variety, item, items, row, length)):
                    chosen = at
                    break
                passed += 1
                if passed > lookahead:
                    break
            if chosen < 0:
                break
            item, score = found[line, chosen], found_scores[line, chosen]
            for kind in range(kinds):
                used[groups[item, kind]] += 1
            items[row, length], sources[row, length], found[line, chosen] = item, origin, -1
            scores[row, length] = min(score, scores[row, length - 1]) if length else score
            length += 1
        for place in range(length):
            for kind in range(kinds):
                used[groups[items[row, place], kind]] = 0
        lengths[row] = length
