"""Ties a lake, or an MLflow experiment, to one home.

The store and the home hold the same random mark, which changes whenever the home starts to write. So another home
is refused, and so are a copy of this one that has fallen behind and a copy of the store that has.
"""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from shortlist.errors import InputError
from shortlist.storage.home import Home, write_atomically
from shortlist.storage.lake import OWNER, Lake
from shortlist.storage.s3 import S3Folder

IN_THE_HOME = "the home's own folder"


@dataclass(frozen=True)
class Claim:
    """A home's record of the store that it last wrote to."""

    file: Path

    def read(self) -> tuple[str | None, list[str]]:
        """Where the store was, and the marks that it may bear."""
        record = json.loads(self.file.read_text()) if self.file.exists() else {}
        return record.get("place"), record.get("marks", [])

    def renew[T](self, place: str, found: str | None, put: Callable[[str], T]) -> T:
        """Change the store's mark. The home accepts both meanwhile, so that a crash locks nobody out."""
        mark = secrets.token_hex(16)
        self._save(self.read()[0], [found, mark] if found else [mark])
        result = put(mark)
        self._save(place, [mark])
        return result

    def _save(self, place: str | None, marks: list[str]) -> None:
        write_atomically(self.file, json.dumps({"place": place, "marks": marks}))


def lake_of(home: Home) -> Lake:
    """The home's lake, to read. Raises if it cannot be reached, or is not this home's."""
    return _checked(home)[0]


def claim_lake(home: Home) -> Lake:
    """The home's lake, to write. The caller holds the home's lock."""
    lake, found = _checked(home)
    root = lake.root
    if isinstance(root, S3Folder):
        _claim(home).renew(_place(root), found, lambda mark: root.swap(OWNER, found, mark))
        (home.lake / OWNER).unlink(missing_ok=True)
    else:
        _claim(home).renew(_place(root), found, lambda mark: write_atomically(root / OWNER, mark))
    return lake


def _checked(home: Home) -> tuple[Lake, str | None]:
    services, claim = home.services(), _claim(home)
    was, marks = claim.read()
    root: Path | S3Folder
    if services.lake:
        root = S3Folder(services.lake, str(services.s3_endpoint), services.s3_region)
        empty, found = root.is_empty(), root.read(OWNER)
        if next(home.lake.glob("*/_delta_log"), None):
            raise InputError(
                f"services.lake is {root}, but this home has tables in {home.lake}, where erasure would miss them. "
                "Move all that is in that folder there, or take the setting out."
            )
    else:
        root, empty = home.lake, True  # nothing in the home's own folder is a stranger's
        found = (root / OWNER).read_text() if (root / OWNER).exists() else None
    lake = Lake(root)
    if found in (*marks, *claim.read()[1]):  # read again, since a run may just have changed it
        return lake, found
    if not found and lake.exists("ledger"):  # handed over, by deleting its mark
        return lake, None
    if was not in (None, IN_THE_HOME, _place(root)):
        raise InputError(
            f"This home's lake is {was}, but its settings and environment now name {_place(root)}, which is not an "
            f"up-to-date copy. Correct services.lake or SHORTLIST_LAKE. To give up the old lake, delete {claim.file}."
        )
    if found:
        raise InputError(
            f"The lake at {root} belongs to another home, or to another copy of this one. Give each home a lake of "
            f"its own. If the other is gone for good, delete {root}/{OWNER}, and this home takes the lake over."
        )
    if not empty:
        raise InputError(f"{root} holds files that are not a Shortlist lake. Name an empty folder in services.lake.")
    return lake, None


def _claim(home: Home) -> Claim:
    return Claim(home.root / "lake.json")


def _place(root: Path | S3Folder) -> str:
    return f"{root} at {root.endpoint}" if isinstance(root, S3Folder) else IN_THE_HOME
