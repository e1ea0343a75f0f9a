"""Brings composites up to date: from the m-logs to the keys that they touch, and from those keys to rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import psycopg

from campussync.core import failures
from campussync.core.database import Connection, load_queries, one
from campussync.core.errors import Hold
from campussync.core.leases import Lease
from campussync.flows.ods import registry, relations, replacing, store
from campussync.flows.ods.composite_files import CHANGED, Composite
from campussync.flows.ods.job import Job, is_refusal
from campussync.flows.ods.models import Copy, digest, slug
from campussync.flows.ods.relations import literal, quote
from campussync.flows.ods.store import Task

SQL = load_queries(__file__, "composites")
SUBJECT = "composites"
"""They are brought up to date by one worker, because a mapping must see all m-logs at one moment."""


@dataclass(frozen=True)
class Derived:
    """A composite in its place in the ODS."""

    name: str
    definition: Composite
    bases: dict[str, Copy]
    is_built: bool

    @property
    def relation(self) -> str:
        return quote(*self.name.split("."))

    @property
    def touched(self) -> str:
        """The table of keys that wait to be recomputed."""
        return f"{registry.SCHEMA}.keys_{slug(self.name)}"

    @property
    def unloaded(self) -> list[str]:
        loaded = {name for name, copy in self.bases.items() if copy.exists and copy.fingerprint}
        return [table for table in self.definition.tables if table not in loaded]

    def key(self, prefix: str = "") -> str:
        return ", ".join(prefix + quote(column) for column in self.definition.key)


def survey(job: Job) -> list[Derived]:
    definitions = job.settings.definitions
    copies = registry.copies(job.target, [table for each in definitions.values() for table in each.tables])
    versions: dict[str, str | None] = dict(job.target.execute(SQL["versions"]).fetchall())
    return [
        Derived(name, each, {t: copies[t] for t in each.tables if t in copies}, versions.get(name) == each.version)
        for name, each in definitions.items()
    ]


def one_moment(tables: Iterable[str]) -> str:
    """Begins a transaction with a single snapshot. The locks come first, as a table swapped in later looks empty."""
    listed = ", ".join(sorted(set(tables)))
    lock = f"LOCK TABLE {listed} IN ACCESS SHARE MODE" if listed else ""
    return f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {lock}"


def derive(job: Job, task: Task) -> None:
    with job.owning(SUBJECT) as lease:
        everything = survey(job)
        feeding = sorted({table for composite in everything for table in composite.definition.tables})
        built = [composite for composite in everything if composite.is_built]
        with job.writing(lease):
            job.target.execute(SQL["register"], {"built": [each.name for each in built], "tables": feeding})
        freshness = {row[0]: row[1] for row in job.target.execute(SQL["freshness"], {"tables": feeding})}
        _map_changes(job, lease, built)
        finished = task.place.setdefault("finished", [])
        for composite in everything:
            if composite.name in finished or composite.unloaded:
                continue
            job.pause()
            try:
                _update(job, lease, composite)
            except (Hold, psycopg.Error) as error:
                job.set_aside(composite.name, error)
            else:
                moments = [freshness.get(table) for table in composite.definition.tables]
                oldest = min(filter(None, moments), default=None)
                job.target.execute(SQL["mark_fresh"], {"name": composite.name, "at": oldest})
                store.clear_troubles(job.step.ledger, job.step.run.id, [composite.name])
            finished.append(composite.name)


def _map_changes(job: Job, lease: Lease, built: list[Derived]) -> None:
    """Turn every m-log into touched keys, or into a rebuild, and empty it."""
    target = job.target
    if not target.execute("SELECT FROM campussync_ods.changes WHERE NOT mapped LIMIT 1").rowcount:
        return
    bases = [copy for composite in built for copy in composite.bases.values() if copy.exists]
    with job.writing(lease, one_moment(name for copy in bases for name in (copy.relation, registry.mlog(copy.name)))):
        _use_site_time(job)
        changed: dict[str, bool] = dict(target.execute(SQL["take_changes"]).fetchall())
        fed = [table for table in changed if relations.exists(target, registry.mlog(table))]
        fed = [table for table in fed if relations.has_rows(target, registry.mlog(table))]
        for table in fed:  # Its size swings too fast for autovacuum, and the mappings' plans depend on it.
            first_column = replacing.columns_of(target, registry.mlog(table))[0][0]
            target.execute(f"ANALYZE (SKIP_LOCKED) {registry.mlog(table)} ({quote(first_column)})")
        for composite in built:
            for table in changed.keys() & set(composite.definition.tables):
                if why := "was reloaded" if changed[table] else _map(job, composite, table):
                    query = "INSERT INTO campussync_ods.rebuilds VALUES (%s, %s)"
                    target.execute(query, [composite.name, f"{table} {why}"])
        for table in fed:
            target.execute(f"DELETE FROM {registry.mlog(table)}")


def _map(job: Job, composite: Derived, table: str) -> str | None:
    """Note the keys that a table's changes touch, or say why that cannot be done."""
    if table not in composite.definition.mappings:
        return "changed and has no mapping"
    try:
        with job.target.transaction():
            job.target.execute(f"""
                WITH {CHANGED} AS NOT MATERIALIZED (SELECT * FROM {registry.mlog(table)})
                INSERT INTO {composite.touched} SELECT DISTINCT * FROM ({composite.definition.mappings[table]}) AS keys
            """)
    except psycopg.Error as error:
        if not is_refusal(error):
            raise
        job.note(composite.name, f"Its mapping for {table} does not run.", "failed", failures.detail(error))
        return "changed and its mapping does not run"
    return None


