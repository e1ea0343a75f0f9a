"""Commits "sending" before each POST, and its outcome after, in groups."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

import psycopg

from campussync.core import runs
from campussync.core.database import Connection, ledger
from campussync.core.errors import TransientError
from campussync.core.runs.leases import Lease
from campussync.core.runs.steps import Step
from campussync.flows.transcripts.domain.models import Job, State
from campussync.flows.transcripts.recovery import Batch, Claims, Sent
from campussync.flows.transcripts.settings import TranscriptsSettings
from campussync.flows.transcripts.store import SQL, Items, as_json, transaction

PATIENCE = 30
"""Seconds to spend on getting the last outcomes into a ledger that is restarting."""


class DeliveryLog:
    def __init__(
        self, step: Step, commits: Connection, lease: Lease, college: str, settings: TranscriptsSettings
    ) -> None:
        """`commits` is a second connection to the ledger, so that no claim waits for the run's own bookkeeping."""
        self._step = step
        self._commits = commits
        self._lease = lease
        self._items = Items(step.ledger, step.run.id)
        self._changes: dict[str, dict[str, Any]] = {}
        self._counted: set[int] = set()
        self._settings = settings
        self._batch = Batch(
            college=college,
            token=lease.token,
            run_id=step.run.id,
            requested_by=step.run.requested_by,
            legal_basis=settings.legal_basis,
            began_at=datetime.now(UTC),
        )
        self._may_have_gone: dict[str, bool] = {}
        """Whether each is also delivered and reported."""
        self._latest_claims: set[str] = set()
        self._published_claims = self._latest_claims
        self._constants: dict[str, Any] = {
            "college": college,
            "run_id": step.run.id,
            "requested_by": step.run.requested_by,
            "legal_basis": settings.legal_basis,
            "resend": settings.etranscript_deduplicates,
            "lease": lease.name,
            "token": lease.token,
        }

    def load(self, first: int, last: int) -> list[Job]:
        self._items.triage(self._constants["college"], first, last, resend_unknown=self._constants["resend"])
        jobs = self._items.jobs_due(first, last)
        self._counted.update(job.position for job in jobs if job.outcome)
        if new := [Sent(job.id, job.cccid, job.home_college, job.transfer_date) for job in jobs if not job.outcome]:
            if not self._batch.transfers:
                self._batch.open(self._step.ledger, self._settings)
            self._batch.publish([*self._batch.transfers, *new])
        return jobs

    def publish_claims(self) -> None:
        """Should this worker be killed, they show a ledger that was put back to before them."""
        if (latest := self._latest_claims) != self._published_claims:
            Claims(token=self._lease.token, ids=sorted(latest)).publish(self._batch.college)
            self._published_claims = latest

    def publish_outcomes(self) -> None:
        """Narrow the batch in the bucket to what was sent. It needs no ledger, which may be the thing that failed."""
        if offered := self._batch.transfers:
            gone = self._may_have_gone
            sent = (each._replace(reported=gone[each.id]) for each in offered if each.id in gone)
            self._batch.publish(sent, is_narrowed=True)

    def close(self) -> None:
        self._batch.close(self._step.ledger)

    def note(self, job: Job, state: State | None = None) -> None:
        """Put the job's transfer, as it now stands, in the next commit."""
        if (state or job.state) == "failed":
            self._may_have_gone.pop(job.id, None)
        else:
            self._may_have_gone[job.id] = job.reported
        self._changes[job.id] = {
            "id": job.id,
            "cccid": job.cccid,
            "home": job.home_college,
            "day": job.transfer_date,
            "state": state or job.state,
            "cause": job.cause,
            "answer": job.answer,
            "reported": job.reported,
            "attempt": job.attempt,
        }

    def note_not_sent(self, job: Job, cause: str = "The run stopped before it was sent.") -> None:
        """Take back a claim whose POST was never made, or provably had no effect."""
        if job.state != "unknown":
            job.state = "failed"
        self.note(job)
        if job.state == "failed":
            self._changes[job.id]["cause"] = cause

    async def claim(self, jobs: list[Job]) -> set[str]:
        """Commit what is noted together with these claims, and return the ids that may now be sent."""
        for job in jobs:
            job.attempt = self._lease.token
            self.note(job, "sending")
        try:
            granted = await self.commit()
        except psycopg.Error:
            for job in jobs:
                self.note_not_sent(job)
            raise
        for job in jobs:
            if job.id not in granted and job.state != "unknown":
                del self._may_have_gone[job.id]
        self._latest_claims = granted or self._latest_claims
        return granted

    def conclude(self, jobs: list[Job]) -> None:
        """Record where the run stands with jobs whose outcomes are committed. Raises LeaseLost after a takeover."""
        with transaction(self._step.ledger):
            self._lease.check_fence(self._step.ledger)
            if runs.get(self._step.ledger, self._step.run.id, lock=True).status == "running" and jobs:
                decided = Counter[str](j.outcome for j in jobs if j.outcome and j.position not in self._counted)
                self._items.conclude(jobs, decided)

    def rescue(self) -> None:
        """After a failure, commit the outcomes in hand on a new connection, so that they are not left in doubt."""
        deadline = time.monotonic() + PATIENCE
        while self._changes and time.monotonic() < deadline:
            try:
                with ledger.borrow() as connection:
                    self._write(connection, self._changes)
                self._changes.clear()
            except (psycopg.OperationalError, TransientError):
                time.sleep(0.5)

    async def commit(self) -> set[str]:
        """In a thread, so that the calls go on meanwhile. What they note goes in the next commit."""
        changes, self._changes = self._changes, {}
        try:
            return await asyncio.to_thread(self._write, self._commits, changes) if changes else set()
        except Exception:
            self._changes = changes | self._changes
            raise

    def _write(self, connection: Connection, changes: dict[str, dict[str, Any]]) -> set[str]:
        rows = connection.execute(SQL["commit_group"], {**self._constants, "rows": as_json(changes.values())})
        return {transfer_id for (transfer_id,) in rows.fetchall() if transfer_id}
