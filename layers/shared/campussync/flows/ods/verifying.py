"""Compares each table with the source, and each composite with its definition."""

from dataclasses import dataclass, field
from math import ceil

import psycopg

from campussync.core.database import one
from campussync.core.errors import Hold
from campussync.core.leases import Lease
from campussync.flows.ods import changes, composites, registry, relations, replacing, store
from campussync.flows.ods.changes import EXISTS, Written
from campussync.flows.ods.composites import Derived
from campussync.flows.ods.job import Job
from campussync.flows.ods.models import Bound, Copy, Outdated, Shape
from campussync.flows.ods.relations import names, quote
from campussync.flows.ods.store import Task

_KEYS_AT_ONCE = 10_000
_EXAMPLES = 10


@dataclass
class Found:
    compared: int = 0
    different: int = 0
    pending: int = 0
    """Differences that a change still in the log explains."""
    examples: list[list[str]] = field(default_factory=list)
    mended: list[Written] = field(default_factory=list)


class _ImpossibleKey(Exception):
    """The source cannot even look for one of the ODS's keys, such as an enum's label that has been renamed."""


def repairs(job: Job) -> bool:
    return bool(job.step.run.parameters.get("repair")) and not job.step.run.is_dry


def verify_table(job: Job, task: Task) -> None:
    """Holding the table's lease keeps the ODS still, and the source's snapshot includes its log."""
    with job.owning(task.subject) as lease:
        shape, copy = job.look_at(task.subject)
        if copy and copy.load_id and job.is_running(copy.load_run):
            _skip(job, shape.name, "another run is reloading it")
            return
        if not _is_comparable(job, shape, copy):
            _needs_reload(job, shape, "It waits to be reloaded. Run `campussync ods refresh`.")
            return
        has_log, place = shape.name in job.reader.captured(), task.place
        if place.get("fingerprint") != shape.fingerprint:
            with job.reader.reading(shape):
                chunks = ceil(shape.size / (job.settings.chunk_mb * 2**20)) if shape.key else 1
                ends = [None, *job.reader.bounds(shape, chunks), None]
            place.update(fingerprint=shape.fingerprint, ends=ends, different=0, examples=[])
        while len(place["ends"]) > 1:
            job.pause()
            try:
                found = _compare_range(job, lease, shape, *place["ends"][:2], has_log=has_log)
            except _ImpossibleKey:
                _needs_reload(job, shape, "It has a key that the source's type forbids. Run `campussync ods reload`.")
                return
            if not found:
                _skip(job, shape.name, "the source has changed it in a way that only a refresh can follow")
                break
            examples = (place["examples"] + found.examples)[:_EXAMPLES]
            place.update(ends=place["ends"][1:], different=place["different"] + found.different, examples=examples)
            with job.step.ledger.transaction():  # So that a retry counts no range twice.
                _count(job, found)
                store.save(job.step.ledger, task)
        _report(job, shape.name, place["different"], "the source", place["examples"])


def _needs_reload(job: Job, shape: Shape, advice: str) -> None:
    job.count(different=1)
    if repairs(job):
        raise Outdated("it cannot be compared")
    job.note(shape.name, advice, "different")


def _is_comparable(job: Job, shape: Shape, copy: Copy | None) -> bool:
    if not copy or not copy.exists or copy.reload_why or copy.key != [column.name for column in shape.key]:
        return False
    return replacing.columns_of(job.target, copy.relation) == [(column.name, column.type) for column in shape.columns]


def _compare_range(job: Job, lease: Lease, shape: Shape, low: Bound, high: Bound, *, has_log: bool) -> Found | None:
    reader, target, table = job.reader, job.target, quote(shape.schema, shape.table)
    ours = f"SELECT * FROM {table} WHERE {relations.between([column.name for column in shape.key], low, high)}"
    with reader.reading(shape), job.writing(lease):
        checksum = relations.checksum(target, ours)
        found = Found(compared=checksum[0])
        if reader.checksum(shape, low, high) == checksum:
            return found
        in_flight = has_log and reader.backlog([shape], 1)[shape.name] > 0
        if in_flight and (not shape.key or reader.wants_reload(shape)):
            return None
        if shape.key:
            changes.receive(target, shape, reader.rows(shape, low, high), with_existence=False, into="theirs")
            _compare_keys(job, shape, ours, found, in_flight=in_flight)
        else:
            changes.receive(target, shape, reader.rows(shape, None, None), with_existence=False)
            found.different = max(relations.differences(target, table, "pg_temp.batch"))
            target.execute("DROP TABLE pg_temp.unmatched")
            if found.different and repairs(job):
                found.mended.append(changes.write(target, shape))
    if found.mended:
        job.pair.acknowledge()
    return found


