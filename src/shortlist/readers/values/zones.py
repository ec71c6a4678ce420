"""Abbreviations of time zones, some of which mean different offsets in different countries."""

from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

AMBIGUOUS = {"CST": "America/Chicago or Asia/Shanghai", "IST": "Asia/Kolkata or Europe/Dublin"}
_USUAL_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2}
_USUAL_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
# What people in a zone mean, where the time zone database does not say.
_LOCAL_HOURS = {
    ("America/", "US/", "Canada/"): {"CST": -6},
    ("Asia/Dhaka",): {"BST": 6},
    ("Asia/Kuala_Lumpur", "Asia/Kuching"): {"MST": 8},
}


@cache
def zone_offsets(zone: str | None) -> dict[str, timedelta]:
    """The offset from UTC that each abbreviation stands for in a zone. Ambiguous ones are there only if it says."""
    hours = dict(_USUAL_HOURS)
    if zone is None:
        return {name: timedelta(hours=count) for name, count in hours.items()}
    for names, meanings in _LOCAL_HOURS.items():
        hours |= meanings if zone.startswith(names) else {}
    seasons = [datetime(datetime.now().year, month, 15, tzinfo=ZoneInfo(zone)) for month in (1, 7)]
    own = {time.tzname() or "": time.utcoffset() or timedelta() for time in seasons}
    return {name: timedelta(hours=count) for name, count in hours.items()} | own
