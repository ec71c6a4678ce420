"""Asks a Spark's executors what they have, and says what they lack."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from threading import Thread
from typing import TYPE_CHECKING

from shortlist.config.settings import Settings
from shortlist.engine.shipping import own_modules, ship
from shortlist.errors import InputError, ShortlistError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger("shortlist")

LIBRARIES = (
    "deltalake",
    "lightgbm",
    "numba",
    "numpy",
    "optuna",
    "pandas",
    "pyarrow",
    "pydantic",
    "scipy",
    "threadpoolctl",
    "tqdm",
)
"""What tasks import."""
_OR_PACK = "or send a packed environment with engine.environment"
_NO_PYTHON = re.compile(
    r"Cannot run program[^\n]*|Python in worker has different version[^,]*|Error from python worker"
)
_PATIENCE_SECONDS = 30
_MOST_CORES = 10_000


@dataclass(frozen=True)
class Executor:
    """The Python, libraries and code that one executor has."""

    host: str
    folder: str
    """Its working folder, which tells it from others on its host."""
    python: str
    python_version: str
    versions: dict[str, str | None]
    failures: dict[str, str]
    """The modules that could not be imported, with the errors."""
    code: str | None
    """The folder that it runs Shortlist from."""

    def fault(self) -> str | None:
        """What would break a task here, and the fix."""
        wrong = [name for name, found in self.versions.items() if _series(found) != _series(version(name))]
        if wrong:
            has = [f"{n} {self.versions[n]}" if self.versions[n] else f"no {n}" for n in wrong]
            pins = " ".join(f"{name}=={version(name)}" for name in wrong)
            return (
                f"The executor on {self.host} has {', '.join(has)}, unlike the driver. "
                f"On every worker run `{self.python} -m pip install {pins}`, {_OR_PACK}."
            )
        for module, error in self.failures.items():
            return (
                f"The executor on {self.host} cannot import {module}: {error}. "
                f"Install what is missing for {self.python} on every worker, {_OR_PACK}."
            )
        return None


class UnfitExecutors(InputError):
    """Some executor lacks what tasks need."""

    def __init__(self, executors: Sequence[Executor]) -> None:
        super().__init__(next(filter(None, map(Executor.fault, executors))))
        self.executors = executors


def prepare_executors(spark: SparkSession, settings: Settings, scratch: Path) -> None:
    """Send executors the code, and refuse at once those on which a task would fail later."""
    ship(spark, settings, scratch)
    if str(settings.spark).startswith("local") and not (settings.engine.python or settings.engine.environment):
        return
    executors = survey(spark, settings)
    if any(map(Executor.fault, executors)):
        raise UnfitExecutors(executors)


def survey(spark: SparkSession, settings: Settings) -> list[Executor]:
    """The executors that have joined, of which this waits for the first."""
    answer: Future[list[Executor]] = Future()

    def ask() -> None:
        try:
            answer.set_result(_ask_every_core(spark, ["shortlist", *LIBRARIES, *own_modules(settings)]))
        except Exception as error:
            answer.set_exception(error)

    # Spark itself would wait for ever. Stopping the session ends the thread.
    (asking := Thread(target=ask, daemon=True)).start()
    limit = settings.engine.wait_seconds
    asking.join(min(limit, _PATIENCE_SECONDS))
    if asking.is_alive() and limit > _PATIENCE_SECONDS:
        log.info("Waiting for Spark's executors")
        asking.join(limit - _PATIENCE_SECONDS)
    if not answer.done():
        raise ShortlistError(
            f"No executor answered in {limit:g} seconds. Check that a worker has a core and spark.executor.memory "
            "free, runs the driver's version of Spark and can reach the driver, or raise engine.wait_seconds."
        )
    if cause := _NO_PYTHON.search(str(answer.exception())):
        raise InputError(
            f"The executors cannot start Python ({cause[0]}). "
            f"Set engine.python to a Python {_series(python_version())} that every worker has, {_OR_PACK}."
        )
    return answer.result()


def _ask_every_core(spark: SparkSession, modules: Sequence[str]) -> list[Executor]:
    """Describe each executor, with a task for each core, and repeat while more executors join."""
    from pyspark.sql import functions as F

    describe = F.udf(_describer(LIBRARIES, modules), "string", useArrow=False).asNondeterministic()
    found: dict[tuple[str, str], Executor] = {}
    while True:
        known = len(found)
        for (text,) in spark.range(_MOST_CORES).select(describe("id").alias("facts")).dropna().collect():
            executor = Executor(**json.loads(text))
            found[executor.host, executor.folder] = executor
        if len(found) == known:
            return [found[key] for key in sorted(found)]


def _describer(libraries: Sequence[str], modules: Sequence[str]) -> Callable[[int], str | None]:
    """A function that describes its executor. It is pickled whole for a bare Python, so uses no global name."""
    answered = False

    def describe(_: int) -> str | None:
        nonlocal answered
        if answered:  # each task has a copy of its own
            return None
        answered = True

        import gc
        import importlib.metadata
        import json
        import os
        import platform
        import sys

        versions: dict[str, str | None] = {}
        for name in libraries:
            try:
                versions[name] = importlib.metadata.version(name)
            except importlib.metadata.PackageNotFoundError:
                versions[name] = None
        failures = {}
        for module in modules:
            try:
                importlib.import_module(module)
            except Exception as error:
                failures[module] = f"{type(error).__name__}: {error}".splitlines()[0]
        gc.freeze()  # Spark collects garbage after every task, which would walk through all that was just imported
        facts = {
            "host": os.environ.get("SHORTLIST_WORKER") or platform.node(),
            "folder": os.path.realpath("."),
            "python": sys.executable,
            "python_version": platform.python_version(),
            "code": None if "shortlist" in failures else sys.modules["shortlist"].__path__[0],
        }
        return json.dumps(facts | {"versions": versions, "failures": failures})

    return describe


def _series(release: str | None) -> str:
    """The major and minor version. Releases that share them read each other's pickles."""
    return ".".join((release or "").split(".")[:2])
