"""Restage and reload: capture first, then a copy in chunks, then indexes. A moment swaps the copy in."""

import secrets
from dataclasses import replace
from itertools import pairwise

from psycopg import errors
from psycopg.types.json import Jsonb

from campussync.core.database import Connection, one
from campussync.core.errors import RetryLater
from campussync.core.runs.leases import Lease
from campussync.flows.ods import registry, relations, source_types, store
from campussync.flows.ods.adapters import MayNotInstall
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import Copy, Outdated, Shape
from campussync.flows.ods.loading import repeats, replacing, rewinding
from campussync.flows.ods.publishing import staging
from campussync.flows.ods.registry import SQL
from campussync.flows.ods.relations import literal, quote
from campussync.flows.ods.store import Task

_INDEX_AFTERWARDS_UP_TO = 4 * 2**30
"""Building an index at the end is faster, but cannot be split, so larger tables are indexed as they fill."""
_WIDE = 50
_FILL = 90
"""With room left on its page, a row's update writes to no index."""


def restage(context: Context, task: Task) -> None:
    with context.owning(task.subject) as lease:
        shape, copy = _stage(context, lease, task.subject)
        why = rules.reload_reason(shape, copy, captured=True)
        with context.writing(lease):
            query = "UPDATE campussync_ods.tables SET excluded = %s WHERE name = %s"
            context.target.execute(query, [Jsonb(shape.excluded), shape.name])
            if why is None:
                _comment(context.target, shape, copy.relation)
            elif copy.load_fingerprint != shape.fingerprint:
                registry.want_reload(context.target, shape.name, why)
        if copy.may_not_capture:
            raise MayNotInstall(None)
        context.count(tables=1, staged=int(bool(why)))


def prepare(context: Context, task: Task) -> None:
    """Restage the table if need be, then begin a load of it, or take up one that was interrupted.

    A table of one chunk is not worth two more phases, and is copied and indexed here.
    """
    with context.owning(task.subject) as lease:
        shape, copy = _stage(context, lease, task.subject)
        has_shadow = relations.exists(context.target, registry.shadow(shape.name))
        if copy.load_id and not has_shadow:  # Another run may have just swapped it in, which ends the reason for it.
            copy = registry.copies(context.target, [shape.name])[shape.name]
        load_id = copy.load_id
        if copy.load_fingerprint != shape.fingerprint or not has_shadow:
            why, load_id = rules.reload_reason(shape, copy, captured=True), None
            is_logged = not context.compares(shape, copy)
            if why is None and is_logged and context.reader.wants_reload(shape):
                why = staging.TRUNCATED
            if why is None and not (copy.load_id or task.place.get("asked")):
                return  # Another run has reloaded it since this one looked.
            if why and not task.place.get("asked"):
                context.note(shape.name, f"Reloading it, because {why}.")
            with context.writing(lease):
                registry.want_reload(context.target, shape.name, why)
            if why and is_logged:  # Otherwise the old table goes on taking changes, which are kept for the new one too.
                staging.discard_log(context, lease, shape)
        with context.writing(lease):
            context.lock_records([shape.name])
            if load_id and registry.copies(context.target, [shape.name])[shape.name].load_id != load_id:
                return  # Another run has just published or abandoned it.
            load_id = load_id or _begin_load(context, shape, copy)
            load = {"name": shape.name, "fingerprint": shape.fingerprint, "load_id": load_id}
            load |= {"run": context.step.run.id}
            [chunks] = one(context.target.execute(SQL["begin_load"], load | {"excluded": Jsonb(shape.excluded)}))
            registry.note_unpublished(context.target, shape.name)
        if chunks == 1:
            _copy_chunk(context, shape, load_id, 0)
            _index(context, lease, shape, load_id)


def _stage(context: Context, lease: Lease, name: str) -> tuple[Shape, Copy]:
    shape, copy = context.look_at(name)
    is_refused = False
    if _needs_capture(context, shape):
        try:
            shape, copy = _install_capture(context, shape)
        except MayNotInstall:
            is_refused = True
    relation = shape.relation
    if copy is None or not copy.exists or copy.relation != relation:
        registry.create_schema(
            context.target, shape.schema
        )  # Apart, as only a new transaction is sure to see another's.
        with context.writing(lease):
            _create(context.target, shape, relation)
            registry.add_mark(context.target, name, relation)
            _add_key(context.target, shape, relation)
            registry.create_mlog(context.target, shape)
            context.target.execute(
                SQL["register"], {"name": name, "relation": relation, "excluded": Jsonb(shape.excluded)}
            )
        copy = registry.copies(context.target, [name])[name]
    with context.writing(lease):
        context.lock_records([name])
        known = context.settings.selection(name).known_after(shape)
        context.target.execute(SQL["note_staged"], {"name": name, "columns": known, "refused": is_refused})
    return shape, replace(copy, may_not_capture=is_refused)


def _needs_capture(context: Context, shape: Shape) -> bool:
    """Triggers that someone has disabled, as for a bulk load, are left so unless a restage is asked for."""
    if context.settings.capture == "compare" or shape.is_view or context.reader.is_captured(shape):
        return False
    return not shape.triggers_are_off or context.step.run.action == "restage"


def _install_capture(context: Context, shape: Shape) -> tuple[Shape, Copy | None]:
    context.pair.acknowledge()  # Only the source's consumer may replace a log.
    try:
        context.reader.install(context.reader.capture_sql(shape))
    except RetryLater as later:
        lockers = context.reader.lockers(shape)
        raise RetryLater(f"{later}, in {lockers}" if lockers else str(later)) from None
    shape, copy = context.look_at(shape.name)
    if not context.reader.is_captured(shape):
        raise Outdated("it changed at the source while its capture was being installed")
    return shape, copy


