"""Small pieces of PostgreSQL that serve any table, whatever its columns."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from psycopg import errors
from psycopg.sql import Identifier, Literal

from campussync.core.config.settings import is_loopback
from campussync.core.database import Connection, one
from campussync.core.errors import PermanentError
from campussync.core.guards import identities
from campussync.flows.ods.domain.models import Bound, Column

STANDARD = """
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, MDY'; SET LOCAL IntervalStyle = 'postgres';
    SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = 'hex'; SET LOCAL lc_monetary = 'C';
    SET LOCAL row_security = off; SET LOCAL jit = off; SET LOCAL statement_timeout = '14min';
    SET LOCAL idle_in_transaction_session_timeout = '15min'
"""
"""For this transaction: write each value as the same text on any server, and fail rather than hide rows."""


def quote(*names: str) -> str:
    return Identifier(*names).as_string()


def literal(value: str | None) -> str:
    return Literal(value).as_string().strip()


def names(columns: Iterable[Column], prefix: str = "") -> str:
    return ", ".join(prefix + quote(column.name) for column in columns)


def definitions(columns: Iterable[Column]) -> str:
    return ", ".join(
        f"{quote(column.name)} {column.stored_as or column.type}"
        + (f" COLLATE {column.default_collation}" if column.default_collation else "")
        for column in columns
    )


def between(key: Sequence[str], low: Bound, high: Bound) -> str:
    columns = ", ".join(map(quote, key))
    ends = ((">=", low), ("<", high))
    return " AND ".join(f"({columns}) {sign} ({', '.join(map(literal, end))})" for sign, end in ends if end) or "true"


@contextmanager
def naming_missing_rights() -> Iterator[None]:
    try:
        yield
    except errors.InsufficientPrivilege as error:
        raise PermanentError(
            f"A login lacks a right: {error.diag.message_primary}. Grant it, and run this again."
        ) from None


def displace_autovacuum(table: str) -> str:
    """Statements to run before DDL. Autovacuum gives way only to a request that has waited a whole second.

    This lock can wait that long without holding up a reader or a writer. The DDL's own then waits half a second,
    which is also too short for anyone else to be chosen as the victim of a deadlock.
    """
    return (
        f"SET LOCAL lock_timeout = '3s'; LOCK TABLE {table} IN SHARE UPDATE EXCLUSIVE MODE; "
        "SET LOCAL lock_timeout = '500ms';"
    )


def checksum(database: Connection, rows: str) -> tuple[int, int]:
    query = f'SELECT count(*), sum(hashtextextended(ROW(r.*)::text COLLATE "C", 0)) FROM ({rows}) AS r'
    count, total = one(database.execute(query))
    return count, int(total or 0)


def identity(database: Connection) -> str:
    """A clone made from disk has its original's cluster id, so the host counts too."""
    host = database.info.host
    return identities.of_database(database) + ("" if is_loopback(host) or host.startswith("/") else f" on {host}")


def exists(database: Connection, relation: str) -> bool:
    return bool(one(database.execute("SELECT to_regclass(%s) IS NOT NULL", [relation]))[0])


def has_key(database: Connection, table: str) -> bool:
    query = "SELECT FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'"
    return database.execute(query, [table]).rowcount > 0


def has_rows(database: Connection, relation: str) -> bool:
    return bool(one(database.execute(f"SELECT EXISTS (SELECT FROM {relation})"))[0])


def identify_rows(database: Connection, table: str) -> None:
    """Call it before deleting from a table that has no key, which a publication would otherwise forbid."""
    query = """
        SELECT FROM pg_class WHERE oid = %s::regclass AND relreplident = 'd' AND EXISTS (SELECT FROM pg_publication)
           AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)
    """
    if database.execute(query, [table]).rowcount:
        database.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")


def make_private(database: Connection, relation: str) -> None:
    """Take back what default privileges have granted on a new relation."""
    query = """
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) WHERE oid = %s::regclass AND grantee <> relowner
    """
    for (grantee,) in database.execute(query, [relation]).fetchall():
        database.execute(f"REVOKE ALL ON {relation} FROM {grantee}")


def cost(database: Connection, query: str) -> float:
    return float(one(database.execute(f"EXPLAIN (FORMAT json) {query}"))[0][0]["Plan"]["Total Cost"])


def copy_in(database: Connection, relation: str, rows: Iterable[bytes | bytearray]) -> int:
    cursor = database.cursor()
    with cursor.copy(f"COPY {relation} FROM STDIN (FORMAT binary)") as copy:
        for data in rows:
            copy.write(data)
    return cursor.rowcount


def differences(
    database: Connection, table: str, wanted: str, within: str = "true", columns: str = "r.*", among: str = "true"
) -> tuple[int, int]:
    """Compare two tables as bags of rows, and return how many rows `table` lacks and has in excess.

    Only the rows of `table` that meet the condition `within` count, and of both only those that meet `among`.
    Until the transaction ends, pg_temp.unmatched has their places: `ours` in `table`, `theirs` in `wanted`.
    """
    row = f'ROW({columns})::text COLLATE "C"'
    database.execute(f"""
        CREATE TEMP TABLE unmatched ON COMMIT DROP AS
        WITH each AS (  -- OFFSET keeps a row from being written out once for each hash.
            (SELECT ctid AS place, 1 AS side, {row} AS text FROM {table} AS r WHERE {within} AND {among} OFFSET 0)
            UNION ALL
            (SELECT ctid, -1, {row} FROM {wanted} AS r WHERE {among} OFFSET 0)
        ), hashed AS (
            SELECT place, side, hashtextextended(text, 1) AS one, hashtextextended(text, 2) AS two FROM each
        ), weighed AS (
            SELECT *, side * sum(side) OVER (PARTITION BY one, two) AS surplus FROM hashed
        ), numbered AS (
            SELECT *, row_number() OVER (PARTITION BY one, two) AS nth FROM weighed WHERE surplus > 0
        )
        SELECT CASE side WHEN 1 THEN place END AS ours, CASE side WHEN -1 THEN place END AS theirs
        FROM numbered WHERE nth <= surplus
    """)
    lacking, excess = one(database.execute("SELECT count(theirs), count(ours) FROM pg_temp.unmatched"))
    return lacking, excess


def mend(database: Connection, table: str, wanted: str) -> None:
    """Remove the `differences` that were just found."""
    excess = "ctid = ANY (ARRAY(SELECT ours FROM pg_temp.unmatched WHERE ours IS NOT NULL))"
    lacking = "ctid = ANY (ARRAY(SELECT theirs FROM pg_temp.unmatched WHERE theirs IS NOT NULL))"
    database.execute(f"DELETE FROM {table} WHERE {excess}")
    database.execute(f"INSERT INTO {table} SELECT * FROM {wanted} WHERE {lacking}")
