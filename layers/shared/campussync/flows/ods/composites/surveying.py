"""What the ODS records of each configured composite, with its plan, in the order in which they can be computed."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import psycopg

from campussync import __version__
from campussync.core.database import load_queries, records
from campussync.core.errors import Hold
from campussync.flows.ods import registry
from campussync.flows.ods.composites import inspection, plans
from campussync.flows.ods.composites.composite_files import Composite
from campussync.flows.ods.composites.plans import Plan
from campussync.flows.ods.context import Context, is_refusal
from campussync.flows.ods.domain.naming import digest
from campussync.flows.ods.relations import quote

SQL = load_queries(__file__, "composites")
_MOST_SLICES = 64


class Slice(NamedTuple):
    """A share of a composite's keys, for one that is too slow to compute in a single step."""

    number: int = 0
    among: int = 1

    def finer(self) -> "Slice":
        """Where to begin again if this one took too long."""
        if self.among >= _MOST_SLICES:
            raise Hold(f"Even one {self.among}th of its keys takes longer than a step may. Make its SELECT faster.")
        return Slice(0, self.among * 8)


@dataclass(frozen=True)
class Stored:
    """Its row of campussync_ods.composites, and its table as it is now."""

    version: str | None = None
    meaning: str | None = None
    plan: str | None = None
    plan_stamp: str | None = None
    columns: list[str] | None = None
    owed_why: str | None = None
    behind_why: str | None = None
    slices: int = 1
    shadow_of: str | None = None
    filled: int = 0
    has_secrets: bool = False
    is_ours: bool = False
    present_columns: list[list[str]] | None = None
    tables_stamp: str | None = None


@dataclass
class Surveyed:
    name: str
    definition: Composite
    stored: Stored
    environment: str
    """Stands for all that its plan depends on, but for the tables."""
    planned: Plan | Hold | psycopg.Error
    is_newly_planned: bool
    read_in_functions: set[str] = field(default_factory=set)

    @property
    def plan(self) -> Plan:
        """Raises what prevented one."""
        if isinstance(self.planned, Exception):
            raise self.planned
        return self.planned

    @property
    def relation(self) -> str:
        return quote(*self.name.split("."))

    @property
    def reads(self) -> set[str]:
        """The tables and composites, also beneath its views and inside its functions."""
        planned = self.planned.relations if isinstance(self.planned, Plan) else ()
        return {*self.definition.tables, *planned, *self.read_in_functions}

    @property
    def is_built(self) -> bool:
        return self.stored.is_ours and self.stored.version == self.definition.version

    @property
    def fits_its_table(self) -> bool:
        return list(map(tuple, self.stored.present_columns or ())) == self.plan.columns

    @property
    def identity(self) -> str:
        return digest(self.definition.version, self.plan.meaning, self.plan.columns)

    @property
    def outdated_why(self) -> str | None:
        """Why its table is wrong, whatever has changed since the last moment."""
        if not self.is_built:
            return "it is new, or its definition has changed"
        if self.stored.meaning is None:
            return "it was last computed by an earlier release"
        if self.stored.owed_why:
            return self.stored.owed_why
        if not self.fits_its_table:
            return "its columns have changed"
        return (
            "a view, function or setting that it uses has changed" if self.stored.meaning != self.plan.meaning else None
        )

    def within(self, part: Slice) -> str:
        """A condition that the planner takes down to the base tables. Keys that are equal have the same hash."""
        key = ", ".join(map(quote, self.definition.key))
        return f"hash_record(ROW({key})) & {part.among - 1} = {part.number}" if part.among > 1 else "true"


def survey(context: Context) -> list[Surveyed]:
    """Call it in a transaction, which it leaves with the settings under which composites are computed."""
    settings = context.settings
    enter(context)
    found = inspection.environment(context.target)
    tracked = set(settings.names)
    stored, everything = _stored(context, settings.definitions), digest(found, sorted(tracked), __version__)
    surveyed = []
    for name, definition in settings.definitions.items():
        row, environment = stored.get(name, Stored()), digest(everything, definition.version)
        if row.plan and row.plan_stamp == digest(environment, row.tables_stamp):
            surveyed.append(Surveyed(name, definition, row, environment, Plan.model_validate_json(row.plan), False))
        else:
            planned = _plan(context, definition, tracked, found.settings)
            surveyed.append(Surveyed(name, definition, row, environment, planned, True))
    _add_reads_of_functions(surveyed, tracked)
    return _in_order(surveyed)


