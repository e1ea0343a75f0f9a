"""Operations across the flows."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from pydantic import AwareDatetime, Field

from campussync import flows
from campussync.core import failures, runs
from campussync.core.calls import Call, Decision
from campussync.core.database import records
from campussync.core.errors import NotFound
from campussync.core.health import Hit, problems
from campussync.core.health.problems import Problem
from campussync.core.models import Arguments, Result, Text
from campussync.core.remedies import Remedy
from campussync.operations import adoption, doctor, lifecycle, status


class FlowArguments(Arguments):
    flow: Text
    reason: Text | None = None


class PauseArguments(FlowArguments):
    was_paused: bool | None = None
    """The state that the caller saw. If the flow is no longer in it, nothing is changed."""


class ResumeArguments(FlowArguments):
    paused_at: AwareDatetime | None = None
    """When the pause that the caller saw began. If the flow is now in another, or none, nothing is changed."""


class AuditArguments(Arguments):
    limit: int = Field(default=50, ge=1, le=1000)


class SearchArguments(Arguments):
    text: Text
    """What names a student, a transfer, a subject, a section or a table."""


class DismissArguments(Decision):
    id: Text
    """As `flows.status` gives it."""
    what: str | None = None
    """The problem's text as the caller saw it. If it has changed since, nothing is dismissed."""


class PauseState(Result):
    flow: str
    paused: bool


class SearchHit(Result):
    flow: str
    kind: str
    key: str
    state: str
    detail: str
    command: str
    remedy: Remedy | None
    run_id: str | None
    at: datetime | None
    masked_key: str | None
    masked_detail: str | None


class SearchResult(Result):
    hits: list[SearchHit]
    unsearched: dict[str, str]
    """Why each of these flows could not be asked."""


class AuditEntry(Result):
    at: datetime
    actor: str
    operation: str
    reason: str | None
    subject: dict[str, Any]


def overview(call: Call, request: status.OneOrAll) -> list[status.FlowStatus]:
    """Each flow's health, problems, freshness, backlog, next run and recent runs."""
    lifecycle.close_aborted(call.ledger)
    return status.of_flows(call, request.names())


def pause(call: Call, request: PauseArguments) -> PauseState:
    """Start no run of this flow, and hold those under way after their current batch."""
    with _setting_paused(call, request, paused=True) as name:
        Decision.require_unchanged(request.was_paused, runs.is_paused(call.ledger, name), "Whether the flow is paused")
    return PauseState(flow=name, paused=True)


def resume(call: Call, request: ResumeArguments) -> PauseState:
    """Let a paused flow run again."""
    with _setting_paused(call, request, paused=False) as name:
        pause = status.pause_of(call.ledger, name)
        Decision.require_unchanged(request.paused_at, pause and pause.at, "The pause")
    return PauseState(flow=name, paused=False)


@contextmanager
def _setting_paused(call: Call, request: FlowArguments, *, paused: bool) -> Iterator[str]:
    """The block runs first, and nobody else pauses or resumes the flow from then until the commit."""
    name = flows.manifest(request.flow).name
    query = """
        INSERT INTO flows AS flow (name, paused) VALUES (%s, %s)
        ON CONFLICT (name) DO UPDATE
        SET paused = excluded.paused, resumed_at = CASE WHEN flow.paused THEN now() ELSE flow.resumed_at END
    """
    with call.ledger.transaction():
        call.ledger.execute("SELECT pg_advisory_xact_lock(hashtext('campussync.pause'), hashtext(%s))", [name])
        yield name
        call.ledger.execute(query, [name, paused])
        call.audit(request.reason, flow=name)


def dismiss(call: Call, request: DismissArguments) -> status.StandingProblem:
    """Take a problem off a flow's status. It changes nothing else, and the problem returns if it is found again."""
    for flow, each in _standing_with_id(call, request.id):
        request.require_unchanged(request.what, each.what, "The problem")
        with call.ledger.transaction():
            problems.dismiss(call.ledger, flow, Problem(each.kind, each.subject, each.what))
            call.audit(request.reason, flow=flow, problem=each.what, **({"runId": each.run_id} if each.run_id else {}))
        return each
    raise NotFound(f"No problem {request.id[:40]!r} is standing. `campussync status` gives each one's id.")


def search(call: Call, request: SearchArguments) -> SearchResult:
    """Where a student, transfer, subject or section stands in each flow."""
    found = SearchResult(hits=[*_problem_named(call, request.text)], unsearched={})
    for name in filter(call.configuration.is_on, flows.NAMES):
        try:
            found.hits += search_flow(name, call, request)
        except Exception as error:  # One flow's outage must not hide what the others know.
            found.unsearched[name] = failures.summary(error)
    return found


def _problem_named(call: Call, text: str) -> Iterator[SearchHit]:
    """Alerts and `status` name a problem by its id."""
    for flow, each in _standing_with_id(call, text):
        said = each.what, each.remedy, each.run_id, each.since, each.id, each.what
        yield SearchHit(flow=flow, command=each.command, **vars(Hit("problem", each.id, each.urgency, *said)))


def _standing_with_id(call: Call, text: str) -> Iterator[tuple[str, status.StandingProblem]]:
    """With its flow's name. No flow is asked unless the text has the form of an id."""
    if problems.ID.fullmatch(wanted := text.lower()):
        for flow in status.of_flows(call):
            yield from ((flow.flow, each) for each in flow.problems if each.id == wanted)


def search_flow(flow: str, call: Call, request: SearchArguments) -> list[SearchHit]:
    """Where a record stands in this flow."""
    return [
        SearchHit(flow=flow, command=hit.remedy.command() if hit.remedy else "", **vars(hit))
        for hit in flows.manifest(flow).health.load().search(call, request.text)
    ]


def audit(call: Call, request: AuditArguments) -> list[AuditEntry]:
    """Who did what and why, newest first."""
    query = "SELECT at, actor, operation, reason, subject FROM audit_trail ORDER BY id DESC LIMIT %s"
    return list(map(AuditEntry.model_validate, records(call.ledger.execute(query, [request.limit]))))


OPERATIONS = {
    "status": overview,
    "pause": pause,
    "resume": resume,
    "dismiss": dismiss,
    "adoption": adoption.preview,
    "adopt": adoption.adopt,
    "search": search,
    "audit": audit,
    "doctor": doctor.examine_all,
}

FOR_EACH_FLOW = {"standing": status.standing, "doctor": doctor.examine_flow, "search": search_flow}
"""Every flow has these among its operations. Each takes the flow's name first."""
