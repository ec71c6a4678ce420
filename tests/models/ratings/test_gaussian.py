import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from shortlist.models.ratings.latent import gaussian, nlpmf, npca


@pytest.mark.parametrize("spec", ["nlpmf:items=9", "npca:items=9,holdout=0"])
def test_a_prediction_is_the_conditional_mean(fit, dataset_of, predict_all, table, spec):
    data = dataset_of(table)
    fitted, expected = fit(spec, data), predict_all(fit("biases", data))
    items, covariance = fitted.model.items, fitted.model.covariance
    assert data.popularity[items].min() >= np.delete(data.popularity, items).max()
    for user, left in enumerate((table - expected)[:, items]):
        rated = ~np.isnan(left)
        expected[user, items] += covariance[:, rated] @ np.linalg.solve(covariance[np.ix_(rated, rated)], left[rated])
    assert np.allclose(predict_all(fitted), expected, atol=1e-3)
    assert np.allclose(fitted.model.score(data, np.arange(len(table))), expected, atol=1e-3)


def test_nlpmf_climbs_the_true_slope_of_the_likelihood():
    random = np.random.default_rng(0)
    state, values = random.normal(0, 0.5, 3 + 5 * 2), random.normal(size=5)

    def likelihood(state):
        (taste, level, noise), points = np.exp(state[:3]), state[3:].reshape(5, 2)
        covariance = taste * np.exp(-cdist(points, points, "sqeuclidean") / 2) + level + noise * np.eye(5)
        return multivariate_normal(cov=covariance).logpdf(values)

    on_logs, on_points = nlpmf.slopes(state[3:].reshape(5, 2), np.exp(state[:3]), (np.arange(5)[None], values[None]))
    assert np.allclose([*on_logs, *on_points.ravel()], approx_fprime(state, likelihood), atol=1e-5)


def test_a_step_of_npca_is_a_step_of_plain_em(dataset_of, table):
    random, size, centred = np.random.default_rng(0), table.shape[1], table - 2.5
    covariance = np.cov(random.normal(size=(size, 40))).astype(np.float32)
    moments = [np.eye(size)]
    for row in centred[~np.isnan(centred).all(axis=1)]:
        rated = ~np.isnan(row)
        gain = covariance[:, rated] @ np.linalg.inv(covariance[np.ix_(rated, rated)])
        moments.append(np.outer(gain @ row[rated], gain @ row[rated]) + covariance - gain @ covariance[rated])
    batches = gaussian.sample(dataset_of(centred).ratings, 10**6, size, random)
    assert np.allclose(npca.improved(covariance, batches), np.mean(moments, axis=0), atol=1e-4)


def test_long_rows_are_dealt_into_sets_without_loss(dataset_of, table):
    batches = gaussian.sample(dataset_of(table).ratings, 10**6, 3, np.random.default_rng(0))
    assert max(items.shape[1] for items, _ in batches) == 3
    for items, values in batches:
        for own_items, own_values in zip(items, values, strict=True):
            assert (table[:, own_items] == own_values).all(axis=1).any()
    assert sorted(value for _, values in batches for value in values.ravel()) == sorted(table[~np.isnan(table)])
