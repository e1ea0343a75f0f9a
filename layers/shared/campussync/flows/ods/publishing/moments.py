"""One moment: the last of every log, read in one source snapshot, and published in one transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import psycopg
from psycopg.types.json import Jsonb

from campussync.core.database import load_queries, one
from campussync.core.database.dialects import Handle, Rejected
from campussync.core.errors import Hold
from campussync.flows.ods import registry
from campussync.flows.ods.adapters import Rows
from campussync.flows.ods.capture import comparing
from campussync.flows.ods.composites import publishing as composites
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import Change, Copy, Moment, Outdated, Shape
from campussync.flows.ods.domain.naming import slug
from campussync.flows.ods.loading import swapping
from campussync.flows.ods.publishing import applying, history, losses, staging
from campussync.flows.ods.publishing.applying import Batch, Written
from campussync.flows.ods.publishing.survey import Survey, Table
from campussync.flows.ods.verifying import narrowing

SQL = load_queries(__file__, "moments")
_STREAM_ABOVE = 5000
"""Log rows."""
NOT_NAMED = "Its changes wait, as the last refresh was of other tables only."
Stage = Literal["changes", "swap", "history"]


class TableError(Exception):
    """One table has stopped the moment, which may be tried again without it."""

    def __init__(self, name: str, error: Exception, stage: Stage) -> None:
        super().__init__(name)
        self.name, self.error, self.stage = name, error, stage


@contextmanager
def blaming(name: str, stage: Stage = "changes") -> Iterator[None]:
    try:
        yield
    except (Hold, Outdated, Rejected, psycopg.Error) as error:
        raise TableError(name, error, stage) from None


@dataclass
class Publication:
    """Make it inside the ODS's transaction, just before the source's snapshot begins."""

    context: Context
    moment: Moment
    purge: list[tuple[Shape, Sequence[Handle]]] = field(default_factory=list)
    """The log rows that were read."""

    def count_logs(self, survey: Survey) -> dict[str, int]:
        """How many rows wait in each log that this moment is to read, counted to just beyond a batch."""
        reader, limit = self.context.reader, self.context.batch_rows + 1
        shapes = [table.shape for table in survey.tables.values() if not table.is_compared]
        try:
            with reader.source.transaction():
                counts = reader.backlog(shapes, limit)
        except (psycopg.ProgrammingError, Rejected):
            counts = {}
            for shape in shapes:
                with blaming(shape.name):
                    counts |= reader.backlog([shape], limit)
        counts |= {name: 1 for name, table in survey.tables.items() if table.is_compared}  # Any may have changed.
        self.moment.behind.update(survey.behind)
        if self.context.step.run.action == "refresh":
            for name in counts.keys() - set(self.context.tables):
                if counts.pop(name) or survey.tables[name].copy.is_staged:
                    self.moment.behind[name] = NOT_NAMED
        return counts

    def take_changes(self, survey: Survey, counts: dict[str, int]) -> None:
        """Inside the source's snapshot."""
        read = composites.watched(self.context)
        watched = read | set(self.context.settings.history)
        for name, logged in counts.items():
            if logged or survey.tables[name].copy.is_staged:
                with blaming(name):
                    table = survey.tables[name]
                    old, new = (f"pg_temp.{rows}_{slug(name)}" if name in watched else None for rows in ("old", "new"))
                    change = Change(table.shape.relation, old, new, has_overwritten=name in read)
                    if table.is_compared:
                        self._compare(table, change)
                    else:
                        self._take(table, logged, change)

    def _compare(self, table: Table, change: Change) -> None:
        """Its load, whose chunks are of different moments, is compared too, just before it is swapped in."""
        context, shape, copy = self.context, table.shape, table.copy
        context.reader.pin(shape)
        has_log = context.pair.reads_logs and context.reader.has_log(shape)  # Its triggers may still fire.
        if has_log and (log := context.reader.read_log(shape, context.batch_rows)).rows:
            self.purge.append((shape, log.handles))
        if table.follows:
            self._account(table, change, comparing.mend(context, shape, change))
        if table.is_ready:
            written = comparing.mend(context, shape, Change(registry.shadow(shape.name)))
            context.target.execute(registry.SQL["load_grew"], {"load": copy.load_id, "rows": written.growth})
        if copy.is_staged and (table.is_ready or not copy.load_id):  # A repair, which the comparison has made anyway.
            registry.drop_stage(context.target, shape.name)

    def _take(self, table: Table, logged: int, change: Change) -> None:
        reader, target, shape, copy = self.context.reader, self.context.target, table.shape, table.copy
        if table.follows and rules.is_too_large_to_merge(shape):
            raise Outdated("it has no key, and is too large to copy in one step")
        reader.pin(shape)
        if logged and reader.wants_reload(shape):
            raise Outdated(staging.TRUNCATED)
        streams = logged > _STREAM_ABOVE and not (copy.is_staged or copy.load_id) and applying.can_stream(target, shape)
        rows, into = self._read(shape, is_logged=bool(logged)), f"batch_{slug(shape.name)}"
        if streams:
            self._account(table, change, applying.stream(target, shape, rows, change))
        elif not shape.key and table.follows and not copy.load_id:  # A load would need other rows than the table.
            batch = narrowing.fetch_without_key(self.context, shape, shape.relation, copy.row_count, into)
            self._note_read(shape, is_logged=bool(logged))
            self._write(table, batch, change)
        else:
            applying.receive(target, shape, rows, with_existence=bool(shape.key), into=into)
            self._write(table, Batch(f"pg_temp.{into}"), change)

    def _read(self, shape: Shape, *, is_logged: bool) -> Rows:
        """The log's handles come last, when the ODS has rows to get on with."""
        reader = self.context.reader
        yield from reader.logged_rows(shape, None) if shape.key else reader.rows(shape, None, None)
        self._note_read(shape, is_logged=is_logged)

    def _note_read(self, shape: Shape, *, is_logged: bool) -> None:
        if is_logged:
            self.purge.append((shape, self.context.reader.read_log(shape, None).handles))

    def _write(self, table: Table, batch: Batch, change: Change) -> None:
        """With whatever was staged before it, to the readers' table and to its load."""
        target, shape, copy, short = self.context.target, table.shape, table.copy, slug(table.shape.name)
        is_copying = bool(copy.load_id) and not copy.load_is_indexed
        if is_staged := copy.is_staged or is_copying:
            staging.add(target, shape, batch.table)

        def rows(purpose: str, after: int) -> Batch:
            if is_staged and shape.key:
                return Batch(staging.latest(target, shape, f"{purpose}_{short}", after))
            return batch

        if table.follows:
            self._account(table, change, applying.write(target, shape, rows("live", copy.published_through), change))
        if is_copying:  # A chunk may have been copied before these changes, so its load needs them later.
            target.execute(SQL["published_through"], {"name": shape.name, "batch": staging.last_batch(target)})
            return
        if copy.load_id:
            written = applying.write(target, shape, rows("load", 0), Change(registry.shadow(shape.name)))
            target.execute(registry.SQL["load_grew"], {"load": copy.load_id, "rows": written.growth})
        if is_staged:
            registry.drop_stage(target, shape.name)

    def _account(self, table: Table, change: Change, written: Written) -> None:
        context, name = self.context, table.shape.name
        if not (written.upserted or written.deleted):
            return
        losses.check(context, name, change.relation, table.copy.row_count, written.growth, is_written=True)
        context.target.execute(SQL["table_grew"], {"name": name, "rows": written.growth})
        self.moment.changes[name] = change
        if not table.is_ready and context.step.run.action != "verify":  # A reload and a repair count their own rows.
            context.count_on_commit(upserted=written.upserted, deleted=written.deleted)

    def complete(self, survey: Survey, swaps: Sequence[Table]) -> None:
        """After the snapshot: the swaps, then the histories and the composites."""
        context = self.context
        # Every lock is taken before any slow work, so that no reader waits long enough to be a deadlock's victim.
        for action in (_check_load, swapping.prepare, swapping.lock, swapping.swap):
            for table in swaps:
                with blaming(table.shape.name, stage="swap"):
                    action(context, table.shape, table.copy)
        for table in swaps:
            self.moment.changes[table.shape.name] = Change(table.shape.relation)
            self.moment.behind.pop(table.shape.name, None)
        arrived = [table for name, table in survey.tables.items() if name not in self.moment.behind]
        _note_fingerprints(context, arrived)
        if level := [table.shape.name for table in arrived if table.is_ready]:
            context.target.execute(registry.SQL["load_is_level"], {"names": level})
        in_step = history.in_step(context, self.moment)
        for shape in (table.shape for table in arrived if table.shape.name in context.settings.history):
            with blaming(shape.name, stage="history"):
                history.update(context, shape, self.moment, is_in_step=shape.name in in_step)
        marks = {"at": self.moment.at, "names": context.settings.tables, "behind": Jsonb(self.moment.behind)}
        context.target.execute(SQL["mark_tables"], marks)
        composites.update(context, self.moment)
        context.target.execute(SQL["mark_moment"], marks)


def _check_load(context: Context, shape: Shape, copy: Copy) -> None:
    had, will_have = one(context.target.execute(SQL["rows_of_both"], {"name": shape.name}))
    losses.check(context, shape.name, shape.relation, had, will_have - had, is_written=False)


def _note_fingerprints(context: Context, tables: Sequence[Table]) -> None:
    """Either one is enough to go on by, so the other must be kept current."""
    now = ((table.copy, table.shape.fingerprint, table.shape.file_fingerprint) for table in tables)
    rows = [(*both, copy.name) for copy, *both in now if both != [copy.fingerprint, copy.file_fingerprint]]
    if rows:
        context.target.cursor().executemany(SQL["note_fingerprints"], rows)
