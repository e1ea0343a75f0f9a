"""What the ODS holds, for report writers: tables, columns, comments, lineage, row counts and freshness."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NotRequired

from typing_extensions import TypedDict

from campussync.core import database
from campussync.core.database import Connection, load_queries, records
from campussync.flows.ods import registry, relations
from campussync.flows.ods.composites.composite_files import Composite
from campussync.flows.ods.composites.plans import Plan
from campussync.flows.ods.domain import naming
from campussync.flows.ods.settings import OdsSettings

SQL = load_queries(__file__, "catalog")


class ColumnEntry(TypedDict):
    name: str
    type: str
    comment: str | None
    sources: NotRequired[list[str]]


class Entry(TypedDict):
    name: str
    kind: str
    comment: str | None
    key: Sequence[str]
    columns: list[ColumnEntry]
    rows: int
    """Of a history, PostgreSQL's estimate."""
    refreshedAt: datetime | None
    """The moment of the source that it shows."""
    moment: datetime | None
    """The ODS's own."""
    behind: str | None
    """Why the two differ."""
    awaitsReload: str | None
    original: NotRequired[str]
    """What a freeze's table or a history is a copy of."""
    tables: NotRequired[Sequence[str]]
    """What a composite reads, also beneath its views."""
    definition: NotRequired[str]
    way: NotRequired[str | None]
    inFullWhen: NotRequired[list[str]]
    """Those of its tables whose changes have it computed in full."""


def as_copied(settings: OdsSettings) -> OdsSettings:
    """The settings with their patterns replaced by the tables that the ODS has."""
    if not settings.patterns:
        return settings
    with database.borrow(settings.target, "the ODS") as target:
        return settings.among(registry.names(target))


def describe(target: Connection, settings: OdsSettings, columns_of: Sequence[str] | None = None) -> list[Entry]:
    """Columns and their lineage are most of the cost, so a caller may name the entries whose columns it needs."""
    if not registry.is_installed(target):
        return []
    settings = settings.among(registry.names(target))
    query = SQL["entries"].replace("{frozen}", SQL["frozen"] * relations.exists(target, f"{registry.SCHEMA}.frozen"))
    sources = (
        table
        for name in columns_of or ()
        if name in settings.definitions
        for table in settings.definitions[name].tables
    )
    detailed = None if columns_of is None else [*columns_of, *sources]
    values = {"names": settings.names, "detailed": detailed}
    rows = records(target.execute(query, values, prepare=False))
    tables = {row["name"]: tuple(column["name"].lower() for column in row["columns"]) for row in rows}
    comments = {f"{row['name']}.{naming.join(c['name'])}": c["comment"] for row in rows for c in row["columns"]}
    moment, entries = registry.moment(target), []
    for row in rows:
        entry = Entry(
            name=row["name"],
            kind=row["kind"],
            comment=row["comment"],
            key=row["key"],
            columns=row["columns"],
            rows=row["row_count"],
            refreshedAt=row["refreshed_at"],
            moment=moment,
            behind=row["behind_why"],
            awaitsReload=None if row["reload_why"] == registry.UNPUBLISHED else row["reload_why"],
        )
        if row["original"]:
            entry["original"] = row["original"]
        if composite := settings.definitions.get(row["name"]):
            _add_definition(entry, composite, Plan.model_validate_json(row["plan"]) if row["plan"] else None)
            if entry["columns"]:
                _add_lineage(entry, composite, tables, comments)
        entries.append(entry)
    return entries


def _add_definition(entry: Entry, composite: Composite, plan: Plan | None) -> None:
    entry["key"], entry["definition"], entry["way"] = composite.key, composite.select, plan.way if plan else None
    entry["tables"] = sorted(plan.relations) if plan else composite.tables
    entry["inFullWhen"] = sorted(plan.relations if plan.always_in_full else plan.in_full) if plan else []


def _add_lineage(
    entry: Entry, composite: Composite, tables: dict[str, tuple[str, ...]], comments: dict[str, str | None]
) -> None:
    lineage = sources_of(composite.select, tuple((name, tables.get(name, ())) for name in composite.tables))
    for column in entry["columns"]:
        column["sources"] = sources = lineage.get(column["name"].lower(), [])
        if len(sources) == 1 and not column["comment"]:
            column["comment"] = comments.get(sources[0])


@lru_cache(maxsize=1024)
def sources_of(select: str, tables: tuple[tuple[str, tuple[str, ...]], ...]) -> dict[str, list[str]]:
    """For each column of a SELECT, the base columns whose values go into it. One that takes a whole row is left out."""
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError
    from sqlglot.lineage import lineage
    from sqlglot.optimizer.qualify import qualify

    schema: dict[str, Any] = {}
    for name, columns in tables:
        owner, table = naming.split(name)
        if columns:  # A view's are not known here.
            schema.setdefault(owner, {})[table] = dict.fromkeys(columns, "unknown")
    query = parse_one(select, "postgres")
    for identifier in query.find_all(exp.Identifier):
        identifier.set("this", identifier.name.lower())
    try:
        qualified = qualify(query, dialect="postgres", schema=schema, validate_qualify_columns=False, identify=False)
        assert isinstance(qualified, exp.Query)
        for lateral in list(qualified.find_all(exp.Lateral)):  # sqlglot would follow its conditions, not its values.
            if isinstance(lateral.this, exp.Subquery):
                lateral.replace(exp.Subquery(this=lateral.this.this, alias=lateral.args.get("alias")))
        found = {}
        for column in qualified.named_selects:
            nodes = list(lineage(exp.column(column, quoted=True), qualified, schema, dialect="postgres").walk())
            parts = [part for node in nodes for part in node.expression.find_all(exp.Column, exp.TableColumn)]
            if not any(isinstance(part, exp.TableColumn) or part.is_star or not part.text("table") for part in parts):
                found[column] = sorted(
                    {
                        naming.join(base.db, base.name, exp.to_column(node.name, dialect="postgres").name)
                        for node in nodes
                        if isinstance(base := node.expression, exp.Table) and base.db
                    }
                )
        return found
    except SqlglotError:
        return {}  # The catalog still shows the definition and the tables that it reads.
