"""From a CSV file to a published table: the whole `shortlist run` command against a plain PySpark script."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks import plain_pyspark
from benchmarks.als import MODEL, TOP
from benchmarks.data import Size, generate
from benchmarks.measuring import Measured, command
from benchmarks.race import OURS, Entrant, Race
from shortlist.storage.lake import Lake


def races(size: Size, threads: int) -> Iterator[Race]:
    sample = generate(size)
    train, quality = sample.train, partial(sample.map_of_table, n=TOP)

    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch, "ratings.csv"), Path(scratch, "out")
        rows = pa.table({"user_id": train.user, "item_id": train.item})  # as in the race of ALS alone
        csv.write_csv(rows.take(np.random.default_rng(0).permutation(len(rows))), file)

        def afresh(*arguments: object) -> Measured:
            shutil.rmtree(out, ignore_errors=True)
            return command([sys.executable, *arguments], {"SHORTLIST_THREADS": str(threads)})

        def with_ours() -> Measured:
            measured = afresh("-m", "shortlist", "run", file, "--model", MODEL, "--top", TOP, "--home", out)
            return replace(measured, value=Lake(out / "lake").get("recommendations"))

        def with_script() -> Measured:
            return replace(afresh(plain_pyspark.__file__, file, out, "--threads", threads), value=pq.read_table(out))

        entrants = [Entrant(OURS, with_ours, quality), Entrant("PySpark script", with_script, quality, "pyspark")]
        yield Race("File to published table, ALS as above", f"MAP@{TOP}", entrants)
