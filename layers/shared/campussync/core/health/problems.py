"""A problem is about one subject, and stands until that subject is right or an operator dismisses it."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal

from psycopg.types.json import Jsonb

from campussync.core import failures
from campussync.core.database import Connection, load_queries
from campussync.core.errors import Hold
from campussync.core.remedies import Remedy

SQL = load_queries(__file__, "problems")

Urgency = Literal["needs you", "silent", "recovering"]
"""Silent: input that was due has not come. Recovering: the flow is trying again by itself."""

ID = re.compile("p[0-9a-f]{10}")

SERVICE = "service"
"""The kind for what runs have lately had from a service, whose name is the subject. The doctor reports these too."""


@dataclass(frozen=True)
class Problem:
    """All of it goes into alerts, so none of it may quote a student. Such text belongs to the run's records."""

    kind: str
    """What is wrong, in a word or two that the flow chooses. A subject has one problem of each kind."""
    subject: str
    """What it is wrong with, such as a table, a feed or a term."""
    what: str
    remedy: Remedy | None = None
    urgency: Urgency = "needs you"
    cause: str = ""
    """The message of the error behind it, if any. Problems with one cause are shown as one."""
    run_id: str | None = None
    since: datetime | None = None

    def id_in(self, flow: str) -> str:
        return "p" + sha256(f"{flow}\0{self.kind}\0{self.subject}".encode()).hexdigest()[:10]


def foreseen(flow: str, check: Callable[[], None], effect: str) -> list[Problem]:
    """The hold that `check` raises. In a flow that seldom runs, a restore would otherwise go unseen until it does."""
    try:
        check()
    except Hold as hold:
        cause = failures.summary(hold)
        return [Problem("held", flow, f"{effect} {cause}", hold.remedy, cause=cause)]
    return []


def note(ledger: Connection, flow: str, *problems: Problem) -> None:
    """Record each problem, or bring it up to date. It keeps the time at which it was first noted."""
    rows = [asdict(each) | {"flow": flow, "remedy": as_json(each.remedy)} for each in problems]
    ledger.cursor().executemany(SQL["note"], rows)


def clear(ledger: Connection, flow: str, kind: str, subjects: Iterable[str] | None = None) -> None:
    """These subjects are right now, as far as this kind of problem goes. None means every subject."""
    ledger.execute(SQL["clear"], {"flow": flow, "kind": kind, "subjects": None if subjects is None else [*subjects]})


def keep_only(ledger: Connection, flow: str, kind: str, subjects: Collection[str]) -> None:
    """Clear this kind of problem for every other subject, such as one that is no longer configured."""
    ledger.execute(SQL["keep_only"], {"flow": flow, "kind": kind, "subjects": [*subjects]})


def stored(ledger: Connection, flow: str) -> list[Problem]:
    return [
        Problem(kind, subject, what, from_json(remedy), *rest)
        for kind, subject, what, remedy, *rest in ledger.execute(SQL["stored"], {"flow": flow})
    ]


def dismiss(ledger: Connection, flow: str, problem: Problem) -> None:
    """A stored problem returns if a run finds it again. One that the flow derives returns when its text changes."""
    values = asdict(problem) | {"flow": flow, "id": problem.id_in(flow), "remedy": None}
    if not ledger.execute(SQL["delete"], values).rowcount:
        ledger.execute(SQL["dismiss"], values)


def without_dismissed(ledger: Connection, flow: str, derived: list[Problem], *, are_all: bool) -> list[Problem]:
    """If these `are_all` that the flow has, a dismissal that matches none has done its work and is forgotten."""
    dismissed = set(ledger.execute(SQL["dismissals"], {"flow": flow}))
    spent = dismissed - {(each.id_in(flow), each.what) for each in derived}
    if are_all and spent:
        ledger.cursor().executemany(SQL["forget_dismissal"], list(spent))
    return [each for each in derived if (each.id_in(flow), each.what) not in dismissed]


def as_json(remedy: Remedy | None) -> Jsonb | None:
    return Jsonb(asdict(remedy)) if remedy else None


def from_json(fields: dict[str, Any] | None) -> Remedy | None:
    return (
        Remedy(tuple(fields["words"]), fields["label"], fields["page"], fields.get("consent", {})) if fields else None
    )
