"""The arguments of the flow's runs, and what it knows of a table."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Annotated

from psycopg.sql import Identifier
from pydantic import AfterValidator, BeforeValidator, Field

from campussync.core.models import Arguments, Text, matching
from campussync.flows.ods.domain import conditions
from campussync.flows.ods.domain.naming import digest, dotted

FLOW = "ods"

Bound = list[str] | None
"""The values of a key, as text, at which a range begins or ends. None leaves that end open."""


TableName = Annotated[Text, AfterValidator(lambda text: dotted(text, "saturn.stvterm"))]
ColumnName = Annotated[Text, AfterValidator(lambda text: dotted(text, "saturn.spbpers.spbpers_ssn"))]
DatabaseName = Annotated[
    str, matching("[A-Za-z][A-Za-z0-9_-]{0,54}", "a letter, then up to 54 letters, digits, - or _")
]


class TableArguments(Arguments):
    """Of a restage, a reload or a refresh."""

    tables: list[TableName] = Field(default=[])
    """None means all."""
    dry_run: bool = False


class ApproveArguments(Arguments):
    tables: list[TableName] = Field(min_length=1)
    rows_left: dict[TableName, int] | None = None
    """The losses that were decided about, as `ods.losses` gave them. If one has changed, the run is refused."""


class PollArguments(Arguments):
    seconds: float = Field(default=180, ge=0, le=240)
    """How long to go on if no later poller takes over."""


class VerifyArguments(TableArguments):
    repair: bool = False
    budgeted: bool = False
    """Stop after ods.verify_minutes, and go on from there the next time."""


class AdoptArguments(Arguments):
    dry_run: bool = False


class FreezeArguments(Arguments):
    name: Annotated[
        str,
        BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given),
        matching("[a-z0-9_]{1,56}", "up to 56 letters, digits and underscores, as in fall_2026"),
    ]
    tables: list[TableName] = Field(default=[])
    """Tables and composites. None means all."""
    dry_run: bool = False

    @property
    def schema_name(self) -> str:
        return f"freeze_{self.name}"


class UninstallArguments(Arguments):
    confirm: Text | None = None
    """The name of the ODS's database."""
    dry_run: bool = False


class SnapshotArguments(Arguments):
    dry_run: bool = False


class RestoreArguments(SnapshotArguments):
    snapshot: Text | None = None
    to: DatabaseName | None = None


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """The built-in type in which its values travel, and which it has in the ODS unless `stored_as` says otherwise."""
    source_type: str
    converted: bool
    """The source cannot hand it over, or compare it, as `type` without a cast."""
    position: int
    comment: str | None
    stored_as: str | None = None
    """Its type and collation in the ODS, where they are the source's own."""
    default_collation: str | None = None
    """SQL for the collation that stands in the ODS for the source's default, where the two defaults differ."""
    is_loose: bool = False
    """Both databases take some different spellings of a value for the same."""
    plain: "Column | None" = None
    """For a column that arrives hashed: how it is at the source."""


@dataclass(frozen=True)
class SourceType:
    """A type or collation of the source's, which the ODS needs too."""

    kind: str
    schema: str
    name: str
    definition: tuple[str, ...]
    """An enum's labels, a composite type's attributes, or a collation's options."""

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


@dataclass(frozen=True)
class Shape:
    """A table as the source's catalog describes it now, less its excluded columns."""

    name: str
    schema: str
    table: str
    columns: tuple[Column, ...]
    key: tuple[Column, ...]
    """Empty if no unique index covers only columns that are copied and never null."""
    excluded: dict[str, int]
    """The position of each excluded column that was found."""
    parts: tuple[tuple[str, str, bool], ...]
    """The table and its partitions: schema, name, and whether it inherits its parent's row triggers."""
    capture: str | None
    """The version of the capture that is installed and enabled on all of them, if one is."""
    stamp: str
    """Changes whenever rows may have changed without reaching the log."""
    size: int
    comment: str | None
    flaw: str | None = None
    """Why it cannot be copied as it is."""
    types: tuple[SourceType, ...] = ()
    """Each follows those that it is made of."""
    where: str | None = None
    """The condition that its rows meet."""
    is_view: bool = False
    triggers_are_off: bool = False
    """Someone has disabled them."""
    is_partitioned: bool = False
    capture_is_old: bool = False
    """It works, but lacks something that `upkeep_sql` gives it."""
    file_stamp: str | None = None
    """Like `stamp`, but it follows the table's files in place of its columns' catalog entries."""

    @property
    def relation(self) -> str:
        """SQL for its name in PostgreSQL."""
        return Identifier(self.schema, self.table).as_string()

    @property
    def changes_unlogged(self) -> bool:
        """Its rows can come and go although no one writes to it."""
        if self.where is None:
            return self.is_view
        columns = {*self.excluded, *(column.name.lower() for column in self.columns)}
        return self.is_view or not conditions.is_steady(self.where, columns)

    @property
    def source_key(self) -> tuple[Column, ...]:
        """The key as the source and its log have it."""
        return tuple(column.plain or column for column in self.key)

    @property
    def fingerprint(self) -> str:
        """A copy that was loaded under another fingerprint cannot be brought up to date from the log."""
        columns = [*((column.name, column.stored_as or column.type) for column in self.columns), *self.types]
        return digest(self.schema, self.table, columns, [column.name for column in self.key], self.stamp)

    @property
    def file_fingerprint(self) -> str:
        """A change that rewrites values alters both fingerprints. A grant or a VACUUM FULL alters only one."""
        sources = [(column.position, column.source_type) for column in self.columns]
        return replace(self, stamp=digest(self.file_stamp or self.stamp, sources)).fingerprint


@dataclass(frozen=True)
class Copy:
    """What the ODS records of one of its base tables."""

    name: str
    relation: str
    exists: bool
    is_marked: bool
    """The table under that name is the one that we made."""
    fingerprint: str | None
    key: list[str]
    excluded: dict[str, int]
    reload_why: str | None
    load_id: str | None
    load_fingerprint: str | None
    load_run: str | None
    is_altered: bool
    """Someone has changed its columns in the ODS."""
    added_columns: list[str]
    load_is_indexed: bool
    """Its load has all its chunks and its key, and is brought to each moment from now on."""
    is_staged: bool
    published_through: int
    """Staged batches up to this one are kept only for its load."""
    behind_why: str | None
    file_fingerprint: str | None
    row_count: int
    may_not_capture: bool
    """The login was refused when it last tried to install this table's capture."""


@dataclass(frozen=True)
class Change:
    """What a moment has done to a base table."""

    relation: str
    old: str | None = None
    """A temporary table, with the table's columns, of the rows that went or were overwritten."""
    new: str | None = None
    """Likewise, of the rows that were written. A row may be in both."""
    has_overwritten: bool = True
    """If not, `old` may lack the rows that were overwritten. Only composites need those."""

    @property
    def is_whole(self) -> bool:
        """Any row may have changed."""
        return self.old is None


@dataclass(frozen=True)
class Moment:
    """A state of the source, as the ODS publishes it."""

    at: datetime
    changes: dict[str, Change] = field(default_factory=dict)
    behind: dict[str, str] = field(default_factory=dict)
    """The configured tables that stay at an earlier moment, with why."""
    kept_back: dict[str, list[str]] = field(default_factory=dict)
    """For each table or composite that is behind, the composites that stay with it."""


class Outdated(Exception):
    """A table must be copied afresh. The message says why."""
