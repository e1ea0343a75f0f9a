"""Times, counts and states as people read them."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from campussync import display

_TONES = {
    "good": ("ok", "succeeded", "delivered", "applied", "imported", "loaded", "create"),
    "busy": ("running", "recovering", "waiting", "ready", "queued", "sending", "update"),
    "warn": (
        "needs you",
        "partial",
        "held",
        "behind",
        "different",
        "unknown",
        "blocked",
        "parked",
        "stale",
        "missing",
        "errorKeysLeft",
    ),
    "bad": ("failed", "failedInMitsis", "refused", "rejected", "delete", "suspend", "archive", "drop", "overwrite"),
}
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))


def tone(state: str) -> str:
    return next((name for name, states in _TONES.items() if state in states), "quiet")


def words(name: str) -> str:
    """`auditRows` as `audit rows`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()


def for_stack(deployed: str | None, command: str) -> str:
    """Pasted as it came, a command would address the local stack."""
    program, _, rest = command.partition(" ")
    return f"{program} --stack {deployed} {rest}" if deployed and program == "campussync" else command


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def seconds_between(start: str, end: str | None) -> float:
    """Up to now, if there is no end."""
    return ((datetime.fromisoformat(end) if end else datetime.now(UTC)) - datetime.fromisoformat(start)).total_seconds()


def is_past(moment: str | None) -> bool:
    return moment is not None and seconds_between(moment, None) > 0


def ago(moment: str) -> str:
    seconds = seconds_between(moment, None)
    for unit, size in _UNITS[:-1]:
        if count := int(abs(seconds) // size):
            return f"{count} {unit} ago" if seconds > 0 else f"in {count} {unit}"
    return "just now" if seconds > -2 else "within a minute"


def duration(span: Mapping[str, Any]) -> str:
    """Of a run or a stage."""
    seconds = max(0, seconds_between(span["startedAt"], span["endedAt"]))
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    parts: list[str] = []
    for unit, size in _UNITS:
        count, seconds = divmod(seconds, size)
        if count or parts:
            parts.append(f"{count:.0f} {unit}")
    return " ".join(parts[:2])


def summary(counts: Mapping[str, Any]) -> str:
    """The counts that are not zero, with tables of counts added up."""
    totals = Counter[str]()
    for name, value in counts.items():
        totals.update(value if isinstance(value, Mapping) else {name: value} if type(value) is int else {})
    return ", ".join(
        f"{count:,} {words(name).removesuffix('s' * (count == 1))}" for name, count in totals.items() if count
    )


def brief(value: Any) -> str:
    if isinstance(value, Mapping) and all(isinstance(each, str) for each in value.values()):
        return "; ".join(f"{name} = {display.cell(each)}" for name, each in value.items())
    if not isinstance(value, list):
        return display.cell(value)
    return ", ".join(map(display.cell, value[:10])) + (f" and {len(value) - 10:,} more" if len(value) > 10 else "")
