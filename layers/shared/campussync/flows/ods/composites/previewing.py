"""Tells an author which way each composite will go, before the configuration is stored."""

import psycopg

from campussync.core import database
from campussync.core.database import Connection
from campussync.core.errors import BadInput, Hold, PermanentError, TransientError
from campussync.flows.ods import adapters, registry, relations, source_types
from campussync.flows.ods.composites import inspection, plans
from campussync.flows.ods.composites.composite_files import Composite
from campussync.flows.ods.context import is_refusal
from campussync.flows.ods.domain import naming
from campussync.flows.ods.relations import quote
from campussync.flows.ods.settings import OdsSettings

_NAMES = "SELECT nspname, relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace WHERE relkind <> 'i'"


def preview(settings: OdsSettings) -> list[str]:
    """Raises BadInput for a composite that names something which is neither configured nor in the ODS."""
    if not settings.definitions:
        return []
    try:
        with database.borrow(settings.target, "the ODS") as target, target.transaction(force_rollback=True):
            target.execute("SET LOCAL lock_timeout = '2s'; SET LOCAL statement_timeout = '10s'")
            return _preview(target, settings)
    except (PermanentError, TransientError, psycopg.OperationalError) as error:
        if isinstance(error, BadInput):
            raise
        return [
            "A database did not answer, so the composites were not tried. The catalog will say which way each goes."
        ]


def _preview(target: Connection, settings: OdsSettings) -> list[str]:
    """Whatever the ODS does not have yet is made empty, in a transaction that is rolled back."""
    settings = settings.among({table for each in settings.definitions.values() for table in each.tables})
    tracked, waiting = set(settings.names), dict(settings.definitions)
    present = {naming.join(*row) for row in target.execute(_NAMES)}
    for composite in waiting.values():
        if unknown := [table for table in composite.tables if table not in tracked and table not in present]:
            fault = f"it reads {unknown[0]}, which is not in ods.tables, and is no composite or view in the ODS"
            raise BadInput(f"The configuration is not valid:\n  ods: composite {composite.name}.sql: {fault}")
    named = {table for composite in waiting.values() for table in composite.tables}
    if missing := [table for table in settings.tables if table in named and table not in present]:
        _stand_in_for_tables(target, settings, missing)
    inspection.enter(target, "UTC")
    ways = {}
    while waiting:
        name = next((name for name, each in waiting.items() if waiting.keys().isdisjoint(each.tables)), None)
        if name is None:
            raise BadInput(f"The configuration is not valid:\n  ods: {' and '.join(waiting)} read each other")
        composite = waiting.pop(name)
        ways[name] = _way(target, settings, composite, is_new=name not in present)
    return [f"{name}: {way}" for name, way in sorted(ways.items())]


def _stand_in_for_tables(target: Connection, settings: OdsSettings, names: list[str]) -> None:
    with adapters.borrow(settings, target) as reader:
        shapes = reader.describe(names).values()
    for shape in shapes:
        try:
            with target.transaction():
                registry.create_schema(target, shape.schema)
                source_types.ensure(target, shape)
                key = f", PRIMARY KEY ({relations.names(shape.key)})" if shape.key else ""
                target.execute(f"CREATE TABLE {shape.relation} ({relations.definitions(shape.columns)}{key})")
        except (Hold, psycopg.ProgrammingError):
            continue  # The composites that read it will say that it is missing.


def _way(target: Connection, settings: OdsSettings, composite: Composite, *, is_new: bool) -> str:
    try:
        with target.transaction():
            plan = plans.make(target, composite, set(settings.names), settings="")
            if is_new:
                registry.create_schema(target, settings.composite_schema)
                table = quote(settings.composite_schema, composite.name)
                target.execute(f"CREATE TABLE {table} AS SELECT * FROM ({composite.select}) AS q WITH NO DATA")
    except Hold as hold:
        return f"It will be held. {hold}"
    except psycopg.Error as error:
        if not is_refusal(error):
            raise
        return f"It does not run in the ODS as that is now: {error.diag.message_primary}."
    for table in sorted(settings.guarded & plan.columns_read.keys()):
        selection = settings.selection(table)
        for column in map(str.lower, plan.columns_read[table]):
            if selection.is_secret(column) and column not in selection.hashed:
                return f"It reads {table}.{column}, which will leave the ODS. If it names that column, it will fail."
    return plan.way
