"""Runs kernels that release the GIL over blocks of rows, on a pool of threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from itertools import pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

from shortlist.config.machine import usable_cpus
from shortlist.errors import InputError

_this_thread = threading.local()


def thread_count() -> int:
    """The limit of `using_threads`, else `SHORTLIST_THREADS`, else the CPUs that this process may use."""
    if limit := getattr(_this_thread, "limit", None):
        return limit
    if written := os.environ.get("SHORTLIST_THREADS", "").strip():
        if not written.isdecimal() or int(written) < 1:
            raise InputError(f"SHORTLIST_THREADS cannot be '{written}'. Set it to 1 or more, or unset it.")
        return int(written)
    return usable_cpus()


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Set the number of threads for the work that this thread starts."""
    before, _this_thread.limit = getattr(_this_thread, "limit", None), count
    try:
        yield
    finally:
        _this_thread.limit = before


def run_blocks[Block, Result](work: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """The result of `work` for each block, in order. A call made from inside `work` stays on its thread."""
    threads = min(thread_count(), len(blocks))
    with one_blas_thread:
        if threads <= 1:
            return [work(block) for block in blocks]
        with ThreadPoolExecutor(threads, initializer=setattr, initargs=(_this_thread, "limit", 1)) as pool:
            return list(pool.map(work, blocks))


def even_blocks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def balanced_blocks(indptr: np.ndarray, size: int = 2**15, row_cost: int = 8) -> list[slice]:
    """Runs of sparse rows that hold about `size` entries each, or more where that would make very many.

    The cuts never depend on the number of threads, so neither can a result.
    """
    rows = len(indptr) - 1
    work = indptr - indptr[0] + row_cost * np.arange(rows + 1)
    cuts = np.searchsorted(work, np.arange(0, work[-1], max(size, work[-1] // 128)))
    return [slice(start, stop) for start, stop in pairwise(np.unique([*cuts, rows]).tolist())]


class _OneBlasThread:
    """Limits BLAS to one thread: its own would compete with ours, and their number changes how it rounds.

    The limit is process-wide, so it is lifted only when the last thread that asked for it leaves.
    """

    def __init__(self) -> None:
        self._lock, self._holders, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._limit.close()


@cache
def _libraries() -> ThreadpoolController:
    import_module("scipy.linalg")  # Numba calls SciPy's BLAS, which must be loaded to be found
    return ThreadpoolController()


one_blas_thread = _OneBlasThread()
