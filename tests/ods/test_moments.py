"""A reader sees only states that the source had."""

import threading
import time
from contextlib import contextmanager

import psycopg
import pytest

from campussync.core.database.dialects.postgresql import PostgreSQL
from campussync.core.runs.deadline import Deadline
from campussync.flows.ods import registry, relations
from campussync.flows.ods.adapters.postgresql import Reader
from campussync.flows.ods.context import Context
from campussync.flows.ods.loading import rewinding, swapping
from campussync.flows.ods.publishing import applying, publisher, staging
from campussync.operations import dispatch

ORDERS = """
    CREATE TABLE header (id int PRIMARY KEY); CREATE TABLE line (id int PRIMARY KEY, amount int);
    CREATE TABLE remark (id int);
    INSERT INTO header SELECT generate_series(1, 2000); INSERT INTO line SELECT id, 0 FROM header;
    INSERT INTO remark TABLE header
"""
ORDER = "INSERT INTO header VALUES ({0}); INSERT INTO line VALUES ({0}, 0); INSERT INTO remark VALUES ({0})"
STATE = """
    SELECT (SELECT sum(id) FROM header) = ALL (ARRAY[(SELECT sum(id) FROM line), (SELECT sum(id) FROM remark)]),
           (SELECT sum(amount) FROM line)
"""
SOUND = (True, 0)


@pytest.fixture
def orders(site):
    site.load(ORDERS, "public.header", "public.line", "public.remark", chunk_mb=0.03)
    return site


@contextmanager
def meanwhile(*chores):
    finished, failures = threading.Event(), []

    def repeat(chore):
        try:
            while not finished.wait(0.01):
                chore()
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=repeat, args=[chore]) for chore in chores]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        finished.set()
        for thread in threads:
            thread.join()
    assert failures == []


def marks(site):
    query = "SELECT name, behind_why, refreshed_at = moment FROM campussync_ods.tables, campussync_ods.origin"
    rows = site.ods.execute(query).fetchall()
    assert all(bool(why) != is_at_the_moment for _, why, is_at_the_moment in rows)
    return {name: why for name, why, _ in rows if why}


def status():
    [ods] = dispatch.call("flows.status", {"flow": "ods"}, "test")
    return ods


def test_no_line_is_seen_without_its_header_through_refreshes_reloads_and_repairs(orders):
    orders.configure(batch_rows=50, lock_wait_seconds=60)
    writer, reader, seen, ids = orders.another("source"), orders.another("target"), set(), iter(range(3000, 10**6))
    with meanwhile(lambda: writer.execute(ORDER.format(next(ids))), lambda: seen.add(reader.execute(STATE).fetchone())):
        orders.ok("refresh")
        orders.ok("reload", tables=["public.line"])
        orders.ok("verify", repair=True)
        orders.banner.execute("ALTER TABLE header ADD note text")
        assert orders.ok("refresh").counts["reloaded"] == 1
        orders.ok("adopt")
    assert seen == {SOUND}
    orders.ok("refresh")
    assert orders.agrees()


def test_a_transaction_of_many_batches_is_never_seen_in_part_even_if_the_worker_dies(orders, before, crash):
    orders.configure(batch_rows=300)
    was, reader, seen = orders.rows("line"), orders.another("target"), set()
    orders.banner.execute("UPDATE line SET amount = CASE WHEN id <= 1000 THEN 1 ELSE -1 END")
    before(staging, "add", crash, nth=3)
    assert orders.run("refresh").status == "failed"
    assert (orders.rows("line"), orders.logged()) == (was, 1400)
    counts = orders.ok("verify").counts
    assert (counts["different"], counts["pending"]) == (0, 2000)

    orders.banner.execute("DELETE FROM line WHERE id IN (1, 2000); INSERT INTO line VALUES (1, 5), (2000, -5)")
    before(applying, "write", crash)
    assert (orders.run("refresh").status, orders.rows("line")) == ("failed", was)
    with meanwhile(lambda: seen.add(reader.execute(STATE).fetchone())):
        assert orders.ok("refresh").counts == {"upserted": 2000, "deleted": 0}
    assert (seen, orders.agrees(), orders.logged()) == ({SOUND}, True, 0)
    assert not relations.exists(orders.ods, registry.stage("public.line"))


