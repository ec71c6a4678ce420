"""Recognises ids that are known ids in another spelling, such as `AB-007` and `ab7`."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

_FEWEST_IDS = 3
_MOST_STRAYS = 0.25
_ZERO_FRACTION = r"[.,]0+$"
_STEPS = (
    (_ZERO_FRACTION, ""),
    (r"\pM|^[^\pL\pN]+|[^\pL\pN]+$", ""),  # accents, and padding or quotes
    (r"(\d),(\d{3})\b", r"\1\2"),
    (r"(^|\D)0+(\d)", r"\1\2"),
    (r"(\pL)[^\pL\pN]+|[^\pL\pN]+(\pL)", r"\1\2"),  # between digits a separator counts: 1-23 is not 12-3
    (r"[^\pL\pN]+", "-"),
)


def normal_form(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Ids without what programs change in passing: case, accents, leading zeros, `.0`, padding and punctuation."""
    ids = pc.utf8_lower(pc.utf8_normalize(ids.cast(pa.string()), "NFKD"))
    for pattern, replacement in _STEPS:
        ids = pc.replace_substring_regex(ids, pattern, replacement)
    return ids


class Spellings:
    """The known ids of one column. Ids are given as a mapping to their normal forms."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self._by_normal_form: dict[str, str] = {}

    def add(self, ids: Mapping[str, str]) -> None:
        self.ids.update(ids)
        for spelling, normal in ids.items():
            self._by_normal_form[normal] = min(spelling, self._by_normal_form.get(normal, spelling))

    def respelt(self, ids: Mapping[str, str]) -> dict[str, str]:
        """A file's new spellings with the known ones, or nothing if they are only strays.

        They are strays if they are few, and ids of the same pattern have kept their spelling. When leading zeros are
        lost, most ids may stay as they were, but none that had a zero does.
        """
        known = self._by_normal_form
        changed = {new: known[normal] for new, normal in ids.items() if new not in self.ids and normal in known}
        if len(changed) < _FEWEST_IDS:
            return {}
        unchanged, patterns = self.ids.intersection(ids), set(map(_pattern, changed.values()))
        are_few = len(changed) < _MOST_STRAYS * (len(changed) + len(unchanged))
        return {} if are_few and sum(_pattern(same) in patterns for same in unchanged) >= len(changed) else changed


def difference(new: str, old: str) -> str:
    """What tells two spellings apart, in words that quote neither."""
    if new.lower() == old.lower():
        return "upper and lower case"
    if re.sub(_ZERO_FRACTION, "", new) == re.sub(_ZERO_FRACTION, "", old):
        return "a closing .0"
    return "leading zeros" if new.replace("0", "") == old.replace("0", "") else "padding, punctuation or accents"


def _pattern(spelling: str) -> str:
    """`AB-0071` has the pattern `A-0099`."""
    spelling = re.sub(r"[1-9]\d*", lambda digits: "9" * len(digits[0]), spelling)
    return re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", spelling))
