"""A fitted model that serves its users one block at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from shortlist.models import storage
from shortlist.models.base import Model
from shortlist.models.baselines.fallback import Fallback
from shortlist.models.blocks.data import DataBlocks
from shortlist.models.blocks.events import EventBlocks
from shortlist.models.blocks.model import BlockModel, learns_in_blocks
from shortlist.models.blocks.saving import joined_fields
from shortlist.models.blocks.tasks import Held
from shortlist.models.dataset import Dataset
from shortlist.models.events import followed_by_others
from shortlist.models.factorisation.base import FactorModel
from shortlist.models.kernels.threads import one_blas_thread
from shortlist.models.neighbours.similar_items import similar_items
from shortlist.models.policy import Policy
from shortlist.models.recommender import Recommender, items_to_train_on, require_learnable
from shortlist.models.rules.business_rules import Rules
from shortlist.models.rules.coded_rules import CodedRules


class Served(NamedTuple):
    """A recommender that knows a block's users, and the code that it has for the first of them."""

    recommender: Recommender
    first: int


@dataclass(frozen=True)
class RecommenderBlocks:
    """Tasks of a model that learns in blocks are given their own users. Those of any other are given everyone."""

    shared: Recommender
    """What every task is given. It answers for items and for newcomers, and may know no user."""
    data: DataBlocks
    user_factors: np.ndarray | None = None
    """The users' part of the model, when `shared` is without it."""

    @classmethod
    def of(cls, recommender: Recommender) -> Self:
        return cls(recommender, DataBlocks.of(recommender.data))

    @classmethod
    def fit(cls, model: Model[Any], data: DataBlocks, seed: int) -> Self:
        if data.is_whole or not (isinstance(model, BlockModel) and learns_in_blocks(model)):
            return cls(Recommender.fit(model, data.whole, seed), data)
        require_learnable(model, data)
        trained = items_to_train_on(model, data)
        with one_blas_thread:
            model.fit_blocks(data.of_first_items(trained), seed)
        return cls._apart(model, data, Fallback.of(data, with_ratings=model.predicts_ratings, trained=trained))

    @classmethod
    def refreshed(cls, folder: Path, policy: Policy, events: EventBlocks) -> Self:
        """A saved model for newer events, under any codes, without retraining and without its rules.

        Its own pairs are not read, so users who have left the data are gone.
        """
        model, trained = storage.load(folder, "model"), storage.load(folder, "data", "item_ids")
        data = DataBlocks.under(policy, events.recoded(followed_by_others(trained, events.frame.item_ids)))
        fallback = Fallback(**storage.load(folder, "fallback")).refreshed(data)
        if data.is_whole or not learns_in_blocks(model):
            return cls(Recommender.folded(model, data.whole, fallback), data)
        return cls._apart(model.for_blocks(data) if isinstance(model, FactorModel) else model, data, fallback)

    @classmethod
    def _apart(cls, model: Model[Any], data: DataBlocks, fallback: Fallback) -> Self:
        if not isinstance(model, FactorModel):
            return cls(Recommender(model, data.nobody, fallback), data)
        users = model.user_factors
        return cls(Recommender(model.with_users(users[:0]), data.nobody, fallback), data, users)

    @property
    def model(self) -> Model[Any]:
        return self.shared.model

    def with_rules(self, rules: Rules | None) -> Self:
        return replace(self, shared=self.shared.with_rules(rules))

    def each[R](self, work: Callable[..., R], *columns: Iterable[Any]) -> list[R]:
        """As `Blocks.each`. `work` is first given the block's `Served`."""
        blocks = self.data.blocks
        if self._knows_everyone:
            return blocks.runner.map(partial(_with_everyone, work, self._shared), blocks.spans, *columns)
        return blocks.each(partial(_with_own_users, work, self._shared), self._user_factors, *columns)

    def similar_items(self, n: int) -> pa.Table:
        if self._knows_everyone:
            return self.shared.similar_items(n)
        limits = CodedRules.of(self.shared.rules, self.data.nobody.item_ids)
        return similar_items(self.model, self.data, self.shared.fallback, limits, n)

    def save(self, folder: Path) -> None:
        """What `Recommender.save` would write. The pairs pass through this process a block at a time."""
        if self._knows_everyone:
            return self.shared.save(folder)
        return _with_users(self.shared, self.data.nobody, self.user_factors).save(folder, joined_fields(self.data))

    @property
    def _knows_everyone(self) -> bool:
        return self.shared.data.n_users == self.data.n_users

    @cached_property
    def _shared(self) -> Held[Recommender]:
        return Held(self.shared)

    @cached_property
    def _user_factors(self) -> Sequence[Held[np.ndarray | None]]:
        return [Held(None if self.user_factors is None else self.user_factors[span]) for span in self.data.blocks.spans]


def _with_users(shared: Recommender, data: Dataset, factors: np.ndarray | None) -> Recommender:
    model = shared.model
    if isinstance(model, FactorModel) and factors is not None:
        model = model.with_users(factors)
    return Recommender(model, data, shared.fallback, shared.rules)


def _with_everyone[R](work: Callable[..., R], shared: Held[Recommender], span: slice, *rest: Any) -> R:
    return work(Served(shared.get(), span.start), *rest)


def _with_own_users[R](
    work: Callable[..., R], shared: Held[Recommender], data: Dataset, factors: Held[np.ndarray | None], *rest: Any
) -> R:
    return work(Served(_with_users(shared.get(), data, factors.get()), 0), *rest)
