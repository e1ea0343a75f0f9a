"""Gives the ODS the source's enums, composite types, collations and citext, so that a SELECT means the same in both."""

from typing import Any

from psycopg import errors

from campussync.core.database import Connection, load_queries, one, records
from campussync.core.errors import Hold
from campussync.flows.ods import registry
from campussync.flows.ods.domain.models import Shape, SourceType
from campussync.flows.ods.domain.naming import digest
from campussync.flows.ods.relations import literal, quote

SQL = load_queries(__file__, "source_types")
COLLATIONS = "campussync_collations"
"""The schema of the source's default collation. Columns depend on it, so it outlasts an uninstall."""
FOLDING = "made_by_campussync_folding_"
_MARK = "Copied from the source by campussync."


def collations(database: Connection, ids: list[int]) -> dict[int, dict[str, Any]]:
    return {row["oid"]: row for row in records(database.execute(SQL["collations"], {"ids": ids}))} if ids else {}


def default_collation(database: Connection) -> SourceType:
    """A collation that the ODS could make to compare text as this database does by default."""
    provider, collate, ctype, locale, rules = one(database.execute(SQL["default_collation"]))
    if provider == "c":
        options = f"provider = libc, lc_collate = {_in_utf8(collate)}, lc_ctype = {_in_utf8(ctype)}"
    else:
        options = f"provider = {'builtin' if provider == 'b' else 'icu'}, locale = {literal(locale)}"
        options += f", rules = {literal(rules)}" if rules else ""
    return SourceType("default collation", COLLATIONS, f"source_{digest(options)[:8]}", (options,))


def _in_utf8(locale: str) -> str:
    """One spelling for en_US, en_US.utf8 and en_US.ISO-8859-1, in the encoding of the ODS."""
    return literal("C" if locale in ("C", "POSIX") else f"{locale.partition('.')[0].partition('@')[0]}.UTF-8")


def find_citext(target: Connection) -> None:
    """Until the transaction ends."""
    target.execute(SQL["find_citext"])


def ensure(target: Connection, shape: Shape) -> None:
    """Call it in the transaction that creates a table of this shape. Tables that are there keep the types they have."""
    if not shape.types:
        return
    target.execute("SET LOCAL lock_timeout = '10s'; SELECT pg_advisory_xact_lock(hashtext('campussync types'))")
    target.execute("SET LOCAL lock_timeout = '500ms'")
    for (name,) in target.execute(SQL["superseded"], {"mark": _MARK}).fetchall():
        target.execute(f"DROP TYPE {name}")
    makers = {
        "enum": _enum,
        "composite": _composite,
        "collation": _collation,
        "default collation": _default_collation,
        "citext": _citext,
    }
    for each in shape.types:
        registry.create_schema(target, each.schema)
        makers[each.kind](target, each)


def require_same_folding(target: Connection, shape: Shape, relation: str) -> None:
    """citext folds letters by the database's default alone. So refuse a value that the source would fold otherwise."""
    for column in shape.columns:
        if column.default_collation and column.stored_as:  # Only citext has both.
            same = " = ".join(
                f"convert_to(lower({quote(column.name)}::text COLLATE {collation}), 'UTF8')"
                for collation in ('"default"', column.default_collation)
            )
            target.execute(f"ALTER TABLE {relation} ADD CONSTRAINT {FOLDING}{column.position} CHECK ({same})")


def _enum(target: Connection, wanted: SourceType) -> None:
    """A label that the source has renamed stays, unused, beside its successor."""
    name, labels = quote(wanted.schema, wanted.name), list(wanted.definition)
    comment, present, oid = target.execute(SQL["type"], {"name": name}).fetchone() or (None, None, None)
    shared = [label for label in present or () if label in labels]
    if shared == labels:
        return
    if comment == _MARK and shared and shared == [label for label in labels if label in shared]:
        for n, label in enumerate(labels):
            place = f"AFTER {literal(labels[n - 1])}" if n else f"BEFORE {literal(shared[0])}"
            target.execute(f"ALTER TYPE {name} ADD VALUE IF NOT EXISTS {literal(label)} {place}")
    else:
        _create(target, wanted, f"ENUM ({', '.join(map(literal, labels))})", _MARK, comment, oid)


