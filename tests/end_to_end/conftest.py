import shutil

import pytest

import shortlist

SETTINGS = """\
models = ["popular"]
top = 3
[rules]
available = "stock"
[ingest]
settle_seconds = 0
"""


@pytest.fixture(scope="session")
def first_home(tmp_path_factory):
    """Twelve customers have each bought five of twenty items, and their lists are published."""
    home = tmp_path_factory.mktemp("first") / "home"
    shortlist.init(home)
    (home / "shortlist.toml").write_text(SETTINGS)
    sales = [
        f"shopper-{n % 12:02},i{n * n % 19 + n % 2},{1 + n % 7}.25,2024-03-01 {9 + n // 10:02}:{n % 10 * 5:02}:07"
        for n in range(60)
    ]
    (home / "inbox" / "first.csv").write_text("\n".join(["user_id,item_id,amount,timestamp", *sales]))
    stock = [f"i{n},Item {n},5" for n in range(20)]
    (home / "inbox" / "items" / "catalogue.csv").write_text("\n".join(["item_id,title,stock", *stock]))
    shortlist.run(home=home)
    return home


@pytest.fixture
def home(first_home, tmp_path):
    return shutil.copytree(first_home, tmp_path / "home")
