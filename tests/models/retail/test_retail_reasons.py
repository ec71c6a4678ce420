import numpy as np
import pytest

from shortlist.config.rules import RulesSettings
from shortlist.models.rules.business_rules import Rules

COUNTS = np.random.default_rng(1).poisson(0.5, (40, 25))
USERS = np.arange(40)


@pytest.mark.parametrize("spec", ["tanimoto", "conditional:neighbours=4", "covariance:power=1", "botticelli"])
def test_the_reason_is_the_own_item_with_the_largest_term(fit, visits, spec):
    fitted = fit(spec, visits(COUNTS))
    model, items = fitted.model, fitted.top(USERS, 25).items
    own = model.histories(fitted.data, USERS).toarray() * (COUNTS > 0)
    links = model.links.toarray() - getattr(model, "by_chance", 0)
    terms = own[:, None] * links.T[items] * (items >= 0)[..., None]
    causes = model.explain(fitted.data, USERS, items)
    assert ((causes >= 0) == (terms.max(axis=2) > 0)).all() and (causes >= 0).any()
    named = np.take_along_axis(terms, causes[..., None], axis=2)[..., 0]
    np.testing.assert_allclose(named[causes >= 0], terms.max(axis=2)[causes >= 0], rtol=1e-5)


def test_similar_items_are_the_models_own(fit, visits):
    counts = [[1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 0, 1], [0, 1, 0], [0, 1, 0]]
    first = fit("tanimoto:shrinkage=0", visits(counts)).similar_items(2)[:2]
    assert first["similar_item_id"].to_pylist() == ["b0002", "b0001"]
    assert first["score"].to_pylist() == pytest.approx([1 / 2, 1 / 3])


def test_rules_hold_before_the_members_lists_are_cut(fit, visits):
    data = visits(COUNTS)
    rules = Rules.build(RulesSettings(deny=data.item_ids[:15].to_pylist()), data.item_ids, None)
    alone, fused = (fit(spec, data).with_rules(rules) for spec in ("tanimoto", "ensemble:members=tanimoto,depth=3"))
    assert (alone.top(USERS, 3).items == fused.top(USERS, 3).items).all()
    assert (alone.top(USERS, 3).from_model == fused.top(USERS, 3).from_model).all()


def test_an_ensemble_gives_the_reason_of_a_member_that_listed_the_item(fit, visits):
    data = visits(COUNTS)
    alone, fused = fit("tanimoto", data), fit("ensemble:members=popular+tanimoto,depth=3", data)
    items = alone.top(USERS, 6).items
    expected = np.where(np.arange(6) < 3, alone.model.explain(data, USERS, items), -1)
    assert (fused.model.explain(data, USERS, items) == expected).all()