def _update(job: Job, lease: Lease, composite: Derived) -> None:
    if why := _reason_to_rebuild(job.target, composite):
        with job.writing(lease):
            _rebuild(job, composite)
        job.count(rebuilt=1)
        job.note(composite.name, f"Rebuilt in full, because {why}.")
        return
    while relations.has_rows(job.target, composite.touched):
        with job.writing(lease):
            _use_site_time(job)
            keys = _recompute(job.target, composite, job.settings.batch_rows)
        job.count(recomputed=keys)
        job.pause()


def _reason_to_rebuild(target: Connection, composite: Derived) -> str | None:
    if not composite.is_built:
        return "it is new, or its definition has changed"
    query = "SELECT why FROM campussync_ods.rebuilds WHERE composite = %s ORDER BY why LIMIT 1"
    if row := target.execute(query, [composite.name]).fetchone():
        return str(row[0])
    if composite.definition.reads_clock:
        return "it reads the clock"
    null = " OR ".join(f"{quote(column)} IS NULL" for column in composite.definition.key)
    # A null may only be a mapping's way to say "no key", but nothing can be looked up by it.
    if target.execute(f"SELECT FROM {composite.touched} WHERE {null} LIMIT 1").rowcount:
        return "a changed row maps to a key with a null in it"
    return None


def compute(job: Job, composite: Derived) -> int:
    """Put what the definition gives now in pg_temp.wanted, and return how many rows that is."""
    _use_site_time(job)
    select = composite.definition.select
    return job.target.execute(f"CREATE TEMP TABLE wanted ON COMMIT DROP AS SELECT * FROM ({select}) AS q").rowcount


def _use_site_time(job: Job) -> None:
    job.target.execute(f"SET LOCAL TimeZone = {literal(job.step.configuration.site.timezone)}")


