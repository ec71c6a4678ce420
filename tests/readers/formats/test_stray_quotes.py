import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.config.source import SourceSettings
from shortlist.errors import InputError


@given(
    st.sampled_from([",", ";", "\t", "::", " "]),
    st.booleans(),
    st.lists(st.integers(0, 11), min_size=2, max_size=2, unique=True).map(sorted),
    st.integers(0, 3),
    st.integers(0, 3),
)
def test_no_row_vanishes_between_two_stray_quotes(read, small_blocks, delimiter, has_header, strays, opens, closes):
    rows = [[f"c{n}", f"p{n % 3}", "Lamp", f"{n}.5"] for n in range(12)]
    rows[strays[0]][opens] = '"' + rows[strays[0]][opens]
    rows[strays[1]][closes] += '"'
    names = ["user", "item", "title", "amount"]
    content = "".join(delimiter.join(row) + "\n" for row in [names] * has_header + rows)
    try:
        lines = read(content, "line", SourceSettings(columns=names))
    except InputError as refusal:
        assert f"line {strays[0] + 1 + has_header}: a quote opens" in str(refusal)
        assert "Lamp" not in str(refusal)
    else:
        assert lines == [n + 1 + has_header for n in range(12)]


@pytest.mark.parametrize(
    "rows",
    [
        'ann,"tea\nbob,jam\ncat,12"\n',
        'ann,"tea, green\nbob,12"\n',
        'ann,tea\nann,"tea,\nbob,jam,\ncat,12",\n',
    ],
)
def test_stray_quotes_among_words_are_refused(read, rows):
    with pytest.raises(InputError, match=r"events\.csv, line [23]: a quote opens"):
        read("user,item\n" + rows)


@pytest.mark.parametrize(
    "text",
    [
        "Flat 2, Rose Court\nMill Lane, Bath, Avon, UK\nBA1, England",
        "Good\nbut slow, small, dear, and loud",
        "sizes\nS,M,L,XL\nin stock",
        'a 12"" pizza,\n\n,,,\nhot',
    ],
)
@pytest.mark.parametrize("row", ['c1,p1,"{}",4', 'c1,p1,4,"{}"', '"{}",c1,p1,4'])
def test_a_cell_of_several_lines_still_loads(read, row, text):
    header = row.replace("c1", "user").replace("p1", "item").replace("4", "rating").format("note")
    content = "\n".join([header, row.format("plain"), row.format(text), row.format("plain")])
    assert read(content, "user_id item_id rating problem") == [("c1", "p1", 4, None)] * 3
