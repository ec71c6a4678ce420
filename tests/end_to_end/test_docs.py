import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from shortlist.config.reference import page
from shortlist.storage.home import Home
from shortlist.storage.schema import TABLES

ROOT = Path(__file__).parents[2]


def test_the_settings_page_is_current():
    assert (ROOT / "docs" / "settings.md").read_text() == page(), "run `make docs`"


def test_every_table_is_described_and_every_link_leads_somewhere():
    assert all(f"| `{table}`" in (ROOT / "docs" / "tables.md").read_text() for table in TABLES)
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text()):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"


def test_every_example_has_valid_settings():
    assert [Home.at(folder).settings().source.user is not None for folder in ROOT.glob("examples/*")] == [True] * 6


def test_the_example_on_a_frame_runs(ratings, files):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)[1]
    given = {
        "ratings": ratings,
        "books": pd.read_csv(files / "books.csv"),
        "new_ratings": ratings[:5],
        "pairs": ratings[:5],
    }
    exec(code, given)
    assert len(given["board"]) == 3


@pytest.mark.slow
def test_the_tutorial_works_as_written(ratings, tmp_path, shortlist_command):
    day = pd.to_datetime(ratings.timestamp, unit="s").dt.date
    sales = pd.DataFrame(
        {"shopper": ratings.userId, "sku": "B-" + ratings.bookId.astype(str), "amount": 5, "date": day}
    )
    sales[day < day.max()].to_csv(tmp_path / "sales.csv", index=False)
    sales[day == day.max()].to_csv(tmp_path / "sales-tomorrow.csv", index=False)
    products = [(f"B-{number}", f"Book {number}", f"Shelf {number % 4}") for number in range(60)]
    pd.DataFrame(products, columns=["sku", "title", "category"]).to_csv(tmp_path / "products.csv", index=False)
    for language, text in re.findall(r"```(sh|toml)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S):
        if language == "toml":
            with (tmp_path / "shortlist-home" / "shortlist.toml").open("a") as settings:
                settings.write(f"\n{text}")
            continue
        for line in text.splitlines():
            shortlist_command(*shlex.split(line, comments=True)[1:], cwd=tmp_path)
    assert len(pd.read_csv(tmp_path / "lists.csv")) == 120 * 20
