"""Nonlinear PMF (Lawrence and Urtasun 2009): a Gaussian process for each user, over learnt points for the items."""

from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from shortlist.models.base import Range, SearchSpace
from shortlist.models.kernels.threads import run_blocks
from shortlist.models.ratings.latent.gaussian import Batch, Gaussian, GaussianConfig, likelihood_slopes, sample

_RATINGS_PER_STEP = 2**15
_LONGEST_SET = 48
_FIRST_VARIANCES = (0.4, 0.05, 0.7)
_VARIANCE_BOUNDS = ((0.01, 0.001, 0.01), (0.4, 1, 2))
"""Unbounded, the variance of taste grows as the points shrink, which undoes the regularisation."""
_FIRST_SPREAD = 0.1


class NlpmfConfig(GaussianConfig):
    rank: int = Field(10, ge=1, le=256)
    """The number of coordinates of an item's point."""
    iterations: int = Field(40, ge=1, le=100_000)
    """The number of steps, each on about 30,000 ratings."""
    learning_rate: float = Field(0.1, gt=0, le=1)
    """The size of the first step. It falls evenly towards zero."""
    regularisation: float = Field(15, ge=0, le=1e4)
    """The L2 penalty on the points."""


class Nlpmf(Gaussian[NlpmfConfig]):
    """Nonlinear matrix factorisation: items get places on a map, and a customer rates those close together alike."""

    name = "nlpmf"
    Config = NlpmfConfig
    space: ClassVar[SearchSpace] = {"rank": (5, 10, 20), "regularisation": Range(2.0, 50.0, log=True)}

    def learn(self, residuals: csr_array, random: np.random.Generator) -> np.ndarray:
        """Maximise the likelihood with Adam, in the points and in the logarithms of the three variances."""
        config, shape = self.config, (residuals.shape[1], self.config.rank)
        state = np.concatenate([np.log(_FIRST_VARIANCES), random.normal(0, _FIRST_SPREAD, shape).ravel()])
        logs, points = state[:3], state[3:].reshape(shape)
        drift, energy = np.zeros_like(state), np.zeros_like(state)
        for step in range(1, config.iterations + 1):
            batches = sample(residuals, _RATINGS_PER_STEP, _LONGEST_SET, random)
            share = sum(items.size for items, _ in batches) / residuals.nnz
            on_logs, on_points = np.zeros(3), -share * config.regularisation * points
            found = run_blocks(partial(slopes, points.astype(np.float32), np.exp(logs).astype(np.float32)), batches)
            for (items, _), (along_logs, along_points) in zip(batches, found, strict=True):
                on_logs += along_logs
                np.add.at(on_points, items, along_points.astype(float))
            slope = np.concatenate([on_logs, on_points.ravel()])
            drift, energy = 0.9 * drift + 0.1 * slope, 0.99 * energy + 0.01 * slope**2
            rate = config.learning_rate * (1 - (step - 1) / config.iterations)
            state += rate * drift / (1 - 0.9**step) / (np.sqrt(energy / (1 - 0.99**step)) + 1e-8)
            logs.clip(*np.log(_VARIANCE_BOUNDS), out=logs)
        return covariance_of(closeness(points.astype(np.float32)), np.exp(logs).astype(np.float32))


def closeness(points: np.ndarray) -> np.ndarray:
    """The RBF kernel, exp(-distance² / 2), between all rows of each matrix."""
    halves = np.square(points).sum(axis=-1, keepdims=True) / 2
    return np.exp(points @ points.mT - halves - halves.mT)


def covariance_of(close: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The kernel's covariance, from the variances of taste, of the user's level and of the noise."""
    return variances[0] * close + variances[1] + variances[2] * np.eye(close.shape[-1], dtype=close.dtype)


def slopes(points: np.ndarray, variances: np.ndarray, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of a batch's log likelihood, in the variances' logarithms and in the point of each entry."""
    items, values = batch
    own = points[items]
    close = closeness(own)
    on_cells = likelihood_slopes(covariance_of(close, variances), values)
    on_kernel = on_cells * close
    on_logs = variances * np.array([on_kernel.sum(), on_cells.sum(), np.einsum("bii->", on_cells)]) / 2
    return on_logs, variances[0] * (on_kernel @ own - on_kernel.sum(axis=2, keepdims=True) * own)
