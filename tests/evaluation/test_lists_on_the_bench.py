"""Each list is measured for its own purpose, and sharing a fit changes no figure."""

import numpy as np
import pyarrow as pa
import pytest

from shortlist.config.rules import RulesSettings
from shortlist.evaluation import TEST, TRAIN, Bench, SplitSpec, TuningSettings, assess, make_folds
from shortlist.evaluation.assessing import assess_for_lists
from shortlist.models import ModelSpec, Rules
from shortlist.models.events import Events
from shortlist.models.rules.scope import Scope

DAY = 86_400 * 10**6
# Popularity runs a, b, c, d, and d alone is new. Ann has had a and c, and goes on to c, b and d.
EARLIER = [("ann", "a", 0), ("ann", "c", 0), ("bob", "a", 0), ("bob", "b", 0), ("cy", "a", 0), ("cy", "b", 0)]
EARLIER += [("cy", "c", 0), ("di", "a", 0), ("di", "b", 0), ("di", "d", 100)]
LATER = [("ann", "c", 101), ("ann", "b", 101), ("ann", "d", 101)]
SHELVES = pa.table({"item_id": list("abcd"), "shelf": list("xxyy")})
SOLD = pa.table({"within": ["north"] * 4, "item_id": list("abcd")})
NORTHERNERS = pa.table({"user_id": ["ann", "bob"], "within": ["north"] * 2})


@pytest.mark.parametrize(
    ("repeat", "scope", "only_new", "recall"),
    [
        ("never", None, False, 2 / 2),  # b and d
        ("always", Scope("next"), False, 1 / 3),  # a and b, for c, b and d
        ("always", Scope("again"), False, 1 / 1),  # a and c, for c
        ("never", None, True, 1 / 1),  # d
        ("always", Scope("next", SHELVES), False, 1),  # both items of each shelf
        ("never", Scope("discover", None, SOLD, NORTHERNERS), False, 2 / 2),
        ("never", Scope("discover", None, SOLD, NORTHERNERS, is_observed=True), False, 1 / 2),  # none had d there yet
    ],
)
def test_a_list_is_measured_by_what_it_is_for(repeat, scope, only_new, recall):
    users, items, days = zip(*EARLIER, *LATER, strict=True)
    events = Events.from_arrow(pa.table({"user_id": users, "item_id": items, "timestamp": np.array(days) * DAY}))
    fold = np.where(events.time > 100 * DAY, TEST, TRAIN).astype(np.int8)
    rules = Rules.build(RulesSettings(only_new=only_new), events.item_ids, None, events=events)
    bench = Bench(events, [fold], top=2, repeat=repeat, rules=rules, scope=scope)
    result = assess(ModelSpec.parse("popular"), bench, TuningSettings())
    assert result.test["recall@2"] == pytest.approx(recall) and result.test["users"] == 1


def test_lists_share_each_fit_and_get_the_figures_that_they_would_alone(monkeypatch):
    chance, spec = np.random.default_rng(0), ModelSpec.parse("item-knn")
    ids = {name: chance.integers(40, size=900).astype(str) for name in ("user_id", "item_id")}
    events = Events.from_arrow(pa.table(ids | {"timestamp": chance.integers(100, size=900) * DAY}))
    folds = make_folds(events, SplitSpec.parse("date"), 0)
    rules = Rules.build(RulesSettings(deny=["1", "2"]), events.item_ids, None)
    lists = [(5, "never", None, None), (3, "never", rules, None), (4, "always", None, Scope("again"))]
    alone = [
        assess(spec, Bench(events, folds, top=top, repeat=repeat, rules=rules, scope=scope), TuningSettings())
        for top, repeat, rules, scope in lists
    ]
    fits, fit, shared = [], spec.model_class.fit, Bench(events, folds)
    monkeypatch.setattr(spec.model_class, "fit", lambda *given: fits.append(1) or fit(*given))
    together = assess_for_lists(spec, [shared.for_list(*one) for one in lists], TuningSettings())
    assert [(one.validation, one.test) for one in together] == [(one.validation, one.test) for one in alone]
    assert len(fits) == 2 and len({one.test["novelty@10"] for one in together}) == 3
