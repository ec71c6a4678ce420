"""Nonparametric PCA (Yu and others 2009): the items' whole covariance, learnt by their fast form of EM."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import SearchSpace
from shortlist.models.kernels.sparse.entries import per_entry
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.ratings.latent.gaussian import (
    Batch,
    Gaussian,
    GaussianConfig,
    cells,
    covariances,
    likelihood_slopes,
    sample,
    solved,
)
from shortlist.models.ratings.products import picked_products

_RATINGS_PER_STEP = 2**18
_LONGEST_SET = 150
_USERS_CHECKED = 2000


class NpcaConfig(GaussianConfig):
    iterations: int = Field(20, ge=1, le=10_000)
    """The most steps to take, each on about 250,000 ratings."""
    holdout: float = Field(0.1, ge=0, le=0.5)
    """The share of ratings set aside, from 2,000 users at most. Training stops when their error rises."""


class Npca(Gaussian[NpcaConfig]):
    """Learns how the ratings of every two items go together, with no limit on the rank."""

    name = "npca"
    Config = NpcaConfig
    space: ClassVar[SearchSpace] = {"iterations": (10, 20, 50), "items": (1000, 2000, 4000)}

    def learn(self, residuals: csr_array, random: np.random.Generator) -> np.ndarray:
        checked = random.permutation(residuals.shape[0])[:_USERS_CHECKED]
        places = np.full(residuals.shape[0], -1)
        places[checked] = np.arange(len(checked))
        owners = per_entry(residuals, places)
        held_out = (owners >= 0) & (random.random(residuals.nnz) < self.config.holdout)
        held_out[0] = False  # so that something is left to learn from
        kept_before = np.concatenate([[0], np.cumsum(~held_out)])[residuals.indptr].astype(residuals.indptr.dtype)
        kept = csr_array((residuals.data[~held_out], residuals.indices[~held_out], kept_before), residuals.shape)

        covariance, least = np.eye(residuals.shape[1], dtype=np.float32), np.inf
        for _ in range(self.config.iterations):
            better = improved(covariance, sample(kept, _RATINGS_PER_STEP, _LONGEST_SET, random))
            if held_out.any():
                guesses = picked_products(
                    solved(kept[checked], better), owners[held_out], better, residuals.indices[held_out]
                )
                if (error := float(np.square(guesses - residuals.data[held_out]).sum())) > least:
                    break
                least = error
            covariance = better
        return covariance


def improved(covariance: np.ndarray, batches: list[Batch]) -> np.ndarray:
    """One step of EM. A pseudo-user with no pattern keeps the result invertible."""
    size, users = len(covariance), sum(len(items) for items, _ in batches)
    found = run_blocks(lambda batch: likelihood_slopes(covariances(covariance, batch[0]), batch[1]), batches)
    slope = np.zeros_like(covariance)
    for (items, _), on_cells in zip(batches, found, strict=True):
        np.add.at(slope.ravel(), cells(items, size).ravel(), on_cells.ravel())
    change = np.vstack(run_blocks(lambda part: covariance[part] @ slope @ covariance, even_blocks(size, 256)))
    return (users * covariance + (change + change.T) / 2 + np.eye(size, dtype=np.float32)) / (users + 1)
