"""Fenced leases: one holder at a time, even when an old holder is still running.

The ledger hands out a lease with a rising token. That alone cannot stop a frozen worker from waking and
committing, so a new holder raises a fence in each database that it will write, and every write transaction
checks that fence.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

import psycopg

from campussync.core.database import Connection, load_queries, one
from campussync.core.database import ledger as ledger_database
from campussync.core.errors import TransientError

SQL = load_queries(__file__, "leases")

WORKER_SECONDS = 10.0
_SECONDS_BETWEEN_ASKS = 0.2
_UNTIL_THE_RUN_ENDS = 366 * 86400.0  # Longer than any execution can last.


class LeaseLost(TransientError):
    """Another worker has taken over. This one must write nothing more."""


@dataclass(frozen=True)
class Lease:
    name: str
    token: int

    def raise_fence(self, database: Connection) -> None:
        """Shut earlier holders out of this database. Call it before reading what you will write there.

        It waits for a write of theirs that is under way.
        """
        database.execute(SQL["raise_fence"], asdict(self))

    def check_fence(self, database: Connection) -> None:
        """Call it inside each write transaction. No later holder gets in until that transaction ends."""
        if not database.execute(SQL["check_fence"], asdict(self)).rowcount:
            raise LeaseLost(f"Another worker took over {self.name}.")


def create_fences(database: Connection) -> None:
    """Prepare a target database for `Lease.raise_fence`."""
    database.execute(SQL["create_fences"])


def for_run(ledger: Connection, name: str, run_id: str) -> Lease | None:
    """Hold `name` until the run is closed. Each step of the run gets the same lease; other runs get None."""
    return _acquire(ledger, name, run_id, _UNTIL_THE_RUN_ENDS)


@contextmanager
def in_turn(ledger: Connection, name: str, run_id: str, patience: float) -> Iterator[Lease | None]:
    """Like `for_worker`, but runs get the lease in the order in which they first asked.

    Yields None after `patience` seconds. The run is then waited for, if it asks again within WORKER_SECONDS.
    """
    place, end = {"name": name, "run_id": run_id, "seconds": WORKER_SECONDS}, time.monotonic() + patience
    while True:
        if one(ledger.execute(SQL["queue"], place))[0]:
            with for_worker(ledger, name, run_id) as lease:
                if lease:
                    ledger.execute(SQL["leave_queue"], place)
                    yield lease
                    return
        if time.monotonic() >= end:
            yield None
            return
        time.sleep(_SECONDS_BETWEEN_ASKS)


@contextmanager
def for_worker(ledger: Connection, name: str, run_id: str, seconds: float = WORKER_SECONDS) -> Iterator[Lease | None]:
    """Hold `name` for the block, or yield None if another worker has it.

    A thread renews the lease, so it is free within `seconds` of this worker's death.
    """
    lease = _acquire(ledger, name, f"{run_id}/{secrets.token_hex(4)}", seconds)
    if lease is None:
        yield None
        return
    finished = threading.Event()
    renewer = threading.Thread(target=_renew, args=(lease, seconds, finished), daemon=True)
    renewer.start()
    try:
        yield lease
    finally:
        finished.set()
        renewer.join()
        try:
            ledger.execute(SQL["extend"], asdict(lease) | {"seconds": 0.0})
        except psycopg.Error:  # Or the retry would wait for a lease that nobody is using.
            _extend(lease, 0.0)


def has_worker(ledger: Connection, run_id: str) -> bool:
    """Whether a worker of this run holds a lease."""
    return ledger.execute(SQL["has_worker"], {"run_id": run_id}).rowcount > 0


def _acquire(ledger: Connection, name: str, holder: str, seconds: float) -> Lease | None:
    row = ledger.execute(SQL["acquire"], {"name": name, "holder": holder, "seconds": seconds}).fetchone()
    return Lease(name, row[0]) if row else None


def _renew(lease: Lease, seconds: float, finished: threading.Event) -> None:
    while not finished.wait(seconds / 4):
        _extend(lease, seconds)


def _extend(lease: Lease, seconds: float) -> None:
    """On another connection than the worker's. Without a ledger, the lease simply expires."""
    with suppress(psycopg.Error, TransientError), ledger_database.borrow() as ledger:
        ledger.execute(SQL["extend"], asdict(lease) | {"seconds": seconds})
