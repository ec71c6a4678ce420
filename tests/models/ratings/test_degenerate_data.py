"""Tiny, constant and lopsided tables of ratings, on which numerical methods tend to break down."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from shortlist.models.registry import BUILT_IN, ModelSpec

NAMES = [name for name in BUILT_IN if name not in ("content", "mllib-als") and ModelSpec(name).build().predicts_ratings]
SCALES = [(1, 2, 3, 4, 5), (-1, 1), (0,), (4,), (0, 1e6)]
tables = st.sampled_from(SCALES).flatmap(
    lambda scale: arrays(
        float, array_shapes(min_dims=2, max_dims=2, max_side=8), elements=st.sampled_from([*scale, np.nan])
    )
)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(table=tables.filter(lambda table: not np.isnan(table).all()))
def test_every_pair_gets_a_rating_on_the_scale(dataset_of, fit, name, table):
    users, items = np.indices(table.shape).reshape(2, -1)
    with np.errstate(over="raise"):
        predictions = fit(name, dataset_of(table)).predict_codes(users, items)
    assert ((np.nanmin(table) <= predictions) & (predictions <= np.nanmax(table))).all()


@pytest.mark.parametrize("seed", range(2))
def test_a_long_chain_of_bpmf_stays_near_the_few_ratings_that_it_has(dataset_of, fit, seed):
    table = np.array([[5, 4, np.nan, np.nan], [4, 5, np.nan, np.nan], [np.nan, np.nan, 1, 2], [np.nan, np.nan, 2, 1]])
    rated = np.nonzero(~np.isnan(table))
    predictions = fit("bpmf:iterations=500", dataset_of(table), seed).predict_codes(*rated)
    assert predictions[:4].min() > 3 > predictions[4:].max()
