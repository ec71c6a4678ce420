"""Race Shortlist against its peers. Results at full size go to benchmarks/results.json and the manual's tables."""

import argparse
import os
import platform
import sys
from dataclasses import asdict
from importlib import import_module

from threadpoolctl import threadpool_info

from benchmarks import race, record
from benchmarks.data import FULL
from shortlist.models.kernels.threads import thread_count, using_threads

RACES = ["default_run", "als", "top_n", "sgd", "item_knn", "metrics", "end_to_end", "cluster", "ratings"]
"""The modules of this package that have a generator `races(size, threads)`. Each `Race` is run as it is yielded."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=f"any of {', '.join(RACES)} (default: all)")
    parser.add_argument("--rows", type=int, default=FULL.rows, help="with any other number, nothing is recorded")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each library (default: 3)")
    parser.add_argument("--threads", type=int, default=thread_count(), help="for every library (default: all CPUs)")
    options = parser.parse_args()
    if unknown := [name for name in options.races if name not in RACES]:
        parser.error(f"there is no race '{unknown[0]}'. Choose from {', '.join(RACES)}")
    if min(options.repeats, options.threads) < 1 or options.rows < 10_000:
        parser.error("--repeats and --threads must be 1 or more, and --rows 10000 or more")
    if "OPENBLAS_CORETYPE" in os.environ:
        print("OPENBLAS_CORETYPE is set, which can slow libraries unequally.", file=sys.stderr)
    try:
        modules = {name: import_module(f"benchmarks.{name}") for name in options.races or RACES}
    except ModuleNotFoundError as error:
        parser.error(f"{error.name} is not installed. Install the peers with: pip install -e '.[bench]'")

    size, everything = FULL.with_rows(options.rows), []
    for name, module in modules.items():
        results = []
        with using_threads(options.threads):
            for one in module.races(size, options.threads):
                print(one.work, file=sys.stderr)
                results += map(asdict, race.run(one, options.repeats))
        everything += results
        if size == FULL:
            blas = sorted({pool["architecture"] for pool in threadpool_info() if "architecture" in pool})
            machine = {"platform": platform.platform(), "threads": options.threads, "blas": blas}
            record.merge(name, machine | {"results": results}, RACES)
    print(record.markdown(everything))


if __name__ == "__main__":
    main()
