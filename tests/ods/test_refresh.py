import sys

import pytest

from campussync.core.database.dialects.postgresql import PostgreSQL
from campussync.core.failures import Redacted
from campussync.flows.ods import registry, row_hashes
from campussync.flows.ods.context import Context
from campussync.flows.ods.loading import reloading, swapping
from campussync.flows.ods.publishing import applying
from campussync.flows.ods.verifying import narrowing


def test_inserts_updates_deletes_and_key_changes_arrive_and_the_log_is_purged(simple):
    simple.banner.execute("""
        INSERT INTO s.t VALUES (6, 'new'); UPDATE s.t SET v = NULL WHERE id = 1;
        DELETE FROM s.t WHERE id = 2; UPDATE s.t SET id = 30 WHERE id = 3;
        INSERT INTO s.t VALUES (9, 'brief'); DELETE FROM s.t WHERE id = 9
    """)
    assert simple.ok("refresh").counts == {"upserted": 3, "deleted": 2}
    assert simple.agrees()
    assert simple.logged() == 0
    for _ in range(2):
        assert simple.ok("refresh").counts == {"upserted": 0, "deleted": 0}
    assert simple.agrees()
    assert {entry["name"]: entry["rows"] for entry in simple.call("catalog")} == {"s.t": 5, "s.other": 0}


def test_a_late_commit_is_not_lost(simple):
    late = simple.another("source")
    with late.transaction():
        late.execute("INSERT INTO s.t VALUES (100, 'late')")
        simple.banner.execute("INSERT INTO s.t VALUES (101, 'prompt')")
        assert simple.ok("refresh").counts["upserted"] == 1
    assert simple.ok("refresh").counts["upserted"] == 1
    assert simple.agrees()


def test_a_change_to_the_same_key_between_reading_and_purging_is_kept(simple, before):
    simple.banner.execute("UPDATE s.t SET v = 'first' WHERE id = 1")
    before(PostgreSQL, "delete_from_log", lambda: simple.banner.execute("UPDATE s.t SET v = 'second' WHERE id = 1"))
    simple.ok("refresh")
    assert simple.logged() == 1
    simple.ok("refresh")
    assert simple.agrees()


def test_a_crash_between_commit_and_purge_only_repeats_work(simple, before, crash):
    simple.configure(batch_rows=2)
    simple.banner.execute("UPDATE s.t SET v = 'changed'")
    before(PostgreSQL, "delete_from_log", crash, nth=2)
    assert simple.run("refresh").status == "failed"
    assert simple.logged() == 3
    simple.ok("refresh")
    assert simple.agrees()


def test_a_worker_that_wakes_after_a_takeover_cannot_write_its_older_rows(simple, before):
    def overtake():
        simple.ledger.execute("UPDATE leases SET expires_at = '-infinity'")
        simple.banner.execute("UPDATE s.t SET v = 'newer' WHERE id = 1")
        simple.ok("refresh")

    simple.banner.execute("UPDATE s.t SET v = 'older' WHERE id = 1")
    before(Context, "writing", overtake)
    with pytest.raises(Redacted, match="took over"):
        simple.run("refresh")
    assert "(1,newer)" in simple.rows("s.t")


def test_truncate_reloads_that_table_while_others_flow(simple):
    simple.banner.execute("TRUNCATE s.t; INSERT INTO s.t VALUES (7, 'alone'); INSERT INTO s.other VALUES (1)")
    report = simple.ok("refresh")
    assert "s.t: Reloading it, because it was truncated" in report.notes
    assert report.counts["reloaded"] == 1
    assert simple.rows("s.t") == ["(7,alone)"]
    assert simple.agrees()


def test_a_reload_of_one_table_leaves_behind_no_other_that_needs_one(simple):
    simple.banner.execute("ALTER TABLE s.t ADD added int DEFAULT 1; INSERT INTO s.other VALUES (1)")
    assert simple.ok("reload", tables=["s.other"]).counts["reloaded"] == 2
    assert simple.agrees()


