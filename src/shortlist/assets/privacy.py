"""What can be shared and analysed without showing who anyone is."""

from collections.abc import Iterator

import dagster as dg

from shortlist.assets.resources import ShortlistResource, table_facts
from shortlist.errors import ShortlistError
from shortlist.pipeline.prepare import features
from shortlist.pipeline.privacy.anonymise import recount, write_anonymised

_DESCRIPTIONS = {
    "customer_groups": "One row per pseudonym: its group of at least k customers with like attributes.",
    "anonymous_groups": "One row per group, attribute and value: the value's share in the group.",
    "anonymised_transactions": "One row per event at a business with enough customers: a masked customer, their "
    "group, the weekday and a bin for the amount. Share it as an export.",
}


@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            table,
            deps=["identities", "profile", "users"],
            description=description,
            group_name="privacy",
            kinds={"spark", "deltalake"},
        )
        for table, description in _DESCRIPTIONS.items()
    ],
    check_specs=[
        dg.AssetCheckSpec(
            "k_anonymous",
            asset="anonymised_transactions",
            description="Recounted on the written table, every group has k customers, and every business enough.",
            blocking=True,
        )
    ],
)
def anonymisation(shortlist: ShortlistResource) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
    with shortlist.step() as work:
        figures = write_anonymised(work)
        try:
            check = dg.AssetCheckResult(passed=True, metadata=recount(work) or figures)
        except ShortlistError as error:
            yield dg.AssetCheckResult(passed=False, description=str(error))
            raise
        facts = {table: table_facts(work, table) if work.lake.exists(table) else {} for table in _DESCRIPTIONS}
    for table in _DESCRIPTIONS:
        yield dg.MaterializeResult(asset_key=table, metadata=facts[table] | figures)
    yield check


@dg.asset(
    deps=[*_DESCRIPTIONS, "catalogue"],
    description="One row per pseudonym: histograms over weekday, postcode sector, category and top businesses, "
    "and the attribute shares of the customer's group.",
    group_name="privacy",
    kinds={"numpy", "deltalake"},
)
def customer_features(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        features.write_features(work)
        return dg.MaterializeResult(metadata=table_facts(work, "customer_features"))
