"""The champion and its lists."""

from dataclasses import asdict

import dagster as dg

from shortlist.assets.resources import ShortlistResource, table_facts
from shortlist.pipeline.publishing import crown, publish


@dg.asset(
    deps=["leaderboard"],
    description="The best model, refitted on all the data and registered in MLflow as a pyfunc.",
    group_name="publish",
    kinds={"numpy", "mlflow"},
)
def champion(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        crowned = crown(work)
        link = dg.MetadataValue.url(work.tracker.url(crowned.mlflow_run))
        return dg.MaterializeResult(metadata=asdict(crowned) | {"mlflow_run": link})


@dg.asset(
    deps=[champion, "identities", "catalogue"],
    description="One row per customer and rank: the unseen items to offer, with titles. Restricted.",
    group_name="publish",
    kinds={"spark", "deltalake"},
)
def recommendations(shortlist: ShortlistResource) -> dg.MaterializeResult[None]:
    with shortlist.step() as work:
        crowned = publish(work)
        origin = {"model": crowned.model, "model_version": crowned.model_version}
        return dg.MaterializeResult(metadata=table_facts(work, "recommendations") | origin)
