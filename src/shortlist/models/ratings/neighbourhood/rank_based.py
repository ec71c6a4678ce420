"""Collaborative filtering on each user's order of preference, after Sun, Lebanon and Kidwell 2011."""

from copy import copy
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import SCORES_PER_BLOCK, ModelConfig, Range, RatingModel, SearchSpace
from shortlist.models.baselines.ratings import fitted_biases
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.compiled import kernel
from shortlist.models.kernels.sparse.entries import per_entry, row_counts, with_values
from shortlist.models.ratings.asymmetric_loss import asymmetric_losses, highest_dislike
from shortlist.models.ratings.limits import meetings, too_slow
from shortlist.models.ratings.neighbourhood.similarity import Similarity
from shortlist.models.ratings.products import by_user

_PLACES = 64
_TYPICAL_RATINGS = 5
"""Added to each user's own, evenly from all ratings, so that a short history still spans the scale."""


class RankBasedConfig(ModelConfig):
    neighbours: int = Field(500, ge=1, le=5000)
    """How many of the users with the most similar order are averaged."""
    regularisation: float = Field(0.7, ge=1e-6, le=1e6)
    """The similarity of an imagined neighbour who votes for what the `biases` model predicts."""
    output: Literal["mean", "asymmetric"] = "mean"
    """A predicted rating is the mean of the votes, or the level with the least asymmetric loss against them."""


class RankBased(RatingModel[RankBasedConfig]):
    """Where customers with the same order of preference place the item, read off this customer's own scale."""

    name = "rank-based"
    Config = RankBasedConfig
    space: ClassVar[SearchSpace] = {
        "neighbours": Range(50, 1000, log=True),
        "regularisation": Range(0.03, 3.0, log=True),
    }

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        return super().unsuited(data) or too_slow(meetings(data.popularity), "compare all customers")

    def fit(self, data: Dataset, seed: int) -> None:
        self.biases, self.ranks = fitted_biases(data), centred_ranks(data.ratings)
        self.typical = np.quantile(data.ratings.data, (np.arange(_TYPICAL_RATINGS) + 0.5) / _TYPICAL_RATINGS)
        self.ends = (float(data.ratings.data.min()), float(data.ratings.data.max()))
        vars(self).pop("_similarity", None)

    def fold_in(self, data: Dataset) -> Self:
        model = copy(self)
        model.biases = self.biases.fold_in(data)
        return model

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        def pick(block: np.ndarray, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
            rate = self.score if self.config.output == "mean" else self._safest_levels
            return rate(data, block)[rows, items[pairs]]

        return by_user(pick, users, max(1, SCORES_PER_BLOCK // data.n_items))

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        return self._averaged(*self._ballots(data, users))

    def _safest_levels(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        """The loss grows with a wrong prediction's distance, so the least is just below or just above the middle."""
        (nearest, *votes), dislike = self._ballots(data, users), highest_dislike(self.ends[1])
        of_dislike, of_like = (
            self._averaged(nearest, *(asymmetric_losses(vote, level, *self.ends) for vote in votes))
            for level in (dislike, dislike + 1)
        )
        return np.where(of_like < of_dislike, dislike + 1, dislike)

    def _ballots(self, data: Dataset, users: np.ndarray) -> tuple[csr_array, np.ndarray, np.ndarray]:
        """The neighbours, what each place in an order votes for, and the prior's votes."""
        own = data.ratings[users]
        # One more than asked for, since a user who was trained on is their own nearest neighbour.
        nearest = self._similarity.nearest(centred_ranks(own), self.config.neighbours + 1)
        return nearest, self._scales(own), self.biases.levels(users)

    def _averaged(self, nearest: csr_array, scales: np.ndarray, scores: np.ndarray) -> np.ndarray:
        ranks = self.ranks
        lines = (nearest.indptr, nearest.indices, nearest.data, ranks.indptr, ranks.indices, ranks.data)
        _vote(*lines, scales, np.float32(self.config.regularisation), scores)
        return scores

    def _scales(self, ratings: csr_array) -> np.ndarray:
        """For each user, the rating found at each of some evenly spaced places in their order."""
        count = ratings.shape[0]
        owners = np.concatenate([per_entry(ratings, np.arange(count)), np.repeat(np.arange(count), len(self.typical))])
        values = np.concatenate([ratings.data, np.tile(self.typical, count)]).astype(np.float32)
        sizes = (row_counts(ratings) + len(self.typical))[:, None]
        places = np.cumsum(sizes, axis=0) - sizes + ((np.arange(_PLACES) + 0.5) / _PLACES * sizes).astype(int)
        return values[np.lexsort((values, owners))][places]

    @cached_property
    def _similarity(self) -> Similarity:
        """Spearman's correlation over the whole catalogue, with all that a user has not rated in the middle."""
        return Similarity.among(self.ranks, "cosine")


def centred_ranks(ratings: csr_array) -> csr_array:
    """Each rating's place among its user's, between -0.5 and 0.5. Ties share their mean place."""
    levels, level = np.unique(ratings.data, return_inverse=True)
    keys = per_entry(ratings, np.arange(ratings.shape[0])) * len(levels) + level
    _, tie, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(sizes) - (sizes - 1) / 2)[tie] - per_entry(ratings, ratings.indptr[:-1])
    return with_values(ratings, ranks / per_entry(ratings, row_counts(ratings) + 1) - 0.5)


@kernel
def _vote(
    nearest_indptr: np.ndarray,
    nearest: np.ndarray,
    similarities: np.ndarray,
    indptr: np.ndarray,
    items: np.ndarray,
    ranks: np.ndarray,
    scales: np.ndarray,
    prior: float,
    scores: np.ndarray,
) -> None:
    """Average the neighbours' votes into `scores`, which start as the prior's."""
    weights = np.empty(scores.shape[1], np.float32)
    for row in range(len(scores)):
        sums, scale = scores[row], scales[row]
        for item in range(len(sums)):
            sums[item], weights[item] = prior * sums[item], prior
        for entry in range(nearest_indptr[row], nearest_indptr[row + 1]):
            other, weight = nearest[entry], similarities[entry]
            for at in range(np.uint64(indptr[other]), np.uint64(indptr[other + 1])):
                place = np.uint32(min((ranks[at] + 0.5) * _PLACES, _PLACES - 1))
                sums[np.uint32(items[at])] += weight * scale[place]
                weights[np.uint32(items[at])] += weight
        for item in range(len(sums)):
            sums[item] /= weights[item]
