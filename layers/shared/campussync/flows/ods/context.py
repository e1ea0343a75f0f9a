"""What every task works with: the two databases, and the guards around a write."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import psycopg

from campussync.core import database, failures, runs
from campussync.core.database import Connection, one
from campussync.core.database.dialects import Rejected
from campussync.core.errors import Hold, RetryLater
from campussync.core.runs import leases
from campussync.core.runs.leases import Lease
from campussync.core.runs.steps import Step
from campussync.flows.ods import adapters, registry, relations, sessions, source_types, store
from campussync.flows.ods.adapters import SourceReader
from campussync.flows.ods.capture.pairing import Mismatch, Pair
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import Copy, Shape
from campussync.flows.ods.settings import OdsSettings

SUBJECT = "changes"
"""Only the worker that owns this writes the tables that readers see."""

_SECONDS_FOR_ONE_PIECE = 540
"""No new chunk, batch or composite is begun with less time than this left."""
_SECONDS_IN_THE_QUEUE = 10
"""For each call of a step, so that a long wait fits in an execution's history."""


class Queued(RetryLater):
    """Other runs are ahead. This one must ask again soon, or its turn goes to those behind it."""


class TooSlow(Exception):
    """A piece of work was cancelled, as it would have outlasted the step."""


@dataclass
class Context:
    step: Step
    settings: OdsSettings
    reader: SourceReader
    target: Connection
    pair: Pair
    _after_commit: list[Callable[[], object]] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)

    @property
    def batch_rows(self) -> int:
        return min(self.settings.batch_rows, self.reader.most_log_rows)

    @cached_property
    def tables(self) -> list[str]:
        return self.settings.chosen(self.step.run.parameters.get("tables", []))

    def look_at(self, name: str) -> tuple[Shape, Copy | None]:
        """The table at the source and in the ODS. Raises Hold if it may not be touched."""
        shape, copy = self.reader.describe([name]).get(name), registry.copies(self.target, [name]).get(name)
        return self.require_usable(name, shape, copy), copy

    def require_usable(self, name: str, shape: Shape | None, copy: Copy | None) -> Shape:
        if why := rules.hold(shape, copy, self.settings.selection(name)):
            raise Hold(why)
        assert shape
        if not (copy and copy.is_marked and copy.relation == shape.relation):
            registry.require_ours(self.target, name, shape.relation, registered=bool(copy))
        return shape

    def compares(self, shape: Shape, copy: Copy | None) -> bool:
        """Whether its changes are found by comparing it, and not from a log."""
        is_captured = self.reader.is_captured(shape)
        return self.settings.capture == "compare" or bool(rules.comparison_reason(shape, copy, is_captured))

    @contextmanager
    def owning(self, subject: str) -> Iterator[Lease]:
        """Be the only writer of a table, or of the composites. Read the source only once inside."""
        asking, why = (self.step.ledger, f"ods/{subject}", self.step.run.id), f"another run's work on {subject}"
        is_table = subject in self.settings.tables  # Then the worker has other tables to get on with.
        patience = min(self.settings.lock_wait_seconds, _SECONDS_IN_THE_QUEUE)
        with leases.for_worker(*asking) if is_table else leases.in_turn(*asking, patience) as lease:
            if lease is None:
                raise (RetryLater if is_table else Queued)(f"waiting for {why}")
            with self.target.transaction():
                self.target.execute("SET LOCAL lock_timeout = '2s'")
                lease.raise_fence(self.target)
            yield lease

    @contextmanager
    def writing(self, lease: Lease | None, first: str = "") -> Iterator[None]:
        """A transaction in the ODS that commits only if this worker is still entitled to write."""
        self._after_commit.clear()
        self._counts.clear()
        with self.target.transaction():
            # Readers queue behind a request for an exclusive lock, so it must not be left standing.
            limits = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '500ms'"
            self.target.execute(f"{limits}; {relations.STANDARD}; {first}")
            if lease:
                lease.check_fence(self.target)
            self.pair.confirm()
            yield
        if self._counts:
            self.count(**self._counts)
        for action in self._after_commit:
            action()

    def after_commit(self, action: Callable[[], object]) -> None:
        """Inside `writing`: for a write to the ledger, which would not be rolled back with it."""
        self._after_commit.append(action)

    def count_on_commit(self, **counts: int) -> None:
        self._counts.update(counts)

    def lock_records(self, names: Sequence[str]) -> None:
        """Inside `writing`: keep these tables, their stages and their loads as they are. No reader waits for it."""
        self.target.execute(f"SET LOCAL lock_timeout = {int(1000 * min(self.settings.lock_wait_seconds + 0.5, 30))}")
        self.target.execute(registry.SQL["lock_records"], {"names": list(names)})
        self.target.execute("SET LOCAL lock_timeout = '500ms'")

    def may_wait(self, task: store.Task) -> bool:
        """Whether a task that raises RetryLater now will be tried again."""
        return store.seconds_waited(self.step.ledger, task) + 1 < self.settings.lock_wait_seconds

    @contextmanager
    def in_time(self) -> Iterator[None]:
        """Cancels the ODS's statement and raises TooSlow, at the step's deadline."""
        finished = threading.Event()

        def cancel() -> None:  # Again each second, as one that arrives between two statements is lost.
            while not finished.wait(max(1, self.step.deadline.seconds_left())):
                self.target.cancel_safe()

        alarm = threading.Thread(target=cancel)
        alarm.start()
        try:
            yield
        except psycopg.errors.QueryCanceled:
            if self.step.deadline.allows():
                raise
            raise TooSlow from None
        finally:
            finished.set()
            alarm.join()

    def pause(self) -> None:
        """Call it between pieces of work."""
        self.step.check()
        self.step.deadline.require(_SECONDS_FOR_ONE_PIECE)

    def is_running(self, run_id: str | None) -> bool:
        query = "SELECT FROM runs WHERE id = %s AND status = 'running' AND stopping_as IS NULL"
        return self.step.ledger.execute(query, [run_id]).rowcount > 0

    def now(self) -> datetime:
        moment: datetime = one(self.target.execute("SELECT clock_timestamp()"))[0]
        return moment

    def count(self, **counts: int) -> None:
        runs.add_counts(self.step.ledger, self.step.run.id, counts)

    def note(self, subject: str, text: str, kind: store.NoteKind = "note", detail: str | None = None) -> None:
        store.note(self.step.ledger, self.step.run, subject, text, kind, detail)

    def note_replacements(self) -> None:
        while self.reader.replaced:
            name, replaced = self.reader.replaced.popitem()
            if replaced.columns:
                what = f"NUL became U+2400, or bytes that are no text U+FFFD, in {', '.join(sorted(replaced.columns))}."
                self.note(name, what)
                runs.add_problems(
                    self.step.ledger,
                    self.step.run.id,
                    [runs.RecordProblem(name, what, f"Keys: {'; '.join(replaced.keys)}", masked_record=name)],
                )

    def waiting_for_lock(self, subject: str) -> RetryLater:
        return RetryLater(f"waiting for a lock on {subject}, held by {sessions.locking(self.target, subject)}")

    def give_up(self, subject: str, later: RetryLater) -> str:
        return self.set_aside(subject, Hold(f"Gave up {later}. The next run goes on from here."))

    def set_aside(self, subject: str, error: Exception) -> str:
        """Record an error that concerns one table or composite alone, and return the outcome. Raise any other."""
        if isinstance(error, Hold) and not isinstance(error, Mismatch):
            self.step.check()  # A pause is a Hold too, but of the whole run.
            self.note(subject, str(error), "held", error.detail)
            return "held"
        if not is_refusal(error):
            raise error
        self.note(subject, describe_refusal(error, self.step.run.id), "failed", failures.detail(error))
        return "failed"


