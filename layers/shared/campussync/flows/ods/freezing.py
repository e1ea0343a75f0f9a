"""A freeze: copies of tables and composites from one moment, in a schema of their own that nothing later changes."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from psycopg import errors

from campussync.core import database, runs
from campussync.core.database import Connection, load_queries, one
from campussync.core.errors import BadInput, Hold, PermanentError, RetryLater
from campussync.core.models import unknown
from campussync.core.runs.steps import Step
from campussync.flows.ods import catalog, registry, relations, store, tracing, withholding
from campussync.flows.ods.domain import naming
from campussync.flows.ods.domain.models import FreezeArguments
from campussync.flows.ods.relations import literal, quote
from campussync.flows.ods.settings import OdsSettings

SQL = load_queries(__file__, "freezing")


@dataclass(frozen=True)
class _Original:
    name: str
    relation: str
    key: list[str]
    moment: datetime | None
    behind_why: str | None


def check(ledger: Connection, settings: OdsSettings, arguments: FreezeArguments) -> None:
    _chosen(settings, arguments)
    with database.borrow(settings.target, "the ODS") as target:
        _require_unused(target, arguments.schema_name)


def freeze(step: Step) -> None:
    settings, arguments = step.settings(OdsSettings), FreezeArguments.model_validate(step.run.parameters)
    names, schema = _chosen(settings, arguments), arguments.schema_name
    with relations.naming_missing_rights(), database.borrow(settings.target, "the ODS") as target:
        if not registry.moment(target):
            raise PermanentError("The ODS has no moment to freeze yet. Run `campussync ods refresh` first.")
        if step.run.is_dry:
            for original, table in _table_names(_originals(target, names)):
                store.note(step.ledger, step.run, original.name, f"It would be copied to {naming.join(schema, table)}.")
            return
        registry.require_unpublished(target)
        registry.install(target)
        if not one(target.execute(SQL["made_by_run"], {"run": step.run.id}))[0]:  # This step may be a retry.
            _copy_all(step, target, names, schema)
        tables, rows, moment = one(target.execute(SQL["made_by_run"], {"run": step.run.id}))
    runs.add_counts(step.ledger, step.run.id, {} if step.run.counts else {"tables": tables, "upserted": rows})
    store.note(step.ledger, step.run, schema, f"It holds the source as it was at {moment:%Y-%m-%d %H:%M:%S %Z}.")


def _chosen(settings: OdsSettings, arguments: FreezeArguments) -> list[str]:
    known = [*catalog.as_copied(settings).tables, *settings.definitions]
    for name in arguments.tables:
        if name not in known:
            fault = unknown("table or composite", name, known)
            raise BadInput(f"tables: {fault}", fields={"tables": fault})
    return list(dict.fromkeys(arguments.tables or known))


def _require_unused(target: Connection, schema: str) -> None:
    if target.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount:
        fault = f"the ODS already has a schema {schema}, and a freeze is never replaced."
        raise BadInput(f"name: {fault}", fields={"name": fault})


def _originals(target: Connection, names: list[str]) -> list[_Original]:
    found = {row[0]: _Original(*row) for row in target.execute(SQL["originals"], {"names": names})}
    for name in names:
        if name not in found or found[name].behind_why:
            # The cause may be mended while this message still stands, so it is not repeated here.
            state = "was behind the others" if name in found else "had not been loaded"
            raise Hold(
                f"Nothing was frozen, as {name} {state}. `campussync search {name}` says where it stands. Freeze again "
                "once it is loaded and current, or name only the tables that you need."
            )
    return [found[name] for name in names]


def _table_names(originals: list[_Original]) -> list[tuple[_Original, str]]:
    """Each keeps its name. Where two schemas have the same, the schema goes in front."""
    parts = [naming.split(each.name) for each in originals]
    uses = Counter(table for _, table in parts)
    names = [table if uses[table] == 1 else f"{schema}_{table}" for schema, table in parts]
    uses = Counter(names)
    return [
        (original, name if uses[name] == 1 and len(name.encode()) < 64 else naming.slug(original.name))
        for original, name in zip(originals, names, strict=True)
    ]


def _copy_all(step: Step, target: Connection, names: list[str], schema: str) -> None:
    """One snapshot is one moment, so refreshes go on meanwhile. The locks come first, to keep swaps out."""
    locked = ", ".join(each.relation for each in _originals(target, names))
    try:
        with target.transaction():
            target.execute(f"""
                SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {relations.STANDARD}; SET LOCAL lock_timeout = '5s';
                SET LOCAL statement_timeout = {max(1, int(step.deadline.seconds_left() * 1000))};
                LOCK TABLE {locked} IN ACCESS SHARE MODE
            """)
            _require_unused(target, schema)
            target.execute(SQL["create"].format(schema=schema))
            target.execute(SQL["forget_dropped"], {"schema": schema})
            copies = _table_names(_originals(target, names))
            for original, table in copies:
                if not step.deadline.allows():
                    raise errors.QueryCanceled
                _copy(step, target, original, schema, table)
            for (grantee,) in target.execute(SQL["given_by_default"], {"schema": schema}).fetchall():
                target.execute(f"REVOKE ALL ON ALL TABLES IN SCHEMA {schema} FROM {grantee}")
                target.execute(f"REVOKE ALL ON SCHEMA {schema} FROM {grantee}")
            settings = step.settings(OdsSettings)
            tracer = tracing.Tracer(target, settings)
            for original, table in copies:
                _admit_readers(step, target, original, schema, table)
                tracer.record(original.name, schema, table)
            # A table may have yet to be reloaded without a column.
            withholding.withhold(step, settings, target, [quote(schema, table) for _, table in copies])
    except errors.LockNotAvailable:
        raise RetryLater("waiting for a lock that someone holds on one of the tables") from None
    except (errors.QueryCanceled, errors.OutOfMemory):
        raise Hold("Nothing was frozen, as that is more than one transaction can copy. Name fewer tables.") from None


def _copy(step: Step, target: Connection, original: _Original, schema: str, name: str) -> None:
    table, composite = quote(schema, name), step.settings(OdsSettings).definitions.get(original.name)
    key = list(composite.key) if composite else original.key
    target.execute(f"CREATE TABLE {table} (LIKE {original.relation} INCLUDING COMMENTS)")
    rows = target.execute(f"INSERT INTO {table} TABLE {original.relation}").rowcount
    if key:
        target.execute(f"CREATE INDEX {naming.slug(original.name)}_key ON {table} ({', '.join(map(quote, key))})")
    about = f"{original.name} as it was at {original.moment:%Y-%m-%d %H:%M:%S %Z}. {step.run.reason or ''}".strip()
    target.execute(f"COMMENT ON TABLE {table} IS {literal(about)}; {SQL['seal'].format(table=table, schema=schema)}")
    row = {"schema": schema, "table": name, "original": original.name, "key": key, "rows": rows}
    target.execute(SQL["record"], row | {"moment": original.moment, "run": step.run.id, "reason": step.run.reason})


def _admit_readers(step: Step, target: Connection, original: _Original, schema: str, name: str) -> None:
    """A policy's answer depends on live tables, so a copy of one could show other rows than the original did."""
    table, query = quote(schema, name), "SELECT relrowsecurity FROM pg_class WHERE oid = %s::regclass"
    if one(target.execute(query, [original.relation]))[0]:
        target.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        text = f"It has row-level security, so {naming.join(schema, name)} shows no rows until you give it a policy."
        store.note(step.ledger, step.run, original.name, text)
    for reader, column in target.execute(SQL["readers"], {"relation": original.relation}).fetchall():
        columns = f"({quote(column)})" if column else ""
        target.execute(f"GRANT USAGE ON SCHEMA {schema} TO {reader}; GRANT SELECT {columns} ON {table} TO {reader}")
        right = {"schema": schema, "table": name, "reader": reader, "column": column or ""}
        target.execute(SQL["note_right"], right | {"original": original.relation})
