"""What the ODS needs from a source, beyond `core.dialects`. Each dialect has a module here with a `Reader`."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from math import ceil
from typing import NamedTuple

from campussync.core import database
from campussync.core.database import Connection, dialects
from campussync.core.database.dialects import Handle, Log, Source
from campussync.core.errors import Hold, RetryLater
from campussync.core.guards.counters import Mark
from campussync.flows.ods import registry, source_types
from campussync.flows.ods.checksums import Grouping, Hashes, Sums, own_hashes
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import Bound, Column, Outdated, Shape, SourceType
from campussync.flows.ods.domain.selection import LeftOut, Selection
from campussync.flows.ods.row_hashes import Listing, Packed
from campussync.flows.ods.settings import OdsSettings

Rows = Iterator[bytes | bytearray]
"""A stream in PostgreSQL's binary COPY format, of a shape's columns with their types in the ODS.

Each piece ends where a row does.
"""
COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)

Known = dict[str, set[str]]
"""The columns of each table that someone has decided about."""

EXAMPLES = 20


@dataclass
class Replaced:
    """The values of one table in which something that PostgreSQL cannot store was replaced."""

    columns: set[str] = field(default_factory=set)
    keys: list[str] = field(default_factory=list)
    """Of the first few."""

    def add(self, column: str, key: str) -> None:
        self.columns.add(column)
        if len(self.keys) < EXAMPLES and key not in self.keys:
            self.keys.append(key)


class Logged(NamedTuple):
    """What was read of a log."""

    rows: int
    handles: Sequence[Handle]
    asks_for_reload: bool


class MayNotInstall(Hold):
    def __init__(self, detail: str | None) -> None:
        advice = "Have a DBA run what `campussync ods capture-sql` prints, or set ods.capture to compare."
        super().__init__(f"The source's login may not install capture. {advice}", detail=detail)


def select_columns(
    every: Sequence[Column], keys: Iterable[Sequence[int]], secret: Container[str]
) -> tuple[tuple[Column, ...], tuple[Column, ...], dict[str, int]]:
    """A shape's `columns`, `key` and `excluded`, given the positions of each possible key's columns, best first."""
    copied = {column.position: column for column in every if column.name.lower() not in secret}
    key = next((key for key in keys if all(position in copied for position in key)), ())
    excluded = {column.name.lower(): column.position for column in every if column.position not in copied}
    return tuple(copied.values()), tuple(copied[position] for position in dict.fromkeys(key)), excluded


def log_columns(shape: Shape) -> list[str]:
    return [f"key{n}" for n, _ in enumerate(shape.key, 1)]


def require_unchanged(shape: Shape, now: dict[str, Shape]) -> None:
    if shape.name not in now or now[shape.name].fingerprint != shape.fingerprint:
        raise Outdated("its structure or its capture changed at the source")


class SourceReader(ABC):
    most_log_rows = 200_000
    """In one batch, as the worker keeps a handle for each."""
    ods_collation: SourceType | None = None
    """The ODS's default. Shapes are fit to create or to compare with its tables only once this is known."""

    def __init__(
        self, source: Source, selection: Callable[[str], Selection], known: Callable[[], Known] = dict
    ) -> None:
        self.source = source
        self.selection = selection
        self._known = cache(known)
        self.replaced: dict[str, Replaced] = defaultdict(Replaced)

    def end_session(self) -> None:  # noqa: B027
        """The source's connection is about to be given back."""

    # The catalog

    def excluded_from(self, name: str) -> LeftOut:
        return LeftOut(self.selection(name), lambda: self._known().get(name))

    @abstractmethod
    def identity(self) -> str: ...

    def server(self, ledger: Connection) -> str | None:
        """Where it is, if its `identity` does not tell it from a clone made from disk."""
        return None

    @abstractmethod
    def describe(self, names: Sequence[str]) -> dict[str, Shape]:
        """The shapes of those tables that exist."""

    @abstractmethod
    def table_names(self) -> list[str]:
        """The tables that a pattern may match."""

    @abstractmethod
    def secondary_indexes(self, shape: Shape) -> list[list[str]]:
        """The columns of each ordinary index."""

    def resolve(self, settings: OdsSettings) -> OdsSettings:
        """The settings without patterns. A table that has been copied stays among them when the source loses it."""
        if settings.patterns:
            settings = settings.among({*self.table_names(), *self._known()})
            settings.require_found()
            settings = settings.holding(self._lookalikes(settings))
        else:
            settings = settings.among(())
        self.selection = settings.selection
        return settings

    def _lookalikes(self, settings: OdsSettings) -> dict[str, str]:
        if not (settings.guarded and (new := settings.only_matched - self._known().keys())):
            return {}
        self.selection = settings.selection
        shapes = self.describe(sorted(settings.guarded)).values()
        guarded = [shape for shape in shapes if self.selection(shape.name).hides_more_than_it_names(shape)]
        return rules.lookalikes(self.describe(sorted(new)).values(), guarded) if guarded else {}

    def may_install(self, shape: Shape) -> bool:
        """False if it is known beforehand that the login may not install the table's capture."""
        return True

    @abstractmethod
    def missing_grants(self, shapes: Sequence[Shape], *, for_capture: bool) -> list[str]:
        """What this login needs for these tables and their logs, and lacks."""

    # Capture

    @abstractmethod
    def setup_sql(self) -> list[str]:
        """Creates what all tables' capture shares."""

    @abstractmethod
    def capture_sql(self, shape: Shape) -> list[str]:
        """Replaces a table's log and triggers."""

    def upkeep_sql(self, shape: Shape, *, may_rewrite: bool = True) -> list[str]:
        """What capture that is in place still lacks. It keeps the log and the triggers, so nothing is reloaded.

        To rewrite the log outdates the handles of its rows.
        """
        return []

    def bring_up_to_date(self, shape: Shape, *, may_rewrite: bool) -> bool:
        """False if that takes a DBA."""
        try:
            if statements := self.upkeep_sql(shape, may_rewrite=may_rewrite):
                self.install(statements)
        except MayNotInstall:
            return False
        except RetryLater:
            pass  # The next refresh tries again.
        return True

    @abstractmethod
    def removal_sql(self, name: str | None) -> list[str]:
        """Removes a table's capture or, given None, what `setup_sql` made."""

    @abstractmethod
    def script(self, groups: Sequence[Sequence[str]]) -> str:
        """A file for the make's own command line. Each group of statements belongs together."""

    @abstractmethod
    def is_captured(self, shape: Shape) -> bool:
        """Whether what `capture_sql` makes is in place, whoever ran it."""

    @abstractmethod
    def install(self, statements: Sequence[str]) -> None:
        """Run DDL. Raises RetryLater rather than make the source's users queue, or MayNotInstall."""

    @abstractmethod
    def captured(self) -> list[str]:
        """Every table that has a log, configured or not."""

    @abstractmethod
    def has_log(self, shape: Shape) -> bool: ...

    @abstractmethod
    def log(self, shape: Shape) -> Log:
        """Its one column is true on a row that asks for a reload."""

    @abstractmethod
    def backlog(self, shapes: Sequence[Shape], limit: int) -> dict[str, int]:
        """How many rows wait in each log, counted no further than `limit`."""

    # Where a trigger that goes wrong can stop the source's own writes

    def capture_dangers(self) -> dict[str, str]:
        """What may make the source's writes fail, by subject."""
        return {}

    def suspension_sql(self, names: Sequence[str]) -> dict[str, list[list[str]]]:
        """For `script`: what will `suspend` and `resume` the capture of these tables, or of all."""
        return {}

    def resumed(self) -> list[str]:
        """The tables whose logs have a gap from a suspension, until `forget_gap`."""
        return []

    def forget_gap(self, name: str) -> None:
        raise NotImplementedError

    def fingerprints(self, name: str) -> tuple[str, str] | None:
        """The table's as version 0.1 made it and as it is made now, if the two ways differ."""
        return None

    # The one consumer

    @abstractmethod
    def consumer(self) -> Mark | None: ...

    @abstractmethod
    def enrol(self, consumer: str, *, replace: bool) -> None:
        """Name the consumer. Without `replace`, one that is already there stays."""

    @abstractmethod
    def advance(self, consumer: str, at_least: int, to: int) -> bool:
        """Move this consumer's position, if it is `at_least` that far, and lock it until the transaction ends."""

    # Rows

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Every table and log that is read in the block is read as of one moment."""

    def pin(self, shape: Shape) -> None:
        """Call it in a snapshot, before the methods below. Raises Outdated if the table no longer has this shape."""
        require_unchanged(shape, self.describe([shape.name]))

    @contextmanager
    def reading(self, shape: Shape) -> Iterator[None]:
        with self.snapshot():
            self.pin(shape)
            yield

    def read_log(self, shape: Shape, limit: int | None) -> Logged:
        logged = self.source.read_log(self.log(shape), limit or 2**31 - 1)
        return Logged(len(logged), [row.handle for row in logged], any(row.values[0] for row in logged))

    def ranges(self, shape: Shape, megabytes: float) -> list[Bound]:
        """The ends of consecutive ranges of about this size. Call it outside `reading`."""
        if (chunks := ceil(shape.size / (megabytes * 2**20))) < 2:
            return [None, None]
        with self.reading(shape):
            return [None, *self.bounds(shape, chunks), None]

    def chunks(self, shape: Shape, megabytes: float) -> list[Bound]:
        """Like `ranges`, for a load. They need not be ranges of the key."""
        return self.ranges(shape, megabytes)

    def may_repeat_keys(self, low: Bound, high: Bound) -> bool:
        """Whether a key that is in this chunk could be in another by the time that one is read."""
        return False

    @abstractmethod
    def bounds(self, shape: Shape, chunks: int) -> list[list[str]]:
        """Where to cut the table into about so many chunks, in the source's own order."""

    @abstractmethod
    def rows(self, shape: Shape, low: Bound, high: Bound) -> Rows:
        """The rows from `low` up to, but without, `high`. In key order, they are indexed several times faster."""

    @abstractmethod
    def logged_rows(self, shape: Shape, handles: Sequence[Handle] | None) -> Rows:
        """For each distinct key in these log rows, or in the whole log: its row, then whether it exists."""

    @abstractmethod
    def keyed_rows(self, shape: Shape, keys: Sequence[Sequence[str]]) -> Rows:
        """Like `logged_rows`, for keys given as text."""

    @abstractmethod
    def wants_reload(self, shape: Shape) -> bool:
        """Whether any row of the log asks for a reload."""

    def hashes(self, shape: Shape) -> Hashes:
        """How the ODS must hash its rows, to arrive at this source's checksums."""
        return own_hashes(shape)

    @abstractmethod
    def checksum(self, grouping: Grouping, low: Bound, high: Bound) -> Sums | None:
        """None if this table has no checksums. All its rows are then compared."""

    @abstractmethod
    def grouped_rows(self, grouping: Grouping, low: Bound, high: Bound, groups: Collection[int]) -> Rows:
        """Those of a range's rows that are in these groups."""

    def lister(self, shape: Shape) -> Callable[[Listing], Packed] | None:
        """What lists the hashes of a table's rows, if this source can hash them just as the ODS does."""
        return None

    def lockers(self, shape: Shape) -> str | None:
        """Names the sessions that are writing to the table."""
        return None


@contextmanager
def borrow(settings: OdsSettings, target: Connection | None = None) -> Iterator[SourceReader]:
    with dialects.borrow(settings.source, "the ODS's source") as source:
        kind = import_module(f"{__name__}.{source.dialect}").Reader
        reader: SourceReader = kind(source, settings.selection, partial(_known_columns, settings))
        if target:
            reader.ods_collation = source_types.default_collation(target)
        try:
            yield reader
        finally:
            reader.end_session()


def _known_columns(settings: OdsSettings) -> Known:
    with database.borrow(settings.target, "the ODS") as target:
        return registry.known_columns(target)
