"""Numbers as people write them: 1,234.50 and 1.234,50, with currency signs, and (12.00) for a refund."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.readers.table import is_number_type, to_mask, trimmed

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$"
_POINT_OR_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_BLANKS = {"na", "n/a", "#n/a", "null", "none", "\\n", "-"}
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|INR|BRL|MXN|ZAR|SGD|HKD|KRW|RUB|TRY|AED"
_CURRENCY = re.compile(rf"(?:US|CA|AU|NZ|HK|[ACRS])?¤|{_CODES}|kr\.?|zł|Kč|Fr\.|Rs\.?", re.I)
# Typographic spaces, minus signs and apostrophes, and full-width digits and punctuation.
_AS_ASCII = str.maketrans("\u00a0\u202f\u2009\u2212\u2013\u2019", "   --'")
_AS_ASCII |= {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_SIGNED = re.compile(r"\+?(?P<plus>[^-+()]+)|-(?P<a>[^-+()]+)|(?P<b>[^-+()]+)-|\((?P<c>[^-+()]+)\)")


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+|[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}"
    return re.compile(rf"(?={decimal}?\d)({groups}|\d*)(?:{decimal}(\d*))?", re.ASCII)


_SPELLINGS = (_spelling(r"\.", ","), _spelling(",", r"\."))


class Readings(NamedTuple):
    """What a text means with each decimal mark; NaN where it means nothing."""

    point: float
    comma: float


def parse_numbers(cells: pa.Array, decimal_mark: Callable[[], str]) -> tuple[pa.Array, np.ndarray]:
    """The numbers, null where blank or bad, and which are bad. Only the likes of 1,234 need `decimal_mark`."""
    if is_number_type(cells.type) or pa.types.is_boolean(cells.type):
        # Through text, a 32-bit 4.1 or a decimal becomes the same double as it does from a CSV file.
        if pa.types.is_float32(cells.type):
            distinct = cells.dictionary_encode()
            cells = distinct.dictionary.cast(pa.string()).cast(pa.float64()).take(distinct.indices)
        numbers = (cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells).cast(pa.float64(), safe=False)
        bad = to_mask(pc.invert(pc.is_finite(numbers)))
        return (pc.if_else(bad, None, numbers) if bad.any() else numbers), bad
    distinct = trimmed(cells).dictionary_encode()
    point, comma, blank = _read_all(distinct.dictionary)
    values = np.where(np.isnan(point), comma, point)
    in_doubt = ~np.isnan(point) & ~np.isnan(comma) & (point != comma)
    if in_doubt.any() and decimal_mark() == ",":
        values[in_doubt] = comma[in_doubt]
    numbers = pa.array(values, mask=~np.isfinite(values)).take(distinct.indices)
    bad = ~np.isfinite(values) & ~blank
    return numbers, to_mask(pa.array(bad).take(distinct.indices)) if bad.any() else np.zeros(len(cells), bool)


def decimal_evidence(cells: pa.Array) -> set[str]:
    """The decimal marks that some value proves, by making sense with that mark only."""
    if is_number_type(cells.type):
        return set()
    text = trimmed(cells).unique().drop_null()
    point, comma, _ = _read_all(text.filter(pc.match_substring_regex(text, "[.,]")))
    by_point, by_comma = ~np.isnan(point), ~np.isnan(comma)
    return {mark for mark, proofs in ((".", by_point & ~by_comma), (",", by_comma & ~by_point)) if proofs.any()}


def _read_all(text: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    point, comma = np.full(len(text), np.nan), np.full(len(text), np.nan)
    blank, unread = np.zeros(len(text), bool), np.ones(len(text), bool)
    bare = pc.replace_substring_regex(text, r"^[$£€] ?(.*)$|^(.*?) ?[$£€]$", r"\1\2")
    for values, has_comma in ((point, False), (comma, True)):
        spelt = pc.replace_substring(bare, ",", ".") if has_comma else bare
        simple = unread & to_mask(pc.match_substring_regex(spelt, _PLAIN))
        simple &= ~to_mask(pc.match_substring_regex(spelt, _POINT_OR_THOUSANDS))
        values[simple] = spelt.filter(simple).cast(pa.float64()).to_numpy()
        unread &= ~simple
        if not unread.any():
            break
    for at, value in zip(np.flatnonzero(unread), text.filter(unread).to_pylist(), strict=True):
        point[at], comma[at] = _read(value[:65])
        blank[at] = value.lower() in _BLANKS
    return point, comma, blank


@lru_cache(maxsize=65_536)
def _read(text: str) -> Readings:
    if len(text) > 64:
        return Readings(np.nan, np.nan)
    text = "".join("¤" if unicodedata.category(char) == "Sc" else char for char in text)
    text = _CURRENCY.sub("", text.translate(_AS_ASCII).removeprefix("'"), count=1).strip()
    signed = _SIGNED.fullmatch(re.sub(r"(?<=\d[.,])-$", "", text))  # 12,- is twelve, not a refund.
    if not signed:
        return Readings(np.nan, np.nan)
    sign, digits = 1 if signed["plus"] else -1, signed[signed.lastindex or 0].strip()
    matches = [spelling.fullmatch(digits) for spelling in _SPELLINGS]
    return Readings(
        *(sign * float(f"0{re.sub('[^0-9]', '', match[1])}.{match[2] or 0}") if match else np.nan for match in matches)
    )
