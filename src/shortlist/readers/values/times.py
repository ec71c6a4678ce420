"""Times as people write them, as instants in UTC."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.readers.table import as_text, is_number_type, to_mask, trimmed
from shortlist.readers.values.days import readings
from shortlist.storage.schema import MOMENT

_LOCAL = pa.timestamp("us")
_SECOND = 1_000_000
_NAT = np.iinfo(np.int64).min
_EARLIEST, _LATEST = (int(np.datetime64(day, "us").astype(np.int64)) for day in ("1700-01-01", "2260-01-01"))
_EXCEL_DAYS_TO_1970 = 25_569

_NUMBER = r"^-?\d{1,19}([.,]\d+)?([eE]\+?\d\d?)?$"
_GROUPED_NUMBER = r"^\d{1,3}([^\d:/-]\d{3}){2,}$"
_DAY_AND_CLOCK = (
    r"(?i)^(?P<day>.*?)(?:(?:,? at |,? - |[T\s,_:]+)(?P<hour>\d{1,2})(?::(?P<minute>\d\d)(?::(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d+))?)?)\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>Z|UTC|MSK|[A-Z]{2,3}T)?"
    r"\s*(?:(?P<sign>[-+])(?P<hours>0?\d|1[0-4]):?(?P<minutes>[0-5]\d)?)?(?P<year> \d{4})?)?$"
)

SmallNumbers = Literal["seconds", "spreadsheet days", "bad"]


@dataclass(frozen=True)
class TimeFormat:
    """What a file's times do not say one by one. `order` is asked only about the likes of 03/04/2024."""

    order: Callable[[], str]
    small_numbers: SmallNumbers
    zone: str | None
    pattern: str | None
    abbreviation: Callable[[str], timedelta | None]
    """The offset that a zone's abbreviation stands for; None if it is unknown."""


def small_numbers_in(cells: pa.Array) -> SmallNumbers:
    """What a number too small for a recent Unix time means, judged by the company that it keeps."""
    text = trimmed(cells.slice(0, 5000)).drop_null()
    numbers = _as_floats(text.filter(pc.match_substring_regex(text, _NUMBER)))
    small = numbers[numbers < 10_000_000]
    if len(small) and np.mean((small > 20_000) & (small < 80_000)) > 0.9:
        return "spreadsheet days"
    return "seconds" if 2 * len(small) > len(text) else "bad"


def parse_times(cells: pa.Array, spelling: TimeFormat) -> pa.Array:
    """The instants, null where blank or not a time."""
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        micros = _to_micros(cells.cast(MOMENT, safe=False))
    elif pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        micros = _from_local(_to_micros(cells.cast(_LOCAL, safe=False)), spelling.zone)
    elif pa.types.is_signed_integer(cells.type) and not spelling.pattern:
        micros = _from_numbers(cells.cast(pa.int64()).fill_null(_NAT).to_numpy(), spelling)
    elif is_number_type(cells.type) and not spelling.pattern:
        micros = _from_numbers(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), spelling)
    else:
        micros = _from_text(trimmed(cells), spelling)
    return pa.array(micros, MOMENT, mask=(micros < _EARLIEST) | (micros > _LATEST))


def order_evidence(cells: pa.Array, year_may_lead: bool) -> dict[str, str]:
    """Each date that depends on an order, with the orders that fit it."""
    days = _days_of(pc.extract_regex(trimmed(cells).unique().drop_null(), _DAY_AND_CLOCK)).unique().drop_null()
    evidence = {}
    for text in days.to_pylist():
        found = readings(text)
        if found and "any" not in found:
            # With slashes or dots, a short year comes last unless it cannot.
            orders = [order for order in found if order != "ymd" or year_may_lead or "-" in text or len(found) == 1]
            evidence[text] = " ".join(orders)
    return evidence


def _from_text(text: pa.Array, spelling: TimeFormat) -> np.ndarray:
    if not spelling.pattern:
        # A cast that fails is slow, so each is tried on a few values first.
        for kind in (pa.int64(), _LOCAL, MOMENT):
            with suppress(pa.ArrowInvalid):
                text.slice(0, 20).cast(kind)
                return _to_micros(parse_times(text.cast(kind), spelling))
    distinct = text.dictionary_encode()
    values = distinct.dictionary
    if to_mask(grouped := pc.match_substring_regex(values, _GROUPED_NUMBER)).any():
        values = pc.if_else(grouped, pc.replace_substring_regex(values, r"\D", ""), values)
    micros = np.full(len(values) + 1, _NAT)
    if spelling.pattern:
        micros[:-1] = _from_pattern(values, spelling.pattern, spelling.zone)
    is_number = to_mask(pc.match_substring_regex(values, _NUMBER))
    is_whole = to_mask(pc.match_substring_regex(values, r"^(\d{1,18}|[1-8]\d{18})$"))
    unread = micros[:-1] == _NAT
    if (chosen := unread & is_whole).any():
        micros[:-1][chosen] = _from_numbers(values.filter(chosen).cast(pa.int64()).to_numpy(), spelling)
    if (chosen := unread & is_number & ~is_whole).any():
        micros[:-1][chosen] = _from_numbers(_as_floats(values.filter(chosen)), spelling)
    if (chosen := unread & ~is_number).any():
        micros[:-1][chosen] = _from_words(values.filter(chosen), spelling)
    return micros[distinct.indices.fill_null(len(values)).to_numpy()]


