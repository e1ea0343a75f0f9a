"""The [ods] table of the configuration."""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, StringConstraints, ValidationInfo, model_validator

from campussync.core.config.settings import ScheduleExpression, Secret
from campussync.core.errors import BadInput, PermanentError
from campussync.core.models import Strict, Text, matching, unknown
from campussync.flows.ods.composites.composite_files import Composite, read_all
from campussync.flows.ods.domain import naming
from campussync.flows.ods.domain.models import ColumnName, TableName
from campussync.flows.ods.domain.selection import Selection

_LISTS_OF_TABLES = ("history", "work_tables", "indexes")

RdsIdentifier = Annotated[
    str,
    StringConstraints(to_lower=True, max_length=63),
    matching("[a-z](-?[a-z0-9])*", "an identifier such as ods-prod, not an ARN or a host"),
]
SchemaName = Annotated[
    str,
    matching("[a-z_][a-z0-9_]{0,62}", "a name of lower-case letters, digits and underscores"),
    matching("(?!pg_|campussync(_ods)?$).*", "a schema that is neither PostgreSQL's nor campussync's own"),
]


class SnapshotSettings(Strict):
    schedule: ScheduleExpression = "cron(0 23 * * ? *)"
    keep: int = Field(default=7, ge=1, le=90)
    rds_instance: RdsIdentifier | None = None
    aurora_cluster: RdsIdentifier | None = None

    @model_validator(mode="after")
    def _names_one_database(self) -> Self:
        if self.rds_instance and self.aurora_cluster:
            raise ValueError("set rds_instance or aurora_cluster, not both")
        return self


class TableSettings(Strict):
    columns: list[Text] | None = Field(default=None, min_length=1)
    where: Text | None = None
    hash: list[Text] = Field(default=[])

    @model_validator(mode="after")
    def _hashes_what_it_copies(self) -> Self:
        if self.columns and (stray := _lower(self.hash) - _lower(self.columns)):
            raise ValueError(f"hash: {min(stray)} is not among its columns")
        return self


def _lower(columns: Iterable[str]) -> frozenset[str]:
    return frozenset(map(str.lower, columns))


_AS_IT_IS = TableSettings()