def test_a_reason_to_reload_ends_with_the_swap_though_another_reload_had_just_read_it(simple, before, monkeypatch):
    simple.banner.execute("ALTER TABLE s.t ADD added int DEFAULT 1")
    first, reasons = simple.open("refresh"), []
    before(swapping, "prepare", sys.exit)
    with pytest.raises(SystemExit):
        simple.finish(first)

    def stage_and_be_overtaken(*arguments, stage=reloading._stage):
        staged = stage(*arguments)
        monkeypatch.setattr(reloading, "_stage", stage)
        assert staged[1].reload_why
        assert simple.finish(first).counts["reloaded"] == 1
        before(reloading, "_index", lambda: reasons.append(registry.copies(simple.ods, ["s.t"])["s.t"].reload_why))
        return staged

    monkeypatch.setattr(reloading, "_stage", stage_and_be_overtaken)
    simple.ok("reload", tables=["s.t"])
    assert (reasons, simple.agrees()) == ([None], True)


def test_partitions(site):
    ddl = """
        CREATE TABLE p (term int, id int, v text, PRIMARY KEY (term, id)) PARTITION BY LIST (term);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
        CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2) PARTITION BY HASH (id);
        CREATE TABLE p2a PARTITION OF p2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        INSERT INTO p SELECT 1 + n % 2, n, 'v' FROM generate_series(1, 2000) AS n
    """
    site.load(ddl, "public.p", "public.p1", chunk_mb=0.05, work_tables=["public.p"])
    for change, reloads in [
        ("INSERT INTO p2a VALUES (2, 0, 'direct'); UPDATE p SET term = 2 WHERE id = 2", 0),
        ("TRUNCATE p2a", 1),
        ("CREATE TABLE p3 (LIKE p); INSERT INTO p3 VALUES (3, 1); ALTER TABLE p ATTACH PARTITION p3 DEFAULT", 1),
        ("TRUNCATE p3", 1),
        ("ALTER TABLE p DETACH PARTITION p1", 1),
    ]:
        site.banner.execute(change)
        assert site.ok("refresh").counts.get("reloaded", 0) == reloads, change
        assert site.agrees(), change


def test_tables_without_a_primary_key(site):
    ddl = """
        CREATE TABLE indexed (id int NOT NULL, v text); CREATE UNIQUE INDEX ON indexed (id) INCLUDE (v);
        CREATE TABLE nullable (id int UNIQUE, v text);
        CREATE TABLE bare (id int, v text, doc json);
        CREATE TABLE parent (id int PRIMARY KEY, v text); CREATE TABLE child () INHERITS (parent);
        INSERT INTO indexed VALUES (1, 'a'), (2, 'b');
        INSERT INTO nullable VALUES (NULL, 'a'), (NULL, 'a'), (1, 'b');
        INSERT INTO bare SELECT n % 50, 'a', '{}' FROM generate_series(1, 2000) AS n;
        INSERT INTO parent VALUES (1, 'a'); INSERT INTO child VALUES (1, 'b')
    """
    site.load(ddl, "public.indexed", "public.nullable", "public.bare", "public.parent", chunk_mb=0.03)
    assert site.agrees()
    assert [entry["key"] for entry in site.call("catalog")] == [[], ["id"], [], []]
    site.banner.execute("""
        UPDATE indexed SET id = 3 WHERE id = 1; UPDATE nullable SET v = 'c' WHERE ctid = '(0,1)';
        DELETE FROM bare WHERE ctid = '(0,1)'; UPDATE child SET v = 'c'
    """)
    assert site.ok("refresh").counts == {"upserted": 3, "deleted": 4}
    assert site.agrees()


