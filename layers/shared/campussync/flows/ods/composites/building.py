"""Computes the composites that a publication had to leave behind: new ones, those with new columns, and slow ones.

The base tables are always at a published moment, so whatever one transaction computes from them is too. Work that
takes several transactions goes into a shadow table, which publications keep up to date meanwhile. Readers see
nothing of it until the last, which writes the difference, or swaps the table if its columns are new.
"""

from datetime import datetime
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from campussync.core.database import one
from campussync.core.errors import Hold, RetryLater
from campussync.core.runs.leases import Lease
from campussync.flows.ods import checks, registry, relations, store
from campussync.flows.ods.composites import indexes, surveying
from campussync.flows.ods.composites.computing import Writer, Written
from campussync.flows.ods.composites.plans import Plan
from campussync.flows.ods.composites.surveying import SQL, Slice, Surveyed
from campussync.flows.ods.context import SUBJECT as PUBLISHING
from campussync.flows.ods.context import Context, TooSlow
from campussync.flows.ods.loading import replacing
from campussync.flows.ods.relations import literal
from campussync.flows.ods.store import Task

SUBJECT = "composites"
WAITING = "It is waiting to be computed in full."


def build(context: Context, task: Task) -> None:
    if context.target.execute(SQL["has_owed"], {"names": list(context.settings.definitions)}).rowcount:
        with context.owning(PUBLISHING) as lease:
            build_owed(context, lease, task.place)


def build_owed(context: Context, lease: Lease, place: dict[str, Any]) -> None:
    """`place` is kept from step to step."""
    given_up, waiting = place.setdefault("given_up", []), dict[str, RetryLater]()
    while True:
        context.pause()
        with context.writing(lease):
            everything = surveying.survey(context)
            for each in everything:  # Or all that are waiting would be planned again for each one that is built.
                if each.stored.owed_why and each.is_newly_planned and isinstance(each.planned, Plan):
                    surveying.store_plan(context, each)
            behind = surveying.unavailable(context, everything) | {c.name for c in everything if c.stored.behind_why}
        ready = (c for c in everything if c.stored.owed_why and (c.reads - {c.name}).isdisjoint(behind))
        if not (composite := next((c for c in ready if c.name not in (*given_up, *waiting)), None)):
            break
        try:
            _advance(context, lease, composite, everything, place.setdefault(composite.name, {}))
        except RetryLater as later:  # The others need not wait with it.
            waiting[composite.name] = later
        except (Hold, psycopg.Error) as error:
            outcome = context.set_aside(composite.name, error)
            with context.writing(lease):
                surveying.fall_behind(context, composite.name, why_set_aside(outcome), owed=None)
            given_up.append(composite.name)
    if waiting:
        raise next(iter(waiting.values()))


def why_set_aside(outcome: str) -> str:
    return "It is held." if outcome == "held" else "It could not be computed."


def _advance(
    context: Context, lease: Lease, composite: Surveyed, everything: list[Surveyed], place: dict[str, Any]
) -> None:
    """One transaction's worth of work."""
    surveying.require_writable(context, composite)
    target, stored = context.target, composite.stored
    is_begun = stored.shadow_of == composite.identity and relations.exists(target, registry.shadow(composite.name))
    part = Slice(stored.filled if is_begun else 0, stored.slices if is_begun or composite.is_built else 1)
    is_last = part.number == part.among or (part.among == 1 and composite.fits_its_table)
    if not is_last:
        place.clear()
    elif stored.is_ours and not composite.fits_its_table:
        replacing.wait_for_readers(target, place.setdefault("readers", replacing.open_snapshots(target)))
    with context.writing(lease):
        indexes.on_sources(context.target, composite)
    try:
        with context.in_time(), context.writing(lease):
            surveying.enter(context)
            if is_last:
                _finish(context, composite, part, everything)
            else:
                _fill(context, composite, part)
    except TooSlow:
        part = part.finer()
        with context.writing(lease):
            surveying.enter(context)
            _begin(context, composite, part)
        context.note(composite.name, f"One step is too short for its rebuild, which goes in {part.among} slices.")
        raise RetryLater("waiting for a fresh worker", 0) from None
    if is_last:
        report(context, composite.name, composite.outdated_why)
        store.clear_holds(context.step.ledger, context.step.run.id, [composite.name])


