from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from shortlist.config.rules import RulesSettings
from shortlist.evaluation import default_split
from shortlist.models.dataset import Dataset
from shortlist.models.events import NO_TIME
from shortlist.models.kernels.sparse.products import Rows
from shortlist.models.kernels.threads import using_threads
from shortlist.models.ranker import holdouts
from shortlist.models.ranker.candidates import fuse, weigh
from shortlist.models.ranker.examples import Examples
from shortlist.models.ranker.features.descriptions import by_id
from shortlist.models.ranker.features.links import Sources
from shortlist.models.ranker.selection import needless_parts
from shortlist.models.recommender import Recommender
from shortlist.models.rules.business_rules import Rules

USERS, ITEMS, STEPS = 400, 300, 12


@pytest.fixture(scope="module")
def walks(dataset):
    """Each user goes round one ring of items from a place of their own. Returns the data and where each goes next."""
    random = np.random.default_rng(0)
    ring = random.permutation(ITEMS)
    path = ring[(random.integers(ITEMS, size=(USERS, 1)) + np.arange(STEPS + 1)) % ITEMS]
    days = random.uniform(0, 100, (USERS, 1)) + np.arange(STEPS)
    users = np.repeat([f"{user:03}" for user in range(USERS)], STEPS)
    return dataset(users, [f"{item:03}" for item in path[:, :-1].ravel()], days.ravel()), path[:, -1]


@pytest.fixture(scope="module")
def ranker(fit, walks):
    with using_threads(1):
        return fit("ranker:holdout=latest,cuts=2,candidates=70", walks[0])


def share_of_hits(recommender, wanted, n):
    return (recommender.top(np.arange(len(wanted)), n).items == wanted[:, None]).any(axis=1).mean()


def test_it_learns_what_its_holdout_asks(fit, walks, ranker):
    assert len(ranker.model.trees.nodes) > 1
    assert share_of_hits(ranker, walks[1], 3) > 0.95
    assert share_of_hits(fit("ease", walks[0]), walks[1], 1) < 0.7 < share_of_hits(ranker, walks[1], 1)


def test_its_trees_are_quiet_and_the_same_on_any_threads(fit, walks, ranker, capfd, tmp_path):
    with using_threads(2):
        again = fit("ranker:holdout=latest,cuts=2,candidates=70", walks[0])
    again.save(tmp_path)
    assert np.array_equal(again.model.trees.nodes, ranker.model.trees.nodes)
    assert Recommender.load(tmp_path).recommend() == ranker.recommend()
    assert capfd.readouterr() == ("", "")


def test_rules_do_not_use_up_its_candidates(walks, ranker):
    data = walks[0]
    rules = Rules.build(RulesSettings(allow=tuple(data.item_ids[:30].to_pylist())), data.item_ids, None)
    lists = ranker.with_rules(rules).top(np.arange(50), 10)
    assert (lists.from_model == 10).all()
    assert lists.items.max() < 30


def test_its_reason_is_the_item_before(walks, ranker):
    data = walks[0]
    items = ranker.top(np.arange(USERS), 1).items
    causes = ranker.model.explain(data, np.arange(USERS), items)[:, 0]
    latest = data.matrix(data.time).argmax(axis=1)
    assert np.mean(causes == latest) > 0.8


def test_it_recommends_repeats_when_they_are_allowed(fit, dataset):
    random = np.random.default_rng(0)
    usual, users = random.integers(100, size=200), np.repeat(np.arange(200), 20)
    items = np.where(random.random(len(users)) < 0.5, usual[users], random.integers(100, size=len(users)))
    names = ([f"{code:03}" for code in codes] for codes in (users, items))
    data = dataset(*names, random.uniform(0, 100, len(users)), repeat="always")
    assert share_of_hits(fit("ranker:holdout=date,cuts=2,candidates=30", data), usual, 1) > 0.9


