import numpy as np
import pytest

GAP = np.nan
SMALL = [[5, 3, GAP], [GAP, 1, GAP], [GAP, GAP, GAP]]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("constant", 3),
        ("constant:value=4.5", 4.5),
        ("global-mean", 3),
        ("user-mean", [[4], [1], [3]]),
        ("user-mean:regularisation=2", [[3.5], [7 / 3], [3]]),
        ("item-mean", [5, 2, 3]),
        ("item-mean:regularisation=1", [4, 7 / 3, 3]),
    ],
)
def test_means(fit, dataset_of, predict_all, spec, expected):
    assert np.allclose(predict_all(fit(spec, dataset_of(SMALL))), expected)


def test_the_constant_is_the_middle_of_the_scale_and_not_the_mean(fit, dataset_of, predict_all):
    assert np.allclose(predict_all(fit("constant", dataset_of([[1, 5, 5, 5]]))), 3)


def test_biases_solve_their_ridge_regression(fit, dataset_of, predict_all, table):
    users, items = np.nonzero(~np.isnan(table))
    design = np.hstack([np.eye(len(table))[users], np.eye(table.shape[1])[items]])
    ridge, mean = np.diag(np.repeat([2, 3], table.shape)), np.nanmean(table)
    biases = np.linalg.solve(design.T @ design + ridge, design.T @ (table[users, items] - mean))
    fitted = fit("biases:user_regularisation=2,item_regularisation=3,iterations=50", dataset_of(table))
    assert np.allclose(predict_all(fitted), mean + biases[: len(table), None] + biases[len(table) :], atol=1e-4)


def test_random_ratings_follow_their_distribution_and_their_seed(fit, dataset_of, predict_all, tastes):
    train, data = tastes[0], dataset_of(tastes[0])
    even, normal = predict_all(fit("random", data)), predict_all(fit("random:normal=true", data))
    shares = np.histogram(even, 10, (np.nanmin(train), np.nanmax(train)))[0] / even.size
    assert np.allclose(shares, 0.1, atol=0.01)
    assert np.allclose([normal.mean(), normal.std()], [np.nanmean(train), np.nanstd(train)], atol=0.03)
    for other in (np.roll(even, 1, 0), np.roll(even, 1, 1), predict_all(fit("random", data, seed=1))):
        assert abs(np.corrcoef(even.ravel(), other.ravel())[0, 1]) < 0.03
