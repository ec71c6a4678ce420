"""The ranker's training examples: candidates in inner hold-outs, labelled by whether the user chose them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.events import encode
from shortlist.models.kernels.hashing import id_hashes
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.kernels.top_k import Best
from shortlist.models.ranker import holdouts
from shortlist.models.ranker.candidates import FILLER, fuse, retrieve, weigh
from shortlist.models.ranker.features.pairs import pair_features
from shortlist.models.ranker.retrieval import Retrieval
from shortlist.models.ranker.user_batch import UserBatch
from shortlist.models.rules.exclusions import as_bits

_USERS_PER_BATCH = 128
_STAGES_AT_ONCE = 2
_USERS_TO_WEIGH = 1024
_ENOUGH = 360_000  # in all hold-outs: 8 for each user, and 1 for each of their first 40 choices
_MOST_IN_A_FOLD = 150_000
_UNCHOSEN_PER_USER = 40  # on average; the rest add time and little else


class Examples(NamedTuple):
    """Labelled candidates, grouped by user."""

    features: np.ndarray
    chosen: np.ndarray
    group_sizes: np.ndarray

    def of_group(self, values: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        """For each candidate, the sum or other reduction of its user's values."""
        sizes = self.group_sizes
        return np.repeat(reduce.reduceat(values, np.cumsum(sizes) - sizes), sizes)

    def targets(self) -> np.ndarray:
        """The weight of each choice. A user who chose many items counts for more, but not in proportion."""
        return self.chosen / np.sqrt(self.of_group(self.chosen.astype(np.float32)))

    @classmethod
    def joined(cls, parts: list[Examples]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def first(self, rows: int) -> Self:
        """The examples of the first users, about `rows` in all."""
        sizes = self.group_sizes[: np.searchsorted(np.cumsum(self.group_sizes), rows) + 1]
        return type(self)(self.features[: sizes.sum()], self.chosen[: sizes.sum()], sizes)


def first_rows(parts: list[Examples], rows: int) -> list[Examples]:
    """The first parts, with at most so many rows in all."""
    return parts[: np.searchsorted(np.cumsum([len(part.chosen) for part in parts]), rows, "right")]


class TrainingFold:
    """One hold-out, with a first stage that has seen none of its truth."""

    def __init__(self, data: Dataset, truth: csr_array, users: np.ndarray, stage: Retrieval, width: int) -> None:
        self.data, self.truth, self.users, self.stage, self.width = data, truth, users, stage, width
        self._unknown = as_bits(data.popularity + data.interest == 0)

    def _open(self, users: np.ndarray) -> tuple[UserBatch, Best]:
        return UserBatch(self.stage, self.data, users), Best(self.data.seen, users, self._unknown, 1)

    def without(self, parts: tuple[str, ...]) -> TrainingFold:
        return TrainingFold(self.data, self.truth, self.users, self.stage.without(parts), self.width) if parts else self

    def first(self, users: int) -> TrainingFold:
        return TrainingFold(self.data, self.truth, self.users[:users], self.stage, self.width)

    def source_weights(self) -> dict[str, float]:
        users = self.users[:_USERS_TO_WEIGH]
        blocks = even_blocks(len(users), _USERS_PER_BATCH)
        parts = run_blocks(lambda part: retrieve(*self._open(users[part]), self.width), blocks)
        return FILLER | weigh({name: np.vstack([part[name] for part in parts]) for name in parts[0]}, self.truth[users])

    def examples(self, weights: dict[str, float], seed: int) -> list[Examples]:
        return run_blocks(partial(self._examples, weights, seed), even_blocks(len(self.users), _USERS_PER_BATCH))

    def _examples(self, weights: dict[str, float], seed: int, part: slice) -> Examples:
        users = self.users[part]
        batch, best = self._open(users)
        items, points = fuse(retrieve(batch, best, self.width, weights), weights, self.width, self.data.n_items)
        chosen = self.truth[users[:, None], items].toarray() & (items >= 0)
        drawn = np.random.default_rng([seed, part.start]).random(items.shape) < _UNCHOSEN_PER_USER / self.width
        kept = chosen | (drawn & (items >= 0) & chosen.any(axis=1, keepdims=True))
        sizes = kept.sum(axis=1)
        return Examples(pair_features(batch, items, points)[1][:, kept].T, chosen[kept], sizes[sizes > 0])


def inner_folds(
    data: Dataset, kind: holdouts.Kind, which: slice, fit: Callable[[Dataset], Retrieval], width: int, seed: int
) -> Iterator[TrainingFold]:
    """Some of the hold-outs. Parts of a first stage use one thread, so two stages are fitted side by side."""
    holdouts_left = _holdouts(data, kind, which, seed)
    while some := list(islice(holdouts_left, _STAGES_AT_ONCE)):
        yield from run_blocks(lambda each: TrainingFold(*each, fit(each[0]), width), some)


def later_fold(before: Dataset, stage: Retrieval, after: Dataset, width: int, seed: int) -> TrainingFold:
    """A first stage that is fitted already, with the pairs that later data adds to its own as the truth."""
    pairs = after.counts.tocoo()
    users, items = (
        encode(after.user_ids, before.user_ids)[pairs.row],
        encode(after.item_ids, before.item_ids)[pairs.col],
    )
    known = (users >= 0) & (items >= 0)
    counts = csr_array((pairs.data[known], (users[known], items[known])), shape=before.counts.shape)
    truth = (counts > before.counts) > before.seen.astype(bool)
    return TrainingFold(before, truth, _draw_users(before, truth, seed, _MOST_IN_A_FOLD)[0], stage, width)


def _holdouts(
    data: Dataset, kind: holdouts.Kind, which: slice, seed: int
) -> Iterator[tuple[Dataset, csr_array, np.ndarray]]:
    """The data, the truth and a sample of the users of each, until there is enough to learn from."""
    events, room = data.with_signals, _ENOUGH
    if events is None:
        return
    for known, held_out in islice(holdouts.cuts(events, kind, seed), which.start, which.stop, which.step):
        before = data.like(events.select(known))
        truth = (Dataset.from_events(events.select(held_out)).counts > 0) > before.seen.astype(bool)
        users, worth = _draw_users(before, truth, seed, min(room, _MOST_IN_A_FOLD))
        if not len(users):
            continue
        yield before, truth, users
        room -= worth
        if room < _ENOUGH / 4:  # another first stage would cost more than it brings
            return


def _draw_users(data: Dataset, truth: csr_array, seed: int, room: int) -> tuple[np.ndarray, int]:
    """Users who have a history and truth, in a random order, until they fill the room. Also the room that they take."""
    choices = np.diff(truth.indptr)
    users = np.flatnonzero((choices > 0) & data.has_history)
    users = users[np.argsort(id_hashes(data.user_ids, seed, "ranker")[users])]
    taken = np.cumsum(8 + choices[users].clip(max=40))
    return users[taken <= room], int(taken[taken <= room].max(initial=0))