def _composite(target: Connection, wanted: SourceType) -> None:
    name = quote(wanted.schema, wanted.name)
    comment, _, oid = target.execute(SQL["type"], {"name": name}).fetchone() or (None, None, None)
    query = """
        SELECT EXISTS (SELECT FROM pg_attribute JOIN pg_type AS whole ON attrelid = typrelid
                       WHERE whole.oid = %s AND atttypid::regtype::text LIKE '%%superseded\\_%%')
    """
    mark = f"{_MARK} {digest(wanted.definition)[:8]}"
    if comment != mark or one(target.execute(query, [oid]))[0]:
        _create(target, wanted, f"({', '.join(wanted.definition)})", mark, comment, oid)


def _create(target: Connection, wanted: SourceType, body: str, mark: str, comment: str | None, oid: int | None) -> None:
    """One that is there already steps aside, and is dropped once no table uses it."""
    name = quote(wanted.schema, wanted.name)
    if oid and not (comment or "").startswith(_MARK):
        raise Hold(f"The ODS has another type called {wanted}, which campussync did not create. Rename or drop it.")
    if oid:
        target.execute(f"ALTER TYPE {name} RENAME TO superseded_{oid}")
    target.execute(f"CREATE TYPE {name} AS {body}; COMMENT ON TYPE {name} IS {literal(mark)}")


def _collation(target: Connection, wanted: SourceType) -> None:
    name, [options] = quote(wanted.schema, wanted.name), wanted.definition
    [oid] = one(target.execute(SQL["collation"], {"name": name}))
    if oid and wanted.schema != "pg_catalog" and collations(target, [oid])[oid]["options"] != options:
        raise Hold(f"The ODS has a collation called {wanted} that is not like the source's ({options}). Rename it.")
    if not (oid or _create_collation(target, wanted)):
        raise Hold(
            f"One of its columns has the collation {wanted} ({options}), which the ODS lacks and campussync could "
            "not create. Have the ODS's DBA create it, or exclude the column."
        )


def _default_collation(target: Connection, wanted: SourceType) -> None:
    """Any collation of that name will do: it is how a DBA chooses a stand-in for a locale that the server lacks."""
    [oid] = one(target.execute(SQL["collation"], {"name": quote(wanted.schema, wanted.name)}))
    if not (oid or _create_collation(target, wanted)):
        raise Hold(
            f"The ODS's server lacks the source's default collation ({wanted.definition[0]}), so text would sort "
            f"differently there. Install that locale, or choose the nearest as the ODS's login: `CREATE SCHEMA IF NOT "
            f'EXISTS {wanted.schema}; CREATE COLLATION {wanted} FROM "en-US-x-icu"`.'
        )


def _create_collation(target: Connection, wanted: SourceType) -> bool:
    try:
        with target.transaction():
            target.execute(f"CREATE COLLATION {quote(wanted.schema, wanted.name)} ({wanted.definition[0]})")
    except (
        errors.InvalidParameterValue,
        errors.InvalidObjectDefinition,
        errors.FeatureNotSupported,
        errors.InsufficientPrivilege,
        errors.SyntaxError,  # An older server does not know `rules`.
    ):
        return False
    return True


def _citext(target: Connection, wanted: SourceType) -> None:
    schema, is_available = one(target.execute(SQL["citext"]))
    if not is_available:
        raise Hold("One of its columns is citext, an extension that the ODS's server lacks. Install it there.")
    if schema is None:
        target.execute(f"CREATE EXTENSION citext SCHEMA {quote(wanted.schema)}")
    elif schema != wanted.schema:
        raise Hold(
            f"One of its columns is {wanted}, but the ODS has that extension in {schema}. "
            f"Run `ALTER EXTENSION citext SET SCHEMA {quote(wanted.schema)}` there."
        )
