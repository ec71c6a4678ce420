"""What a run was asked to take in or out, and which files and loads that means."""

from dataclasses import dataclass, field
from pathlib import Path

from shortlist.config.settings import ABOUT_LOADING, Settings
from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.pipeline.ingest.inbox import InputFile
from shortlist.pipeline.ingest.ledger import Ledger, Load
from shortlist.pipeline.workspace import digest
from shortlist.storage.locations import locate

_SECTIONS = {"interactions": "source", "items": "items", "users": "users"}


@dataclass(frozen=True)
class Request:
    """What a run was asked to take in, beside the inbox."""

    files: list[str] = field(default_factory=list)
    replace: list[str] = field(default_factory=list)
    withdraw: list[str] = field(default_factory=list)
    reload: bool = False


def reading_settings(settings: Settings, table: str | None = None) -> str:
    """A digest of the settings that decide whether a file of a table, or of any table, is accepted."""
    of_other_tables = {section for name, section in _SECTIONS.items() if table and name != table}
    roles = [] if "source" in of_other_tables else sorted(settings.events.named)
    return digest(settings.model_dump(include=set(ABOUT_LOADING) - of_other_tables), *roles)


def may_be_pairs(source: SourceSettings, settings: Settings) -> bool:
    """Whether a file may be a bare list of pairs. Beside ratings, such as a wish list, that is implicit feedback."""
    return bool(source.rating) and len(source.columns) > 2 and settings.ingest.mode == "append"


def find_loaded(ledger: Ledger, name: str, base: Path) -> list[Load]:
    """The loads of the one file that a user means by a batch number, a path, a URL or a file name."""
    loaded = ledger.having("loaded", "landed")
    if not (found := [load for load in loaded if str(load.batch) == name]):
        file = InputFile(locate(name, base).resolve(), named=True)
        if file.path.is_file() and any(load.details.size == file.size for load in loaded):
            content = file.content(ledger.hashes_by_stamp())
            found = [load for load in loaded if load.sha256 == content]
        if not found and name != Path(name).name:  # a bare name may be that of files in several folders
            found = [load for load in loaded if load.details.path == str(file.path)]
    found = found or [load for load in loaded if load.file == Path(name).name]
    if not found and any(name in (o.file, str(o.batch)) for o in ledger.loads if o.table != "interactions"):
        raise InputError(f"'{name}' is a table of items or customers, which cannot be taken out. Load one over it.")
    if not found:
        raise InputError(f"No loaded file is called '{name}'. `shortlist loads` lists them.")
    if len(origins := sorted({ledger.origin(load) for load in found})) > 1:
        raise InputError(
            f"{len(origins)} different files were loaded as '{name}'. Name one by its batch number, "
            f"such as {origins[-1]}: `shortlist loads` lists them."
        )
    return removable(ledger, found[-1])


def removable(ledger: Ledger, load: Load) -> list[Load]:
    """All the loads of a file, unless another file depends on them."""
    loads = ledger.whole_file(load)
    if longer := ledger.continuation(loads):
        raise InputError(
            f"{longer.file} begins with all the rows of {load.file}. Take that out first: --withdraw {longer.batch}."
        )
    return loads
