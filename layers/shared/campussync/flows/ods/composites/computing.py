"""Makes a table agree with a composite's SELECT, for some keys or for all. Only the rows that differ are written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from campussync.core.database import Connection, load_queries, one
from campussync.flows.ods import relations
from campussync.flows.ods.composites import adjusting
from campussync.flows.ods.composites.composite_files import Composite
from campussync.flows.ods.composites.derivation.routes import Route
from campussync.flows.ods.composites.derivation.statements import Sums
from campussync.flows.ods.composites.plans import Plan
from campussync.flows.ods.domain.naming import digest
from campussync.flows.ods.relations import quote

SQL = load_queries(__file__, "computing")
_MOST_SPLIT_TABLES = 3


class Delta(NamedTuple):
    """Tables of the rows that a table has lost and gained."""

    old: str
    new: str


@dataclass
class Written:
    inserted: int = 0
    deleted: int = 0
    keys: int = 0

    def __add__(self, other: "Written") -> "Written":
        return Written(self.inserted + other.inserted, self.deleted + other.deleted, self.keys + other.keys)


@dataclass(frozen=True)
class Writer:
    target: Connection
    table: str
    composite: Composite
    noting: Delta | None = None
    """Where to put the rows that go and come, for the composites that read this one."""

    def differences(self, within: str) -> tuple[int, int]:
        """How many rows the table lacks, and has in excess."""
        return self._counts(f"{self._compare(self.composite.select, within)} {SQL['count']}")

    def in_full(self, within: str = "true") -> Written:
        return Written(*self._write(self._compare(self.composite.select, within)))

    def from_table(self, table: str) -> Written:
        return Written(*self._write(self._compare(f"TABLE {table}", "true")))

    def by_key(self, plan: Plan, deltas: Mapping[str, Delta]) -> Written:
        """Call it once in a transaction. Every table that has changed must be in `deltas`, and must have routes."""
        if plan.sums and adjusting.applies(plan.sums, deltas):
            changed = {table: delta for table, delta in deltas.items() if has_changed(self.target, plan, table, delta)}
            return self._adjust(plan.sums, changed) if changed else Written()
        written, types = Written(), {name: type_ for name, _, type_, _ in plan.columns}
        units: dict[tuple[str, ...], list[str]] = {}
        for route in plan.routes:
            if route.tables[0] in deltas:
                units.setdefault(tuple(dict(route.key)), []).extend(_key_queries(route, plan, deltas, types))
        for columns, queries in units.items():
            # The empty first branch gives the keys their columns' names and collations.
            none = f"SELECT {', '.join(map(quote, columns))} FROM {self.table} WHERE false"
            written += self._recompute(columns, " UNION ".join([none, *queries]))
        return written

    def _adjust(self, sums: Sums, deltas: Mapping[str, Delta]) -> Written:
        key = self.composite.key
        relations.identify_rows(self.target, self.table)
        statement = adjusting.statement(sums, self.table, key, deltas, self._noting)
        groups = self._temporary("groups")
        count = f"SELECT count(*), count(*) FILTER (WHERE campussync_is_done) FROM {groups}"
        made = self.target.execute(f"CREATE TEMP TABLE {groups} ON COMMIT DROP AS {statement}; {count}")
        changed, done = one(made.set_result(-1))
        written = Written(done, done, done)
        if done < changed:
            names = ", ".join(map(quote, key))
            written += self._recompute(key, f"SELECT DISTINCT {names} FROM {groups} WHERE NOT campussync_is_done")
        return written

    def _recompute(self, columns: Sequence[str], keys: str) -> Written:
        written, touched = Written(), self._temporary("keys", *columns)
        self.target.execute(f"CREATE TEMP TABLE {touched} ON COMMIT DROP AS {keys}; {analyze([touched])}")
        nulls = ", ".join(f"{quote(column)} IS NOT DISTINCT FROM NULL" for column in columns)
        for are_null, count in self.target.execute(f"SELECT ARRAY[{nulls}], count(*) FROM {touched} GROUP BY 1"):
            differences = self._compare_keys(touched, dict(zip(columns, are_null, strict=True)))
            written += Written(*self._write(differences), count)
        return written

    def _temporary(self, purpose: str, *columns: str) -> str:
        """A name that is free until the commit. After a DROP, psycopg would forget all its prepared statements."""
        return f"pg_temp.{purpose}_{digest(self.table, columns)[:16]}"

    def _compare(self, select: str, within: str) -> str:
        wanted = f"SELECT * FROM ({select}) AS q WHERE {within}"
        return SQL["differences"].format(held=f"{self.table} AS q WHERE {within}", wanted=wanted)

    def _compare_keys(self, touched: str, are_null: Mapping[str, bool]) -> str:
        """Keys with nulls in the same columns go together, as IS NOT DISTINCT FROM a value can use no index."""
        tests = (f"{quote(c)} IS {'NOT' * is_null} DISTINCT FROM NULL" for c, is_null in are_null.items())
        keys = f"(SELECT * FROM {touched} WHERE {' AND '.join(tests)}) AS campussync_key"
        same = " AND ".join(
            f"q.{quote(c)} IS NOT DISTINCT FROM NULL" if is_null else f"q.{quote(c)} = campussync_key.{quote(c)}"
            for c, is_null in are_null.items()
        )
        select = self.composite.inlined
        # The first takes each key down into unions and groups, where the planner would take no join. But if it
        # cannot get down to an index, it computes the whole composite for each key, and the second is far cheaper.
        each = f"SELECT q.* FROM {keys}, LATERAL (SELECT * FROM ({select}) AS q WHERE {same} OFFSET 0) AS q"
        joined = f"SELECT q.* FROM {keys} JOIN ({select}) AS q ON {same}"
        wanted = min(each, joined, key=lambda way: relations.cost(self.target, way))
        return SQL["differences"].format(held=f"{keys} JOIN {self.table} AS q ON {same}", wanted=wanted)

    def _write(self, differences: str) -> tuple[int, int]:
        relations.identify_rows(self.target, self.table)
        return self._counts(differences + SQL["write"].format(table=self.table, noting=self._noting))

    def _counts(self, statement: str) -> tuple[int, int]:
        """Once prepared, it would keep the value of 'today', or of an IMMUTABLE function that reads a table."""
        lacking, excess = one(self.target.execute(statement, prepare=False))
        return lacking, excess

    @property
    def _noting(self) -> str:
        if not self.noting:
            return ""
        old, new = self.noting
        return f", lost AS (INSERT INTO {old} TABLE deleted), gained AS (INSERT INTO {new} TABLE inserted)"


def analyze(tables: Sequence[str]) -> str:
    """The planner needs little more than their sizes, so a small sample does."""
    setting = "SET LOCAL default_statistics_target"
    return f"{setting} = 1; ANALYZE {', '.join(tables)}; {setting} TO DEFAULT"


def has_changed(target: Connection, plan: Plan, table: str, delta: Delta) -> bool:
    columns = ", ".join(map(quote, plan.columns_read[table]))
    query = SQL["has_changed"].format(columns=columns, net_change=_net_change(plan, table, delta), **delta._asdict())
    return bool(one(target.execute(query))[0])


def _net_change(plan: Plan, table: str, delta: Delta) -> str:
    columns = ", ".join(map(quote, plan.columns_read[table]))
    return SQL["net_change"].format(columns=columns, old=delta.old, new=delta.new)


def _key_queries(route: Route, plan: Plan, deltas: Mapping[str, Delta], types: Mapping[str, str]) -> Iterator[str]:
    """A changed row is joined to the other tables' rows, both as they are and as they were."""
    first, *others = route.tables
    delta = deltas[first]
    choices = [[_net_change(plan, first, delta) if others else f"(TABLE {delta.old} UNION ALL TABLE {delta.new})"]]
    for table in others:
        versions = [plan.relations[table], *([deltas[table].old] if table in deltas else [])]
        # Apart, the table is probed by its index and its old rows are hashed. But each split doubles the queries.
        is_split = len(versions) == 1 or sum(len(each) > 1 for each in choices) < _MOST_SPLIT_TABLES
        choices.append(versions if is_split else [f"(TABLE {' UNION ALL TABLE '.join(versions)})"])
    values = ", ".join(f"CAST({value} AS {types[column]})" for column, value in route.key)
    for tables in product(*choices):
        yield f"SELECT {values} FROM {', '.join(f'{t} AS t{n}' for n, t in enumerate(tables))} WHERE {route.where}"
