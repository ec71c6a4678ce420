import numpy as np
import pyarrow as pa
import pytest

from shortlist.models.dataset import Dataset
from shortlist.models.events import Events
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec


@pytest.fixture(scope="session")
def dataset():
    """From columns, with `day` for the time."""

    def build(users, items, day=None, catalogue=None, repeat="never", **values):
        columns = {"user_id": [str(user) for user in users], "item_id": [str(item) for item in items], **values}
        if day is not None:
            moments = [None if each is None else int(each * 86_400_000_000) for each in day]
            columns["timestamp"] = pa.array(moments, pa.timestamp("us"))
        return Dataset.from_events(Events.from_arrow(pa.table(columns), catalogue=catalogue), repeat=repeat)

    return build


@pytest.fixture(scope="session")
def fit():
    return lambda spec, data: Recommender.fit(ModelSpec.parse(spec).build(), data)


@pytest.fixture(scope="session")
def scattered(dataset):
    """Pairs at random."""

    def build(n_users, n_items, density=0.2):
        users, items = np.nonzero(np.random.default_rng(0).random((n_users, n_items)) < density)
        return dataset(users, items)

    return build
