"""What a run is asked for, and the queue's records as the flow sees them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from campussync.core.errors import CampusSyncError, PermanentError, TransientError
from campussync.core.models import Arguments

FLOW = "backfill"

RecordId = Annotated[int, Field(ge=1, lt=2**63)]
State = Literal["ready", "outsideYears", "ineligible", "applied", "skipped", "failed", "held", "unrecognised"]
Task = Literal["apply", "archive"]
Partition = list[tuple[int, list[str]]]
"""The ids and keys of related records, in queue order."""

NOTHING = dict.fromkeys(("applied", "skipped", "failed", "blocked", "held", "outsideYears"), 0)
STOPPED = ("failed", "held", "unrecognised")
"""A record in one of these states blocks the later records on its keys until someone decides about it."""
UNRECOGNISED = "Its cis_backfill_status is not one that campussync knows, so it may or may not be in CIS."
NOT_FOR_CIS = "It is not for CIS, which takes Standard subjects with backfill_cis = Y, and no SR or SD record."


class RunArguments(Arguments):
    id: RecordId | None = None
    """Process this record alone, whatever its year."""
    dry_run: bool = False


class Refused(CampusSyncError):
    """This record cannot be applied, and the fault is its own."""


class CutOff(CampusSyncError):
    """A call took longer than `call_timeout`, and its transaction was rolled back."""


class PartlyCommitted(PermanentError):
    """A procedure ended the transaction, so CIS may have some or all of the edit without its status."""


class Locked(TransientError):
    """Another transaction holds what this record needs."""


@dataclass
class Message:
    number: int
    task: Task
    partitions: list[Partition]


@dataclass(frozen=True)
class Years:
    first: int
    last: int
    proposal: int


class NewRecord(NamedTuple):
    subject_key: str
    subject_type: str
    process_type: str | None
    backfill_cis: str
    term: str
    previous_data: str | None
    new_data: str | None
    keys: list[str]


class Record(NamedTuple):
    id: int
    state: State
    subject_key: str | None
    process_type: str | None
    term: str | None
    previous_data: str | None
    new_data: str | None
    keys: list[str]


class Entry(NamedTuple):
    """As much of an unfinished record as its place in the order depends on."""

    id: int
    state: State
    subject_key: str | None
    keys: list[str]


class ErrorKey(NamedTuple):
    id: int
    key: str
    system: Literal["CIS", "MITSIS"]


class Precedence(NamedTuple):
    """Where a record stands on one of its keys."""

    key: str
    last_applied: int
    waits_for: int | None


class Link(NamedTuple):
    """A child's place in a cluster or, of the kind "fallback", one that deleting a proposal would restore."""

    kind: str
    master: str
    child: str


class Trouble(NamedTuple):
    """A record that has failed, is held, or has a status that we do not know."""

    id: int
    subject_key: str | None
    state: State
    message: str
    log_id: int | None
    mailed: bool
    run_id: str | None


class Note(NamedTuple):
    """A line of subject_backfill_log."""

    event: Literal["applied", "skipped", "failed", "held", "retried", "widened", "delayed"]
    message: str
    run_id: str | None = None
    actor: str | None = None


class ProcedureCall(NamedTuple):
    role: str
    values: dict[str, str | int | None]


class Snapshot(NamedTuple):
    """A record as it was read without a lock."""

    record: Record
    digest: str
    is_done_in_mitsis: bool


class Plan(NamedTuple):
    """What applies or fails a record. It holds while its row has this digest, and its keys these last records."""

    id: int
    digest: str
    last_applied: dict[str, int]
    note: Note
    calls: list[ProcedureCall]
    detail: str | None = None


class Refusal(NamedTuple):
    role: str
    """That of the procedure which raised it."""
    error: Refused


class Stop(NamedTuple):
    """Where a round trip of plans ended early."""

    committed: int
    """How many of the plans stand."""
    has_waited: bool
    """The next one was slow, or may have met a lock."""
    refusal: Refusal | None
    """Only if the next one is known to have been refused for a fault of its own."""


class Mark(NamedTuple):
    """A record's new status. It becomes the last applied record of `applied_keys`."""

    id: int
    state: State
    note: Note
    detail: str | None = None
    applied_keys: Collection[str] = ()