class OdsSettings(Strict):
    source: Secret
    target: Secret
    tables: list[TableName] = Field(min_length=1, max_length=5000)
    exclude: list[ColumnName] = Field(default=[])
    accept: list[ColumnName] = Field(default=[])
    history: list[TableName] = Field(default=[])
    work_tables: list[TableName] = Field(default=[])
    capture: Literal["triggers", "compare"] = "triggers"
    table: dict[TableName, TableSettings] = Field(default={})
    hash_key: Secret | None = None
    indexes: list[TableName] = Field(default=[])
    composites: Text | None = None
    composite_schema: SchemaName = "composite"

    refresh_schedule: ScheduleExpression = "cron(30 23 * * ? *)"
    poll_interval: float | None = Field(default=None, ge=0.1, le=60)
    verify_schedule: ScheduleExpression | None = None
    verify_minutes: float = Field(default=60, ge=0, le=1200)
    snapshots: SnapshotSettings = SnapshotSettings()

    workers: int = Field(default=2, ge=1, le=16)
    workers_per_table: int = Field(default=1, ge=1, le=16)
    chunk_mb: float = Field(default=128, ge=0.01, le=2048)
    batch_rows: int = Field(default=1_000_000, ge=1, le=2_000_000)
    lock_wait_seconds: float = Field(default=900, ge=0, le=7200)

    _definitions: tuple[Composite, ...] = PrivateAttr(default=())
    _columns: dict[tuple[str, str], set[str]] = PrivateAttr(default_factory=dict)
    """What `exclude` and `accept` name, by setting and table."""
    _matched: frozenset[str] = PrivateAttr(default=frozenset())
    """The tables that only a pattern names."""
    _lookalikes: dict[str, str] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _names_its_own_tables(self) -> Self:
        for key in (*_LISTS_OF_TABLES, "table"):
            for table in getattr(self, key):
                if naming.is_pattern(table) and key == "table":
                    raise ValueError(f"table: {table} must name one table")
                if not (naming.is_pattern(table) or self.includes(table)):
                    raise ValueError(f"{key}: {unknown('table', table, self.tables)}")
        if not self.hash_key and any(each.hash for each in self.table.values()):
            raise ValueError("hash_key: it is needed to hash a column")
        return self

    @model_validator(mode="after")
    def _fits_together(self, info: ValidationInfo) -> Self:
        for setting, named in (("exclude", self.exclude), ("accept", self.accept)):
            for *owner, column in map(naming.split, named):
                if not self.includes(table := naming.join(*owner)):
                    raise ValueError(f"{setting}: {unknown('table', table, self.tables)}")
                self._columns.setdefault((setting, table), set()).add(column)
        if self.composites and info.context:
            self._definitions = read_all(info.context["files"].get("ods.composites", {}))
        for composite in self._definitions:
            if (name := f"{self.composite_schema}.{composite.name}") in self.tables:
                raise ValueError(f"{name} is both a table and a composite")
        return self

    @property
    def definitions(self) -> dict[str, Composite]:
        """The composites, by their names in the ODS."""
        return {f"{self.composite_schema}.{composite.name}": composite for composite in self._definitions}

    @property
    def names(self) -> list[str]:
        """Of its tables, and then of its composites."""
        return [*self.tables, *self.definitions]

    @property
    def verifies_at(self) -> str:
        """A repair publishes a moment, so an ODS that is refreshed only by hand is verified only by hand."""
        is_by_hand = self.refresh_schedule == "off" and not self.poll_interval
        return self.verify_schedule or ("off" if is_by_hand else "cron(30 1 * * ? *)")

    @property
    def logged_tables(self) -> list[str]:
        return self.tables if self.capture == "triggers" else []

    @property
    def patterns(self) -> list[str]:
        return list(filter(naming.is_pattern, self.tables))

    def includes(self, name: str) -> bool:
        return name in self.tables or (name not in self.definitions and naming.matches(name, self.patterns))

    def among(self, present: Collection[str]) -> Self:
        """These settings, with each pattern replaced by the tables that it matches."""
        named = [name for name in self.tables if not naming.is_pattern(name)]
        patterns, taken = self.patterns, {*named, *self.definitions}
        matched = sorted(name for name in present if name not in taken and naming.matches(name, patterns))
        lists = {"tables": [*named, *matched]}
        for key in _LISTS_OF_TABLES:
            if any(map(naming.is_pattern, given := getattr(self, key))):
                lists[key] = [name for name in lists["tables"] if naming.matches(name, given)]
        resolved = self.model_copy(update=lists)
        resolved._matched = frozenset(matched)
        return resolved

    @property
    def guarded(self) -> set[str]:
        """The tables of which something is to stay at the source."""
        return {*self.table, *(table for setting, table in self._columns if setting == "exclude")}

    @property
    def only_matched(self) -> frozenset[str]:
        """After `among`: the tables that no setting of what is copied names."""
        return self._matched - self.guarded

    def holding(self, lookalikes: dict[str, str]) -> Self:
        held = self.model_copy()
        held._lookalikes = lookalikes
        return held

    def require_found(self) -> None:
        """After `among`. Under a pattern, a misspelt table would be copied with the columns that were to stay out."""
        if stray := sorted(self.guarded - set(self.tables)):
            raise PermanentError(f"ods.exclude or ods.table names {stray[0]}, which the source does not have.")
        if not self.tables:
            raise PermanentError("ods.tables matches no table at the source.")

    def selection(self, table: str) -> Selection:
        own = self.table.get(table, _AS_IT_IS)
        return Selection(
            excluded=frozenset(self._columns.get(("exclude", table), ())),
            accepted=frozenset(self._columns.get(("accept", table), ())),
            only=_lower(own.columns or ()),
            hashed=_lower(own.hash),
            where=own.where,
            hash_key=self.hash_key if own.hash else None,
            secret_elsewhere=self._secret_columns if table in self._matched else frozenset(),
            resembles=self._lookalikes.get(table),
        )

    @property
    def _secret_columns(self) -> frozenset[str]:
        excluded = (columns for (setting, _), columns in self._columns.items() if setting == "exclude")
        return frozenset().union(*excluded, *(_lower(each.hash) for each in self.table.values()))

    def chosen(self, names: list[str]) -> list[str]:
        """These tables, which must be configured ones, or all if there are none."""
        for name in names:
            if not self.includes(name):
                raise BadInput(f"tables: {unknown('table', name, self.tables)}")
        return list(dict.fromkeys(names or self.tables))
