"""Keeps the rights that a freeze took from its originals no wider than theirs, when those are narrowed later."""

from campussync.core.database import load_queries
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain import naming
from campussync.flows.ods.relations import quote

SQL = load_queries(__file__, "freezing")


def narrow(context: Context) -> None:
    """Each is taken back once, so a right that someone then grants on the freeze itself stays."""
    target = context.target
    for schema, table, original, reader, column in target.execute(SQL["outdated_rights"]).fetchall():
        with target.transaction():
            columns = f"({quote(column)})" if column else ""
            target.execute(f"REVOKE SELECT {columns} ON {quote(schema, table)} FROM {reader} CASCADE")
            target.execute(SQL["forget_right"], {"schema": schema, "table": table, "reader": reader, "column": column})
        text = f"{reader} may no longer read all of {original}, so its right to this copy was taken back."
        context.note(naming.join(schema, table), text)
