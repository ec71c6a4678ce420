"""A Spark standalone cluster on loopback, from the pyspark distribution: for tests, benchmarks and trying things out.

Run it by hand with `python infra/cluster.py [--workers 2] [--cores 1] [--connect]`, and stop it with Ctrl-C.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pyspark

from shortlist.engine.jvm import DELTA, delta_package

HOST = "127.0.0.1"
SPARK_HOME = Path(pyspark.__file__).parent
_START_SECONDS = 300
_DAEMON = {
    "SPARK_DAEMON_MEMORY": "256m",
    # The quick compiler is enough for processes that only pass messages. Executors do not inherit this.
    "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dspark.master.rest.enabled=false",
}


@dataclass
class Service:
    """One JVM, and the processes that it starts."""

    name: str
    command: Sequence[str | Path]
    environment: Mapping[str, str]
    log: Path
    ready: str
    """What the log says once the service can be used."""
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def processes(self) -> list[psutil.Process]:
        if self.process is None or not self.running:
            return []
        jvm = psutil.Process(self.process.pid)
        return [jvm, *jvm.children(recursive=True)]

    def start(self) -> None:
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment,
                cwd=self.log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C must not end a parent before its children are known
            )

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.ready not in (said := self.log.read_text(errors="replace")):
            if not self.running or time.monotonic() > deadline:
                raise RuntimeError(f"Spark's {self.name} did not start:\n{said[-3000:]}")
            time.sleep(0.1)

    def kill(self) -> None:
        """End the JVM with its executors and their Python processes, without warning, as when a machine fails."""
        frozen: list[psutil.Process] = []
        # All are frozen first, so that none reports another's death or starts a replacement.
        while awake := [process for process in self.processes() if process not in frozen]:
            _send(signal.SIGSTOP, awake)
            frozen += awake
        _send(signal.SIGKILL, frozen)
        if self.process is not None:
            self.process.wait()

    def restore(self) -> None:
        if not self.running:
            self.start()
            self.wait_until_ready()


class Cluster:
    """A master and its workers, which run inside a `with` block. A task finds its worker's name in SHORTLIST_WORKER."""

    def __init__(self, folder: Path, workers: int = 2, cores: int = 1, memory: str = "4g") -> None:
        self.folder = folder.resolve()
        port = _free_port()
        self.url = f"spark://{HOST}:{port}"
        self.master = self._daemon("master", "master.Master", ["--port", str(port)], "New state: ALIVE")
        size = ["--cores", str(cores), "--memory", memory]
        self.workers = [
            self._daemon(name, "worker.Worker", [*size, "--work-dir", name, self.url], "Successfully registered")
            for name in (f"worker-{number + 1}" for number in range(workers))
        ]

    def __enter__(self) -> Cluster:
        with ExitStack() as on_failure:
            on_failure.callback(self.stop)
            for services in ([self.master], self.workers):
                for service in services:
                    service.start()
                for service in services:
                    service.wait_until_ready()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        for service in [*self.workers, self.master]:
            service.kill()

    @contextmanager
    def connect_server(self, python: str = sys.executable, config: Mapping[str, str] | None = None) -> Iterator[str]:
        """The address of a Spark Connect server with Delta, whose tasks run in `python`.

        It holds every core of the cluster until the block ends, so other applications must wait.
        """
        port = _free_port()
        properties = {
            **DELTA,
            "spark.jars.packages": delta_package(),
            "spark.connect.grpc.binding.address": HOST,
            "spark.connect.grpc.binding.port": str(port),
            "spark.driver.host": HOST,
            "spark.driver.memory": "2g",
            "spark.driver.maxResultSize": "0",
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": "8",
            "spark.databricks.delta.snapshotPartitions": "2",
            **(config or {}),
        }
        command = [
            *(SPARK_HOME / "bin" / "spark-submit", "--master", self.url),
            *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
            *(f"--conf={name}={value}" for name, value in properties.items()),
            "spark-internal",
        ]
        environment = self._environment("connect") | {"PYSPARK_PYTHON": python}
        server = Service("Connect server", command, environment, self.folder / "connect.log", "Connect server started")
        try:
            server.restore()
            yield f"sc://{HOST}:{port}"
        finally:
            server.kill()

    def _daemon(self, name: str, main: str, arguments: Sequence[str], ready: str) -> Service:
        program = [SPARK_HOME / "bin" / "spark-class", f"org.apache.spark.deploy.{main}"]
        command = [*program, "--host", HOST, "--webui-port", "0", *arguments]
        environment = self._environment(name) | _DAEMON | {"SHORTLIST_WORKER": name}
        return Service(name, command, environment, self.folder / f"{name}.log", ready)

    def _environment(self, name: str) -> dict[str, str]:
        """Ours, less what another machine would not have."""
        (scratch := self.folder / f"{name}-scratch").mkdir(parents=True, exist_ok=True)
        ours = ("PYTHONPATH", "SHORTLIST_", "SPARK_", "PYSPARK_")
        return {key: value for key, value in os.environ.items() if not key.startswith(ours)} | {
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_SCALA_VERSION": "2.13",
            "SPARK_LOCAL_IP": HOST,
            "SPARK_LOCAL_HOSTNAME": HOST,
            "SPARK_LOCAL_DIRS": str(scratch),
            "TMPDIR": str(scratch),
        }


def _send(number: signal.Signals, processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a Spark cluster on loopback until Ctrl-C.")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cores", type=int, default=1, help="of each worker")
    parser.add_argument("--memory", default="4g", help="of each worker")
    parser.add_argument("--connect", action="store_true", help="put a Spark Connect server in front of it")
    given = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spark-cluster-")))
        cluster = stack.enter_context(Cluster(folder, given.workers, given.cores, given.memory))
        url = stack.enter_context(cluster.connect_server()) if given.connect else cluster.url
        print(f"Logs are in {folder}. Ctrl-C stops the cluster. Give Shortlist:\n--spark {url}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
