"""What retrieval and the features need to know about a batch of users."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.als import Als
from shortlist.models.kernels.sparse.entries import per_entry, with_values
from shortlist.models.neighbours.history_weights import Histories, halved
from shortlist.models.ranker.features import audiences
from shortlist.models.ranker.retrieval import Retrieval
from shortlist.models.ranker.signals import UserSignals
from shortlist.models.recency import Clock

_LATELY = 0.2  # a half-life, as a share of the median age
_CONTEMPORARY = 0.1  # likewise
_PEERS, _EPISODES = 80, 250
_FAINTEST = 2**-6  # older items hardly move a cosine, and cost as much to follow as the latest


class UserBatch:
    """A batch of users' weighted histories and nearest neighbours. No user's values depend on the others."""

    def __init__(self, stage: Retrieval, data: Dataset, users: np.ndarray) -> None:
        self.stage, self.data, self.users, self.histories = stage, data, users, Histories(data, users)

    @cached_property
    def ages(self) -> np.ndarray:
        assert self.stage.clock is not None
        return Clock(*self.stage.clock).ages(self.histories.moments)

    @cached_property
    def away(self) -> np.ndarray:
        """The age of each user's last event."""
        return -self.histories.highest(-self.ages)

    @cached_property
    def views(self) -> dict[str, csr_array]:
        """The histories, weighted in several ways."""
        histories = self.histories
        weights = {"all": histories.weights(0), "worth": histories.worth}
        if self.stage.clock is not None:
            weights |= {f"last {steps}": histories.weights(steps) for steps in (1, 4, 16)}
            weights["lately"] = halved((self.ages - histories.per_pair(self.away)) / _LATELY)
        return {name: histories.shares(values) for name, values in weights.items()}

    @cached_property
    def signals(self) -> UserSignals:
        return UserSignals(self)

    @cached_property
    def tastes(self) -> np.ndarray:
        return audiences.tastes(self.als.user_factors)

    @cached_property
    def own(self) -> Dataset:
        """The data of these users alone."""
        return self.data.of_users(self.users)

    @cached_property
    def als(self) -> Als:
        """The first stage's main factorisation, with a row for each of these users."""
        return self.stage.als.fold_in(self.own)

    @cached_property
    def peers(self) -> dict[str, csr_array]:
        """The most similar training users, weighted in several ways."""
        stage = self.stage
        assert stage.peers is not None
        own = audiences.user_profiles(self.histories.pairs, stage.rarity)
        cosines = audiences.nearest(own, stage.peers_by_item, stage.peers.shape[0], _PEERS)
        sizes = np.diff(stage.peers.indptr)[cosines.indices]
        weights = {"near": cosines.data**2, "nearest": cosines.data**4, "choosy": cosines.data**2 / np.sqrt(sizes)}
        return {name: with_values(cosines, values) for name, values in weights.items()}

    @cached_property
    def episodes(self) -> dict[str, csr_array]:
        """The episodes most like the end of each history: at any time, at about the same time, and of late."""
        contexts, _, ages = self.stage.episode_rows
        weights = self.histories.weights(8)
        own = audiences.profiles(with_values(self.histories.pairs, weights * (weights >= _FAINTEST)), self.stage.rarity)
        cosines = audiences.nearest(own, contexts, len(ages), _EPISODES)
        likeness, ages = cosines.data**2, ages[cosines.indices]
        apart = np.abs(ages - per_entry(cosines, np.nan_to_num(self.away)))
        timing = {"ever": 1, "then": 0.1 + halved(apart / _CONTEMPORARY), "now": halved(ages / _CONTEMPORARY)}
        return {name: with_values(cosines, likeness * weights) for name, weights in timing.items()}
