"""Gradient-boosted trees that correct an order of candidates. LightGBM is imported late, as that takes a second."""

from typing import Any

import numpy as np

from shortlist.models.ranking.examples import Examples
from shortlist.models.threads import thread_count


def train(examples: Examples, start: np.ndarray, iterations: int, learning_rate: float, leaves: int, seed: int) -> str:
    """LambdaRank from the scores in `start`, as text."""
    import lightgbm

    settings = {
        "objective": "lambdarank",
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
    rows = lightgbm.Dataset(features, chosen, group=sizes, init_score=start, params=settings)
    text = lightgbm.train(settings, rows, iterations).model_to_string()
    return text[: text.index("\nparameters:")]  # these name the number of threads, which is no part of the model


def load(text: str) -> Any:
    import lightgbm

    return lightgbm.Booster(model_str=text)