def test_values_and_names_of_every_kind_arrive_unchanged(site):
    ddl = """
        CREATE EXTENSION citext; CREATE SCHEMA "In House";
        CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN code AS varchar(4) NOT NULL; CREATE TYPE pt AS (x int);
        CREATE TABLE "In House"."Odd 100% {t}" (
            "Who's" citext, mood mood, code code, at timestamptz, pad char(5), "select" numeric, big numeric(38),
            r float8, b bytea, j jsonb, a int[], moods mood[], p pt, i interval, "a%s" xml, t text, o regclass,
            twice numeric GENERATED ALWAYS AS ("select" * 2) STORED, PRIMARY KEY ("Who's", mood, code, at, pad));
        INSERT INTO "In House"."Odd 100% {t}"
        SELECT 'Ann' || n, 'glad', 'x', '2026-11-01 01:30-07', 'a', 987654321098765.43, 10::numeric ^ 29 + 1, 0.1,
               '\\x00ff', '{"a": 1.0}', '{1,NULL}', '{sad}', '(1)', '1 mon -2 days', '<a/>',
               E'é\\t\\n\\\\N', 'pg_class'
        FROM generate_series(1, 300) AS n
    """
    table = '"In House"."Odd 100% {t}"'
    site.load(ddl, table, chunk_mb=0.03)
    assert site.agrees(table)
    site.another("source").execute(f"""
        SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'; SET session_replication_role = replica;
        UPDATE {table} SET "Who's" = 'ANN1', r = 'NaN' WHERE "Who's" = 'ann1';
        UPDATE {table} SET mood = 'sad' WHERE "Who's" = 'ann2'
    """)
    assert site.ok("refresh").counts == {"upserted": 2, "deleted": 1}  # To citext, ANN1 is the same key.
    assert site.agrees(table)
    site.ods.execute(f"""UPDATE {table} SET t = '' WHERE "Who's" IN ('ANN1', 'Ann2', 'Ann250')""")
    assert site.ok("verify", repair=True).counts["different"] == 3
    assert site.agrees(table)


def test_schema_changes_never_fail_the_sources_writes_and_reload_that_table_alone(simple):
    changes = [
        "ALTER TABLE s.t RENAME id TO pidm",
        "ALTER TABLE s.t ALTER pidm TYPE text USING 'k' || pidm",
        "ALTER TABLE s.t ADD extra int DEFAULT 7",
        "ALTER TABLE s.t ALTER v TYPE text USING upper(v)",
        "ALTER TABLE s.t DISABLE TRIGGER ALL; UPDATE s.t SET v = 'unseen'; ALTER TABLE s.t ENABLE TRIGGER ALL",
        "DO $$BEGIN EXECUTE (SELECT 'DROP TABLE ' || oid::regclass FROM pg_class WHERE relname ~ '^log_t_'); END$$",
        "ALTER TABLE s.t DROP pidm",
        "CREATE TABLE s.u AS TABLE s.t; DROP TABLE s.t; ALTER TABLE s.u RENAME TO t",
    ]
    for n, change in enumerate(changes, 10):
        simple.banner.execute(change)
        simple.banner.execute(f"INSERT INTO s.t VALUES ('{n}'); INSERT INTO s.other VALUES ({n})")
        assert simple.ok("refresh").counts["reloaded"] == 1, change
        assert simple.agrees(), change


def test_housekeeping_at_the_source_causes_no_reload(simple):
    for statement in ("VACUUM FULL", "ANALYZE", "CREATE INDEX ON s.t (v)", "GRANT SELECT ON s.t TO PUBLIC"):
        simple.banner.execute(statement)
    assert "reloaded" not in simple.ok("refresh").counts
    columns = "ALTER TABLE s.t ALTER v SET STATISTICS 5, ALTER v SET DEFAULT ''; GRANT SELECT (id) ON s.t TO PUBLIC"
    for statement in (columns, "VACUUM FULL s.t"):
        simple.banner.execute(statement)
        simple.banner.execute("UPDATE s.t SET v = v || '+'")
        assert simple.ok("refresh").counts == {"upserted": 5, "deleted": 0}


def test_a_missing_table_is_held_and_kept_while_others_flow(simple):
    simple.banner.execute("ALTER TABLE s.t RENAME TO away; INSERT INTO s.other VALUES (1)")
    report = simple.run("refresh")
    assert (report.status, report.errorMessage[:34]) == ("held", "s.t: The source has no such table.")
    assert len(simple.rows("s.t")) == 5
    assert simple.agrees("s.other")
    assert len(simple.call("standing")["needs"]) == 1
    assert [hit["state"] for hit in simple.call("search", text="T")] == ["held"]
    simple.banner.execute("ALTER TABLE s.away RENAME TO t")
    simple.ok("refresh")
    assert simple.call("standing")["needs"] == []


