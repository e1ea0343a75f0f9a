"""Regular expressions that match a name in either case, with or without its accents.

The database's own idea of letter case depends on its locale, and in the C locale ends with ASCII.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache

_ACCENTS = "[\u0300-\u036f]"
_SEPARATOR = "[ ,.:;()/_'\"`\\\\\u2018\u2019\u02bc\u2013-]"
_LEFT_OUT = "[\u0300-\u036f'\u2019\u02bc]"
"""After a letter, people do not type these: its accents, and an apostrophe."""
_PIECE = re.compile(r"(?<=[a-z]{2})(?=\d)|ss|.", re.IGNORECASE | re.DOTALL)
"""The empty one is where a code such as CHEM203 may have a space."""
_STROKED = dict(zip("øłđħ", "oldh", strict=True))
_END_OF_ALPHABETS = 0x2000


def pattern(text: str) -> str:
    """In a syntax that Python and PostgreSQL share."""
    letters = re.sub(_ACCENTS, "", unicodedata.normalize("NFC", text))
    return "".join(map(_spellings, _PIECE.findall(letters)))


def _spellings(piece: str) -> str:
    if not piece:
        return "[ -]?"
    if piece.casefold() == "ss":
        return f"({_spellings('s') * 2}|[\u00df\u1e9e])"
    return f"[{alike}]{_LEFT_OUT}*" if (alike := _alike().get(_plain(piece))) else re.escape(piece)


def words(text: str) -> list[str]:
    """Without what separates them, which people type as they please: O'Brien, O\u2019Brien, CHEM-210, chem 210."""
    return [word for word in re.split(_SEPARATOR, text) if word]


def word_pattern(word: str, *, may_go_on: bool = False) -> str:
    """Matches it as a word of a longer text or, if it `may_go_on`, as the start of one."""
    return f"(^|{_SEPARATOR}){pattern(word)}" + ("" if may_go_on else f"($|{_SEPARATOR})")


def _plain(letter: str) -> str:
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFD", letter)).casefold()
    return _STROKED.get(bare, bare)


@cache
def _alike() -> dict[str, str]:
    found = defaultdict[str, str](str)
    for letter in filter(str.isalpha, map(chr, range(_END_OF_ALPHABETS))):
        found[_plain(letter)] += letter
    return found
