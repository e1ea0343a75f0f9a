"""What an operator can ask of the backfill, besides starting a run."""

import gzip
import io
from contextlib import AbstractContextManager
from typing import IO, Literal, Self

from pydantic import Base64Bytes, Field, model_validator

from campussync.core.calls import Call, Decision
from campussync.core.errors import BadInput, NotFound
from campussync.core.models import Arguments
from campussync.flows.backfill import adapters, explaining, store, systems
from campussync.flows.backfill.adapters import Target, edit_file
from campussync.flows.backfill.domain import rules
from campussync.flows.backfill.domain.models import FLOW, STOPPED, Mark, Note, RecordId
from campussync.flows.backfill.domain.subjects import Key, typed_key
from campussync.flows.backfill.results import Cause, Enqueued, Installed, QueueRecord, SubjectHistory, SubjectInCis
from campussync.flows.backfill.settings import BackfillSettings


class EnqueueArguments(Arguments):
    text: str | None = None
    gzipped: Base64Bytes | None = None
    """The same JSON lines, for a file that would not fit in a request."""
    dry_run: bool = False

    @model_validator(mode="after")
    def _has_one_file(self) -> Self:
        if (self.text is None) == (self.gzipped is None):
            raise ValueError("give either text or gzipped")
        return self

    def open(self) -> IO[str]:
        if self.gzipped is None:
            return io.StringIO(self.text)
        return gzip.open(io.BytesIO(self.gzipped), "rt", encoding="utf-8-sig")


class RecordArguments(Arguments):
    id: RecordId


class RecordDecision(RecordArguments, Decision):
    seen: str | None = None
    """The `version` that `blocked`, `show` or `record` gave for it."""


class ShowArguments(Arguments):
    subject: Key
    limit: int = Field(default=50, ge=1, le=10_000)


class BlockedArguments(Arguments):
    chain: int = Field(default=100, ge=0, le=100_000)


def _settings(call: Call) -> BackfillSettings:
    return call.configuration.settings(FLOW, BackfillSettings)


def _connect(call: Call) -> AbstractContextManager[Target]:
    return systems.borrow_checked(call.ledger, _settings(call))


def enqueue(call: Call, request: EnqueueArguments) -> Enqueued:
    """Queue JSON lines of subject edits with their used keys: all of them or, if a line is wrong, none."""
    with _connect(call) as cis, request.open() as file:
        records = edit_file.read(file, rules.proposal_term(None, cis.years()), _settings(call).fields.values())
        if request.dry_run:
            systems.guard(call.ledger, cis).check()
            return Enqueued(enqueued=sum(1 for _ in records), ids=[], dry_run=True)
        with systems.guard(call.ledger, cis).writing():
            ids = cis.enqueue(records)
    if ids:
        call.audit(None, enqueued=len(ids), firstId=ids[0], lastId=ids[-1])
    return Enqueued(enqueued=len(ids), ids=ids)


def blocked(call: Call, request: BlockedArguments) -> list[Cause]:
    """Each root cause, with a count of the records behind it and the first `chain` of them."""
    with _connect(call) as cis:
        return explaining.root_causes(cis, request.chain)


def show(call: Call, request: ShowArguments) -> SubjectHistory:
    """What CIS has for a subject number, and what became of the latest records that use it."""
    with _connect(call) as cis:
        key = typed_key(request.subject)
        # A record whose number is malformed is found as it was typed.
        ids = cis.ids_on_key(key, request.limit) or cis.ids_on_key(request.subject.replace(" ", ""), request.limit)
        in_cis = SubjectInCis.model_validate(row) if (row := cis.subject(key)) else None
        records, differs = explaining.records(cis, ids), store.last_difference(call.ledger, key)
    return SubjectHistory(subject=key, cis=in_cis, difference=differs.how if differs else None, records=records)


def record(call: Call, request: RecordArguments) -> QueueRecord:
    """Where one queue record is, and why."""
    with _connect(call) as cis:
        return explaining.record(cis, request.id)


def retry(call: Call, request: RecordDecision) -> QueueRecord:
    """Make a failed or skipped record ready again. The next run applies it, and then those behind it."""
    return _decide(call, request, "retry")


def skip(call: Call, request: RecordDecision) -> QueueRecord:
    """Leave a record out of CIS. The next run applies those behind it."""
    return _decide(call, request, "skip")


def _decide(call: Call, request: RecordDecision, choice: Literal["retry", "skip"]) -> QueueRecord:
    with _connect(call) as cis, systems.guard(call.ledger, cis).writing():
        # CIS commits first, and its log has who and why even if the ledger then fails.
        with call.ledger.transaction(), cis.transaction():
            if request.seen is not None:
                cis.claim([request.id])
                is_current = request.seen in explaining.versions(cis, request.id)
                request.require_unchanged(True, is_current, f"Record {request.id}")
            (_retry if choice == "retry" else _skip)(cis, request, call.actor)
            call.audit(request.reason, id=request.id)
        return next(iter(explaining.records(cis, [request.id])), QueueRecord(id=request.id, state="gone"))


def _retry(cis: Target, request: RecordDecision, actor: str) -> None:
    found, had_error_keys = cis.claim([request.id]).get(request.id), cis.clear_error_keys(request.id)
    note = Note("retried", f"Retried by {actor}: {request.reason}", actor=actor)
    if found and found.state in (*STOPPED, "skipped"):
        for place in cis.precedence(dict.fromkeys(found.keys, found.id)).values():
            if place.last_applied > found.id:
                raise BadInput(
                    f"Record {found.id} cannot be applied over the newer record {place.last_applied} on {place.key}. "
                    "Skip it and, if the change is still wanted, queue it again."
                )
        cis.mark([Mark(found.id, "ready", note)])
    elif had_error_keys:
        cis.log(request.id, note)
    else:
        raise BadInput(f"Record {request.id} is {explaining.record(cis, request.id).state}: there is nothing to retry.")


def _skip(cis: Target, request: RecordDecision, actor: str) -> None:
    if (found := cis.claim([request.id]).get(request.id)) is None:
        raise NotFound(f"There is no record {request.id} in the queue.")
    if found.state in ("applied", "skipped"):
        raise BadInput(f"Record {found.id} is already {found.state}.")
    cis.clear_error_keys(found.id)
    cis.mark([Mark(found.id, "skipped", Note("skipped", f"Skipped by {actor}: {request.reason}", actor=actor))])


def install(call: Call, request: Decision) -> Installed:
    """Create the queue and CIS in an empty database or, beside an existing queue, only what keeps it in order."""
    with adapters.borrow(_settings(call)) as cis:
        result = Installed(database=cis.identity(), created_cis=cis.install())
    call.audit(request.reason, **result.model_dump())
    return result


def adopt(call: Call, request: Decision) -> dict[str, str]:
    """Go on with the configured database, after a move, a restore or a second stack."""
    # Each record's status commits with its effects in CIS, so there is nothing in the ledger to stop trusting.
    with adapters.borrow(_settings(call)) as cis:
        systems.require_installed(cis)
        guard = systems.guard(call.ledger, cis)
        call.audit(request.reason, systems=guard.systems)
        guard.adopt()
    return dict(guard.systems)


OPERATIONS = {
    "enqueue": enqueue,
    "blocked": blocked,
    "show": show,
    "record": record,
    "retry": retry,
    "skip": skip,
    "install": install,
    "adopt": adopt,
}
