"""Brings a task's error back to the driver as what it was, and tells passing faults from lasting ones."""

import builtins
import json
import re
import traceback

from shortlist import errors
from shortlist.errors import JobFailed, ShortlistError, Unreachable, is_passing

_LOST = re.compile(
    r"(ExecutorLostFailure|FetchFailed|StatusCode\.UNAVAILABLE|(OS|Timeout|Connection\w*)Error: |Unreachable: ).*"
)
# An executor exits with code 52 when its heap is full.
_OUT_OF_MEMORY = re.compile(r".*(OutOfMemory|exceeding (physical )?memory limits|OOMKilled|exited with code 52\b).*")
_CAUSE = re.compile(r"Python worker exited unexpectedly.*|^[\w.]*(Error|Exception): .*", re.MULTILINE)
_LONGEST_CAUSE = 300


def describe(error: Exception) -> str:
    """An error as JSON. A passing fault is raised instead, so that Spark runs the task again."""
    if is_passing(error):
        raise error
    kind = next(kind for kind in type(error).__mro__ if _error_class(kind.__name__) is kind)
    text = (
        str(error) if kind is type(error) or isinstance(error, ShortlistError) else f"{type(error).__name__}: {error}"
    )
    arguments = [error.errno, error.strerror] if isinstance(error, OSError) and error.errno else [text]
    return json.dumps([kind.__name__, arguments, "".join(traceback.format_exception(error))])


def restore(description: str) -> Exception:
    """The error that `describe` was given, as its nearest class among Python's and Shortlist's."""
    name, arguments, trace = json.loads(description)
    kind = _error_class(name) or RuntimeError
    error = kind(*arguments)
    if not isinstance(error, ShortlistError):
        error.add_note(f"In a Spark task:\n{trace}")
    return error


def of_job(error: Exception) -> ShortlistError:
    """The error for a job that Spark itself gave up on. Only lost machines and connections are worth another try."""
    text = str(error)
    if cause := _OUT_OF_MEMORY.search(text):
        advice = "Raise spark.executor.memory and spark.executor.memoryOverhead in engine.config."
        return JobFailed(f"A Spark job ran out of memory ({cause[0].strip()[:_LONGEST_CAUSE]}). {advice}")
    if cause := _LOST.search(text):
        return Unreachable(f"A Spark job lost its executors or its storage: {cause[0][:_LONGEST_CAUSE]}")
    causes = [cause[0] for cause in _CAUSE.finditer(text)] or text.strip().splitlines()[:1] or [type(error).__name__]
    return JobFailed(f"A Spark job failed: {causes[-1][:_LONGEST_CAUSE]}")


def _error_class(name: str) -> type[Exception] | None:
    """Unicode errors and groups are left to their base classes, since they cannot be made from a message."""
    kind = getattr(errors, name, None) or getattr(builtins, name, None)
    is_plain = isinstance(kind, type) and not issubclass(kind, UnicodeError | BaseExceptionGroup)
    return kind if is_plain and isinstance(kind, type) and issubclass(kind, Exception) else None
