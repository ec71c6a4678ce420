"""Biased matrix factorisation by stochastic gradient descent, threaded as in Gemulla and others 2011."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from shortlist.errors import InputError
from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.model import BlockModel
from shortlist.models.blocks.tasks import Held
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.base import random_factors
from shortlist.models.factorisation.biased import BIAS_FEATURE, PRIOR_RATINGS, BiasedFactors
from shortlist.models.factorisation.sgd_grid import Grid, GridLayout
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
    """How hard each rating pulls its user's and its item's vector to zero."""


class _Side(NamedTuple):
    factors: np.ndarray
    terms: np.ndarray
    """For each row, its bias and the share of its penalty that one rating carries."""


class Sgd(BlockModel[SgdConfig], BiasedFactors[SgdConfig]):
    """Matrix factorisation of ratings with biases, by stochastic gradient descent."""

    name = "sgd"
    Config = SgdConfig
    space: ClassVar[SearchSpace] = {
        "rank": (16, 32, 64, 128),
        "learning_rate": Range(0.005, 0.05, log=True),
        "regularisation": Range(0.01, 0.15, log=True),
    }

    def fit_blocks(self, data: DataBlocks, seed: int) -> None:
        """Each task has a line of user blocks. The groups of items go round the lines, once in every pass."""
        config, random, blocks = self.config, np.random.default_rng(seed), data.blocks
        self.learn_scale(data)
        lines = blocks.lines()
        layout = GridLayout.of(data.ratings.per_item, len(blocks), len(lines), random)
        grids = blocks.each(partial(self._grids, Held(layout)), random.integers(2**31, size=(len(blocks), layout.side)))
        users = [[self._start(data.ratings.per_user[blocks.spans[at]], random) for at in line] for line in lines]
        items = [self._start(data.ratings.per_item[group], random) for group in layout.groups]
        for done in range(config.iterations):
            rate = np.float32(config.learning_rate * (1 - done / config.iterations))
            for shift in random.permutation(len(lines)):
                groups = np.roll(np.arange(len(lines)), shift)
                met = [[grids[at][group] for at in line] for line, group in zip(lines, groups, strict=True)]
                work = partial(_descend, rate, random.permutation(layout.side))
                for line, result in enumerate(blocks.runner.map(work, met, users, [items[group] for group in groups])):
                    users[line], items[groups[line]], largest_bias = result
                    if not largest_bias < _DIVERGED:
                        raise InputError(
                            f"Model 'sgd' diverged in pass {done + 1}. "
                            f"Set a learning_rate below {config.learning_rate:g}."
                        )
        learnt = aligned_zeros(data.n_items, config.rank + 1)
        for group, side in zip(layout.groups, (held.get() for held in items), strict=True):
            learnt[group, : config.rank] = side.factors[:, : config.rank]
            learnt[group, config.rank] = side.terms[:, 0] / BIAS_FEATURE
        self.keep_items(data, learnt, config.rank)

    def ridge(self, counts: np.ndarray) -> np.ndarray:
        return self.config.regularisation * (counts + PRIOR_RATINGS)

    def _grids(self, layout: Held[GridLayout], data: Dataset, seeds: np.ndarray) -> list[Held[Grid]]:
        return [Held(grid) for grid in layout.get().grids(self.standardised(data), seeds)]

    def _start(self, counts: np.ndarray, random: np.random.Generator) -> Held[_Side]:
        terms = np.column_stack([np.zeros(len(counts)), self.ridge(counts) / counts.clip(min=1)]).astype(np.float32)
        return Held(_Side(random_factors(counts > 0, self.config.rank, random, _FIRST_SPREAD), terms))


def _descend(
    rate: np.float32, shifts: np.ndarray, grids: Sequence[Held[Grid]], users: Sequence[Held[_Side]], group: Held[_Side]
) -> tuple[list[Held[_Side]], Held[_Side], float]:
    """A step for each rating that some blocks of users gave a group of items. Also returns the largest item bias."""
    items, sides = group.get(), [held.get() for held in users]
    for grid, side in zip((held.get() for held in grids), sides, strict=True):
        state = (side.factors, items.factors, side.terms, items.terms, rate)
        for shift in shifts:
            run_blocks(lambda task: descend_block(*task), [cell + state for cell in grid.diagonal(shift)])
    return [Held(side) for side in sides], Held(items), float(np.abs(items.terms[:, 0]).max(initial=0))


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
        user_pull, item_pull = min(rate * user_terms[user, 1], one), min(rate * item_terms[item, 1], one)
        user_terms[user, 0] += step - user_pull * bias_share * user_terms[user, 0]
        item_terms[item, 0] += step - item_pull * bias_share * item_terms[item, 0]
        for at in range(0, width, LANES):
            p, q = load(user_factors, user, at), load(item_factors, item, at)
            store(user_factors, user, at, splat(one - user_pull) * p + splat(step) * q)
            store(item_factors, item, at, splat(one - item_pull) * q + splat(step) * p)
