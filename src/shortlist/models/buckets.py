"""Values in buckets of users or items, and the backend that runs a task on each bucket.

Data in memory is one bucket, and a task on it is a plain call. `spark_jobs.buckets` runs the same tasks on Spark.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, pairwise
from operator import add
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array, hstack

type Task[R] = Callable[[], R]


class Table(Protocol):
    """Stored results: one value for each bucket."""

    def reader(self, bucket: int) -> Task[Any]: ...

    def drop(self) -> None: ...


@dataclass(frozen=True)
class _MemoryTable:
    values: list[Any]

    def reader(self, bucket: int) -> Task[Any]:
        return partial(_same, self.values[bucket])

    def drop(self) -> None:
        """Python frees the values with their last reference."""


class Backend:
    """Runs tasks in turn in this process, and keeps their results in memory.

    Other backends may run a task twice. They pass results as Arrow, so a result is made of numbers, text, arrays,
    sparse matrices and Arrow data, in lists, tuples, dictionaries and Shortlist's own dataclasses.
    """

    slots = 1
    """How many tasks run at once."""
    in_memory = True

    def collect[R](self, tasks: Sequence[Task[R]]) -> list[R]:
        """Run tasks whose results are small, and return the results."""
        return [task() for task in tasks]

    def store[S](self, tasks: Sequence[Task[tuple[Any, S]]]) -> tuple[Table, list[S]]:
        """Run tasks that each return a value to store and a small summary. Return the table and the summaries."""
        results = self.collect(tasks)
        return _MemoryTable([value for value, _ in results]), [summary for _, summary in results]

    def put(self, values: Iterable[Any]) -> Table:
        """Store values that this process has."""
        return _MemoryTable(list(values))

    def shuffle(self, tasks: Sequence[Task[Sequence[Any]]], count: int, merge: Callable[[list[Any]], Any]) -> Table:
        """Run tasks that each return `count` pieces, and store the merge of their first pieces, second, and so on."""
        return _MemoryTable([merge(list(pieces)) for pieces in zip(*self.collect(tasks), strict=True)])


@dataclass(frozen=True)
class Buckets[T]:
    """A value for each of some successive ranges of user codes, or of item codes.

    Methods that take `columns` call their function with a bucket's value and then its entry in each column, which is a
    sequence or other `Buckets`. A function may change its arguments only if their buckets are not used again.
    """

    backend: Backend
    tasks: Sequence[Task[T]]
    """For each bucket, the call that reads or computes its value."""
    spans: Sequence[slice]
    """The codes that each bucket covers."""
    table: Table | None = None
    """What the values are read from."""

    @staticmethod
    def of[R](value: R, rows: int) -> Buckets[R]:
        """One bucket, in memory."""
        return Buckets(Backend(), [partial(_same, value)], [slice(0, rows)])

    def __len__(self) -> int:
        return len(self.tasks)

    def __getitem__(self, bucket: int) -> T:
        """One bucket's value, in this process."""
        return self.tasks[bucket]()

    def __iter__(self) -> Iterator[T]:
        return (task() for task in self.tasks)

    def map[R](self, work: Callable[..., R], *columns: Sequence[Any] | np.ndarray | Buckets[Any]) -> Buckets[R]:
        """The results of `work`. It runs whenever they are used, unless they are cached."""
        inputs = (c.tasks if isinstance(c, Buckets) else [partial(_same, entry) for entry in c] for c in columns)
        tasks = [partial(_apply, work, *row) for row in zip(self.tasks, *inputs, strict=True)]
        return Buckets(self.backend, tasks, self.spans, self.table)

    def cache(self) -> Buckets[T]:
        """Compute the values once, and store them until `drop` or the end of the run."""
        return self.map(_without_summary).unzip()[0]

    def unzip[V, S](self: Buckets[tuple[V, S]]) -> tuple[Buckets[V], list[S]]:
        """Cache the first value of each pair, and collect the second."""
        table, summaries = self.backend.store(self.tasks)
        return self._reading(table), summaries

    def put[R](self, values: Iterable[R]) -> Buckets[R]:
        """Store a value from this process for each of these buckets."""
        return self._reading(self.backend.put(values))

    def drop(self) -> None:
        """Delete the table that these buckets, and any mapped from them, are read from."""
        if self.table is not None:
            self.table.drop()

    def collect[R](self, work: Callable[..., R], *columns: Sequence[Any] | np.ndarray | Buckets[Any]) -> list[R]:
        """The small results of `work`."""
        return list(chain.from_iterable(self.map(work, *columns)._by_slot(list)))

    def reduce(self, merge: Callable[[Iterable[T]], T]) -> T:
        """Merge the values, in order. Tasks merge their own first, so this process gets one for each slot."""
        return merge(self._by_slot(merge))

    def sum(self) -> T:
        return self.reduce(partial(reduce, add))

    def concatenate(self: Buckets[np.ndarray]) -> np.ndarray:
        return self.reduce(_concatenate)

    def regroup[R](self: Buckets[list[Any]], spans: Sequence[slice], merge: Callable[[list[Any]], R]) -> Buckets[R]:
        """Shuffle into other buckets. Each value has a piece for each of `spans`, and `merge` joins a span's pieces."""
        return replace(self, spans=spans)._reading(self.backend.shuffle(self.tasks, len(spans), merge))

    def slot_ranges(self) -> list[range]:
        """The buckets' numbers, in one range for each slot that has work."""
        count = min(len(self), self.backend.slots)
        return [range(*ends) for ends in pairwise(len(self) * slot // count for slot in range(count + 1))]

    def _by_slot[R](self, merge: Callable[[Iterable[T]], R]) -> list[R]:
        shares = ([self.tasks[bucket] for bucket in buckets] for buckets in self.slot_ranges())
        return self.backend.collect([partial(_merge_results, merge, tasks) for tasks in shares])

    def _reading(self, table: Table) -> Buckets[Any]:
        return Buckets(self.backend, [table.reader(bucket) for bucket in range(len(self.spans))], self.spans, table)


def even_spans(sizes: np.ndarray, count: int) -> list[slice]:
    """At most `count` ranges of codes with about the same total size. Each has a code, unless there are none."""
    ends = np.cumsum(sizes + 1)
    cuts = np.searchsorted(ends, np.arange(1, count) * ends.max(initial=0) // count, "right")
    return [slice(*pair) for pair in pairwise(np.unique([0, *cuts, len(sizes)]).tolist())] or [slice(0, 0)]


def transposed(
    rows: Buckets[csr_array], spans: Sequence[slice], finish: Callable[[csr_array], Any] | None = None
) -> Buckets[Any]:
    """Regroup buckets of a sparse matrix's rows into buckets of its columns, and pass each through `finish`."""
    return rows.map(partial(_split_columns, spans)).regroup(spans, partial(_join_columns, finish or _same))


def _split_columns(spans: Sequence[slice], rows: csr_array) -> list[csr_array]:
    columns = rows.T.tocsr()
    return [columns] if len(spans) == 1 else [columns[span] for span in spans]


def _join_columns[R](finish: Callable[[csr_array], R], pieces: list[csr_array]) -> R:
    return finish(pieces[0] if len(pieces) == 1 else hstack(pieces, format="csr"))


def _same[T](value: T) -> T:
    return value


def _apply[R](work: Callable[..., R], *inputs: Task[Any]) -> R:
    return work(*(task() for task in inputs))


def _without_summary[T](value: T) -> tuple[T, None]:
    return value, None


def _merge_results[T, R](merge: Callable[[Iterable[T]], R], tasks: Sequence[Task[T]]) -> R:
    return merge(task() for task in tasks)


def _concatenate(arrays: Iterable[np.ndarray]) -> np.ndarray:
    parts = list(arrays)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
