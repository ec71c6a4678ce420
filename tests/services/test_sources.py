"""Files and Delta tables on S3 are read as their local copies are."""

import io
import zipfile

import openpyxl
import pyarrow.feather
import pytest

import shortlist
from shortlist import InputError, ShortlistError
from shortlist.config.source import SourceSettings
from shortlist.pipeline.ingest.inbox import named_files
from shortlist.pipeline.workspace import Workspace
from shortlist.readers import find_files, open_events
from shortlist.storage.home import Home
from shortlist.storage.locations import locate
from tests.services.searching import CREDENTIALS, files_in, holders
from tests.services.servers import KEY_ID, SECRET_KEY
from tests.sources import HEADER, forget_one, read_into, sales, table, text, write_sources

WRONG = "marker-wrong-0011"


@pytest.fixture
def remote(storage, setenv):
    """A new bucket's URL. The lake stays in the home."""
    setenv(SHORTLIST_S3_ENDPOINT=storage.endpoint, AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET_KEY)
    return f"s3://{storage.new_bucket()}"


def test_every_format_gives_the_ledger_and_rows_of_its_local_copy(remote, storage, tmp_path):
    folder = write_sources(tmp_path / "files")
    pyarrow.feather.write_feather(table(1000, 1010), folder / "é+%20.arrow")
    with zipfile.ZipFile(folder / "packed.zip", "w") as archive:
        archive.writestr("inner.csv", text(sales(1010, 1020)))
    book = openpyxl.Workbook()
    for line in (HEADER, *sales(1020, 1030)):
        book.active.append(line.split(","))
    book.save(folder / "book.xlsx")
    storage.upload(folder, f"{remote}/in")
    results = []
    for name, place in {"local": folder, "remote": f"{remote}/in/"}.items():
        forget_one(home := Home.at(tmp_path / name))
        with Workspace(home) as work:
            results.append(read_into(work, place))
            assert read_into(work, folder, f"{remote}/in") == results[-1], "each is loaded once, from wherever"
    assert results[0] == results[1] and len(results[0][1]) == 1032


