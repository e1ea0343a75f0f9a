"""Operations across the flows."""

from dataclasses import asdict
from typing import Any

from pydantic import Field
from pydantic.alias_generators import to_camel

from campussync import flows
from campussync.core import configuration, failures
from campussync.core.calls import Call
from campussync.core.database import records
from campussync.core.health import SearchArguments
from campussync.core.models import Arguments, Text
from campussync.operations import doctor, status


class FlowArguments(Arguments):
    flow: Text
    reason: Text | None = None


class AuditArguments(Arguments):
    limit: int = Field(default=50, ge=1, le=1000)


def overview(call: Call, request: status.OneOrAll) -> list[status.FlowStatus]:
    """Each flow's health, freshness, backlog, next run and recent runs."""
    return status.of_flows(call, request.names())


def pause(call: Call, request: FlowArguments) -> dict[str, Any]:
    """Start no run of this flow, and hold those under way after their current batch."""
    return _set_paused(call, request, paused=True)


def resume(call: Call, request: FlowArguments) -> dict[str, Any]:
    """Let a paused flow run again."""
    return _set_paused(call, request, paused=False)


def _set_paused(call: Call, request: FlowArguments, *, paused: bool) -> dict[str, Any]:
    name = flows.load(request.flow).name
    with call.ledger.transaction():
        query = (
            "INSERT INTO flows (name, paused) VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET paused = excluded.paused"
        )
        call.ledger.execute(query, [name, paused])
        if not paused:
            configuration.note_scheduled(call.ledger)
        call.audit(request.reason, flow=name)
    return {"flow": name, "paused": paused}


def search(call: Call, request: SearchArguments) -> dict[str, Any]:
    """Where a student, transfer, subject or section stands in each flow."""
    hits, unsearched = [], {}
    for name in filter(call.configuration.is_on, flows.NAMES):
        try:
            hits += [
                {"flow": name} | {to_camel(k): v for k, v in asdict(hit).items()}
                for hit in status.operations_of(name)["search"](call, request)
            ]
        except Exception as error:  # One flow's outage must not hide what the others know.
            unsearched[name] = failures.summary(error)
    return {"hits": hits, "unsearched": unsearched}


def audit(call: Call, request: AuditArguments) -> list[dict[str, Any]]:
    """Who did what and why, newest first."""
    query = "SELECT at, actor, operation, reason, subject FROM audit_trail ORDER BY id DESC LIMIT %s"
    return records(call.ledger.execute(query, [request.limit]))


OPERATIONS = {
    "status": overview,
    "pause": pause,
    "resume": resume,
    "search": search,
    "audit": audit,
    "doctor": doctor.examine_all,
}
