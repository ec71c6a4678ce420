import csv
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shortlist
from shortlist.pipeline.privacy.forgotten import Forgotten
from shortlist.storage.home import Home
from tests.homes import holders

HEADER = "user_id,item_id,amount,timestamp"
GOOD = [f"ann{n},i{n % 5},2.5,2024-03-01 10:{n:02}:00" for n in range(40)]


def write(path, *lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def is_mentioned(user, raw, reason="too many columns"):
    forgotten = Forgotten(Home.at("no such home")).only([user])
    return forgotten.mentions(pa.table({"raw": [raw], "reason": [reason], "user_id": [""]}), "reason")[0].as_py()


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=12).map(str.strip).filter(bool))
def test_an_id_of_any_characters_is_found_however_a_row_writes_it(user):
    csv.writer(line := io.StringIO()).writerow(["x", user, "i1"])
    for raw in (line.getvalue(), json.dumps({"who": user}), json.dumps([user], ensure_ascii=False), f"x\t{user}\t3"):
        assert is_mentioned(user, raw)


@pytest.mark.parametrize(
    ("user", "raw", "found"),
    [
        ("17", "x,17.0,i1", True),
        ("17", "170,i17,1.17,2024-03-17 17:00", False),
        ("ann", "joanna,anne", False),
        ("Lee | 0113", 'x,"Lee",0113,i1', True),
        ("O'Hara", r"'O\'Hara',i1", True),
        ("ann@x.org", "web,Ann@X.ORG,i1", True),
        ("Zo\u00eb", "x,ZOE\u0308,i1", True),
        ("Zoe\u0308", r'{"who": "zo\u00eb"}', True),
        ("Stra\u00dfe7", "x,STRASSE\uff17", True),
        ("ann", "JOANNA,ANNE", False),
    ],
)
def test_only_whole_ids_are_found(user, raw, found):
    assert is_mentioned(user, raw) == found


def test_a_sound_row_of_a_held_file_is_not_taken_for_a_customer_whose_id_is_its_rating():
    assert not is_mentioned("5", "8,i1,5", "its file is held") and is_mentioned("C5", "i1,C5,5", "its file is held")


def test_bad_rows_that_name_a_forgotten_customer_go_and_their_files_are_listed(tmp_path):
    gone, home = 'D\'Arcy "Jr"', tmp_path / "home"
    ragged = write(tmp_path / "ragged.csv", HEADER, *GOOD, '"D\'Arcy ""Jr""",i1,2,2024-03-01 11:00:00,x', "bob,i1")
    shifted = write(
        tmp_path / "shifted.csv", HEADER, *(row.replace("03-01", "03-02") for row in GOOD), f"web,{gone},i1,2"
    )
    people = write(
        tmp_path / "people.csv", "user_id,email", *(f"ann{n},a{n}@x.org" for n in range(9)), f"{gone},dj@x.org,1"
    )
    shortlist.ingest(ragged, shifted, users=people, home=home)
    erasure = shortlist.forget(gone, home=home)
    assert (erasure.rows, erasure.unknown, set(erasure.files)) == (3, [], {str(ragged), str(shifted), str(people)})
    assert not holders(home, "Arcy", "dj@x.org")
    assert shortlist.table("quarantine", home=home).raw.tolist() == ["bob,i1"]
    assert shortlist.table("ledger", home=home)[["guests", "forgotten"]].values.tolist() == [[0, 1]] * 3
    shortlist.ingest(ragged, shifted, users=people, reload=True, home=home)
    assert not holders(home, "Arcy", "dj@x.org")


def test_other_spellings_go_from_rows_that_are_set_aside_and_are_other_customers_in_loaded_rows(tmp_path):
    home = tmp_path / "home"
    first = write(tmp_path / "first.csv", HEADER, *GOOD, "Ann17,i1,4,2024-03-01 11:00:00", "web,aNN17,i1,2,x")
    respelt = write(tmp_path / "respelt.csv", HEADER, *(f"ANN-0{row[3:]}".replace("03-01", "03-02") for row in GOOD))
    shortlist.ingest(first, home=home)
    with pytest.raises(shortlist.InputError, match="differ from known ones"):
        shortlist.ingest(respelt, home=home)
    erasure = shortlist.forget("ann17", home=home)
    assert (erasure.rows, set(erasure.files)) == (3, {str(first), str(respelt)})
    assert not holders(home, "ann17", "aNN17", "ANN-017") and len(shortlist.table("quarantine", home=home)) == 39
    assert "Ann17" in set(shortlist.table("interactions", home=home).user_id)
    assert shortlist.forget("ANN18", home=home).unknown == ["ANN18"], "the loaded rows of ann18 are not erased"


def test_letting_one_spelling_in_again_keeps_the_other_forgotten():
    forgotten = Forgotten(Home.at("no such home")).only(["Ann", "ann"])
    rows = pa.table({"raw": ["x,ANN"], "reason": ["too few columns"], "user_id": ["x"]})
    for user, is_found in (("ann", True), ("Ann", False)):
        forgotten.remove([user])
        assert forgotten.mentions(rows, "reason").to_pylist() == [is_found]


def test_an_id_that_was_forgotten_by_mistake_is_counted_and_can_be_let_in_again(tmp_path, shortlist_command):
    home = tmp_path / "home"
    shortlist.ingest(write(tmp_path / "first.csv", HEADER, *GOOD), home=home)
    assert shortlist.forget("ann77", home=home).unknown == ["ann77"]
    later = write(tmp_path / "later.csv", HEADER, "ann77,i1,3,2024-03-02 10:00:00", "ann1,i2,3,2024-03-02 11:00:00")
    (load,) = shortlist.ingest(later, home=home).loads
    assert (load.kept, load.forgotten, load.guests) == (1, 1, 0)
    said = shortlist_command("forget", "--undo", "ann77", "ann78", "--home", home).stdout
    assert "not forgotten: ann78" in said and f"--reload:\n  {later}" in said
    shortlist.ingest(later, reload=True, home=home)
    assert len(shortlist.table("interactions", home=home)) == 42