def _rebuild(job: Job, composite: Derived) -> None:
    """Where the columns are as before, only the rows that differ are written, and no reader has to wait."""
    target, name, relation, definition = job.target, composite.name, composite.relation, composite.definition
    registered = target.execute("SELECT FROM campussync_ods.composites WHERE name = %s", [name]).rowcount > 0
    registry.require_ours(target, name, relation, registered=registered)
    target.execute("DELETE FROM campussync_ods.rebuilds WHERE composite = %s", [name])
    rows = compute(job, composite)
    if not relations.exists(target, relation):
        registry.create_schema(target, job.settings.composite_schema)
        target.execute(f"CREATE TABLE {relation} AS TABLE pg_temp.wanted")
        registry.add_mark(target, name, relation)
    elif replacing.columns_of(target, relation) == replacing.columns_of(target, "pg_temp.wanted"):
        relations.differences(target, relation, "pg_temp.wanted")
        relations.mend(target, relation, "pg_temp.wanted")
    else:
        target.execute(f"CREATE TABLE {registry.shadow(name)} AS TABLE pg_temp.wanted")
        registry.add_mark(target, name, registry.shadow(name))
        replacing.replace(target, job.settings.composite_schema, definition.name, registry.shadow(name))
    _ensure_index(target, relation, definition.key)
    for table, columns in definition.indexes:
        _ensure_index(target, composite.bases[table].relation, columns)
    target.execute(f"""
        {relations.displace_autovacuum(relation)}
        DROP TABLE IF EXISTS {composite.touched};
        CREATE TABLE {composite.touched} AS SELECT {composite.key()} FROM {relation} WITH NO DATA;
        COMMENT ON TABLE {relation} IS {literal(definition.description or None)};
        ANALYZE {relation}
    """)
    target.execute(SQL["built"], {"name": name, "version": definition.version, "rows": rows})
    registry.note_change(target, name, relation, mapped=True)


def _ensure_index(target: Connection, relation: str, columns: tuple[str, ...]) -> None:
    index = f"campussync_{digest(relation, columns)[:16]}"
    query = "SELECT FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = %s::regclass AND relname = %s"
    if not target.execute(query, [relation, index]).rowcount:
        target.execute(relations.displace_autovacuum(relation))
        target.execute(f"CREATE INDEX {index} ON {relation} ({', '.join(map(quote, columns))})")


def _recompute(target: Connection, composite: Derived, limit: int) -> int:
    """Replace the rows of some touched keys, and return how many keys that was."""
    relation, touched = composite.relation, composite.touched
    keys = target.execute(f"""
        CREATE TEMP TABLE keys ON COMMIT DROP AS
        WITH taken AS (
            DELETE FROM {touched} WHERE ctid = ANY (ARRAY(SELECT ctid FROM {touched} LIMIT {limit})) RETURNING *
        )
        SELECT DISTINCT * FROM taken
    """).rowcount
    target.execute("ANALYZE pg_temp.keys")
    same_key = f"({composite.key('q.')}) = ({composite.key('k.')})"
    old = f"SELECT unnest(ARRAY(SELECT ctid FROM {relation} AS q WHERE {same_key})) FROM pg_temp.keys AS k"
    growth = -target.execute(f"DELETE FROM {relation} WHERE ctid = ANY (ARRAY({old}))").rowcount
    # The first takes each key down into unions and groups, where the planner would take no join. But if it
    # cannot get down to an index, it computes the whole composite for each key, and the second is far cheaper.
    select = composite.definition.select
    ways = (
        f"SELECT q.* FROM pg_temp.keys AS k, LATERAL (SELECT * FROM ({select}) AS q WHERE {same_key} OFFSET 0) AS q",
        f"SELECT q.* FROM pg_temp.keys AS k JOIN ({select}) AS q ON {same_key}",
    )
    cheapest = min(
        ways, key=lambda way: one(target.execute(f"EXPLAIN (FORMAT json) {way}"))[0][0]["Plan"]["Total Cost"]
    )
    growth += target.execute(f"INSERT INTO {relation} {cheapest}").rowcount
    query = "UPDATE campussync_ods.composites SET row_count = row_count + %s WHERE name = %s"
    target.execute(query, [growth, composite.name])
    registry.note_change(target, composite.name, relation, mapped=True)
    return keys
