"""Whether a row filter, in the source's SQL, depends on nothing but the row."""

import re
from collections.abc import Collection

_TOKENS = re.compile(r"""--[^\n]*|'((?:[^']|'')*)'|"([^"]*)"|\d[\w.]*|([\w$#]+)""")
_MOMENT = re.compile(r"\s*(now|today|tomorrow|yesterday)\b", re.IGNORECASE)
_STEADY = re.compile(
    r"and|or|not|is|in|null|true|false|distinct|from|between|i?like|similar|to|escape|any|all|array|case|when|then"
    r"|else|end|cast|as|text|(var)?char2?|(small|big)?int(eger)?|numeric|number|boolean|date|timestamp|interval"
    r"|extract|year|month|day|coalesce|nullif|nvl2?|decode|greatest|least|lower|upper|[lrb]?trim|substr(ing)?|left"
    r"|right|length|instr|strpos|replace|regexp_like|abs|mod|round|trunc|to_(char|date|number)|t"
)


def is_steady(condition: str, columns: Collection[str]) -> bool:
    """Any word that is not known to be harmless may be the clock, a subquery, or a function that reads one."""
    for text, quoted, word in _TOKENS.findall(condition):
        name = (quoted or word).lower()
        if _MOMENT.match(text) or (name and name not in columns and not _STEADY.fullmatch(name)):
            return False
    return True
