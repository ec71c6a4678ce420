"""Starts Apache Spark with Delta, with its driver in this process."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortlist.config.settings import Settings
from shortlist.errors import InputError, ShortlistError
from shortlist.home import Home

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Connect = Callable[[dict[str, Any]], "SparkSession"]

DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}


def delta_package() -> str:
    """The Maven coordinates of the Delta that suits the installed pyspark."""
    spark_series = ".".join(version("pyspark").split(".")[:2])
    return f"io.delta:delta-spark_{spark_series}_2.13:{version('delta-spark')}"


def check_engine(settings: Settings) -> None:
    """Refuse, before anything is written, an engine that cannot start."""
    if not has_mllib(settings):
        return
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise InputError("Apache Spark needs Java 17 or later, and none was found. Install it, or leave out --spark.")
    if missing := [jar for jar in settings.engine.jars if "://" not in jar and not Path(jar).is_file()]:
        raise InputError(f"engine.jars names {missing[0]}, which does not exist.")


def has_mllib(settings: Settings) -> bool:
    """Whether the engine is Apache Spark with its driver in this process."""
    return bool(settings.spark) and not str(settings.spark).startswith("sc://")


def start_jvm(
    home: Home,
    settings: Settings,
    scratch: Path,
    connect: Connect,
    properties: Mapping[str, Any],
    packages: Sequence[str] = (),
) -> "SparkSession":
    """`properties` and the Maven `packages` are what the lake needs besides Delta."""
    from pyspark.errors import PySparkRuntimeError

    check_engine(settings)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    log = home.work / "spark.log"
    try:
        with _output_to(log):
            return connect(dict(properties) | _jvm_config(settings, scratch, packages))
    except PySparkRuntimeError:
        raise ShortlistError(
            f"Apache Spark did not start; see {log}. It needs Java 17 or later, and either access to a Maven "
            "repository or the Delta jars named in engine.jars."
        ) from None


def _jvm_config(settings: Settings, scratch: Path, packages: Sequence[str]) -> dict[str, Any]:
    config: dict[str, Any] = {
        "spark.master": "local[*]" if settings.spark == "local" else settings.spark,
        "spark.app.name": "shortlist",
        **DELTA,
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.checkpoint.dir": str(scratch / "checkpoints"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.memory": "4g",
        "spark.driver.maxResultSize": "0",
    }
    if settings.engine.jars:
        config["spark.jars"] = ",".join(settings.engine.jars)
    else:
        config["spark.jars.packages"] = ",".join([delta_package(), *packages])
    if str(settings.spark).startswith(("local", "spark://127.0.0.1:", "spark://localhost:")):
        cores = os.cpu_count() or 1
        config |= {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            # The defaults of 200 and 50 suit a cluster, and cost one machine seconds for every step.
            "spark.sql.shuffle.partitions": 4 * cores,
            "spark.databricks.delta.snapshotPartitions": 1,
        }
    return config | settings.engine.config


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Point both standard streams at a file. A JVM started meanwhile writes there for good."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    log.touch(mode=0o600)
    try:
        with log.open("w") as file:
            for stream in saved:
                os.dup2(file.fileno(), stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)
