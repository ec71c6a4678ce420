"""Writes into shortlist.toml how accepted files were read."""

from shortlist.config.events import ROLES
from shortlist.pipeline.ingest.ledger import PROVED_FORMATS, Ledger, Load
from shortlist.pipeline.ingest.validate import Validator
from shortlist.pipeline.workspace import Workspace

_RATINGS_THAT_FIX_A_SCALE = 100
_REPLACED = ("encoding", "orders")


def remember_source(work: Workspace, ledger: Ledger, validator: Validator) -> None:
    """Keep how the accepted files were read, so that later runs need no flags."""
    loaded = ledger.having("loaded")
    if not (accepted := [load for load in validator.landed if load.status == "loaded"]):
        return
    # A file that was read again with other columns corrects the settings.
    corrected = any(ledger[batch].sha256 == load.sha256 for load in accepted for batch in load.details.replaces)
    work.home.remember("source", accepted[0].details.learned, overwrite=corrected)
    formats = {key: value for load in accepted for key, value in load.details.learned.items() if key in PROVED_FORMATS}
    work.home.remember("source", formats)
    _remember_latest(work, "source", accepted)
    _remember_roles(work)
    ratings = sum(load.kept for load in loaded if "rating" in load.details.mapping)
    if validator.scale and ratings >= _RATINGS_THAT_FIX_A_SCALE:
        work.home.remember("validation", {"rating_scale": list(validator.scale)})


def remember_table(work: Workspace, load: Load) -> None:
    """Keep how an item or customer table was read."""
    work.home.remember(load.table, load.details.learned)
    _remember_latest(work, load.table, [load])


def _remember_latest(work: Workspace, section: str, accepted: list[Load]) -> None:
    """The latest encoding and orders that a file was accepted with replace those before."""
    latest = {key: value for load in accepted for key, value in load.details.learned.items() if key in _REPLACED}
    work.home.remember(section, latest, overwrite=True)


def _remember_roles(work: Workspace) -> None:
    """Add to `[events]` the types that only this call has named."""
    if "events" in work.overrides:
        written = work.home.settings().events
        for role in ROLES:
            if new := [name for name in getattr(work.settings.events, role) if name not in written.named]:
                work.home.remember("events", {role: [*getattr(written, role), *new]}, overwrite=True)
