"""The answers that every flow gives about itself, to its `standing`, `doctor` and `search` operations."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from campussync.core import failures
from campussync.core.models import Arguments, Text


@dataclass(frozen=True)
class Need:
    """Something that will not clear until a person acts. It goes into alerts, so it holds no student data."""

    what: str
    command: str


@dataclass(frozen=True)
class Standing:
    """What waits in a flow, beyond what its runs say. It is asked for every minute, so it must be cheap."""

    backlog: int = 0
    oldest_waiting_at: datetime | None = None
    needs: list[Need] = field(default_factory=list)
    recovering: list[str] = field(default_factory=list)
    """Trouble that the flow is retrying by itself."""
    silent: list[str] = field(default_factory=list)
    """Input that was expected by now and has not come."""


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    detail: str
    fix: str = ""


def examine(check: str, probe: Callable[[], str | None], fix: str) -> Finding:
    """Run one of the doctor's probes. It changes nothing, fails by raising, and may describe what it found."""
    try:
        return Finding(check, True, probe() or "")
    except Exception as raised:
        error = failures.first_cause(raised)
        last_line = (failures.detail(error) or "").strip().rpartition("\n")[2]
        return Finding(check, False, f"{failures.summary(error)} {last_line}".strip(), fix)


def examine_systems(flow: str, require_same: Callable[[], None]) -> Finding:
    return examine("Same systems as before", require_same, f"Correct the URLs, or run `campussync {flow} adopt`.")


class SearchArguments(Arguments):
    text: Text
    """An exact id: of a student, a transfer, a subject, a section."""


@dataclass(frozen=True)
class Hit:
    """Where one record is, why it waits, and the command that frees it."""

    kind: str
    key: str
    state: str
    detail: str = ""
    command: str = ""
    run_id: str | None = None
    at: datetime | None = None
