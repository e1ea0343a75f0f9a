"""One roster run at a time, and one worker of that run.

Runs of different feeds also wait for each other. They share a target, so each must see what the others have put there.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property

from campussync.core import runs
from campussync.core.database import Connection
from campussync.core.errors import RetryLater
from campussync.core.runs import Run, leases
from campussync.core.runs.leases import Lease
from campussync.core.runs.steps import Outcome, Step
from campussync.flows.roster import recovery
from campussync.flows.roster.models import FLOW
from campussync.flows.roster.settings import Feed, RosterSettings
from campussync.flows.roster.store import SQL, Plan


@dataclass
class Worker:
    """The one step that may work on the roster at present."""

    step: Step
    lease: Lease

    @property
    def ledger(self) -> Connection:
        return self.step.ledger

    @property
    def run(self) -> Run:
        return self.step.run

    @cached_property
    def settings(self) -> RosterSettings:
        return self.step.settings(RosterSettings)

    @cached_property
    def replay(self) -> recovery.Replay | None:
        return recovery.replay_of(self.ledger, self.run.id) if self.run.requested_by == recovery.ACTOR else None

    @property
    def is_mirror_only(self) -> bool:
        """Whether it replays what was sent to the LMS before."""
        return bool(self.replay and self.replay.was_sent)

    def feed(self, plan: Plan) -> Feed:
        return self.settings.feeds[self.settings.feed_name(plan.feed)]

    def writing(self) -> AbstractContextManager[None]:
        return fenced(self.ledger, self.lease)


@contextmanager
def fenced(database: Connection, lease: Lease) -> Iterator[None]:
    with database.transaction():
        # A worker that freezes here would otherwise keep its successor out for good.
        database.execute("SET LOCAL idle_in_transaction_session_timeout = '120s'")
        lease.check_fence(database)
        yield


def alone(ledger: Connection, holder: str) -> AbstractContextManager[Lease | None]:
    """No step of any run works meanwhile. It gives None if one is at work now."""
    return leases.for_worker(ledger, f"{FLOW} worker", holder)


def take(work: Callable[[Worker], Outcome], step: Step) -> Outcome:
    if not _is_next(step):
        raise RetryLater("for an earlier roster run to end")
    with alone(step.ledger, step.run.id) as lease:
        if lease is None:
            raise RetryLater("for an earlier worker to end", 2)
        step.check()
        recovery.give_way(step.ledger, step.run)
        lease.raise_fence(step.ledger)
        return work(Worker(step, lease))


def _is_next(step: Step) -> bool:
    ledger, run = step.ledger, step.run
    with ledger.transaction():
        runs.get(ledger, run.id, lock=True)  # A run that has just been closed would never give the lease back.
        step.check()
        if ledger.execute(SQL["earlier_run"], {"id": run.id, "started_at": run.started_at}).rowcount:
            return False
        return leases.for_run(ledger, FLOW, run.id) is not None
