"""Gives an error to a REPEATABLE READ transaction that would see a reloaded table at another moment than the rest.

PostgreSQL shows an older snapshot the new table as it was then, and offers no hook on reading. But its planner
evaluates the constant expressions of a table's extended statistics, for every role and through every view. A tripwire
is such an object, whose expression fails in a snapshot that cannot see the object itself.
"""

import secrets
from contextlib import suppress

from psycopg import errors

from campussync.core.database import Connection, load_queries
from campussync.flows.ods.relations import literal

SQL = load_queries(__file__, "tripwires")


def lay(target: Connection, table: str) -> None:
    """Call it in the transaction that replaces or rewrites the table."""
    name, spelled = f"tripwire_{secrets.token_hex(8)}", literal(table.replace('"', ""))
    target.execute(SQL["lay"].format(name=name, table=table, spelled=spelled))


def clear(target: Connection) -> None:
    """Those that no snapshot is old enough to meet. One whose table is busy, or just gone, is left to the next run."""
    for (name,) in target.execute(SQL["spent"]).fetchall():
        with suppress(errors.LockNotAvailable, errors.InternalError_), target.transaction():
            target.execute(f"SET LOCAL lock_timeout = '10ms'; DROP STATISTICS IF EXISTS campussync_ods.{name}")
