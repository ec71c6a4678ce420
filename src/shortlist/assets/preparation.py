"""From trusted tables to what models learn from."""

from collections.abc import Iterator

import dagster as dg

from shortlist.assets.resources import ShortlistResource, table_facts
from shortlist.pipeline.prepare.catalogue import write_catalogue
from shortlist.pipeline.prepare.encoding import write_encoded_events
from shortlist.pipeline.prepare.identities import write_identities
from shortlist.pipeline.prepare.profile import write_profile
from shortlist.pipeline.prepare.splits import write_splits
from shortlist.pipeline.publish.publishing import is_up_to_date
from shortlist.pipeline.workspace import log

_TABLE = {"spark", "deltalake"}


@dg.asset(
    deps=["interactions", "items", "users"],
    description="One row per customer: the real id and its pseudonym, a keyed hash. Restricted. "
    "An unattended run stops here when neither the data nor the settings have changed.",
    group_name="privacy",
    kinds=_TABLE,
    output_required=False,
)
def identities(shortlist: ShortlistResource) -> Iterator[dg.MaterializeResult[None]]:
    with shortlist.step() as work:
        if shortlist.skip_unchanged and is_up_to_date(work):
            log.info("Nothing is new, so the published lists stand")
            return
        write_identities(work)
        facts = table_facts(work, "identities")
    yield dg.MaterializeResult(metadata=facts)


@dg.asset(
    deps=[identities, "items"],
    description="One row per item, from the item table and from what the events say of it.",
    group_name="prepare",
    kinds=_TABLE,
)
def catalogue(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        write_catalogue(work)
        return dg.MaterializeResult(metadata=table_facts(work, "catalogue"))


@dg.multi_asset(
    specs=[
        dg.AssetSpec(table, deps=deps, description=description, group_name="prepare", kinds=_TABLE)
        for table, deps, description in (
            ("item_codes", ["interactions"], "One row per item with events: its code in `encoded_events`."),
            (
                "encoded_events",
                ["interactions", "identities", "item_codes"],
                "One row per event, with codes for ids, in buckets of customers. Only changed batches are encoded.",
            ),
        )
    ]
)
def encoding(shortlist: ShortlistResource) -> Iterator[dg.MaterializeResult[None]]:
    with shortlist.step() as work:
        write_encoded_events(work)
        facts = {table: table_facts(work, table) for table in ("item_codes", "encoded_events")}
    for table, metadata in facts.items():
        yield dg.MaterializeResult(asset_key=table, metadata=metadata)


@dg.asset(
    deps=[identities, catalogue, "encoded_events", "item_codes"],
    description="One row of counts: rows, users, items, sparsity, and rows per user and per item.",
    group_name="prepare",
    kinds={"numpy", "deltalake"},
)
def profile(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        return dg.MaterializeResult(metadata=write_profile(work))


@dg.asset(
    deps=[
        identities,
        catalogue,
        "encoded_events",
        "item_codes",
        "customer_groups",
        "anonymous_groups",
        "anonymised_transactions",
    ],
    description="One row per event, under its customer's pseudonym, marked train, validation or test.",
    group_name="models",
    kinds={"numpy", "deltalake"},
)
def splits(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        note = write_splits(work)
        return dg.MaterializeResult(metadata=table_facts(work, "splits") | note)
