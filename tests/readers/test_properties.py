import csv
import gzip
import io
import json
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.errors import InputError

COLUMNS = "user_id item_id amount timestamp problem"
ids = st.text("ab07 ,;|:\"'é\t\n", min_size=1, max_size=8).map(str.strip)
ids = ids.filter(lambda text: set(text) & set("ab"))
times = st.datetimes(datetime(1990, 1, 1), datetime(2040, 1, 1)).map(
    lambda time: time.replace(microsecond=0, tzinfo=UTC)
)
amounts = st.integers(-(10**8), 10**8).map(lambda cents: cents / 100)
events = st.lists(st.tuples(ids, ids, amounts, times), min_size=1, max_size=12)
headers = st.sampled_from([("user", "item", "amount", "time"), ("Customer ID", "SKU", "TOTAL", "Order Date")])

AMOUNTS = [str, "£{:,.2f}".format, lambda amount: f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))]
TIMES = [
    datetime.isoformat,
    lambda time: int(time.timestamp()),
    lambda time: int(time.timestamp()) * 1000,
    "{:%d/%m/%Y %H:%M:%S}".format,
    "{:%b %d, %Y %I:%M:%S %p}".format,
]


@settings(max_examples=200)
@given(events, headers, st.data())
def test_any_dialect_gives_the_same_events(read, monkeypatch, rows, header, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    monkeypatch.setattr("shortlist.readers.formats.text.decoding.BLOCK_BYTES", pick(16, 100, 10_000))
    order, amount, time = data.draw(st.permutations(range(4))), pick(*AMOUNTS), pick(*TIMES)
    text, ending = io.StringIO(), pick("\n", "\r\n")
    writer = csv.writer(
        text, delimiter=pick(*",;\t| "), lineterminator=ending, quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    text.write(pick("", "Sales report" + ending * 2))
    writer.writerow(header[at] for at in order)
    lines = []
    for row in rows:
        text.write(pick("", ending))
        lines.append(text.getvalue().count("\n") + 1)
        cells = (*row[:2], amount(row[2]), time(row[3]))
        writer.writerow(cells[at] for at in order)
    encoding = pick("utf-8", "utf-8-sig", "utf-16", "cp1252")
    content = pick(bytes, gzip.compress)(text.getvalue().encode(encoding))
    expected = [(*row, None, line) for row, line in zip(rows, lines, strict=True)]
    assert (
        read(content, COLUMNS + " line", date_order="dmy", encoding=encoding if encoding == "cp1252" else None)
        == expected
    )


@given(events, headers)
def test_any_container_gives_the_same_events(read, rows, header):
    records = [dict(zip(header, row, strict=True)) for row in rows]
    parquet, sheet, book = io.BytesIO(), io.BytesIO(), openpyxl.Workbook()
    pq.write_table(pa.Table.from_pylist(records), parquet)
    for row in [header, *((*row[:3], row[3].replace(tzinfo=None)) for row in rows)]:
        book.active.append(row)
    book.save(sheet)
    arff = "@relation r\n" + "".join(f"@attribute '{name}' string\n" for name in header) + "@data\n"
    arff += "".join(",".join(repr(str(cell)) for cell in row) + "\n" for row in rows)
    json_lines = "\n".join(json.dumps(record, default=str) for record in records)
    for content in (parquet.getvalue(), sheet.getvalue(), arff, json_lines, json.dumps(records, default=str, indent=1)):
        assert read(content, COLUMNS) == [(*row, None) for row in rows]


@settings(max_examples=200)
@given(st.sampled_from([",", "::", " "]), st.lists(st.text('1a,:. "\\\0\x1fé', max_size=12), max_size=8))
def test_no_line_is_lost_however_broken(read, small_blocks, delimiter, lines):
    lines = ["user,item,rating", *["1,2,3"] * 10, *(f"x{line}" for line in lines)]
    lines = [line.replace(",", delimiter) for line in lines]
    rows = read("\n".join(lines), "line raw", decimal=".")
    assert "\n".join(raw for _, raw in rows).replace("\0", "\\") == "\n".join(lines[1:]).replace("\0", "\\")
    assert all(raw.split("\n")[0] == lines[line - 1].replace("\0", "\\") for line, raw in rows)


STARTS = [
    b"",
    b"user,item,time\n",
    b"user;item;amount\n1;2;",
    b'{"user":1,"item":',
    b"@relation r\n@attribute user real\n",
]
PIECES = [bytes([byte]) for byte in b'019,;.-/: e"{}[]\n\r\0\xff\xfe'] + [
    b"@data\n",
    b"@attribute item {a}\n",
    b"PAR1",
    b"Jan",
]


@settings(max_examples=400)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_bytes_give_rows_or_a_message(read, start, pieces):
    try:
        rows = read(start + b"".join(pieces), "item_id problem")
    except InputError as refusal:
        assert "events.csv" in str(refusal)
    else:
        assert rows
        assert all(item or problem for item, problem in rows)
