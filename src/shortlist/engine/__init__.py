"""Starts and stops the Spark engine: embedded Sail, or Apache Spark with Delta."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from shortlist.config.redaction import redacted_errors
from shortlist.config.settings import Settings
from shortlist.engine.executors import prepare_executors
from shortlist.engine.jvm import Connect, check_engine, has_mllib, start_jvm
from shortlist.errors import InputError
from shortlist.storage.aws import environment
from shortlist.storage.home import Home
from shortlist.storage.lake import STAGING
from shortlist.storage.ownership import lake_of
from shortlist.storage.s3 import S3Folder
from shortlist.storage.spark_lake import SparkLake

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["Connect", "check_engine", "embedded_session", "has_mllib", "plain_session", "start_engine"]

_EVERY_ENGINE = {"spark.sql.session.timeZone": "UTC"}
_CHECKPOINTS = f"{STAGING}/checkpoints"


def plain_session(config: Mapping[str, Any]) -> SparkSession:
    from pyspark.sql import SparkSession

    return SparkSession.builder.config(map=dict(config)).getOrCreate()


@contextmanager
def start_engine(home: Home, settings: Settings, connect: Connect = plain_session) -> Iterator[SparkLake]:
    """Run the engine that the settings name, and give the home's lake as it sees it."""
    # Rows reach Spark and leave it as Arrow, never as pandas frames.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    lake = lake_of(home)
    s3 = lake.root if isinstance(lake.root, S3Folder) else None
    with redacted_errors(), ExitStack() as stack:
        stack.callback(os.environ.pop, "SPARK_CONNECT_MODE_ENABLED", None)  # or a later JVM session is refused
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="shortlist-")))
        location, s3a = (s3.url.replace("s3:", "s3a:"), s3.hadoop_properties()) if s3 else (str(lake.root), {})
        if has_mllib(settings):
            properties = _EVERY_ENGINE | {f"spark.hadoop.{name}": value for name, value in s3a.items()}
            if not str(settings.spark).startswith("local"):  # where MLlib's tasks can read each other's
                lake.prepare(STAGING)
                stack.callback(lake.remove_folder, _CHECKPOINTS)
                properties["spark.checkpoint.dir"] = f"{location}/{_CHECKPOINTS}"
            spark = start_jvm(home, settings, scratch, connect, properties, [s3a_package()] if s3 else [])
        elif settings.spark:
            check_engine(settings)
            spark = connect({"spark.remote": settings.spark, **_EVERY_ENGINE, **s3a, **settings.engine.config})
        else:
            if s3:
                stack.enter_context(environment(s3.service.sail_variables()))
            else:  # Sail cannot open a path with a space or an accent in it
                (scratch / "lake").symlink_to(home.lake)
                location = str(scratch / "lake")
            spark = connect({"spark.remote": stack.enter_context(_sail_server()), **_EVERY_ENGINE})
            # The session ends with its server. Ending it sooner would fail the client's last calls, noisily.
            spark.release_session_on_close = False  # type: ignore[attr-defined]
        stack.callback(spark.stop)
        if settings.spark:
            prepare_executors(spark, settings, scratch)
        tables = SparkLake(lake, spark, location)
        if settings.spark and not settings.spark.startswith("local"):
            _require_shared_lake(tables)
        yield tables


@contextmanager
def embedded_session() -> Iterator[SparkSession]:
    """A session of Sail for tasks in this process, beside the run's own engine and unknown to it."""
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    with _sail_server() as url:
        session = ConnectSession(url)
        session.release_session_on_close = False
        try:
            yield cast("SparkSession", session)
        finally:
            session.client.close()


def s3a_package() -> str:
    """The Maven coordinates of the S3 connector that suits the installed pyspark's Hadoop."""
    import pyspark

    hadoop = next(Path(pyspark.__file__).parent.glob("jars/hadoop-client-api-*.jar"))
    return f"org.apache.hadoop:hadoop-aws:{hadoop.stem.rpartition('-')[2]}"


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


def _require_shared_lake(tables: SparkLake) -> None:
    import pyarrow as pa

    try:
        with tables.staged(pa.table({"probe": [1]})) as probe:
            probe.collect()
    except Exception as error:
        remedy = (
            "Every worker needs hadoop-aws, a route to services.s3_endpoint, and AWS credentials."
            if isinstance(tables.lake.root, S3Folder)
            else "Mount the home at that path on every worker, or keep the lake on S3 with services.lake."
        )
        raise InputError(f"This Spark cannot read the lake at {tables.lake.root}. {remedy}") from error
