"""Tells whether anything has changed since a model was trained."""

from importlib.metadata import version
from math import inf

from shortlist.config.digests import digested
from shortlist.config.lists import ListSettings
from shortlist.config.settings import ABOUT_LOADING
from shortlist.evaluation import SplitSpec
from shortlist.pipeline.ingest.ledger import Ledger
from shortlist.pipeline.prepare.identities import secret_fingerprint
from shortlist.pipeline.publish.rules import dates_digest, rules_digest, today
from shortlist.pipeline.workspace import Workspace, digest
from shortlist.readers.content import sha256_of
from shortlist.storage.locations import locate


def current_recipe(work: Workspace, *, ratings: bool = False, last_batch: float = inf) -> str:
    """A digest of all that decides the lists, or the `ratings`. While it stands, there is nothing to retrain.

    Files after `last_batch` are left out.
    """
    settings = work.settings
    loads = [load for load in Ledger.open(work.lake).loads if load.status == "loaded" and load.kept]
    loads = [load for load in loads if load.batch <= last_batch]
    unrelated = {*ABOUT_LOADING, "automation", "engine", "services", "lists"}
    unrelated |= {*ListSettings.model_fields, "split", "features"} - {"rules"} if ratings else {"rating_models"}
    split_file = SplitSpec.parse(settings.split).file if settings.split and not ratings else None
    dates = "" if ratings else dates_digest(settings.rules, today(work))
    recipe = digest(
        [(load.batch, load.kept) for load in loads],
        digested(settings, unrelated),
        sha256_of(locate(split_file, work.base)) if split_file else None,
        rules_digest(settings, work.base),
        secret_fingerprint(work),
        version("shortlist"),
    )
    return f"{recipe}-{dates}" if dates else recipe


def undated(recipe: str) -> str:
    """A recipe without the part that changes as the dates in the rules pass."""
    return recipe.partition("-")[0]