def _begin(context: Context, composite: Surveyed, part: Slice) -> None:
    shadow, select = registry.shadow(composite.name), composite.definition.select
    context.target.execute(f"DROP TABLE IF EXISTS {shadow}")
    context.target.execute(f"CREATE TABLE {shadow} AS SELECT * FROM ({select}) AS q WITH NO DATA")
    relations.make_private(context.target, shadow)
    _note_progress(context, composite, part)


def _fill(context: Context, composite: Surveyed, part: Slice) -> None:
    shadow, within = registry.shadow(composite.name), composite.within(part)
    if part.number == 0:
        _begin(context, composite, part)
    else:  # A publication may have written some of this slice's keys.
        relations.identify_rows(context.target, shadow)
        context.target.execute(f"DELETE FROM {shadow} WHERE {within}")
    fill = f"INSERT INTO {shadow} SELECT * FROM ({composite.definition.select}) AS q WHERE {within}"
    context.target.execute(fill, prepare=False)
    _note_progress(context, composite, part._replace(number=part.number + 1))


def _note_progress(context: Context, composite: Surveyed, part: Slice) -> None:
    progress = {"shadow_of": composite.identity, "slices": part.among, "filled": part.number}
    context.target.execute(SQL["progress"], {"name": composite.name} | progress)


def _finish(context: Context, composite: Surveyed, part: Slice, everything: list[Surveyed]) -> None:
    target, name, shadow = context.target, composite.name, registry.shadow(composite.name)
    if composite.fits_its_table:
        writer = Writer(target, composite.relation, composite.definition)
        written = writer.from_table(shadow) if part.number else writer.in_full()
    else:
        written = None
        if not composite.stored.is_ours:  # Made in its schema, it gets that schema's default grants.
            registry.create_schema(target, context.settings.composite_schema)
            target.execute(f"CREATE TABLE {composite.relation} ()")
        registry.add_mark(target, name, shadow)
        replacing.replace(target, context.settings.composite_schema, composite.definition.name, shadow)
        surveying.enter(context)
    indexes.on_itself(target, composite)
    surveying.store_plan(context, composite)
    record(context, composite, registry.moment(target), written, part.among)
    registry.note_change(target, name, composite.relation)
    owe_readers(context, composite, everything)


def owe_readers(context: Context, composite: Surveyed, everything: list[Surveyed]) -> None:
    """Call it when a composite is written between two moments. Those built on it must then be computed in full."""
    written = {composite.name}
    for other in everything:
        if other.name not in written and other.reads & written:
            surveying.fall_behind(context, other.name, WAITING, owed=f"{composite.name} was rebuilt", restart=True)
            written.add(other.name)


def record(
    context: Context, composite: Surveyed, at: datetime | None, written: Written | None, slices: int = 1
) -> None:
    """It has been computed in full. `written` is None if its table is a new one."""
    target, relation, definition = context.target, composite.relation, composite.definition
    [rows] = one(target.execute(f"SELECT count(*) FROM {relation}"))
    if written is None or not composite.is_built or composite.stored.has_secrets:  # Statistics quote old values.
        comment = f"COMMENT ON TABLE {relation} IS {literal(definition.description or None)}"
        target.execute(f"{relations.displace_autovacuum(relation)} {comment}; ANALYZE {relation}")
    if composite.stored.shadow_of:
        target.execute(f"DROP TABLE IF EXISTS {registry.shadow(composite.name)}")
    columns, in_functions = [name for name, *_ in composite.plan.columns], composite.plan.read_in_functions
    whole = context.settings.tables if in_functions is None else in_functions
    read = Jsonb(composite.plan.columns_read | {name: ["*"] for name in whole})
    row = {"version": definition.version, "meaning": composite.plan.meaning, "columns": columns, "slices": slices}
    target.execute(SQL["computed"], row | {"name": composite.name, "rows": rows, "at": at, "read": read})


def report(context: Context, name: str, why: str | None) -> None:
    context.count(rebuilt=1)
    context.note(name, f"Rebuilt in full, because {why}.")
    checks.clear(context.step.ledger, [name])
