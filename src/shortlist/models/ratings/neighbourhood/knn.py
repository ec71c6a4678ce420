"""Ratings predicted from those of similar users, or of similar items (Resnick 1994, Breese 1998, Sarwar 2001)."""

from abc import abstractmethod
from copy import copy
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, vstack

from shortlist.models.base import ModelConfig, Range, RatingModel, SearchSpace
from shortlist.models.baselines.ratings import (
    Additive,
    GlobalMean,
    ItemMean,
    MeanConfig,
    UserMean,
    fitted_biases,
    midpoint,
)
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.entries import per_entry, row_counts, with_values
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.kernels.threads import balanced_blocks, even_blocks, run_blocks
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.contributions import largest_links
from shortlist.models.ratings.limits import meetings, too_slow
from shortlist.models.ratings.neighbourhood.similarity import Measure, Similarity, Vectors

_ENTRIES_PER_BLOCK = 2**13
_USERS_AT_ONCE = 128


class NeighboursConfig(ModelConfig):
    neighbours: int = Field(50, ge=1, le=5000)
    """How many of the most similar are averaged."""
    similarity: Measure = "pearson"
    """`pearson`, `cosine`, or one over one plus the mean squared (`msd`) or absolute (`mad`) difference."""
    centre: Literal["baseline", "mean", "none"] = "baseline"
    """What a rating is counted from: the `biases` model's prediction, the neighbour's own mean, or nothing."""
    default_voting: bool = False
    """Fill in what only one of two has rated: with the baseline if that is the centre, else the middle of the scale."""
    inverse_frequency: bool = False
    """Let a shared rating count for less, the more of the others have one in the same place."""
    shrinkage: float = Field(25, ge=0, le=1e6)
    """A similarity that rests on n shared ratings is multiplied by n / (n + shrinkage)."""
    regularisation: float = Field(0.05, ge=0, le=1e6)
    """The similarity of an imagined neighbour who votes for the centre."""


