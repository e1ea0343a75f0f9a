"""The one spelling by which the flow knows a table or a column, and the names that it derives from that."""

import re
from collections.abc import Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from hashlib import sha256

QUOTED = r'"(?:[^"]|"")+"'
_PART = re.compile(rf'\s*({QUOTED}|[^."\s](?:[^.]*[^.\s])?)\s*(?:\.(?!\Z)|\Z)')


def unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part


def split(name: str) -> list[str]:
    """The parts of a dotted name, or none if it is not one."""
    parts, position = [], 0
    while match := _PART.match(name, position):
        parts.append(unquoted(match[1]))
        position = match.end()
    return parts if position == len(name) else []


def join(*parts: str) -> str:
    """In lower case, with quotes only where `split` needs them."""
    return ".".join(
        '"' + part.replace('"', '""') + '"' if re.search(r'\.|^["\s]|\s\Z', part) else part for part in parts
    ).lower()


def dotted(text: str, example: str) -> str:
    """A name as someone typed it, which must have as many parts as the example."""
    parts = split(text)
    if len(parts) != len(split(example)) or not all(part.isprintable() for part in parts):
        raise ValueError(f"must be written like {example}, with double quotes around a part that holds a dot")
    return join(*parts)


def is_pattern(name: str) -> bool:
    return "*" in name or name.startswith("!")


def matches(name: str, patterns: Sequence[str]) -> bool:
    """A `*` stands for any letters within one part of a name. What follows a `!` is left out."""

    def fits(pattern: str) -> bool:
        parts = zip(split(name), split(pattern), strict=False)
        return all(fnmatchcase(part, re.sub(r"[?[]", r"[\g<0>]", wanted)) for part, wanted in parts)

    return any(map(fits, patterns)) and not any(fits(each[1:]) for each in patterns if each.startswith("!"))


def stem(column: str) -> str:
    return column.encode()[:35].decode(errors="ignore")


def stepped_aside(column: str, at: datetime) -> str:
    """The name under which a history keeps a column's earlier values."""
    return f"{stem(column)}_until_{at:%Y%m%d_%H%M%S_%f}"[:-3]


def before_stepping_aside(column: str) -> str | None:
    """The stem of such a name."""
    return found[1] if (found := re.fullmatch(r"(.+)_until_\d{8}_\d{6}_\d{3}", column)) else None


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:32]


def slug(name: str) -> str:
    """Stands for a table in the names of its log, triggers and work tables: short, plain and its own."""
    return f"{re.sub(r'[^a-z0-9]', '_', name.rpartition('.')[2])[:14]}_{digest(name)[:8]}"