def test_an_excluded_column_stays_at_the_source_even_under_another_name(site):
    ddl = "CREATE TABLE p (ssn text PRIMARY KEY, name text); INSERT INTO p VALUES ('000112222', 'Ann')"
    site.load(ddl, "public.p", exclude=["PUBLIC.P.SSN"])
    assert "ssn" not in str(site.call("capture_sql"))
    for change in ("ALTER TABLE p RENAME ssn TO tax_id", "ALTER TABLE p ADD ssn text"):
        site.banner.execute(change)
        assert [site.run(action).status for action in ("refresh", "reload", "verify")] == ["held"] * 3
    site.configure(exclude=["public.p.ssn", "public.p.tax_id"])
    site.ok("refresh")
    assert site.rows("public.p") == ["(Ann)"]


def test_a_dry_run_writes_to_neither_database(simple):
    simple.banner.execute("DELETE FROM s.t; CREATE TABLE s.fresh (id int)")
    simple.configure(tables=["s.t", "s.fresh"])
    state = simple.rows("campussync_capture.consumer", simple.banner), simple.rows("campussync_ods.tables")
    for action in ("restage", "reload", "adopt", "refresh"):
        report = simple.ok(action, dryRun=True)
    assert "s.t: Would apply 5 logged changes. s.fresh: Would install" in report.notes
    assert (simple.rows("campussync_capture.consumer", simple.banner), simple.rows("campussync_ods.tables")) == state
    assert simple.logged() == 5


def test_a_table_with_no_key_is_copied_once_however_long_its_log(site, before, crash):
    site.load("CREATE TABLE bare (n int)", "public.bare", batch_rows=3)
    before(applying, "receive", crash, nth=2)
    site.banner.execute("INSERT INTO bare SELECT generate_series(1, 35)")
    assert (site.ok("refresh").counts.get("reloaded", 0), site.logged()) == (0, 0)
    assert site.agrees()


@pytest.mark.parametrize(("capture", "most_hashes"), [("triggers", 100), ("triggers", 1), ("compare", 100)])
def test_without_a_key_only_the_rows_that_differ_are_sent_and_repeats_are_counted(
    site, monkeypatch, capture, most_hashes
):
    totals = "SELECT v, count(*) AS rows, sum(n) AS n FROM public.bare GROUP BY v"
    site.configure({"totals.sql": f"-- key: v\n{totals}"}, tables=["public.bare"])
    ddl = "CREATE TABLE bare AS SELECT n % 100 * 1.0 AS n, 'a' AS v FROM generate_series(1, 300) AS n"
    site.load(ddl, "public.bare", capture=capture, history=["public.bare"])
    monkeypatch.setattr(row_hashes, "_ROWS_AT_ONCE", 120)
    monkeypatch.setattr(narrowing, "_MOST_HASHES", most_hashes)
    sent, receive = [], applying.receive
    monkeypatch.setattr(applying, "receive", lambda *given, **options: sent.append(receive(*given, **options)))
    site.banner.execute("""
        DELETE FROM bare WHERE ctid = '(0,1)' OR n = 2; INSERT INTO bare VALUES (3.0, 'a'), (3.0, 'a'), (NULL, NULL);
        UPDATE bare SET n = 4.00 WHERE ctid = '(0,4)'; UPDATE bare SET v = v WHERE n = 5
    """)
    counts = site.ok("refresh").counts
    assert (counts["upserted"], counts["deleted"], site.agrees()) == (4, 5, True)
    assert sent == [2 + 5 + 1 + 3 if most_hashes > 1 else 299]
    assert site.rows("(SELECT n, v FROM public_history.bare WHERE valid_to IS NULL)") == site.rows("bare")
    assert len(site.rows("public_history.bare")) == 304
    assert site.rows("composite.totals") == site.rows(f"({totals})", site.banner)
