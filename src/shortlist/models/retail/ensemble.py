"""Combines the lists of other models."""

import re
from collections.abc import Iterator
from copy import copy
from itertools import pairwise
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, field_validator
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.fitting import require_learnable
from shortlist.models.kernels.sparse.padded import kept_entries, merge_repeats
from shortlist.models.kernels.sparse.products import SparseRow
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.base import SparseModel
from shortlist.models.registry import ModelSpec
from shortlist.models.retail.histograms import HistogramModel
from shortlist.models.rules.exclusions import as_bits

MOST_MEMBERS = 16


class EnsembleConfig(ModelConfig):
    members: str = "als+tanimoto+conditional"
    """Models joined by `+`, each with any settings after slashes: `als/rank=64/iterations=5+tanimoto`."""
    method: Literal["votes", "ranks"] = "ranks"
    """`votes` orders by how many lists have an item, and then by its places. `ranks` sums 1 / (damping + place)."""
    depth: int = Field(100, ge=1, le=2000)
    """The length of each member's list."""
    damping: float = Field(3.0, ge=0, le=10_000)
    """For `ranks`: the higher it is, the less the first places count against the later."""

    @field_validator("members")
    @classmethod
    def _names_local_models(cls, members: str) -> str:
        for spec in member_specs(members):
            if spec.model_class.needs_spark:
                raise ValueError(f"'{spec.name}' trains on Spark alone, so it cannot be a member")
        return members


def member_specs(members: str) -> list[ModelSpec]:
    written = [member.strip() for member in re.split(r"\+(?!\d)", members)]  # 1e+3 is a number
    if not all(written) or len(written) > MOST_MEMBERS:
        raise ValueError(f"it should be from 1 to {MOST_MEMBERS} models joined by +, such as als+tanimoto")
    return [ModelSpec.parse(member.replace("/", ":", 1).replace("/", ",")) for member in written]


class Ensemble(HistogramModel, SparseModel[EnsembleConfig]):
    """The items on which several models agree, by votes or by rank fusion (Cormack and others 2009)."""

    name = "ensemble"
    Config = EnsembleConfig
    reason = "Ranks highest when several models' lists are combined"
    space: ClassVar[SearchSpace] = {
        "method": ("votes", "ranks"),
        "depth": (20, 50, 100, 200),
        "damping": Range(1.0, 100.0, log=True),
    }

    def fit(self, data: Dataset, seed: int) -> None:
        self.members = [spec.build() for spec in member_specs(self.config.members)]
        stored = self.take_histograms()
        for member in self.members:
            if isinstance(member, HistogramModel):
                member.use_histograms(stored)
            require_learnable(member, data)
            member.fit(data, seed)
        self.unchosen = as_bits(data.popularity == 0)

    def fold_in(self, data: Dataset) -> Self:
        model = copy(self)
        model.members = [member.fold_in(data) for member in self.members]
        return model

    def scored(self, data: Dataset, users: np.ndarray) -> Iterator[SparseRow]:
        sums = self._fused(data, users, Best(data.seen, users, self.unchosen, 1))
        return ((sums.indices[start:stop], sums.data[start:stop]) for start, stop in pairwise(sums.indptr))

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        best.offer_sparse(self._fused(data, users, best))

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The reason of the member that puts the item highest, among those that list it and have one."""
        causes, highest = np.full(items.shape, -1, np.int32), np.full(items.shape, self.config.depth + 1)
        lists = self._lists(data, users, Best(data.seen, users, self.unchosen, 1))
        for member, listed in zip(self.members, lists, strict=True):
            matches = (items[:, :, None] == listed[:, None, :]) & (items >= 0)[:, :, None]
            rank = np.where(matches.any(axis=2), matches.argmax(axis=2) + 1, 0)
            own = member.explain(data, users, items)
            better = (own >= 0) & (rank > 0) & (rank < highest)
            causes[better], highest[better] = own[better], rank[better]
        return causes

    def _lists(self, data: Dataset, users: np.ndarray, rules: Best) -> Iterator[np.ndarray]:
        """Each member's lists, of the items that `rules` is open to."""
        for member in self.members:
            best = rules.fresh(min(self.config.depth, data.n_items))
            member.offer(data, users, best)
            yield best.lists()[0]

    def _fused(self, data: Dataset, users: np.ndarray, rules: Best) -> csr_array:
        items, depth = np.hstack(list(self._lists(data, users, rules))), min(self.config.depth, data.n_items)
        points = np.tile(self._points()[:depth].astype(np.float32), (len(users), len(self.members)))
        merge_repeats(items, points, data.n_items)
        return kept_entries(points, items, points > 0, data.n_items)

    def _points(self) -> np.ndarray:
        """What each place in a list adds to an item's score."""
        depth, places = self.config.depth, np.arange(self.config.depth)
        if self.config.method == "ranks":
            return 1 / (self.config.damping + 1 + places)
        return 1 + (depth - places) / (depth * len(self.members) + 1)  # all the places together are less than one vote
