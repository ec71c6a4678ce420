"""Training biased matrix factorisation by SGD, from ratings in memory."""

from collections.abc import Iterator
from dataclasses import replace

import cornac
import numpy as np
import surprise

from benchmarks.data import Size, generate
from benchmarks.race import OURS, Entrant, Race
from benchmarks.ratings import surprise_input
from shortlist.models.dataset import Dataset
from shortlist.models.factorisation.sgd import Sgd, SgdConfig
from shortlist.models.recommender import Recommender

RANK, EPOCHS, MOST_ROWS = 64, 20, 2_000_000


def races(size: Size, threads: int) -> Iterator[Race]:
    share = min(1, MOST_ROWS / size.rows)
    sample = generate(Size(round(size.rows * share), round(size.users * share), size.items))
    train, test = sample.train, sample.test
    data = Dataset.from_events(train)
    # Cornac takes the ratings in the order given. By user is its fastest, and as accurate as shuffled.
    theirs = cornac.data.Dataset(
        train.n_users,
        train.n_items,
        {code: code for code in range(train.n_users)},
        {code: code for code in range(train.n_items)},
        (train.user.astype(np.int64), train.item.astype(np.int64), train.rating.astype(float)),
    )
    trainset, pairs = surprise_input(sample)

    def with_ours() -> Recommender:
        return Recommender.fit(Sgd(SgdConfig(rank=RANK, iterations=EPOCHS, regularisation=0.035)), replace(data))

    def with_cornac() -> cornac.models.MF:
        # With a seed it would use one thread.
        model = cornac.models.MF(k=RANK, max_iter=EPOCHS, learning_rate=0.01, lambda_reg=0.02, num_threads=threads)
        return model.fit(theirs)

    def with_surprise() -> surprise.SVD:
        model = surprise.SVD(RANK, EPOCHS, init_std_dev=0.01, lr_all=0.01, reg_all=0.02, random_state=0)
        return model.fit(trainset)

    def rmse(predictions: np.ndarray) -> float:
        return float(np.sqrt(np.mean((predictions.clip(train.rating.min(), train.rating.max()) - test.rating) ** 2)))

    def cornac_rmse(model: cornac.models.MF) -> float:
        products = np.einsum("ij,ij->i", model.u_factors[test.user], model.i_factors[test.item])
        return rmse(model.global_mean + model.u_biases[test.user] + model.i_biases[test.item] + products)

    def surprise_rmse(model: surprise.SVD) -> float:
        return rmse(np.array([model.predict(*pair).est for pair in pairs]))

    entrants = [
        Entrant(OURS, with_ours, lambda fitted: rmse(fitted.predict_codes(test.user, test.item))),
        Entrant("Cornac", with_cornac, cornac_rmse),
        Entrant("Surprise", with_surprise, surprise_rmse, "scikit-surprise"),
    ]
    yield Race(f"SGD, rank {RANK}, {EPOCHS} epochs, {len(train) / 1e6:.1f}M ratings", "RMSE", entrants)
