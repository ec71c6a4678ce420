"""Fitting a rating model and predicting held-out pairs by id, for each model that Surprise also has."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import surprise

from benchmarks.data import Sample, Size, generate
from benchmarks.race import OURS, Entrant, Race
from shortlist.models.dataset import Dataset
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec

SIZE = Size(150_000, 2_500, 2_000)
"""Whatever size is asked for. Surprise's SVD++ would take hours on the full one, and its k-NN tables over 100 GB."""

_PLAIN = "neighbours=40,similarity=msd,shrinkage=0,regularisation=0"
_BY_ITEM = {"name": "pearson_baseline", "user_based": False}

# The neighbour models get the same number of neighbours and kind of similarity. All else is each library's default.
MATCHES: dict[str, tuple[str, Callable[[], surprise.AlgoBase]]] = {
    "Random": ("random:normal=true", surprise.NormalPredictor),
    "Biases": ("biases", partial(surprise.BaselineOnly, verbose=False)),
    "k-NN": (f"user-based:centre=none,{_PLAIN}", partial(surprise.KNNBasic, verbose=False)),
    "Centred k-NN": (f"user-based:centre=mean,{_PLAIN}", partial(surprise.KNNWithMeans, verbose=False)),
    "Baseline k-NN": ("item-based:neighbours=40", partial(surprise.KNNBaseline, sim_options=_BY_ITEM, verbose=False)),
    "Slope One": ("slope-one", surprise.SlopeOne),
    "SVD": ("svd", partial(surprise.SVD, random_state=0)),
    "SVD++": ("svd++", partial(surprise.SVDpp, cache_ratings=True, random_state=0)),
    "NMF": ("nmf", partial(surprise.NMF, random_state=0)),
}


def surprise_input(sample: Sample) -> tuple[surprise.Trainset, list[tuple[str, str]]]:
    """The training ratings, and the ids of the held-out pairs."""
    train, test = sample.train, sample.test
    reader = surprise.Reader(rating_scale=(float(train.rating.min()), float(train.rating.max())))
    frame = train.to_arrow().select(["user_id", "item_id", "rating"]).to_pandas()
    users, items = test.user_ids.take(test.user).to_pylist(), test.item_ids.take(test.item).to_pylist()
    return surprise.Dataset.load_from_df(frame, reader).build_full_trainset(), list(zip(users, items, strict=True))


def races(size: Size, threads: int) -> Iterator[Race]:
    sample = generate(SIZE)
    train, test = sample.train, sample.test
    data, users, items = Dataset.from_events(train), test.user_ids.take(test.user), test.item_ids.take(test.item)
    theirs, pairs = surprise_input(sample)

    def with_ours(spec: ModelSpec) -> np.ndarray:
        return Recommender.fit(spec.build(), replace(data)).predict(users, items)

    def with_surprise(build: Callable[[], surprise.AlgoBase]) -> list[float]:
        np.random.seed(0)  # its random predictor takes no seed
        model = build().fit(theirs)
        return [model.predict(user, item).est for user, item in pairs]

    def rmse(predictions: np.ndarray | list[float]) -> float:
        return float(np.sqrt(np.mean((np.asarray(predictions) - test.rating) ** 2)))

    for work, (spec, build) in MATCHES.items():
        entrants = [
            Entrant(OURS, partial(with_ours, ModelSpec.parse(spec)), rmse),
            Entrant("Surprise", partial(with_surprise, build), rmse, "scikit-surprise"),
        ]
        yield Race(f"{work}, {len(train) / 1e3:.0f}k ratings", "RMSE", entrants)
