"""The ranker's first stage: the models that retrieve candidates, and the statistics behind its features."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from shortlist.models.dataset import Dataset
from shortlist.models.events import encode
from shortlist.models.factorisation.als import Als, AlsConfig
from shortlist.models.kernels.max_inner_product import MaxInnerProduct
from shortlist.models.kernels.sparse.entries import row_counts
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.neighbours.ease import Ease, EaseConfig
from shortlist.models.neighbours.history_weights import FromHistory
from shortlist.models.neighbours.item_knn import Rp3Beta, Rp3BetaConfig
from shortlist.models.neighbours.transitions import Transitions, TransitionsConfig
from shortlist.models.ranker.features import audiences
from shortlist.models.ranker.features.descriptions import categories
from shortlist.models.ranker.features.episodes import Episodes
from shortlist.models.ranker.features.items import (
    calendar,
    first_times,
    item_features,
    period_starts,
    score_per_user,
    time_features,
)
from shortlist.models.recency import Clock, as_moments

_MANY_PAIRS = 2_000_000
_MANY_ITEMS, _VERY_MANY_ITEMS = 30_000, 150_000
_INVERSION_STEPS_PER_PAIR = 500_000
_SAVED_AS = {"item_features": "facts"}
_OTHER_FACTORS = {
    "broad": AlsConfig(rank=16, iterations=5, alpha=0.15, trend=0, recency=0),
    "fine": AlsConfig(rank=160, iterations=5, alpha=0.1, regularisation=1.2, trend=0, recency=0),
    "bold": AlsConfig(rank=64, iterations=5, alpha=1.5, trend=0, recency=0),
}


@dataclass(frozen=True)
class Retrieval:
    """The fitted first stage."""

    als: Als
    other_factors: dict[str, Als]
    """Without regard to time, and at other ranks. Their errors differ from those of `als`."""
    links: dict[str, csr_array]
    """Item-to-item matrices."""
    item_features: dict[str, np.ndarray]
    peers: csr_array
    """The counts of the training users, who stay the peers of anyone who is folded in."""
    rarity: np.ndarray
    category: np.ndarray | None
    clock: tuple[float, float] | None = None
    period_starts: np.ndarray | None = None
    calendar: np.ndarray | None = None
    audiences: dict[str, np.ndarray] = field(default_factory=dict)
    episodes: tuple[csr_array, csr_array, np.ndarray] | None = None
    traits: csr_array | None = None
    traits_of: pa.Array | None = None
    """The user of each row of `traits`."""
    leanings: np.ndarray | None = None

    @staticmethod
    def cost(data: Dataset) -> int:
        """The cost of one fit, counted in pairs. `ease` inverts a matrix of the users or the items, if fewer."""
        users, items = (int(np.count_nonzero(counts)) for counts in (row_counts(data.counts), data.popularity))
        return int(data.counts.nnz) + min(users, items, EaseConfig().max_items) ** 3 // _INVERSION_STEPS_PER_PAIR

    @classmethod
    def fit(cls, data: Dataset, described: dict[str, csr_array], seed: int) -> Self:
        lean = data.counts.nnz > _MANY_PAIRS  # scoring takes time in proportion to the pairs times the neighbours
        short = lean or data.n_items > _VERY_MANY_ITEMS
        als = Als(AlsConfig(rank=64 if short else 128, iterations=6))
        others = {} if short else {name: Als(config) for name, config in _OTHER_FACTORS.items()}
        for number, model in enumerate((als, *others.values())):
            model.fit(data, seed + number)
        neighbours = 100 if lean or data.n_items > _MANY_ITEMS else 200
        members: dict[str, FromHistory[Any]] = {
            "ease": Ease(EaseConfig(neighbours=200 if lean else 400)),
            "walk": Rp3Beta(Rp3BetaConfig(neighbours=neighbours)),
        }
        if data.time is not None:
            members["next"] = Transitions(TransitionsConfig(neighbours=neighbours))
            members["around"] = Transitions(TransitionsConfig(neighbours=neighbours, direction="around", window=10))
        for member in members.values():
            member.fit(data, seed)
        links = {name: member.links for name, member in members.items()} | described
        of_items = item_features(data) | {
            f"{name} pull": score_per_user(data, links[name]) for name in ("ease", "walk")
        }
        stage = cls(als, others, links, of_items, data.counts, audiences.rarity(data), categories(data.catalogue))
        return stage._with_times(data)._with_traits(data)

    def _with_times(self, data: Dataset) -> Self:
        if data.time is None:
            return self
        clock, starts = Clock.of(data.time), period_starts(data.time)
        ages, first_ages = (clock.ages(as_moments(time)) for time in (data.time, first_times(data)))
        tastes = audiences.tastes(self.als.user_factors)
        spans = {"new recent": (first_ages, 0.04), "new season": (first_ages, 0.15), "season": (ages, 0.15)}
        return replace(
            self,
            item_features=self.item_features | time_features(data, ages, first_ages),
            clock=clock,
            period_starts=starts,
            episodes=Episodes.of(data, self.rarity),
            calendar=calendar(data, starts),
            audiences={name: audiences.recent_audience(data, tastes, *span) for name, span in spans.items()},
        )

    def _with_traits(self, data: Dataset) -> Self:
        if data.events is None or data.events.traits is None:
            return self
        traits = data.events.traits[:, audiences.common_traits(data.events.traits)]
        return replace(self, traits=traits, traits_of=data.user_ids, leanings=audiences.trait_leanings(data, traits))

    def fold_in(self, data: Dataset) -> Self:
        """The same stage for the users of `data`. Known users keep their traits, and new ones have none."""
        others = {name: model.fold_in(data) for name, model in self.other_factors.items()}
        stage = replace(self, als=self.als.fold_in(data), other_factors=others)
        if self.traits is None:
            return stage
        with_blank = vstack([self.traits, csr_array((1, self.traits.shape[1]), dtype=np.float32)], format="csr")
        return replace(stage, traits=with_blank[encode(data.user_ids, self.traits_of)], traits_of=data.user_ids)

    def state(self) -> dict[str, Any]:
        """The fields as they are saved."""
        return {_SAVED_AS.get(each.name, each.name): getattr(self, each.name) for each in fields(self)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(*(state[_SAVED_AS.get(each.name, each.name)] for each in fields(cls)))

    @property
    def n_items(self) -> int:
        return len(self.rarity)

    @cached_property
    def rows(self) -> dict[str, Rows]:
        return {name: Rows.of(matrix) for name, matrix in self.links.items()}

    @cached_property
    def peers_by_item(self) -> Rows:
        return Rows.of(audiences.user_profiles(self.peers, self.rarity).T.tocsr())

    @cached_property
    def items_by_peer(self) -> Rows:
        return Rows.of(self.peers)._replace(values=np.empty(0, np.float32))

    @cached_property
    def episode_rows(self) -> tuple[Rows, Rows, np.ndarray]:
        """The episodes' contexts, sequels and ages, as kernels take them."""
        assert self.episodes is not None and self.clock is not None
        contexts, sequels, time = self.episodes
        return Rows.of(contexts), Rows.of(sequels), Clock(*self.clock).ages(as_moments(time))

    @cached_property
    def sorted_audiences(self) -> dict[str, MaxInnerProduct]:
        return {name: MaxInnerProduct(vectors) for name, vectors in self.audiences.items()}

    @cached_property
    def directions(self) -> np.ndarray:
        return audiences.unit_rows(self.als.item_factors)

    @cached_property
    def favourites(self) -> tuple[np.ndarray, np.ndarray]:
        """The items by falling popularity, of late if there are times, and their scores."""
        scores = self.item_features.get("newcomers recent", self.item_features["popularity"]).astype(np.float32)
        order = np.argsort(-scores, kind="stable").astype(np.int32)
        return order, scores[order]
