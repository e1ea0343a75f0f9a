"""Keeps changes in the ODS, out of readers' sight, until a moment publishes them.

A table has a stage only while rows wait in it. Its batches are numbered in the order of their source snapshots,
so whoever adds one must have locked the table's record before taking the snapshot. For a table without a key,
the stage is empty, and only says that the table has changed.
"""

from collections.abc import Iterator

from campussync.core.database import Connection, load_queries, one
from campussync.core.runs.leases import Lease
from campussync.flows.ods import registry, relations
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain.models import Outdated, Shape
from campussync.flows.ods.publishing import applying
from campussync.flows.ods.relations import names

SQL = load_queries(__file__, "staging")
TRUNCATED = "it was truncated, or its key could not be logged, at the source"


def add(target: Connection, shape: Shape, batch: str | None) -> None:
    """Stage the table of an `applying.Batch`. A table without a key needs none."""
    stage = registry.stage(shape.name)
    target.execute(SQL["create"].format(stage=stage, columns=relations.definitions(shape.columns)))
    registry.note_unpublished(target, shape.name)
    if shape.key and batch:
        relations.make_private(target, stage)
        target.execute(SQL["add"].format(stage=stage, batch=batch))


def latest(target: Connection, shape: Shape, into: str, after: int) -> str:
    """Make one batch of each key's last version among the batches after this one."""
    parts = {"stage": registry.stage(shape.name), "key": names(shape.key), "columns": names(shape.columns)}
    target.execute(SQL["latest"].format(into=into, after=after, **parts))
    return f"pg_temp.{into}"


def last_batch(target: Connection) -> int:
    return int(one(target.execute(SQL["last_batch"]))[0])


def shorten_log(context: Context, lease: Lease, shape: Shape) -> None:
    """Move a table's log to its stage in batches. Each is purged only after it is committed."""
    reader, target = context.reader, context.target
    for _ in _batches(context, shape):
        with context.writing(lease):
            context.lock_records([shape.name])
            copy = registry.copies(target, [shape.name])[shape.name]
            if copy.reload_why and not copy.load_id:
                return  # It is about to be copied afresh.
            with reader.reading(shape):
                logged = reader.read_log(shape, context.batch_rows)
                if logged.asks_for_reload:
                    raise Outdated(TRUNCATED)
                if not logged.rows:
                    return
                if shape.key:
                    applying.receive(target, shape, reader.logged_rows(shape, logged.handles), with_existence=True)
            add(target, shape, "pg_temp.batch")
        context.pair.acknowledge([(shape, logged.handles)])


def discard_log(context: Context, lease: Lease, shape: Shape) -> None:
    """Purge what a copy that begins afterwards will include anyway."""
    for _ in _batches(context, shape):
        logged = context.reader.read_log(shape, context.batch_rows)
        if logged.rows:
            with context.writing(lease):
                pass  # Had another worker taken over before that read, its load might need these rows.
            context.pair.acknowledge([(shape, logged.handles)])


def _batches(context: Context, shape: Shape) -> Iterator[None]:
    """Once for each batch that the log now holds. To wait for it to be empty might be to wait for ever."""
    for first in range(0, context.reader.backlog([shape], 2**31 - 1)[shape.name], context.batch_rows):
        if first:
            context.pause()
        yield
