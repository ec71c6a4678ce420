from collections import Counter
from math import ceil

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.errors import InputError
from shortlist.evaluation import PART_NAMES, TEST, TRAIN, UNUSED, VALIDATION, SplitSpec, default_split, make_folds
from shortlist.models.kernels.hashing import id_hashes

DAY = 86_400 * 10**6
COLUMNS = ("user_id", "item_id", "timestamp", "amount")
SPECS = ["date:share=0.3", "latest", "last:n=2", "pairs", "random", "kfold:folds=3", "rolling:windows=2,share=0.2"]
event = st.tuples(
    st.sampled_from(["a", "b", "é", "007"]),
    st.sampled_from("pqrstuvw"),
    st.integers(-3, 9),
    st.sampled_from([1, 2, -1]),
)
logs = st.lists(event, min_size=1, max_size=80)


def split(events, text, seed=0, test_pairs=None):
    return make_folds(events, SplitSpec.parse(text), seed, test_pairs)


def labelled(events, fold):
    users, items = events.user_ids.take(events.user).to_pylist(), events.item_ids.take(events.item).to_pylist()
    return Counter(zip(users, items, events.time, events.amount, fold, strict=True))


@pytest.mark.parametrize(
    "text", [*SPECS, "date", "date:cutoff=2024-03-31T18:00", "rolling:days=7", "predefined:file=/data/test.txt"]
)
def test_a_spec_reads_back_as_written(text):
    assert str(SplitSpec.parse(text)) == text


def test_only_a_predefined_split_has_a_file():
    assert [SplitSpec.parse(text).file for text in ("predefined:file=a.txt", "pairs")] == ["a.txt", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kfolds", "Did you mean 'kfold'"),
        ("kfold:fold=3", "Did you mean 'folds'"),
        ("kfold:folds=1", "'folds' cannot be '1'"),
        ("pairs:share=20", "less than 1"),
        ("random:share=nan", "'share' cannot be"),
        ("date:cutoff=03/04/2024", "like 2024-03-31"),
        ("date:cutoff=2024", "like 2024-03-31"),
        ("date:cutoff=2024-01-01,share=0.1", "not both"),
        ("rolling:windows=4,share=0.2", "nothing to train on"),
        ("predefined", "'file' is missing"),
    ],
)
def test_a_mistaken_spec_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        SplitSpec.parse(text)


@pytest.mark.parametrize("text", SPECS)
@given(rows=logs, shuffler=st.randoms(use_true_random=False))
def test_parts_ignore_the_order_of_rows_and_codes(events_of, text, rows, shuffler):
    events = events_of(rows, COLUMNS)
    users, items = (pa.array([*ids.to_pylist(), "unused"][::-1]) for ids in (events.user_ids, events.item_ids))
    other = events_of(shuffler.sample(rows, len(rows)), COLUMNS, user_ids=users, item_ids=items)
    for fold, other_fold in zip(split(events, text), split(other, text), strict=True):
        assert fold.dtype == np.int8
        assert labelled(events, fold) == labelled(other, other_fold)


def test_an_id_hashes_the_same_wherever_it_is_stored():
    ids = pa.array(["x", "", "é", "7", "07"])
    hashes = id_hashes(ids, 0, "test")
    assert len(set(hashes)) == 5
    assert list(id_hashes(ids[2:], 0, "test")) == list(hashes[2:])
    assert id_hashes(pa.array([7]), 0, "test")[0] == hashes[3]


@pytest.mark.parametrize("text", ["date:share=0.3", "rolling:windows=3,share=0.2"])
@given(rows=logs)
def test_periods_follow_each_other_and_leave_something_to_train_on(events_of, text, rows):
    events = events_of(rows, COLUMNS)
    for fold in split(events, text):
        assert (fold == TRAIN).any()
        assert not ((events.time[:, None] <= events.time) & (fold[:, None] > fold)).any()


@given(rows=st.lists(event, min_size=1, max_size=80, unique=True), n=st.integers(1, 4))
def test_each_user_loses_their_latest_events_but_never_all(events_of, rows, n):
    events = events_of(rows, COLUMNS)
    for text, wanted in (("latest:share=0.25", lambda size: ceil(size / 4)), (f"last:n={n}", lambda _: n)):
        [fold] = split(events, text)
        for user in range(events.n_users):
            parts, times = fold[events.user == user], events.time[events.user == user]
            rest = (parts != TEST).sum()
            assert len(parts) - rest == min(wanted(len(parts)), len(parts) - 1)
            assert (parts == VALIDATION).sum() == min(wanted(rest), rest - 1)
            assert not ((times[:, None] < times) & (parts[:, None] > parts)).any()


