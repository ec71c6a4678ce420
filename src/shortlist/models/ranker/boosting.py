"""Gradient-boosted trees that correct an order of candidates. LightGBM is imported late, as that takes a second."""

import numpy as np

from shortlist.models.kernels.threads import thread_count
from shortlist.models.ranker.examples import Examples
from shortlist.models.ranker.trees import Forests, trees_of


def train(
    examples: Examples, start: np.ndarray, iterations: int, learning_rate: float, leaves: int, seed: int
) -> Forests:
    """One forest, whose trees add to the scores in `start` to give the odds of being chosen."""
    import lightgbm

    settings = {
        "objective": "binary",
        "learning_rate": learning_rate,
        "num_leaves": leaves,
        "min_data_in_leaf": 50,
        "feature_fraction": 0.3,
        "lambda_l2": 10,
        "max_bin": 63,
        "bin_construct_sample_cnt": 30_000,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": thread_count(),
        "verbosity": -1,
    }
    features, chosen, sizes = examples
    weights = np.where(chosen, examples.targets(), 1)
    # Scores mean something only among one user's candidates, so each user's start from the overall odds.
    odds = (weights[chosen].sum() + 1) / (np.count_nonzero(~chosen) + 1)
    start = start - examples.of_group(start) / np.repeat(sizes, sizes) + np.log(odds)
    rows = lightgbm.Dataset(features, chosen, weight=weights, init_score=start, params=settings)
    return Forests.of([trees_of(lightgbm.train(settings, rows, iterations))])
