import bz2
import gzip
import io
import lzma
import zipfile
from datetime import UTC, date, datetime, time
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.readers import EVENT_SCHEMA, find_files, open_events

CSV = b"user,item,rating\n" + b"".join(b"%d,a,4\n" % user for user in range(500))
DAY = datetime(2024, 1, 31, tzinfo=UTC)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


PACKERS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    lambda data: pa.compress(data, "zstd", asbytes=True),
    lambda data: zipped({"d/x.csv": data, "__MACOSX/d/._x.csv": "", "d/README.txt": "hello"}),
]


@pytest.mark.parametrize("pack", PACKERS)
def test_a_packed_file_is_read_whole_or_refused(read, pack):
    assert read(pack(CSV)) == read(CSV)
    assert read(pack(parquet(user=[1], item=[2]))) == [("1", "2", None)]
    with pytest.raises(InputError, match="damaged or cut short"):
        read(pack(CSV)[:-30])


@pytest.mark.parametrize("pack", [PACKERS[0], PACKERS[-1]])
def test_an_archive_that_unpacks_past_the_limit_is_refused(read, pack, monkeypatch):
    monkeypatch.setattr("shortlist.readers.limits.UNPACK_FLOOR_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacks to over"):
        read(pack(b"user,item\n" + b"1,2\n" * 500_000))


def test_a_zip_of_several_files_needs_one_named(read):
    archive = zipped({"ml/ratings.csv": CSV, "ml/movies.csv": "movieId,title\n1,Up\n"})
    with pytest.raises(InputError, match=r"ml/ratings\.csv.*source\.member"):
        read(archive)
    assert len(read(archive, member="ratings.csv")) == 500


def test_parquet_types_give_the_same_values_as_text(read):
    content = parquet(
        user=[17850.0, None, 3e15, 2.0**60],
        item=pa.array(["007", "a,b", "c", "d"]).dictionary_encode(),
        rating=pa.array([4.1, 2, float("nan"), 1], pa.float32()),
        amount=[Decimal("14.85"), None, None, None],
        time=pa.array([1706659200_000000_999] * 4, pa.timestamp("ns", "Asia/Tokyo")),
        other=[{"tags": ["x", "y"]}] * 4,
    )
    rows = read(content, "line user_id item_id rating amount timestamp problem")
    assert rows[:3] == [
        (1, "17850", "007", 4.1, 14.85, DAY, None),
        (2, None, "a,b", 2, None, DAY, None),
        (3, "3000000000000000", "c", None, None, DAY, "rating is not a number"),
    ]
    assert "rounded" in rows[3][-1]
    assert read(content, "raw")[1] == ',"a,b",2,,2024-01-31 00:00:00,x|y'
    with pytest.raises(InputError, match="damaged or cut short"):
        read(content[:-10])


def test_a_delta_table_is_one_source_read_as_it_is_now(read, tmp_path):
    path = tmp_path / "table"
    for mode, user in [("append", "gone"), ("overwrite", "1"), ("append", "2")]:
        write_deltalake(
            path, pa.table({"user": [user], "item": ["a b"], "date": [DAY.date()]}), mode=mode, partition_by="date"
        )
    path = path.rename(tmp_path / "a table [1] #2 50%")
    assert find_files([tmp_path]) == [path]
    assert read(path, "line user_id item_id timestamp") == [(1, "1", "a b", DAY), (2, "2", "a b", DAY)]


def test_json_lines_keep_long_ids_and_bad_lines(read):
    content = (
        '{"user": {"id": 12345678901234567890123}, "item": "007", "rating": 4.5}\n\n'
        '{"item": 8, "rating": "3"}\n[1]\n{"user": {"id": 1}, "item": 2, "rat\n{"item": 9, "rating": Infinity}\n'
    )
    assert read(content, "line user_id item_id rating problem") == [
        (1, "12345678901234567890123", "007", 4.5, None),
        (3, None, "8", 3, None),
        (4, None, None, None, "not a JSON object"),
        (5, None, None, None, "not a JSON object"),
        (6, None, "9", None, "rating is not a number"),
    ]


@pytest.mark.parametrize("late", ['"amount": 2.5', '"amount" : 2.5'])
def test_a_json_key_counts_however_late_it_first_appears(read, small_blocks, late):
    content = '{"user": 1, "item": "a"}\n' * 20 + f'{{"user": 1, "item": "a", {late}}}\n'
    assert read(content, "amount") == [None] * 20 + [2.5]


