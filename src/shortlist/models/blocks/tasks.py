"""Tasks, the large values that they pass on, and blocks of such values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np


class Held[T]:
    """A large value. Within a process it is the value itself, and between processes it travels as a file.

    A task that changes what it gets must return it, held anew, and the old one must not be used again.
    What a task returns held must not itself hold anything.
    """

    def __init__(self, value: T) -> None:
        self._value = value

    def get(self) -> T:
        return self._value


class Runner:
    """Runs tasks in turn, in this process and in memory."""

    slots = 1
    """How many tasks run at once."""

    def map[R](self, work: Callable[..., R], *columns: Iterable[Any]) -> list[R]:
        """One task for each row of the columns. A task may be run twice."""
        return [work(*row) for row in zip(*columns, strict=True)]


@dataclass(frozen=True)
class Blocks[T]:
    """A value for each of some successive runs of users, or of items."""

    runner: Runner
    held: Sequence[Held[T]]
    spans: Sequence[slice]
    """The codes that each block covers."""

    @staticmethod
    def single[R](value: R, rows: int) -> Blocks[R]:
        return Blocks(Runner(), [Held(value)], [slice(0, rows)])

    def __len__(self) -> int:
        return len(self.held)

    def like[R](self, held: Sequence[Held[R]]) -> Blocks[R]:
        return Blocks(self.runner, held, self.spans)

    def each[R](self, work: Callable[..., R], *columns: Iterable[Any]) -> list[R]:
        """The small results of `work`, which is given a block's value and its entry in each column."""
        return self.runner.map(partial(_on_value, work), self.held, *columns)

    def map[R](self, work: Callable[..., R], *columns: Iterable[Any]) -> Blocks[R]:
        """As `each`, for large results."""
        return self.like(self.each(partial(holding, work), *columns))

    def total(self, work: Callable[[T], np.ndarray]) -> np.ndarray:
        return self.map(work).summed()

    def summed(self: Blocks[np.ndarray]) -> np.ndarray:
        first, *others = self.held
        return sum((part.get() for part in others), first.get())

    def joined(self, work: Callable[..., np.ndarray], *columns: Iterable[Any]) -> np.ndarray:
        return np.concatenate([part.get() for part in self.map(work, *columns).held])

    def improve(
        self, solve: Callable[[T, np.ndarray, np.ndarray], object], fixed: np.ndarray, factors: np.ndarray
    ) -> None:
        """Have `solve` change each block's rows of `factors` in place, given the whole of `fixed`."""
        tasks = [[(self.held[at], Held(factors[self.spans[at]])) for at in line] for line in self.lines()]
        solved = chain.from_iterable(self.runner.map(partial(_improved, solve, Held(fixed)), tasks))
        for span, rows in zip(self.spans, solved, strict=True):
            factors[span] = rows.get()

    def lines(self) -> list[np.ndarray]:
        """The blocks' numbers, in a run for each slot. What a task's blocks share is then read once."""
        return np.array_split(np.arange(len(self)), min(len(self), self.runner.slots))


def holding[R](work: Callable[..., R], *arguments: Any) -> Held[R]:
    return Held(work(*arguments))


def even_spans(sizes: np.ndarray, count: int) -> list[slice]:
    """At most `count` runs of codes with about the same total size. Each has a code, unless there are none."""
    ends = np.cumsum(sizes + 1)
    cuts = np.searchsorted(ends, np.arange(1, count) * ends.max(initial=0) // count, "right")
    return [slice(*pair) for pair in pairwise(np.unique([0, *cuts, len(sizes)]).tolist())] or [slice(0, 0)]


def _on_value[R](work: Callable[..., R], held: Held[Any], *others: Any) -> R:
    return work(held.get(), *others)


def _improved(
    solve: Callable[..., object], held: Held[np.ndarray], line: Sequence[tuple[Held[Any], Held[np.ndarray]]]
) -> list[Held[np.ndarray]]:
    fixed, solved = held.get(), [own.get() for _, own in line]
    for (block, _), factors in zip(line, solved, strict=True):
        solve(block.get(), fixed, factors)
    return [Held(factors) for factors in solved]
