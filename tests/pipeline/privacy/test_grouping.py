from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.errors import InputError
from shortlist.pipeline.privacy.k_anonymity import TooFewCustomers, group_customers, merging, traits


def people(*buckets):
    """Each bucket is a head count and then its values, which go in the columns a, b and so on."""
    rows = [values for count, *values in buckets for _ in range(count)]
    return pa.table({"abc"[at]: pa.array([row[at] for row in rows], pa.string()) for at in range(len(rows[0]))})


def shares(grouping, attribute):
    rows = grouping.description.to_pylist()
    return {(row["group_id"], row["value"]): row["share"] for row in rows if row["attribute"] == attribute}


def labels(column, k=10):
    return set(group_customers(pa.table({"a": [str(value) for value in column]}), k).description["value"].to_pylist())


EXAMPLE = people((3, "F", "cook"), (2, "M", "engineer"), (1, "M", "student"), (1, "F", "student"))


def test_the_worked_example():
    grouping = group_customers(EXAMPLE, 3)
    assert grouping.group.tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert grouping.group.dtype == np.int32
    assert (grouping.sizes.tolist(), grouping.left_out) == ([3, 4], [])
    assert shares(grouping, "a") == pytest.approx({(0, "F"): 1, (1, "F"): 1 / 3, (1, "M"): 2 / 3})
    assert shares(grouping, "b") == {(0, "cook"): 1, (1, "(other)"): 1}
    assert grouping.information_loss == pytest.approx(1 - (3 + 3 + 3 * 2 / 3 + 1 / 3) / 14)


def test_a_short_last_group_joins_the_nearest_even_if_that_is_a_large_bucket():
    table = people((5, "F", "cook"), (2, "M", "nurse"), (1, "M", "pilot"), (1, "X", "cook"))
    assert group_customers(table, 3).group.tolist() == [0] * 5 + [1] * 3 + [0]
    assert group_customers(people((5, "F", "cook"), (1, "M", "cook")), 3).sizes.tolist() == [6]


def test_customers_without_attributes_are_a_bucket_that_is_not_described():
    grouping = group_customers(people((3, "F"), (2, None), (1, " ")), 3)
    assert grouping.group.tolist() == [1, 1, 1, 0, 0, 0]
    assert shares(grouping, "a") == {(1, "F"): 1}
    assert grouping.information_loss == 0


def test_without_columns_everyone_is_one_group():
    grouping = group_customers(EXAMPLE.select([]), 3)
    assert grouping.group.tolist() == [0] * 7
    assert traits(grouping.description, grouping.group).shape == (7, 0)


def test_k_is_never_weakened():
    with pytest.raises(TooFewCustomers, match="at least 8 customers"):
        group_customers(EXAMPLE, 8)
    with pytest.raises(InputError, match="k cannot be 0"):
        group_customers(EXAMPLE, 0)


@pytest.mark.parametrize("k", [1, 3, 10])
def test_attributes_that_tell_customers_apart_are_left_out(k):
    numbers = range(1000)
    table = pa.table(
        {
            "email": [f"person{n}@example.com" if n > 20 else "none" for n in numbers],
            "address": [f"{n // 2} High Street" for n in numbers],
            "phone": [f"07700{n:06}" for n in numbers],
            "account": [str(31_000_000 + n) for n in numbers],
            "empty": pa.nulls(1000, pa.string()),
            "gender": ["FM"[n % 2] for n in numbers],
        }
    )
    grouping = group_customers(table, k)
    assert grouping.left_out == ["account", "address", "email", "empty", "phone"]
    assert grouping.description["value"].to_pylist() == ["F", "M"]


def test_numbers_fall_in_round_bands_that_hide_the_extremes():
    ages = [*range(18, 80)] * 5 + [104] + ["unknown"] * 10
    inner = {f"{low} to under {low + 10}" for low in (30, 40, 50, 60)}
    assert labels(ages) == {"under 30", *inner, "70 or more", "unknown"}
    assert labels([*range(5)] * 10) == set("01234")
    assert labels([0] * 900 + [*range(101, 201)]) == {"under 110", "110 or more"}
    assert "-0.5 to under 0" in labels(np.linspace(-1.3, 1.3, 300))


def test_traits_are_the_shares_of_each_users_group():
    described = group_customers(EXAMPLE, 3).description
    expected = [[1 / 3, 2 / 3, 1, 0], [0, 0, 0, 0], [1, 0, 0, 1], [0, 0, 0, 0]]
    as_views = described.set_column(3, "value", described["value"].cast(pa.string_view()))
    for rows in (described, described[::-1], as_views):
        np.testing.assert_allclose(traits(rows, np.array([1, -1, 0, 2])).toarray(), expected)


VALUES = st.tuples(
    st.sampled_from(["F", "M", None]),
    st.sampled_from([*"pqrstuv", None]),
    st.none() | st.integers(0, 90).map(str) | st.floats().map(str),
)


@given(st.lists(VALUES, min_size=8, max_size=150), st.integers(1, 8), st.randoms(use_true_random=False))
def test_groups_hold_k_show_nothing_rare_and_ignore_order(rows, k, random):
    table = people(*((1, *row) for row in rows))
    grouping = group_customers(table, k)
    assert np.array_equal(np.bincount(grouping.group), grouping.sizes)
    assert grouping.sizes.min() >= k
    assert 0 <= grouping.information_loss <= 1
    assert len(set(zip(rows, grouping.group, strict=True))) == len(set(rows))
    totals = Counter()
    for row in grouping.description.to_pylist():
        assert not 0 < table[row["attribute"]].to_pylist().count(row["value"]) < k
        totals[row["group_id"], row["attribute"]] += row["share"]
    assert list(totals.values()) == pytest.approx([1] * len(totals))

    order = random.sample(range(len(rows)), len(rows))
    shuffled = group_customers(table.take(order).select(["c", "a", "b"]), k)
    assert np.array_equal(shuffled.group, grouping.group[order])
    assert shuffled.description == grouping.description


@given(st.integers(0, 1000), st.integers(2, 12))
def test_merging_follows_the_definition(seed, k):
    random = np.random.default_rng(seed)
    buckets = np.unique(random.integers(4, size=(40, 4), dtype=np.uint8), axis=0)
    sizes = random.geometric(0.4, len(buckets))
    groups, free = [[b] for b in np.flatnonzero(sizes >= k)], np.flatnonzero(sizes < k).tolist()
    distance = (buckets[:, None] != buckets).sum(axis=2)
    while sizes[free].sum() >= k:
        nearest = sorted(free, key=distance[free[0]].__getitem__)
        groups.append(nearest[: np.searchsorted(np.cumsum(sizes[nearest]), k) + 1])
        free = [b for b in free if b not in groups[-1]]
    groups.sort()
    min(groups, key=lambda group: (distance[free][:, group].sum() / len(group), sizes[group].sum())).extend(free)
    found = merging.merge_buckets(buckets.T, sizes, k)
    assert [np.flatnonzero(found == at).tolist() for at in range(found.max() + 1)] == list(map(sorted, groups))


@pytest.mark.parametrize("k", [4, 30])
def test_k_holds_across_pools(monkeypatch, k):
    monkeypatch.setattr(merging, "POOL", 7)
    random = np.random.default_rng(0)
    table = pa.table({name: random.choice(list("pqrstu"), 400) for name in "abcd"})
    assert k <= group_customers(table, k).sizes.min() <= group_customers(table, k).sizes.max() < 3 * k
