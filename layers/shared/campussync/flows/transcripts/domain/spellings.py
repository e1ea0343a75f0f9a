"""College codes and dates as people type them and the Exchange writes them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from time import strptime
from typing import Any
from zoneinfo import ZoneInfo

_MIS_CODE = re.compile("[A-Z0-9]{3}")
_MIDNIGHT = re.compile(r"[T ]00?:00(:00(\.0+)?)?$")
_TIME_OF_DAY = re.compile(r"(?i),?(\s+at)?\s+\d\d?:\d\d(:\d\d(\.\d+)?)?(\s*[AP]M)?$")
_EPOCH = re.compile(r"(?:/Date\()?(\d{9,13}(?:\.\d+)?)(?:(?:[+-]\d{4})?\)/)?")
_LAST_SECOND = 10**11  # A larger number counts milliseconds.
_LAYOUTS = ("%Y %m %d", "%m %d %Y", "%d %m %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def college(value: Any) -> str:
    """A short code is refused, not padded: 11 may be 011, or 111 with a digit missing."""
    code = str(value).strip().upper() if type(value) in (str, int) else ""
    if not _MIS_CODE.fullmatch(code):
        raise ValueError('must be a code of three letters or digits, such as "001"')
    return code


def day(value: Any) -> date:
    """Any usual spelling with a four-digit year, if it can be read in only one way."""
    return _day(_MIDNIGHT.sub("", str(value).strip()[:40]) if type(value) in (str, int) else "")


@lru_cache(maxsize=4096)  # A list has few distinct days, and trying every layout costs more than sending a record.
def _day(text: str) -> date:
    words = re.sub(r"[\s,./-]+", " ", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text))
    readings = set()
    for layout in _LAYOUTS:
        with suppress(ValueError):
            readings.add(date(*strptime(words, layout)[:3]))
    if len(readings) > 1:
        raise ValueError("could have its day or its month first; write it YYYY-MM-DD")
    if not readings:
        raise ValueError("must be a date that exists, written YYYY-MM-DD, with no time of day")
    return readings.pop()


def record_day(value: Any, zone: ZoneInfo) -> date | None:
    """The college's calendar date of a record's date or timestamp, or None if it cannot be read for certain."""
    with suppress(ValueError, TypeError, OverflowError, OSError):
        if isinstance(value, list):  # As Jackson writes it.
            return date(*value[:3])
        text = str(value).strip()[:80]
        if moment := _moment(text):
            return (moment.astimezone(zone) if moment.tzinfo else moment).date()
        return day(_TIME_OF_DAY.sub("", text))
    return None


def _moment(text: str) -> datetime | None:
    if epoch := _EPOCH.fullmatch(text):
        number = float(epoch[1])
        return datetime.fromtimestamp(number / 1000 if number > _LAST_SECOND else number, UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text.partition("[")[0])  # Java adds the zone's name in brackets.
    with suppress(ValueError):
        return parsedate_to_datetime(text)
    return None
