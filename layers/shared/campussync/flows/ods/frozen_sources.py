"""Records where a freeze's columns came from, so that they can be closed if one of those is later made secret."""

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
        self._relations |= {name: quote(*name.split(".")) for name in settings.definitions}

    def record(self, original: str, schema: str, table: str) -> None:
        rows = [(column, *each) for column, sources in self._sources(original).items() for each in sources]
        self.target.execute(SQL["note_sources"], {"schema": schema, "table": table, "sources": Jsonb(rows)})

    def _columns(self, name: str) -> list[str]:
        return (
            [column for column, _ in columns_of(self.target, self._relations[name])] if name in self._relations else []
        )

    def _sources(self, name: str) -> _Sources:
        if name not in self._known:
            self._known[name] = self._of_composite(name) if name in self.settings.definitions else self._of_table(name)
        return self._known[name]

    def _of_table(self, name: str) -> _Sources:
        hashed = self.settings.selection(name).hashed
        return {
            column: {(name, column.lower())}
            for column in self._columns(name)
            if column.lower() not in hashed or has_plain_values(self.target, self._relations[name], column)
        }

    def _of_composite(self, name: str) -> _Sources:
        """A column that cannot be traced, as through a view, may come from any that the composite reads."""
        composite, read = self.settings.definitions[name], self.target.execute(SQL["columns_read"], {"name": name})
        anything = [naming.join(*naming.split(table), column) for table, column in read]
        tables = tuple((table, tuple(map(str.lower, self._columns(table)))) for table in composite.tables)
        lineage, found = catalog.sources_of(composite.select, tables), {}
        for column in self._columns(name):
            direct = lineage.get(column.lower())
            if direct is None or not all(_parts(each)[0] in self._relations for each in direct):
                direct = anything
            found[column] = {base for each in direct for base in self._beneath(*_parts(each))}
        return found

    def _beneath(self, name: str, column: str) -> set[tuple[str, str]]:
        return {base for own, bases in self._sources(name).items() if column in (own.lower(), "*") for base in bases}


def _parts(column: str) -> tuple[str, str]:
    *table, name = naming.split(column)
    return naming.join(*table), name
