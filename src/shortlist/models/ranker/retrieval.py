"""The ranker's first stage: the models that retrieve candidates, and the statistics behind its features."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.events import encode
from shortlist.models.factorisation.als import Als
from shortlist.models.fitting import fits_on_buckets
from shortlist.models.kernels.max_inner_product import MaxInnerProduct
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.neighbours.ease import Ease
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
from shortlist.models.ranker.plan import Plan
from shortlist.models.ranker.signals import NO_SIGNALS, SavedPlan, SignalPlan, is_of_type, item_signals
from shortlist.models.recency import Clock, as_moments

_SAVED_AS = {"item_features": "facts"}


@dataclass(frozen=True)
class Retrieval:
    """The fitted first stage."""

    als: Als
    """Without its users' factors, which are solved for each batch."""
    other_factors: dict[str, Als]
    """Without regard to time, and at other ranks. Their errors differ from those of `als`."""
    links: dict[str, csr_array]
    """Item-to-item matrices."""
    item_features: dict[str, np.ndarray]
    peers: csr_array | None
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
    signals: SavedPlan = NO_SIGNALS

    @classmethod
    def fit(
        cls,
        data: Dataset,
        sample: Dataset,
        described: dict[str, csr_array],
        plan: Plan,
        seed: int,
        earlier: tuple[Retrieval, pa.Array] | None = None,
        links: dict[str, csr_array] | None = None,
    ) -> Self:
        """Factors, the random walk and popularity come from all the data, and the rest from the sample.

        The factors start from those of an `earlier` stage. `links` are taken as they are, if they are given.
        """
        whole = sample if sample.n_users == data.n_users else data
        factors = {name: Als(config) for name, config in plan.factorisations.items()}
        for number, (name, model) in enumerate(factors.items()):
            if earlier:
                model.warm_start(earlier[0].other_factors.get(name, earlier[0].als), earlier[1])
            factors[name] = _item_side(model, whole, seed + number)
        described = {name: matrix for name, matrix in described.items() if name not in plan.left_out}
        links = links or _fit_links(whole, sample, plan, seed) | described
        of_items = item_features(sample, whole.popularity)
        of_items |= {f"{name} pull": score_per_user(whole, links[name]) for name in ("ease", "walk") if name in links}
        als, rarity = factors.pop("als"), audiences.rarity(sample)
        peers = None if "peers" in plan.left_out else sample.counts
        stage = cls(als, factors, links, of_items, peers, rarity, categories(data.catalogue))
        stage = stage._with_times(sample, plan.left_out)._with_traits(whole, sample)
        of_signals = item_signals(sample, SignalPlan(*plan.signals), stage.clock)
        return replace(stage, signals=plan.signals, item_features=stage.item_features | of_signals)

    def _with_times(self, data: Dataset, left_out: tuple[str, ...]) -> Self:
        if data.time is None:
            return self
        clock, starts = Clock.of(data.time), period_starts(data.time)
        ages, first_ages = (clock.ages(as_moments(time)) for time in (data.time, first_times(data)))
        spans = {"new recent": (first_ages, 0.04), "new season": (first_ages, 0.15), "season": (ages, 0.15)}
        recent = {}
        if "audience" not in left_out:
            tastes = audiences.tastes(self.als.solve_users(data))
            recent = {name: audiences.recent_audience(data, tastes, *span) for name, span in spans.items()}
        return replace(
            self,
            item_features=self.item_features | time_features(data, ages, first_ages),
            clock=clock,
            period_starts=starts,
            episodes=None if "episodes" in left_out else Episodes.of(data, self.rarity),
            calendar=calendar(data, starts),
            audiences=recent,
        )

    def _with_traits(self, data: Dataset, sample: Dataset) -> Self:
        """Stored data gets none, since every user's would have to be kept here."""
        if data.events is None or data.events.traits is None or sample.events is None or sample.events.traits is None:
            return self
        common = audiences.common_traits(data.events.traits)
        leanings = audiences.trait_leanings(sample, sample.events.traits[:, common])
        return replace(self, traits=data.events.traits[:, common], traits_of=data.user_ids, leanings=leanings)

    def traits_for(self, user_ids: pa.Array) -> np.ndarray:
        """A dense row for each user. One who was not in the training data has no traits."""
        assert self.traits is not None
        rows = encode(user_ids, self.traits_of)
        return self.traits[rows].toarray() * (rows >= 0)[:, None]

    def with_signals(self, plan: SignalPlan) -> Self:
        """The stage that a plan with fewer types of signal would give."""
        noisy = {name for name in self.item_features for event_type in plan.noise if is_of_type(name, event_type)}
        kept = {name: values for name, values in self.item_features.items() if name not in noisy}
        return replace(self, signals=plan, item_features=kept)

    def without(self, parts: tuple[str, ...]) -> Self:
        """The stage that a plan which leaves out these parts would give."""
        pulls = {f"{part} pull" for part in parts}
        return replace(
            self,
            links={name: matrix for name, matrix in self.links.items() if name not in parts},
            item_features={name: own for name, own in self.item_features.items() if name not in pulls},
            peers=None if "peers" in parts else self.peers,
            episodes=None if "episodes" in parts else self.episodes,
            audiences={} if "audience" in parts else self.audiences,
        )

    def state(self) -> dict[str, Any]:
        """The fields as they are saved."""
        return {_SAVED_AS.get(each.name, each.name): getattr(self, each.name) for each in fields(self)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        state = {"signals": NO_SIGNALS} | state  # format 1 had none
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


def _fit_links(whole: Dataset, sample: Dataset, plan: Plan, seed: int) -> dict[str, csr_array]:
    members: dict[str, FromHistory[Any]] = {
        "ease": Ease(plan.ease),
        "walk": Rp3Beta(Rp3BetaConfig(neighbours=plan.neighbours)),
    }
    if whole.time is not None:
        members["next"] = Transitions(TransitionsConfig(neighbours=plan.neighbours))
        members["around"] = Transitions(TransitionsConfig(neighbours=plan.neighbours, direction="around", window=10))
    members = {name: member for name, member in members.items() if name not in plan.left_out}
    for member in members.values():
        member.fit(whole if fits_on_buckets(member) else sample, seed)
    return {name: member.links for name, member in members.items()}


def _item_side(model: Als, data: Dataset, seed: int) -> Als:
    """Fit the model, and keep only what it has learnt about the items."""
    model.fit(data, seed)
    if model.user_shards:
        model.user_shards.drop()
    return model.with_users(model.item_factors[:0])
