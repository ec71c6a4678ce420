"""A file that is read in parts gives the rows of the whole, or says that it cannot be split."""

import pickle
import random
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shortlist.config.source import SourceSettings
from shortlist.readers import EVENT_SCHEMA, open_events
from shortlist.readers.checksums import RowChecksum, RunningChecksum
from shortlist.readers.table import CannotSplit
from shortlist.readers.values.questions import Unanswered

HEADER = "order_id,user_id,item_id,amount,note"


def in_parts(file, size):
    rows, lines = [], 0
    for part in file.split(size):
        while True:
            try:
                copy = pickle.loads(pickle.dumps(part))
                found = pa.Table.from_batches(copy.batches(), EVENT_SCHEMA)
                break
            except Unanswered as unanswered:
                file.questions.answer(*unanswered.question)
        rows += found.set_column(0, "line", pc.add(found["line"], lines)).to_pylist()
        lines += copy.lines
    return rows


def untidy_text(chance):
    lines = ["Sales", "", HEADER] if chance.random() < 0.5 else [HEADER]
    notes = ["", "ÿþ", '"a, b"', '"say ""hi"""', *(['"two\nlines"', '"open'] if chance.random() < 0.3 else [])]
    for order in range(60):
        user = chance.choice([f"u{order % 7}"] * 4 + [""])
        for line in range(chance.randint(1, 3)):
            note = chance.choice(notes) if order > 5 else ""
            lines.append(f"o{order},{'' if line else user},i{chance.randrange(9)},{chance.randrange(50)}.5,{note}")
        lines += chance.choice([[]] * 9 + [[""], [HEADER], ["ÿþ,short"]])
    return chance.choice(["\n", "\r\n"]).join(lines) + chance.choice(["", "\n", "\n\n"])


def test_ranges_of_untidy_text_give_the_rows_of_the_whole(read):
    compared = 0
    for seed in range(30):
        chance = random.Random(seed)
        encoding = chance.choice(["utf-8", "cp1252"])
        path = read.write(untidy_text(chance).encode(encoding))
        with open_events(path, SourceSettings(encoding=encoding)) as file, suppress(CannotSplit):
            found = in_parts(file, chance.randint(200, 900))
            assert found == pa.Table.from_batches(file.batches()).to_pylist(), seed
            compared += 1
    assert compared >= 20


@pytest.mark.parametrize(
    "text",
    [
        "user,item,note\n" + "1,a,x\n" * 20 + '2,b,"' + "long\n" * 40 + '"\n',
        "user,item\r" + "1,a\r" * 90,
        "Sales" + "\n" * 150 + "user,item\n" + "1,a\n" * 20,
        f"{HEADER}\no1,u1,a,1,\n" + "o1,,b,1,\n" * 60,
    ],
    ids=["a cut in a quoted cell", "no line feeds", "a late header", "an order longer than a part"],
)
def test_text_that_cannot_be_cut_soundly_says_so(read, text):
    with open_events(read.write(text), SourceSettings()) as file, pytest.raises(CannotSplit):
        in_parts(file, 100)


def test_text_in_a_wide_encoding_has_no_parts(read):
    with open_events(read.write(("user,item\n" + "1,a\n" * 90).encode("utf-16")), SourceSettings()) as file:
        assert file.split(100) == []


@given(st.lists(st.text(max_size=30), max_size=20), st.data())
def test_a_checksum_is_the_same_however_rows_are_cut(rows, data):
    raw, cut = pa.array(rows, pa.string()), data.draw(st.integers(0, len(rows)))
    assert RowChecksum.of(raw[:cut]) + RowChecksum.of(raw[cut:]) == RowChecksum.of(raw)
    running = RunningChecksum([cut, len(rows) + 1])
    running.add(raw)
    assert running.of_first == {cut: RowChecksum.of(raw[:cut])} and running.total == RowChecksum.of(raw)


def test_a_checksum_sees_order_and_where_rows_end():
    versions = (["ab", "c"], ["a", "bc"], ["c", "ab"], ["ab", "d"], ["ab", "c", ""])
    assert len({str(RowChecksum.of(pa.array(rows))) for rows in versions}) == len(versions)
