"""The plans in the ledger. A plan is what one run would change. Once it has passed the guards, it is the queue."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from psycopg.rows import class_row
from psycopg.sql import SQL as COMPOSE
from psycopg.sql import Identifier
from psycopg.types.json import Jsonb

from campussync.core import runs
from campussync.core.database import Connection, load_queries, one
from campussync.core.errors import NotFound
from campussync.core.remedies import Remedy
from campussync.flows.roster.domain.hierarchy import DROPS_PHASE
from campussync.flows.roster.domain.records import MEMBERSHIPS, Change, Problem, decode, encode, encode_members
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.models import FLOW

SQL = load_queries(__file__, "plans")

END = 2**62
_WEIGHT_IN_MEMORY = 50_000


@dataclass
class Plan:
    run_id: str
    feed: str
    action: str
    state: str
    removal: str
    file: dict[str, Any]
    arrived_at: datetime | None
    exported_at: datetime | None
    scope: dict[str, Any]
    planned: dict[str, Any]
    applied: dict[str, Any]
    hold: str
    is_late: bool
    applied_by: str | None
    applied_to: int
    sent_to: int
    memo: dict[str, Any]
    quiet_at: datetime | None
    is_aborted: bool
    created_at: datetime

    @property
    def is_full(self) -> bool:
        return self.action == "import" and self.scope["is_full"]

    @property
    def awaits_decision(self) -> bool:
        return self.state == "held" or (self.state == "queued" and self.is_aborted)

    @property
    def stamp(self) -> str:
        """It changes whenever a decision about the plan would come to mean something else."""
        return f"{self.state} {self.is_aborted} {self.applied_by}"

    @property
    def blocks_deltas(self) -> bool:
        """A later delta must not overtake this one, nor make it stale: its changes are in no other file."""
        return self.awaits_decision and self.action == "import" and not self.is_full

    def update(self, ledger: Connection, **values: Any) -> None:
        columns = COMPOSE(", ").join(COMPOSE("{} = %s").format(Identifier(name)) for name in values)
        stored = [Jsonb(value) if isinstance(value, dict) else value for value in values.values()]
        ledger.execute(COMPOSE("UPDATE roster_plans SET {} WHERE run_id = %s").format(columns), [*stored, self.run_id])
        vars(self).update(values)


def _select(ledger: Connection, query: str, values: dict[str, Any]) -> list[Plan]:
    return ledger.cursor(row_factory=class_row(Plan)).execute(query, values).fetchall()


def create(
    ledger: Connection,
    run: runs.Run,
    feed: str,
    removal: str,
    file: dict[str, Any] | None = None,
    arrived_at: datetime | None = None,
) -> Plan:
    row = {"run_id": run.id, "feed": feed, "action": run.action, "removal": removal, "arrived_at": arrived_at}
    ledger.execute(SQL["feed"], row)
    return _select(ledger, SQL["create"], row | {"file": Jsonb(file or {})})[0]


def of_run(ledger: Connection, run_id: str) -> Plan | None:
    """The plan that this run made, or approved."""
    return next(iter(_select(ledger, SQL["of_run"], {"id": run_id})), None)


def get(ledger: Connection, run_id: str) -> Plan:
    if plan := of_run(ledger, runs.get(ledger, run_id).id):
        return plan
    raise NotFound(f"Run {run_id} has no roster plan.")


def unfinished(ledger: Connection) -> list[Plan]:
    return _select(ledger, SQL["open"], {})


def lock_decisions(ledger: Connection) -> None:
    """Until the transaction ends, nobody else moves a plan into or out of `held` or `queued`."""
    ledger.execute("SELECT pg_advisory_xact_lock(hashtext('campussync roster plans'))")


def changes(
    ledger: Connection, run_id: str, after: int, until: int = END, rows: int | None = None
) -> dict[int, Change]:
    found = ledger.execute(
        SQL["changes"], {"run_id": run_id, "after": after, "until": until, "rows": rows}, prepare=False
    )
    return decoded(found)


def decoded(rows: Iterable[Any]) -> dict[int, Change]:
    """By position, from rows with the columns of the query `changes`."""
    found = {}
    for position, kind, key, before, after, old_key, adopted, effect, handle, is_part, is_refused, accepted in rows:
        found[position] = change = Change(kind, key, decode(kind, before), decode(kind, after), old_key)
        if adopted or effect or is_part or is_refused:
            change.found, change.accepted = (None if t is None else decode(kind, t) for t in (adopted, accepted))
            change.effect, change.handle, change.is_part, change.is_refused = effect, handle, is_part, is_refused
    return found


def review(run_id: str) -> Remedy:
    return Remedy((FLOW, "plan", run_id), "Review the changes", f"/rosters/{run_id}")


def add_problems(ledger: Connection, run_id: str, problems: Iterable[Problem]) -> None:
    rows = (
        runs.RecordProblem(record, cause, detail, getattr(record, "masked", None), None if is_private else detail)
        for _, record, cause, detail, is_private in problems
    )
    runs.add_problems(ledger, run_id, rows)


def add_unplaced(ledger: Connection, run_id: str, seats: list[tuple[str, str]], *, is_withheld: bool = False) -> None:
    """Each is a group and a seat."""
    if seats:
        with ledger.cursor().copy("COPY roster_unplaced (run_id, class, member, role, is_withheld) FROM STDIN") as copy:
            for group, seat in seats:
                copy.write_row((run_id, group, *seat.split("\t"), is_withheld))


def latest_of_feed(ledger: Connection, feed: str) -> tuple[str | None, str | None]:
    """The plan that can be undone, and the one whose refusals are to be tried again."""
    last, retry = one(ledger.execute("SELECT last_plan, retry_plan FROM roster_feeds WHERE name = %s", [feed]))
    return last, retry


class PlanWriter:
    """Adds changes and problems to a draft, inside the caller's transaction. End with `flush`."""

    def __init__(self, ledger: Connection, plan: Plan, written: int = 0) -> None:
        self._ledger, self._plan = ledger, plan
        self.tally = Tally(plan.planned)
        self.written = written
        self._rows: list[tuple[Any, ...]] = []
        self._problems: list[Problem] = []
        self._weight = 0

    def add(self, phase: int, change: Change) -> None:
        self.tally.add(change)
        if change.kind != MEMBERSHIPS or not (change.is_part or (change.before and change.after)):
            self._add_row(DROPS_PHASE if change.kind == MEMBERSHIPS and change.before else phase, change)
            return
        # Nothing is dropped until all that may replace it has gone in.
        for own_phase, part in zip((phase, DROPS_PHASE), change.parts(), strict=True):
            if part.weight:
                self._add_row(own_phase, part)

    def _add_row(self, phase: int, change: Change) -> None:
        self.written += 1
        if change.kind == MEMBERSHIPS:
            texts = encode_members(change.before), encode_members(change.after)
            self._weight += len(change.before) + len(change.after)
        else:
            texts = change.before and encode(change.before), change.after and encode(change.after)
            self._weight += 5
        position = phase << 32 | self.written
        self._rows.append(
            (
                self._plan.run_id,
                position,
                change.kind,
                change.key,
                change.old_key,
                *texts,
                change.weight,
                change.is_part,
                change.effect,
                change.handle,
            )
        )
        if self._weight > _WEIGHT_IN_MEMORY:
            self.flush()

    def report(self, problem: Problem) -> None:
        self.tally.note(problem)
        self._problems.append(problem)
        if len(self._problems) > _WEIGHT_IN_MEMORY:
            self.flush()

    def flush(self) -> None:
        columns = "run_id, position, kind, key, old_key, before, after, weight, is_part, effect, handle"
        with self._ledger.cursor().copy(f"COPY roster_changes ({columns}) FROM STDIN") as copy:
            for row in self._rows:
                copy.write_row(row)
        add_problems(self._ledger, self._plan.run_id, self._problems)
        self._plan.update(self._ledger, planned=self.tally.stored())
        self._rows, self._problems, self._weight = [], [], 0
