"""Chooses which job goes next, and what becomes of one that fails. There is no I/O here.

Each home college has a queue, and status updates have one more. The least busy queue goes first, so a slow
college holds only its share of the calls. A queue that keeps failing, or is told to wait long, trips its
circuit breaker for the rest of the round, and its jobs are left for a later one.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal, NamedTuple

from campussync.core.http import retries
from campussync.flows.transcripts.domain.models import CallResult, Job

REPORTS = "reports"
STRIKES_TO_TRIP = 10


class OpenCircuit(NamedTuple):
    cause: str
    until: float
    is_down: bool
    """Nothing got through, so waiting costs each of the queue's jobs an attempt."""


@dataclass(slots=True)
class Queue:
    limit: int
    """Calls allowed at once. It grows with each success, so a college that hangs leaves few in doubt."""
    jobs: deque[Job] = field(default_factory=deque)
    active: int = 0
    strikes: int = 0
    successes: int = 0
    successes_at_last_pause: int = 0
    paused_until: float = 0


def queue_name(job: Job) -> str:
    return REPORTS if job.outcome else job.home_college


class Queues:
    def __init__(
        self, slots: int, max_attempts: int, deduplicates: bool, open_circuits: Mapping[str, OpenCircuit]
    ) -> None:
        self.open_circuits = dict(open_circuits)
        self.concluded: list[Job] = []
        """Jobs that this round is done with. The caller records and clears them."""
        self._slots = slots
        self._max_attempts = max_attempts
        self._deduplicates = deduplicates
        self._queues = {REPORTS: Queue(slots)}

    def add(self, jobs: list[Job], now: float) -> None:
        names = {queue_name(job) for job in jobs}
        for name in names - self._queues.keys():
            self._queues[name] = Queue(max(1, self._slots // len(names)))
        for job in jobs:
            if job.outcome == "failed" and not job.answer:  # Another run has tried it since, and had no answer.
                self.concluded.append(job)
            else:
                self._enqueue(job, now)

    def backlogged(self) -> set[str]:
        return {name for name, queue in self._queues.items() if queue.jobs}

    def has_idle_college(self) -> bool:
        return any(not queue.jobs for name, queue in self._queues.items() if name not in (REPORTS, *self.open_circuits))

    def take(self, now: float, kind: Literal["reports", "deliveries"] | None = None) -> Job | None:
        chosen = self._queues[REPORTS]
        if kind == "deliveries" or not _is_ready(chosen, now):
            others = () if kind == "reports" else self._queues.values()
            ready = [queue for queue in others if queue is not chosen and _is_ready(queue, now)]
            if not ready:
                return None
            chosen = min(ready, key=attrgetter("active"))
        chosen.active += 1
        return chosen.jobs.popleft()

    def is_flowing(self, job: Job, now: float) -> bool:
        """False if its college has been paused, or its breaker has tripped, since the job was taken."""
        return job.home_college not in self.open_circuits and self._queues[job.home_college].paused_until <= now

    def give_back(self, job: Job, now: float) -> None:
        """Queue again a job that was taken but not attempted."""
        self._queues[queue_name(job)].active -= 1
        self._enqueue(job, now)

    def put_off(self, job: Job, seconds: float) -> None:
        """Leave a job that was taken but not attempted for a later round."""
        self._queues[queue_name(job)].active -= 1
        job.retry_in = seconds
        self.concluded.append(job)

    def abandon(self) -> None:
        """Stop here. Waiting deliveries stay due in the ledger as they are; waiting reports are noted."""
        for job in self._queues[REPORTS].jobs:
            job.retry_in = 0
            self.concluded.append(job)
        for queue in self._queues.values():
            queue.jobs.clear()

    def finish(self, job: Job, result: CallResult, now: float) -> None:
        """Apply the result of a job's call to the job and to its queue."""
        name = queue_name(job)
        queue = self._queues[name]
        queue.active -= 1
        try_again = self._apply_to_report(job, result) if job.outcome else self._apply_to_delivery(job, result)
        if try_again and result.retry_after:
            queue.jobs.append(job)
            self._pause(name, result, now)
        elif try_again:
            self._retry_later(job, 0, costs_attempt=True)
        elif name != REPORTS and job.answer:
            job.tries = 0
            self._enqueue(job, now)
        else:
            self.concluded.append(job)
        self._keep_score(name, result, now)

    def _apply_to_delivery(self, job: Job, result: CallResult) -> bool:
        was_in_doubt = job.state == "unknown"
        job.cause, job.answer = result.cause, result.answer
        if result.kind == "accepted":
            job.state = job.outcome = "delivered"
        elif result.kind == "in doubt":
            job.state = "unknown"
            job.outcome = None if self._deduplicates else "unknown"
        elif was_in_doubt:  # That this call had no effect says nothing of the earlier one.
            job.answer = None
            job.outcome = "unknown" if result.kind == "rejected" else None
        else:
            job.state = "failed"
            job.outcome = "failed" if result.kind == "rejected" else None
        return job.outcome is None

    def _apply_to_report(self, job: Job, result: CallResult) -> bool:
        job.reported = result.kind == "accepted"
        if job.state == "delivered":
            job.cause = result.cause
        return result.kind in ("turned away", "in doubt")

    def _keep_score(self, name: str, result: CallResult, now: float) -> None:
        queue = self._queues[name]
        if not result.strikes:
            queue.strikes = 0
            queue.successes += 1
            queue.limit += 1
        elif not result.retry_after:
            queue.strikes += result.strikes
            if queue.strikes >= STRIKES_TO_TRIP:
                self._trip(name, result, now)

    def _pause(self, name: str, result: CallResult, now: float) -> None:
        queue, seconds = self._queues[name], result.retry_after or 0
        # Calls that were already under way when the pause began say nothing new.
        is_stuck = now >= queue.paused_until and queue.successes == queue.successes_at_last_pause
        queue.paused_until = max(queue.paused_until, now + seconds)
        queue.successes_at_last_pause = queue.successes
        if is_stuck or seconds > retries.SHORT_WAIT or name in self.open_circuits:
            self._trip(name, result, now)

    def _trip(self, name: str, result: CallResult, now: float) -> None:
        queue = self._queues[name]
        self.open_circuits[name] = OpenCircuit(result.cause or "", max(now, queue.paused_until), queue.successes == 0)
        waiting = list(queue.jobs)
        queue.jobs.clear()
        for job in waiting:
            self._enqueue(job, now)

    def _enqueue(self, job: Job, now: float) -> None:
        name = queue_name(job)
        if circuit := self.open_circuits.get(name):
            if job.outcome is None:
                job.cause = job.cause or f"Not sent, as deliveries to college {name} were failing. {circuit.cause}"
            elif job.state == "delivered":
                job.cause = circuit.cause
            self._retry_later(job, circuit.until - now, costs_attempt=circuit.is_down)
        else:
            self._queues[name].jobs.append(job)

    def _retry_later(self, job: Job, at_least: float, *, costs_attempt: bool) -> None:
        job.tries += costs_attempt
        if job.tries < self._max_attempts:
            job.retry_in = max(at_least, retries.backoff(max(1, job.tries)))
        elif job.outcome is None:
            job.outcome = "unknown" if job.state == "unknown" else "failed"
        self.concluded.append(job)


def _is_ready(queue: Queue, now: float) -> bool:
    return bool(queue.jobs) and queue.active < queue.limit and queue.paused_until <= now
