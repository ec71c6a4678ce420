"""`shortlist run FILE` with no flags, on timed events: against the script, against `als` alone, and the next night."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks import plain_pyspark
from benchmarks.als import TOP
from benchmarks.data import FULL, Size, generate
from benchmarks.measuring import Measured, command
from benchmarks.race import OURS, Entrant, Race
from shortlist.storage.lake import Lake

_WIDE, _SPARSE = Size(4_000_000, 60_000, 20_000), Size(176_000, 22_000, 12_000)
_START, _DAY, _DAYS = 19_723 * 86_400, 86_400, 365


@dataclass(frozen=True)
class _Shop:
    """A year of generated events in one file, and the day after in another."""

    size: Size
    folder: Path
    threads: int

    def write(self) -> None:
        train = generate(self.size).train
        seconds = np.random.default_rng(0).integers((_DAYS + 1) * _DAY, size=len(train))
        times = pa.array(_START + seconds, pa.timestamp("s"))
        rows = pa.table({"user_id": train.user, "item_id": train.item, "timestamp": times}).take(np.argsort(seconds))
        year = np.count_nonzero(seconds < _DAYS * _DAY)
        csv.write_csv(rows[:year], self.folder / "year.csv")
        csv.write_csv(rows[year:], self.folder / "day.csv")

    def run(self, file: str, *flags: str, home: str | None = None) -> Measured:
        place = self.folder / (home or uuid4().hex)
        arguments = [sys.executable, "-m", "shortlist", "run", self.folder / file, "--home", place, *flags]
        measured = command(arguments, {"SHORTLIST_THREADS": str(self.threads)})
        return replace(measured, value=Lake(place / "lake").get("recommendations"))

    def script(self) -> Measured:
        out = self.folder / uuid4().hex
        arguments = [sys.executable, plain_pyspark.__file__, self.folder / "year.csv", out, "--threads", self.threads]
        return replace(command(arguments), value=pq.read_table(out))


def races(size: Size, threads: int) -> Iterator[Race]:
    for shape in (_SPARSE, _WIDE, FULL):
        with tempfile.TemporaryDirectory() as folder:
            shop = _Shop(shape.with_rows(max(10_000, shape.rows * size.rows // FULL.rows)), Path(folder), threads)
            shop.write()
            yield from _small_races(shop) if shape is _SPARSE else _large_races(shop, nightly=shape is _WIDE)


def _small_races(shop: _Shop) -> Iterator[Race]:
    """Its first round also compiles the kernels for the races that are run once."""
    quality = partial(generate(shop.size).map_of_table, n=TOP)
    entrants = [
        Entrant(OURS, partial(shop.run, "year.csv"), quality),
        Entrant("shortlist --model als", partial(shop.run, "year.csv", "--model", "als"), quality, OURS),
    ]
    yield Race(f"Default run, sparse shop of {shop.size.rows:,} events", f"MAP@{TOP}", entrants)


def _large_races(shop: _Shop, nightly: bool) -> Iterator[Race]:
    quality, events = partial(generate(shop.size).map_of_table, n=TOP), f"{shop.size.rows / 1e6:.1f}M timed events"
    first = cache(partial(shop.run, "year.csv", home="home"))
    entrants = [Entrant(OURS, first, quality), Entrant("PySpark script", shop.script, quality, "pyspark")]
    yield Race(f"Default run, {events}", f"MAP@{TOP}", entrants, once=True)
    if nightly:
        entrants = [
            Entrant(OURS, partial(shop.run, "day.csv", home="home"), quality),
            Entrant("its first run", first, quality, OURS),
        ]
        yield Race(f"Nightly run, with a day added to {events}", f"MAP@{TOP}", entrants, once=True)
