import numpy as np
import pyarrow as pa
import pytest

from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec


@pytest.fixture(scope="session")
def visits():
    """Builds a dataset from a matrix of visit counts, customers by businesses."""

    def build(counts):
        counts = np.asarray(counts, int)
        user, item = (np.repeat(codes, counts[counts > 0]).astype(np.int32) for codes in np.nonzero(counts))
        ids = (pa.array([f"{side}{code:04}" for code in range(n)]) for side, n in zip("ub", counts.shape, strict=True))
        return Dataset.from_events(Events(*ids, user, item))

    return build


@pytest.fixture(scope="session")
def fit():
    return lambda spec, data: Recommender.fit(ModelSpec.parse(spec).build(), data)


@pytest.fixture(scope="session")
def scores(fit):
    """Every customer's score for every business, or NaN for one that they have visited."""

    def find(spec, data):
        block = fit(spec, data).model.score(data, np.arange(data.n_users))
        return np.where(data.counts.toarray() > 0, np.nan, block)

    return find
