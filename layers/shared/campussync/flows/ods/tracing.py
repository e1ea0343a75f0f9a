"""Traces each column of a table or composite to base columns, so that it can be closed if one is made secret."""

from psycopg.types.json import Jsonb

from campussync.core.database import Connection
from campussync.flows.ods import catalog
from campussync.flows.ods.domain import naming
from campussync.flows.ods.loading.replacing import columns_of
from campussync.flows.ods.relations import quote
from campussync.flows.ods.settings import OdsSettings
from campussync.flows.ods.withholding import SQL, has_plain_values

_Sources = dict[str, set[tuple[str, str]]]
"""For each column, base tables and their columns."""


class Tracer:
    def __init__(self, target: Connection, settings: OdsSettings) -> None:
        self.target, self.settings = target, settings
        self._known: dict[str, _Sources] = {}
        self._relations: dict[str, str] = dict(target.execute(SQL["relations"]).fetchall())
        self.composites: dict[str, str | None] = dict(target.execute(SQL["composites"]).fetchall())
        """Those that the ODS has, with the version of the definition from which each was last computed."""
        self._relations |= {name: quote(*name.split(".")) for name in self.composites}

    def record(self, original: str, schema: str, table: str) -> None:
        rows = [(column, *each) for column, sources in self.sources(original).items() for each in sources]
        self.target.execute(SQL["note_sources"], {"schema": schema, "table": table, "sources": Jsonb(rows)})

    def _columns(self, name: str) -> list[str]:
        return (
            [column for column, _ in columns_of(self.target, self._relations[name])] if name in self._relations else []
        )

    def sources(self, name: str) -> _Sources:
        if name not in self._known:
            self._known[name] = {}  # Definitions from different times can read each other.
            self._known[name] = self._of_composite(name) if name in self.composites else self._of_table(name)
        return self._known[name]

    def _of_table(self, name: str) -> _Sources:
        hashed = self.settings.selection(name).hashed
        return {
            column: {(name, column.lower())}
            for column in self._columns(name)
            if column.lower() not in hashed or has_plain_values(self.target, self._relations[name], column)
        }

    def _of_composite(self, name: str) -> _Sources:
        """A column that cannot be traced, as through a view or an older definition, may come from any that it reads."""
        read = self.target.execute(SQL["columns_read"], {"name": name})
        anything = [naming.join(*naming.split(table), column) for table, column in read]
        in_functions = [each for each in anything if _parts(each)[1] == "*"]
        composite, lineage, found = self.settings.definitions.get(name), {}, {}
        if composite and (self.composites[name] == composite.version or not anything):
            tables = tuple((table, tuple(map(str.lower, self._columns(table)))) for table in composite.tables)
            lineage = catalog.sources_of(composite.select, tables)
        for column in self._columns(name):
            direct = lineage.get(column.lower())
            if direct is None or not all(_parts(each)[0] in self._relations for each in direct):
                direct = anything
            found[column] = {base for each in (*direct, *in_functions) for base in self._beneath(*_parts(each))}
        return found

    def _beneath(self, name: str, column: str) -> set[tuple[str, str]]:
        return {base for own, bases in self.sources(name).items() if column in (own.lower(), "*") for base in bases}


def _parts(column: str) -> tuple[str, str]:
    *table, name = naming.split(column)
    return naming.join(*table), name
