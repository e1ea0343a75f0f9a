"""Compares a table with the source."""

from contextlib import ExitStack

import psycopg

from campussync.core.database import one
from campussync.core.runs.leases import Lease
from campussync.flows.ods import registry, relations, store
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain.models import Bound, Copy, Outdated, Shape
from campussync.flows.ods.loading import replacing
from campussync.flows.ods.publishing import applying, staging
from campussync.flows.ods.publishing.applying import EXISTS, Batch
from campussync.flows.ods.relations import names, quote
from campussync.flows.ods.store import Task
from campussync.flows.ods.verifying import budget, comparison, narrowing
from campussync.flows.ods.verifying.comparison import Found, repairs

_KEYS_AT_ONCE = 10_000
_EXAMPLES = 10
_TOO_LARGE = "It differs from the source, and without a key is too large to compare row by row."


class _NeedsReload(Exception):
    """A difference cannot be narrowed down to rows. The message says why."""


def verify_table(context: Context, task: Task) -> None:
    """A repair is staged, and the moment that follows publishes it like any other change."""
    if budget.puts_off(context, task.subject, task.place):
        return
    with context.owning(task.subject) as lease:
        shape, copy = context.look_at(task.subject)
        if copy and copy.reload_why and copy.load_id and context.is_running(copy.load_run):
            comparison.skip(context, shape.name, "another run is reloading it")
            return
        if budget.applies(context) and copy and context.compares(shape, copy):
            return  # Each refresh checks it, and what has changed since is no drift.
        if not _is_comparable(context, shape, copy):
            _needs_reload(context, lease, shape, "It waits to be reloaded. Run `campussync ods refresh`.")
            return
        place = task.place
        if place.get("fingerprint") != shape.fingerprint:
            is_ordered = shape.key and shape.key == shape.source_key  # A hashed key has no ranges in the ODS.
            ends = context.reader.ranges(shape, context.settings.chunk_mb) if is_ordered else [None, None]
            place.update(fingerprint=shape.fingerprint, ends=ends, different=0, examples=[])
        while len(place["ends"]) > 1:
            context.pause()
            try:
                found = _compare_range(context, lease, shape, *place["ends"][:2])
            except _NeedsReload as why:
                _needs_reload(context, lease, shape, f"{why} Run `campussync ods reload`.")
                return
            if not found:
                comparison.skip(
                    context, shape.name, "the source has changed it in a way that only a refresh can follow"
                )
                break
            examples = (place["examples"] + found.examples)[:_EXAMPLES]
            place.update(ends=place["ends"][1:], different=place["different"] + found.different, examples=examples)
            with context.step.ledger.transaction():  # So that a retry counts no range twice.
                comparison.count(context, found)
                store.save(context.step.ledger, task)
            if len(place["ends"]) > 1 and budget.puts_off(context, shape.name, place):
                return
        comparison.report(
            context, shape.name, place["different"], "the source", place["examples"], is_whole=len(place["ends"]) == 1
        )


def _needs_reload(context: Context, lease: Lease, shape: Shape, advice: str) -> None:
    context.count(different=1)
    if repairs(context):
        with context.writing(lease):
            registry.want_reload(context.target, shape.name, "verify could not repair it row by row")
        return
    context.note(shape.name, advice, "different")


def _is_comparable(context: Context, shape: Shape, copy: Copy | None) -> bool:
    if not copy or not copy.exists or copy.reload_why or copy.key != [column.name for column in shape.key]:
        return False
    if shape.types:
        return copy.fingerprint == shape.fingerprint and not copy.is_altered
    return replacing.columns_of(context.target, copy.relation) == [
        (column.name, column.type) for column in shape.columns
    ]


