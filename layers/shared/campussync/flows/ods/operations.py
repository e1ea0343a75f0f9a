"""What an operator can ask of the ODS flow, besides starting a run."""

from datetime import datetime
from itertools import chain

from pydantic import Field
from typing_extensions import TypedDict

from campussync.core import database, runs
from campussync.core.calls import Call
from campussync.core.health import comparisons
from campussync.core.models import Arguments, Result, Text
from campussync.flows.ods import adapters, catalog, snapshots, store
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import FLOW, TableName
from campussync.flows.ods.publishing import losses
from campussync.flows.ods.settings import OdsSettings


class NamesArguments(Arguments):
    tables: list[TableName] = Field(default=[])


class CatalogArguments(Arguments):
    columns_of: list[str] | None = None
    """Only these entries need their columns. By default, all do."""


class NotesArguments(Arguments):
    run_id: Text


class Note(Result):
    subject: str
    kind: str
    note: str


class CaptureSql(Result):
    install: list[str]
    remove: list[str]
    suspend: list[str] = Field(default=[], exclude_if=lambda statements: not statements)
    resume: list[str] = Field(default=[], exclude_if=lambda statements: not statements)
    scripts: dict[str, str]


class Snapshot(Result):
    name: str
    taken_at: datetime | None


def _settings(call: Call) -> OdsSettings:
    return call.configuration.settings(FLOW, OdsSettings)


def tables(call: Call, request: NamesArguments) -> list[str]:
    """The configured tables, or those of them that are named. A name that is not configured is refused."""
    settings = _settings(call)
    return (settings if request.tables else catalog.as_copied(settings)).chosen(request.tables)


def notes(call: Call, request: NotesArguments) -> list[Note]:
    """What a run has to say about each table, composite or snapshot: why it was reloaded, rebuilt or held."""
    return list(map(Note.model_validate, store.notes(call.ledger, runs.get(call.ledger, request.run_id).id)))


def capture_sql(call: Call, request: NamesArguments) -> CaptureSql:
    """The statements that `install` capture at the source and those that `remove` it, and both as `scripts`.

    For Oracle, there are also those that `suspend` and `resume` it.
    """
    settings = _settings(call)
    with adapters.borrow(settings) as reader:
        settings, captured = reader.resolve(settings), reader.captured()
        # A table that has been taken out of the configuration can still have its capture removed.
        named = [name for name in request.tables if name in settings.tables or name not in captured]
        names = settings.chosen(named) if named or not request.tables else []
        shapes, install = reader.describe(names), [reader.setup_sql()]
        for name in names:
            if why := rules.hold(shapes.get(name), None, settings.selection(name)):
                install.append([f"-- {name} is left out. {' '.join(why.split())}"])  # It may quote a column's name.
            elif not shapes[name].is_view:
                install.append(reader.upkeep_sql(shapes[name]) or reader.capture_sql(shapes[name]))
        removed: list[str | None] = [*request.tables] or [*dict.fromkeys((*names, *captured)), None]
        both = {"install": install, "remove": list(map(reader.removal_sql, removed))}
        both |= reader.suspension_sql(request.tables)
        statements = {purpose: list(chain.from_iterable(groups)) for purpose, groups in both.items()}
        return CaptureSql(**statements, scripts={purpose: reader.script(groups) for purpose, groups in both.items()})


def describe_catalog(call: Call, request: CatalogArguments) -> list[catalog.Entry]:
    """Each table and composite, with its columns, their comments and sources, its row count and its freshness."""
    settings = _settings(call)
    with database.borrow(settings.target, "the ODS") as target:
        return catalog.describe(target, settings, request.columns_of)


class LastChecked(TypedDict):
    name: str
    checkedAt: datetime | None
    """When the whole of it was last compared."""


def last_checked(call: Call, request: Arguments) -> list[LastChecked]:
    """Each table and composite, with those that have gone unchecked longest first."""
    settings, times = catalog.as_copied(_settings(call)), comparisons.times(call.ledger, FLOW)
    names = sorted(settings.names, key=lambda name: (name in times, times.get(name)))
    return [LastChecked(name=name, checkedAt=times.get(name)) for name in names]


def waiting_losses(call: Call, request: Arguments) -> dict[str, int]:
    """The tables that are held for losing most of their rows, with how many each would have left."""
    return losses.waiting(call.ledger)


def list_snapshots(call: Call, request: Arguments) -> list[Snapshot]:
    """The snapshots that can be restored, newest first."""
    kept = snapshots.store_for(_settings(call)).newest_first()
    return [Snapshot(name=snapshot.name, taken_at=snapshot.taken_at) for snapshot in kept]


OPERATIONS = {
    "tables": tables,
    "notes": notes,
    "capture_sql": capture_sql,
    "catalog": describe_catalog,
    "checks": last_checked,
    "losses": waiting_losses,
    "snapshots": list_snapshots,
}