@given(rows=logs)
def test_every_pair_is_tested_whole_in_exactly_one_fold(events_of, rows):
    events = events_of(rows, COLUMNS)
    folds = split(events, "kfold:folds=4")
    assert (sum(fold == TEST for fold in folds) == 1).all()
    for fold in [*folds, *split(events, "pairs")]:
        pairs = set(zip(events.user, events.item, strict=True))
        assert len(set(zip(events.user, events.item, fold, strict=True))) == len(pairs)


@pytest.mark.parametrize("text", ["date:share=0.2", "pairs", "random", "kfold", "latest"])
def test_validation_takes_the_same_share_of_the_rest(events_of, text):
    events = events_of([(str(n % 100), str(n // 100), n) for n in range(20_000)])
    assert np.bincount(split(events, text)[0]) / len(events) == pytest.approx([0.64, 0.16, 0.2], abs=0.01)


@pytest.mark.parametrize("text", ["pairs", "random", "kfold", "latest"])
def test_the_seed_decides_chance_and_ties_and_ids_do_not(events_of, text):
    events = events_of([(str(n % 200), f"{n // 200:02}", 0) for n in range(10_000)])
    first, second = (split(events, text, seed)[0] == TEST for seed in (0, 1))
    assert (first & second).mean() == pytest.approx(0.2 * 0.2, abs=0.01)
    assert events.item[first].mean() == pytest.approx(events.item.mean(), abs=1)


def test_a_cutoff_starts_the_test_part_and_untimed_events_train(events_of):
    events = events_of([("u", str(day), day * DAY) for day in range(8)] + [("u", "9", None)])
    [fold] = split(events, "date:cutoff=1970-01-07")
    assert [PART_NAMES[part] for part in fold] == ["train"] * 4 + ["validation"] * 2 + ["test"] * 2 + ["train"]
    assert (split(events, "date:cutoff=1970-01-06T23:00-02:00")[0] == TEST).sum() == 1
    with pytest.raises(InputError, match="runs from 1970-01-01 to 1970-01-08"):
        split(events, "date:cutoff=2030-01-01")


def test_rolling_windows_of_days_hide_what_follows_them(events_of):
    events = events_of([("u", str(day), day * DAY) for day in range(8)])
    first, second = split(events, "rolling:windows=2,days=2")
    assert list(first) == [TRAIN] * 2 + [VALIDATION] * 2 + [TEST] * 2 + [UNUSED] * 2
    assert list(second) == [TRAIN] * 4 + [VALIDATION] * 2 + [TEST] * 2
    with pytest.raises(InputError, match="too short"):
        split(events, "rolling:windows=3,days=2")


@pytest.mark.parametrize("text", ["date", "latest", "last", "rolling"])
def test_a_split_by_time_says_that_it_needs_times(events_of, text):
    with pytest.raises(InputError, match="needs times"):
        split(events_of([("u", "i", None)]), text)


def test_predefined_pairs_are_the_test_part(events_of):
    events = events_of([("a", "x", 1), ("a", "x", 5), ("a", "y", 2), ("b", "x", 3)])
    pairs = pa.table({"user_id": ["a", "nobody"], "item_id": ["x", "y"]})
    assert list(split(events, "predefined:file=f", test_pairs=pairs)[0] == TEST) == [True, True, False, False]
    timed = pairs.append_column("timestamp", pa.array([5, 5]))
    assert list(split(events, "predefined:file=f", test_pairs=timed)[0] == TEST) == [False, True, False, False]
    with pytest.raises(InputError, match="none of the file's pairs"):
        split(events, "predefined:file=f", test_pairs=pairs[1:])


def test_a_predefined_latest_period_is_validated_by_the_period_before(events_of):
    events = events_of([("u", str(n), n) for n in range(10)])
    pairs = pa.table({"user_id": ["u", "u"], "item_id": ["8", "9"]})
    assert list(split(events, "predefined:file=f", test_pairs=pairs)[0]) == [TRAIN] * 6 + [VALIDATION] * 2 + [TEST] * 2


def test_the_default_is_by_date_only_where_known_users_come_back_for_new_items(events_of):
    def default(time_of, item_of=str):
        rows = [(str(user), item_of(n), time_of(user, n)) for user in range(100) for n in range(20)]
        return str(default_split(events_of(rows)))

    assert default(lambda user, n: n) == "date"
    assert default(lambda user, n: 100 * user + n) == "latest"  # each user comes for one session
    assert default(lambda user, n: n, item_of=lambda n: str(n % 3)) == "latest"  # and these only repeat themselves
    assert default(lambda user, n: 0) == "latest"
    assert default(lambda user, n: None) == "pairs"
