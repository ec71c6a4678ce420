import pandas as pd
import pytest

import shortlist
from shortlist.demo.synthetic_data import generate_transactions

COMPARED = {
    "recommendations": ["user_id", "rank"],
    "similar_items": ["item_id", "rank"],
    "customer_features": ["customer"],
    "quarantine": ["line"],
}


@pytest.fixture(scope="module")
def tables_from(tmp_path_factory):
    shop = generate_transactions(tmp_path_factory.mktemp("shop"), customers=200, merchants=80)

    def run(**options):
        home = shortlist.init(tmp_path_factory.mktemp("a home"))
        (home / "secret").write_text("the same for every home")
        source = {"item": ["merchant", "town"], "users": shop.customers}
        shortlist.run(shop.transactions, **source, models=["popular", "als"], home=home, **options)
        tables = {name: shortlist.table(name, home=home) for name in COMPARED}
        return {name: table.sort_values(COMPARED[name], ignore_index=True) for name, table in tables.items()}

    return run


@pytest.fixture(scope="module")
def embedded(tables_from):
    return tables_from()


@pytest.mark.parametrize("through_connect", [False, True], ids=["master", "connect"])
def test_workers_without_shortlist_make_the_same_tables_as_the_embedded_engine(
    through_connect, cluster, bare_python, tables_from, embedded, request
):
    url = request.getfixturevalue("connect_url") if through_connect else cluster.url
    tables = tables_from(spark=url, engine={"python": bare_python, "distribute": "never"})
    for name, expected in embedded.items():
        assert len(expected), name
        pd.testing.assert_frame_equal(tables[name], expected, obj=name)