class Neighbours(RatingModel[NeighboursConfig]):
    """A centre, plus the mean of the neighbours' distances from their own centres, weighted by similarity.

    A prediction asks the nearest of those who have a rating to offer. A list asks one fixed set of the nearest for
    all items, which costs a sparse product and not a search for each item.
    """

    Config = NeighboursConfig
    space: ClassVar[SearchSpace] = {
        "neighbours": Range(10, 300, log=True),
        "similarity": ("pearson", "cosine", "msd", "mad"),
        "inverse_frequency": (False, True),
        "shrinkage": (0, 25, 100),
        "regularisation": Range(0.01, 3.0, log=True),
    }
    own_mean: ClassVar[type[UserMean] | type[ItemMean]]
    centre: Additive[Any]

    @abstractmethod
    def as_rows(self, by_user: csr_array) -> csr_array:
        """The ratings with a row for each user or item that is compared."""

    @abstractmethod
    def tally(self, data: Dataset, users: np.ndarray) -> csr_array:
        """Users by items: the weighted sums of votes that are `_counted`."""

    def fit(self, data: Dataset, seed: int) -> None:
        self.ratings = data.ratings
        if self.config.centre == "baseline":
            self.centre = fitted_biases(data)
        else:
            self.centre = self.own_mean(MeanConfig()) if self.config.centre == "mean" else GlobalMean(ModelConfig())
            self.centre.fit(data, seed)
        self.trained_votes = self.votes = self.centre.residuals(data.ratings)
        for stale in ("_similarity", "_trained_rows", "_influence_rows"):
            vars(self).pop(stale, None)

    def fold_in(self, data: Dataset) -> Self:
        model = copy(self)
        model.centre = self.centre.fold_in(data)
        model.votes = model.centre.residuals(data.ratings)
        return model

    def compared(self, ratings: csr_array, votes: csr_array) -> csr_array:
        return votes if self.config.centre == "baseline" else ratings

    def ask(self, vectors: Vectors, rows: np.ndarray, columns: np.ndarray, votes: csr_array) -> np.ndarray:
        """How far from its centre the neighbours put each pair."""
        order, sums, similarity = np.argsort(rows, kind="stable"), np.empty((len(rows), 2)), self._similarity
        starts = np.concatenate([[0], np.cumsum(np.bincount(rows))])

        def vote(part: slice) -> None:
            pairs = order[starts[part.start] : starts[part.stop]]
            sums[pairs] = similarity.vote(vectors, rows[pairs], columns[pairs], votes, self.config.neighbours)

        run_blocks(vote, balanced_blocks(starts, 2**11, row_cost=0))
        return self.averaged(sums[:, 0], sums[:, 1])

    def averaged(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return sums / (weights + max(self.config.regularisation, 1e-30))

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        scored, scores = self._scored(data, users), np.full((len(users), data.n_items), -np.inf, np.float32)
        scores[per_entry(scored, np.arange(len(users))), scored.indices] = scored.data
        return scores

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        for part in even_blocks(len(users), _USERS_AT_ONCE):
            best.offer_sparse(self._scored(data, users[part]), part)

    def _scored(self, data: Dataset, users: np.ndarray) -> csr_array:
        """The scores, with none for an item that no neighbour has rated."""
        sums = self.tally(data, users)
        centres = self.centre.predict(data, per_entry(sums, users), sums.indices)
        return with_values(sums, centres + self.averaged(sums.data.real, sums.data.imag))

    @cached_property
    def _trained_rows(self) -> csr_array:
        return self.as_rows(self.compared(self.ratings, self.trained_votes))

    @cached_property
    def _similarity(self) -> Similarity:
        config = self.config
        default_vote = 0.0 if config.centre == "baseline" else midpoint(self.ratings)
        return Similarity.among(
            self._trained_rows,
            config.similarity,
            default_vote=default_vote if config.default_voting else None,
            inverse_frequency=config.inverse_frequency,
            shrinkage=config.shrinkage,
        )


class UserBased(Neighbours):
    """What the customers who rate most like this one thought of the item."""

    name = "user-based"
    reason = "Rated by customers whose ratings are like this one's"
    own_mean = UserMean

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        return super().unsuited(data) or too_slow(meetings(data.popularity), "compare all customers")

    def as_rows(self, by_user: csr_array) -> csr_array:
        return by_user

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        vectors = self._similarity.vectors(self.compared(data.ratings, self.votes))
        return self.centre.predict(data, users, items) + self.ask(vectors, users, items, self.trained_votes.T.tocsr())

    def tally(self, data: Dataset, users: np.ndarray) -> csr_array:
        # One more than asked for, since a user who was trained on is their own nearest neighbour.
        nearest = self._similarity.nearest(self.compared(data.ratings, self.votes)[users], self.config.neighbours + 1)
        heard = np.unique(nearest.indices)
        return nearest[:, heard] @ _counted(self.trained_votes[heard])


class ItemBased(Neighbours):
    """What the customer thought of the items that are rated most like this one."""

    name = "item-based"
    reason = "Rated by others much like items that this customer has rated"
    own_mean = ItemMean

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        return super().unsuited(data) or too_slow(meetings(row_counts(data.ratings)), "compare all items")

    def as_rows(self, by_user: csr_array) -> csr_array:
        return by_user.T.tocsr()

    def fit(self, data: Dataset, seed: int) -> None:
        super().fit(data, seed)
        rows, similarity, items = self._trained_rows, self._similarity, np.arange(data.n_items)
        nearest = run_blocks(
            lambda part: similarity.nearest(rows[part], self.config.neighbours, items[part]),
            balanced_blocks(rows.indptr, max(_ENTRIES_PER_BLOCK, rows.nnz // 16)),
        )
        self.influence = vstack(nearest).T.tocsr()
        """For each item, those that count it among their nearest."""

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        vectors = self._similarity.vectors(self._trained_rows)
        return self.centre.predict(data, users, items) + self.ask(vectors, items, users, self.votes)

    def tally(self, data: Dataset, users: np.ndarray) -> csr_array:
        votes = self.votes[users]
        had = np.unique(votes.indices)
        return _counted(votes[:, had]) @ self.influence[had]

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The rated item that adds most to the score. An item that is listed for its own mean has none."""
        return largest_links(self.votes[users] * data.binary[users], self._influence_rows, items)

    @cached_property
    def _influence_rows(self) -> Rows:
        return Rows.of(self.influence)


def _counted(votes: csr_array) -> csr_array:
    """Values with an imaginary part of 1, so that one product sums both the votes and their weights."""
    return csr_array((votes.data + np.complex64(1j), votes.indices, votes.indptr), votes.shape)
