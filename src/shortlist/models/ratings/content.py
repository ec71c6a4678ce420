"""Content-based recommendation: the cosine between items' TF-IDF vectors."""

from copy import copy
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array, eye_array

from shortlist.models.base import SCORES_PER_BLOCK, ModelConfig, Range, RatingModel, SearchSpace
from shortlist.models.baselines.ratings import Biases, fitted_biases
from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.entries import ones, per_entry, row_sums, with_values
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.kernels.threads import even_blocks
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.contributions import largest_products
from shortlist.models.ratings.products import by_user, picked_products
from shortlist.models.ratings.tf_idf import term_counts, tf_idf

_LEAST_LIKING = 0.05


class ContentConfig(ModelConfig):
    titles: bool = True
    """Use the words of titles as well as tags and categories."""
    regularisation: float = Field(0.5, ge=1e-6, le=1e6)
    """For predicted ratings: the similarity of an imagined item that was rated just as biases predict."""


class Content(RatingModel[ContentConfig]):
    """Items whose tags, category and title are like those of the customer's own, even if nobody has chosen them."""

    name = "content"
    Config = ContentConfig
    space: ClassVar[SearchSpace] = {"titles": (True, False), "regularisation": Range(0.05, 5.0, log=True)}
    scores_cold_items = True
    reason = "Described like items in this customer's history"

    had_ratings = True
    biases: Biases

    @classmethod
    def unsuited(cls, data: Dataset) -> str | None:
        if data.catalogue is None or not tf_idf(term_counts(data.catalogue)).nnz:
            return "needs an item file in which items share tags, categories or words of their titles"
        return None

    @property
    def predicts_ratings(self) -> bool:
        return self.had_ratings

    def fit(self, data: Dataset, seed: int) -> None:
        self.vectors = tf_idf(term_counts(data.catalogue, titles=self.config.titles))
        vars(self).pop("_items_by_term", None)
        self.had_ratings = data.ratings.nnz > 0
        if self.had_ratings:
            self.biases = fitted_biases(data)
            self.spread = float(data.ratings.data.std(dtype=np.float64)) or 1.0
        self.liking = self._liking(data)

    def fold_in(self, data: Dataset) -> Self:
        model = copy(self)
        model.liking = self._liking(data)
        if self.had_ratings:
            model.biases = self.biases.fold_in(data)
        return model

    def score(self, data: Dataset, users: np.ndarray) -> np.ndarray:
        """The cosine between each item and the sum of the user's items, weighted by liking."""
        return self._cosines(self.liking[users])

    def offer(self, data: Dataset, users: np.ndarray, best: Best) -> None:
        best.offer_product(_of_length_one(self.liking[users] @ self.vectors), self._items_by_term, data.n_items)

    def explain(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return largest_products(self.liking[users] * data.binary[users], self.vectors, items)

    def similar(self, data: Dataset, items: np.ndarray) -> np.ndarray:
        return self._cosines(eye_array(data.n_items, dtype=np.float32, format="csr")[items])

    def offer_similar(self, data: Dataset, items: np.ndarray, best: Best) -> None:
        best.offer_product(_of_length_one(self.vectors[items]), self._items_by_term, data.n_items)

    def predict(self, data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The biases, plus what they leave over on the user's rated items, averaged by their cosine with this one."""
        residuals = self.biases.residuals(data.ratings)

        def average(block: np.ndarray, rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
            sums, weights = (
                picked_products(self.vectors, items[pairs], (own @ self.vectors).toarray(), rows)
                for own in (residuals[block], ones(residuals[block]))
            )
            return sums / (weights + self.config.regularisation)

        return self.biases.predict(data, users, items) + by_user(average, users, self._users_per_block)

    def _cosines(self, mixes: csr_array) -> np.ndarray:
        """The cosine between some weighted sums of items and every item; -inf where they share no term."""
        scores = np.empty(mixes.shape, np.float32)
        for part in even_blocks(len(scores), self._users_per_block):
            profiles = (mixes[part] @ self.vectors).toarray(order="F").T
            lengths = np.sqrt(np.einsum("tu,tu->u", profiles, profiles)).clip(min=1e-30)
            scores[part] = (self.vectors @ profiles / lengths).T
        scores[scores <= 0] = -np.inf
        return scores

    @cached_property
    def _items_by_term(self) -> Rows:
        return Rows.of(self.vectors.T.tocsr())

    @property
    def _users_per_block(self) -> int:
        return max(1, SCORES_PER_BLOCK // max(1, self.vectors.shape[1]))

    def _liking(self, data: Dataset) -> csr_array:
        """1 for an unrated pair or a mean rating, and almost 0 for a rating two standard deviations lower."""
        if not self.had_ratings or data.rating is None:
            return data.binary
        above = np.nan_to_num(data.rating - self.biases.mean) / self.spread
        return data.matrix((1 + above / 2).clip(min=_LEAST_LIKING))


def _of_length_one(rows: csr_array) -> csr_array:
    return with_values(rows, rows.data / per_entry(rows, np.sqrt(row_sums(rows, rows.data**2))).clip(min=1e-30))
