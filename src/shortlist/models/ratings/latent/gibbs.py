"""The Gibbs sampler behind `bpmf`, one side of the ratings at a time.

A row's vector is Gaussian around what is expected of it: a regression on its number of ratings, plus its implicit
feedback. The regression, the links and both covariances are drawn too, so nothing is left to tune.
"""

import math

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.sparse import csr_array

from shortlist.models.kernels.least_squares import Regressions, solve_rows
from shortlist.models.kernels.simd import aligned_zeros, padded
from shortlist.models.kernels.sparse.entries import row_counts, row_sums, with_values
from shortlist.models.kernels.threads import even_blocks, run_blocks
from shortlist.models.ratings.latent.implicit_feedback import feedback, update_links
from shortlist.models.ratings.products import errors

_STEPS = 4
_FIRST_VARIANCE = 0.12
"""The share of the ratings' variance that the first vectors explain. From far less, the chain takes long to grow."""
_NOISE_PRIOR_RATINGS = 10
_LARGEST_VARIANCE = 2.0
"""Along any axis. The ratings are standardised, so all that they vary by is 1."""


class Side:
    """The users or the items. With biases, a vector's last entry is the row's bias."""

    def __init__(
        self, ratings: csr_array, rank: int, *, biases: bool, implicit: bool, random: np.random.Generator
    ) -> None:
        self.ratings, self.biases, self.random = ratings, biases, random
        self.counts, self.width = row_counts(ratings), rank + biases
        self.active, self.traits = self.counts > 0, traits(ratings)
        self.by_column = feedback(ratings).T.tocsr() if implicit else None
        self.covariance = np.eye(self.width) * (_FIRST_VARIANCE / rank) ** 0.5
        self.vectors = normal(random, len(self.counts), self.width) * np.float32(self.covariance[0, 0] ** 0.5)
        self.expected = np.zeros_like(self.vectors)
        self.slopes = np.zeros((self.traits.shape[1], self.width), np.float32)
        self.links = np.zeros((ratings.shape[1], self.width), np.float32)

    def draw_prior(self) -> None:
        """Draw the covariance, and what is expected of each row, given the vectors."""
        gaps = self.vectors - self.expected
        known_gaps, known_traits = gaps[self.active], self.traits[self.active]
        self.covariance = _bounded(draw_covariance(known_gaps, self.random))
        doubt = np.linalg.inv(known_traits.T.astype(float) @ known_traits + np.eye(len(self.slopes)))
        noise = np.linalg.cholesky(doubt) @ normal(self.random, *self.slopes.shape)
        change = doubt @ (known_traits.T @ known_gaps - self.slopes) + noise @ np.linalg.cholesky(self.covariance).T
        self.slopes += change
        gaps -= self.traits @ change.astype(np.float32)
        if self.by_column is not None:
            gaps = self._draw_links(self.by_column, gaps)
        self.expected = self.vectors - gaps

    def draw_vectors(self, other: Side, precisions: np.ndarray) -> None:
        """Solve with noise added to the prior and to the ratings, which gives a draw (Papandreou and Yuille 2010).

        A few steps of conjugate gradient then stand in for a Cholesky factorisation per row.
        """
        targets, fixed = regression(self.ratings, other.vectors, biases=self.biases)
        axes = whitening(self.covariance, fixed, other.counts)
        start = self.expected + normal(self.random, *self.vectors.shape) @ axes.T
        targets = with_values(targets, targets.data + normal(self.random, targets.nnz) / np.sqrt(precisions))
        self.vectors = likeliest(targets, precisions, fixed, start, axes, _STEPS)

    def draw_precisions(self, other: Side, before: np.ndarray) -> np.ndarray:
        """One over each row's noise variance, from a Gamma prior centred on the rows' last values."""
        targets, fixed = regression(self.ratings, other.vectors, biases=self.biases)
        squares = row_sums(targets, errors(targets, padded(self.vectors), padded(fixed)) ** 2)
        prior = _NOISE_PRIOR_RATINGS * max(1 / before[self.active].mean(), 1e-3)
        return (2 * self.random.gamma((_NOISE_PRIOR_RATINGS + self.counts) / 2) / (prior + squares)).astype(np.float32)

    def _draw_links(self, by_column: csr_array, gaps: np.ndarray) -> np.ndarray:
        """On the axes where both covariances are diagonal, each entry of a link is a draw of its own."""
        used = self.links[row_counts(by_column) > 0]
        covariance = _bounded(draw_covariance(used, self.random)) if used.any() else self.covariance / 2
        variances, axes = eigh(covariance, self.covariance)
        there, back = axes.astype(np.float32), np.linalg.inv(axes).astype(np.float32)
        gaps, links = padded(gaps @ there), padded(self.links @ there)
        update_links(by_column, gaps, links, padded(1 / variances[None]), normal(self.random, *links.shape))
        self.links = links[:, : self.width] @ back
        return gaps[:, : self.width] @ back


