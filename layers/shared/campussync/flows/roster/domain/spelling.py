"""Regular expressions that match a name in either case, with or without its accents.

The database's own idea of letter case depends on its locale, and in the C locale ends with ASCII.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache

_ACCENTS = "[\u0300-\u036f]"
_STROKED = dict(zip("øłđħ", "oldh", strict=True))
_END_OF_ALPHABETS = 0x2000


def pattern(text: str) -> str:
    """In a syntax that Python and PostgreSQL share."""
    letters = re.sub(_ACCENTS, "", unicodedata.normalize("NFC", text))
    return "".join(f"[{alike}]{_ACCENTS}*" if (alike := _alike().get(_plain(c))) else re.escape(c) for c in letters)


def _plain(letter: str) -> str:
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFD", letter)).casefold()
    return _STROKED.get(bare, bare)


@cache
def _alike() -> dict[str, str]:
    found = defaultdict[str, str](str)
    for letter in filter(str.isalpha, map(chr, range(_END_OF_ALPHABETS))):
        found[_plain(letter)] += letter
    return found
