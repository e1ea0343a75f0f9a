"""What the backfill's operations give back."""

from datetime import datetime

from pydantic import Field, computed_field

from campussync.core.models import Result
from campussync.core.remedies import Remedy


class _Explained(Result):
    id: int
    subject: str | None = None
    state: str
    why: str = ""
    remedy: Remedy | None = None
    version: str = ""
    """Pass it to `retry` or `skip` as `seen`, to have the decision refused if the record has changed since."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def command(self) -> str:
        return self.remedy.command() if self.remedy else ""


class QueueRecord(_Explained):
    process_type: str | None = None
    term: str | None = None
    queued_at: datetime | None = None
    keys: list[str] = Field(default_factory=list)
    detail: str | None = None
    mitsis_status: int | None = None
    actor: str | None = None
    run_id: str | None = None
    changed_at: datetime | None = None
    blocked_by: int | None = None


class BlockedRecord(Result):
    id: int
    subject: str | None
    behind: int
    on: str


class Cause(_Explained):
    blocked: int = 0
    chain: list[BlockedRecord] = Field(default_factory=list)


class SubjectInCis(Result):
    subject_key: str
    title: str | None
    state: str
    active: bool | None
    version: int | None
    effective_term: str | None
    cross_lists: str | None
    equivalents: str | None
    meets_with: str | None


class SubjectHistory(Result):
    subject: str
    cis: SubjectInCis | None
    """As CIS's warehouse table has it."""
    difference: str | None = None
    """What the latest verify found wrong with it."""
    records: list[QueueRecord]


class Enqueued(Result):
    enqueued: int
    ids: list[int]
    dry_run: bool = False


class Installed(Result):
    database: str
    created_cis: bool
