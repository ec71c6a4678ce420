from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from shortlist.models.ratings.asymmetric_loss import asymmetric_losses
from shortlist.models.ratings.neighbourhood.rank_based import centred_ranks
from shortlist.models.ratings.neighbourhood.similarity import Similarity

MEASURES = ["pearson", "cosine", "msd", "mad"]


def plain_similarities(table, measure, default_vote=None, inverse_frequency=False, shrinkage=0):
    rated, found = ~np.isnan(table), np.zeros((len(table),) * 2)
    weights = np.ones(table.shape[1])
    if inverse_frequency:
        weights = np.log(rated.any(axis=1).sum() / rated.sum(axis=0).clip(min=1))
    for a, b in product(range(len(table)), repeat=2):
        x, y, shared = table[a], table[b], (rated[a] & rated[b]).sum()
        if not shared:
            continue
        centres = (np.nanmean(x), np.nanmean(y)) if measure == "pearson" else (0, 0)
        if default_vote is not None:
            x, y = (np.where((rated[a] | rated[b]) & np.isnan(row), default_vote, row) for row in (x, y))
        x, y = x - centres[0], y - centres[1]
        if measure in ("msd", "mad"):
            gaps = np.abs(x - y) ** (2 if measure == "msd" else 1)
            value = 1 / (1 + np.nansum(weights * gaps) / weights[~np.isnan(gaps)].sum())
        else:
            value = np.nansum(weights * x * y) / np.sqrt(np.nansum(weights * x * x) * np.nansum(weights * y * y))
        found[a, b] = max(value, 0) * shared / (shared + shrinkage)
    return found


def plain_votes(similarities, votes, count, regularisation):
    out = np.zeros(votes.shape)
    for row, column in np.ndindex(votes.shape):
        voters = sorted(np.flatnonzero(~np.isnan(votes[:, column])), key=lambda v: -similarities[row, v])[:count]
        weights = similarities[row, voters]
        out[row, column] = weights @ votes[voters, column] / (weights.sum() + regularisation)
    return out


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("default_vote", [None, 2.5])
@pytest.mark.parametrize(("inverse_frequency", "shrinkage"), [(False, 0), (True, 3)])
def test_similarities_follow_their_formulas(dataset_of, table, measure, default_vote, inverse_frequency, shrinkage):
    options = {"default_vote": default_vote, "inverse_frequency": inverse_frequency, "shrinkage": shrinkage}
    rows = dataset_of(table).ratings
    found = Similarity.among(rows, measure, **options).nearest(rows, len(table)).toarray()
    assert np.allclose(found, plain_similarities(table, measure, **options), atol=1e-5)


@given(seed=st.integers(0, 10**6), count=st.integers(1, 45))
def test_the_nearest_are_the_most_similar_even_with_ties(dataset_of, seed, count):
    random = np.random.default_rng(seed)
    table = np.where(random.random((40, 4)) < 0.6, random.integers(1, 4, (40, 4)), np.nan)
    rows, expected = dataset_of(table).ratings, plain_similarities(table, "mad")
    np.fill_diagonal(expected, 0)
    found = Similarity.among(rows, "mad").nearest(rows, count, np.arange(40)).toarray()
    assert np.allclose(found[found > 0], expected[found > 0])
    assert np.allclose(np.sort(found)[:, -count:], np.sort(expected)[:, -count:])
    assert (found > 0).sum(axis=1).max() <= count


@pytest.mark.parametrize("name", ["user-based", "item-based"])
@pytest.mark.parametrize("centre", ["baseline", "mean", "none"])
@pytest.mark.parametrize(("measure", "voting"), [("pearson", False), ("msd", True)])
def test_predictions_ask_the_nearest_who_rated(fit, dataset_of, predict_all, table, name, centre, measure, voting):
    data, turn = dataset_of(table), np.transpose if name == "item-based" else np.asarray
    level = {"baseline": "biases", "mean": name.replace("based", "mean"), "none": "global-mean"}[centre]
    levels = predict_all(fit(level, data))
    compared, default_vote = (table - levels, 0) if centre == "baseline" else (table, np.nanmax(table) / 2)
    similarities = plain_similarities(turn(compared), measure, default_vote if voting else None, shrinkage=2)
    expected = levels + turn(plain_votes(similarities, turn(table - levels), 3, 0.1))
    settings = f"centre={centre},similarity={measure},default_voting={voting},shrinkage=2,regularisation=0.1"
    assert np.allclose(predict_all(fit(f"{name}:neighbours=3,{settings}", data)), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["user-based", "item-based"])