def test_a_json_list_may_be_one_long_line(read, monkeypatch):
    monkeypatch.setattr("shortlist.readers.limits.LINE_BYTES", 100)
    assert read("[" + ",".join(['{"user": 1, "item": "a"}'] * 20) + "]", "line") == list(range(1, 21))


def test_a_json_list_keeps_numbers_as_written(read):
    assert read('[{"user": 1, "item": 1.1}, {"user": 1, "item": 1.10}]', "item_id") == ["1.1", "1.10"]


def test_a_workbook_is_read_from_the_sheet_with_the_table(read):
    rows = [
        [],
        [None, "Card payments"],
        [],
        [None, "Customer ID", "Item", "Amount", "Date", "Time"],
        [None, 17850, "007", 1.234, date(2024, 1, 31), time(0, 0)],
        [],
        [None, 17850.0, 8, "£2.50", "31/01/2024", None],
    ]
    content = workbook(Notes=[["Made by", "Finance"]], Data=rows)
    assert read(content, "line user_id item_id amount timestamp", decimal=",") == [
        (5, "17850", "007", 1.234, DAY),
        (7, "17850", "8", 2.5, DAY),
    ]


def test_no_sheet_of_a_workbook_is_dropped_unasked(read):
    content = workbook(Jan=[["user", "item"], [1, 2]], Feb=[["user", "item"], [3, 4]])
    with pytest.raises(InputError, match=r"'Jan', 'Feb' as source\.sheet"):
        read(content)
    assert read(content, "user_id", sheet="feb") == ["3"]
    assert read(content, "line user_id", sheet="*") == [(2, "1"), (4, "3")]
    assert read(content, "user_id", sheet=["Feb", "Jan", "feb"]) == ["3", "1"]
    with pytest.raises(InputError, match="different columns"):
        read(workbook(Jan=[["user", "item"], [1, 2]], Feb=[["item", "user"], [3, 4]]), sheet="*")


@pytest.mark.parametrize(("rows", "state"), [([[3, 4]], "visible"), ([["user", "item"], [3, 4]], "hidden")])
def test_a_like_sheet_counts_though_hidden_or_without_a_header(read, rows, state):
    book = openpyxl.load_workbook(read.write(workbook(Jan=[["user", "item"], [1, 2]], Feb=rows), "a.xlsx"))
    book["Feb"].sheet_state = state
    book.save(path := read.folder / "b.xlsx")
    with pytest.raises(InputError, match="several sheets"):
        read(path)
    assert read(path, "user_id", sheet="*") == ["1", "3"]


def test_a_cell_merged_downwards_belongs_to_each_of_its_rows(read):
    book = openpyxl.Workbook()
    for row in [[], [None, "user", "item"], [None, 1, "a"], [None, None, "b"], [None, None, "c"]]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(read.folder / "merged.xlsx")
    assert read(read.folder / "merged.xlsx", "line user_id") == [(3, "1"), (4, "1"), (5, None)]


def test_a_partitioned_export_keeps_the_columns_in_its_folder_names(read):
    path = read.write(parquet(user=[1]), "date=2024-01-31/item=a%20b/part-0.parquet")
    assert read(path, "item_id timestamp") == [("a b", DAY)]


def test_a_sheet_with_a_far_stray_cell_is_refused(read):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "user", "x"
    book.save(read.folder / "far.xlsx")
    with pytest.raises(InputError, match="stray cells"):
        read(read.folder / "far.xlsx")


PREA = (
    "% ratings\r\n@RELATION votes\r\n@ATTRIBUTE UserId\tNUMERIC\r\n"
    + "".join(f"@ATTRIBUTE 'It\\'s film {n} (1995)[{n}]'\tNUMERIC\r\n" for n in (1, 2, 3))
    + "".join(f"@ATTRIBUTE 'Seen [{n}]' STRING\r\n" for n in (1, 2, 3))
    + "@DATA\r\n"
)


@pytest.mark.parametrize("row", ["{0 7, 1 3.5, 3 10, 4 880000000, 6 880000100}", "7,3.5,?,10,880000000,?,'880000100'"])
def test_prea_arff_is_read_by_index(read, row):
    first, second = (datetime.fromtimestamp(seconds, UTC) for seconds in (880000000, 880000100))
    assert read(f"{PREA}{row}\r\n{{0 8, 9 1}}\r\n", "line user_id item_id rating timestamp problem") == [
        (11, "7", "1", 3.5, first, None),
        (11, "7", "3", 10, second, None),
        (12, None, None, None, None, "wrong number of columns"),
    ]


