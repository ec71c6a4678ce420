"""Dates in the pattern that an ARFF attribute declares, which is one of Java's `SimpleDateFormat`."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from shortlist.readers.values.days import full_year

_TOKEN = re.compile(r"'[^']*'|([A-Za-z])\1*|.")
_NUMBERS = {"y": "year", "Y": "year", "M": "month", "L": "month", "d": "day", "m": "minute", "s": "second"}
_NUMBERS |= {"S": "millisecond", **dict.fromkeys("HhK", "hour")}
_WORDS = {"a": "(?P<half>[AP]M)", "E": r"[A-Z]+\.?", **dict.fromkeys("zZX", r"(?P<zone>[A-Z]*(?:[-+][\d:]+)?)")}
_ISO = re.compile(r"\d{4}-\d\d-\d\d")


def date_reader(pattern: str) -> Callable[[str], str] | None:
    """A function that spells a date of this pattern year first; None for a pattern with an unusual field."""
    tokens = [match[0] for match in _TOKEN.finditer(pattern)]
    parts = [_expression(token, following) for token, following in zip(tokens, [*tokens[1:], ""], strict=True)]
    if None in parts or not {"y", "Y"} & {token[0] for token in tokens}:
        return None
    try:
        return lru_cache(4096)(partial(_respell, re.compile("".join(filter(None, parts)), re.I | re.ASCII)))
    except re.PatternError:  # A field comes twice.
        return None


def _expression(token: str, following: str) -> str | None:
    letter = token[0]
    if letter in "ML" and len(token) > 2:
        return r"(?P<month>[A-Z]+)\.?"
    if letter in _NUMBERS:
        # As in Java, a number's length counts only if another follows it directly.
        length = f"{{{len(token)}}}" if following[:1] in _NUMBERS and following[:3] != "MMM" else "{1,9}"
        return rf"(?P<{_NUMBERS[letter]}>\d{length})"
    if letter.isascii() and letter.isalpha():
        return _WORDS.get(letter)
    return re.escape(token.strip("'") or "'")


def _respell(expression: re.Pattern[str], value: str) -> str:
    if not (match := expression.fullmatch(value)):
        # Left as it is, it could pass for a date in another order.
        return value if _ISO.match(value) else "not a date"
    field = match.groupdict().get
    year, month, day = full_year(match["year"]), field("month", "1"), field("day", "1")
    date = f"{year}-{month:0>2}-{day:0>2}" if month.isdecimal() else f"{day} {month} {year}"
    clock = f"{field('hour', '0'):0>2}:{field('minute', '0'):0>2}:{field('second', '0'):0>2}"
    return f"{date} {clock}.{field('millisecond', '0'):0>3}{field('half', '')}{field('zone', '')}"
