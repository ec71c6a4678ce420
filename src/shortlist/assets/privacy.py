"""The tables that can be shared and analysed without showing who anyone is."""

from collections.abc import Iterator

import dagster as dg

from shortlist.assets.preparation import EVENTS, GROUPS
from shortlist.assets.steps import Step, StepEvent, step
from shortlist.errors import ShortlistError
from shortlist.pipeline.prepare.features import write_features
from shortlist.pipeline.privacy.anonymise import recount, write_anonymised

_DESCRIPTIONS = {
    "customer_groups": "One row per pseudonym: its group of at least k customers with like attributes.",
    "anonymous_groups": "One row per group, attribute and value: the value's share in the group.",
    "anonymised_transactions": "One row per event at a business with enough customers: a masked customer, their "
    "group, the weekday and a bin for the amount. Share it as an export.",
}
_K_ANONYMOUS = dg.AssetCheckSpec(
    "k_anonymous",
    asset="anonymised_transactions",
    description="Recounted on the written table, every group has k customers, and every business enough.",
)


@step(
    *(
        dg.AssetSpec(
            table,
            deps=["interactions", "identities", "item_profile", "users"],
            description=description,
            group_name="privacy",
            kinds={"spark", "deltalake"},
        )
        for table, description in _DESCRIPTIONS.items()
    ),
    checks=[_K_ANONYMOUS],
)
def anonymisation(step: Step) -> Iterator[StepEvent]:
    figures = write_anonymised(step.work)
    if reason := figures.get("skipped"):
        for table in _DESCRIPTIONS:
            yield step.absent(table, f"Anonymisation was skipped: {reason}.")
        if step.work.settings.privacy.anonymise:  # it was wanted, and could not be done
            yield _k_anonymous(f"Not checked, as there is no shareable table: {reason}.", dg.AssetCheckSeverity.WARN)
        return
    try:
        counted = recount(step.work)
    except ShortlistError as error:
        for table in _DESCRIPTIONS:
            yield step.absent(table, str(error))
        yield _k_anonymous(str(error), dg.AssetCheckSeverity.ERROR)
        raise
    for table in _DESCRIPTIONS:
        yield step.written(table, figures)
    yield dg.AssetCheckResult(asset_key=_K_ANONYMOUS.asset_key, passed=True, metadata=counted)


def _k_anonymous(fault: str, severity: dg.AssetCheckSeverity) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(asset_key=_K_ANONYMOUS.asset_key, passed=False, severity=severity, description=fault)


@step(
    dg.AssetSpec(
        "customer_features",
        deps=[*EVENTS, *GROUPS],
        description="One row per pseudonym: histograms over weekday, postcode sector, category and top businesses, "
        "and the attribute shares of the customer's group.",
        group_name="privacy",
        kinds={"numpy", "deltalake"},
    )
)
def customer_features(step: Step) -> Iterator[StepEvent]:
    write_features(step.work)
    yield step.written("customer_features")
