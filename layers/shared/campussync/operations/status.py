"""Each flow's health, which comes from its standing problems, with its freshness, backlog and next run."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, computed_field

from campussync import flows
from campussync.core import failures, remedies, runs
from campussync.core.aws import timetable
from campussync.core.calls import Call
from campussync.core.config import environment
from campussync.core.database import Connection, ledger, load_queries, one, records
from campussync.core.errors import CampusSyncError
from campussync.core.health import Waiting, comparisons, problems, run_endings
from campussync.core.health.comparisons import LastCheck
from campussync.core.health.problems import Problem, Urgency
from campussync.core.models import Arguments, Result, Text
from campussync.core.remedies import Remedy
from campussync.core.runs import RunSummary

SQL = load_queries(__file__, "status")

_TIME_TO_ASK = timedelta(seconds=10)
_LATE = timedelta(minutes=10)
_FAILURES_TO_SIT_OUT = 2
_NEXT_FIRING_IS_SOON = timedelta(minutes=30)
_UNREACHABLE = "unreachable"


class OneOrAll(Arguments):
    flow: Text | None = None

    def names(self) -> Sequence[str]:
        return [flows.manifest(self.flow).name] if self.flow else flows.NAMES


class StandingProblem(Result):
    id: str
    kind: str
    subject: str
    what: str
    urgency: Urgency
    cause: str
    command: str
    remedy: Remedy | None
    run_id: str | None
    since: datetime | None

    @classmethod
    def of(cls, flow: str, problem: Problem) -> Self:
        command = problem.remedy.command() if problem.remedy else ""
        return cls.model_validate(vars(problem) | {"id": problem.id_in(flow), "command": command})


class Standing(Result):
    backlog: int | None = 0
    """None if the flow's systems could not be asked."""
    oldest_waiting_at: datetime | None = None
    problems: list[StandingProblem] = Field(default_factory=list)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs(self) -> list[StandingProblem]:
        return [each for each in self.problems if each.urgency == "needs you"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recovering(self) -> list[str]:
        return [each.what for each in self.problems if each.urgency == "recovering"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def silent(self) -> list[str]:
        return [each.what for each in self.problems if each.urgency == "silent"]


class Pause(Result):
    actor: str
    reason: str | None
    at: datetime


class FlowStatus(Standing):
    flow: str
    health: Literal["ok", "recovering", "needs you", "paused", "off"] = "off"
    paused: Pause | None = None
    running: int = 0
    fresh_at: datetime | None = None
    """When a run last succeeded, or found nothing to do."""
    as_of: datetime | None = None
    """The moment of the source that the target shows, where it shows just one."""
    last_check: LastCheck | None = None
    """When the target was last compared with its source."""
    next_run_at: datetime | None = None
    next_action: str | None = None
    recent_runs: list[RunSummary] = Field(default_factory=list)


def of_flows(call: Call, names: Sequence[str] = flows.NAMES) -> list[FlowStatus]:
    on = list(filter(call.configuration.is_on, names))
    # A flow may ask its source how much waits there. One that does not answer must not hide the others.
    pool = ThreadPoolExecutor()
    healths = {name: flows.manifest(name).health.load() for name in on}

    def ask(name: str) -> Waiting:
        with ledger.borrow() as connection:
            return healths[name].waiting(Call(connection, f"{name}.standing", call.actor))

    asked = {name: pool.submit(ask, name) for name in on}
    pool.shutdown(wait=False)
    deadline = datetime.now(UTC) + _TIME_TO_ASK
    return [
        _of_flow(call, name, _answer(name, asked[name], deadline)) if name in on else FlowStatus(flow=name)
        for name in names
    ]


def standing(flow: str, call: Call, request: Arguments) -> Standing:
    """What waits in this flow, and its own problems. `flows.status` adds those of its runs and schedules."""
    waiting = flows.manifest(flow).health.load().waiting(call)
    stored = [each for each in problems.stored(call.ledger, flow) if each.kind != run_endings.KIND]
    found = [*problems.without_dismissed(call.ledger, flow, waiting.problems, are_all=False), *stored]
    listed = [StandingProblem.of(flow, each) for each in found]
    return Standing(backlog=waiting.backlog, oldest_waiting_at=waiting.oldest_at, problems=listed)


def _answer(flow: str, asked: Future[Waiting], deadline: datetime) -> Waiting | Problem:
    try:
        return asked.result(max(0, (deadline - datetime.now(UTC)).total_seconds()))
    except Exception as error:
        cause = failures.summary(error) if asked.done() else "Its systems do not answer."
        remedy = (isinstance(error, CampusSyncError) and error.remedy) or remedies.doctor(flow)
        return Problem(_UNREACHABLE, flow, f"Cannot tell what waits. {cause}", remedy, cause=cause)


def _of_flow(call: Call, name: str, answer: Waiting | Problem) -> FlowStatus:
    place = {"flow": name}
    # Not prepared: one plan for all flows would read every run to find those of a flow that has few.
    recent = runs.select(call.ledger, SQL["recent_runs"], place, prepare=False)
    status = FlowStatus(
        flow=name, last_check=comparisons.last(call.ledger, name), recent_runs=[run.summary() for run in recent]
    )
    if isinstance(answer, Waiting):
        status.backlog, status.oldest_waiting_at, derived = answer.backlog, answer.oldest_at, answer.problems
        status.as_of = answer.as_of
    else:
        status.backlog, derived = None, [answer]
    is_paused, status.fresh_at, quiet_since = one(call.ledger.execute(SQL["flow"], place))
    due = {} if is_paused else _firings(call, name, quiet_since)
    now, zone = datetime.now(UTC), ZoneInfo(call.configuration.site.timezone)
    coming = sorted((at, action) for action, at in due.items() if at >= now - _LATE)
    status.next_run_at, status.next_action = coming[0] if coming else (None, None)
    running = runs.select(call.ledger, SQL["running"], place).fetchall()
    status.running = len(running)

    late = [_late(name, action, at.astimezone(zone)) for action, at in due.items() if at < now - _LATE]
    derived = [*derived, *late, *filter(None, map(_waiting_run, running))]
    found = problems.without_dismissed(call.ledger, name, derived, are_all=isinstance(answer, Waiting))
    found += _stored(call, name, {action for at, action in coming if at < now + _NEXT_FIRING_IS_SOON})
    found = [each for each in _one_for_each_cause(found) if not (is_paused and each.urgency == "silent")]
    # Until the flow is adopted nothing else can be mended, so that comes first.
    found.sort(key=lambda each: not (each.remedy and each.remedy.words == remedies.adopt(name).words))
    status.problems = [StandingProblem.of(name, each) for each in found]
    if is_paused:
        status.health, status.paused = "paused", pause_of(call.ledger, name)
    else:
        status.health = "needs you" if status.needs or status.silent else "recovering" if found else "ok"
    return status


def pause_of(connection: Connection, flow: str) -> Pause | None:
    return next(map(Pause.model_validate, records(connection.execute(SQL["pause"], {"flow": flow}))), None)


def _firings(call: Call, name: str, quiet_since: datetime) -> dict[str, datetime]:
    """When each scheduled action is, or was, next due."""
    if not environment.schedules_are_on():
        return {}
    flow, zone = flows.load(name), ZoneInfo(call.configuration.site.timezone)
    ticks: dict[str, datetime] = dict(call.ledger.execute(SQL["ticks"], {"flow": name}).fetchall())
    due = {
        each.action: timetable.next_firing(each.expression, max(ticks.get(each.action, quiet_since), quiet_since), zone)
        for each in flow.schedules(call.configuration.settings(name, flow.settings))
    }
    return {action: at for action, at in due.items() if at}


def _late(flow: str, action: str, due: datetime) -> Problem:
    what = f"The scheduled {action} was due at {due:%b %d %H:%M %Z}."
    return Problem("schedule", action, what, remedies.doctor(flow), "silent")


def _waiting_run(run: runs.Run) -> Problem | None:
    if not (why := run.progress.get("outage") or run.progress.get("waiting")):
        return None
    what = f"Run {run.id} is waiting: {why}"
    return Problem("waiting", run.id, what, remedies.show_run(run.id), "recovering", why, run.id)


def _stored(call: Call, flow: str, due_soon: set[str]) -> list[Problem]:
    """A scheduled run's bad ending needs no one while the schedule is about to try again, up to a point."""
    repeated = run_endings.failures_in_a_row(call.ledger, flow)
    sat_out = {key for key, (action, times) in repeated.items() if action in due_soon and times <= _FAILURES_TO_SIT_OUT}
    return [
        replace(each, urgency="recovering") if each.kind == run_endings.KIND and each.subject in sat_out else each
        for each in problems.stored(call.ledger, flow)
    ]


def _one_for_each_cause(found: list[Problem]) -> list[Problem]:
    """Of problems with one cause, the most urgent stands for them all."""
    first: dict[str, Problem] = {}
    for each in sorted(found, key=lambda each: each.urgency == "recovering"):
        first.setdefault(each.cause, each)
    return [each for each in found if not each.cause or first[each.cause] is each]
