"""The driver's memory in a run on a cluster, as events and customers grow: `python -m benchmarks.driver_memory [N...]`.

Each N is a number of customers. The catalogue stays the same.
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

import shortlist
from benchmarks.data import Size
from benchmarks.growth import write_ratings
from infra.cluster import Cluster

_EVENTS_PER_CUSTOMER, _ITEMS = 10, 5000
_MODEL, _TOP = "als:iterations=2", 5
_SETTINGS = """
spark = "{url}"
[engine]
distribute = "always"
[engine.config]
"spark.driver.memory" = "1g"
"spark.executor.memory" = "3g"
"spark.executor.extraJavaOptions" = "-XX:+UseParallelGC"
"spark.executorEnv.OPENBLAS_NUM_THREADS" = "1"
"""


def use_cluster(home: Path, url: str) -> None:
    config = home / "shortlist.toml"
    head, _, tables = _SETTINGS.format(url=url).partition("[engine]")
    config.write_text(f"{head}{config.read_text()}\n[engine]{tables}")


def load(size: Size, home: Path, url: str) -> None:
    write_ratings(size, file := home.with_suffix(".csv"))
    shortlist.ingest(file, home=home)
    use_cluster(home, url)


def peaks_of_run(home: Path) -> tuple[int, int]:
    """Run in this process. Return its peak in bytes, and what its JVM has at the end, which it seldom gives back."""
    shortlist.run(models=[_MODEL], top=_TOP, home=home)
    java = sum(child.memory_info().rss for child in psutil.Process().children(recursive=True) if child.name() == "java")
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, java


def main() -> None:
    print("| Customers | Events | Python, MB | JVM, MB |\n|--:|--:|--:|--:|")
    with (
        tempfile.TemporaryDirectory() as scratch,
        Cluster(Path(scratch), workers=2) as cluster,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh,
    ):
        for customers in [int(count) for count in sys.argv[1:]] or [50_000, 500_000]:
            size, home = Size(customers * _EVENTS_PER_CUSTOMER, customers, _ITEMS), Path(scratch, f"home-{customers}")
            fresh.submit(load, size, home, cluster.url).result()
            python, java = fresh.submit(peaks_of_run, home).result()
            print(f"| {customers:,} | {size.rows:,} | {python / 1e6:,.0f} | {java / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
