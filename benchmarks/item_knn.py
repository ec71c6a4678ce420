"""Finding each item's nearest neighbours by cosine, from a sparse matrix in memory."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from implicit.nearest_neighbours import CosineRecommender
from implicit.utils import ParameterWarning
from scipy.sparse import csr_array, csr_matrix

from benchmarks.data import Size, generate
from benchmarks.race import OURS, Entrant, Race
from shortlist.models.neighbours.item_knn import ItemKnn, ItemKnnConfig
from shortlist.models.recommender import Recommender

NEIGHBOURS, TOP = 100, 20


def races(size: Size, threads: int) -> Iterator[Race]:
    sample = generate(size)
    data = sample.unrated()
    matrix = csr_matrix(data.binary, dtype=np.float64)
    config = ItemKnnConfig(neighbours=NEIGHBOURS, shrinkage=0)  # the plain cosine, as implicit has it

    def quality(links: csr_array) -> float:
        model = ItemKnn(config)
        model.keep_similar(csr_array(links, dtype=np.float32))
        return sample.map_at(Recommender(model, data).top(np.arange(data.n_users), TOP).items)

    def with_ours() -> csr_array:
        model = ItemKnn(config)
        Recommender.fit(model, replace(data))  # a copy, so that no run gains from what an earlier one cached on it
        return model.links

    def with_implicit() -> csr_array:
        model = CosineRecommender(K=NEIGHBOURS + 1, num_threads=threads)  # it counts the item itself
        with warnings.catch_warnings(action="ignore", category=ParameterWarning):  # about its own interim matrix
            model.fit(matrix, show_progress=False)
        return model.similarity

    entrants = [Entrant(OURS, with_ours, quality), Entrant("implicit", with_implicit, quality)]
    yield Race(f"Item k-NN, {NEIGHBOURS} neighbours", f"MAP@{TOP}", entrants)
