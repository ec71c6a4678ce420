import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shortlist.models.factorisation.shards import random_factors, reserve_draws


@given(st.lists(st.lists(st.booleans(), max_size=5), min_size=1, max_size=5), st.integers(1, 4))
def test_starting_factors_do_not_depend_on_the_shards(masks, rank):
    shares, whole, sharded = [np.array(mask, bool) for mask in masks], *map(np.random.default_rng, (0, 0))
    found = [random_factors(share, rank, reserve_draws(sharded, share, rank)) for share in shares]
    assert np.array_equal(np.concatenate(found), random_factors(np.concatenate(shares), rank, whole))
    assert np.array_equal(sharded.permutation(20), whole.permutation(20))
