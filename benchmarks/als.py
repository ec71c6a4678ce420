"""Training implicit ALS, from a sparse matrix in memory."""

from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from irspack import IALSRecommender
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.data import Size, generate
from benchmarks.mllib import local_mllib
from benchmarks.plain_pyspark import ITERATIONS, RANK, TOP
from benchmarks.race import OURS, Entrant, Race
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.als import Als, AlsConfig
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec

# The best of a small search for each library at full size: confidence, regularisation and, for the peers, the fewest
# steps of conjugate gradient that keep their quality (both default to 3).
SETTINGS = {OURS: (0.2, 1.6), "implicit": (2.0, 100.0, 2), "irspack": (1.0, 0.002, 2)}
MODEL = "als:rank={},iterations={},alpha={},regularisation={}".format(RANK, ITERATIONS, *SETTINGS[OURS])


def races(size: Size, threads: int) -> Iterator[Race]:
    sample = generate(size)
    data = sample.unrated()
    matrix = csr_matrix(data.binary)

    def quality(users: np.ndarray, items: np.ndarray) -> float:
        return sample.map_at(lists_from(data, users, items))

    def with_implicit() -> AlternatingLeastSquares:
        alpha, regularisation, steps = SETTINGS["implicit"]
        with threadpool_limits(1, "blas"):  # as its documentation asks
            model = AlternatingLeastSquares(
                RANK, regularisation, alpha, iterations=ITERATIONS, num_threads=threads, random_state=0
            )
            model.cg_steps = steps
            model.fit(matrix, show_progress=False)
        return model

    def with_irspack() -> IALSRecommender:
        alpha0, reg, steps = SETTINGS["irspack"]
        with redirect_stdout(StringIO()):  # its progress bar
            return IALSRecommender(
                matrix, RANK, alpha0=alpha0, reg=reg, max_cg_steps=steps, train_epochs=ITERATIONS, n_threads=threads
            ).learn()

    entrants = [
        Entrant(OURS, lambda: fit_ours(data), lambda fit: quality(fit.user_factors, fit.item_factors)),
        Entrant("implicit", with_implicit, lambda fit: quality(fit.user_factors, fit.item_factors)),
        Entrant("irspack", with_irspack, lambda fit: quality(fit.get_user_embedding(), fit.get_item_embedding())),
    ]
    with local_mllib(threads) as mllib:
        entrants.append(Entrant("MLlib", lambda: mllib.fit(sample.train), lambda fit: quality(*fit), "pyspark"))
        yield Race(f"Implicit ALS, rank {RANK}, {ITERATIONS} iterations", f"MAP@{TOP}", entrants)


def fit_ours(data: Dataset) -> Als:
    model = ModelSpec.parse(MODEL).build()
    Recommender.fit(model, replace(data))  # a copy, so that no run gains from what an earlier one cached on it
    return model


def lists_from(data: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Every user's list from given factors. The model is a new one, so that sorting the items is part of the work."""
    model = Als(AlsConfig(rank=RANK))
    model.keep_factors(users, items)
    return Recommender(model, data).top(np.arange(data.n_users), TOP).items