def _create(target: Connection, shape: Shape, relation: str) -> None:
    source_types.ensure(target, shape)
    target.execute(f"CREATE TABLE {relation} ({relations.definitions(shape.columns)})")
    source_types.require_same_folding(target, shape, relation)
    _comment(target, shape, relation)


def _comment(target: Connection, shape: Shape, relation: str) -> None:
    comments = {f"COLUMN {relation}.{quote(column.name)}": column.comment for column in shape.columns}
    comments[f"TABLE {relation}"] = shape.comment
    if statements := [f"COMMENT ON {what} IS {literal(text)}" for what, text in comments.items() if text]:
        target.execute(";".join(statements))


def _add_key(target: Connection, shape: Shape, relation: str) -> None:
    if shape.key and not relations.has_key(target, relation):
        target.execute(f"ALTER TABLE {relation} ADD PRIMARY KEY ({relations.names(shape.key)})")


def _begin_load(context: Context, shape: Shape, copy: Copy) -> str:
    load_id, shadow = secrets.token_hex(8), registry.shadow(shape.name)
    _create(context.target, shape, shadow)
    relations.make_private(context.target, shadow)
    # Or adding the key would read the whole table once more, to look for nulls.
    not_null = "".join(f", ALTER {quote(column.name)} SET NOT NULL" for column in shape.key)
    context.target.execute(f"ALTER TABLE {shadow} SET (autovacuum_enabled = false, fillfactor = {_FILL}){not_null}")
    if shape.size > _INDEX_AFTERWARDS_UP_TO:
        _add_key(context.target, shape, shadow)
        replacing.copy_indexes(context.target, copy.relation, shadow, unique_too=False)
    ranges = pairwise(context.reader.chunks(shape, context.settings.chunk_mb))
    chunks = [(load_id, number, *ends) for number, ends in enumerate(ranges)]
    context.target.cursor().executemany("INSERT INTO campussync_ods.chunks VALUES (%s, %s, %s, %s)", chunks)
    return load_id


def copy_chunks(context: Context, task: Task) -> None:
    load_id, numbers = task.place["load"], task.place["chunks"]
    while True:
        shape, copy = context.look_at(task.subject)
        if copy is None or copy.load_id != load_id:
            return
        _require_same_shape(shape, copy)
        _copy_chunk(context, shape, load_id, numbers[0])
        if len(numbers) == 1:
            return
        del numbers[0]
        store.save(context.step.ledger, task, done=1)
        context.pause()


def _require_same_shape(shape: Shape, copy: Copy) -> None:
    if copy.load_fingerprint != shape.fingerprint:
        raise Outdated("its structure changed at the source while it was being copied")


def _copy_chunk(context: Context, shape: Shape, load_id: str, number: int) -> None:
    """A chunk's rows and the note that it is done commit together, so it needs no lease to be copied just once."""
    with context.writing(None):
        if ends := context.target.execute(SQL["claim_chunk"], {"load": load_id, "number": number}).fetchone():
            with context.reader.reading(shape):
                rows = repeats.copy_in(context, shape, *ends)
            context.target.execute(SQL["chunk_copied"], {"load": load_id, "number": number, "rows": rows})


def index(context: Context, task: Task) -> None:
    with context.owning(task.subject) as lease:
        shape, copy = context.look_at(task.subject)
        if not (copy and copy.load_id) or copy.load_is_indexed:
            return
        if context.target.execute(SQL["chunks_to_copy"], {"names": [shape.name]}).rowcount:
            raise Outdated("another run began its load afresh")
        _require_same_shape(shape, copy)
        _index(context, lease, shape, copy.load_id)


def _index(context: Context, lease: Lease, shape: Shape, load_id: str) -> None:
    shadow = registry.shadow(shape.name)
    try:
        with context.writing(lease):
            _add_key_to_load(context, shape, load_id)
        context.pause()
        with context.writing(lease):
            # Chunks from different moments may break a unique index, so those wait for the swap.
            replacing.copy_indexes(context.target, shape.relation, shadow, unique_too=False)
            _analyze(context.target, shape, shadow)
    except errors.UndefinedTable:
        raise Outdated("another run abandoned its load") from None
    with context.writing(lease):
        context.lock_records([shape.name])
        copy = registry.copies(context.target, [shape.name])[shape.name]
        if copy.load_id == load_id and not copy.load_is_indexed:
            rewinding.rewind(context, shape, copy)
        context.target.execute(SQL["load_indexed"], {"load": load_id})


def _add_key_to_load(context: Context, shape: Shape, load_id: str) -> None:
    try:
        with context.target.transaction():
            _add_key(context.target, shape, registry.shadow(shape.name))
    except errors.UniqueViolation:
        if not repeats.remove(context, shape, load_id):
            raise
        _add_key(context.target, shape, registry.shadow(shape.name))


def _analyze(target: Connection, shape: Shape, shadow: str) -> None:
    """Full statistics can take longer than the copy, so rough ones will do for now.

    Naming the columns keeps autovacuum from counting this, so it takes full ones soon after the swap.
    """
    detail = 10 if len(shape.columns) > _WIDE else 25
    target.execute(
        f"SET LOCAL default_statistics_target = {detail}; ANALYZE {shadow} ({relations.names(shape.columns)})"
    )
