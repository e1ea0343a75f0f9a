"""How each flow stands: its health, freshness, backlog and next run."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from importlib import import_module
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from campussync import flows
from campussync.core import environment, failures, ledger, runs, timetable
from campussync.core.calls import Call
from campussync.core.database import load_queries, one, records
from campussync.core.health import Need, Standing
from campussync.core.models import Arguments, Text

SQL = load_queries(__file__, "status")

_TIME_FOR_STANDINGS = 10
_LATE = timedelta(minutes=10)
_FAILURES_TO_SIT_OUT = 2
_NEXT_FIRING_IS_SOON = timedelta(minutes=30)


class OneOrAll(Arguments):
    flow: Text | None = None

    def names(self) -> Sequence[str]:
        return [flows.load(self.flow).name] if self.flow else flows.NAMES


class FlowStatus(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)

    flow: str
    health: Literal["ok", "recovering", "needs you", "paused", "off"] = "off"
    running: int = 0
    fresh_at: datetime | None = None
    """When a run last succeeded, or found nothing to do."""
    next_run_at: datetime | None = None
    backlog: int = 0
    oldest_waiting_at: datetime | None = None
    needs: list[Need] = []
    recovering: list[str] = []
    silent: list[str] = []
    recent_runs: list[dict[str, Any]] = []


def of_flows(call: Call, names: Sequence[str] = flows.NAMES) -> list[FlowStatus]:
    on = list(filter(call.configuration.is_on, names))
    # A flow asks its source how much waits there. One that does not answer must not hide the others.
    pool = ThreadPoolExecutor()
    standings = {name: pool.submit(_ask_standing, call, name, operations_of(name)["standing"]) for name in on}
    pool.shutdown(wait=False)
    deadline = datetime.now(UTC) + timedelta(seconds=_TIME_FOR_STANDINGS)
    return [
        _of_flow(call, name, _await_standing(standings[name], deadline)) if name in on else FlowStatus(flow=name)
        for name in names
    ]


def operations_of(flow: str) -> dict[str, Any]:
    operations: dict[str, Any] = import_module(f"campussync.flows.{flow}.operations").OPERATIONS
    return operations


def _ask_standing(call: Call, flow: str, standing: Any) -> Standing:
    with ledger.borrow() as connection:
        answer: Standing = standing(Call(connection, f"{flow}.standing", call.actor), Arguments())
        return answer


def _await_standing(asked: Future[Standing], deadline: datetime) -> Standing:
    try:
        return asked.result(max(0, (deadline - datetime.now(UTC)).total_seconds()))
    except Exception as error:
        cause = failures.summary(error) if asked.done() else "Its systems do not answer."
        return Standing(needs=[Need(f"Cannot tell what waits. {cause}", "campussync doctor")])


def _of_flow(call: Call, name: str, standing: Standing) -> FlowStatus:
    status = FlowStatus(flow=name, backlog=standing.backlog, oldest_waiting_at=standing.oldest_waiting_at)
    status.needs += standing.needs
    status.recovering += standing.recovering
    # Not prepared: one plan for all flows would read every run to find those of a flow that has few.
    status.recent_runs = records(call.ledger.execute(SQL["recent_runs"], {"flow": name}, prepare=False))
    paused, status.fresh_at, quiet_since = one(call.ledger.execute(SQL["flow"], {"flow": name}))
    for run in runs.select(call.ledger, SQL["running"], {"flow": name}):
        status.running += 1
        if trouble := run.progress.get("outage") or run.progress.get("waiting"):
            status.recovering.append(f"Run {run.id} is waiting: {trouble}")
    if not paused:
        status.silent += standing.silent
        _add_schedules(call, status, quiet_since)
    _add_last_run(status, standing)
    if paused:
        status.health = "paused"
    else:
        status.health = "needs you" if status.needs or status.silent else "recovering" if status.recovering else "ok"
    return status


def _add_schedules(call: Call, status: FlowStatus, quiet_since: datetime) -> None:
    if not environment.schedules_are_on():
        return
    flow, zone, now = flows.load(status.flow), ZoneInfo(call.configuration.site.timezone), datetime.now(UTC)
    ticks: dict[str, datetime] = dict(
        call.ledger.execute("SELECT action, at FROM schedule_ticks WHERE flow = %s", [flow.name]).fetchall()
    )
    firings = []
    for schedule in flow.schedules(call.configuration.settings(flow.name, flow.settings)):
        due = timetable.next_firing(
            schedule.expression, max(ticks.get(schedule.action, quiet_since), quiet_since), zone
        )
        if due and due < now - _LATE:
            status.silent.append(f"The scheduled {schedule.action} was due at {due.astimezone(zone):%b %d %H:%M %Z}.")
        elif due:
            firings.append(due)
    status.next_run_at = min(firings, default=None)


def describe_ending(action: str, status: str, message: str) -> str:
    return f"The {action} run {'failed' if status == 'failed' else f'ended {status}'}. {message}"


def _add_last_run(status: FlowStatus, standing: Standing) -> None:
    """The latest run's trouble, unless a later idle run found all well or the flow's own standing explains it."""
    ended = [run for run in status.recent_runs if run["status"] != "running"]
    if not ended or ended[0]["status"] == "succeeded" or (status.fresh_at and status.fresh_at > ended[0]["endedAt"]):
        return
    last = ended[0]
    if (last["status"] != "failed" and standing.needs) or (last["status"] == "partial" and standing.recovering):
        return
    what = describe_ending(last["action"], last["status"], last["errorMessage"])
    is_repeated_soon = status.next_run_at and status.next_run_at < datetime.now(UTC) + _NEXT_FIRING_IS_SOON
    keeps_failing = [run["status"] for run in ended[: _FAILURES_TO_SIT_OUT + 1]].count("failed") > _FAILURES_TO_SIT_OUT
    if last["requestedBy"] == runs.SCHEDULE and last["status"] != "held" and is_repeated_soon and not keeps_failing:
        status.recovering.append(what)
    else:
        status.needs.append(Need(what, f"campussync runs show {last['runId']}"))
