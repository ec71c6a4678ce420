import gzip
import io
import zipfile

import pytest

from shortlist.api.options import overrides
from shortlist.config.settings import Settings
from shortlist.errors import InputError, WrongEncoding
from shortlist.readers import read_items, read_users

# What comes before the rows, and a row.
FORMATS = {
    "csv": ("user,item\n", "1,%s\n"),
    "jsonl": ('{"user": 1, "item": "tea"}\n', '{"user": 1, "item": "%s"}\n'),
    "arff": ("@relation r\n@attribute user real\n@attribute item string\n@data\n", "1,'%s'\n"),
}


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("events", content)
    return packed.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zipped])
@pytest.mark.parametrize("kind", FORMATS)
def test_another_encoding_is_refused_until_it_is_named(read, kind, pack):
    head, row = FORMATS[kind]
    content = pack((head + row % "tea" + row % "Řízek").encode("cp1250"))
    line = head.count("\n") + 2
    with pytest.raises(WrongEncoding, match=rf"events\.csv, line {line}: .*--encoding \(source\.encoding.*cp1252") as e:
        read(content)
    assert "zek" not in str(e.value)
    assert read(content, "item_id", encoding="cp1250")[-1] == "Řízek"


@pytest.mark.parametrize(
    ("item", "encoding"),
    [
        ("£5 “Müller” €", "cp1252"),
        ("Москва", "windows-1251"),
        ("北京烤鸭", "gbk"),
        ("表ソ", "shift_jis"),
        ("é", "latin-1"),
        ("é", "cp850"),
        ("é", "mac_roman"),
        ("é", "utf-8-sig"),
        ("é", "utf-16-be"),
    ],
)
def test_any_of_pythons_names_will_do(read, small_blocks, item, encoding):
    content = ("user,item\n" + f"1,{item}\n" * 20).encode(encoding)
    assert read(content, "item_id", encoding=encoding) == [item] * 20


@pytest.mark.parametrize("name", ["klingon", "hex", "rot13", "idna", ""])
def test_an_unknown_name_is_refused_with_the_settings(name):
    with pytest.raises(InputError, match="should name an encoding"):
        Settings.parse(overrides({"encoding": name}), "Options")


@pytest.mark.parametrize("marked", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_wins_over_the_setting(read, marked):
    assert read("\ufeffuser,item\n1,Café\n".encode(marked), "item_id", encoding="cp1250") == ["Café"]


def test_utf_16_without_a_mark_needs_the_setting(read):
    content = "user,item\n1,é\n".encode("utf-16-le")
    with pytest.raises(WrongEncoding, match=r"line 1: .*--encoding"):
        read(content)
    assert read(content, "item_id", encoding="utf-16") == ["é"]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("line", [1, 2, 300, 600])
def test_one_stray_byte_is_refused_with_its_line(read, small_blocks, ending, line):
    lines = [b"user,item", *["1,Café".encode()] * 599]
    lines[line - 1] += b"\xe9"
    with pytest.raises(WrongEncoding, match=f"line {line}:"):
        read(ending.join(lines))


def test_a_stray_byte_is_found_deep_in_a_large_file(read):
    with pytest.raises(WrongEncoding, match="line 200002:"):
        read(b"user,item\r\n" + ("1," + "Café" * 12 + "\r\n").encode() * 200_000 + b"2,Caf\xe9\r\n3,tea\r\n")


def test_the_line_is_counted_in_the_files_own_encoding(read):
    with pytest.raises(WrongEncoding, match="line 3: it is not utf-16le"):
        read("user,item\n1,\u010a\u0a0a\n2,".encode("utf-16") + b"\x00\xdc\n\x00")


def test_each_table_names_its_own_setting_and_takes_the_option(read):
    items, users, plain = (
        read.write("item_id,title\n1,Thé\n".encode("cp1252"), "items.csv"),
        read.write("user_id,town\n1,Köln\n".encode("cp1252"), "users.csv"),
        read.write("item_id,title\n1,Tea\n", "plain.csv"),
    )
    read.write("item_id,tag\n1,café\n".encode("cp1252"), "tags.csv")
    options = {"items": {"tag_table": {"path": "tags.csv"}}}
    unset = Settings.parse(options, "Options")
    with pytest.raises(WrongEncoding, match=r"items\.csv, line 2: .*\(items\.encoding"):
        read_items(items, unset.items, read.folder)
    with pytest.raises(WrongEncoding, match=r"tags\.csv, line 2: .*\(items\.tag_table\.encoding"):
        read_items(plain, unset.items, read.folder)
    with pytest.raises(WrongEncoding, match=r"users\.csv, line 2: .*\(users\.encoding"):
        read_users(users, unset.users)

    given = Settings.parse(overrides(options | {"encoding": "cp1252"}), "Options")
    catalogue, customers = read_items(items, given.items, read.folder), read_users(users, given.users)
    assert catalogue.table.select(["title", "tags"]).to_pylist() == [{"title": "Thé", "tags": [("café", 1.0)]}]
    assert customers.table["attributes"].to_pylist() == [[("town", "Köln")]]
    assert catalogue.learned.encoding == customers.learned.encoding == "cp1252"


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "cp1251", "gbk"])
@pytest.mark.parametrize("start", [b"", b"1,Th\xe9\n", b"1,tea\n" * 50_000], ids=["clean", "stray byte", "late"])
def test_utf_8_is_not_garbled_by_another_encoding(read, encoding, start):
    with pytest.raises(WrongEncoding, match=r"--encoding utf-8|not gbk"):
        read(b"user,item\n" + start + "2,Crème\n".encode() * 3, encoding=encoding)
