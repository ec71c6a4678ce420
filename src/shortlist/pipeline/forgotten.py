"""The customers who asked to be forgotten, kept as salted hashes so that the list itself names nobody."""

import hmac
import json
import re
import secrets
from collections.abc import Iterable
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.home import Home, write_atomically
from shortlist.schema import as_stored

_BETWEEN_FIELDS = re.compile(r"""[,;\t|:"'{}\[\]]""")
_KEPT_WHEN_BLANKED = ("line", "batch", "row", "file")


class Forgotten:
    def __init__(self, home: Home) -> None:
        self._path = home.root / "forgotten.json"
        saved = json.loads(self._path.read_text()) if self._path.exists() else {}
        # A salt of its own, since the list must outlast a change of the pseudonyms' secret.
        self._salt: str = saved.get("salt") or secrets.token_hex(16)
        self._hashes: set[str] = set(saved.get("hashes", ()))
        self.unfinished: bool = saved.get("unfinished", False)
        """An erasure began and has not ended."""
        self._hash = lru_cache(maxsize=1 << 20)(
            lambda text: hmac.new(self._salt.encode(), text.encode(), "sha256").hexdigest()
        )

    def __len__(self) -> int:
        return len(self._hashes)

    def __contains__(self, user_id: str) -> bool:
        return self._hash(as_stored(user_id)) in self._hashes

    def add(self, user_ids: Iterable[str]) -> None:
        self._hashes |= {self._hash(as_stored(user_id)) for user_id in user_ids}

    def only(self, user_ids: Iterable[str]) -> Forgotten:
        """Narrow this list, in memory, to some customers."""
        self._hashes = set()
        self.add(user_ids)
        return self

    def save(self, *, unfinished: bool) -> None:
        self.unfinished = unfinished
        record = {"salt": self._salt, "hashes": sorted(self._hashes), "unfinished": unfinished}
        write_atomically(self._path, json.dumps(record), mode=0o600)

    def own_rows(self, rows: pa.RecordBatch | pa.Table) -> pa.Array:
        """A mask of the rows whose `user_id` is forgotten."""
        gone = [user for user in pc.unique(rows["user_id"]).drop_null().to_pylist() if user in self] if self else []
        return pa.array(pc.is_in(rows["user_id"], pa.array(gone, pa.string())).to_numpy(zero_copy_only=False))

    def mentions(self, rows: pa.RecordBatch | pa.Table, reason: str) -> pa.Array:
        """A mask of the bad rows whose text names a forgotten id. A broken row's customer may be anywhere."""
        mask = rows[reason].is_valid().to_numpy(zero_copy_only=False) & bool(self)
        for at, raw in zip(mask.nonzero()[0], rows["raw"].filter(mask).to_pylist(), strict=True):
            fields = _BETWEEN_FIELDS.split(raw or "")
            unread = not rows["user_id"][at].is_valid
            mask[at] = unread and any(word in self for field in fields for word in (field, *field.split()))
        return pa.array(mask)

    def blank(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """Raw rows, with those of forgotten customers emptied. They keep their places, and count as guests' rows."""
        if not self:
            return rows
        erased = pc.or_(self.own_rows(rows), self.mentions(rows, "problem"))
        columns = [
            column if field.name in _KEPT_WHEN_BLANKED else pc.if_else(erased, pa.scalar(None, field.type), column)
            for field, column in zip(rows.schema, rows.columns, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, schema=rows.schema)