def _compare_keys(job: Job, shape: Shape, ours: str, found: Found, *, in_flight: bool) -> None:
    target, table, key = job.target, quote(shape.schema, shape.table), names(shape.key)
    as_text = f"ARRAY[{', '.join(f'{quote(column.name)}::text' for column in shape.key)}]"
    target.execute(f"""
        CREATE TEMP TABLE suspects ON COMMIT DROP AS
        SELECT {key}, bool_or(campussync_theirs) AS campussync_theirs FROM (
            SELECT {key}, ROW(r.*)::text AS campussync_row, false AS campussync_theirs FROM ({ours}) AS r
            UNION ALL
            SELECT {key}, ROW(r.*)::text, true FROM pg_temp.theirs AS r
        ) AS both_sides
        GROUP BY {key} HAVING count(*) <> 2 OR min(campussync_row COLLATE "C") <> max(campussync_row COLLATE "C")
    """)
    if in_flight:
        changes.receive(target, shape, job.reader.logged_rows(shape, None), with_existence=True, into="logged")
        explained = f"DELETE FROM pg_temp.suspects WHERE ({key}) IN (SELECT {key} FROM pg_temp.logged)"
        found.pending = target.execute(explained).rowcount
    target.execute(f"CREATE INDEX ON pg_temp.suspects ({key})")
    # The two databases may sort differently, and so disagree on which range a key is in. So each suspect is
    # looked up by itself. One that the source has in another range is judged there.
    same_key = f"({names(shape.key, 't.')}) = ({names(shape.key, 'b.')})"
    cleared = f"""
        DELETE FROM pg_temp.batch AS b WHERE {EXISTS} AND (
            (SELECT NOT campussync_theirs FROM pg_temp.suspects AS t WHERE {same_key})
            OR (SELECT ROW(t.*)::text FROM {table} AS t WHERE {same_key}) = ROW({names(shape.columns, "b.")})::text
        )
    """
    with target.cursor("suspects") as suspects:
        suspects.execute(f"SELECT {as_text} FROM pg_temp.suspects")
        while some := suspects.fetchmany(_KEYS_AT_ONCE):
            try:
                rows = job.reader.keyed_rows(shape, [values for (values,) in some])
                changes.receive(target, shape, rows, with_existence=True)
            except (psycopg.DataError, psycopg.errors.CheckViolation):
                raise _ImpossibleKey from None
            found.different += len(some) - target.execute(cleared).rowcount
            found.examples += [
                row[0] for row in target.execute(f"SELECT {as_text} FROM pg_temp.batch LIMIT {_EXAMPLES}")
            ]
            if repairs(job):
                found.mended.append(changes.write(target, shape))
            target.execute("DROP TABLE pg_temp.batch")


def verify_composites(job: Job, task: Task) -> None:
    with job.owning(composites.SUBJECT) as lease:
        finished = task.place.setdefault("finished", [])
        for composite in composites.survey(job):
            if composite.name in finished or set(composite.definition.tables).isdisjoint(job.tables):
                continue
            job.pause()
            try:
                _verify_composite(job, lease, composite)
            except (Hold, psycopg.Error) as error:
                job.set_aside(composite.name, error)
            finished.append(composite.name)


def _verify_composite(job: Job, lease: Lease, composite: Derived) -> None:
    target, relation = job.target, composite.relation
    if composite.unloaded or not composite.is_built:
        job.count(different=1)
        job.note(
            composite.name, "It has not been built as it is now defined. Run `campussync ods refresh`.", "different"
        )
        return
    with job.writing(lease, composites.one_moment([relation, *(copy.relation for copy in composite.bases.values())])):
        behind = composites.SQL["is_behind"], {"name": composite.name, "tables": list(composite.bases)}
        if one(target.execute(*behind))[0] or relations.has_rows(target, composite.touched):
            _skip(job, composite.name, "changes are on their way to it")
            return
        rows = composites.compute(job, composite)
        lacking, excess = relations.differences(target, relation, "pg_temp.wanted")
        if composite.definition.reads_clock and (lacking or excess) and not repairs(job):
            _skip(job, composite.name, "it reads the clock, and so differs from what it was when it was built")
            return
        found = Found(compared=rows, different=max(lacking, excess))
        if found.different and repairs(job):
            relations.mend(target, relation, "pg_temp.wanted")
            built = {"name": composite.name, "version": composite.definition.version, "rows": rows}
            target.execute(composites.SQL["built"], built)
            registry.note_change(target, composite.name, relation, mapped=True)
            found.mended.append(Written(lacking, excess))
    _count(job, found)
    _report(job, composite.name, found.different, "its definition", [])


def _skip(job: Job, subject: str, why: str) -> None:
    job.count(skipped=1)
    job.note(subject, f"Not compared, because {why}.")


def _count(job: Job, found: Found) -> None:
    upserted, deleted = sum(each.upserted for each in found.mended), sum(each.deleted for each in found.mended)
    job.count(
        different=found.different, compared=found.compared, pending=found.pending, upserted=upserted, deleted=deleted
    )


def _report(job: Job, subject: str, different: int, other: str, examples: list[list[str]]) -> None:
    rows = f"{different:,} row{'s' * (different != 1)}"
    if different and repairs(job):
        job.note(subject, f"Repaired {rows} that differed from {other}.")
    elif different:
        keys = f"Keys: {'; '.join(', '.join(key) for key in examples)}" if examples else None
        job.note(
            subject, f"It differs from {other} in {rows}. Run `campussync ods verify --repair`.", "different", keys
        )
