"""How the time of a default `shortlist run` grows with the rows: `python -m benchmarks.growth [ROWS...]`."""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.data import Size, generate
from benchmarks.measuring import command

_ROWS_PER_USER = 200
_START, _YEAR = 19_723 * 86_400, 365 * 86_400


def size_of(rows: int) -> Size:
    return Size(10_000_000, 10_000_000 // _ROWS_PER_USER, 11_000).with_rows(rows)


def write_ratings(size: Size, file: Path) -> None:
    """In order of time, as a log would be."""
    train, random = generate(size).train, np.random.default_rng(0)
    rows = pa.table({"user_id": train.user, "item_id": train.item, "rating": train.rating})
    seconds = _START + np.arange(len(rows)) * _YEAR // len(rows)
    csv.write_csv(rows.take(random.permutation(len(rows))).append_column("timestamp", pa.array(seconds)), file)


def main() -> None:
    print("| Rows | Users | Items | Seconds | Peak GB |\n|--:|--:|--:|--:|--:|")
    for size in map(size_of, [int(rows) for rows in sys.argv[1:]] or [10_000_000, 100_000_000]):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "ratings.csv")
            with ProcessPoolExecutor(1) as apart:  # so that its memory is free again for the run
                apart.submit(write_ratings, size, file).result()
            run = command([sys.executable, "-m", "shortlist", "run", file, "--home", f"{folder}/home"])
        cells = (
            f"{size.rows:,}",
            f"{size.users:,}",
            f"{size.items:,}",
            f"{run.seconds:.0f}",
            f"{run.peak_bytes / 1e9:.1f}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
