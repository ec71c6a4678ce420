"""Biased matrix factorisation by stochastic gradient descent, threaded as in Gemulla and others 2011."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter, itemgetter
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from shortlist.errors import InputError
from shortlist.models.base import ModelConfig, Range, SearchSpace, on_buckets
from shortlist.models.buckets import Buckets, Task
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.biased import BIAS_FEATURE, PRIOR_RATINGS, BiasedFactors
from shortlist.models.factorisation.sgd_grid import Grid, GridLayout
from shortlist.models.factorisation.shards import random_factors, reserve_draws
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.simd import LANES, aligned_zeros, load, prefetch, splat, store, total
from shortlist.models.kernels.threads import run_blocks

_AHEAD = 8
_DIVERGED = 1e4
_FIRST_SPREAD = 0.05


class SgdConfig(ModelConfig):
    rank: int = Field(64, ge=1, le=2048)
    """The length of each user's and each item's vector, not counting the bias."""
    iterations: int = Field(40, ge=1, le=10_000)
    """The number of passes over the ratings."""
    learning_rate: float = Field(0.03, gt=0, le=10)
    """The size of a step in the first pass. It falls evenly towards zero over the passes."""
    regularisation: float = Field(0.05, ge=1e-6, le=100)
    """The penalty that each rating puts on the lengths of its user's and its item's vector."""


class _Side(NamedTuple):
    factors: np.ndarray
    terms: np.ndarray
    """For each row, its bias and the share of its penalty that one rating carries."""


class _Slot(NamedTuple):
    """What one task updates: the users of its buckets, and the group of items whose turn it is."""

    users: list[_Side]
    items: _Side


class Sgd(BiasedFactors[SgdConfig]):
    """Matrix factorisation of ratings with biases, by stochastic gradient descent."""

    name = "sgd"
    Config = SgdConfig
    space: ClassVar[SearchSpace] = {
        "rank": (16, 32, 64, 128),
        "learning_rate": Range(0.005, 0.05, log=True),
        "regularisation": Range(0.01, 0.15, log=True),
    }

    @on_buckets
    def fit(self, data: Dataset, seed: int) -> None:
        """Each slot has some buckets of users. The groups of items go round the slots, once in every pass."""
        config, random, buckets, ratings = self.config, np.random.default_rng(seed), data.buckets, data.rating_stats
        self.learn_scale(data)
        ranges = buckets.slot_ranges()
        layout = GridLayout.of(ratings.per_item, len(buckets), len(ranges), random)
        grids = buckets.map(
            partial(self._grids, layout), random.integers(2**31, size=(len(buckets), layout.side))
        ).cache()
        by_group = [grids.map(itemgetter(group)).cache() for group in range(len(ranges))]
        grids.drop()
        users = [[self._start(ratings.per_user[buckets.spans[at]], random) for at in own] for own in ranges]
        items = [self._start(ratings.per_item[group], random) for group in layout.groups]
        tasks = [partial(_first_slot, *sides) for sides in zip(users, items, strict=True)]
        slots = Buckets(buckets.backend, tasks, [slice(own.start, own.stop) for own in ranges]).cache()
        groups = np.arange(len(ranges))
        for done in range(config.iterations):
            rate = np.float32(config.learning_rate * (1 - done / config.iterations))
            for shift in random.permutation(len(ranges)):
                holders, groups = np.argsort(groups), np.roll(np.arange(len(ranges)), shift)
                met = [[by_group[group].tasks[at] for at in own] for own, group in zip(ranges, groups, strict=True)]
                work = partial(_descend, rate, random.permutation(layout.side))
                before = slots
                slots, largest_biases = slots.map(work, [slots.tasks[at] for at in holders[groups]], met).unzip()
                before.drop()
                if not np.max(largest_biases) < _DIVERGED:
                    raise InputError(
                        f"Model 'sgd' diverged in pass {done + 1}. Set a learning_rate below {config.learning_rate:g}."
                    )
        learnt = aligned_zeros(data.n_items, config.rank + 1)
        for group, side in zip(groups, slots.collect(attrgetter("items")), strict=True):
            learnt[layout.groups[group], : config.rank] = side.factors[:, : config.rank]
            learnt[layout.groups[group], config.rank] = side.terms[:, 0] / BIAS_FEATURE
        for stored in (slots, *by_group):
            stored.drop()
        self.keep_items(data, learnt, config.rank)

    def ridge(self, counts: np.ndarray) -> np.ndarray:
        return self.config.regularisation * (counts + PRIOR_RATINGS)

    def _grids(self, layout: GridLayout, data: Dataset, seeds: np.ndarray) -> list[Grid]:
        return layout.grids(self.standardised(data), seeds)

    def _start(self, counts: np.ndarray, random: np.random.Generator) -> Task[_Side]:
        """The call that makes the starting values of rows with so many ratings."""
        return partial(self._random_side, counts, reserve_draws(random, counts > 0, self.config.rank))

    def _random_side(self, counts: np.ndarray, random: np.random.Generator) -> _Side:
        terms = np.column_stack([np.zeros(len(counts)), self.ridge(counts) / counts.clip(min=1)]).astype(np.float32)
        return _Side(random_factors(counts > 0, self.config.rank, random, _FIRST_SPREAD), terms)


def _first_slot(users: Sequence[Task[_Side]], items: Task[_Side]) -> _Slot:
    return _Slot([start() for start in users], items())


def _descend(
    rate: np.float32, shifts: np.ndarray, own: _Slot, previous: Task[_Slot], grids: Sequence[Task[Grid]]
) -> tuple[_Slot, float]:
    """A step for each rating that a slot's users gave the items of the `previous` slot, and the largest item bias."""
    items = previous().items
    for read_grid, users in zip(grids, own.users, strict=True):
        grid, state = read_grid(), (users.factors, items.factors, users.terms, items.terms, rate)
        for shift in shifts:
            run_blocks(lambda task: descend_block(*task), [cell + state for cell in grid.diagonal(shift)])
    return _Slot(own.users, items), float(np.abs(items.terms[:, 0]).max(initial=0))


@kernel
def descend_block(
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    user_terms: np.ndarray,
    item_terms: np.ndarray,
    rate: float,
) -> None:
    """One step for each rating, in place. A row of terms is a bias and the penalty per rating."""
    width, one, bias_share = user_factors.shape[1], np.float32(1), np.float32(BIAS_FEATURE**-2)
    for entry in range(len(values)):
        user, item = np.uint32(users[entry]), np.uint32(items[entry])
        ahead = np.uint64(min(entry + _AHEAD, len(values) - 1))
        lanes = splat(0)
        for at in range(0, width, LANES):
            prefetch(user_factors, users[ahead], at)
            prefetch(item_factors, items[ahead], at)
            lanes = lanes + load(user_factors, user, at) * load(item_factors, item, at)
        step = rate * (values[entry] - user_terms[user, 0] - item_terms[item, 0] - total(lanes))
        user_decay, item_decay = min(rate * user_terms[user, 1], one), min(rate * item_terms[item, 1], one)
        user_terms[user, 0] += step - user_decay * bias_share * user_terms[user, 0]
        item_terms[item, 0] += step - item_decay * bias_share * item_terms[item, 0]
        for at in range(0, width, LANES):
            p, q = load(user_factors, user, at), load(item_factors, item, at)
            store(user_factors, user, at, splat(one - user_decay) * p + splat(step) * q)
            store(item_factors, item, at, splat(one - item_decay) * q + splat(step) * p)
