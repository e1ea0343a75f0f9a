"""Tries to publish a moment until one commits, leaving out each table that cannot come to it."""

from collections.abc import Mapping
from dataclasses import dataclass

from psycopg import errors

from campussync.core.errors import Hold, RetryLater
from campussync.core.runs.leases import Lease
from campussync.flows.ods import checks, registry, standing, store
from campussync.flows.ods.capture import advice
from campussync.flows.ods.context import SUBJECT, Context, TooSlow, is_busy
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import Moment, Outdated
from campussync.flows.ods.loading import replacing
from campussync.flows.ods.publishing import losses, moments, staging, survey
from campussync.flows.ods.publishing.moments import Publication, TableError, blaming
from campussync.flows.ods.publishing.survey import Survey, Table
from campussync.flows.ods.store import Task

_MOST_SWAPS = 200
"""In one transaction. Each takes some twenty locks, for which PostgreSQL has limited room."""
_TIMES_TO_SHORTEN = 3
"""After that the source writes faster than a batch at a time, and its logs are taken as they are."""
UNSETTLED = "It changed at the source while this run worked on it. Run this again."


def publish(context: Context, task: Task, left_out: Mapping[str, str] | None = None) -> None:
    """Raises Outdated if tables must be loaded first. The task's place then names them."""
    with context.owning(SUBJECT) as lease:
        publisher = _Publisher(context, lease, task, dict(left_out or {}))
        while True:
            try:
                if publisher.attempt():
                    return
            except TableError as failure:
                publisher.leave_out(failure)
            context.pause()


class _NotNow(Exception):
    """Rolls a moment back, as something else must be done first."""


@dataclass
class _Publisher:
    context: Context
    lease: Lease
    task: Task
    left_out: dict[str, str]

    def attempt(self) -> bool:
        """Whether all is done. If not, it has made progress."""
        context, long_logs = self.context, list[Table]()
        try:
            with context.in_time(), context.writing(self.lease):
                context.lock_records(context.settings.tables)
                publication = Publication(context, Moment(context.now()))
                with context.reader.snapshot():
                    context.pair.require_consumer()
                    found = survey.take(context, self.left_out)
                    if not self._may_publish(found):
                        return True
                    counts = publication.count_logs(found)
                    if long_logs := self._long_logs(found, counts):
                        raise _NotNow
                    swaps = self._swaps(found)
                    publication.take_changes(found, counts)
                publication.complete(found, swaps)
        except _NotNow:
            for table in long_logs:
                with blaming(table.shape.name):
                    staging.shorten_log(context, self.lease, table.shape)
            return False
        except TooSlow:
            raise Hold("Publishing took longer than a step may. Look for what slows the ODS.") from None
        advice.give(context, list(found.tables.values()))  # It may mend what the purge needs.
        if publication.purge or swaps:
            context.pair.acknowledge(publication.purge)
        advice.keep_up(context, [table.shape for table in found.tables.values()], may_rewrite=True)
        self._report(publication.moment)
        self._note_compared(found, publication.moment)
        return len(swaps) == len(found.ready)

    def _may_publish(self, found: Survey) -> bool:
        context = self.context
        for name, hold in found.held.items():
            context.set_aside(name, hold)
        if found.to_load and not self.task.place.get("last"):
            self.task.place["load"] = found.to_load
            raise Outdated("tables must be loaded first")
        for name in found.to_load:
            context.note(name, UNSETTLED, "failed")
        for name, run in found.awaited.items():
            later = RetryLater(f"waiting for run {run} to copy {name}")
            if context.step.run.action == "poll" and not found.ready:
                context.note(name, f"Run {run} is reloading it, and will publish its changes with all the others.")
                return False
            if context.step.run.action == "refresh" and not found.ready:
                raise later  # However long that takes, the other tables do not go on without it.
            self._wait(name, later)
        return True

    def _long_logs(self, found: Survey, counts: dict[str, int]) -> list[Table]:
        if (shortened := self.task.place.get("shortened", 0)) == _TIMES_TO_SHORTEN:
            return []
        batch = self.context.batch_rows
        most = batch if sum(counts.values()) <= 2 * batch else batch // len(counts)
        long_logs = [
            found.tables[name] for name, rows in counts.items() if rows > most and not found.tables[name].is_compared
        ]
        self.task.place["shortened"] = shortened + bool(long_logs)
        return long_logs

    def _swaps(self, found: Survey) -> list[Table]:
        """The loads that can be swapped in now.

        A transaction that began earlier sees a new table as it was at that time. So where it can be done, one
        moment first brings the loads level with their tables, and the swap waits for anyone who began before that.
        """
        place, ready = self.task.place, found.ready[:_MOST_SWAPS]
        if not any(table.copy.fingerprint for table in ready):
            return ready
        if all(table.follows for table in ready) and not place.get("level"):
            return []
        if "readers" not in place:
            place["readers"] = replacing.open_snapshots(self.context.target)
        try:
            replacing.wait_for_readers(self.context.target, place["readers"])
        except RetryLater as later:
            for table in ready:
                if table.copy.fingerprint:
                    self._wait(table.shape.name, later)
            raise _NotNow from None
        return ready

    def _wait(self, name: str, later: RetryLater) -> None:
        """Raise it or, once the run has waited long enough, hold the table."""
        if self.context.may_wait(self.task):
            raise later
        self.context.give_up(name, later)

    def leave_out(self, failure: TableError) -> None:
        context, name, error = self.context, failure.name, failure.error
        if (
            isinstance(error, errors.QueryCanceled)
            and failure.stage == "changes"
            and not context.step.deadline.allows()
        ):
            error = Outdated(rules.TOO_SLOW)
        if isinstance(error, Outdated):
            with context.writing(self.lease):
                registry.want_reload(context.target, name, str(error))
            return
        if is_busy(error):
            self._wait(name, context.waiting_for_lock(name))
        else:
            context.set_aside(name, error)
        if failure.stage != "swap":  # Otherwise the old table may still be able to go on.
            self.left_out[name] = store.set_aside(context.step.ledger, context.step.run.id)[name]

    def _note_compared(self, found: Survey, moment: Moment) -> None:
        step = self.context.step
        for name, table in found.tables.items():
            if table.is_compared and name not in moment.behind and step.run.action != "verify":
                checks.record(step.ledger, step.run, name, different=0, repaired=0)

    def _report(self, moment: Moment) -> None:
        context, self.task.place["level"] = self.context, True
        self.task.place.pop("readers", None)  # A load may have come level only now.
        losses.forget(context.step.ledger, [name for name in context.settings.tables if name not in moment.behind])
        standing.published(context.step.ledger, context.step.run, context.settings.tables, moment)
        if waiting := sum(why == moments.NOT_NAMED for why in moment.behind.values()):
            others = f"{waiting:,} other table{'s' * (waiting != 1)}"
            for name in set(context.tables) - moment.behind.keys():
                context.note(name, f"It is ahead of {others}, until the next refresh of all.")
