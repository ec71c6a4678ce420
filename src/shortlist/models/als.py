"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky 2008; Rendle and others 2021)."""

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import ModelConfig, Range
from shortlist.models.dataset import Dataset
from shortlist.models.factors import FactorModel
from shortlist.models.least_squares import solve_rows
from shortlist.models.simd import aligned_zeros, padded


class AlsConfig(ModelConfig):
    rank: int = Field(64, ge=1, le=2048)
    """The length of each user's and item's vector."""
    iterations: int = Field(10, ge=1, le=10_000)
    regularisation: float = Field(30.0, gt=0)
    alpha: float = Field(3.0, ge=0)


class Als(FactorModel[AlsConfig]):
    """Matrix factorisation of who chose what, by alternating least squares."""

    name = "als"
    Config = AlsConfig
    space = {"regularisation": Range(1.0, 300.0, log=True), "alpha": Range(0.5, 30.0, log=True)}

    def fit(self, data: Dataset, seed: int) -> None:
        rank = self.config.rank
        by_user = data.matrix(np.full(data.counts.nnz, self.config.alpha, np.float32))
        by_item = by_user.T.tocsr()
        users = aligned_zeros(data.n_users, rank)
        items = padded(np.random.default_rng(seed).normal(0, 0.1, (data.n_items, rank)))
        for _ in range(self.config.iterations):
            self._half(by_user, items, users, 3)
            self._half(by_item, users, items, 3)
        self.keep_factors(users[:, :rank], items[:, :rank])

    def _half(self, rows: csr_array, fixed: np.ndarray, factors: np.ndarray, steps: int) -> np.ndarray:
        rank = self.config.rank
        diagonal = np.zeros(fixed.shape[1])
        diagonal[:rank], turn = np.linalg.eigh(fixed[:, :rank].T @ fixed[:, :rank])
        fixed[:, :rank], factors[:, :rank] = fixed[:, :rank] @ turn, factors[:, :rank] @ turn
        ridge = np.full(len(factors), self.config.regularisation)
        solve_rows(rows, fixed, factors, diagonal, ridge, implicit=True, steps=steps)
        return turn

    def solve_users(self, data: Dataset) -> np.ndarray:
        users = aligned_zeros(data.n_users, self.config.rank)
        rows = data.matrix(np.full(data.counts.nnz, self.config.alpha, np.float32))
        turn = self._half(rows, padded(self.item_factors), users, 30)
        return users[:, : self.config.rank] @ turn.T
