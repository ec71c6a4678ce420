"""The best unseen items for every user, with every library given the same factors."""

from collections.abc import Iterator

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from irspack.utils.id_mapping import retrieve_recommend_from_score
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.als import RANK, TOP, fit_ours, lists_from
from benchmarks.data import Size, generate
from benchmarks.mllib import local_mllib
from benchmarks.race import OURS, Entrant, Race
from shortlist.models.kernels.threads import even_blocks


def races(size: Size, threads: int) -> Iterator[Race]:
    sample = generate(size)
    data = sample.unrated()
    fitted = fit_ours(data)
    users, items, seen = fitted.user_factors, fitted.item_factors, csr_matrix(data.binary)
    everyone = np.arange(data.n_users)

    def with_implicit() -> np.ndarray:
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors=RANK, num_threads=threads)
            model.user_factors, model.item_factors = users, items
            return model.recommend(everyone, seen, N=TOP)[0]

    def with_irspack() -> list[list[tuple[int, float]]]:
        """Its own steps, less the mapping to ids, in blocks that keep the scores small."""
        lists = []
        with threadpool_limits(threads, "blas"):
            for block in even_blocks(data.n_users, 512):
                scores = users[block] @ items.T
                scores[seen[block].nonzero()] = -np.inf
                lists += retrieve_recommend_from_score(scores, [], TOP, threads)
        return lists

    entrants = [
        Entrant(OURS, lambda: lists_from(data, users, items), sample.map_at),
        Entrant("implicit", with_implicit, sample.map_at),
        Entrant("irspack", with_irspack, lambda lists: sample.map_at(np.array(lists)[:, :, 0].astype(np.int32))),
    ]
    with local_mllib(threads) as mllib:
        entrants.append(Entrant("MLlib, seen items left in", lambda: mllib.top(users, items), sample.map_at, "pyspark"))
        yield Race(f"Top {TOP} unseen, all users", f"MAP@{TOP}", entrants)
