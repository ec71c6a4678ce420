"""Gradient-boosted trees that order candidates. LightGBM is imported late, as it takes a second."""

from typing import Any, NamedTuple

import numpy as np

from shortlist.models.threads import thread_count


class Examples(NamedTuple):
    """Candidates, grouped by user."""

    features: np.ndarray
    chosen: np.ndarray
    group_sizes: np.ndarray


def train(examples: Examples, iterations: int, learning_rate: float, leaves: int, seed: int) -> str:
    import lightgbm

    settings = {
        "objective": "lambdarank",
        "learning_rate": learning_rate,
        "num_leaves": leaves,
        "min_data_in_leaf": 50,
        "feature_fraction": 0.3,
        "lambda_l2": 10,
        "max_bin": 63,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": thread_count(),
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(examples.features, examples.chosen, group=examples.group_sizes, params=settings)
    return lightgbm.train(settings, rows, iterations).model_to_string()


def load(text: str) -> Any:
    import lightgbm

    return lightgbm.Booster(model_str=text)
