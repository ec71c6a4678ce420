"""The demo: the whole pipeline on a town's card transactions, which it generates."""

import os
from typing import Any

from shortlist.api.runs import RunResult, run
from shortlist.demo.synthetic_data import generate_transactions
from shortlist.errors import InputError
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.workspace import log
from shortlist.storage.home import Home, PathLike, write_atomically
from shortlist.storage.ownership import lake_of

DEMO_HOME = "shortlist-demo"
_SETTINGS = """\
# The demo's home. Its data is generated: no customer or merchant in it exists.

[source]
item = ["merchant", "town"]

[items]
id = ["merchant", "town"]
title = "sign"

# Besides the list of places that are new to each customer: their usual places, and the best of each category.
[lists.regulars]
purpose = "again"
top = 5
models = ["frequent", "popular"]

[lists.categories]
per = "category"
top = 3
models = ["als"]
columns = ["postcode"]
"""


def demo(home: PathLike | None = None, **options: Any) -> RunResult:
    """Generate the data and run on it. A home that has data of its own is never used."""
    ambient = os.environ.get("SHORTLIST_HOME")
    place = Home.at(home or (ambient if ambient and _is_free(Home.at(ambient)) else DEMO_HOME))
    if not _is_free(place):
        raise InputError(f"{place.root} has data of its own. Give the demo another folder with --home.")
    if not _is_demo(place):
        write_atomically(place.create().config, _SETTINGS)
    log.info("Generating a town's card transactions. The customers and merchants are made up.")
    files = generate_transactions(place.root / "generated", customers=1500, signals=True)
    earlier = [load for load in Ledger.open(lake_of(place)).having("loaded") if load.file == files.transactions.name]
    options["replace"] = [load.batch for load in earlier if "event_type" not in load.details.mapping]
    return run(files.transactions, items=files.merchants, users=files.customers, home=place.root, **options)


def _is_demo(home: Home) -> bool:
    return home.config.exists() and home.config.read_bytes().startswith(_SETTINGS.splitlines()[0].encode())


def _is_free(home: Home) -> bool:
    return _is_demo(home) or not (lake_of(home).exists("ledger") or home.settings().model_fields_set)