def test_a_long_log_is_written_while_it_is_read_and_an_error_there_spares_the_others(orders, monkeypatch):
    monkeypatch.setattr(applying, "_PART_BYTES", 1)
    total = "SELECT id % 2 AS odd, sum(amount) FROM public.line GROUP BY 1"
    orders.configure({"total.sql": f"-- key: odd\n{total}"}, history=["public.line"])
    orders.ok("refresh")
    orders.banner.execute("UPDATE line SET amount = 5 WHERE id < 9")
    orders.banner.execute("INSERT INTO line SELECT generate_series(3000, 40000), 0; DELETE FROM line WHERE id % 9 = 0")
    orders.banner.execute("INSERT INTO remark VALUES (0)")
    orders.ods.execute("ALTER TABLE line ADD CONSTRAINT mine CHECK (id <> 4000)")
    assert (orders.run("refresh").status, len(orders.rows("line")), orders.agrees("remark")) == ("partial", 2000, True)
    orders.ods.execute("ALTER TABLE line DROP CONSTRAINT mine")
    assert orders.ok("refresh").counts == {"upserted": 32898, "deleted": 222, "recomputed": 2}
    assert (orders.agrees(), orders.rows("composite.total")) == (True, ["(0,20)", "(1,20)"])
    assert orders.rows("(SELECT id, amount FROM public_history.line WHERE valid_to IS NULL)") == orders.rows("line")


def test_all_logs_are_read_in_one_snapshot(orders, before):
    orders.banner.execute(ORDER.format(3000))
    before(Reader, "pin", lambda: orders.another("source").execute(ORDER.format(3001)), nth=2)
    orders.ok("refresh")
    assert (orders.ods.execute(STATE).fetchone(), len(orders.rows("line")), orders.logged()) == (SOUND, 2001, 3)


def test_readers_are_not_blocked_while_changes_are_staged_or_written(orders, before):
    orders.configure(batch_rows=500)
    orders.banner.execute(f"UPDATE line SET amount = 0; {ORDER.format(3000)}")
    orders.ods.execute("SET lock_timeout = '1ms'")
    seen = []
    for step, nth in ((staging, "add"), 2), ((applying, "write"), 3):
        before(*step, lambda: seen.append(orders.ods.execute(STATE).fetchone()), nth=nth)
    orders.ok("refresh")
    assert seen == [SOUND, SOUND]


def test_the_others_wait_for_a_table_that_must_be_reloaded(orders, before):
    orders.banner.execute(f"TRUNCATE line; INSERT INTO line SELECT id, 0 FROM header; {ORDER.format(3000)}")

    def overlap():
        assert "Gave up waiting for run" in orders.run("refresh").errorMessage
        assert len(orders.rows("header")) == 2000

    before(relations, "copy_in", overlap, nth=4)
    assert orders.ok("refresh").counts["reloaded"] == 1
    orders.ok("refresh")
    assert (orders.agrees(), status()["problems"]) == (True, [])


