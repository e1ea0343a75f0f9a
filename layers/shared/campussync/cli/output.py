"""Prints results. Text from users and other systems is never taken for markup or terminal codes."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")


def say(text: str = "") -> None:
    print(_CONTROL.sub("?", text), flush=True)


def note(text: str) -> None:
    """For the person watching, apart from the result."""
    print(_CONTROL.sub("?", text), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_result(value: Any, as_json: bool, text: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(text)


def print_systems(identities: Mapping[str, str], as_json: bool) -> None:
    """What a flow has adopted."""
    print_result(identities, as_json, "\n".join(f"The {role} is now {name}." for role, name in identities.items()))


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return describe_counts(value)
    if isinstance(value, str) and _TIMESTAMP.fullmatch(value):
        return f"{datetime.fromisoformat(value).astimezone():%Y-%m-%d %H:%M:%S}"
    return " ".join(str(value).split())


def describe_counts(counts: Mapping[str, Any]) -> str:
    def describe(name: str, value: Any) -> str:
        if isinstance(value, Mapping):
            return f"{name} ({describe_counts(value)})"
        return f"{name} {value:,}" if type(value) is int else f"{name} {cell(value)}"

    return ", ".join(describe(name, value) for name, value in counts.items())


def print_table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    headings = [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).upper() for column in columns]
    lines = [headings, *([cell(row.get(column)) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    say("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
