"""A run is one execution of a flow's state machine, as the ledger records it."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from psycopg import Cursor
from psycopg.rows import kwargs_row
from psycopg.types.json import Json, Jsonb
from pydantic import Field

from campussync.core import failures
from campussync.core.aws.telemetry import logger
from campussync.core.database import Connection, load_queries, one
from campussync.core.errors import CampusSyncError, Hold, NotFound, PermanentError
from campussync.core.models import Result
from campussync.core.remedies import Remedy

SQL = load_queries(__file__, "runs")

Status = Literal["running", "succeeded", "partial", "held", "failed"]
Counts = dict[str, Any]
"""Numbers by name; a value may itself be a table of numbers."""

SCHEDULE = "schedule"
"""`requested_by` of a run that a schedule started."""


_NOT_SCOPE = ("dryRun", "reason", "seen")


@dataclass(frozen=True)
class Request:
    action: str
    scope: dict[str, Any]
    """The arguments that say what to work on, as JSON, without those that are empty or false."""

    @classmethod
    def of(cls, action: str, parameters: Mapping[str, Any]) -> Self:
        return cls(action, {name: value for name, value in parameters.items() if value and name not in _NOT_SCOPE})


class RecordProblem(NamedTuple):
    """One record of a run that needs attention."""

    record: str
    cause: str
    """Short, the same for every record that failed alike, and free of student data."""
    detail: str | None = None
    masked_record: str | None = None
    masked_detail: str | None = None
    """What the console shows for `record` and `detail` while student data is hidden. Without them it shows nothing."""


class Report(Result):
    """What every face shows of a run. It holds no student data."""

    run_id: str
    flow: str
    status: Status
    counts: Counts
    error_message: str
    dry_run: bool = Field(default=False, exclude_if=lambda is_dry: not is_dry)


class RunSummary(Report):
    action: str
    scope: dict[str, Any]
    requested_by: str
    reason: str | None
    started_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True)
class Run:
    id: str
    flow: str
    action: str
    parameters: dict[str, Any]
    config_version: int
    execution_arn: str
    requested_by: str
    reason: str | None
    status: Status
    stopping_as: Literal["held", "failed"] | None
    counts: Counts
    progress: dict[str, Any]
    error_message: str
    error_detail: str | None
    started_at: datetime
    ended_at: datetime | None
    alerted: bool = False
    kept_at: datetime | None = None

    @property
    def remedy(self) -> dict[str, Any] | None:
        """It has no column, because version 0.1 cannot read `runs` with one that it does not know."""
        return self.progress.get("remedy")

    @property
    def is_dry(self) -> bool:
        return bool(self.parameters.get("dryRun"))

    @property
    def request(self) -> Request:
        return Request.of(self.action, self.parameters)

    def report(self) -> Report:
        return Report.model_validate(self._shown())

    def summary(self) -> RunSummary:
        return RunSummary.model_validate(self._shown())

    def _shown(self) -> dict[str, Any]:
        return vars(self) | {"run_id": self.id, "dry_run": self.is_dry, "scope": self.request.scope}


_COLUMNS = [field.name for field in fields(Run)]


def _from_row(**row: Any) -> Run:
    """A later release may have added columns."""
    return Run(**{name: row[name] for name in _COLUMNS})


def new_id() -> str:
    return f"r{secrets.token_hex(6)}"


def select(ledger: Connection, query: str, values: Mapping[str, Any], *, prepare: bool | None = None) -> Cursor[Run]:
    """Run a statement that returns whole rows of `runs`."""
    return ledger.cursor(row_factory=kwargs_row(_from_row)).execute(query, values, prepare=prepare)


def get(ledger: Connection, run_id: str, *, lock: bool = False) -> Run:
    query = "SELECT * FROM runs WHERE id = %(id)s" + (" FOR NO KEY UPDATE" if lock else "")
    if run_id.isprintable() and (run := select(ledger, query, {"id": run_id.strip().lower()}).fetchone()):
        return run
    raise NotFound(f"There is no run {run_id[:40]!r}.")


def of_execution(ledger: Connection, arn: str) -> Run | None:
    return select(ledger, "SELECT * FROM runs WHERE execution_arn = %(arn)s", {"arn": arn}).fetchone()


def stop(
    ledger: Connection,
    run_id: str,
    status: Literal["held", "failed"],
    message: str,
    detail: str | None = None,
    remedy: Remedy | None = None,
) -> None:
    """Tell the run's steps to do no more. It ends with this status once they have returned."""
    values = {"id": run_id, "status": status, "message": message, "detail": detail}
    ledger.execute(SQL["stop"], values | {"remedy": remedy and Jsonb(asdict(remedy))})


def interruption(ledger: Connection, run_id: str) -> PermanentError | Hold | None:
    """Why the run's workers must do no more, if it was stopped or its flow paused."""
    flow, going, paused = one(ledger.execute(SQL["may_go_on"], {"id": run_id}))
    if not going:
        return PermanentError("The run was stopped.")
    return Hold(f"The {flow} flow was paused. After `campussync resume {flow}`, run it again.") if paused else None


def note_failure(ledger: Connection, run_id: str, error: BaseException) -> bool:
    """Record what a worker met, and say whether to try again. If not, the run is stopped."""
    message, detail = failures.summary(error), failures.detail(error)
    logger.warning(message, run=run_id)
    if failures.is_retryable(error):
        ledger.execute(SQL["note_outage"], {"id": run_id, "message": message, "detail": detail})
        return True
    remedy = error.remedy if isinstance(error, CampusSyncError) else None
    stop(ledger, run_id, "held" if isinstance(error, Hold) else "failed", message, detail, remedy)
    return False


def set_counts(ledger: Connection, run_id: str, counts: Counts) -> Counts:
    """Replace the named counts, and return them all."""
    return _change_counts(ledger, run_id, lambda before: before | counts)


def add_counts(ledger: Connection, run_id: str, counts: Counts) -> Counts:
    """Add to the named counts, and return them all.

    Call it in the transaction that records the work, so that a retry adds nothing twice.
    """
    return _change_counts(ledger, run_id, lambda before: _sum(before, counts))


def _change_counts(ledger: Connection, run_id: str, change: Callable[[Counts], Counts]) -> Counts:
    with ledger.transaction():
        [before] = one(ledger.execute("SELECT counts FROM runs WHERE id = %s FOR NO KEY UPDATE", [run_id]))
        after = change(before)
        ledger.execute("UPDATE runs SET counts = %s WHERE id = %s AND status = 'running'", [Json(after), run_id])
    return after


def _sum(left: Counts, right: Counts) -> Counts:
    return left | {
        name: _sum(left.get(name, {}), value) if isinstance(value, dict) else left.get(name, 0) + value
        for name, value in right.items()
    }


def set_progress(ledger: Connection, run_id: str, **progress: int | str) -> None:
    """Tell watchers how far the run is: `done` of `total`, or why it is `waiting`."""
    query = "UPDATE runs SET progress = progress || %s WHERE id = %s AND status = 'running'"
    ledger.execute(query, [Jsonb(progress), run_id])


def add_problems(ledger: Connection, run_id: str, problems: Iterable[RecordProblem]) -> None:
    with ledger.cursor().copy(f"COPY run_problems (run_id, {', '.join(RecordProblem._fields)}) FROM STDIN") as copy:
        for problem in problems:
            copy.write_row((run_id, *problem))


def is_paused(ledger: Connection, flow: str) -> bool:
    return ledger.execute("SELECT FROM flows WHERE name = %s AND paused", [flow]).rowcount > 0