@pytest.mark.parametrize(
    "pattern", ["", "day*", "**/*.parquet", "*/", "s*/*", "**", "a table", "day[2].csv", "x[1].csv"]
)
def test_folders_and_patterns_mean_the_same_files(remote, storage, tmp_path, pattern):
    folder = write_sources(tmp_path / "files")
    for name in ("_SUCCESS", ".hidden/part.parquet", "shop=1_$folder$", "x[1].csv"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("x")
    storage.upload(folder, f"{remote}/in")
    local = [path.relative_to(folder).as_posix() for path in find_files([f"{folder}/{pattern}"])]
    assert [path.key.removeprefix("in/") for path in find_files([f"{remote}/in/{pattern}"])] == local


def test_a_homes_life_on_objects(remote, storage, files, tmp_path, setenv):
    home, ratings = tmp_path / "home", (files / "ratings.csv").read_bytes().splitlines(keepends=True)
    setenv(SHORTLIST_S3_ENDPOINT="")
    Home.at(home).create().remember("services", {"s3_endpoint": storage.endpoint})
    Home.at(home).remember("rules", {"deny_file": f"{remote}/denied.txt"})
    storage.upload(files, remote)
    storage.put(f"{remote}/denied.txt", b"1\n")
    storage.put(users := f"{remote}/users.csv", b"userId,age\nreader-1000,30\n")
    storage.put(early := f"{remote}/a/part.csv", b"".join(ratings[:1000]))
    storage.put(late := f"{remote}/b/part.csv", b"".join([ratings[0], *ratings[1000:]]))
    storage.put(
        held_out := f"{remote}/test.csv", b"".join(b",".join(row.split(b",")[:2]) + b"\n" for row in ratings[:900:7])
    )
    options = {"models": ["popular"], "split": f"predefined:file={held_out}"}
    result = shortlist.run(early, items=f"{remote}/books.csv", users=users, home=home, **options)
    assert {load.kept for load in result.loads} == {60, 1, 999} and "1" not in set(result.recommendations.item_id)
    assert [load.kept for load in shortlist.refresh(f"{remote}/*/part.csv", home=home).loads] == [321]

    storage.put(late, b"".join([ratings[0], *ratings[1100:]]))
    shortlist.ingest(late, replace=late, home=home)
    assert len(shortlist.table("interactions", home=home)) == 999 + 221
    shortlist.ingest(withdraw=late, home=home)
    assert shortlist.ingest(late, home=home).loads == []
    assert [load.kept for load in shortlist.ingest(late, reload=True, home=home).loads] == [221]

    assert sorted(shortlist.forget("reader-1000", home=home).files) == [early, users]
    setenv(AWS_SECRET_ACCESS_KEY=WRONG)
    assert f"{early} (it cannot be read: look through it yourself)" in shortlist.forget("nobody", home=home).files
    assert holders(files_in(home), WRONG, *CREDENTIALS) == set()


def test_a_splits_file_gives_the_figures_of_its_local_copy(remote, storage, ratings, tmp_path):
    ratings[::11][["userId", "bookId"]].to_csv(local := tmp_path / "test.csv", index=False)
    storage.put(url := f"{remote}/test.csv", local.read_bytes())
    boards = [shortlist.evaluate(ratings, models=["popular"], split=f"predefined:file={path}") for path in (local, url)]
    figures = [board.filter(regex="@") for board in boards]
    assert figures[0].size and figures[0].equals(figures[1])
    with pytest.raises(InputError, match=f"{remote}/none.csv does not exist"):
        shortlist.evaluate(ratings, split=f"predefined:file={remote}/none.csv")


def test_an_object_is_read_in_one_version_and_a_change_of_the_same_size_is_seen(remote, storage, tmp_path):
    storage.put(url := f"{remote}/a.csv", b"user,item\n1,a\n")
    [before] = named_files([url], tmp_path)
    assert not before.has_changed()
    storage.put(url, b"user,item\n1,b\n")
    assert before.has_changed() and named_files([url], tmp_path)[0].stamp != before.stamp
    with pytest.raises(InputError, match="changed while it was being read"), open_events(before.path, SourceSettings()):
        pass


def test_an_object_can_be_read_from_anywhere_in_it(remote, storage):
    storage.put(url := f"{remote}/large", content := bytes(range(251)) * 10_000)
    with locate(url).open("rb") as file:
        assert file.read(3) == content[:3] and file.seek(-5, io.SEEK_END) and file.read(9) == content[-5:]
        assert file.seek(7) and file.read() == content[7:]


def test_aws_own_configuration_gives_the_endpoint_unless_the_home_does(remote, storage, setenv, tmp_path):
    storage.upload(write_sources(tmp_path / "files"), remote)
    setenv(SHORTLIST_S3_ENDPOINT="", AWS_ENDPOINT_URL=storage.endpoint)
    with open_events(f"{remote}/a table", SourceSettings()) as file:
        assert sum(map(len, file.batches())) == 300


@pytest.mark.parametrize(
    ("url", "variables", "told"),
    [
        ("{}/none.csv", {}, "/none.csv: no such file or folder"),
        ("{}/*.json", {}, "no file matches this pattern"),
        ("s3://no-such-bucket/a.csv", {}, "(NoSuchBucket). Check the bucket's name"),
        (f"s3://me:{WRONG}@bucket/a.csv", {}, "with no credentials"),
        (f"https://127.0.0.1/a.csv?signature={WRONG}", {}, "only local files and s3:// can"),
        ("{}/a.csv", {"AWS_SECRET_ACCESS_KEY": WRONG}, "(SignatureDoesNotMatch). Check the AWS credentials"),
        ("{}/a.csv", {"AWS_ACCESS_KEY_ID": ""}, "S3 needs AWS credentials, and none were found"),
        ("{}/a.csv", {"AWS_PROFILE": "absent"}, "The config profile (absent) could not be found"),
        ("{}/a.csv", {"SHORTLIST_S3_ENDPOINT": ""}, "No S3 storage answers at http://127.0.0.1:"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(remote, storage, setenv, tmp_path, url, variables, told):
    storage.put(f"{remote}/a.csv", text(sales(0, 5)))
    setenv(**variables)
    with pytest.raises(ShortlistError) as caught:
        shortlist.ingest(url.format(remote), home=tmp_path)
    assert told in str(caught.value) and not list(tmp_path.glob("lake/*/_delta_log"))
    assert not holders([("error", str(caught.getrepr(style="native")).encode())], WRONG, *CREDENTIALS)
