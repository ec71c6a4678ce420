import numpy as np
import pyarrow as pa
import pytest

from shortlist.errors import InputError
from shortlist.evaluation import Bench, TuningSettings, assess, default_split, leaderboard, make_folds
from shortlist.models import Events, ModelSpec

USERS, ITEMS, STARS, TIMES = (np.random.default_rng(top).integers(1, top, 200) for top in (30, 25, 6, 10**13))
THIN = {
    "one row": {"user_id": [1], "item_id": [1], "rating": [4]},
    "one user": {"user_id": USERS * 0, "item_id": ITEMS, "rating": STARS, "timestamp": TIMES},
    "one item": {"user_id": USERS, "item_id": ITEMS * 0, "rating": STARS, "timestamp": TIMES},
    "equal ratings": {"user_id": USERS, "item_id": ITEMS, "rating": STARS * 0 + 3, "timestamp": TIMES * 0},
    "late purchase": {"user_id": USERS, "item_id": ITEMS, "amount": np.where(TIMES.max() == TIMES, 99, -1)}
    | {"timestamp": TIMES},
}


def bench_of(columns):
    events = Events.from_arrow(pa.table(columns))
    return Bench(events, make_folds(events, default_split(events), 0))


@pytest.mark.parametrize("name", ["popular", "als", "als-explicit", "sgd", "biases", "item-based", "bpmf"])
@pytest.mark.parametrize("kind", THIN)
def test_a_model_that_suits_thin_data_is_measured_and_lists(kind, name):
    bench, spec = bench_of(THIN[kind]), ModelSpec.parse(name)
    if spec.build().refusal(bench.everything()):
        assert "rating" not in THIN[kind]
        return
    assert leaderboard([assess(spec, bench, TuningSettings())])[0]["model"] == name
    scores = bench.fit(spec.build(), bench.everything()).recommend(["a newcomer", "1"])["score"].to_numpy()
    assert len(scores) and np.isfinite(scores).all()


def test_nothing_but_refunds_is_named_as_the_cause():
    bench = bench_of({"user_id": USERS, "item_id": ITEMS, "amount": -STARS})
    with pytest.raises(InputError, match="Every amount is negative"):
        assess(ModelSpec.parse("popular"), bench, TuningSettings())
