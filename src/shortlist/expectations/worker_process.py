"""Runs the built-in suites in a second process, which loads Great Expectations while the first reads the files.

The library takes seconds to import, and a thread could not do that beside other Python code.
"""

import atexit
import gc
import os
import pickle
import subprocess
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shortlist.expectations.reports import ExpectationResult

_waiting: list[subprocess.Popen[bytes]] = []


def start() -> None:
    """Start a process for the next `validate_files`. It pays only where the library is not imported yet."""
    if _waiting:
        return
    # -P keeps a file in the working folder from shadowing a library.
    command = [sys.executable, "-P", "-m", __name__]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    _waiting.append(process)
    atexit.register(dismiss)


def dismiss() -> None:
    """End a process that has no file to validate."""
    while _waiting:
        with _waiting.pop() as process:
            process.kill()


def validate_files(*arguments: Any) -> list[ExpectationResult]:
    """As `suites.validate_files`. If the other process fails, the suites run here, where their error can be seen."""
    from shortlist.expectations import suites

    if _waiting:
        process = _waiting.pop()
        answer, _ = process.communicate(pickle.dumps(arguments))
        if process.returncode == 0:
            return pickle.loads(answer)
    return suites.validate_files(*arguments)


def _serve() -> None:
    gc.disable()
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    from shortlist.config.settings import ValidationSettings
    from shortlist.expectations import suites

    # An empty file makes the library load, and compile its templates, before the real files are known.
    suites.validate_files([suites.FileSummary(batch=0, rows=0, faults={})], ValidationSettings())
    answers.write(pickle.dumps(suites.validate_files(*pickle.load(sys.stdin.buffer))))
    answers.flush()
    os._exit(0)  # unloading the libraries would keep the first process waiting


if __name__ == "__main__":
    _serve()
