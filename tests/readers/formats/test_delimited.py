import pytest

from shortlist.config.source import FileSettings
from shortlist.errors import InputError
from shortlist.readers.formats import open_table

ROWS = [("1", "10", 4.5), ("2", "20", 3.0)]


@pytest.mark.parametrize(
    "content",
    [
        "user,item,rating\n1,10,4.5\n2,20,3",
        "\ufeffUser ID;Item ID;Rating\r\n1;10;4,5\r\n2;20;3\r\n",
        "user,item,rating\r1,10,4.5\r2,20,3\r",
        "user,item,rating\r\r\n1,10,4.5\r\r\n2,20,3\r\r\n\x1a",
        "rating|movieId|userId\n4.5|10|1\n3|20|2\n",
        "1::10::4.5\n2::20::3\n",
        "1;10;4,5\n2;20;3,0\n",
        "  1   10  4.5\n  2   20  3 \n",
        "sep=;\nuser;item;rating\n1;10;4.5\n2;20;3\n",
        "Ratings by customer, 2024\n\nuser,item,rating\n\n1,10,4.5\n,,\n2,20,3\n\n",
        "Ratings,,\nExported,2024-01-05,\nuser,item,rating\n1,10,4.5\n2,20,3\n",
        "# a comment\n#user item rating\n1 10 4.5\n2 20 3\n",
        "Ratings export\n1\t10\t4.5\n2\t20\t3\n",
        "user,item,rating\n1,10,4.5,\n2,20,3,\n",
        "user,item,rating,\n1,10,4.5\n2,20,3\n",
        ",user,item,rating\n0,1,10,4.5\n1,2,20,3\n",
        'user, item, rating\n"1", "10", "4.5"\n="2",20 , 3\n',
        "user,item,rating\n1,10,4.5\n\ufeffuser,item,rating\n2,20,3\n",
        "user_id:token\titem_id:token\trating:float\n1\t10\t4.5\n2\t20\t3\n",
        '"Customer\nID",Product ID,Rating (1-5)\n1,10,4.5\n2,20,3\n',
        "user\titem\trating\n1\t10\t4.5\n2\t20\t3\n".encode("utf-16"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert read(content, "user_id item_id rating problem") == [(*row, None) for row in ROWS]


MESSY = (
    b"Report\n"
    b"user,item,rating\n"
    b'1,"two\n\nlines, ""quoted""",4\n'
    b"\n"
    b"2,short\n"
    b"3,long,5,extra\n"
    b'4,"open,3\n'
    b"5,caf\xc3\xa9,2\n"
    b"6,\0,2\n"
    b'7,12" single,1\n'
    b'8,"say \\"hi\\"",1\n'
    b'9,"Weird Al" Yankovic,5\n'
)
MESSY_ROWS = [
    (3, 'two\n\nlines, "quoted"', None),
    (7, None, "wrong number of columns"),
    (8, None, "wrong number of columns"),
    (9, None, "a quote is not closed"),
    (10, "café", None),
    (11, None, "unreadable characters"),
    (12, '12" single', None),
    (13, 'say "hi"', None),
    (14, '"Weird Al" Yankovic', None),
]


def test_every_row_comes_out_with_its_real_line(read):
    assert read(MESSY, "line item_id problem") == MESSY_ROWS
    assert read(MESSY, "raw")[1:6] == ["2,short", "3,long,5,extra", '4,"open,3', "5,café,2", "6,\\,2"]


def test_block_edges_change_nothing(read, small_blocks):
    assert read(MESSY, "line item_id problem") == MESSY_ROWS
    assert len(list(read.file.batches())) > 1


def test_a_spare_delimiter_is_forgiven_unless_cells_may_have_moved(read):
    assert read("user,item,rating\n1,a,4\n1,a,4\n1,b,5,\n", "rating") == [4, 4, 5]
    assert read("user,item,rating\n1,a,4,\n1,a,4,\n1,b,5\n", "rating") == [4, 4, 5]
    moved = "user,item,rating,note\n1,a,4,\n1,a,4,\n1,b,3,5,\n"
    assert read(moved, "problem") == [None, None, "wrong number of columns"]


def test_commas_and_spaces_in_values_do_not_become_the_delimiter(read):
    assert read("1\tA, b c\t4\n2\tD, e f\t5\n", "item_id") == ["A, b c", "D, e f"]


def test_a_set_delimiter_yields_to_a_file_that_has_another(read):
    assert read("user~item~rating\n1~10~4.5\n2~20~3\n", delimiter="~") == ROWS
    assert read("user,item,rating\n1,10,4.5\n2,20,3\n", delimiter="~") == ROWS


def test_the_first_row_of_a_headerless_file_is_never_lost(read):
    assert read("u1,i1\nu2,i2\n", "user_id") == ["u1", "u2"]
    assert read("u1,i1,oops\nu2,i2,4\nu3,i2,5\n", "problem") == ["rating is not a number", None, None]
    with pytest.raises(InputError, match=r"source\.header"):
        read("ann,tea\nbob,jam\n", user="1", item="2")
    assert read("ann,tea\nbob,jam\n", "user_id", header=False) == ["ann", "bob"]


def test_values_that_are_usual_names_do_not_make_a_header(read):
    content = "1,a,4,x,y\n2,b,5,x,y\n3,c,1,x,y\nuser,book,2,product,movie\n"
    assert read(content, "user_id", user="1", item="2") == ["1", "2", "3", "user"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\ufeff \n\n", "is empty"),
        ("user,item,rating\n", "no rows"),
        (",,\n,,\n", "no rows"),
        (bytes(range(8)) * 50, "not a table"),
        ("<!DOCTYPE html><p>Sign in</p>", "not a table"),
        (",".join(f"c{n}" for n in range(2001)) + "\n" + "1," * 2000 + "1\n", "2,001 columns"),
        ("user,item\n1," + "x" * 5_000_000 + "\n", "line is over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_refused_is_named_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=rf"events\.csv\b.*{cause}"):
        read(content)


@pytest.mark.parametrize("ids", [["900"], ["POST"], ["Jam", "Green tea", "Black tea"], ["007", "a, b"]])
def test_a_list_of_ids_opens_as_one_column(read, ids):
    path = read.write("\n".join(f'"{one}"' if "," in one else one for one in ids))
    with open_table(path, FileSettings(header=False, delimiter=","), "rules") as table:
        assert [cells.to_pylist() for cells in table.first.cells] == [ids]
