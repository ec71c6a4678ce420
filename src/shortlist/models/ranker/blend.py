"""The pre-ranker: a nearly linear score of the features, which needs less data and time than trees."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from shortlist.models.kernels.threads import even_blocks
from shortlist.models.ranker.examples import Examples

_MOST_ROWS = 450_000
_ROWS_IN_CACHE = 1024
_PENALTY = 100.0
_STEPS = 30
_LARGEST = 1e18  # whose square is still a float32
_LIMIT = 5  # standard deviations


class Blend(NamedTuple):
    """A piecewise linear model. Each feature is squashed, standardised, and has one slope on each side of its mean."""

    scale: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        """Maximise the likelihood of each user's choices under a softmax over their candidates."""
        examples = examples.first(_MOST_ROWS)
        features = examples.features
        sample = np.nan_to_num(features[:: 1 + len(features) // 20_000])
        typical, mean_size = np.median(np.abs(sample), axis=0), np.abs(sample).mean(axis=0)
        scale = 2 / np.where(typical > 0, typical, mean_size).clip(min=1e-12)
        squashed = _squash(sample * scale)
        blend = cls(scale, squashed.mean(axis=0), squashed.std(axis=0).clip(min=1e-3), np.empty(0))
        return blend._replace(weights=_likeliest(blend._terms(features), examples))

    def newton_step(self, examples: Examples) -> tuple[np.ndarray, np.ndarray, float]:
        """The weights after one step, the loss's Hessian, and the log likelihood that the blend gains over chance."""
        examples = examples.first(_MOST_ROWS)
        terms, targets, sizes = self._terms(examples.features), examples.targets(), examples.group_sizes
        log_chances = _log_chances(terms @ self.weights, examples)
        expected, starts = np.exp(log_chances) * examples.of_group(targets), np.cumsum(sizes) - sizes
        weighted = terms * expected[:, None]
        means = np.add.reduceat(weighted, starts) / np.sqrt(np.add.reduceat(targets, starts))[:, None]
        hessian = (weighted.T @ terms).astype(np.float64) - means.T @ means + 2 * _PENALTY * np.eye(terms.shape[1])
        slope = (expected - targets) @ terms + 2 * _PENALTY * self.weights
        gain = targets @ (log_chances + np.log(np.repeat(sizes, sizes)))
        return self.weights - np.linalg.solve(hessian, slope), hessian, float(gain)

    def _terms(self, features: np.ndarray) -> np.ndarray:
        terms = self._standardised(features)
        return np.hstack([terms, np.abs(terms)])

    def score(self, features: np.ndarray) -> np.ndarray:
        """A score for each row of features."""
        scores, (slopes, bends) = np.empty(len(features), np.float32), np.split(self.weights, 2)
        for part in even_blocks(len(features), _ROWS_IN_CACHE):
            terms = self._standardised(features[part])
            scores[part] = terms @ slopes + np.abs(terms, out=terms) @ bends
        return scores

    def _standardised(self, features: np.ndarray) -> np.ndarray:
        terms = features * self.scale
        terms[np.isnan(terms)] = 0
        _squash(terms)
        terms -= self.mean
        terms /= self.spread
        return terms.clip(-_LIMIT, _LIMIT, out=terms)


def _squash(values: np.ndarray) -> np.ndarray:
    """`np.arcsinh` in place. Unlike these steps, NumPy's own is vectorised only where there is AVX-512."""
    sizes = np.abs(values).clip(max=_LARGEST)
    roots = sizes * sizes
    roots += 1
    sizes += np.sqrt(roots, out=roots)
    return np.copysign(np.log(sizes, out=sizes), values, out=values)


def _log_chances(scores: np.ndarray, examples: Examples) -> np.ndarray:
    """The logarithm of the softmax over each user's candidates."""
    scores -= examples.of_group(scores, np.maximum)
    return scores - np.log(examples.of_group(np.exp(scores)))


def _likeliest(terms: np.ndarray, examples: Examples) -> np.ndarray:
    targets = examples.targets()
    totals = examples.of_group(targets)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_chances = _log_chances(terms @ weights.astype(np.float32), examples)
        slope = (np.exp(log_chances) * totals - targets) @ terms
        return _PENALTY * weights @ weights - targets.astype(np.float64) @ log_chances, slope + 2 * _PENALTY * weights

    found = minimize(loss, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    return found.x.astype(np.float32)
