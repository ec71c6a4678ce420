import pytest

import shortlist
from shortlist.errors import InputError
from shortlist.storage.home import Home


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"user": "custmer"}, "no column 'custmer'"),
        ({"models": ["alls"]}, "Did you mean 'als'"),
        ({"models": ["als:rnak=3"]}, "Did you mean 'rank'"),
        ({"models": ["als:rank=many"]}, "'rank' cannot be 'many'"),
        ({"models": ["mllib-als"]}, "--spark local"),
        ({"split": "dates"}, "Did you mean 'date'"),
        ({"top": 0}, "'top' cannot be 0"),
        ({"spark": "lokal"}, "use local"),
        ({"mode": "keyed"}, "needs source.event_id"),
        ({"items": "nowhere.csv"}, "nowhere.csv"),
        ({"withdraw": "old.csv"}, "No loaded file"),
        ({"automation": {"schedule": "at two"}}, "cron expression"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(files, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        shortlist.run(files / "ratings.csv", home=tmp_path / "home", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("content", "message"), [(None, "data.csv"), ("", "empty"), ("a,b\n1,2\n", "--user")])
def test_an_unusable_file_exits_2_with_one_line(shortlist_command, tmp_path, content, message):
    if content is not None:
        (tmp_path / "data.csv").write_text(content)
    done = shortlist_command("run", "data.csv", cwd=tmp_path, expect=2)
    assert message in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
    assert not (tmp_path / "shortlist-home").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tpo = 5", r"shortlist\.toml: unknown setting 'tpo'\. Did you mean 'top'"),
        ("[ingest]\nmod = 'x'", "Did you mean 'mode'"),
        ("[validation]\nrating_scale = [5, 1]", "lowest rating first"),
        ("split = date", "not valid TOML.*line 1"),
    ],
)
def test_a_mistyped_settings_file_is_named(tmp_path, text, message):
    (tmp_path / "shortlist.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        shortlist.init(tmp_path)


def test_a_home_from_a_later_version_is_not_opened(tmp_path):
    (shortlist.init(tmp_path) / "format-version").write_text("99\n")
    with pytest.raises(InputError, match="format version 99"):
        Home.at(tmp_path)


def test_remembering_settings_keeps_the_users_own(tmp_path):
    (tmp_path / "shortlist.toml").write_text('# mine\n[source]\nuser = "who"  # too\n')
    Home.at(tmp_path).remember("source", {"user": "other", "item": 'say "hi"'})
    assert (tmp_path / "shortlist.toml").read_text().startswith('# mine\n[source]\nuser = "who"  # too\n')
    assert Home.at(tmp_path).settings().source.item == 'say "hi"'


def test_the_demo_never_uses_a_home_with_settings_of_its_own(tmp_path):
    from shortlist.api.demo import demo

    (tmp_path / "shortlist.toml").write_text("top = 5")
    with pytest.raises(InputError, match="of its own"):
        demo(tmp_path)


@pytest.mark.parametrize(("text", "message"), [("[source]\ntop = 5", "at the top"), ("deny = []", r"under \[rules\]")])
def test_a_setting_in_the_wrong_section_is_sent_to_its_own(tmp_path, text, message):
    (tmp_path / "shortlist.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        shortlist.init(tmp_path)


def test_another_data_set_changes_no_table(files, tmp_path):
    home, films, fans = tmp_path / "home", tmp_path / "films.csv", tmp_path / "fans.csv"
    shortlist.ingest(files / "ratings.csv", items=files / "books.csv", home=home)
    before = shortlist.table("items", home=home)
    (tmp_path / "seen.csv").write_text(
        "userId,bookId,rating,timestamp\n" + "".join(f"fan{n},film{n},4,1600000000\n" for n in range(200))
    )
    films.write_text("bookId,title\nfilm1,Heat\n7,Alien\n")
    fans.write_text("userId,age\nfan1,30\n")
    with pytest.raises(shortlist.FilesTurnedAway, match=r"films\.csv was refused with seen\.csv"):
        shortlist.ingest(tmp_path / "seen.csv", items=films, users=fans, home=home)
    films.write_text("bookId,title\n" + "".join(f"{n},Film {n + 100}\n" for n in range(60)))
    with pytest.raises(shortlist.FilesTurnedAway, match="quite other titles"):
        shortlist.ingest(items=films, home=home)
    assert shortlist.table("items", home=home).equals(before) and shortlist.table("users", home=home).empty
    assert shortlist.ingest(items=films, reload=True, home=home).loads[0].kept == 60
    with pytest.raises(InputError, match="cannot be taken out"):
        shortlist.ingest(withdraw="books.csv", home=home)
    (tmp_path / "sales.csv").write_text("customer,sku,amount\n1,2,3\n")
    with pytest.raises(InputError, match="a home of its own"):
        shortlist.ingest(tmp_path / "sales.csv", home=home)


def test_an_export_never_replaces_an_input(tmp_path):
    (sales := tmp_path / "sales.csv").write_text(rows := "user,item\nann,tea\nbo,jam\n")
    shortlist.ingest(sales, home=tmp_path / "home")
    (pairs := tmp_path / "pairs.csv").write_text(rows)
    with pytest.raises(InputError, match="one of your input files"):
        shortlist.export("interactions", sales, home=tmp_path / "home")
    with pytest.raises(InputError, match="one of your input files"):
        shortlist.predict_file(pairs, pairs, home=tmp_path / "home")
    with (tmp_path / "home/shortlist.toml").open("a") as config:
        config.write('[rules]\nexclusions_file = "../pairs.csv"\n')
    with pytest.raises(InputError, match="one of your input files"):
        shortlist.export("interactions", pairs, home=tmp_path / "home")
    assert sales.read_text() == pairs.read_text() == rows
