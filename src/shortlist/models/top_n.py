"""The shared top-N: fills lists from one source of scores after another, under the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.kernels.top_k import Best
from shortlist.models.progress import progress_bar
from shortlist.models.rules.coded_rules import CodedRules
from shortlist.models.rules.exclusions import as_bits

_LISTS_PER_BLOCK = 512
_BYTES_PER_BLOCK = 2**24
_DEPTHS = (3, 12, 48)
"""Where groups are limited: how many candidates each round asks for, in list lengths. The last repeats."""


@dataclass(frozen=True)
class Lists:
    """One row per user, best first, as wide as `n` or the catalogue, whichever is less."""

    items: np.ndarray
    """Item codes; -1 once a user has no eligible item left."""
    scores: np.ndarray
    from_model: np.ndarray
    """How many places at the head of each row the model chose. The fallback filled the rest."""


@dataclass(frozen=True)
class ScoreSource:
    offer: Callable[[np.ndarray, Best], None]
    """Hands over the scores of a block of owners."""
    items: np.ndarray
    """A mask of the items that it may put on a list."""
    serves: np.ndarray | bool = True
    """A mask of the lists for which it is asked."""


@dataclass(frozen=True)
class Owners:
    """Whose lists are wanted: users, or items for their similar ones."""

    codes: np.ndarray
    """Rows of `seen`, or -1."""
    seen: csr_array
    bars_families: bool
    """Whether a seen item bars the rest of its family."""
    excluded_rows: np.ndarray | None = None


def choose(owners: Owners, sources: Sequence[ScoreSource], limits: CodedRules, n: int) -> Lists:
    """Go down each source's order in turn, and take every item that the rules leave room for, until there are `n`."""
    if n < 1:
        raise InputError(f"A list cannot have {n} items. Ask for 1 or more.")
    count, n_items = len(owners.codes), len(limits.eligible)
    width = min(n, n_items)
    items = np.full((count, width), -1, np.int32)
    scores = np.full((count, width), np.finfo(np.float32).min, np.float32)
    lengths = np.zeros(count, np.int32)
    depths = [min(n_items, width * times) for times in (_DEPTHS if len(limits.room) else (1,))]

    def open_places(rows: np.ndarray, banned: np.ndarray, depth: int) -> Best:
        best = Best(owners.seen, owners.codes[rows], banned, depth)
        if owners.excluded_rows is not None:
            best.bar(limits.excluded, owners.excluded_rows[rows])
        if limits.has_families and owners.bars_families:
            best.bar_groups(limits.families_in(owners.seen, owners.codes[rows]), limits.members)
        if lengths[rows].any():
            best.exclude(items[rows])
            if len(limits.room):
                best.bar_groups(limits.full_groups(items[rows]), limits.members)
        return best

    def extend(source: ScoreSource, banned: np.ndarray, rows: np.ndarray) -> None:
        # Whatever has no room is excluded before each round, so each takes at least its first candidate.
        for round_ in range(width):
            best = open_places(rows, banned, depths[min(round_, len(depths) - 1)])
            source.offer(owners.codes[rows], best)
            found, found_scores = best.lists()
            _append(found, found_scores, rows, items, scores, lengths, limits.groups, limits.room)
            rows = rows[(lengths[rows] < width) & (found[:, -1] >= 0)]
            if not len(rows):
                return

    size = max(1, min(_LISTS_PER_BLOCK, _BYTES_PER_BLOCK // (n_items // 8 + 32 * depths[-1] + 1)))
    reached = []
    for source in sources:
        short = np.flatnonzero((lengths < width) & source.serves)
        work = partial(extend, source, as_bits(~(source.items & limits.eligible)))
        with progress_bar("Ranking", len(short)) as bar:
            run_blocks(partial(_counted, work, bar.update), [short[part] for part in even_blocks(len(short), size)])
        reached.append(lengths.copy())
    return Lists(items, scores, reached[0])


def _counted(work: Callable[[np.ndarray], None], count: Callable[[int], object], rows: np.ndarray) -> None:
    work(rows)
    count(len(rows))


@kernel
def _append(
    found: np.ndarray,
    found_scores: np.ndarray,
    rows: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    lengths: np.ndarray,
    groups: np.ndarray,
    room: np.ndarray,
) -> None:
    """Add to each list the candidates whose groups have room. A score is lowered to the one before it if need be."""
    used, kinds = np.zeros(len(room) + 1, np.int32), groups.shape[1]  # the spare entry counts group -1
    for line, row in enumerate(rows):
        length = lengths[row]
        for place in range(length):
            for kind in range(kinds):
                used[groups[items[row, place], kind]] += 1
        for at in range(found.shape[1]):
            item, fits = found[line, at], True
            if item < 0 or length == items.shape[1]:
                break
            for kind in range(kinds):
                group = groups[item, kind]
                fits = fits and (group < 0 or used[group] < room[group])
            if fits:
                for kind in range(kinds):
                    used[groups[item, kind]] += 1
                score = found_scores[line, at]
                items[row, length], scores[row, length] = item, min(score, scores[row, length - 1]) if length else score
                length += 1
        for place in range(length):
            for kind in range(kinds):
                used[groups[items[row, place], kind]] = 0
        lengths[row] = length
