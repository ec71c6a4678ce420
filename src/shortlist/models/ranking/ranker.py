"""Two stages: simpler models propose candidates, and boosted trees put them in order."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.best import Best, as_bits
from shortlist.models.dataset import Dataset
from shortlist.models.hashing import id_hashes
from shortlist.models.ranking import holdouts, trees
from shortlist.models.ranking.candidates import candidates
from shortlist.models.ranking.features import Block
from shortlist.models.ranking.stage import Stage, fixed_links
from shortlist.models.retail.products import SparseRow
from shortlist.models.retail.sparse import SparseModel
from shortlist.models.threads import even_blocks, run_blocks

_USERS_PER_BLOCK = 128
_FEWEST_GROUPS = 50


class RankerConfig(ModelConfig):
    holdout: Literal["auto", "date", "latest", "pairs"] = "auto"
    """What it learns to predict: the next period, each user's next events, or missing pairs."""
    cuts: int = Field(3, ge=1, le=8)
    candidates: int = Field(150, ge=1, le=2000)
    iterations: int = Field(150, ge=1, le=10_000)
    learning_rate: float = Field(0.07, gt=0, le=1)
    leaves: int = Field(31, ge=2, le=1024)


class Ranker(SparseModel[RankerConfig]):
    """Takes candidates from several simpler models, and orders them with boosted trees."""

    name = "ranker"
    Config = RankerConfig
    space: ClassVar[SearchSpace] = {"learning_rate": Range(0.02, 0.2, log=True), "leaves": (7, 15, 31, 63)}

    def fit(self, data: Dataset, seed: int) -> None:
        config, shared = self.config, fixed_links(data)
        self.unchosen = as_bits(data.popularity == 0)
        parts = [part for cut in self._cuts(data, seed) for part in self._examples(*cut, shared, seed)]
        self.trees = None
        if sum(len(part.group_sizes) for part in parts) >= _FEWEST_GROUPS:
            examples = trees.Examples(*map(np.concatenate, zip(*parts, strict=True)))
            self.trees = trees.train(examples, config.iterations, config.learning_rate, config.leaves, seed)
        self.stage = Stage.fit(data, shared, seed).state()

    def _cuts(self, data: Dataset, seed: int) -> Iterator[tuple[Dataset, csr_array]]:
        events = data.events
        assert events is not None
        kind = holdouts.natural_kind(events) if self.config.holdout == "auto" else self.config.holdout
        for known, held in islice(holdouts.cuts(events, kind, seed), self.config.cuts):
            before, later = Dataset.from_events(events.select(known)), Dataset.from_events(events.select(held))
            if before.counts.nnz:
                yield before, later.binary > before.seen

    def _examples(
        self, data: Dataset, truth: csr_array, shared: dict[str, csr_array], seed: int
    ) -> list[trees.Examples]:
        users = np.flatnonzero((np.diff(truth.indptr) > 0) & (np.diff(data.counts.indptr) > 0))
        users = np.sort(users[np.argsort(id_hashes(data.user_ids, seed, "ranker")[users])[:10000]])
        stage, unchosen = Stage.fit(data, shared, seed), as_bits(data.popularity == 0)

        def describe(part: slice) -> trees.Examples:
            items, table = self._describe(stage, data, users[part], unchosen)
            chosen = truth[users[part, None], items].toarray() & (items >= 0)
            kept = (items >= 0) & chosen.any(axis=1, keepdims=True)
            return trees.Examples(table[:, kept].T, chosen[kept], kept.sum(axis=1)[kept.any(axis=1)])

        return run_blocks(describe, even_blocks(len(users), _USERS_PER_BLOCK))

    def _describe(
        self, stage: Stage, data: Dataset, users: np.ndarray, banned: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        block, width = Block(stage, data, users), min(self.config.candidates, data.n_items)
        items, points = candidates(stage, data, users, block.views, lambda: Best(data.seen, users, banned, width))
        self._names, table = block.features(items, points)
        return items, table

    def fold_in(self, data: Dataset) -> Self:
        model = copy(self)
        model._stage = self._stage.fold_in(data)
        model.stage = model._stage.state()
        return model

    def scored(self, data: Dataset, users: np.ndarray) -> Iterator[SparseRow]:
        for part in even_blocks(len(users), _USERS_PER_BLOCK):
            items, table = self._describe(self._stage, data, users[part], self.unchosen)
            scores = table[0]
            if self.trees:
                scores = self._booster.predict(table.reshape(len(table), -1).T, num_threads=1).reshape(items.shape)
            yield from (
                (row[row >= 0], values[row >= 0].astype(np.float32)) for row, values in zip(items, scores, strict=True)
            )

    @cached_property
    def _stage(self) -> Stage:
        return Stage(**self.stage)

    @cached_property
    def _booster(self) -> Any:
        assert self.trees is not None
        return trees.load(self.trees)
