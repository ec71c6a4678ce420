import os
import subprocess
import sys

import lightgbm
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info

from shortlist.errors import InputError
from shortlist.models import Dataset, Events
from shortlist.models.events import NO_TIME
from shortlist.models.factorisation.als import Als, AlsConfig
from shortlist.models.factorisation.sgd_grid import GridLayout
from shortlist.models.kernels.least_squares import TO_CONVERGENCE, Regressions, gramian, solve_implicit, solve_rows
from shortlist.models.kernels.nonnegative import solve_nonnegative
from shortlist.models.kernels.simd import aligned_zeros, padded
from shortlist.models.kernels.threads import balanced_blocks, run_blocks, thread_count, using_threads
from shortlist.models.kernels.top_k import Best
from shortlist.models.ranker.trees import Forests, trees_of
from shortlist.models.recency import Clock, age_in_history, as_moments
from shortlist.models.rules.exclusions import as_bits


@pytest.mark.parametrize("kind", ["explicit", "implicit", "nonnegative"])
@given(seed=st.integers(0, 10**6), rank=st.sampled_from([1, 5, 16, 17, 40]))
def test_rows_are_solved_as_a_dense_solver_solves_them(kind, seed, rank):
    random = np.random.default_rng(seed)
    weights = csr_array(random.random((8, 50)) * (random.random((8, 50)) < np.linspace(0, 1, 8)[:, None]), dtype="f")
    rows = Regressions(weights, random.normal(size=weights.nnz).astype("f"), random.uniform(0.5, 2, 8))
    items = random.normal(size=(50, rank))
    fixed, found = padded(items), aligned_zeros(8, rank)
    if kind == "explicit":
        solve_rows(rows, fixed, found, TO_CONVERGENCE)
    elif kind == "implicit":
        turn = solve_implicit(rows, fixed, found, rank, TO_CONVERGENCE)
        found = found @ turn.T
    else:
        solve_nonnegative(rows, fixed, found, rank, TO_CONVERGENCE, gramian(fixed))
    sums = csr_array((rows.targets, weights.indices, weights.indptr), weights.shape) @ items
    for row, weight in enumerate(weights.toarray() + (kind != "explicit")):
        system = items.T * weight @ items + rows.ridge[row] * np.eye(rank)
        root = np.linalg.cholesky(system)
        free, bounded = np.linalg.solve(system, sums[row]), nnls(root.T, np.linalg.solve(root, sums[row]))[0]
        assert found[row, :rank] == pytest.approx(bounded if kind == "nonnegative" else free, abs=5e-3)
    assert not found[:, rank:].any()


def test_the_grid_holds_each_rating_once_and_a_diagonal_shares_no_row_or_column(large):
    layout = GridLayout.of(large.popularity, 1, 1, np.random.default_rng(0))
    [grid] = layout.grids(large.ratings, np.arange(layout.side))
    diagonals = [grid.diagonal(shift) for shift in range(len(grid.cells))]
    assert len(diagonals) > 1
    for cells in diagonals:
        for side in (0, 1):
            codes = np.concatenate([np.unique(cell[side]) for cell in cells])
            assert len(codes) == len(set(codes))
    users, items, values = map(np.concatenate, zip(*(cell for cells in diagonals for cell in cells), strict=True))
    assert (csr_array((values, (users, items)))[:, layout.rows] != large.ratings).nnz == 0


@given(st.lists(st.integers(0, 50), max_size=40), st.integers(1, 200))
def test_blocks_cover_every_row_once(sizes, size):
    rows = list(range(len(sizes)))
    assert [row for block in balanced_blocks(np.cumsum([0, *sizes]), size) for row in rows[block]] == rows


def test_work_keeps_its_order_and_starts_no_more_threads():
    def look(block):
        return block, thread_count(), {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    run_blocks(look, [0])
    before = threadpool_info()
    with using_threads(3):
        assert run_blocks(look, range(5)) == [(block, 1, {1}) for block in range(5)]
    assert threadpool_info() == before


def test_the_thread_count_can_be_set(monkeypatch):
    monkeypatch.setenv("SHORTLIST_THREADS", "5")
    assert thread_count() == 5
    monkeypatch.setenv("SHORTLIST_THREADS", "0")
    with pytest.raises(InputError, match="SHORTLIST_THREADS"):
        thread_count()


def test_pairs_of_one_moment_have_one_age():
    ages = age_in_history(np.array([0, 4, 4, 5], np.int32), np.array([7, 9, 7, NO_TIME, 1]))
    assert ages.tolist() == [0.375, 0, 0.375, 0.75, 0]


def test_a_mistyped_year_or_a_missing_time_does_not_age_the_rest():
    times = np.array([*range(1000), 10**15, NO_TIME])
    ages = Clock.of(times).ages(as_moments(times))
    assert ages[[0, 500, 999, 1000, 1001]] == pytest.approx([2, 1, 0, 0, np.nan], abs=0.03, nan_ok=True)


def test_als_takes_a_pair_without_a_time_to_be_of_median_age():
    times = pa.array([0, 500, 1000, None], pa.timestamp("us"))
    table = pa.table({"user_id": list("abcd"), "item_id": ["x"] * 4, "timestamp": times})
    model, data = Als(AlsConfig()), Dataset.from_events(Events.from_arrow(table))
    model.rating_scale = None
    oldest, median, newest, undated = model.pair_weights(Clock(1000, 500), data)[0].data
    assert oldest < median == undated < newest


def test_a_second_process_compiles_nothing():
    program = """
from shortlist.models.conformance.planted import plant
from shortlist.models.recommender import Recommender
from shortlist.models.registry import ModelSpec
for spec in ("als:rank={}", "als-explicit:nonnegative=true,rank={}", "sgd:rank={}"):
    Recommender.fit(ModelSpec.parse(spec.format(RANK)).build(), plant().dataset()).recommend()
"""
    for rank in ("8", "40"):
        command, environment = [sys.executable, "-c", program.replace("RANK", rank)], {"NUMBA_DEBUG_CACHE": "1"}
        log = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout
    assert "data loaded" in log
    assert "data saved" not in log


def test_trees_as_arrays_give_what_lightgbm_does():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(3000, 4)).round(1).astype(np.float32)
    inputs[random.random(3000) < 0.2, :2] = np.nan
    labels = np.nan_to_num(inputs, nan=1).sum(axis=1) + 2 * np.isnan(inputs[:, 1])
    booster = lightgbm.train({"verbosity": -1, "num_threads": 1}, lightgbm.Dataset(inputs, labels), 20)
    inputs[::7, 2:] = np.nan  # where training met no gap
    assert Forests.of([trees_of(booster)]).sums(inputs.T)[0] == pytest.approx(booster.predict(inputs), abs=1e-4)


def test_a_bar_holds_for_its_own_user_alone_anywhere_in_a_large_catalogue():
    random, users, width = np.random.default_rng(0), np.array([2, -1, 0, 2]), 5000
    seen, banned = random.random((3, width)) < [[0.5], [0.1], [0.001]], random.random(width) < 0.1
    best = Best(csr_array(seen), users, as_bits(banned), width)
    best.fresh(1).exclude(np.arange(400, dtype=np.int32).reshape(4, -1))
    best.exclude(np.array([[width - 1], [-1], [7], [1024]], np.int32))
    best.offer(np.ones((4, width)), np.arange(4), np.arange(width))
    excluded = seen[users] & (users >= 0)[:, None] | banned
    excluded[[0, 2, 3], [width - 1, 7, 1024]] = True
    assert [row[row >= 0].tolist() for row in best.lists()[0]] == [np.flatnonzero(~row).tolist() for row in excluded]
