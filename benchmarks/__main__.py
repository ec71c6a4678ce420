"""Run the benchmarks, print a Markdown table and write the same figures as JSON."""

import argparse
import json
import os
import platform
import sys
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks import race
from benchmarks.data import SIZES
from shortlist.models.threads import thread_count, using_threads

WORK = ["als", "top_n", "sgd", "item_knn", "ratings"]
"""The modules of this package that have a `prepare(size, threads)` that returns a `Race`, or a list of them."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORK, default=WORK)
    parser.add_argument("--size", choices=SIZES, default="full")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each library (default: 3)")
    parser.add_argument("--threads", type=int, default=thread_count(), help="for every library (default: all CPUs)")
    parser.add_argument("--json", type=Path, default=Path("build/benchmarks.json"), help="default: %(default)s")
    options = parser.parse_args()
    if min(options.repeats, options.threads) < 1:
        parser.error("--repeats and --threads must be 1 or more")
    if "OPENBLAS_CORETYPE" in os.environ:
        print("OPENBLAS_CORETYPE is set, which can slow libraries unequally.", file=sys.stderr)
    try:
        modules = [import_module(f"benchmarks.{name}") for name in options.work]
    except ModuleNotFoundError as error:
        parser.error(f"{error.name} is not installed. Install the peers with: pip install -e '.[bench]'")

    results = []
    with using_threads(options.threads):
        for module in modules:
            print(f"Running {module.__name__}", file=sys.stderr)
            prepared = module.prepare(SIZES[options.size], options.threads)
            for one in prepared if isinstance(prepared, list) else [prepared]:
                results += race.run(one, options.repeats)
    print(race.markdown(results))
    report = {
        "size": asdict(SIZES[options.size]),
        "threads": options.threads,
        "platform": platform.platform(),
        "blas": sorted({pool["architecture"] for pool in threadpool_info() if "architecture" in pool}),
        "versions": {result.library: version(result.library) for result in results},
        "results": [asdict(result) for result in results],
    }
    options.json.parent.mkdir(parents=True, exist_ok=True)
    options.json.write_text(json.dumps(report, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