def _compare_range(context: Context, lease: Lease, shape: Shape, low: Bound, high: Bound) -> Found | None:
    reader, target = context.reader, context.target
    with context.writing(lease), ExitStack() as reading:
        context.lock_records([shape.name])  # That keeps the ODS still, and the source's snapshot includes its log.
        if (copy := registry.copies(target, [shape.name])[shape.name]).reload_why:
            return None
        try:
            reading.enter_context(reader.reading(shape))
        except Outdated:
            return None
        checked = narrowing.check(context, shape, shape.relation, low, high)
        found = Found(compared=checked.rows)
        if checked.agrees:
            return found
        in_flight = (
            not context.compares(shape, copy) and reader.has_log(shape) and reader.backlog([shape], 1)[shape.name] > 0
        )
        if (in_flight and reader.wants_reload(shape)) or (not shape.key and (in_flight or copy.is_staged)):
            return None
        try:
            batch = checked.fetch("batch")
        except narrowing.TooLarge:
            raise _NeedsReload(_TOO_LARGE) from None
        if batch and shape.key:
            _explain(context, shape, found, in_flight=in_flight, is_staged=copy.is_staged)
            if low or high:
                _confirm(context, shape)
            _count_keys(context, shape, found)
        elif batch:
            _count_whole(context, shape, batch, found)
    return found


def _count_whole(context: Context, shape: Shape, batch: Batch, found: Found) -> None:
    lacking, excess = relations.differences(context.target, shape.relation, batch.table, batch.within)
    found.different = max(lacking, excess)
    if found.different and repairs(context):
        staging.add(context.target, shape, None)
        found.upserted, found.deleted = lacking, excess


def _explain(context: Context, shape: Shape, found: Found, *, in_flight: bool, is_staged: bool) -> None:
    """Take out of the batch the keys whose changes are on their way."""
    target, key = context.target, names(shape.key)
    if in_flight:
        applying.receive(target, shape, context.reader.logged_rows(shape, None), with_existence=True, into="logged")
    for waiting in ["pg_temp.logged"] * in_flight + [registry.stage(shape.name)] * is_staged:
        explained = f"DELETE FROM pg_temp.batch WHERE ({key}) IN (SELECT {key} FROM {waiting})"
        found.pending += target.execute(explained).rowcount


def _confirm(context: Context, shape: Shape) -> None:
    """The two databases may sort differently, and so disagree on which range a key is in."""
    target, same_key = context.target, f"({names(shape.key, 't.')}) = ({names(shape.key, 'b.')})"
    ours = f"SELECT ROW(t.*)::text FROM {shape.relation} AS t WHERE {same_key}"
    target.execute(
        f"DELETE FROM pg_temp.batch AS b WHERE {EXISTS} AND ({ours}) = ROW({names(shape.columns, 'b.')})::text"
    )
    with target.cursor("missing") as missing:
        missing.execute(f"SELECT {_key_as_text(shape)} FROM pg_temp.batch WHERE NOT {EXISTS}")
        while some := missing.fetchmany(_KEYS_AT_ONCE):
            try:
                rows = context.reader.keyed_rows(shape, [values for (values,) in some])
                applying.receive(target, shape, rows, with_existence=True, into="looked_up")
            except (psycopg.DataError, psycopg.errors.CheckViolation):
                # Such as an enum's label that has been renamed.
                raise _NeedsReload("It has a key that the source's type forbids.") from None
            # One that the source has in another range is judged there.
            target.execute(
                f"DELETE FROM pg_temp.batch AS b USING pg_temp.looked_up AS t WHERE {same_key} AND t.{EXISTS}"
            )
            target.execute("DROP TABLE pg_temp.looked_up")


def _key_as_text(shape: Shape) -> str:
    return f"ARRAY[{', '.join(f'{quote(column.name)}::text' for column in shape.key)}]"


def _count_keys(context: Context, shape: Shape, found: Found) -> None:
    target = context.target
    counts = f"SELECT count(*) FILTER (WHERE {EXISTS}), count(*) FILTER (WHERE NOT {EXISTS}) FROM pg_temp.batch"
    upserted, deleted = one(target.execute(counts))
    found.different = upserted + deleted
    examples = target.execute(f"SELECT {_key_as_text(shape)} FROM pg_temp.batch LIMIT {_EXAMPLES}")
    found.examples = [key for (key,) in examples]
    if found.different and repairs(context):
        staging.add(target, shape, "pg_temp.batch")
        found.upserted, found.deleted = upserted, deleted
