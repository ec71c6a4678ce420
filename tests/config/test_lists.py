import re
import tomllib
from pathlib import Path

import pytest

import shortlist
from shortlist.config.settings import Settings
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home

TEXT = """
top = 10
models = ["als"]
columns = ["price"]
seed = 3
rules = { repeat = 30, deny = ["a"], max_per_category = 2, family = "series" }
[lists.plain]
[lists.e-mail]
top = 4
columns = []
rules = { deny = ["b"], family = false }
[lists.again]
purpose = "again"
[lists.restock]
purpose = "again"
rules.repeat = 14
[lists.new]
purpose = "launches"
per = "Category"
"""


def parse(text):
    return Settings.parse(tomllib.loads(text), "Settings")


def test_a_list_takes_from_the_top_level_what_it_does_not_set():
    settings = parse(TEXT)
    assert settings.for_list("plain").model_dump() == settings.model_dump() | {"lists": {}}
    email = settings.for_list("e-mail")
    assert (email.top, email.models, email.columns, email.seed) == (4, ("als",), (), 3)
    assert (email.rules.deny, email.rules.family, email.rules.repeat) == (("b",), None, 30)


def test_a_purpose_brings_its_rules():
    rules = {name: parse(TEXT).for_list(name).rules for name in ("again", "restock", "new")}
    assert {name: (own.repeat, own.only_new, own.max_per_category) for name, own in rules.items()} == {
        "again": ("always", False, 2),
        "restock": (14, False, 2),
        "new": ("never", True, None),
    }


def test_a_flag_stands_for_the_top_level_unless_the_list_is_asked_for(tmp_path):
    (tmp_path / "shortlist.toml").write_text(TEXT)
    flags = {"top": 7, "seed": 5, "rules": {"deny": ["c"], "repeat": 2}}

    def seen(**options):
        lists = Workspace(Home.at(tmp_path), flags, **options).lists()
        return {one.list_name: (one.settings.top, one.settings.seed, *one.settings.rules.deny) for one in lists}

    assert seen()["plain"] == (7, 5, "c") and seen()["e-mail"] == (4, 5, "b")
    assert seen(lists=["e-mail"]) == {"e-mail": (7, 5, "c")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[lists.a]\npurpose = 'agian'", "'lists.a.purpose' cannot be 'agian'"),
        ("[lists.a]\ntop = 0", "'lists.a.top' cannot be 0"),
        ("[lists.a]\ntopp = 3", "'lists.a.topp'. Did you mean 'top'"),
        ("[lists.a]\ndeny = [1]", "It belongs under [lists.a.rules]"),
        ("[lists.a]\nseed = 1", "It belongs at the top"),
        ("[lists.rules.rules]\ndeni = [1]", "'lists.rules.rules.deni'. Did you mean 'deny'"),
        ("[lists]\ntop = 3", "'lists.top' cannot be 3"),
        ("[lists.a.rules]\nnon_products = [1]", "lists.a.rules.non_products belongs under [rules]"),
        ("purpose = 'next'\n[lists.a.rules]\nrepeat = 'never'", 'lists.a.rules.repeat cannot be "never"'),
        ("[lists.a]\nper = 'category'\nrules.max_per_category = 2", "lists.a.rules.max_per_category"),
        ("[lists.a]\ncolumns = ['Rank']", "'lists.a.columns' cannot be"),
        ("[lists.a]\ncolumns = ['Unit Price', 'unit_price']", "names a column twice"),
        ("[lists.a]\nper = 'user_id'", "'lists.a.per' cannot be"),
        ("[lists.default]", "lists.default"),
        ("[lists.'../up']", "lists.../up"),
        ("[lists.a-b]\n[lists.a_b]", "must differ"),
        ("[lists.a]\nmodels = ['alz']", "lists.a.models: "),
        ("[lists.a.rules]\ndeny_file = 'gone.txt'", "lists.a.rules.deny_file names"),
        ("[lists.a]\ncolumns = ['price']", "lists.a.columns names a column of the item table"),
    ],
)
def test_a_mistake_is_refused_by_name_before_anything_is_written(tmp_path, files, text, message):
    (tmp_path / "shortlist.toml").write_text(text)
    with pytest.raises(shortlist.InputError, match=re.escape(message)):
        shortlist.run(files / "ratings.csv", home=tmp_path)
    assert not (tmp_path / "lake").exists()


def test_a_call_cannot_name_a_list_that_the_home_lacks(tmp_path, files):
    (tmp_path / "shortlist.toml").write_text("[lists.email]")
    with pytest.raises(shortlist.InputError, match=r"no list 'emial'\. Did you mean 'email'"):
        shortlist.run(files / "ratings.csv", home=tmp_path, list="emial")
    with pytest.raises(shortlist.InputError, match="Lists belong to the home"):
        shortlist.run(files / "ratings.csv", home=tmp_path, lists={"other": {}})


def test_the_example_in_the_manual_is_valid():
    text = re.search(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs" / "lists.md").read_text(), re.S)[1]
    assert parse(text).list_names == ["default", "email", "reorder", "category"]