@pytest.mark.parametrize("clue", ["traits", "category"])
def test_it_uses_traits_and_categories(fit, dataset, clue):
    """Histories of one or two items say little, but the clue gives each user's group away."""
    random, groups, n_users, n_items = np.random.default_rng(0), 10, 1500, 600
    users = np.repeat(np.arange(n_users), 2)
    names = random.permutation([f"{code:03}" for code in range(n_items)])  # so that the ids are no clue
    items = random.integers(n_items // groups, size=len(users)) * groups + users % groups
    items = np.where(random.random(len(users)) < 0.15, random.integers(n_items, size=len(users)), items)
    catalogue = pa.table({"item_id": names, "category": (np.arange(n_items) % groups).astype(str)})
    data = dataset([f"{user:04}" for user in users], names[items])
    traits = csr_array(np.eye(groups, dtype=np.float32)[np.arange(n_users) % groups])
    described = dataset([f"{user:04}" for user in users], names[items], catalogue=catalogue)
    told = described if clue == "category" else Dataset.from_events(replace(data.events, traits=traits))
    group_of = dict(zip(names, np.arange(n_items) % groups, strict=True))

    def share_in_group(recommender):
        lists = recommender.recommend([f"{user:04}" for user in range(200)], 10)
        return np.mean([group_of[row["item_id"]] == int(row["user_id"]) % groups for row in lists.to_pylist()])

    informed, plain = (fit("ranker:cuts=4,candidates=100", given) for given in (told, data))
    assert share_in_group(informed) > share_in_group(plain) + 0.1
    assert share_in_group(informed.for_histories(data.events.to_arrow()[:400])) > share_in_group(plain) + 0.1


EVENT = st.tuples(
    st.integers(0, 4), st.integers(0, 6), st.none() | st.integers(0, 3), st.none() | st.sampled_from([-5.0, 0.0, 5.0])
)


@settings(deadline=None, max_examples=25)
@given(st.lists(EVENT, min_size=2, max_size=12), st.sampled_from(["auto", "date", "latest", "pairs"]))
def test_any_tiny_file_gets_lists_of_every_unseen_item(fit, dataset, events, holdout):
    users, items, days, amounts = zip(*events, (9, 9, None, None), strict=True)
    data = dataset(users, items, days, amount=list(amounts))
    lists = fit(f"ranker:holdout={holdout},cuts=2", data).top(np.arange(data.n_users), 20)
    open_items = data.known_items & (data.seen.toarray() == 0)
    assert [set(row[row >= 0]) for row in lists.items] == [set(np.flatnonzero(row)) for row in open_items]
    assert np.isfinite(lists.scores).all()


@pytest.mark.parametrize("holdout", ["date", "latest", "pairs"])
def test_it_learns_although_few_events_have_a_time(fit, walks, holdout):
    events = walks[0].events
    time = np.where(np.arange(len(events)) < (1 if holdout == "pairs" else len(events) // 2), events.time, NO_TIME)
    fitted = fit(
        f"ranker:holdout={holdout},cuts={8 if holdout == 'pairs' else 2},candidates=30,iterations=2",
        Dataset.from_events(replace(events, time=time)),
    )
    assert fitted.model.trees
    assert np.isfinite(fitted.top(np.arange(USERS), 10).scores).all()


@pytest.mark.parametrize("kind", ["date", "latest", "pairs"])
def test_no_holdout_learns_from_what_it_predicts(walks, kind):
    events = walks[0].events
    for known, held in islice(holdouts.cuts(events, kind, seed=0), 4):
        assert known.any() and held.any() and not (known & held).any()
        last_known, first_held = (
            reduce(np.where(mask, events.time, fill).reshape(USERS, STEPS), axis=None if kind == "date" else 1)
            for reduce, mask, fill in ((np.max, known, -1), (np.min, held, 2**62))
        )
        assert kind == "pairs" or np.all(last_known < first_held)


def test_the_automatic_holdout_is_the_default_split(walks, dataset):
    one_visit_each = dataset(np.arange(600) // 3, np.arange(600) % 7, np.arange(600) // 3).events
    cases = [walks[0].events, one_visit_each, replace(one_visit_each, time=None)]
    assert [default_split(events).kind for events in cases] == ["date", "latest", "pairs"]


def test_sources_are_weighed_by_their_hits_and_fused():
    lists = {"good": np.array([[0, 1, -1], [2, 3, 4]]), "bad": np.array([[4, 3, 2], [0, -1, -1]])}
    assert weigh(lists, csr_array(np.array([[1, 1, 0, 0, 0], [0, 0, 1, 0, 0]], bool))) == {"good": 1.0}
    items, points = fuse({"a": np.array([[5, 1, -1]]), "b": np.array([[1, -1, -1]])}, {"a": 1.0, "b": 0.5}, 3, 6)
    assert items.tolist() == [[1, 5, -1]]
    assert np.allclose(points, [[1 / 21 + 0.5 / 20, 1 / 20, 0]])


def test_sums_over_links_match_the_dense_products():
    random = np.random.default_rng(0)
    links, history = (random.random(shape) * (random.random(shape) < 0.4) for shape in ((40, 40), (3, 40)))
    items, rows = np.array([[7, 23, -1], [23, 0, 39], [1, 2, 3]], np.int32), np.arange(3)[:, None]
    linked = Sources({"view": csr_array(history)}).follow(Rows.of(csr_array(links)), 40, items)
    terms = (history > 0)[:, :, None] * links
    expected = [history @ links, (terms**2).sum(axis=1), (terms > 0).sum(axis=1), terms.max(axis=1)]
    for found, dense in zip([linked.sums["view"], *linked[1:]], expected, strict=True):
        assert np.allclose(found, dense[rows, items] * (items >= 0))


def test_ids_are_alike_by_their_beginnings():
    links = by_id(pa.array(["85099B", "zebra", "85099C", "85123A", ""])).toarray()
    assert links[0, 2] == links[2, 0] > links[0, 3] > 0
    assert not links[1].any() and not links[4].any()


def test_parts_that_add_nothing_are_needless_unless_they_are_cheap_and_propose_candidates():
    random = np.random.default_rng(0)
    useful, other, noise, more_noise = random.normal(size=(4, 3000, 10)).astype(np.float32)
    chosen = np.arange(10) == (useful + other + random.gumbel(size=useful.shape)).argmax(axis=1)[:, None]
    names = ["als: score", "episodes: then", "next: all", "id: all", "walk: all"]
    features = np.stack([useful, other, noise, more_noise, noise * more_noise], axis=-1).reshape(-1, 5)
    examples = Examples(features, chosen.ravel(), np.full(3000, 10))
    assert set(needless_parts(examples, names, ["id: all", "walk: all"])) == {"next", "walk"}


def test_on_a_sample_of_the_users_it_still_serves_them_all(fit, walks, tmp_path):
    fitted = fit("ranker:holdout=latest,cuts=4,sample_pairs=3500", walks[0])
    assert fitted.model.plan.lean and "id" in fitted.model.plan.left_out
    assert share_of_hits(fitted, walks[1], 3) > 0.9
    fitted.save(tmp_path)
    assert Recommender.load(tmp_path).recommend() == fitted.recommend()
