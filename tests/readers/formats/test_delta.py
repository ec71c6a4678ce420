import json
import struct
import zlib
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from shortlist.config.source import FileSettings
from shortlist.readers.formats import open_table

FEATURES = [
    None,
    {"delta.enableDeletionVectors": "true"},
    {"delta.columnMapping.mode": "name"},
    {"delta.columnMapping.mode": "id"},
]


def commit(path, *actions):
    log = path / "_delta_log" / f"{DeltaTable(path).version() + 1:020}.json"
    log.write_text("".join(json.dumps(action) + "\n" for action in actions))


def action(path, version, kind):
    lines = (path / "_delta_log" / f"{version:020}.json").read_text().splitlines()
    return next(found[kind] for found in map(json.loads, lines) if kind in found)


@pytest.mark.parametrize("feature", FEATURES)
def test_files_are_read_oldest_first_whatever_the_tables_features(read, tmp_path, feature):
    for amount in range(6):
        rows = {"user": [{"id": 1}], "item": ["a b%"], "amount": [amount], "date": [date(2024, 1, 9 - amount)]}
        write_deltalake(
            tmp_path,
            pa.table(rows),
            mode="append",
            partition_by=["item", "date"],
            configuration=None if amount else feature,
        )
    DeltaTable(tmp_path).delete("amount = 2")
    assert read(tmp_path, "user_id item_id amount timestamp") == [
        ("1", "a b%", amount, datetime(2024, 1, 9 - amount, tzinfo=UTC)) for amount in (0, 1, 3, 4, 5)
    ]


@pytest.mark.parametrize("feature", FEATURES[2:])
def test_a_renamed_column_and_nested_fields_keep_their_values(tmp_path, feature):
    write_deltalake(tmp_path, pa.table({"old": [7, 8], "parts": [[{"size": "S"}], None]}), configuration=feature)
    metadata = action(tmp_path, 0, "metaData")
    commit(tmp_path, {"metaData": metadata | {"schemaString": metadata["schemaString"].replace('"old"', '"new"')}})
    with open_table(tmp_path, FileSettings(), "items") as table:
        assert table.columns == ["new", "parts"]
        assert [cells.to_pylist() for cells in table.first.cells] == [[7, 8], [[{"size": "S"}], None]]


def test_a_column_that_was_added_later_is_blank_in_older_files(read, tmp_path):
    write_deltalake(tmp_path, pa.table({"user": [1], "item": ["a"]}))
    write_deltalake(tmp_path, pa.table({"user": [2], "item": ["a"], "amount": [5]}), mode="append", schema_mode="merge")
    assert read(tmp_path, "user_id amount") == [("1", None), ("2", 5)]


def test_rows_in_a_deletion_vector_are_left_out(read, tmp_path):
    for start, feature in [(0, FEATURES[1]), (5, None)]:
        rows = pa.table({"user": range(start, start + 5), "item": ["a"] * 5})
        write_deltalake(tmp_path, rows, mode="append", configuration=feature)
    # deltalake writes no vectors, so this one follows the protocol: a 64-bit Roaring bitmap of rows 1 and 2.
    bitmap = struct.pack("<iqiiiHHiHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 2)
    file = tmp_path / "vector.bin"
    file.write_bytes(b"\1" + struct.pack(">i", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1, "sizeInBytes": len(bitmap)}
    add = action(tmp_path, 0, "add")
    commit(
        tmp_path,
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector | {"cardinality": 2}}},
    )
    assert read(tmp_path, "user_id") == list("03456789")
