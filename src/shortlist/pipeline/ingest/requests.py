"""What a run was asked to take in or out, and which files and loads that means."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from shortlist.config.settings import ABOUT_LOADING, Settings
from shortlist.config.source import SourceSettings
from shortlist.errors import InputError
from shortlist.pipeline.ingest.inbox import InputFile
from shortlist.pipeline.ingest.ledger import Ledger, Load
from shortlist.pipeline.workspace import digest
from shortlist.readers import EventFile, open_events


@dataclass(frozen=True)
class Request:
    """What a run was asked to take in, beside the inbox."""

    files: list[str] = field(default_factory=list)
    replace: list[str] = field(default_factory=list)
    withdraw: list[str] = field(default_factory=list)
    reload: bool = False


def reading_settings(settings: Settings) -> str:
    """A digest of the settings that decide whether a file is accepted."""
    return digest(settings.model_dump(include=set(ABOUT_LOADING)))


def open_source(path: Path, source: SourceSettings, settings: Settings) -> AbstractContextManager[EventFile]:
    """Open a file of events. Beside ratings, a bare list of pairs, such as a wish list, is implicit feedback."""
    joins_ratings = bool(source.rating) and len(source.columns) > 2 and settings.ingest.mode == "append"
    return open_events(path, source, may_be_pairs=joins_ratings)


def find_loaded(ledger: Ledger, name: str) -> list[Load]:
    """The loads of the one file that a user means by a batch number, a path or a file name."""
    loaded = ledger.having("loaded", "landed")
    found = [load for load in loaded if str(load.batch) == name]
    if not found and Path(name).is_file():
        content = InputFile(Path(name), named=True).sha256()
        found = [load for load in loaded if load.sha256 == content]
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
    loads = ledger.whole_file(load)
    if longer := ledger.continuation(loads):
        raise InputError(
            f"{longer.file} begins with all the rows of {load.file}. Take that out first: --withdraw {longer.batch}."
        )
    return loads
