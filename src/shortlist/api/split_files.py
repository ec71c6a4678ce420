"""Exports the current split for other tools, as PREA's Splitter writes it."""

from dataclasses import replace
from pathlib import Path

from shortlist.api.tables import require_not_an_input
from shortlist.evaluation import TEST, TRAIN, VALIDATION, write_similarity_file, write_split_file
from shortlist.models.dataset import Dataset
from shortlist.models.events import encode
from shortlist.pipeline.prepare.identities import identities
from shortlist.pipeline.prepare.splits import read_splits
from shortlist.pipeline.workspace import Workspace
from shortlist.storage.home import Home, PathLike


def export_split(name: str, file: Path, home: PathLike | None) -> int:
    """`split` lists the test pairs, in a file for each fold. The similarities are of the first fold's other pairs."""
    with Workspace(Home.at(home).require()) as work:
        events, parts = read_splits(work)
        events, folds = events.gathered(), [fold.concatenate() for fold in parts]
        people = identities(work)
    events = replace(
        events, user_ids=people["user_id"].chunk(0).take(encode(events.user_ids, people["customer"].chunk(0)))
    )
    if name == "split":
        for number, fold in enumerate(folds, 1):
            path = file.with_stem(f"{file.stem}_{number}") if len(folds) > 1 else file
            write_split_file(events, fold, _private(path, work.home))
        return sum(int((fold[events.is_target] == TEST).sum()) for fold in folds)
    known = Dataset.from_events(events.select((folds[0] == TRAIN) | (folds[0] == VALIDATION)))
    ids = write_similarity_file(known, "user" if name == "user_similarity" else "item", _private(file, work.home))
    id_file = _private(file.with_stem(f"{file.stem}_ids"), work.home)
    id_file.write_text("".join(f"{one}\n" for one in ids.to_pylist()), "utf-8")
    return len(ids)


def _private(path: Path, home: Home) -> Path:
    require_not_an_input(path, home)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)
    return path
