"""College codes and dates as people type them and the Exchange writes them. Each raises ValueError with the cause."""

import re
from contextlib import suppress
from datetime import date
from time import strptime
from typing import Any

_MIS_CODE = re.compile("[A-Z0-9]{3}")
_MIDNIGHT = re.compile(r"[T ]00?:00(:00(\.0+)?)?$")
_LAYOUTS = ("%Y %m %d", "%m %d %Y", "%d %m %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def college(value: Any) -> str:
    """A short code is refused, not padded: 11 may be 011, or 111 with a digit missing."""
    code = str(value).strip().upper() if type(value) in (str, int) else ""
    if not _MIS_CODE.fullmatch(code):
        raise ValueError('must be a code of three letters or digits, such as "001"')
    return code


def day(value: Any) -> date:
    """Any usual spelling with a four-digit year, if it can be read in only one way."""
    text = _MIDNIGHT.sub("", str(value).strip()[:40]) if type(value) in (str, int) else ""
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
