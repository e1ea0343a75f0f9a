"""Delivers one page of transfers and reports each to the Exchange, with max_in_flight calls under way.

One commit records what the last calls came to, and claims the next transfers as "sending". It runs beside the
calls, and claims ahead for the slots that are busy with status updates, so that no slot waits for the ledger.
Claimed transfers without a recorded outcome never number more than the slots: that is all a crash leaves in doubt.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from campussync.core.errors import PermanentError
from campussync.core.runs.leases import WORKER_SECONDS
from campussync.flows.transcripts.adapters.services import Services
from campussync.flows.transcripts.delivery_log import DeliveryLog
from campussync.flows.transcripts.domain.models import ETRANSCRIPT, EXCHANGE, CallResult, Job
from campussync.flows.transcripts.domain.queues import Queues, queue_name

_HEARTBEAT = 0.25
_SLOW_CALL = 1.0


class DeliveryPool:
    def __init__(
        self,
        services: Services,
        log: DeliveryLog,
        queues: Queues,
        may_go_on: Callable[[], bool],
        next_page: Callable[[], list[Job]],
    ) -> None:
        self._services = services
        self._log = log
        self._queues = queues
        self._may_go_on = may_go_on
        self._next_page = next_page
        self._slots = services.settings.max_in_flight
        self._calls: dict[asyncio.Task[None], float] = {}
        """Each busy slot, and when its present call began."""
        self._claimed: deque[tuple[Job, float]] = deque()
        self._posting = 0
        self._needs_claims = asyncio.Event()
        self._heartbeat: asyncio.Task[None] | None = None
        self._is_stopping = False
        self._failure: BaseException | None = None
        self.accepting: set[str] = set()
        self.troubles: dict[str, str] = {}
        """The services that accepted a call, and the latest sign from each that it is down."""

    async def run(self) -> bool:
        """Work until the queues are empty, and say whether they are. Calls under way always get to finish."""
        try:
            emptied = await self._work()
        except Exception as error:
            self._failure, emptied = self._failure or error, False
        self._is_stopping = True
        await asyncio.gather(*self._calls, *filter(None, [self._heartbeat]))
        for job, _ in self._claimed:
            self._log.note_not_sent(job)
        self._queues.abandon()
        try:
            await self._log.commit()
            self._log.conclude(self._queues.concluded)
        except Exception:
            self._log.rescue()
            raise
        if self._failure:
            raise self._failure
        return emptied

    async def _work(self) -> bool:
        next_heartbeat = 0.0
        self._is_stopping = not self._may_go_on()
        while self._calls or self._claimed or self._queues.backlogged():
            concluded = None
            if time.monotonic() >= next_heartbeat:
                if self._heartbeat:
                    await self._heartbeat
                concluded, next_heartbeat = list(self._queues.concluded), time.monotonic() + _HEARTBEAT
            if self._failure or self._is_stopping:
                return False
            self._needs_claims.clear()
            await self._claim()
            if concluded is not None:  # That commit had their outcomes.
                self._heartbeat = asyncio.create_task(self._beat(concluded))
            while len(self._calls) < self._slots and (job := self._next_job()):
                self._calls[asyncio.create_task(self._serve(job))] = time.time()
            if not self._borrow_work() and (self._calls or self._queues.backlogged()):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT):
                        await self._needs_claims.wait()
        return True

    async def _beat(self, concluded: list[Job]) -> None:
        """Beside the calls and the claims: bring the run's own record up to date, and ask whether to go on."""

        def record() -> bool:
            self._log.publish_claims()
            self._log.conclude(concluded)
            del self._queues.concluded[: len(concluded)]
            return self._may_go_on()

        try:
            if not await asyncio.to_thread(record):
                self._is_stopping = True
        except Exception as error:
            self._failure = self._failure or error
        self._needs_claims.set()

    async def _claim(self) -> None:
        jobs: list[Job] = []
        room = self._slots - self._posting - len(self._claimed)
        while len(jobs) < room and (job := self._queues.take(time.time(), "deliveries")):
            jobs.append(job)
        asked_at = time.time()
        granted = await self._log.claim(jobs)
        for job in jobs:
            if job.id in granted:
                self._claimed.append((job, asked_at))
            else:
                self._queues.put_off(job, 1)

    def _next_job(self) -> Job | None:
        """A status update if one waits, or else a claimed delivery that may still be made."""
        now = time.time()
        if self._is_stopping or self._failure:
            return None
        if report := self._queues.take(now, "reports"):
            return report
        while self._claimed:
            job, claimed_at = self._claimed.popleft()
            # A worker that froze after its claim may have been taken over, and the transfer resolved, since.
            if now - claimed_at <= WORKER_SECONDS and self._queues.is_flowing(job, now):
                self._posting += 1
                self._claim_if_short()
                return job
            self._queues.give_back(job, now)
            self._log.note_not_sent(job, job.cause or "It is waiting for its turn.")
        return None

    def _borrow_work(self) -> bool:
        """While a slow college holds this page open, go on with the other colleges' jobs from later pages."""
        if self._heartbeat and not self._heartbeat.done():  # It has the connection.
            return False
        if not (0 < len(self._calls) < self._slots and time.time() - min(self._calls.values()) > _SLOW_CALL):
            return False
        if not (self._queues.has_idle_college() and (jobs := self._next_page())):
            return False
        backlogged = self._queues.backlogged()
        self._queues.add([job for job in jobs if queue_name(job) not in backlogged], time.time())
        return True

    async def _serve(self, job: Job | None) -> None:
        slot = asyncio.current_task()
        assert slot
        try:
            while job:
                self._calls[slot] = time.time()
                if job.outcome:
                    await self._report(job)
                    job = self._next_job()
                else:
                    await self._deliver(job)
                    job = self._queues.take(time.time(), "reports") or self._next_job()
        except Exception as error:
            self._failure = self._failure or error
        finally:
            del self._calls[slot]
            self._needs_claims.set()

    async def _deliver(self, job: Job) -> None:
        try:
            result = await self._services.deliver(job)
        except PermanentError:
            self._log.note_not_sent(job)
            raise
        self._finish(ETRANSCRIPT, job, result)
        self._posting -= 1
        self._claim_if_short()

    def _claim_if_short(self) -> None:
        if len(self._claimed) <= self._slots // 4 and self._posting + len(self._claimed) <= self._slots * 7 // 8:
            self._needs_claims.set()

    async def _report(self, job: Job) -> None:
        try:
            result = await self._services.report(job)
        except PermanentError:
            self._queues.put_off(job, 0)
            raise
        self._finish(EXCHANGE, job, result)

    def _finish(self, service: str, job: Job, result: CallResult) -> None:
        self._queues.finish(job, result, time.time())
        self._log.note(job)
        if result.kind == "accepted":
            self.accepting.add(service)
        elif result.strikes:
            self.troubles[service] = result.cause or ""
