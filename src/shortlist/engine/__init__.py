"""Starts and stops the Spark engine: embedded Sail, or Apache Spark with Delta."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shortlist.config.settings import Settings
from shortlist.engine.jvm import Connect, check_engine, has_mllib, start_jvm
from shortlist.errors import InputError
from shortlist.home import Home
from shortlist.lake import Lake, SparkLake

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["Connect", "check_engine", "has_mllib", "plain_session", "start_engine"]

_EVERY_ENGINE = {"spark.sql.session.timeZone": "UTC"}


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
            spark = start_jvm(home, settings, scratch, connect, _EVERY_ENGINE)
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


def _require_shared_lake(tables: SparkLake) -> None:
    import pyarrow as pa

    try:
        with tables.staged("probe", pa.table({"probe": [1]})) as probe:
            probe.collect()
    except Exception as error:
        raise InputError(
            f"This Spark cannot read the lake at {tables.lake.root}. Mount the home at that path on every worker."
        ) from error
