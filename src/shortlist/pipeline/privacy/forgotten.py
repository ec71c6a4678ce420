"""The customers who asked to be forgotten, kept as salted hashes so that the list itself names nobody."""

import hmac
import json
import re
import secrets
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shortlist.pipeline.ingest.checks.spellings import normal_form
from shortlist.readers.values.ids import SEPARATOR
from shortlist.storage.home import Home, write_atomically
from shortlist.storage.schema import as_stored

_KEPT_WHEN_BLANKED = ("line", "batch", "row", "file")
_ANY_LENGTH = list(range(1, 81))
# An id is not a part of a longer word, nor of a decimal, a date or a time.
_START = re.compile(r"(?<![^\W_])(?!(?<=\d[.:/-])\d)(?=\S)")
_END = re.compile(r"(?![^\W_])(?!(?<=\d)(?!\.00?\b)[.:/-]\d)")
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[^u]")
_DELIMITER = re.compile(r""" *["']?(?:::|[,;\t|])["']? *""")
_SHORT_NUMBER = re.compile(r"\d{1,4}")


class Forgotten:
    """A home's list of forgotten customers. It can be pickled for executors."""

    def __init__(self, home: Home) -> None:
        self._path = home.root / "forgotten.json"
        saved = json.loads(self._path.read_text()) if self._path.exists() else {}
        # A salt of its own, since the list must outlast a change of the pseudonyms' secret.
        self._salt: str = saved.get("salt") or secrets.token_hex(16)
        self._hashes: set[str] = set(saved.get("hashes", ()))
        # For each of those hashes: the hashes of the id in one case and Unicode form, and of its `normal_form`.
        self._respelt: dict[str, list[str]] = saved.get("respelt", {})
        # They say which pieces of a bad row to hash. Format 1 did not keep them.
        self._lengths: set[int] = set(saved.get("lengths", _ANY_LENGTH if self._hashes else ()))
        self.unfinished: bool = saved.get("unfinished", False)
        """An erasure began and has not ended."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_hash"}

    @cached_property
    def _hash(self) -> Callable[[str], str]:
        return lru_cache(1 << 20)(lambda text: hmac.new(self._salt.encode(), text.encode(), "sha256").hexdigest())

    def __len__(self) -> int:
        return len(self._hashes)

    def __contains__(self, user_id: str) -> bool:
        return self._hash(as_stored(user_id)) in self._hashes

    def add(self, user_ids: Iterable[str]) -> None:
        for user_id in map(as_stored, user_ids):
            self._hashes.add(self._hash(user_id))
            self._lengths |= {len(user_id), len(folded := _folded(user_id))}
            [normal] = normal_form(pa.chunked_array([[folded]])).to_pylist()
            self._respelt[self._hash(user_id)] = [self._hash(folded), self._hash(normal or folded)]

    def remove(self, user_ids: Iterable[str]) -> None:
        self._hashes -= {self._hash(as_stored(user_id)) for user_id in user_ids}
        self._respelt = {exact: others for exact, others in self._respelt.items() if exact in self._hashes}

    def only(self, user_ids: Iterable[str]) -> Forgotten:
        """Narrow this list, in memory, to some customers."""
        self._hashes, self._respelt, self._lengths = set(), {}, set()
        self.add(user_ids)
        return self

    def save(self, *, unfinished: bool) -> None:
        self.unfinished = unfinished
        record = {
            "salt": self._salt,
            "hashes": sorted(self._hashes),
            "respelt": self._respelt,
            "lengths": sorted(self._lengths),
            "unfinished": unfinished,
        }
        write_atomically(self._path, json.dumps(record), mode=0o600)

    def own_rows(self, rows: pa.RecordBatch | pa.Table) -> pa.Array:
        """A mask of the rows whose `user_id` is forgotten."""
        gone = [user for user in pc.unique(rows["user_id"]).drop_null().to_pylist() if user in self] if self else []
        return pa.array(pc.is_in(rows["user_id"], pa.array(gone, pa.string())).to_numpy(zero_copy_only=False))

    def mentions(self, rows: pa.RecordBatch | pa.Table, reason: str) -> pa.Array:
        """A mask of the bad rows whose text has a forgotten id anywhere, since their columns may be shifted.

        A row that is set aside only with its file is searched too, but not for an id that could be a rating or a sum.
        Other spellings of the id count here, unlike in `own_rows`: a file is held when it respells known ids.
        """
        mask = rows[reason].is_valid().to_numpy(zero_copy_only=False) & bool(self)
        if not mask.any():
            return pa.array(mask)
        bad = rows.select(["raw", reason, "user_id"]).filter(mask)
        folded, normal = ({hashes[kind] for hashes in self._respelt.values()} for kind in (0, 1))
        users = [user and _folded(user) for user in bad["user_id"].to_pylist()]
        users = normal_form(pa.chunked_array([users], pa.string())).to_pylist()
        texts = bad["raw"].fill_null("").to_pylist()
        for at, user, raw, why in zip(mask.nonzero()[0], users, texts, bad[reason].to_pylist(), strict=True):
            found = self.named_in(raw) | self._words(map(_folded, _spellings(raw)), folded)
            is_named = any(not (why.startswith("its file") and _SHORT_NUMBER.fullmatch(one)) for one in found)
            mask[at] = is_named or (bool(user) and self._hash(user) in normal)
        return pa.array(mask)

    def named_in(self, raw: str) -> set[str]:
        """The forgotten ids that a row's text has, as whole words in their exact spelling."""
        return self._words(_spellings(raw), self._hashes)

    def _words(self, texts: Iterable[str], hashes: set[str]) -> set[str]:
        """The whole words of some texts that have one of these hashes."""
        pieces = (
            text[match.start() : end]
            for text in texts
            for match in _START.finditer(text)
            for length in self._lengths
            if (end := match.start() + length) <= len(text) and _END.match(text, end)
        )
        return {piece for piece in pieces if self._hash(piece) in hashes}

    def blank(self, rows: pa.RecordBatch, also: pa.Array | None = None) -> pa.RecordBatch:
        """Raw rows, with those of forgotten customers and those in the mask `also` emptied. They keep their places."""
        if not self:
            return rows
        erased = pc.or_(self.own_rows(rows), self.mentions(rows, "problem"))
        erased = erased if also is None else pc.or_(erased, also)
        columns = [
            column if field.name in _KEPT_WHEN_BLANKED else pc.if_else(erased, pa.scalar(None, field.type), column)
            for field, column in zip(rows.schema, rows.columns, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, schema=rows.schema)


def _folded(text: str) -> str:
    """Text in one case and one Unicode form."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())


def _spellings(raw: str) -> set[str]:
    """A row as it is written, without the escapes of CSV, JSON and ARFF, and with its cells joined as an id's parts."""
    unescaped = _ESCAPE.sub(lambda match: json.loads(f'"{match[0]}"') if match[0][1] == "u" else match[0][1], raw)
    plain = {raw, raw.replace('""', '"'), unescaped.encode(errors="replace").decode()}
    return plain | {_DELIMITER.sub(SEPARATOR, text) for text in plain}
