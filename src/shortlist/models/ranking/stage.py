"""The ranker's first stage: simpler models and facts about items, fitted to one set of data."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, eye_array

from shortlist.models.als import Als, AlsConfig
from shortlist.models.dataset import Dataset
from shortlist.models.ranking import links as described
from shortlist.models.ranking.ease import Ease, EaseConfig
from shortlist.models.ranking.facts import calendar, item_facts, period_starts
from shortlist.models.ranking.histories import FromHistory
from shortlist.models.ranking.neighbours import Rp3Beta, Rp3BetaConfig
from shortlist.models.ranking.transitions import Transitions, TransitionsConfig
from shortlist.models.ranking.trending import Clock
from shortlist.models.retail.products import Rows


@dataclass(frozen=True)
class Stage:
    als: Als
    links: dict[str, csr_array]
    """Item-to-item matrices."""
    facts: dict[str, np.ndarray]
    clock: tuple[float, float] | None = None
    period_starts: np.ndarray | None = None
    calendar: np.ndarray | None = None

    @classmethod
    def fit(cls, data: Dataset, fixed_links: dict[str, csr_array], seed: int) -> Self:
        als = Als(AlsConfig(rank=64, iterations=6))
        als.fit(data, seed)
        members: dict[str, FromHistory[Any]] = {"ease": Ease(EaseConfig()), "walk": Rp3Beta(Rp3BetaConfig())}
        if data.time is not None:
            members["next"] = Transitions(TransitionsConfig())
            members["around"] = Transitions(TransitionsConfig(direction="around"))
        for member in members.values():
            member.fit(data, seed)
        links = {name: member.similar for name, member in members.items()} | fixed_links
        if data.time is None:
            return cls(als, links, item_facts(data, Clock(0, 1)))
        clock, starts = Clock.of(data.time), period_starts(data.time)
        return cls(als, links, item_facts(data, clock), clock, starts, calendar(data, starts))

    def fold_in(self, data: Dataset) -> Self:
        return replace(self, als=self.als.fold_in(data))

    def state(self) -> dict[str, Any]:
        """What can be saved, and given back to the constructor."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def rows(self) -> dict[str, Rows]:
        return {name: Rows.of(matrix) for name, matrix in self.links.items()}

    @cached_property
    def directions(self) -> np.ndarray:
        """The items' factors at length 1."""
        factors = self.als.item_factors
        return factors / np.linalg.norm(factors, axis=1, keepdims=True).clip(min=1e-12)

    @cached_property
    def favourites(self) -> tuple[np.ndarray, np.ndarray]:
        """The items by falling popularity, of late if there are times, and their scores."""
        scores = self.facts.get("newcomers 0.04", self.facts["popularity"])
        order = np.argsort(-scores, kind="stable").astype(np.int32)
        return order, scores[order]


def fixed_links(data: Dataset) -> dict[str, csr_array]:
    """The links that no event changes, which every hold-out can therefore share."""
    links = {"own": eye_array(data.n_items, dtype=np.float32, format="csr"), "id": described.by_id(data.item_ids)}
    if data.catalogue is not None:
        links["content"] = described.by_content(data.catalogue)
    return links