def traits(ratings: csr_array) -> np.ndarray:
    return np.column_stack([np.ones(ratings.shape[0]), np.log1p(row_counts(ratings))]).astype(np.float32)


def regression(ratings: csr_array, other: np.ndarray, *, biases: bool) -> tuple[csr_array, np.ndarray]:
    """The targets and the inputs of the regression for the rows' vectors."""
    if not biases:
        return ratings, other
    fixed = other.copy()
    fixed[:, -1] = 1
    return with_values(ratings, ratings.data - other[:, -1].copy().take(ratings.indices)), fixed


def whitening(covariance: np.ndarray, fixed: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A root of the covariance, turned so that a typical row's equations are diagonal and so quick to solve."""
    root = np.linalg.cholesky(covariance)
    _, turn = np.linalg.eigh(root.T @ ((fixed.T * counts.astype(np.float32)) @ fixed) @ root)
    return (root @ turn).astype(np.float32)


def likeliest(
    targets: csr_array, precisions: np.ndarray, fixed: np.ndarray, centres: np.ndarray, axes: np.ndarray, steps: int
) -> np.ndarray:
    """Each row's likeliest vector, under a prior at its centre with the covariance `axes @ axes.T`."""
    left = precisions * errors(targets, padded(centres), padded(fixed))
    moves = aligned_zeros(*centres.shape)
    regressions = Regressions(with_values(targets, precisions), left, np.ones(len(moves)))
    solve_rows(regressions, padded(fixed @ axes), moves, steps)
    return centres + moves[:, : len(axes)] @ axes.T


def draw_covariance(gaps: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """From the inverse Wishart posterior, by Bartlett's decomposition. The prior's scale is the identity."""
    count, width = gaps.shape
    root = np.linalg.cholesky(gaps.T @ gaps + np.eye(width))
    # Two degrees over the width keep the mean finite when there is almost no data.
    diagonal = np.sqrt(random.chisquare(count + width + 2 - np.arange(width)))
    bartlett = np.tril(random.standard_normal((width, width)), -1) + np.diag(diagonal)
    half = solve_triangular(bartlett, root.T, lower=True)
    return half.T @ half


def _bounded(covariance: np.ndarray) -> np.ndarray:
    """Along an axis that few ratings constrain, each draw can widen the next, until the chain overflows."""
    variances, axes = np.linalg.eigh(covariance)
    if variances[-1] <= _LARGEST_VARIANCE:
        return covariance
    return (axes * variances.clip(max=_LARGEST_VARIANCE)) @ axes.T


def normal(random: np.random.Generator, *shape: int) -> np.ndarray:
    """Standard normal float32 numbers, on threads. Box and Muller's way is vectorised, and NumPy's own is not."""
    size = math.prod(shape)
    out = np.empty((2, -(-size // 2)), np.float32)

    def fill(task: tuple[np.random.Generator, slice]) -> None:
        source, part = task
        for piece in even_blocks(part.stop - part.start, 2**14):  # small enough to stay in the cache
            u, v = source.random((2, piece.stop - piece.start), np.float32)
            radius, angle = np.sqrt(-2 * np.log(1 - u)), 2 * math.pi * v
            out[:, part][:, piece] = radius * np.cos(angle), radius * np.sin(angle)

    parts = even_blocks(out.shape[1], 2**18)
    run_blocks(fill, list(zip(random.spawn(len(parts)), parts, strict=True)))
    return out.ravel()[:size].reshape(shape)
