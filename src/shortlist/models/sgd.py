"""Biased matrix factorisation by stochastic gradient descent, threaded as in Gemulla and others 2011."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.errors import InputError
from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.biased import BIAS_FEATURE, PRIOR_RATINGS, BiasedFactors
from shortlist.models.compiled import kernel
from shortlist.models.dataset import Dataset, count_codes
from shortlist.models.factors import random_factors
from shortlist.models.simd import LANES, load, padded, prefetch, splat, store, total
from shortlist.models.threads import run_blocks

_RATINGS_PER_CELL = 2**16
_LONGEST_SIDE = 32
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


class Sgd(BiasedFactors[SgdConfig]):
    """Matrix factorisation of ratings with biases, by stochastic gradient descent."""

    name = "sgd"
    Config = SgdConfig
    space: ClassVar[SearchSpace] = {
        "rank": (16, 32, 64, 128),
        "learning_rate": Range(0.005, 0.05, log=True),
        "regularisation": Range(0.01, 0.15, log=True),
    }

    def fit(self, data: Dataset, seed: int) -> None:
        config, random = self.config, np.random.default_rng(seed)
        self.learn_scale(data)
        grid = Grid.of(self.standardised(data), random)
        users = random_factors(grid.per_user > 0, config.rank, random, _FIRST_SPREAD)
        items = random_factors(grid.per_item > 0, config.rank, random, _FIRST_SPREAD)
        user_terms, item_terms = (self._terms(counts) for counts in (grid.per_user, grid.per_item))
        for done in range(config.iterations):
            rate = np.float32(config.learning_rate * (1 - done / config.iterations))
            state = (users, items, user_terms, item_terms, rate)
            for shift in random.permutation(len(grid.cells)):
                run_blocks(lambda task: descend_block(*task), [cell + state for cell in grid.diagonal(shift)])
            if not np.abs(item_terms[:, 0]).max() < _DIVERGED:
                raise InputError(
                    f"Model 'sgd' diverged in pass {done + 1}. Set a learning_rate below {config.learning_rate:g}."
                )
        biases = item_terms[:, 0] / BIAS_FEATURE
        self.keep_items(data, padded(np.column_stack([items[:, : config.rank], biases])[grid.item_rows]), config.rank)

    def ridge(self, counts: np.ndarray) -> np.ndarray:
        return self.config.regularisation * (counts + PRIOR_RATINGS)

    def _terms(self, counts: np.ndarray) -> np.ndarray:
        """For each row, its bias and the share of its penalty that one rating carries."""
        return np.column_stack([np.zeros(len(counts)), self.ridge(counts) / counts.clip(min=1)]).astype(np.float32)


Cell = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Grid:
    """Shuffled ratings in a square of cells. Those on a diagonal share no user or item, so they can run at once.

    Its size follows the data and not the number of threads, so the result does not depend on them.
    """

    cells: list[list[Cell]]
    """The users, item rows and values in each cell."""
    item_rows: np.ndarray
    """Each item's row while training. Items are shuffled so that the cells fill evenly."""
    per_user: np.ndarray
    per_item: np.ndarray

    @classmethod
    def of(cls, ratings: csr_array, random: np.random.Generator) -> Self:
        side = min(_LONGEST_SIDE, 2 ** round(np.log2(max(1, ratings.nnz / _RATINGS_PER_CELL)) / 2))
        order = random.permutation(ratings.shape[1])
        item_rows, per_item = (
            np.argsort(order).astype(np.int32),
            count_codes(ratings.indices, len(order))[order],
        )
        columns = (np.cumsum(per_item) * side // (ratings.nnz + 1))[item_rows]
        cuts = np.searchsorted(ratings.indptr, np.arange(side + 1) * ratings.nnz // side)
        seeds = random.integers(2**31, size=side)

        def deal(line: int) -> list[Cell]:
            first, indptr = cuts[line], ratings.indptr[cuts[line] : cuts[line + 1] + 1]
            *parts, ends = _deal(indptr, ratings.indices, ratings.data, first, item_rows, columns, side, seeds[line])
            return list(zip(*(np.split(part, ends[:-1]) for part in parts), strict=True))

        return cls(run_blocks(deal, range(side)), item_rows, np.diff(ratings.indptr), per_item)

    def diagonal(self, shift: int) -> list[Cell]:
        return [line[(at + shift) % len(line)] for at, line in enumerate(self.cells)]


@kernel
def _deal(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    first_user: int,
    item_rows: np.ndarray,
    columns: np.ndarray,
    side: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Sort some users' ratings into their cells, each to a random place. Also returns where the cells end."""
    starts = np.zeros(side + 1, np.int64)
    for at in range(indptr[0], indptr[-1]):
        starts[columns[indices[at]] + 1] += 1
    for column in range(side):
        starts[column + 1] += starts[column]
    ends, count = starts[:side].copy(), starts[side]
    users, items, dealt = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.float32)
    np.random.seed(seed)  # Numba keeps a generator for each thread
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            column = columns[indices[at]]
            end = ends[column]
            place = starts[column] + int(np.random.random() * (end + 1 - starts[column]))
            users[end], items[end], dealt[end] = users[place], items[place], dealt[place]
            users[place], items[place], dealt[place] = first_user + row, item_rows[indices[at]], values[at]
            ends[column] += 1
    return users, items, dealt, ends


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
