import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array

from shortlist.models.kernels.sparse.products import Rows, product_rows
from shortlist.models.kernels.threads import using_threads
from shortlist.models.kernels.top_k import Best
from shortlist.models.neighbours.cooccurrence import Cooccurrence, Formula
from shortlist.models.retail.block_search import BlockSearch
from shortlist.models.retail.tree_search import TreeSearch
from shortlist.models.rules.exclusions import as_bits

SEEDS = st.integers(0, 2**16)
DENSITIES = st.sampled_from([0.0, 0.01, 0.05, 0.5])


def whole_numbers(seed, shape, density, low, high):
    """Sums of these are exact, so ties are real ones."""
    random = np.random.default_rng(seed)
    return csr_array((random.integers(low, high + 1, shape) * (random.random(shape) < density)).astype(np.float32))


@given(SEEDS, DENSITIES, st.sampled_from([(1, 1), (-2, 2)]))
def test_product_rows_are_the_non_zero_entries_of_the_product(seed, density, span):
    left, right = whole_numbers(seed, (300, 40), density, *span), whole_numbers(seed + 1, (40, 700), density, *span)
    for (columns, values), row in zip(product_rows(left, Rows.of(right), 700), (left @ right).toarray(), strict=True):
        assert np.array_equal(np.sort(columns), np.flatnonzero(row))
        assert np.array_equal(values, row[columns])


@given(SEEDS, DENSITIES)
def test_sparse_scores_give_the_lists_of_the_same_scores_in_a_block(seed, density):
    left, right = whole_numbers(seed, (30, 40), density, -2, 2), whole_numbers(seed + 1, (40, 90), density, -2, 2)
    seen, rows, product = whole_numbers(seed + 2, (30, 90), 0.2, 1, 1), np.arange(30), (left @ right).toarray()
    dense, sparse, multiplied = (Best(seen, rows, as_bits(np.arange(90) % 7 == 0), 5) for _ in range(3))
    dense.offer(np.where(product == 0, -np.inf, product), rows, np.arange(90))
    sparse.offer_sparse(csr_array(product))
    multiplied.offer_product(left, Rows.of(right), 90)
    np.testing.assert_equal(sparse.lists(), dense.lists())
    np.testing.assert_equal(multiplied.lists(), dense.lists())


@given(SEEDS, DENSITIES, st.integers(1, 3), st.sampled_from([1, 7, 500]))
def test_each_item_keeps_its_highest_similarities_with_ties_to_the_lower_code(seed, density, most, neighbours):
    matrix = whole_numbers(seed, (60, 150), density, 1, most)
    common = (matrix.T @ matrix).toarray()
    squares = common.diagonal()
    expected = common / (2 * squares + (squares[:, None] + 3) - common)
    np.fill_diagonal(expected, 0)
    np.put_along_axis(expected, np.argsort(-expected, kind="stable")[:, neighbours:], 0, axis=1)
    found = Cooccurrence.of(matrix, Formula(2, squares, squares + 3, overlap=1)).nearest(neighbours)
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-6)
    assert found.nnz == np.count_nonzero(expected)


def test_the_two_sides_may_have_different_weights():
    by_user, by_item = whole_numbers(0, (30, 20), 0.3, 1, 3), whole_numbers(1, (20, 30), 0.3, 1, 3)
    found = Cooccurrence.of(by_user, Formula(), by_item).nearest(20)
    assert np.array_equal(found.toarray(), (by_item @ by_user).toarray() * (1 - np.eye(20)))


def test_blocks_and_threads_change_nothing():
    items = Cooccurrence.of(random_array((900, 800), density=0.04, format="csr", rng=0), Formula())
    with using_threads(3):
        assert (items.nearest(10) != items.block(slice(0, 800), 10)).nnz == 0


def unit_rows(matrix):
    return (matrix / np.linalg.norm(matrix, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize("search", [BlockSearch, TreeSearch])
@given(SEEDS, st.sampled_from([1, 2, 40, 2500]), st.sampled_from([3, 60]), st.integers(1, 20))
def test_both_searches_are_exact(search, seed, size, width, count):
    """With three columns the tree prunes hard and many points coincide; with sixty, most columns are sparse."""
    random = np.random.default_rng(seed)
    matrix = random.integers(9, size=(size, width)) * (random.random((size, width)) < 0.8 / np.arange(1, width + 1))
    points = unit_rows(matrix + np.eye(width)[random.integers(width, size=size)])
    queries, own = points[:30], np.where(np.arange(min(size, 30)) % 2, -1, np.arange(min(size, 30)))
    cosines = queries @ points.T
    cosines[own >= 0, own[own >= 0]] = -np.inf
    found, values = search(csr_array(points)).nearest(csr_array(queries), own, count)
    for row, codes, kept in zip(cosines, found, values, strict=True):
        expected = np.sort(row[row >= 0])[::-1][:count]
        assert len(set(codes[codes >= 0])) == len(expected)
        np.testing.assert_allclose(row[codes[codes >= 0]], expected, atol=1e-5)
        np.testing.assert_allclose(kept[codes >= 0], expected, atol=1e-5)
