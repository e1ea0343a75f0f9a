"""Finds the tables and composites that still have a newly secret column's values, because they cannot catch up.

`withholding` closes those columns. Unlike a history or a freeze, these can be mended, and then get their rights back.
"""

from collections import defaultdict
from typing import NamedTuple

from campussync.core.database import Connection, load_queries
from campussync.flows.ods import relations
from campussync.flows.ods.context import Context
from campussync.flows.ods.relations import quote
from campussync.flows.ods.settings import OdsSettings
from campussync.flows.ods.tracing import Tracer

SQL = load_queries(__file__, "lingering")


class _Column(NamedTuple):
    table: str
    relation: str
    name: str
    is_behind: bool


def mark_composites(target: Connection, settings: OdsSettings) -> None:
    """Call it before the reload: once a column has left its table, nothing can be traced to it."""
    if not (secret := {(each.table, each.name.lower()) for each in _in_tables(target, settings)}):
        return
    tracer = Tracer(target, settings)
    for name in tracer.composites:
        if columns := [column for column, sources in tracer.sources(name).items() if sources & secret]:
            target.execute(SQL["mark"], {"name": name, "columns": columns})


def settle(context: Context) -> dict[str, list[str]]:
    """Gives their rights back to those that have caught up. Returns the columns to close, by relation."""
    target, settings = context.target, context.settings
    if not relations.exists(target, "campussync_ods.narrowed"):
        return {}
    names, to_close = settings.names, defaultdict(list)
    secret = [(each.relation, each.name, each.is_behind) for each in _in_tables(target, settings)]
    if not secret:  # A composite that took its table's reload as changes was not computed in full.
        with target.transaction():
            for [relation] in target.execute(SQL["unmark_current"], {"configured": names}).fetchall():
                target.execute(f"ANALYZE {relation}")  # Its statistics quote the old values.
    secret += target.execute(SQL["marked"], {"configured": names}).fetchall()
    for relation, column, is_behind in secret:
        if is_behind:
            to_close[relation].append(column)
    with target.transaction():
        for relation, columns in to_close.items():
            target.execute(SQL["remember_rights"], {"relation": relation, "closed": columns})
        which = {"names": names, "secret": [relation for relation, *_ in secret]}
        for relation, reader, is_grantable, is_intact in target.execute(SQL["rights_to_give_back"], which).fetchall():
            if is_intact:
                target.execute(f"GRANT SELECT ON {relation} TO {reader} {'WITH GRANT OPTION' * is_grantable}")
            then = "may read all of it again" if is_intact else "needs a new grant to read all of it"
            context.note(relation, f"It has caught up, and {reader} {then}.")
    return to_close


def _in_tables(target: Connection, settings: OdsSettings) -> list[_Column]:
    selections = {name: settings.selection(name) for name in settings.guarded}

    def is_plain_secret(column: _Column) -> bool:
        selection, name = selections[column.table], column.name.lower()
        if name not in selection.hashed:
            return selection.is_secret(name)
        query = SQL["first_value_is_plain"].format(relation=column.relation, column=quote(column.name))
        return target.execute(query).rowcount > 0

    columns = target.execute(SQL["columns"], {"names": [*selections]}).fetchall() if selections else []
    return list(filter(is_plain_secret, map(_Column._make, columns)))
