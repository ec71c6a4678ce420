"""Run as a script: for each point in an ingest, kills a process there and then runs it again in another.

It forks, so that the libraries are imported once. Prints how many points there were.
"""

import itertools
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

import great_expectations  # noqa: F401

from shortlist.pipeline.ingest.attributes import load_attributes
from shortlist.pipeline.ingest.commit import validate_and_commit
from shortlist.pipeline.ingest.load_raw import load_raw
from shortlist.pipeline.ingest.requests import Request
from shortlist.pipeline.workspace import Workspace
from shortlist.readers.checksums import RunningChecksum
from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.spark_lake import SparkLake


def ingest(folder):
    with Workspace(Home.at(folder), {"ingest": {"settle_seconds": 0}}) as work:
        load_attributes(work, "items", [])
        load_raw(work, Request())
        validate_and_commit(work)


def die_at(point):
    """The points are just after each write, and in the middle of each file's stream into its table."""
    passed = itertools.count()

    def fatal(function):
        def wrapper(*args, **kwargs):
            result = function(*args, **kwargs)
            if next(passed) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return wrapper

    for owner, name in ((Lake, "put"), (SparkLake, "write"), (Home, "remember"), (RunningChecksum, "add")):
        setattr(owner, name, fatal(getattr(owner, name)))


def in_a_process(folder, point=None):
    if (child := os.fork()) == 0:
        try:
            if point is not None:
                die_at(point)
            ingest(folder)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    start, copies = map(Path, sys.argv[1:])
    for point in itertools.count():
        home = shutil.copytree(start, copies / str(point))
        if (status := in_a_process(home, point)) == 0:
            print(point)
            break
        assert status == -signal.SIGKILL
        assert in_a_process(home) == 0
