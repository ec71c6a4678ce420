"""What a lake does the same way in a folder and on S3."""

import itertools
import pickle
import subprocess
import sys
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable
from deltalake.table import TableAlterer

from shortlist.storage.home import Home
from shortlist.storage.lake import Lake
from shortlist.storage.ownership import claim_lake
from shortlist.storage.s3 import S3Folder
from tests.services.searching import CREDENTIALS, files_in, holders

GONE = "aa-forgotten"  # first in order, so that it is in the files' statistics


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    """A lake, and a way to list all that its storage holds."""
    if request.param == "folder":
        return claim_lake(Home.at(tmp_path).create()), lambda: files_in(tmp_path)
    bucket, storage = request.getfixturevalue("bucket"), request.getfixturevalue("storage")
    return claim_lake(Home.at(tmp_path).create()), lambda: storage.objects(bucket)


class Crash(BaseException):
    pass


@contextmanager
def crash_at(point):
    """The points are after each commit and checkpoint, and before each file's removal."""
    passed, remove = itertools.count(), Lake.remove_files

    def passing(result):
        if next(passed) == point:
            raise Crash
        return result

    def fatal(step):
        return lambda *arguments, **options: passing(step(*arguments, **options))

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in ((Lake, "put"), (TableAlterer, "set_table_properties"), (DeltaTable, "create_checkpoint")):
            patch.setattr(owner, name, fatal(getattr(owner, name)))
        patch.setattr(Lake, "remove_files", lambda lake, paths: remove(lake, map(passing, paths)))
        yield


def fill(lake, table):
    lake.put(table, pa.table({"user_id": [GONE, "b"]}))
    lake.put(table, pa.table({"user_id": [GONE, "b", "c"]}), note={"publication": 2})


def properties(lake, table):
    options = lake.root.service.delta_options() if isinstance(lake.root, S3Folder) else None
    return DeltaTable(f"{lake.root}/{table}", storage_options=options).metadata().configuration


def without_them(rows):
    return rows.filter(pc.not_equal(rows["user_id"], GONE))


def test_a_rebuild_cut_short_anywhere_leaves_a_whole_table_and_can_be_done_again(place):
    lake, stored = place
    for point in itertools.count():
        fill(lake, table := f"table{point}")
        try:
            with crash_at(point):
                lake.rebuild(table, without_them)
            break
        except Crash:
            assert lake.get(table)["user_id"].to_pylist() == ["b", "c"] and lake.note(table) == {"publication": 2}
        lake.recover()
        lake.rebuild(table, without_them)
    assert point >= 8
    lake.purge()
    assert holders(stored(), GONE) == set()
    for table in (f"table{number}" for number in range(point + 1)):
        assert lake.get(table)["user_id"].to_pylist() == ["b", "c"]
        assert [note for _, note in lake.notes(table)] == [{"publication": 2}]
        assert properties(lake, table)["delta.deletedFileRetentionDuration"] == "interval 1 week"


def test_a_rebuild_can_remove_every_row(place):
    lake, stored = place
    lake.put("users", pa.table({"user_id": [GONE]}))
    lake.rebuild("users", without_them)
    lake.purge()
    assert lake.exists("users") and lake.rows("users") == 0 and not holders(stored(), GONE)


def test_a_drop_cut_short_anywhere_hides_the_table_and_recovery_removes_it(place):
    lake, stored = place
    for point in range(4):
        fill(lake, "splits")
        assert lake.version("splits") == 1
        with crash_at(point), pytest.raises(Crash):
            lake.drop("splits")
        assert not lake.exists("splits")
        lake.recover()
        assert lake.paths("splits", recursive=True) == []
    lake.purge()
    assert not holders(stored(), GONE)


def test_another_process_opens_a_pickled_lake_and_recovery_clears_what_it_staged(place):
    lake, stored = place
    lake.recover()
    pickled = pickle.dumps(lake)
    assert not holders([("pickle", pickled)], *CREDENTIALS)
    code = f"""
import pickle, sys
files = pickle.load(sys.stdin.buffer).files()
files.create_dir("staging/blocks")
with files.open_output_stream("staging/blocks/0") as file:
    file.write({GONE.encode()})
"""
    subprocess.run([sys.executable, "-c", code], input=pickled, check=True)
    assert lake.paths("staging", recursive=True) == ["staging/blocks/0"]
    lake.recover()
    lake.purge()
    assert not holders(stored(), GONE)


@pytest.mark.parametrize("versioned", [True, False])
def test_a_purge_ends_unfinished_uploads_and_leaves_the_rest_of_the_bucket_alone(storage, setenv, tmp_path, versioned):
    bucket, s3 = storage.new_bucket(versioned), storage.client
    setenv(**storage.environment(f"{bucket}/lake"))
    lake = claim_lake(Home.at(tmp_path).create())
    for folder in ("lake", "lake-of-others"):
        s3.create_multipart_upload(Bucket=bucket, Key=f"{folder}/big")
        for text in (b"old", b"new"):
            s3.put_object(Bucket=bucket, Key=f"{folder}/file", Body=text)
    lake.purge()
    assert [upload["Key"] for upload in s3.list_multipart_uploads(Bucket=bucket)["Uploads"]] == ["lake-of-others/big"]
    assert holders(storage.objects(bucket), "new") == {"lake/file", "lake-of-others/file"}
    assert holders(storage.objects(bucket), "old") == ({"lake-of-others/file"} if versioned else set())
