from itertools import combinations, permutations
from math import log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.stats import rankdata

from shortlist.errors import InputError
from shortlist.evaluation import Metric, ranking_metrics, rating_metrics
from shortlist.evaluation.metrics.ranking import Coverage, areas_under_curve, novelty


def truth_of(*rows, n_items=12):
    """Each row is a set of items, or a dict of their ratings."""
    rows = [row if isinstance(row, dict) else dict.fromkeys(row, 1) for row in rows]
    ratings, items = [rating for row in rows for rating in row.values()], [item for row in rows for item in row]
    indptr = np.cumsum([0, *map(len, rows)])
    return csr_array((np.array(ratings, float), np.array(items, int), indptr), shape=(len(rows), n_items))


def test_the_worked_example_of_map_and_ndcg():
    metrics = ranking_metrics([range(6), range(6)], truth_of({0, 2, 5}, {1, 4}))
    assert metrics["map@6"] == pytest.approx(211 / 360)
    assert metrics["ndcg@6"] == pytest.approx((0.871079 + 0.624051) / 2, abs=1e-6)


def test_the_variants_on_which_libraries_disagree():
    one = ranking_metrics([[0, 1, 2]], truth_of({1}))
    assert (one["precision@3"], one["ndcg@3"], one["mrr@3"]) == pytest.approx((1 / 3, 0.631, 0.5), abs=1e-3)
    six = ranking_metrics([[0, 1, 2]], truth_of(range(6)))
    assert (six["map@3"], six["map_all@3"], six["recall@3"]) == (1, 0.5, 0.5)


def test_padding_is_no_hit_and_a_missing_list_scores_zero():
    metrics = ranking_metrics([[-1, -1], [3, -1], [5, 6]], truth_of({0, 11}, {3}, set()))
    assert (metrics["map@2"], metrics["precision@2"], metrics["hit_rate@2"]) == (0.5, 0.25, 0.5)


def test_without_truth_there_are_no_metrics():
    assert ranking_metrics([[0]], truth_of(set())) == {}
    assert rating_metrics([], [], [], (1, 5)) == {}


@pytest.mark.parametrize(("lists", "cutoffs"), [([[12]], None), ([[0], [1]], None), ([[0.5]], None), ([[0]], [0])])
def test_lists_that_do_not_fit_are_refused(lists, cutoffs):
    with pytest.raises(InputError):
        ranking_metrics(lists, truth_of({0}), cutoffs)


@given(
    users=st.lists(
        st.tuples(
            st.lists(st.integers(-1, 11), min_size=6, max_size=6),
            st.dictionaries(st.integers(0, 11), st.integers(1, 5), min_size=1),
        ),
        min_size=1,
    ),
    k=st.integers(1, 15),
)
def test_ranking_metrics_follow_their_definitions(users, k):
    def by_hand(listed, rated):
        hits = [at for at, item in enumerate(listed[:k], 1) if item in rated and item not in listed[: at - 1]]
        precisions, best = sum(n / at for n, at in enumerate(hits, 1)), sorted(rated.values())[::-1][:k]
        return {
            "map": precisions / len(best),
            "map_all": precisions / len(rated),
            "ndcg": sum(1 / log2(at + 1) for at in hits) / sum(1 / log2(at + 2) for at in range(len(best))),
            "precision": len(hits) / k,
            "recall": len(hits) / len(rated),
            "hit_rate": bool(hits),
            "mrr": 1 / hits[0] if hits else 0,
            "graded_ndcg": sum((2 ** rated[listed[at - 1]] - 1) / log2(at + 1) for at in hits)
            / sum((2**rating - 1) / log2(at + 2) for at, rating in enumerate(best)),
        }

    each = [by_hand(*user) for user in users]
    lists, ratings = zip(*users, strict=True)
    expected = {f"{name}@{k}": np.mean([user[name] for user in each]) for name in each[0]}
    assert ranking_metrics(lists, truth_of(*ratings), [k], graded=True) == pytest.approx(expected)


