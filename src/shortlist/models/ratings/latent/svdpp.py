"""SVD++ (Koren 2008), fitted by alternating least squares."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, Range, SearchSpace
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.biased import BIAS_FEATURE, PRIOR_RATINGS, BiasedFactors
from shortlist.models.factorisation.shards import random_factors
from shortlist.models.kernels.simd import aligned_zeros, padded
from shortlist.models.kernels.sparse.entries import row_counts, with_values
from shortlist.models.ratings.latent.implicit_feedback import feedback, update_links
from shortlist.models.ratings.products import errors

_STEPS = 3


class SvdPlusPlusConfig(ModelConfig):
    rank: int = Field(31, ge=1, le=2048)
    """The length of each vector, not counting the bias. One under a multiple of 16 is fastest."""
    iterations: int = Field(15, ge=1, le=10_000)
    """How many times the users, the links and the items are solved."""
    regularisation: float = Field(1, ge=1e-4, le=1e4)
    """The L2 penalty on vectors and biases. It is scaled by the root of each one's number of ratings."""
    link_regularisation: float = Field(4, ge=1e-4, le=1e4)
    """The penalty on an item's link, as a multiple of that on a user's own vector."""


class SvdPlusPlus(BiasedFactors[SvdPlusPlusConfig]):
    """Matrix factorisation with biases that also learns from which items a customer chose to rate."""

    name = "svd++"
    Config = SvdPlusPlusConfig
    space: ClassVar[SearchSpace] = {
        "rank": (15, 31, 63),
        "regularisation": Range(0.4, 3.0, log=True),
        "link_regularisation": Range(0.5, 20.0, log=True),
    }

    def fit(self, data: Dataset, seed: int) -> None:
        rank = self.config.rank
        self.learn_scale(data)
        by_user = super().standardised(data)
        by_item, chosen = by_user.T.tocsr(), feedback(by_user)
        choosers = chosen.T.tocsr()
        own, links = aligned_zeros(data.n_users, rank + 1), aligned_zeros(data.n_items, rank + 1)
        items = random_factors(row_counts(by_item) > 0, rank + 1, np.random.default_rng(seed))
        items[:, rank] = 0
        penalties = np.full((1, links.shape[1]), self.config.link_regularisation, np.float32)
        implied, no_noise = np.zeros_like(own), np.zeros_like(links)
        for _ in range(self.config.iterations):
            self.solve_side(self._unexplained(by_user, implied, items), items, own, rank, _STEPS)
            users = own + implied
            self.solve_side(by_item, users, items, rank, _STEPS)
            update_links(choosers, own, links, penalties, no_noise)
            implied = users - own
        self.links = links[:, : rank + 1].copy()
        self.keep_items(data, items, rank)

    def ridge(self, counts: np.ndarray) -> np.ndarray:
        return self.config.regularisation * np.sqrt(counts + PRIOR_RATINGS)

    def standardised(self, data: Dataset) -> csr_array:
        """The ratings less the implicit term, which leaves the users' own vectors to `solve_users`."""
        return self._unexplained(super().standardised(data), self._implied(data), self.item_factors)

    def solve_users(self, data: Dataset) -> np.ndarray:
        users, implied = super().solve_users(data), self._implied(data) * self.spread
        implied[:, -1] *= BIAS_FEATURE
        users[:, :-1] += implied
        return users

    def _implied(self, data: Dataset) -> np.ndarray:
        return feedback(data.ratings) @ self.links

    def _unexplained(self, ratings: csr_array, implied: np.ndarray, items: np.ndarray) -> csr_array:
        fixed = padded(items[:, : self.config.rank + 1])
        fixed[:, self.config.rank] = BIAS_FEATURE
        return with_values(ratings, errors(ratings, padded(implied), fixed))