def test_a_snapshot_that_spans_a_swap_sees_one_moment(orders, before):
    reader = orders.another("target")
    cancel = ";".join(f"DELETE FROM {table} WHERE id = 1" for table in ("header", "line", "remark"))
    before(relations, "copy_in", lambda: orders.banner.execute(cancel), nth=2)
    before(swapping, "prepare", lambda: reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"))
    orders.ok("reload", tables=["public.line"])
    assert reader.execute(STATE).fetchone() == SOUND


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE line ADD note text DEFAULT 'new', ALTER amount TYPE bigint",
        "ALTER TABLE line DROP CONSTRAINT line_pkey, ALTER amount SET NOT NULL, ADD PRIMARY KEY (amount, id)",
        "TRUNCATE remark; INSERT INTO remark TABLE header",
    ],
    ids=["columns", "key", "truncated without a key"],
)
def test_a_snapshot_that_spans_the_swap_of_a_table_that_could_not_follow_sees_one_moment(orders, before, change):
    reader, cancel = orders.another("target"), "; ".join(f"DELETE FROM {t} WHERE id = 1" for t in ("line", "remark"))
    orders.banner.execute(f"{change}; {ORDER.format(3000)}; {cancel}; DELETE FROM header WHERE id = 1")
    orders.banner.execute("UPDATE line SET amount = 7 WHERE id = 2")
    before(swapping, "prepare", lambda: reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"))
    assert orders.ok("refresh").counts["reloaded"] == 1
    assert reader.execute(STATE).fetchone() == SOUND
    assert orders.agrees()
    assert orders.rows("(SELECT DISTINCT row_count, reload_why FROM campussync_ods.tables)") == ["(2000,)"]


@pytest.mark.parametrize("case", ["too large", "too different", "misfit", "rewritten in place", "beside another"])
def test_a_snapshot_that_a_swap_would_show_two_moments_gets_an_error(orders, before, monkeypatch, role, case):
    orders.ods.execute(f"CREATE VIEW state (a, b) AS {STATE}; GRANT SELECT ON state, header TO {role}")
    change, action = "TRUNCATE line; INSERT INTO line SELECT id, 0 FROM header", "refresh"
    if case == "too large":
        monkeypatch.setattr(rewinding, "_LARGEST", 0)
    elif case == "too different":
        orders.configure(batch_rows=1)
    elif case == "misfit":
        orders.ods.execute("UPDATE line SET amount = 99999 WHERE id = 1")
        change = "ALTER TABLE line ALTER amount TYPE smallint"
    elif case == "rewritten in place":
        orders.ods.execute("CREATE TABLE heir () INHERITS (line)")
        change = "ALTER TABLE line DROP CONSTRAINT line_pkey, ADD PRIMARY KEY (amount, id)"
    else:  # The loads that do follow their logs are then swapped without a moment to level them.
        change, action = "TRUNCATE remark; INSERT INTO remark TABLE header", "reload"
    orders.banner.execute(f"{change}; {ORDER.format(3000)}; {ORDER.format(3001)}")
    old, plain = (orders.connect(orders.as_role(role, "target")) for _ in range(2))
    before(swapping, "prepare", lambda: old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"))
    orders.ok(action)
    orders.ok("refresh")
    assert plain.execute("TABLE state").fetchone() == SOUND
    with pytest.raises(psycopg.errors.SerializationFailure, match="was reloaded after"):
        old.execute("TABLE state")
    old.execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert old.execute("TABLE state").fetchone() == SOUND


def test_a_held_table_stays_at_its_moment_and_is_marked_while_the_rest_go_on(orders):
    was = registry.moment(orders.ods)
    orders.banner.execute(f"{ORDER.format(3000)}; ALTER TABLE header RENAME TO away")
    assert orders.run("refresh").status == "held"
    assert (len(orders.rows("header")), len(orders.rows("line"))) == (2000, 2001)
    assert list(marks(orders)) == ["public.header"]
    assert status()["asOf"] == registry.moment(orders.ods).isoformat().replace("+00:00", "Z") != was
    assert [problem["subject"] for problem in status()["problems"]] == ["public.header"]
    orders.banner.execute("ALTER TABLE away RENAME TO header")
    orders.ok("refresh")
    assert (marks(orders), orders.agrees(), status()["problems"]) == ({}, True, [])


def test_a_table_that_is_locked_in_the_ods_is_waited_for_and_then_left_out(orders):
    orders.banner.execute(ORDER.format(3000))
    orders.configure(lock_wait_seconds=60)
    with (locker := orders.another("target")).transaction():
        locker.execute("LOCK TABLE line IN SHARE MODE")
        run = orders.open("refresh")
        assert orders.advance(run) == "wait"
        assert orders.ods.execute(STATE).fetchone() == SOUND
        orders.ledger.execute("UPDATE ods_tasks SET waiting_since = now() - interval '1 min'")
        report = orders.finish(run)
        assert (report.status, f"held by session {locker.info.backend_pid} " in report.errorMessage) == ("held", True)
    assert (list(marks(orders)), orders.agrees("header", "remark")) == (["public.line"], True)
    orders.ok("refresh")
    assert orders.agrees()


def test_a_refresh_of_named_tables_says_that_they_are_ahead(orders):
    orders.banner.execute("INSERT INTO header VALUES (3000); INSERT INTO line VALUES (3000, 0)")
    assert "public.header: It is ahead of 1 other table" in orders.ok("refresh", tables=["public.header"]).notes
    assert (list(marks(orders)), len(orders.rows("line"))) == (["public.line"], 2000)
    assert "public.line is behind" in status()["recovering"][0]
    assert orders.ok("refresh", tables=["public.line"]).notes == ""
    assert (marks(orders), status()["health"]) == ({}, "ok")


def test_more_loads_than_one_transaction_can_lock_are_all_swapped(orders, monkeypatch):
    monkeypatch.setattr(publisher, "_MOST_SWAPS", 2)
    orders.banner.execute(ORDER.format(3000))
    for action in ("reload", "adopt"):
        assert orders.ok(action).counts["reloaded"] == 3
        assert (marks(orders), orders.agrees()) == ({}, True)


def test_changes_that_outlast_a_step_become_a_reload(orders, monkeypatch):
    orders.ods.execute("""
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(60); END';
        CREATE TRIGGER dawdle AFTER UPDATE ON line EXECUTE FUNCTION dawdle()
    """)
    orders.banner.execute("UPDATE line SET amount = 1")
    in_time = Context.in_time

    @contextmanager
    def briefly(context):
        monkeypatch.setattr(Context, "in_time", in_time)
        context.step.deadline = Deadline(time.monotonic() + 0.5)
        with in_time(context):
            yield

    monkeypatch.setattr(Context, "in_time", briefly)
    assert "because its changes take too long" in orders.ok("refresh").notes
    assert orders.agrees()


def test_a_run_that_an_earlier_release_planned_is_finished(orders, before, crash):
    orders.banner.execute(ORDER.format(3000))
    before(PostgreSQL, "delete_from_log", crash)
    orders.advance(run := orders.open("refresh"))
    orders.ledger.execute("UPDATE runs SET stopping_as = NULL; UPDATE ods_tasks SET round = 0, kind = 'refresh'")
    orders.ledger.execute("UPDATE run_stages SET checkpoint = '0' WHERE run_id = %s", [run])
    assert (orders.finish(run).status, orders.agrees(), orders.logged()) == ("succeeded", True, 0)