@pytest.mark.parametrize("ratings", [{0: 5000, 1: 4999}, {0: -2, 1: -9}])
def test_graded_ndcg_holds_on_any_scale(ratings):
    right, wrong = (ranking_metrics([order], truth_of(ratings), graded=True) for order in ([0, 1], [1, 0]))
    assert 0 < wrong["graded_ndcg@2"] < right["graded_ndcg@2"] == 1


def test_coverage_novelty_and_auc():
    lists = np.array([[0, 1], [1, -1]])
    assert Coverage.share([Coverage.of(lists, np.array([True, True, False, True, True]))]) == 0.5
    assert novelty(lists, np.arange(2), np.array([8, 2, 1]), n_users=8).overall == pytest.approx((0 + 2 + 2) / 3)
    scores, everything = np.array([[3, 1, 1, 2, np.nan, 9]] * 2), np.ones(8, bool)
    truth, seen = csr_array([[1, 1, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0, 1]]), csr_array(np.eye(8)[[5, 5]])
    assert areas_under_curve(scores, everything, everything, truth, seen).tolist() == [(5 + 3.5) / 10, 1 / 6]


def test_the_worked_example_of_rating_metrics():
    metrics = rating_metrics([1, 1, 1, 1, 2, 2, 2], [5, 3, 4, 1, 4, 4, 2], [4.2, 4.6, 2.9, 2, 3, 4.5, 3.6], (1, 5))
    expected = {"mae": 1.085714, "nmae": 0.271429, "rmse": 1.147668, "mse": 1.317143, "asymmetric_loss": 1.285714}
    expected |= {"half_life_utility": 0.869163, "rating_ndcg": 0.858186, "rating_map": 0.708333}
    assert metrics == pytest.approx(expected | {"kendall_distance": 0.416667, "spearman_distance": 0.4}, abs=1e-6)


@given(st.lists(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=2, max_size=30), min_size=1))
def test_rank_distances_follow_their_definitions(users):
    def by_hand(pairs):
        n, (r, p) = len(pairs), np.transpose(pairs)
        signs = sum(np.sign(r[i] - r[j]) * np.sign(p[i] - p[j]) for i, j in combinations(range(n), 2))
        products = rankdata(r) @ rankdata(p) / (n + 1) ** 2
        return 0.5 - signs / (n * (n - 1)), (2 * n + 1) / (n - 1) - 6 * (n + 1) * products / (n * (n - 1))

    rows = [(user, *pair) for user, pairs in enumerate(users) for pair in pairs][::-1]
    metrics = rating_metrics(*np.transpose(rows), (1, 5))
    expected = np.mean([by_hand(pairs) for pairs in users], axis=0)
    assert [metrics["kendall_distance"], metrics["spearman_distance"]] == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(2, 3)), min_size=1, max_size=4))
def test_tied_predictions_score_the_mean_of_their_orders(pairs):
    ratings, predictions = np.transpose([(5, 2), *pairs])
    users = np.zeros(len(ratings))
    orders = [
        rating_metrics(users, ratings, predictions + np.array(nudges) / 100, (1, 5))
        for nudges in permutations(range(len(ratings)))
    ]
    tied = rating_metrics(users, ratings, predictions, (1, 5))
    for name in ("half_life_utility", "rating_ndcg", "rating_map", "kendall_distance", "spearman_distance"):
        assert tied[name] == pytest.approx(np.mean([order[name] for order in orders]))


def test_a_metric_that_cannot_be_computed_is_absent():
    assert set(rating_metrics([1, 2], [3, 3], [3, 4], (3, 3))) == {"rmse", "mse", "mae", "asymmetric_loss"}


def test_metric_names():
    names = [None, "NDCG@10", "recall", " rmse"]
    assert [str(Metric.parse(name, top=5)) for name in names] == ["map@5", "ndcg@10", "recall@5", "rmse"]
    for name, message in {"ndgc@10": "'ndcg'", "rmse@5": "no cutoff", "map@0": "from 1", "map@ten": "from 1"}.items():
        with pytest.raises(InputError, match=message):
            Metric.parse(name)
