import numpy as np
import pyarrow as pa
import pytest

from shortlist.evaluation import TEST, TRAIN, Bench, SplitSpec, make_folds
from shortlist.models import Events
from shortlist.models.ranker import holdouts
from tests.browsing import browsing

SPLITS = ["date", "rolling:windows=2", "latest", "last:n=2", "pairs", "random", "kfold:folds=2"]


def assert_nothing_is_given_away(events, known, truth, kind):
    signals = known & ~events.is_target
    assert signals.any() and truth.any() and not (truth & ~events.is_target).any()
    if kind in ("date", "rolling"):
        assert events.time[signals].max() < events.time[truth].min()
    elif kind in ("latest", "last"):
        first = np.full(events.n_users, events.time.max() + 1)
        np.minimum.at(first, events.user[truth], events.time[truth])
        assert (events.time < first[events.user])[signals].all()
    else:
        pairs = events.user * events.n_items + events.item
        assert not np.isin(pairs[signals], pairs[truth]).any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("split", SPLITS)
def test_signals_change_no_targets_part_and_do_not_leak(split, seed):
    events, spec = Events.from_arrow(browsing(40, 30, seed)), SplitSpec.parse(split)
    for fold, alone in zip(make_folds(events, spec, seed), make_folds(events.targets(), spec, seed), strict=True):
        assert np.array_equal(fold[events.is_target], alone)
        for part in range(TRAIN + 1, TEST + 1):
            assert_nothing_is_given_away(events, fold < part, (fold == part) & events.is_target, spec.kind)


@pytest.mark.parametrize("kind", ["date", "latest", "pairs"])
def test_the_rankers_own_holdouts_do_not_leak(kind):
    events = Events.from_arrow(browsing(40, 30))
    for known, truth in holdouts.cuts(events, kind, seed=0):
        assert_nothing_is_given_away(events, known, truth, kind)


@pytest.mark.parametrize("kind", ["date", "pairs"])
def test_listed_test_pairs_take_their_signals_along(kind):
    events = Events.from_arrow(browsing(40, 30))
    test = (make_folds(events, SplitSpec.parse(kind), 0)[0] == TEST) & events.is_target
    [fold] = make_folds(events, SplitSpec.parse("predefined:file=x"), 0, events.select(test).to_arrow())
    assert np.array_equal((fold == TEST) & events.is_target, test)
    assert_nothing_is_given_away(events, fold < TEST, test, kind)


def test_the_cart_of_the_same_visit_is_held_out_and_only_purchases_are_truth():
    table = browsing(1, 5).slice(0, 5).to_pandas().assign(item_id=list("abccd"))
    table["event_type"] = ["purchase", "view", "cart", "purchase", "view"]
    table["timestamp"] = np.array([0, 10, 999, 1000, 1001], "M8[m]").astype("M8[us]")
    events = Events.from_arrow(pa.table(table))
    bench = Bench(events, folds := make_folds(events, SplitSpec.parse("last"), 0))
    assert folds[0].tolist() == [TRAIN, TRAIN, TEST, TEST, TEST]
    assert bench.test(0).truths[0].pairs.indices.tolist() == [2]
