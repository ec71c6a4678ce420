import numpy as np
import pytest
from scipy import stats
from scipy.optimize import nnls
from scipy.sparse import csr_array

from shortlist.models.kernels.simd import aligned_zeros, padded
from shortlist.models.ratings.latent import gibbs
from shortlist.models.ratings.latent.implicit_feedback import feedback, update_links


@pytest.mark.parametrize("name", ["svd", "nmf", "pmf"])
def test_each_user_solves_a_ridge_regression(fit, dataset_of, predict_all, table, name):
    table = table + 1
    fitted = fit(f"{name}:rank=3,regularisation=0.2", dataset_of(table))
    items, origin = fitted.model.item_factors[:, :3], np.nanmean(table) if name == "pmf" else 1
    scaled = (table - origin) / np.nanstd(table)
    typical = np.full(3, np.sqrt(abs(np.nanmean(scaled)) / 3))
    for row, predicted in zip(scaled, predict_all(fitted), strict=True):
        rated = ~np.isnan(row)
        if rated.any():
            root = np.sqrt(0.2 if name == "pmf" else 0.2 * np.sqrt(rated.sum() + 50))
            design, targets = np.vstack([items[rated], root * np.eye(3)]), [*row[rated], *root * typical]
            vector = (nnls if name == "nmf" else np.linalg.lstsq)(design, targets)[0]
            assert np.allclose(predicted, origin + np.nanstd(table) * items @ vector, atol=5e-3)


def test_nmf_has_no_negative_factor_even_on_a_scale_below_zero(fit, dataset_of, table):
    model = fit("nmf:rank=4,regularisation=0.01", dataset_of(table - 3)).model
    assert min(model.user_factors[:, :4].min(), model.item_factors.min()) == 0


def test_links_converge_to_their_ridge_regression(dataset_of, table):
    chosen, vectors = feedback(dataset_of(table).ratings), np.random.default_rng(0).normal(size=(len(table), 20))
    rated = ~np.isnan(table)
    design, penalties = rated / np.sqrt(rated.sum(axis=1, keepdims=True).clip(min=1)), np.linspace(0.5, 3, 20)
    gaps, links = padded(vectors), aligned_zeros(table.shape[1], 20)
    for _ in range(100):
        update_links(chosen.T.tocsr(), gaps, links, padded(penalties[None]), np.zeros_like(links))
    for axis, penalty in enumerate(penalties):
        expected = np.linalg.solve(design.T @ design + penalty * np.eye(len(links)), design.T @ vectors[:, axis])
        assert np.allclose(links[:, axis], expected, atol=1e-4)
    assert np.allclose(gaps[:, :20], vectors - design @ links[:, :20], atol=1e-4)


def test_links_are_drawn_from_their_posterior():
    """Every lane is a chain of its own."""
    random, design, lanes = np.random.default_rng(0), np.array([[1, 0], [0.7, 0.7], [0.7, 0.7]], np.float32), 2**14
    vectors, covariance = np.array([1.0, 2, -1]), np.linalg.inv(design.T @ design + 0.5 * np.eye(2))
    gaps, links = padded(np.tile(vectors[:, None], lanes)), aligned_zeros(2, lanes)
    for _ in range(10):
        noise = gibbs.normal(random, 2, lanes)
        update_links(csr_array(design.T), gaps, links, np.full((1, lanes), 0.5, np.float32), noise)
    assert np.allclose(links.mean(axis=1), covariance @ design.T @ vectors, atol=0.02)
    assert np.allclose(np.cov(links), covariance, atol=0.02)


def test_vectors_are_drawn_from_their_posterior(dataset_of):
    """Users with the same ratings are so many draws of one vector."""
    random, row = np.random.default_rng(0), np.array([1, -0.5, 2, 0.3])
    ratings = dataset_of(np.tile(row, (20_000, 1))).ratings
    users, items = (
        gibbs.Side(rows, 2, biases=True, implicit=False, random=random) for rows in (ratings, ratings.T.tocsr())
    )
    users.covariance, users.expected[:] = np.array([[1, 0.4, 0], [0.4, 0.5, 0.1], [0, 0.1, 0.3]]), [0.5, -1, 0.2]
    users.draw_vectors(items, np.full(ratings.nnz, 3, np.float32))
    design, prior = np.column_stack([items.vectors[:, :2], np.ones(4)]), np.linalg.inv(users.covariance)
    covariance = np.linalg.inv(prior + 3 * design.T @ design)
    mean = covariance @ (prior @ users.expected[0] + 3 * design.T @ (row - items.vectors[:, 2]))
    assert np.allclose(users.vectors.mean(axis=0), mean, atol=0.015)
    assert np.allclose(np.cov(users.vectors.T), covariance, atol=0.015)


def test_covariances_are_drawn_from_an_inverse_wishart():
    random = np.random.default_rng(0)
    gaps = random.normal(size=(12, 3)) @ [[1, 0.8, 0], [0, 0.5, 0.3], [0, 0, 2]]
    draws = np.array([gibbs.draw_covariance(gaps, random) for _ in range(3000)])
    theirs = stats.invwishart(12 + 3 + 2, gaps.T @ gaps + np.eye(3)).rvs(3000, random_state=random)
    for row, column in np.ndindex(3, 3):
        assert stats.ks_2samp(draws[:, row, column], theirs[:, row, column]).pvalue > 0.001


def test_normal_numbers_are_normal_and_independent():
    numbers = gibbs.normal(np.random.default_rng(0), 600_001)
    assert stats.kstest(numbers, "norm").pvalue > 0.001
    for lag in (1, 2**14, 2**18, 300_001):
        assert abs(np.corrcoef(numbers[lag:] ** 2, numbers[:-lag] ** 2)[0, 1]) < 0.01


@pytest.mark.parametrize(("spec", "plain"), [("svd++", "als-explicit"), ("bpmf:rank=7", "bpmf:rank=7,implicit=false")])
def test_implicit_feedback_helps_where_the_choice_of_items_tells_taste(fit, dataset_of, predict_all, spec, plain):
    """Each half of the users rates its own ten items, all alike. The halves disagree about the last ten."""
    random, half = np.random.default_rng(0), np.arange(600)[:, None] % 2
    truth = np.hstack([np.full((600, 20), 3.0), 3 + (2 * half - 1) * np.tile([1, -1], 5)])
    seen = np.hstack([np.arange(20) // 10 == half, np.repeat(np.arange(600)[:, None] < 400, 10, axis=1)])
    data = dataset_of(np.where(seen, truth + random.normal(0, 0.3, truth.shape), np.nan))
    with_it, without = (np.abs(predict_all(fit(name, data)) - truth)[400:, 20:].mean() for name in (spec, plain))
    assert with_it < 0.6 * without


def test_bpmf_comes_close_to_the_noise_for_users_it_trained_on_and_for_new_ones(fit, dataset_of, predict_all, tastes):
    train, test = tastes
    fitted = fit("bpmf:rank=7", dataset_of(train[:200]))
    newcomers = fitted.for_histories(dataset_of(train[200:]).events.to_arrow())
    order = np.array(newcomers.data.user_ids.to_pylist(), int)
    assert np.sqrt(np.nanmean((predict_all(fitted) - test[:200]) ** 2)) < 0.35
    assert np.sqrt(np.nanmean((predict_all(newcomers) - test[200:][order]) ** 2)) < 0.35
