"""The time and the peak memory of a piece of work. Linux only."""

import ctypes
import gc
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from time import perf_counter
from typing import Any

import psutil
import pyarrow as pa

_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass(frozen=True)
class Measured:
    value: Any
    """What the work returned."""
    seconds: float
    peak_bytes: int


def in_this_process(work: Callable[[], Any]) -> Measured:
    """The peak is what the work added to the process, so its input is not counted."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse, unseen, what earlier work has freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, start = _high_water_mark(), perf_counter()
    value = work()
    seconds = perf_counter() - start
    return Measured(value, seconds, max(0, _high_water_mark() - before))


def in_processes(work: Callable[[], Any], roots: Iterable[int]) -> Measured:
    """The peak is all that the processes with the ids `roots` and their descendants used at once, by sampling."""
    processes, done = [psutil.Process(root) for root in roots], Event()

    def watch() -> int:
        peak = _resident(processes)
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            peak = max(peak, _resident(processes))
        return peak

    with ThreadPoolExecutor(1) as thread:
        peak, start = thread.submit(watch), perf_counter()
        try:
            value = work()
            seconds = perf_counter() - start
        finally:
            done.set()
    return Measured(value, seconds, peak.result())


def command(arguments: Sequence[object], environment: Mapping[str, str] | None = None) -> Measured:
    """A command from its start to its exit. What it prints is shown only if it fails."""
    words, variables = list(map(str, arguments)), {**os.environ, **(environment or {})}
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(words, env=variables, stdout=log, stderr=log) as process:
            measured = in_processes(process.wait, [process.pid])
        if process.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(f"{' '.join(words)} failed:\n{log.read().decode()[-4000:]}")
    return measured


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _resident(roots: Sequence[psutil.Process]) -> int:
    """A process may end at any moment."""
    family, total = set(roots), 0
    for root in roots:
        with suppress(psutil.NoSuchProcess):
            family.update(root.children(recursive=True))
    for process in family:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
