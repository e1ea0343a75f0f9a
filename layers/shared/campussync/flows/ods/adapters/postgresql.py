"""Reads a PostgreSQL source for the ODS."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import cast

from psycopg import errors

from campussync.core.database import Connection
from campussync.core.database.dialects import Handle, Log
from campussync.core.database.dialects.postgresql import PostgreSQL, among
from campussync.core.errors import Hold, RetryLater
from campussync.core.guards import identities
from campussync.core.guards.counters import Mark
from campussync.flows.ods import relations, sessions
from campussync.flows.ods.adapters import (
    EXAMPLES,
    Logged,
    MayNotInstall,
    Rows,
    SourceReader,
    log_columns,
    require_unchanged,
)
from campussync.flows.ods.adapters import postgresql_capture as capture
from campussync.flows.ods.adapters.postgresql_capture import SQL
from campussync.flows.ods.adapters.postgresql_catalog import Catalog
from campussync.flows.ods.adapters.postgresql_rows import copy_out
from campussync.flows.ods.adapters.postgresql_values import (
    BAD_BYTE_SIGN,
    Values,
    holds_text,
)
from campussync.flows.ods.adapters.selecting import condition, padded_keys
from campussync.flows.ods.checksums import Grouping, Hashes, Sums, own_hashes
from campussync.flows.ods.domain import naming
from campussync.flows.ods.domain.models import Bound, Outdated, Shape
from campussync.flows.ods.relations import literal, quote
from campussync.flows.ods.row_hashes import Listing, Packed

_PAGE = 8192
_HAS_XOR = 14_00_00
_HASHES_LISTS = 14_00_00
"""Before that, `= ANY` goes through its whole list for each row."""
_SAMPLED_PAGES_PER_CHUNK = 50
_CHEAP_PLANNING = "SET LOCAL jit = off; SET LOCAL plan_cache_mode = force_generic_plan"
"""Planning the description of a table costs several times what running it does."""


class Reader(SourceReader):
    most_log_rows = 2_000_000
    _wants_new_session = False

    @property
    def _connection(self) -> Connection:
        return cast(PostgreSQL, self.source).connection

    @cached_property
    def _user(self) -> str:
        return str(self.source.query("SELECT current_user")[0][0])

    @cached_property
    def _values(self) -> Values:
        return Values(is_unchecked=self._connection.info.parameter_status("server_encoding") == "SQL_ASCII")

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog(self._connection, self.excluded_from, self.ods_collation)

    def end_session(self) -> None:
        if self._wants_new_session:
            self._connection.close()

    def identity(self) -> str:
        return relations.identity(self._connection)

    def server(self, ledger: Connection) -> str:
        return identities.of_server(ledger, self._connection)

    def describe(self, names: Sequence[str]) -> dict[str, Shape]:
        with self._connection.transaction():
            self.source.execute(_CHEAP_PLANNING)
            return self._catalog.describe(names)

    def table_names(self) -> list[str]:
        return [naming.join(*row) for row in self.source.query(SQL["matchable"])]

    def secondary_indexes(self, shape: Shape) -> list[list[str]]:
        return [columns for (columns,) in self.source.query(SQL["secondary_indexes"], {"table": shape.relation})]

    def missing_grants(self, shapes: Sequence[Shape], *, for_capture: bool) -> list[str]:
        lacking = []
        for shape in shapes:
            probes = {
                f"SELECT on {shape.name}": f"SELECT {self._values.of_row(shape)} FROM {shape.relation} AS t LIMIT 0"
            }
            if shape.capture and for_capture:
                log = capture.log_table(shape.name)
                probes[f"SELECT and DELETE on {log}"] = f"EXPLAIN DELETE FROM {log} WHERE reload"
            for name, probe in probes.items():
                try:
                    self.source.execute(probe)
                except errors.InsufficientPrivilege:
                    lacking.append(name)
        return lacking

    def setup_sql(self) -> list[str]:
        return capture.setup(self._user)

    def capture_sql(self, shape: Shape) -> list[str]:
        return capture.install(shape, self._user)

    def upkeep_sql(self, shape: Shape, *, may_rewrite: bool = True) -> list[str]:
        is_due = shape.capture_is_old and self.is_captured(shape)
        return capture.upkeep(shape, may_rewrite=may_rewrite) if is_due else []

    def removal_sql(self, name: str | None) -> list[str]:
        return capture.removal(name)

    def script(self, groups: Sequence[Sequence[str]]) -> str:
        """One transaction for all would hold every table's lock to its end, and run out of room for them."""
        return "".join(f"{each};\n" for group in groups for each in ("BEGIN", *group, "COMMIT"))

    def is_captured(self, shape: Shape) -> bool:
        return shape.capture == capture.version(shape)

    def install(self, statements: Sequence[str]) -> None:
        try:
            with self.source.transaction():  # One at a time, as two grants on one object do not wait for each other.
                self.source.execute(f"SELECT pg_advisory_xact_lock(hashtext('{capture.SCHEMA}'))")
                self.source.execute("SET LOCAL lock_timeout = '500ms'")
                self.source.execute(";\n".join(statements))
        except errors.LockNotAvailable:
            raise RetryLater("waiting for a transaction at the source that is using the table") from None
        except errors.InsufficientPrivilege as error:
            raise MayNotInstall(str(error)) from None

    def may_install(self, shape: Shape) -> bool:
        return bool(self.source.query(SQL["may_install"], {"table": shape.relation})[0][0])

    def captured(self) -> list[str]:
        return [name for (name,) in self.source.query(SQL["captured"])]

    def has_log(self, shape: Shape) -> bool:
        return relations.exists(self._connection, capture.log_table(shape.name))

    def log(self, shape: Shape) -> Log:
        return Log(capture.log_table(shape.name), ["reload"])

    def backlog(self, shapes: Sequence[Shape], limit: int) -> dict[str, int]:
        counts: dict[str, int] = {}
        for start in range(0, len(shapes), 200):  # Each log that a statement names takes a lock.
            some = shapes[start : start + 200]
            each = [f"(SELECT count(*) FROM (SELECT FROM {self.log(s).table} LIMIT {limit:d}) AS log)" for s in some]
            [row] = self.source.query(f"SELECT {', '.join(each)}")
            counts |= {shape.name: count for shape, count in zip(some, row, strict=True)}
        return counts

    def consumer(self) -> Mark | None:
        [(installed,)] = self.source.query(f"SELECT to_regclass('{capture.SCHEMA}.consumer') IS NOT NULL")
        rows = self.source.query(f"SELECT id, acknowledged FROM {capture.SCHEMA}.consumer") if installed else []
        return Mark(*rows[0]) if rows else None

    def enrol(self, consumer: str, *, replace: bool) -> None:
        if self.source.query(f"SELECT to_regclass('{capture.SCHEMA}.consumer')") == [(None,)]:
            self.install(self.setup_sql())
        self.source.execute(SQL["enrol"], {"id": consumer, "replace": replace})

    def advance(self, consumer: str, at_least: int, to: int) -> bool:
        return self.source.execute(SQL["advance"], {"id": consumer, "at_least": at_least, "to": to}) == 1

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self.source.snapshot():
            self.source.execute(f"{relations.STANDARD}; {_CHEAP_PLANNING}")
            yield

    def pin(self, shape: Shape) -> None:
        try:  # The query's lock keeps DDL out from here on.
            self.source.execute(f"SELECT FROM {shape.relation} LIMIT 0")
        except errors.UndefinedTable:
            raise Outdated("it was dropped or renamed at the source") from None
        require_unchanged(shape, self._catalog.describe([shape.name]))
        if reference := self.selection(shape.name).hash_key:
            if self.source.query(SQL["logs_parameters"]):
                self._wants_new_session = True  # Only that would have the role's new setting.
                raise Hold(
                    "The source's server would write ods.hash_key to its log. Have a DBA run "
                    f"`ALTER ROLE {quote(self._user)} SET log_parameter_max_length = 0`, and turn off any "
                    "pgaudit.log_parameter for that role."
                )
            for name, value in padded_keys(reference).items():
                self.source.execute(f"SELECT FROM set_config('campussync.{name}', %(value)s, true)", {"value": value})

    def read_log(self, shape: Shape, limit: int | None) -> Logged:
        rows, handles = cast(PostgreSQL, self.source).read_handles(self.log(shape), limit)
        return Logged(rows, handles, rows > 0 and self.wants_reload(shape))

    def bounds(self, shape: Shape, chunks: int) -> list[list[str]]:
        pages = shape.size // _PAGE
        if not shape.key:
            return [[f"({page},0)"] for page in range(0, pages, max(1, pages // chunks))][1:]
        query = SQL["bounds"].format(
            table=shape.relation,
            key=relations.names(shape.key),
            as_text=", ".join(f"{quote(column.name)}::text" for column in shape.key),
            chunks=chunks,
            percent=min(100, 100 * chunks * _SAMPLED_PAGES_PER_CHUNK / max(pages, 1)),
        )
        return [bound for (bound,) in self.source.query(query)][1:]

    def rows(self, shape: Shape, low: Bound, high: Bound) -> Rows:
        order = f" ORDER BY {relations.names(shape.key, 't.')}" if shape.key else ""
        return self._checked(shape, self._select_range(shape, low, high) + order)

    def _select_range(self, shape: Shape, low: Bound, high: Bound) -> str:
        if low or high:  # The planner judges a range by its first column, and might scan the table for each.
            self.source.execute("SET LOCAL enable_seqscan = off")
        within = relations.between([column.name for column in shape.key] or ["ctid"], low, high)
        return f"SELECT {self._values.of_row(shape)} FROM {shape.relation} AS t WHERE {within} AND {condition(shape)}"

    def logged_rows(self, shape: Shape, handles: Sequence[Handle] | None) -> Rows:
        which = "true" if handles is None else among(handles)
        keys = ", ".join(log_columns(shape))
        return self._look_up(shape, f"SELECT {keys} FROM {self.log(shape).table} WHERE NOT reload AND {which}")

    def keyed_rows(self, shape: Shape, keys: Sequence[Sequence[str]]) -> Rows:
        values = ", ".join(f"(key ->> {n})::{column.type} AS key{n + 1}" for n, column in enumerate(shape.key))
        return self._look_up(shape, f"SELECT {values} FROM json_array_elements({literal(json.dumps(keys))}) AS key")

    def _look_up(self, shape: Shape, keys: str) -> Rows:
        wanted = {column: f"wanted.{name}" for column, name in zip(shape.key, log_columns(shape), strict=True)}
        matches = [condition(shape)]
        for column, value in zip(shape.source_key, wanted.values(), strict=True):
            name = f"t.{quote(column.name)}"
            if column.is_loose:
                matches += [f"{name} = {value}::{column.stored_as}"]
            elif column.converted:  # Its own equality finds the index entry, but may be blind to letter case.
                matches += [f"{name} = {value}::{column.source_type}"]
                matches += [f'{name}::{column.type} COLLATE "C" = {value}'] if column.type.startswith("text") else []
            else:
                matches += [f"{name} = {value}"]
        columns = (
            f"coalesce(found.{quote(c.name)}, {self._values.outgoing(c, wanted[c])}) AS {quote(c.name)}"
            if c in wanted
            else f"found.{quote(c.name)}"
            for c in shape.columns
        )
        logged = zip(shape.key, log_columns(shape), strict=True)
        order = ", ".join(f"{name}::{column.stored_as}" if column.is_loose else name for column, name in logged)
        parts = {"keys": keys, "order": order, "values": self._values.of_row(shape)}
        parts |= {"columns": ", ".join(columns), "matches": " AND ".join(matches), "first": quote(shape.key[0].name)}
        return self._checked(shape, SQL["look_up"].format(table=shape.relation, **parts).rstrip(";"))

    def wants_reload(self, shape: Shape) -> bool:
        return bool(self.source.query(f"SELECT FROM {self.log(shape).table} WHERE reload LIMIT 1"))

    def hashes(self, shape: Shape) -> Hashes:
        """XOR is faster than a sum, but would let two equal rows cancel out."""
        can_xor = shape.key and self._connection.info.server_version >= _HAS_XOR
        return own_hashes(shape)._replace(total="bit_xor({})") if can_xor else own_hashes(shape)

    def checksum(self, grouping: Grouping, low: Bound, high: Bound) -> Sums:
        return grouping.sums(self._connection, self._select_range(grouping.shape, low, high))

    def grouped_rows(self, grouping: Grouping, low: Bound, high: Bound, groups: Collection[int]) -> Rows:
        return self._checked(grouping.shape, grouping.only(self._select_range(grouping.shape, low, high), groups))

    def lister(self, shape: Shape) -> Callable[[Listing], Packed] | None:
        """A view might give other rows when it is read again."""
        if shape.is_view or self._connection.info.server_version < _HASHES_LISTS:
            return None
        return lambda listing: listing.read(self._connection, self._select_range(shape, None, None))

    def lockers(self, shape: Shape) -> str | None:
        pids = [pid for (pid,) in self.source.query(SQL["lockers"], {"table": shape.relation})]
        return sessions.describe(self._connection, pids) if pids else None

    def _checked(self, shape: Shape, query: str) -> Rows:
        return self._noting_bad_bytes(shape, query) if self._values.is_unchecked else copy_out(self._connection, query)

    def _noting_bad_bytes(self, shape: Shape, query: str) -> Rows:
        has_any = False
        for data in copy_out(self._connection, query):
            has_any = has_any or BAD_BYTE_SIGN.encode() in data
            yield data
        key = ", ".join(f"{quote(column.name)}::text" for column in shape.key) or "'(none)'"
        for column in filter(holds_text, shape.columns if has_any else ()):
            bad = f"strpos({quote(column.name)}::text, '{BAD_BYTE_SIGN}') > 0"
            examples = f"SELECT concat_ws(', ', {key}) FROM ({query}) AS r WHERE {bad} LIMIT {EXAMPLES}"
            for (example,) in self.source.query(examples):
                if column in shape.key:
                    raise Hold(
                        f"Its key column {column.name} holds U+FFFD or bytes that are no text, "
                        "so two keys could become one in the ODS. Correct it at the source.",
                        detail=f"Key: {example}",
                    )
                self.replaced[shape.name].add(column.name, example)
