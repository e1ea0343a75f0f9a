"""Gives a table its successor's columns and rows, where something is tied to the table itself and not to its name."""

import psycopg

from campussync.core.database import Connection, load_queries
from campussync.core.errors import Hold
from campussync.flows.ods import relations
from campussync.flows.ods.loading import tripwires
from campussync.flows.ods.relations import quote

SQL = load_queries(__file__, "refilling")


def refill(target: Connection, table: str, successor: str, tied: str) -> list[str]:
    """`tied` names what keeps the table from being replaced. Returns the indexes that went with a column."""
    indexes, file = _index_names(target, table), _file(target, table)
    try:
        key = _reshape(target, table, successor, tied)
        if key:
            _write_keys(target, table, successor, key)
        else:
            relations.identify_rows(target, table)
            relations.differences(target, table, successor)
            relations.mend(target, table, successor)
            target.execute("DROP TABLE pg_temp.unmatched")
    except (psycopg.errors.DependentObjectsStillExist, psycopg.NotSupportedError, psycopg.ProgrammingError) as error:
        raise _stuck(tied, str(error.diag.message_primary), str(error)) from None
    except (psycopg.IntegrityError, psycopg.DataError) as error:  # Its words may quote a row.
        raise _stuck(tied, f"{error.diag.constraint_name or 'a column'} refuses its new rows", str(error)) from None
    target.execute(f"DROP TABLE {successor}; ANALYZE {table}")  # Old statistics would quote a column now hashed.
    if _file(target, table) != file:  # An older snapshot would find it empty.
        tripwires.lay(target, table)
    return sorted(indexes - _index_names(target, table))


def _stuck(tied: str, why: str, detail: str | None = None) -> Hold:
    what = f"The new table is ready, but the {tied} in the ODS is tied to the old one, which cannot be changed: {why}."
    return Hold(f"{what} Change or drop it.", detail=detail)


def _file(target: Connection, table: str) -> object:
    return target.execute("SELECT pg_relation_filenode(%s)", [table]).fetchone()


def _index_names(target: Connection, table: str) -> set[str]:
    return {name for (name,) in target.execute(SQL["index_names"], {"table": table})}


def _columns(target: Connection, table: str) -> dict[str, str]:
    return dict(target.execute(SQL["columns"], {"table": table}).fetchall())


def _key(target: Connection, table: str) -> tuple[str, list[str]]:
    name, columns = target.execute(SQL["key"], {"table": table}).fetchone() or ("", [])
    return name, columns


def _reshape(target: Connection, table: str, successor: str, tied: str) -> list[str]:
    """Returns the key."""
    old, new = _columns(target, table), _columns(target, successor)
    (constraint, old_key), (_, key) = _key(target, table), _key(target, successor)
    if [*(name for name in old if name in new), *(name for name in new if name not in old)] != list(new):
        raise _stuck(tied, "its columns are in another order now")
    if target.execute(SQL["guards_columns"], {"table": table, "columns": sorted(old.keys() - new.keys())}).rowcount:
        raise _stuck(tied, "a constraint needs a column that is gone")
    changes = [f"DROP CONSTRAINT {quote(constraint)}"] * bool(old_key and old_key != key)
    changes += [f"ALTER {quote(name)} DROP NOT NULL" for name in old_key if name not in key]
    changes += [f"DROP {quote(name)}" for name in old if name not in new]
    for name, type_ in new.items():
        if name not in old:
            changes.append(f"ADD {quote(name)} {type_}")
        elif old[name] != type_:
            cast = f"{quote(name)}::text::{type_.partition(' COLLATE ')[0]}"
            changes.append(f"ALTER {quote(name)} TYPE {type_} USING {cast}")
    for change in changes:
        target.execute(f"ALTER TABLE {table} {change}")
    if key and key != old_key:
        target.execute(f"TRUNCATE {table}; ALTER TABLE {table} ADD PRIMARY KEY ({', '.join(map(quote, key))})")
    return key


def _write_keys(target: Connection, table: str, successor: str, key: list[str]) -> None:
    """A row that stays is updated, as deleting it might cascade into someone's own table."""
    columns = list(map(quote, _columns(target, table)))
    parts = {
        "key": ", ".join(map(quote, key)),
        "same_key": " AND ".join(f"t.{name} = s.{name}" for name in map(quote, key)),
        "columns": ", ".join(columns),
        "excluded": ", ".join(f"excluded.{name}" for name in columns),
    }
    target.execute(SQL["write_keys"].format(table=table, successor=successor, **parts))
