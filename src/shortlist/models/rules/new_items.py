"""Scores for new items that a model knows too little about."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from shortlist.models.dataset import Dataset
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.kernels.top_k import Best
from shortlist.models.ratings.tf_idf import term_counts, tf_idf


@dataclass(frozen=True)
class NewItemScores:
    """How like a history each new item is, by the TF-IDF vectors of titles, tags and categories."""

    histories: csr_array
    vectors: csr_array
    new_by_term: Rows

    @classmethod
    def of(cls, data: Dataset, new: np.ndarray) -> Self:
        assert data.catalogue is not None
        vectors = tf_idf(term_counts(data.catalogue)).astype(np.float32)
        new_vectors = diags_array(new.astype(np.float32)) @ vectors
        return cls(data.without_dislikes().binary, vectors, Rows.of(new_vectors.T.tocsr()))

    def offer(self, users: np.ndarray, best: Best) -> None:
        best.offer_product(self.histories[users] @ self.vectors, self.new_by_term, self.vectors.shape[0])