def _from_numbers(numbers: np.ndarray, spelling: TimeFormat) -> np.ndarray:
    """Unix times in any unit, told apart by size; 20240131 and 20240131093000; a spreadsheet's day numbers."""
    micros = np.full(len(numbers), _NAT)
    is_day = (numbers >= 19_000_000) & (numbers < 22_000_000)
    is_day_and_clock = (numbers >= 19 * 10**12) & (numbers < 22 * 10**12)
    units = [(10**8, 10**10, _SECOND), (10**11, 10**13, 1000), (10**14, 10**16, 1)]
    if spelling.small_numbers == "seconds":
        units.append((0, 10**8, _SECOND))
    for low, high, unit in units:
        if (chosen := (numbers >= low) & (numbers < high)).any():
            scaled = numbers[chosen] * unit
            micros[chosen] = scaled.round() if scaled.dtype.kind == "f" else scaled
    if (chosen := (numbers >= 10**17) & (numbers < 9 * 10**18)).any():
        micros[chosen] = numbers[chosen] // 1000
    if spelling.small_numbers == "spreadsheet days" and (chosen := (numbers > 10_000) & (numbers < 100_000)).any():
        seconds = ((numbers[chosen] - _EXCEL_DAYS_TO_1970) * 86_400.0).round().astype(np.int64)
        micros[chosen] = _from_local(seconds * _SECOND, spelling.zone)
    if (chosen := is_day | is_day_and_clock).any():
        digits = as_text(pa.array(numbers[chosen]))
        spelt = pc.replace_substring_regex(digits, r"^(\d{8})(\d\d)(\d\d)(\d\d)$", r"\1 \2:\3:\4")
        micros[chosen] = _from_words(spelt, spelling)
    return micros


def _from_words(text: pa.Array, spelling: TimeFormat) -> np.ndarray:
    """A file has few different days, so they are read one by one; the times of day are read all at once."""
    text = (
        pc.replace_substring_regex(text, r"^(\d{8})T(\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4") if _is_packed(text) else text
    )
    parts = pc.extract_regex(pc.replace_substring(text, "\u202f", " "), _DAY_AND_CLOCK)
    days = _days_of(parts).fill_null("").dictionary_encode()
    dates = pa.array([_choose(readings(day), spelling) for day in days.dictionary.to_pylist()], pa.date32())
    midnight = _to_micros(dates.cast(_LOCAL).take(days.indices))

    def field(name: str) -> pa.Array:
        return pc.struct_field(parts, name).fill_null("")

    def number(name: str) -> np.ndarray:
        return pc.utf8_lpad(field(name), 1, "0").cast(pa.int64()).to_numpy()

    hour, minute, second = number("hour"), number("minute"), number("second")
    fraction = pc.utf8_rpad(pc.utf8_slice_codeunits(field("fraction"), 0, 6), 6, "0").cast(pa.int64()).to_numpy()
    half = pc.ascii_lower(field("half"))
    is_am, is_pm = to_mask(pc.equal(half, "a")), to_mask(pc.equal(half, "p"))
    valid = (midnight != _NAT) & (hour < np.where(is_am, 13, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    local = np.where(valid, midnight + ((hour * 60 + minute) * 60 + second) * _SECOND + fraction, _NAT)

    has_offset = to_mask(pc.not_equal(field("sign"), ""))
    offset = (number("hours") * 60 + number("minutes")) * np.where(to_mask(pc.equal(field("sign"), "-")), -1, 1)
    zones = pc.if_else(has_offset | ~valid, "", pc.ascii_upper(field("zone"))).dictionary_encode()
    names = zones.dictionary.to_pylist()
    named = pa.array([spelling.abbreviation(name) if name else None for name in names], pa.duration("us"))
    offset = np.where(has_offset, offset * 60 * _SECOND, _to_micros(named.take(zones.indices)))
    has_zone = has_offset | np.array([bool(name) for name in names], bool)[zones.indices.to_numpy()]
    zoned = np.where(valid & (offset != _NAT), local - offset, _NAT)
    return np.where(has_zone, zoned, _from_local(local, spelling.zone))


def _is_packed(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, r"^\d{8}T\d{6}")).as_py())


def _days_of(parts: pa.Array) -> pa.Array:
    """Some logs put the year after the time of day."""
    return pc.binary_join_element_wise(pc.struct_field(parts, "day"), pc.struct_field(parts, "year"), "")


def _choose(found: dict[str, date], spelling: TimeFormat) -> date | None:
    if not found or "any" in found:
        return found.get("any")
    if len(found) > 1 and len(set(found.values())) == 1:
        return next(iter(found.values()))
    return found.get(spelling.order())


def _from_pattern(text: pa.Array, pattern: str, zone: str | None) -> np.ndarray:
    times: list[datetime | None] = [None] * len(text)
    for at, value in enumerate(text.to_pylist()):
        with suppress(ValueError, OverflowError):
            time = datetime.strptime(value, pattern)
            times[at] = time.astimezone(UTC) if time.tzinfo else time
    return _from_local(_to_micros(pa.array(times, _LOCAL)), None if "%z" in pattern else zone)


def _from_local(micros: np.ndarray, zone: str | None) -> np.ndarray:
    if zone is None:
        return micros
    local = pa.array(micros, _LOCAL, mask=(micros < _EARLIEST) | (micros > _LATEST))
    return _to_micros(pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest"))


def _to_micros(times: pa.Array) -> np.ndarray:
    return times.cast(pa.int64()).fill_null(_NAT).to_numpy()


def _as_floats(text: pa.Array) -> np.ndarray:
    return pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy()
