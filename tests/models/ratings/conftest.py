import numpy as np
import pyarrow as pa
import pytest

from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec


@pytest.fixture(scope="session")
def dataset_of():
    """Builds a dataset from a table of ratings with NaN for the gaps. Codes are the table's positions."""

    def build(table, catalogue=None):
        table = np.asarray(table, float)
        users, items = (codes.astype(np.int32) for codes in np.nonzero(~np.isnan(table)))
        user_ids, item_ids = (pa.array([str(code) for code in range(count)]) for count in table.shape)
        ratings = table[users, items].astype(np.float32)
        if catalogue is not None:
            catalogue = catalogue.append_column("listed", pa.array([True] * len(catalogue)))
        return Dataset.from_events(Events(user_ids, item_ids, users, items, ratings, catalogue=catalogue))

    return build


@pytest.fixture(scope="session")
def fit():
    return lambda spec, data, seed=0: Recommender.fit(ModelSpec.parse(spec).build(), data, seed)


@pytest.fixture(scope="session")
def predict_all():
    """A model's own prediction for every cell, before the fallback and clipping."""

    def predict(fitted):
        shape = (fitted.data.n_users, fitted.data.n_items)
        return fitted.model.predict(fitted.data, *np.indices(shape).reshape(2, -1)).reshape(shape)

    return predict


@pytest.fixture(scope="session")
def table():
    """Ratings from 0 to 5 with no ties, but for a stored zero. One user and one item have none."""
    random = np.random.default_rng(0)
    table = np.where(random.random((18, 14)) < 0.55, random.uniform(0, 5, (18, 14)), np.nan)
    table[0, 0], table[7], table[:, 5] = 0, np.nan, np.nan
    return table.astype(np.float32).astype(float)


@pytest.fixture(scope="session")
def tastes():
    """Ratings with biases and two traits: a third to train on, and the rest to test on."""
    random = np.random.default_rng(1)
    truth = 3 + random.normal(0, 0.4, (300, 1)) + random.normal(0, 0.4, 90)
    truth += random.normal(0, 0.7, (300, 2)) @ random.normal(0, 0.7, (2, 90)) + random.normal(0, 0.3, truth.shape)
    seen = random.random(truth.shape) < 1 / 3
    return np.where(seen, truth, np.nan), np.where(seen, np.nan, truth)
