"""Models whose score is the dot product of a user's vector and an item's."""

from abc import abstractmethod
from copy import copy
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from shortlist.models.base import Model, ModelConfig
from shortlist.models.buckets import Buckets
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.contributions import Contributions
from shortlist.models.kernels.max_inner_product import MaxInnerProduct
from shortlist.models.kernels.threads import even_blocks, one_blas_thread, run_blocks
from shortlist.models.kernels.top_k import Best

MOST_ITEMS_TO_COMPARE = 100_000  # the work is quadratic, and that of counting common customers is not


class FactorModel[ConfigT: ModelConfig](Model[ConfigT]):
    """Scoring and fold-in for a model whose `fit` ends with `keep_factors`."""

    user_factors: np.ndarray
    item_factors: np.ndarray
    negligible: ClassVar[float] = 0.0
    """A user who can score no higher than this has taught the model nothing, and is left to the fallback."""
    _user_shards: Buckets[np.ndarray] | None = None

    @abstractmethod
    def solve_users(self, data: Dataset) -> np.ndarray:
        """The best factors for the users of `data`, given the items'."""

    def keep_factors(self, users: np.ndarray, items: np.ndarray) -> None:
        self.user_factors, self.item_factors = (np.ascontiguousarray(side, np.float32) for side in (users, items))
        for derived in ("_longest_first", "_directions", "_contributions", "_principal_items"):
            vars(self).pop(derived, None)

    def keep_shards(self, data: Dataset, users: Buckets[np.ndarray], items: np.ndarray) -> None:
        """As `keep_factors`, with the users' factors by bucket of `data`. They stay in shards if it is stored."""
        self.keep_factors(items[:0], items)
        self._keep_users(data, users)

    @property
    def user_shards(self) -> Buckets[np.ndarray] | None:
        """The users' factors, if the model was fitted to stored data. `user_factors` then has no rows."""
        return self._user_shards

    def fold_in(self, data: Dataset) -> Self:
        if data.stored is None:
            _ = self._longest_first  # built here, it serves every copy
        model = copy(self)
        model._keep_users(data, self.solve_buckets(data))
        return model

    def solve_buckets(self, data: Dataset) -> Buckets[np.ndarray]:
        """`solve_users` for each bucket."""
        model = self if data.stored is None else self.with_users(self.item_factors[:0])  # tasks get no former users
        return data.buckets.map(partial(_solve_users, model)).cache()

    def with_users(self, factors: np.ndarray) -> Self:
        model = copy(self)
        model.user_factors, model._user_shards = np.ascontiguousarray(factors, np.float32), None
        return model

    def _keep_users(self, data: Dataset, users: Buckets[np.ndarray]) -> None:
        here, self._user_shards = (users[0], None) if data.stored is None else (self.item_factors[:0], users)
        self.user_factors = np.ascontiguousarray(here, np.float32)

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        scores = self.user_factors[users] @ self.item_factors.T
        scores[np.isnan(self._longest_first.reach(self.user_factors[users], self.negligible))] = -np.inf
        return scores

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        self._longest_first.offer(self.user_factors[users], best, self.negligible)

    def similar(self, data: Dataset, items: np.ndarray) -> np.ndarray | None:
        """The cosine of the factors. Those of a model of ratings say who would like an item, not what it is like."""
        return None if self.predicts_ratings else self._directions[items] @ self._directions.T

    def offer_similar(self, data: Dataset, items: np.ndarray, best: Best) -> None:
        learnt = [others for others, _, longest in self._longest_first.tiles if longest > 0]
        if not self.predicts_ratings and sum(map(len, learnt)) <= MOST_ITEMS_TO_COMPARE:
            rows, directions = np.arange(len(items)), self._directions[items]
            for others in learnt:
                best.offer(directions @ self._directions[others].T, rows, others)

    @cached_property
    def _directions(self) -> np.ndarray:
        lengths = np.linalg.norm(self.item_factors, axis=1, keepdims=True)
        return np.asarray(self.item_factors / np.where(lengths > 0, lengths, np.float32(1)))

    @cached_property
    def _contributions(self) -> Contributions:
        return Contributions(self.item_factors)

    def products(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The score of each pair."""

        def multiply(part: slice) -> np.ndarray:
            return np.einsum("ij,ij->i", self.user_factors[users[part]], self.item_factors[items[part]])

        return np.concatenate([np.empty(0, np.float32), *run_blocks(multiply, even_blocks(len(users), 4096))])

    @cached_property
    def _longest_first(self) -> MaxInnerProduct:
        return MaxInnerProduct(self.item_factors)


def _solve_users(model: FactorModel[Any], data: Dataset) -> np.ndarray:
    with one_blas_thread:
        return model.solve_users(data)
