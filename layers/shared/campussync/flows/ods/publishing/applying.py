"""Writes a batch of the source's rows into a table."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from operator import add
from typing import NamedTuple

from psycopg import errors

from campussync.core.database import Connection, load_queries, one
from campussync.flows.ods import relations, source_types
from campussync.flows.ods.adapters import COPY_HEADER, Rows
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import Change, Outdated, Shape
from campussync.flows.ods.relations import names

SQL = load_queries(__file__, "applying")
EXISTS = "campussync_exists"
_FIRST_PART_BYTES = 2**17
"""The ODS is idle until it has the first part. Each is twice the last, up to the largest."""
_PART_BYTES = 2**21
_PARTS_AHEAD = 12

_Names = Mapping[str, str | None]
_Put = Callable[[Connection, _Names], tuple[int, int]]
"""Writes a batch's rows that exist. Returns how many that was, and how many of them are new."""


class Batch(NamedTuple):
    table: str
    """It has the table's columns and EXISTS, with one row for each key. Without a key it lacks EXISTS."""
    within: str = "true"
    """Without a key, it takes the place of the rows, called r, that meet this condition."""


class Written(NamedTuple):
    upserted: int = 0
    deleted: int = 0
    growth: int = 0


def receive(target: Connection, shape: Shape, rows: Rows, *, with_existence: bool, into: str = "batch") -> int:
    """Hold rows from the source in a temporary table until the transaction ends."""
    columns = relations.definitions(shape.columns) + (f", {EXISTS} boolean" if with_existence else "")
    target.execute(f"CREATE TEMP TABLE {into} ({columns}) ON COMMIT DROP")
    return relations.copy_in(target, f"pg_temp.{into}", rows)


def write(target: Connection, shape: Shape, batch: Batch, change: Change) -> Written:
    """Make `change.relation` agree with the batch, and make the change's `old` and `new` tables if it names them."""
    _begin_keeping(target, change)
    try:
        if shape.key:
            return _write_keys(target, shape, batch.table, change, _upsert)
        return _write_without_key(target, shape, batch.table, batch.within, change)
    except errors.UniqueViolation:
        raise Outdated("its changes could not be applied one by one, for a unique index in the ODS") from None


def _begin_keeping(target: Connection, change: Change) -> None:
    if not change.is_whole:
        target.execute(SQL["begin_keeping"].format(table=change.relation, old=change.old, new=change.new))


def can_stream(target: Connection, shape: Shape) -> bool:
    """Only if its rows may be written in any order. Otherwise all deletions must come first."""
    if not shape.key or any(column.converted for column in shape.key):
        return False
    return not target.execute(SQL["cannot_stream"], {"table": shape.relation}).rowcount


def stream(target: Connection, shape: Shape, rows: Rows, change: Change) -> Written:
    """Like `receive` and `write`, a part at a time, while another thread reads the next parts from the source."""
    total, parts = Written(), _parts(rows)
    with ThreadPoolExecutor(1) as reading:
        ahead = deque(reading.submit(next, parts, None) for _ in range(_PARTS_AHEAD))
        try:
            receive(target, shape, iter([COPY_HEADER]), with_existence=True, into="part")
            _begin_keeping(target, change)
            while part := ahead.popleft().result():
                ahead.append(reading.submit(next, parts, None))
                relations.copy_in(target, "pg_temp.part", [part])
                total = Written(*map(add, total, _write_keys(target, shape, "pg_temp.part", change, _merge)))
                target.execute("TRUNCATE pg_temp.part")
        except Exception:
            reading.submit(deque, parts, 0)  # Or the source's connection could not be used again.
            raise
    target.execute("DROP TABLE pg_temp.part")
    return total


def _parts(rows: Rows) -> Iterator[bytearray]:
    """Streams in their own right: each but the first is given a header, and only the last needs a trailer."""
    part, size = bytearray(), _FIRST_PART_BYTES
    for data in rows:
        if len(part) >= min(size, _PART_BYTES):
            yield part
            part, size = bytearray(COPY_HEADER), 2 * len(part)
        part += data
    yield part


def _write_keys(target: Connection, shape: Shape, batch: str, change: Change, put: _Put) -> Written:
    parts = {
        "table": change.relation,
        "batch": batch,
        "columns": names(shape.columns),
        "same_key": f"({names(shape.key, 't.')}) = ({names(shape.key, 'b.')})",
        "key": names(shape.key),
        "excluded": names(shape.columns, "excluded."),
        "values": names(shape.columns, "b."),
        "old": change.old,
        "new": change.new,
    }
    if any(column.is_loose for column in shape.key):
        source_types.find_citext(target)
    parts |= {name: SQL[name].format(**parts) for name in ("delete", "keep_new")}
    if change.has_overwritten and not change.is_whole:
        upsert = SQL["upsert"].format(after="(SELECT count(*) FROM deleted) >= 0", **parts)  # Deletions come first.
        upserted, inserted, deleted = one(target.execute(SQL["write_and_keep"].format(upsert=upsert, **parts)))
    else:
        delete = SQL["delete" if change.is_whole else "delete_and_keep"].format(**parts)
        deleted = target.execute(delete).set_result(-1).rowcount
        upserted, inserted = put(target, parts)
    return Written(upserted, deleted, inserted - deleted)


def _upsert(target: Connection, parts: _Names) -> tuple[int, int]:
    upsert = SQL["upsert"].format(after="true", **parts)
    upserted, inserted = one(target.execute(SQL["count_upserted"].format(upsert=upsert)))
    return upserted, inserted


def _merge(target: Connection, parts: _Names) -> tuple[int, int]:
    results = target.execute(SQL["merge"].format(**parts)).results()
    [[explained]] = one(next(each for each in results if each.description))
    inserted, updated = (explained["Plan"].get(f"Tuples {done}", 0) for done in ("Inserted", "Updated"))
    return inserted + updated, inserted


def _write_without_key(target: Connection, shape: Shape, batch: str, within: str, change: Change) -> Written:
    relations.identify_rows(target, change.relation)
    if rules.is_too_large_to_merge(shape):  # Only a load gets here. Older snapshots would see it empty after TRUNCATE.
        deleted = target.execute(f"DELETE FROM {change.relation}").rowcount
        inserted = target.execute(f"INSERT INTO {change.relation} TABLE {batch}").rowcount
        return Written(inserted, deleted, inserted - deleted)
    lacking, excess = relations.differences(target, change.relation, batch, within)
    if not change.is_whole:
        target.execute(SQL["keep_unmatched"].format(table=change.relation, batch=batch, old=change.old, new=change.new))
    relations.mend(target, change.relation, batch)
    target.execute("DROP TABLE pg_temp.unmatched")
    return Written(lacking, excess, lacking - excess)
