"""Checks everything that a run will depend on, and leaves the home and its stores as they were."""

import logging
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from shutil import disk_usage
from typing import Literal

from shortlist.api.options import overrides
from shortlist.config.redaction import redact
from shortlist.config.services import public_url
from shortlist.config.settings import Settings
from shortlist.engine import check_engine, has_mllib, start_engine
from shortlist.engine.executors import Executor, UnfitExecutors, survey
from shortlist.engine.jvm import check_java, delta_package
from shortlist.errors import ShortlistError
from shortlist.pipeline.train.candidates import check_settings
from shortlist.storage.home import Home, PathLike
from shortlist.storage.lake import Lake
from shortlist.storage.ownership import lake_of
from shortlist.storage.postgres import reachable_url
from shortlist.storage.spark_lake import SparkLake
from shortlist.tracking import store_uri

log = logging.getLogger("shortlist")
_MOST_WAIT_SECONDS = 180
_SHOWN_LIBRARIES = ("numba", "numpy", "pyarrow")


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str
    """What was found, or else the fault and its fix. It holds no credentials."""


def doctor(home: PathLike | None = None, *, spark: str | None = None) -> list[Finding]:
    """Check the settings, the stores, Java, the engine with Delta, and each executor. Faults are returned."""
    place, report = Home.at(home), _Report()
    with ExitStack() as stack:
        with report.checking("settings") as found:
            settings = place.settings(overrides({"spark": spark}))
            services = place.services()
            found(str(place.config) if place.config.exists() else "the defaults")
        if report.failed("settings"):
            return report.findings
        with report.checking("home", "Check its owner and rights") as found:
            tried = stack.enter_context(_home_to_try(place))
            tried.secret()
            found(f"{place.root}{'' if place.exists else ' can be made'}, {disk_usage(tried.root).free >> 30} GB free")
        if report.failed("home"):
            return report.findings
        with report.checking("storage", "Check that Shortlist may write and delete there") as found:
            _try_storage(lake_of(tried))
            found(services.lake or str(place.lake))
        with report.checking("MLflow", f"Restore {place.mlflow} from a backup") as found:
            store_uri(tried) if services.mlflow_store else _try_sqlite(place.mlflow)
            found(public_url(services.mlflow_store) if services.mlflow_store else str(place.mlflow))
        with report.checking("Dagster", f"Restore {place.dagster} from a backup, or delete it") as found:
            store = services.dagster_store
            reachable_url(store, "dagster_store") if store else _try_sqlite(place.dagster / "history")
            found(public_url(store) if store else str(place.dagster))
        _check_engine(report, tried, settings, place.root)
    if tried == place:
        return report.findings
    lost = f"See {tried.work / 'spark.log'}", "To keep its log, make the home with `shortlist init`"
    return [
        replace(f, detail=f.detail.replace(*lost).replace(str(tried.root), str(place.root))) for f in report.findings
    ]


class _Report:
    def __init__(self) -> None:
        self.findings: list[Finding] = []

    def add(self, check: str, status: Literal["passed", "failed", "skipped"], detail: str) -> None:
        self.findings.append(Finding(check, status, redact(detail)))

    def failed(self, *checks: str) -> bool:
        return any(finding.check in checks and finding.status == "failed" for finding in self.findings)

    @contextmanager
    def checking(self, check: str, fix: str = "Set SHORTLIST_DEBUG=1 to see more") -> Iterator[Callable[[str], None]]:
        """The block says what it found, or raises. `fix` is for errors that do not name their own."""
        try:
            yield lambda detail: self.add(check, "passed", detail)
        except ShortlistError as error:
            self.add(check, "failed", str(error))
        except Exception as error:
            if os.environ.get("SHORTLIST_DEBUG"):
                raise
            summary = str(getattr(error, "java_exception", error)).strip().partition("\n")[0]
            self.add(check, "failed", f"{type(error).__name__}: {summary.rstrip('.')}. {fix}.")


@contextmanager
def _home_to_try(home: Home) -> Iterator[Home]:
    """The home, or a stand-in with its settings on the same disk, if it has not been made yet."""
    nearest = next(folder for folder in (home.work, home.root, *home.root.parents) if folder.exists())
    with tempfile.TemporaryDirectory(prefix="shortlist-doctor-", dir=nearest) as folder:
        if home.exists:
            yield home.create()
            return
        stand_in = Home(Path(folder))
        if home.config.exists():
            stand_in.config.write_bytes(home.config.read_bytes())
        yield stand_in.create()


def _try_storage(lake: Lake) -> None:
    import pyarrow as pa

    with lake.scratch() as name:
        lake.put(name, pa.table({"id": [1]}))
        lake.get(name)


def _try_sqlite(folder: Path) -> None:
    for database in folder.glob("*.db"):
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)


def _check_engine(report: _Report, home: Home, settings: Settings, base: Path) -> None:
    if has_mllib(settings):
        with report.checking("Java") as found:
            found(check_java())
    else:
        report.add("Java", "skipped", "this engine needs none here")
    if not report.failed("Java"):
        with report.checking("engine"):
            check_engine(settings)
    if not report.failed("Java", "engine"):
        with report.checking("models and rules") as found:
            check_settings(settings, base)
            found(", ".join(settings.models) or "the default models")
    if report.failed("storage", "Java", "engine", "models and rules"):
        report.add("Delta", "skipped", "until the faults above are mended")
        return
    with ExitStack() as stack:
        try:
            stack.enter_context(home.lock().acquire(blocking=False))
        except TimeoutError:
            report.add("engine", "skipped", "a run on this home is using it")
            return
        _start_engine(report, home, settings)


def _start_engine(report: _Report, home: Home, settings: Settings) -> None:
    log.info("Starting the engine")
    wait = min(settings.engine.wait_seconds, _MOST_WAIT_SECONDS)
    settings = settings.model_copy(update={"engine": settings.engine.model_copy(update={"wait_seconds": wait})})
    executors: list[Executor] = []
    with report.checking("engine") as found:
        try:
            with start_engine(home, settings) as tables:
                target = str(settings.spark).partition(";")[0]
                found(f"Spark {tables.spark.version} at {target}" if settings.spark else f"Sail {version('pysail')}")
                _check_delta(report, tables, settings)
                executors += survey(tables.spark, settings) if settings.spark else []
        except UnfitExecutors as unfit:
            report.add("Delta", "skipped", "until the executors are mended")
            executors += unfit.executors
    for executor in executors:
        libraries = ", ".join(f"{name} {executor.versions[name]}" for name in _SHOWN_LIBRARIES)
        fit = f"Python {executor.python_version}, {libraries}; runs {executor.code}"
        fault = executor.fault()
        report.add(f"executor on {executor.host}", "failed" if fault else "passed", fault or fit)


def _check_delta(report: _Report, tables: SparkLake, settings: Settings) -> None:
    if has_mllib(settings):
        fix = f"engine.jars, if set, must name the jar of {delta_package()} and those that it depends on"
    else:
        fix = f"A Connect server needs --packages {delta_package()} and Delta's extension and catalog"
    with report.checking("Delta", fix) as found, tables.lake.scratch() as name:
        tables.write(name, tables.spark.range(3))
        if tables.lake.rows(name) != 3:
            raise ShortlistError(f"What the engine wrote is not in {tables.lake.root}. Share it with every worker.")
        found("the engine wrote a table, and it was read back")
