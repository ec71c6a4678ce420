"""Run as a script, since a JVM takes its jars and its environment once: publishes and erases on Apache Spark."""

import sys

import pyarrow as pa

import shortlist
from shortlist.pipeline.privacy.erasure import erase
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home

ratings, home, customer, repository = sys.argv[1:]
options = {"spark": "local", "engine": {"distribute": "always", "config": {"spark.jars.repositories": repository}}}
shortlist.run(ratings, home=home, models=["popular"], privacy={"anonymise": False}, **options)
log = (Home.at(home).work / "spark.log").read_text()  # the next start empties it
assert "//me:***@" in log and repository not in log, log
with Workspace(Home.at(home), options) as work:
    lake, tables, forgotten = work.lake, work.tables, Forgotten(work.home)

    def in_a_task(_):
        yield pa.record_batch({"found": [lake.files().get_file_info("owner").is_file]})

    assert tables.spark.range(1, numPartitions=1).mapInArrow(in_a_task, "found boolean").first().found
    # Spark's record of a replaced file keeps its statistics, and so its first id.
    tables.write("recommendations", tables.read("recommendations"), note=lake.note("recommendations"))
    forgotten.add([customer])
    erase(work, forgotten)
    assert tables.read("recommendations").count() == 119 * 20
