"""Refreshes report writers' materialized views, whenever anything that their answers depend on has changed."""

import psycopg

from campussync.core.database import one
from campussync.core.runs.leases import Lease
from campussync.flows.ods import store
from campussync.flows.ods.composites import inspection
from campussync.flows.ods.composites.surveying import SQL
from campussync.flows.ods.context import Context, is_refusal
from campussync.flows.ods.domain.naming import digest
from campussync.flows.ods.loading import replacing
from campussync.flows.ods.store import Task

SUBJECT = "materialized views"
_HAS_WORK = "SELECT FROM campussync_ods.changes UNION ALL SELECT FROM pg_class WHERE relkind = 'm' LIMIT 1"


def refresh(context: Context, task: Task) -> None:
    target, place = context.target, task.place
    if not target.execute(_HAS_WORK).rowcount:
        return
    with context.owning(SUBJECT) as lease:
        if not place:
            owed = target.execute("SELECT id, relation FROM campussync_ods.changes").fetchall()
            with context.writing(lease):
                others = _outdated_otherwise(context)
            tables = sorted({row[1] for row in owed})
            place.update(ids=[row[0] for row in owed], tables=tables, others=others, finished=[], failed=[])
        others = place.get("others", {})
        above = replacing.views_on(target, [*place["tables"], *others])
        views = {view.name: view.populated and view.has_unique_index for view in above if view.materialized}
        for name, concurrently in ({name: others[name] for name in others if name not in views} | views).items():
            if name not in place["finished"]:
                context.pause()
                place["failed"] += [] if _refresh(context, lease, name, concurrently=concurrently) else [name]
                place["finished"].append(name)
        # What a failed view reads stays owed, so that the next run tries again.
        failed = set(place["failed"])
        owed_still = [
            t for t in place["tables"] if failed and failed & {v.name for v in replacing.views_on(target, [t])}
        ]
        with context.writing(lease):
            query = "DELETE FROM campussync_ods.changes WHERE id = ANY (%s::bigint[]) AND relation <> ALL (%s)"
            target.execute(query, [place["ids"], owed_still])
            query = "UPDATE campussync_ods.materialized_views SET is_owed = name = ANY (%s) WHERE name = ANY (%s)"
            target.execute(query, [place["failed"], place["finished"]])


def _refresh(context: Context, lease: Lease, name: str, *, concurrently: bool) -> bool:
    """It is computed under the database's own settings, as for its owner."""
    try:
        with context.writing(lease, "SET LOCAL DateStyle TO DEFAULT; SET LOCAL row_security TO DEFAULT"):
            inspection.enter(context.target, None)
            context.target.execute(f"REFRESH MATERIALIZED VIEW {'CONCURRENTLY' * concurrently} {name}")
    except psycopg.Error as error:
        context.set_aside(name, error)
        return False
    context.count(views=1)
    store.clear_holds(context.step.ledger, context.step.run.id, [name])
    return True


def _outdated_otherwise(context: Context) -> dict[str, bool]:
    """Those that may be out of date although no table of ours has changed, and whether each has a unique index."""
    target, outdated = context.target, {}
    inspection.enter(target, None)
    environment = inspection.environment(target)
    for name, stamp, is_unsteady, is_owed, has_index in target.execute(SQL["materialized_views"]).fetchall():
        if stamp != digest(environment):
            meaning, is_unsteady = _look_into(context, name, environment.settings)
            row = {"name": name, "stamp": digest(environment), "meaning": meaning, "unsteady": is_unsteady}
            [is_owed] = one(target.execute(SQL["note_view"], row))
        if is_unsteady or is_owed:
            outdated[name] = has_index
    return outdated


def _look_into(context: Context, name: str, settings: str) -> tuple[str, bool]:
    """Its meaning, and whether it is unsteady. One that has nothing to do with our tables is left alone."""
    target, ours = context.target, set(context.settings.names)
    try:
        with target.transaction():
            [select] = one(target.execute("SELECT rtrim(pg_get_viewdef(%s::regclass), ';')", [name]))
            _, found = inspection.inspect(target, select)
    except psycopg.Error as error:
        if not is_refusal(error):
            raise
        return "", False
    if ours.isdisjoint(found.relations) and not found.may_read_any_table:
        return "", False
    unseen = found.relations.keys() - ours - set(found.materialized)
    return digest(found.definitions, settings), bool(found.unsteady or unseen)
