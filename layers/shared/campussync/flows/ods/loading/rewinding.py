"""Takes a load back to its table's moment, for a table that could not follow its log while it was copied.

A transaction that began before a swap sees the new table as it was at that time, beside the others at their last
moment. So the rows in which the load is ahead go to the stage, and the moment that swaps it in writes them again.
"""

from contextlib import suppress

import psycopg

from campussync.core.database import Connection, load_queries, one
from campussync.flows.ods import registry, relations
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import Copy, Shape
from campussync.flows.ods.loading import replacing
from campussync.flows.ods.publishing import staging
from campussync.flows.ods.relations import names, quote

SQL = load_queries(__file__, "rewinding")
_LARGEST = 4 * 2**30
_MISFITS = (psycopg.ProgrammingError, psycopg.IntegrityError, psycopg.DataError, psycopg.NotSupportedError)


def rewind(context: Context, shape: Shape, copy: Copy) -> None:
    """Call it in the transaction that marks the load as indexed. Where it cannot be done, a tripwire stands in."""
    is_level_with_others = copy.fingerprint and copy.reload_why and not copy.behind_why
    is_too_large = shape.size > _LARGEST or rules.is_too_large_to_merge(shape) or copy.reload_why == rules.TOO_SLOW
    if is_level_with_others and not is_too_large:
        with suppress(*_MISFITS), context.target.transaction():
            if _rewind(context.target, shape, copy, context.batch_rows):
                context.target.execute(registry.SQL["load_is_level"], {"names": [shape.name]})


def _rewind(target: Connection, shape: Shape, copy: Copy, most_rows: int) -> bool:
    had, load = dict(replacing.columns_of(target, copy.relation)), registry.shadow(shape.name)
    shared = [column for column in shape.columns if column.name in had]
    parts = {"load": load, "table": copy.relation, "shared": names(shared)}
    if shape.key and copy.key == [column.name for column in shape.key]:
        ours, theirs = (f'ROW({names(shared, alias)})::text COLLATE "C"' for alias in ("l.", "t."))
        same_key = f"({names(shape.key, 'l.')}) = ({names(shape.key, 't.')})"
        different = target.execute(
            SQL["differences"].format(same_key=same_key, ours=ours, theirs=theirs, **parts)
        ).rowcount
    else:
        different = max(relations.differences(target, load, copy.relation, columns=parts["shared"]))
    if not 0 < different <= most_rows:
        return not different
    types = dict(replacing.columns_of(target, load))
    old = (quote(c.name) + f"::text::{types[c.name]}" * (had[c.name] != types[c.name]) for c in shared)
    relations.identify_rows(target, load)
    target.execute(SQL["take_back"].format(old=", ".join(old), **parts))
    [growth] = one(target.execute("SELECT count(theirs) - count(ours) FROM pg_temp.unmatched"))
    target.execute(registry.SQL["load_grew"], {"load": copy.load_id, "rows": growth})
    staging.add(target, shape, "pg_temp.ahead")
    return True
