"""Starts and stops the Spark engine: embedded Sail, or Apache Spark with Delta."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortlist.config.settings import Settings
from shortlist.errors import InputError, ShortlistError
from shortlist.home import Home
from shortlist.lake import Lake, SparkLake

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Connect = Callable[[dict[str, Any]], "SparkSession"]
_EVERY_ENGINE = {"spark.sql.session.timeZone": "UTC"}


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


def plain_session(config: Mapping[str, Any]) -> "SparkSession":
    from pyspark.sql import SparkSession

    return SparkSession.builder.config(map=dict(config)).getOrCreate()


@contextmanager
def start_engine(home: Home, settings: Settings, connect: Connect = plain_session) -> Iterator[SparkLake]:
    """Run the engine that the settings name, and give the home's lake as it sees it."""
    with ExitStack() as stack:
        stack.callback(os.environ.pop, "SPARK_CONNECT_MODE_ENABLED", None)  # or a later JVM session is refused
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="shortlist-")))
        location = str(home.lake)
        if has_mllib(settings):
            spark = _start_jvm(home, settings, scratch, connect)
        elif settings.spark:
            spark = connect({"spark.remote": settings.spark, **_EVERY_ENGINE, **settings.engine.config})
        else:
            spark = connect({"spark.remote": stack.enter_context(_sail_server()), **_EVERY_ENGINE})
            # Sail cannot open a path with a space or an accent in it.
            (scratch / "lake").symlink_to(home.lake)
            location = str(scratch / "lake")
        stack.callback(spark.stop)
        tables = SparkLake(Lake(home.lake), spark, location)
        if settings.spark and not settings.spark.startswith("local"):
            _require_shared_lake(tables)
        yield tables


@contextmanager
def _sail_server() -> Iterator[str]:
    os.environ.setdefault("RUST_LOG", "off")
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer(ip="127.0.0.1")
    server.start(background=True)
    try:
        host, port = server.listening_address or ("", 0)
        yield f"sc://{host}:{port}"
    finally:
        server.stop()


def _start_jvm(home: Home, settings: Settings, scratch: Path, connect: Connect) -> "SparkSession":
    from pyspark.errors import PySparkRuntimeError

    check_engine(settings)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    log = home.work / "spark.log"
    try:
        with _output_to(log):
            return connect(_jvm_config(settings, scratch))
    except PySparkRuntimeError:
        raise ShortlistError(
            f"Apache Spark did not start; see {log}. It needs Java 17 or later, and either access to a Maven "
            "repository or the Delta jars named in engine.jars."
        ) from None


def _jvm_config(settings: Settings, scratch: Path) -> dict[str, Any]:
    spark_series = ".".join(version("pyspark").split(".")[:2])
    config: dict[str, Any] = {
        **_EVERY_ENGINE,
        "spark.master": "local[*]" if settings.spark == "local" else settings.spark,
        "spark.app.name": "shortlist",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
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
        config["spark.jars.packages"] = f"io.delta:delta-spark_{spark_series}_2.13:{version('delta-spark')}"
    if str(settings.spark).startswith("local"):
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


def _require_shared_lake(tables: SparkLake) -> None:
    import pyarrow as pa

    try:
        with tables.staged("probe", pa.table({"probe": [1]})) as probe:
            probe.collect()
    except Exception as error:
        raise InputError(
            f"This Spark cannot read the lake at {tables.lake.root}. Mount the home at that path on every worker."
        ) from error