def test_with_every_neighbour_lists_score_as_predictions_do(fit, dataset_of, predict_all, table, name):
    fitted = fit(f"{name}:neighbours=100", dataset_of(table))
    scores = fitted.model.score(fitted.data, np.arange(len(table)))
    offered = np.isfinite(scores) & np.isnan(table)
    assert offered.sum() > 50
    assert np.allclose(scores[offered], predict_all(fitted)[offered], atol=1e-4)


def test_slope_one_on_a_worked_example(fit, dataset_of):
    fitted = fit("slope-one", dataset_of([[5, 3, 2], [3, 4, np.nan], [np.nan, 2, 5]]))
    assert fitted.predict(["2"], ["0"]) == pytest.approx([13 / 3])


def test_slope_one_follows_its_formula(fit, dataset_of, predict_all, table):
    expected = np.full(table.shape, np.nan)
    for user, item in np.ndindex(table.shape):
        guesses = table[:, [item]] - table + table[user]
        if not np.isnan(guesses).all():
            expected[user, item] = np.nanmean(guesses)
    fitted = fit("slope-one", dataset_of(table))
    assert np.allclose(predict_all(fitted), expected, atol=1e-4, equal_nan=True)
    scores = fitted.model.score(fitted.data, np.arange(len(table)))
    assert np.allclose(scores, np.nan_to_num(expected, nan=-np.inf), atol=1e-4)


def plain_ranks(table):
    return rankdata(table, axis=1, nan_policy="omit") / ((~np.isnan(table)).sum(axis=1, keepdims=True) + 1) - 0.5


def test_ranks_share_ties(dataset_of, table):
    stars = np.round(table)
    assert np.allclose(centred_ranks(dataset_of(stars).ratings).toarray(), np.nan_to_num(plain_ranks(stars)))


def plain_ballots(table, levels):
    """For each cell, the votes and their weights. The imagined neighbour comes last."""
    ranks, typical = plain_ranks(table), np.nanquantile(table, [0.1, 0.3, 0.5, 0.7, 0.9])
    similarities = plain_similarities(ranks, "cosine")
    for user, item in np.ndindex(table.shape):
        scale, voters = np.sort([*table[user, ~np.isnan(table[user])], *typical]), ~np.isnan(table[:, item])
        places = (np.floor((ranks[voters, item] + 0.5) * 64 + 1e-9) + 0.5) / 64
        yield [*scale[(places * len(scale)).astype(int)], levels[user, item]], [*similarities[user, voters], 0.5]


def test_rank_based_reads_the_neighbours_places_off_the_users_own_scale(fit, dataset_of, predict_all, table):
    data = dataset_of(table)
    ballots = plain_ballots(table, predict_all(fit("biases", data)))
    expected = [np.average(votes, weights=weights) for votes, weights in ballots]
    assert np.allclose(predict_all(fit("rank-based:regularisation=0.5", data)).ravel(), expected, atol=1e-4)


def test_rank_based_can_predict_the_level_of_least_asymmetric_loss(fit, dataset_of, predict_all, table):
    data, ends = dataset_of(table), (0.0, float(np.nanmax(table)))
    found = predict_all(fit("rank-based:regularisation=0.5,output=asymmetric", data)).ravel()
    assert set(found) == {3, 4}
    for level, (votes, weights) in zip(found, plain_ballots(table, predict_all(fit("biases", data))), strict=True):
        losses = [asymmetric_losses(np.array([votes]), float(each), *ends)[0] @ weights for each in range(6)]
        assert losses[int(level)] == pytest.approx(min(losses), abs=1e-4)


def test_the_reason_is_the_rating_that_pulls_furthest_upwards(fit, dataset_of, table):
    fitted = fit("item-based", dataset_of(table))
    terms = fitted.model.votes.toarray()[:, None] * fitted.model.influence.toarray().T
    causes = fitted.model.explain(fitted.data, np.arange(len(table)), np.indices(table.shape)[1])
    assert (causes == np.where(terms.max(axis=2) > 0, terms.argmax(axis=2), -1)).all()
