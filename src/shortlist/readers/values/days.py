"""Calendar dates as people write them."""

import re
from datetime import date, datetime
from functools import lru_cache

from dateutil import parser

ORDERS = ("dmy", "mdy", "ymd")
_NUMERIC = re.compile(r"(\d{1,4})([-/. ]) ?(\d{1,2})\2 ?(\d{1,4})\.?", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})年?(\d\d|\d(?=月))月?(\d\d|\d(?=日))日?", re.ASCII)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", re.I)
_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.I)


@lru_cache(maxsize=65_536)
def readings(text: str) -> dict[str, date]:
    """The date that a text means in each order that makes sense of it; under "any" if the order plays no part."""
    text = _WEEKDAY.sub("", text)
    if match := _YEAR_FIRST.fullmatch(text):
        found = {"any": _date(*match.groups())}
    elif not (match := _NUMERIC.fullmatch(text)):
        found = {"any": _named_month(text)}
    elif len(match[1]) == 4:
        found = {"any": _date(match[1], match[3], match[4])}
    else:
        first, second, third = match[1], match[3], match[4]
        found = {"dmy": _date(third, second, first), "mdy": _date(third, first, second)}
        found["ymd"] = _date(first, second, third) if len(third) <= 2 else None
    return {order: day for order, day in found.items() if day}


def full_year(year: str) -> int:
    """Two digits mean a year from 1969 to 2068."""
    return int(year) + (0 if len(year) != 2 else 1900 if int(year) >= 69 else 2000)


def _date(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4):
        return None
    try:
        return date(full_year(year), int(month), int(day))
    except ValueError:
        return None


def _named_month(text: str) -> date | None:
    if len(text) > 40 or not _MONTH.search(text):
        return None
    try:
        # The parser fills gaps from a default, so a complete date is one that two defaults agree on.
        one, other = (
            parser.parse(text, default=default, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except ValueError, OverflowError:
        return None
    return one.date() if one == other and one.time() == datetime.min.time() else None