def is_busy(error: Exception) -> bool:
    return isinstance(error, psycopg.errors.LockNotAvailable | psycopg.errors.DeadlockDetected)


def is_refusal(error: Exception) -> bool:
    """Whether the database has refused this very statement, and would again."""
    if not isinstance(error, psycopg.Error) or is_busy(error):
        return isinstance(error, Rejected)
    return not failures.is_retryable(error) or (error.sqlstate or "").startswith(("54", "55", "57014"))


def describe_refusal(error: Exception, run_id: str) -> str:
    """Errors of syntax, rights and dependence speak only of names. Others may quote a row."""
    if not isinstance(error, psycopg.Error):
        return f"{error} `campussync runs show {run_id}` has its words."
    if isinstance(error, psycopg.errors.QueryCanceled):
        return "A statement was cancelled: by someone, or for taking 14 minutes. See the limits in the ODS's docs."
    if (error.diag.constraint_name or "").startswith(source_types.FOLDING):
        return (
            "A citext column has a letter that the ODS's database folds otherwise than the source's, so it would "
            "compare differently. Create the ODS's database with the source's locale, or exclude the column."
        )
    if (error.sqlstate or "").startswith(("42", "2B", "3F")):
        return f"The database refused: {error.diag.message_primary}."
    return f"The database refused ({type(error).__name__}). `campussync runs show {run_id}` has its words."


@contextmanager
def begin(step: Step) -> Iterator[Context]:
    settings = step.settings(OdsSettings)
    with (
        relations.naming_missing_rights(),
        database.borrow(settings.target, "the ODS") as target,
        adapters.borrow(settings, target) as reader,
    ):
        yield Context(
            step,
            reader.resolve(settings),
            reader,
            target,
            Pair(reader, target, step.ledger, settings.capture == "triggers"),
        )
