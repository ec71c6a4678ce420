"""Starts Apache Spark with Delta, with its driver in this process."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortlist.config.machine import usable_cpus
from shortlist.config.redaction import redacted_log
from shortlist.config.settings import Settings
from shortlist.engine.reach import require_reachable
from shortlist.errors import InputError, ShortlistError
from shortlist.storage.home import Home

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

type Connect = Callable[[dict[str, Any]], SparkSession]

_OLDEST_JAVA = 25
_LOG_LAG_SECONDS = 0.5
_ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
_NO_JAR = re.compile(r"unresolved dependency|download failed")
_SET_EVERY_TIME = ("spark.sql.warehouse.dir", "spark.checkpoint.dir")
_launched_with: dict[str, Any] = {}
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
    if not settings.spark:
        return
    if has_mllib(settings):
        check_java()
        if missing := [jar for jar in settings.engine.jars if "://" not in jar and not Path(jar).is_file()]:
            raise InputError(f"engine.jars names {missing[0]}, which does not exist.")
    if (packed := settings.engine.environment) and not (Path(packed).is_file() and packed.endswith(_ARCHIVES)):
        raise InputError(f"engine.environment names {packed}, which is not a file ending in {', '.join(_ARCHIVES)}.")
    require_reachable(settings.spark)


def check_java() -> str:
    """The version of the Java that Spark would use."""
    folder = os.environ.get("JAVA_HOME")
    if not (java := shutil.which("java", path=f"{folder}/bin" if folder else None)):
        missing = f"there is none in JAVA_HOME ({folder}). Correct it" if folder else "none was found. Install it"
        raise InputError(f"Apache Spark needs Java {_OLDEST_JAVA}, and {missing}, or leave out --spark.")
    found = _java_version(java)
    if int(found.partition(".")[0] or 0) < _OLDEST_JAVA:
        raise InputError(
            f"Apache Spark needs Java {_OLDEST_JAVA}, and {java} {f'is version {found}' if found else 'does not run'}. "
            f"Install Java {_OLDEST_JAVA}, and point JAVA_HOME at it."
        )
    return found


@cache
def _java_version(java: str) -> str:
    said = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace", check=False).stderr
    found = re.search(r'version "(\d[\d.]*)', said)
    return found[1] if found else ""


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
) -> SparkSession:
    """Start a session. `properties` and the Maven `packages` are what the lake needs besides Delta."""
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException, PySparkRuntimeError

    check_engine(settings)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    log = home.work / "spark.log"
    config = _jvm_config(settings, scratch, packages) | dict(properties) | settings.engine.config
    _end_jvm_unless_launched_with({name: value for name, value in config.items() if name not in _SET_EVERY_TIME})
    try:
        with _output_to(log):
            return connect(config)
    except PySparkRuntimeError:
        fault = _first_fault(log)
        fix = " It needs a Maven repository, or the Delta jars named in engine.jars." if _NO_JAR.search(fault) else ""
        fix = fix or (" Check the properties in engine.config." if settings.engine.config else "")
        raise ShortlistError(f"Apache Spark did not start: {fault}.{fix} See {log}.") from None
    except (Py4JError, PySparkException) as error:
        cause = str(getattr(error, "java_exception", error)).partition("\n")[0].rstrip(".")
        raise ShortlistError(f"Apache Spark did not start: {cause}. See {log}.") from None


def _first_fault(log: Path) -> str:
    time.sleep(_LOG_LAG_SECONDS)
    said = re.search(r"^(Exception|Error|Invalid|Unrecognized).*", log.read_text(errors="replace"), re.MULTILINE)
    return said[0].removeprefix('Exception in thread "main" ').rstrip(".")[:300] if said else "its JVM ended"


def _end_jvm_unless_launched_with(config: Mapping[str, Any]) -> None:
    """End an idle JVM of other settings. It outlives its session, and keeps its jars, memory and properties."""
    from pyspark import SparkContext

    gateway = SparkContext._gateway
    if gateway and _launched_with and _launched_with != config and not SparkContext._active_spark_context:
        gateway.shutdown()
        gateway.proc.communicate()  # it ends when its input does
        SparkContext._gateway = SparkContext._jvm = gateway = None
    if not gateway:
        _launched_with.clear()
        _launched_with.update(config)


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
        cores = usable_cpus()
        config |= {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            # The defaults of 200 and 50 suit a cluster, and cost one machine seconds for every step.
            "spark.sql.shuffle.partitions": 4 * cores,
            "spark.databricks.delta.snapshotPartitions": 1,
        }
    return config


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Point both standard streams at a file. A JVM started meanwhile writes there for good."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with redacted_log(log) as descriptor:
            for stream in saved:
                os.dup2(descriptor, stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)
