"""The ODS's own records, which it keeps in its schema campussync_ods."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from psycopg import errors

from campussync.core.database import Connection, load_queries
from campussync.core.errors import Hold
from campussync.core.runs import leases
from campussync.flows.ods import relations
from campussync.flows.ods.domain.models import Copy, Shape
from campussync.flows.ods.domain.naming import slug

SQL = load_queries(__file__, "registry")
SCHEMA = "campussync_ods"
_FORMATS = sorted((Path(__file__).parent / "sql" / "formats").glob("*.sql"))
UNPUBLISHED = "a later release had not published all its changes"
"""Version 0.1 knows no stages, so after a rollback it must reload a table that has one. Only it heeds this reason."""


def mlog(name: str) -> str:
    """An empty table with the columns that we gave a base table."""
    return f"{SCHEMA}.mlog_{slug(name)}"


def create_mlog(target: Connection, shape: Shape) -> None:
    table = mlog(shape.name)
    target.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({relations.definitions(shape.columns)})")


def stage(name: str) -> str:
    """Where a base table's changes wait to be published."""
    return f"{SCHEMA}.stage_{slug(name)}"


def shadow(name: str) -> str:
    """The table that is being filled to take this one's place."""
    return f"{SCHEMA}.load_{slug(name)}"


def mark(name: str) -> str:
    """The constraint by which we know a table that we made. Unlike an oid, it survives a dump and restore."""
    return f"made_by_campussync_{slug(name)}"


def add_mark(target: Connection, name: str, relation: str) -> None:
    target.execute(f"ALTER TABLE {relation} ADD CONSTRAINT {mark(name)} CHECK (true) NOT VALID")


def is_installed(target: Connection) -> bool:
    return relations.exists(target, f"{SCHEMA}.origin")


def install(target: Connection) -> None:
    """Create the records, or bring them to the present format. Each file of sql/formats is applied once."""
    if _missing_formats(target):
        _add_formats(target)
    with target.transaction():
        if target.execute(SQL["notice_rollback"]).rowcount:
            _return_from_rollback(target)


def _add_formats(target: Connection) -> None:
    with target.transaction():
        target.execute(f"SET LOCAL lock_timeout = '3s'; SELECT pg_advisory_xact_lock(hashtext('{SCHEMA}'))")
        missing = _missing_formats(target)
        for file in missing:
            target.execute(file.read_text())
        target.execute(SQL["create_formats"])
        target.execute(SQL["note_formats"], {"names": [file.stem for file in _FORMATS]})
        if _FORMATS[0] in missing:
            leases.create_fences(target)


def _return_from_rollback(target: Connection) -> None:
    """Version 0.1 has been at work. What was staged before that may be older than the table is now."""
    for name, was_unpublished in target.execute(SQL["forget_what_was_derived"], {"unpublished": UNPUBLISHED}):
        if was_unpublished or relations.exists(target, stage(name)):
            want_reload(target, name, "an earlier release ran while its changes waited")


def _missing_formats(target: Connection) -> list[Path]:
    if relations.exists(target, f"{SCHEMA}.formats"):
        applied = {name for (name,) in target.execute(f"SELECT name FROM {SCHEMA}.formats")}
        return [file for file in _FORMATS if file.stem not in applied]
    return _FORMATS[1:] if is_installed(target) else _FORMATS  # Format 1 kept no such list.


def moment(target: Connection) -> datetime | None:
    """When the source was as the ODS now shows it, apart from what is marked as behind."""
    query = f"SELECT (to_jsonb(origin) ->> 'moment')::timestamptz FROM {SCHEMA}.origin"  # Format 1 has none.
    row = target.execute(query).fetchone() if is_installed(target) else None
    return row[0] if row else None


def copies(target: Connection, names: Sequence[str]) -> dict[str, Copy]:
    wanted = {"names": list(names), "mlogs": list(map(mlog, names)), "marks": list(map(mark, names))}
    wanted["stages"] = list(map(stage, names))
    rows = target.execute(SQL["copies"], wanted | {"unpublished": UNPUBLISHED}) if is_installed(target) else ()
    return {row[0]: Copy(*row) for row in rows}


def names(target: Connection) -> list[str]:
    rows = target.execute(f"SELECT name FROM {SCHEMA}.tables") if is_installed(target) else ()
    return [name for (name,) in rows]


def known_columns(target: Connection) -> dict[str, set[str]]:
    rows = target.execute(SQL["known_columns"]) if is_installed(target) else ()
    return {name: {column.lower() for column in columns} for name, columns in rows}


def require_ours(
    target: Connection, name: str, relation: str, *, registered: bool, what: str = "a table of that name"
) -> None:
    """Hold if something stands under this name that we did not create."""
    if registered and target.execute(SQL["is_marked"], {"relation": relation, "mark": mark(name)}).rowcount:
        return
    if relations.exists(target, relation):
        raise Hold(f"The ODS already has {what}, which campussync did not create. Rename or drop it.")


def require_unpublished(target: Connection) -> None:
    """Our work tables come and go, and hold rows of no moment. They cannot be unlogged, as purged logs rely on them."""
    if row := target.execute(SQL["publication_of_all"]).fetchone():
        raise Hold(
            f"The ODS's publication {row[0]} is FOR ALL TABLES, so its subscribers would be sent campussync's work "
            "tables, and stop at the first that they lack. Publish FOR TABLES IN SCHEMA, or by table, instead."
        )


def create_schema(target: Connection, schema: str) -> None:
    """Asks first, because even IF NOT EXISTS needs the right to create one."""
    query = "SELECT FROM pg_namespace WHERE nspname = %s"
    if not target.execute(query, [schema]).rowcount:
        with suppress(errors.UniqueViolation, errors.DuplicateSchema), target.transaction():  # Another worker made it.
            target.execute(f"CREATE SCHEMA {relations.quote(schema)}")


def want_reload(target: Connection, name: str, why: str | None) -> None:
    """Abandon any load of the table. Given a reason, stop applying its log too."""
    target.execute(SQL["want_reload"], {"name": name, "why": why})
    target.execute(f"DROP TABLE IF EXISTS {shadow(name)}" + (f", {stage(name)}" if why else ""))


def note_unpublished(target: Connection, name: str) -> None:
    """Call it in the transaction that gives a table a stage or a load."""
    target.execute(SQL["note_unpublished"], {"name": name, "unpublished": UNPUBLISHED})


def drop_stage(target: Connection, name: str) -> None:
    target.execute(f"DROP TABLE {stage(name)}")
    target.execute(SQL["note_published"], {"name": name, "unpublished": UNPUBLISHED})


def note_change(target: Connection, name: str, relation: str) -> None:
    """Call it in the transaction that changes a table, so that the materialized views on it follow."""
    query = f"INSERT INTO {SCHEMA}.changes (name, relation, reloaded, mapped) VALUES (%s, %s, false, true)"
    target.execute(query, [name, relation])