def test_prea_arff_may_have_no_times(read):
    assert read(PREA + "{0 1, 2 4}\n", "item_id rating timestamp problem") == [("2", 4, None, None)]


def test_arff_with_one_rating_on_each_row(read):
    content = (
        "@relation r\n@attribute item {'a, b',c}\n@attribute user numeric\n@attribute rating real\n@data\n"
        "'a, b',1,4.5 % liked\nc,2,?\n{1 3, 2 2}\n{0 c, 2 1}, {2}\n"
    )
    assert read(content) == [("1", "a, b", 4.5), ("2", "c", None), ("3", "a, b", 2), ("0", "c", 1)]


def test_folders_and_globs_expand_in_natural_order(read, tmp_path):
    names = ["day2.csv", "day10.csv", "sub/x[1].csv"]
    skipped = [".hidden.csv", "~$a.xlsx", "a.tmp", "a.csv.part", "a.crdownload", "_SUCCESS", "README.txt", ".git/x"]
    for name in names + skipped:
        read.write("", name)
    files = [tmp_path / name for name in names]
    assert find_files([tmp_path]) == files
    assert find_files([f"{tmp_path}/**/*.csv", files[0]]) == files
    assert find_files([files[2], tmp_path / "a.tmp"]) == [files[2], tmp_path / "a.tmp"]
    for missing, cause in [("nope.csv", "no such file"), ("*.json", "no file matches")]:
        with pytest.raises(InputError, match=cause):
            find_files([tmp_path / missing])


@pytest.mark.parametrize("day", [DAY, DAY.replace(tzinfo=None)], ids=["zoned", "newer protocol"])
def test_a_delta_table_of_several_files_streams_into_another_oldest_first(tmp_path, day):
    for user in range(8):
        write_deltalake(tmp_path / "in", pa.table({"user": [user], "item": ["a"], "time": [day]}), mode="append")
    with open_events(tmp_path / "in", SourceSettings()) as file:
        write_deltalake(tmp_path / "out", pa.RecordBatchReader.from_batches(EVENT_SCHEMA, file.batches()))
    rows = pq.read_table(tmp_path / "out").sort_by("line")
    assert rows["user_id"].to_pylist() == list("01234567")


def test_a_delta_table_with_deletion_vectors_streams_into_another(tmp_path):
    for user in range(4):
        feature = None if user else {"delta.enableDeletionVectors": "true"}
        write_deltalake(
            tmp_path / "in", pa.table({"user": [user], "item": ["a"]}), mode="append", configuration=feature
        )
    with open_events(tmp_path / "in", SourceSettings()) as file:
        write_deltalake(tmp_path / "out", pa.RecordBatchReader.from_batches(EVENT_SCHEMA, file.batches()))
    assert sorted(pq.read_table(tmp_path / "out")["user_id"].to_pylist()) == list("0123")


ARFF_HEAD = "@relation r\n@attribute user string\n@attribute item string\n@attribute time date {}\n@data\n"


@pytest.mark.parametrize(
    ("pattern", "written", "expected"),
    [
        ('"yy/MM/dd"', "23/04/05", (2023, 4, 5)),
        ("MM-dd-yyyy", "4-5-2023", (2023, 4, 5)),
        ("yyMMdd", "230405", (2023, 4, 5)),
        ("yyyy/dd/MM", "2023/05/04", (2023, 4, 5)),
        ("'hh:mm a dd.MM.yy'", "01:30 PM 05.04.23", (2023, 4, 5, 13, 30)),
        ('"EEE, yy MMM d"', "Wed, 23 Apr 5", (2023, 4, 5)),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "2023-04-05T10:00:01.250+0200", (2023, 4, 5, 8, 0, 1, 250_000)),
        ("", "2023-04-05T10:00:00", (2023, 4, 5, 10)),
        ("yy/MM/dd", "23/25/05", None),
        ("yy/MM/dd", "04.25.2023", None),
    ],
)
def test_arff_dates_follow_their_declared_pattern(read, pattern, written, expected):
    row = f"1,a,'{written}'"
    assert read(ARFF_HEAD.format(pattern) + row, "timestamp raw") == [
        (expected and datetime(*expected, tzinfo=UTC), row)
    ]


def test_arff_values_may_be_parted_by_tabs(read):
    rows = "1\t'tea, green'\t2024-01-31\n'2'\tjam\t'2024-01-31'\n3,\t'a\tb',\t2024-01-31\n"
    assert read(ARFF_HEAD.format("") + rows, "item_id timestamp") == [("tea, green", DAY), ("jam", DAY), ("a\tb", DAY)]
