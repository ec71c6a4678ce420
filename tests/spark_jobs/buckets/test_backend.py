"""Tasks on Spark: what they can return, how they fail, and what they leave behind."""

import errno
from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.sparse import csr_array, random_array, vstack

from shortlist.errors import InputError, JobFailed, Unreachable, is_passing
from shortlist.models.buckets import Buckets, even_spans, transposed
from shortlist.models.dataset import Dataset
from shortlist.models.policy import Policy
from shortlist.models.registry import ModelSpec
from shortlist.spark_jobs.buckets import arrow, failures

DTYPES = st.sampled_from([bool, np.int8, np.int32, np.uint64, np.float32, np.float64])


def through_arrow(value):
    return arrow.read(bytearray(arrow.to_bytes(value)))


def buckets_of(backend, values):
    return Buckets(backend, [partial(lambda v: v, value) for value in values], [slice(0, 1)] * len(values))


def files_in(lake):
    return set(lake.paths("staging", recursive=True))


@given(arrays.arrays(DTYPES, arrays.array_shapes(max_dims=2, min_side=0)))
def test_an_array_comes_back_the_same_and_writable(array):
    for found, expected in zip(through_arrow([array, array.T, array[::2]]), [array, array.T, array[::2]], strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found.flags.writeable


def test_other_values_come_back_the_same():
    table = pa.table({"id": pa.array(["a", None, "a"]).dictionary_encode(), "n": [1, 2, 3]})
    plain = {1.5: (None, "é", 2**70, np.float32(0.1), float("inf")), "n": Counter(a=2), "ids": table["n"].chunk(0)[1:]}
    found, same_table, text = through_arrow([plain, table, np.array(["", "x"], "T")])
    assert found == plain and type(found["n"]) is Counter and type(found[1.5][3]) is np.float32
    assert same_table == table and text.tolist() == ["", "x"]


def test_a_file_can_name_no_class_but_shortlists_own_records():
    with pytest.raises(TypeError, match="cannot return a slice"):
        arrow.to_bytes(slice(1))
    content = arrow.to_bytes(Policy()).replace(b"shortlist.models.policy", b"concurrent.futures.base")
    with pytest.raises(ValueError, match="something other than a task's result"):
        arrow.read(bytearray(content))


def test_a_shuffle_transposes_a_matrix(backend):
    matrix = csr_array(random_array((40, 30), density=0.2, rng=0))
    rows = buckets_of(backend, [matrix[:1], matrix[1:1], matrix[1:]])
    columns = transposed(rows, even_spans(np.ones(30), 9))
    assert len(columns) == 9 and (vstack(list(columns)) != matrix.T).nnz == 0


def test_large_arguments_reach_the_tasks_and_leave_no_file(backend, lake):
    before, large = files_in(lake), np.arange(2**18)
    assert buckets_of(backend, [1, 2]).collect(lambda times: int(large.sum()) * times) == [large.sum(), 2 * large.sum()]
    assert files_in(lake) == before


class OwnError(ValueError):
    pass


@pytest.mark.parametrize(
    ("error", "kind", "message"),
    [
        (InputError("Not these settings."), InputError, "Not these settings."),
        (MemoryError("Unable to allocate"), MemoryError, "Unable to allocate"),
        (OwnError("singular"), ValueError, "OwnError: singular"),
        (OSError(errno.ENOSPC, "No space left"), OSError, "[Errno 28] No space left"),
        (ConnectionResetError("by peer"), Unreachable, "ConnectionResetError: by peer"),
    ],
)
@pytest.mark.parametrize("stage", ["task", "split", "merge"])
def test_a_failure_is_reported_as_what_it_was(backend, error, kind, message, stage):
    def failing_in(place, value):
        if place == stage and value != [0, 0]:
            raise error
        return value

    pairs = buckets_of(backend, [[0, 0], [1, 2]])
    with pytest.raises(kind) as caught:
        pairs.collect(partial(failing_in, "task"))
        pairs.map(partial(failing_in, "split")).regroup(pairs.spans, partial(failing_in, "merge"))
    assert type(caught.value) is kind and str(caught.value).endswith(message)
    assert is_passing(caught.value) == (kind is Unreachable)


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        (
            "Task 0 failed 4 times: ExecutorLostFailure (executor 1 exited) Reason: worker lost",
            Unreachable,
            "worker lost",
        ),
        ("ExecutorLostFailure Reason: Container killed for exceeding memory limits", JobFailed, "ran out of memory"),
        ("ExecutorLostFailure (executor 0 exited) Reason: Command exited with code 52", JobFailed, "ran out of memory"),
        ("Job aborted\njava.lang.OutOfMemoryError: Java heap space\n\tat x", JobFailed, "Java heap space"),
        ("Traceback:\n  File x\nModuleNotFoundError: No module named 'mine'", JobFailed, "No module named 'mine'"),
    ],
)
def test_only_a_job_that_lost_its_machines_is_worth_another_try(text, kind, message):
    error = failures.of_job(Exception(text))
    assert type(error) is kind and message in str(error)


@pytest.mark.parametrize(
    "name", ["als:rank=8,iterations=2", "als-explicit:rank=7,iterations=2", "sgd:rank=8,iterations=2"]
)
def test_a_fit_leaves_the_users_factors_in_shards_and_nothing_else(on_sail, both_ways, clubs, lake, name):
    data = Dataset.from_events(on_sail(clubs)[1])
    before, model = files_in(lake), ModelSpec.parse(name).build()
    model.fit(data, 0)
    assert len(model.user_factors) == 0 and sum(map(len, model.user_shards)) == data.n_users
    assert len(files_in(lake) - before) == len(data.buckets)
    (here := ModelSpec.parse(name).build()).fit(Dataset.from_events(both_ways(clubs)[1]), 0)
    assert np.array_equal(model.user_shards.concatenate(), here.user_shards.concatenate())
    model.user_shards.drop()
    assert files_in(lake) == before