def enter(context: Context) -> None:
    inspection.enter(context.target, context.step.configuration.site.timezone)


def _stored(context: Context, names: Collection[str]) -> dict[str, Stored]:
    rows = records(context.target.execute(SQL["stored"], {"names": list(names)}))
    return {row.pop("name"): Stored(**row) for row in rows}


def _plan(context: Context, definition: Composite, tracked: set[str], settings: str) -> Plan | Hold | psycopg.Error:
    try:
        with context.target.transaction():
            plan = plans.make(context.target, definition, tracked, settings)
    except (Hold, psycopg.Error) as error:
        if isinstance(error, psycopg.Error) and not is_refusal(error):
            raise
        return error
    retired = context.target.execute(SQL["retired"], {"names": list(plan.relations.keys() - tracked)}).fetchone()
    return Hold(f"It reads {retired[0]}, which is no longer configured, and so is out of date.") if retired else plan


def _add_reads_of_functions(composites: list[Surveyed], tracked: set[str]) -> None:
    """These are only possible, so one that would have composites read each other is left out."""
    named = [(each, each.planned.read_in_functions) for each in composites if isinstance(each.planned, Plan)]
    for composite, names in sorted(named, key=lambda pair: pair[1] is None):
        if possible := tracked if names is None else set(names):
            above = {composite.name}
            while more := {each.name for each in composites if each.reads & above} - above:
                above |= more
            composite.read_in_functions = possible - above


def _in_order(waiting: list[Surveyed]) -> list[Surveyed]:
    """Each follows those that it reads."""
    ordered = []
    while waiting:
        names = {each.name for each in waiting}
        ready = next((each for each in waiting if each.reads.isdisjoint(names)), waiting[0])
        if circle := sorted(ready.reads & names):
            ready.planned = Hold(f"It reads {circle[0]}, and composites that read each other cannot be computed.")
        waiting.remove(ready)
        ordered.append(ready)
    return ordered


def store_plan(context: Context, composite: Surveyed) -> None:
    """The stamp takes in the tables that the stored plan names, so it is taken afterwards."""
    row = {"name": composite.name, "plan": composite.plan.model_dump_json(), "stamp": None}
    context.target.execute(SQL["store_plan"], row)
    tables = _stored(context, [composite.name])[composite.name].tables_stamp
    context.target.execute(SQL["store_plan"], row | {"stamp": digest(composite.environment, tables)})


def require_writable(context: Context, composite: Surveyed) -> None:
    """Hold rather than write over anything that someone else has put there."""
    stored = composite.stored
    if not stored.is_ours:
        registry.require_ours(context.target, composite.name, composite.relation, registered=False)
    ours = stored.columns or ([name for name, *_ in composite.plan.columns] if composite.is_built else None)
    if ours and (added := [name for name, *_ in stored.present_columns or () if name not in ours]):
        raise Hold(
            f"Its column {added[0]} was added in the ODS, where a rebuild would lose it. "
            "Move it to a table or view of your own, and drop it."
        )


def unavailable(context: Context, composites: list[Surveyed]) -> set[str]:
    """The base tables that they read which are not at the ODS's moment."""
    read = {table for each in composites for table in each.reads}.intersection(context.settings.tables)
    return {name for (name,) in context.target.execute(SQL["unavailable"], {"names": list(read)})}


def fall_behind(context: Context, name: str, why: str, *, owed: str | None, restart: bool = False) -> None:
    """It stays at its last moment. `owed` says why it will have to be computed in full, if it will."""
    context.target.execute(SQL["fall_behind"], {"name": name, "why": why, "owed": owed, "restart": restart})
