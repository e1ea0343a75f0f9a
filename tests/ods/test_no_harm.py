"""Capture and reloads beside other people's work, at the source and in the ODS."""

import secrets
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.conninfo import make_conninfo

from campussync.flows.ods import adapters, registry
from campussync.flows.ods.adapters import postgresql_capture as capture
from campussync.flows.ods.loading import replacing
from campussync.flows.ods.settings import OdsSettings
from campussync.local import postgres_install

TERMS = """
    CREATE TABLE p (term int, id int, PRIMARY KEY (term, id)) PARTITION BY LIST (term);
    CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); INSERT INTO p VALUES (1, 1)
"""


@pytest.fixture
def owner(site, cluster):
    """The source's owner, who is no superuser."""
    name = f"owner_{secrets.token_hex(4)}"
    site.banner.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'test'")
    site.banner.execute(f"ALTER DATABASE {site.banner.info.dbname} OWNER TO {name}")
    site.owner_url = site.as_role(name)
    return site.connect(site.owner_url)


def install_as_dba(site):
    site.banner.execute(site.call("capture_sql")["scripts"]["install"])


def dump(url):
    return subprocess.run(
        [postgres_install.find() / "pg_dump", url], capture_output=True, text=True, check=False
    ).stderr


@pytest.mark.parametrize("installed_by", ["this version", "the release"])
def test_the_owner_goes_on_adding_partitions_and_taking_backups(site, owner, role, installed_by):
    owner.execute(f"{TERMS}; GRANT SELECT ON p TO {role}")
    site.configure(tables=["public.p"], source=site.as_role(role))
    install_as_dba(site)
    site.ok("reload")
    if installed_by == "the release":
        log = capture.log_table("public.p")
        site.banner.execute(f"""
            REVOKE ALL ON FUNCTION {capture.function("public.p")} FROM PUBLIC;
            REVOKE ALL ON {log} FROM {owner.info.user}; ALTER TABLE {log} REPLICA IDENTITY DEFAULT
        """)
        owner.execute("INSERT INTO p VALUES (1, 2)")
        site.ok("refresh")
        assert "capture-sql" in site.needs()
        owner.execute("INSERT INTO p VALUES (1, 3)")
        install_as_dba(site)
        assert (site.ok("refresh").counts, site.needs()) == ({"upserted": 1, "deleted": 0}, "")
    assert dump(site.owner_url) == ""
    for change in (
        "CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); INSERT INTO p VALUES (2, 1)",
        "CREATE TABLE p3 (LIKE p); INSERT INTO p3 VALUES (3, 1); ALTER TABLE p ATTACH PARTITION p3 DEFAULT",
        "TRUNCATE p3",
    ):
        owner.execute(change)
        site.ok("refresh")
        assert site.agrees(), change
    owner.execute("INSERT INTO p2 VALUES (2, 2)")
    assert (site.ok("refresh").counts, site.needs()) == ({"upserted": 1, "deleted": 0}, "")


def test_doctor_and_a_dry_run_tell_beforehand_that_a_dba_must_install_capture(site, owner, role):
    owner.execute(f"{TERMS}; GRANT SELECT ON p TO {role}")
    for source, needs_a_dba in ((site.as_role(role), True), (site.owner_url, False)):
        site.configure(tables=["public.p"], source=source)
        assert ("may not install" in str(site.call("doctor"))) == needs_a_dba
        assert ("Have a DBA" in site.ok("restage", dryRun=True).notes) == needs_a_dba


def test_publications_of_all_tables_stop_nothing_even_on_old_capture(banner):
    banner.banner.execute(f"ALTER TABLE {capture.log_table('saturn.spriden')} REPLICA IDENTITY DEFAULT")
    banner.banner.execute("ALTER TABLE saturn.ssrmeet REPLICA IDENTITY FULL")
    for database in (banner.banner, banner.ods):
        database.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    banner.banner.execute("""
        ALTER TABLE saturn.spriden REPLICA IDENTITY FULL; UPDATE saturn.spriden SET spriden_last_name = 'New';
        DELETE FROM saturn.ssrmeet WHERE ctid = '(0,1)'
    """)
    assert "reloaded" not in banner.ok("refresh").counts
    assert banner.logged() == 0
    banner.ok("reload", tables=["saturn.ssrmeet"])
    assert banner.ok("verify").counts["different"] == 0


def test_a_sources_subscribers_get_none_of_our_tables_and_a_crash_is_noticed(simple):
    simple.banner.execute("CREATE PUBLICATION everything FOR ALL TABLES; UPDATE s.t SET v = 'logged'")
    simple.load("CREATE TABLE s.new (id int PRIMARY KEY)", "s.t", "s.other", "s.new")
    assert simple.rows("(SELECT DISTINCT schemaname FROM pg_publication_tables)", simple.banner) == ["(s)"]
    simple.banner.execute("UPDATE s.t SET v = 'lost'")
    for (table,) in simple.banner.execute(
        "SELECT oid::regclass FROM pg_class WHERE (relpersistence, relkind) = ('u', 'r')"
    ):
        simple.banner.execute(f"TRUNCATE {table}")  # As recovery does.
    assert "lost its capture" in simple.run("refresh").errorMessage
    simple.ok("adopt")
    assert simple.agrees()


def test_a_reload_of_a_table_with_subscribers_writes_its_differences_in_place(simple, monkeypatch):
    slot = "(SELECT current_database()) AS slot (database)"  # A real one needs another wal_level.
    monkeypatch.setitem(replacing.SQL, "ties", replacing.SQL["ties"].replace("pg_replication_slots", slot))
    simple.ods.execute("CREATE PUBLICATION reports FOR TABLE s.t; UPDATE s.t SET v = 'wrong' WHERE id = 1")
    untouched = simple.rows("(SELECT tableoid, xmin FROM s.t WHERE id > 1)")
    simple.ok("reload")
    assert (simple.agrees(), simple.rows("(SELECT tableoid, xmin FROM s.t WHERE id > 1)")) == (True, untouched)


def test_nothing_is_written_to_an_ods_whose_subscribers_would_be_sent_our_work_tables(simple, monkeypatch):
    slot = "(SELECT current_database(), 'pgoutput') AS slot (database, plugin)"
    query = registry.SQL["publication_of_all"].replace("pg_replication_slots", slot)
    monkeypatch.setitem(registry.SQL, "publication_of_all", query)
    simple.ods.execute("CREATE PUBLICATION reports FOR ALL TABLES")
    was, report = simple.rows("campussync_ods.origin"), simple.run("reload")
    assert (report.status, "reports" in report.errorMessage, simple.rows("campussync_ods.origin")) == (
        "held",
        True,
        was,
    )
    simple.ods.execute("DROP PUBLICATION reports; CREATE PUBLICATION reports FOR TABLES IN SCHEMA s")
    simple.ok("reload")


def test_two_workers_can_install_capture_at_once(simple):
    def install(name, *more):
        with adapters.borrow(OdsSettings(**simple.settings)) as reader:
            reader.install([*reader.capture_sql(reader.describe([name])[name]), *more])

    def until_waiting(sessions):
        query = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        while simple.banner.execute(query).rowcount < sessions and not any(each.done() for each in started):
            time.sleep(0.01)

    with ThreadPoolExecutor() as pool:
        simple.banner.execute("SELECT pg_advisory_lock(1)")
        started = [pool.submit(install, "s.t", "SET LOCAL lock_timeout = 0", "SELECT pg_advisory_xact_lock(1)")]
        until_waiting(1)
        started.append(pool.submit(install, "s.other"))
        until_waiting(2)
        simple.banner.execute("SELECT pg_advisory_unlock(1)")
    assert [each.exception() for each in started] == [None, None]


def test_a_reload_keeps_what_is_published_and_how_the_table_is_tuned(simple):
    simple.ods.execute("""
        ALTER TABLE s.t ALTER v SET NOT NULL, ALTER v SET STATISTICS 500, ALTER v SET (n_distinct = 5),
            ALTER v SET DEFAULT 'none', SET (autovacuum_vacuum_scale_factor = 0.01);
        CREATE UNIQUE INDEX one_v ON s.t (v); ALTER TABLE s.t REPLICA IDENTITY USING INDEX one_v, CLUSTER ON one_v;
        CREATE PUBLICATION few FOR TABLE s.t (v) WHERE (v <> 'v1'); ALTER TABLE s.other REPLICA IDENTITY FULL;
        CREATE STATISTICS s.together ON id, v FROM s.t; COMMENT ON COLUMN s.t.v IS 'Ours';
        CREATE RULE loud AS ON DELETE TO s.t DO ALSO NOTIFY gone
    """)
    built = [
        "pg_publication_tables",
        "pg_rules",
        "(SELECT pg_get_statisticsobjdef(oid) FROM pg_statistic_ext)",
        "(SELECT relname, relreplident, reloptions FROM pg_class WHERE relnamespace = 's'::regnamespace)",
        "(SELECT indisreplident, indisclustered FROM pg_index WHERE indexrelid = 's.one_v'::regclass)",
        "(SELECT attnotnull, attstattarget, 'n_distinct=5' = ANY (attoptions), atthasdef, "
        "col_description(attrelid, attnum) FROM pg_attribute WHERE attrelid = 's.t'::regclass)",
    ]
    was, table = [simple.rows(each) for each in built], simple.rows("(SELECT 's.t'::regclass::oid)")
    simple.ok("reload")
    assert [simple.rows(each) for each in built] == was
    assert simple.rows("(SELECT 's.t'::regclass::oid)") != table


@pytest.mark.parametrize(
    "built",
    [
        "CREATE POLICY advised ON s.other USING (id IN (SELECT id FROM s.t)); CREATE VIEW seen AS SELECT id FROM s.t",
        "CREATE FUNCTION f() RETURNS SETOF s.t LANGUAGE sql AS 'TABLE s.t'; CREATE VIEW seen AS SELECT id FROM f()",
        "CREATE TABLE seen (id int REFERENCES s.t ON DELETE CASCADE); INSERT INTO seen SELECT id FROM s.t",
        "CREATE TABLE seen (id int); ALTER TABLE s.t INHERIT seen",
    ],
)
def test_a_table_that_something_is_tied_to_can_be_reloaded(simple, built):
    simple.ods.execute(built)
    policies = simple.rows("pg_policies")
    simple.banner.execute("DELETE FROM s.t WHERE id = 1; ALTER TABLE s.t ADD n int DEFAULT 7, ALTER v TYPE varchar(9)")
    assert simple.ok("refresh").counts["reloaded"] == 1
    assert (simple.agrees(), len(simple.rows("seen")), simple.rows("pg_policies")) == (True, 4, policies)
    simple.banner.execute("UPDATE s.t SET n = 8 WHERE id = 2")
    assert simple.ok("refresh").counts == {"upserted": 1, "deleted": 0}


def test_a_tie_that_forbids_the_new_rows_is_named(simple):
    simple.ods.execute("CREATE TABLE notes (id int REFERENCES s.t); INSERT INTO notes VALUES (1)")
    simple.banner.execute("DELETE FROM s.t WHERE id = 1; ALTER TABLE s.t ADD n int")
    report = simple.run("refresh")
    assert (report.status, "notes_id_fkey" in report.errorMessage, len(simple.rows("s.t"))) == ("held", True, 5)


def test_new_columns_beside_an_excluded_one_wait_to_be_accepted(site):
    ddl = """
        CREATE TABLE p (id int PRIMARY KEY, ssn text, head text GENERATED ALWAYS AS (left(ssn, 3)) STORED, name text);
        INSERT INTO p (id, ssn, name) VALUES (1, '000112222', 'Ann')
    """
    site.load(ddl, "public.p", exclude=["public.p.ssn"])
    as_released = "UPDATE campussync_ods.tables SET known_columns = NULL, excluded = excluded - 'head'"
    site.ods.execute(as_released)
    site.banner.execute("""
        ALTER TABLE p ADD passport text DEFAULT 'X1', ADD tail text GENERATED ALWAYS AS (right(ssn, 4)) STORED;
        UPDATE p SET name = 'Anne'
    """)
    for action in ("refresh", "restage", "reload"):
        site.ok(action)
        assert site.rows("p") == ["(1,Anne)"]
    assert "held back: head, passport, tail" in site.needs()
    site.configure(exclude=["public.p.ssn", "public.p.head", "public.p.tail"], accept=["public.p.passport"])
    site.ok("refresh")
    assert (site.rows("p"), site.needs()) == (["(1,Anne,X1)"], "")
    site.configure(exclude=["public.p.ssn", "public.p.tail"], accept=[])
    site.ok("refresh")
    assert site.rows("p") == ["(1,000,Anne,X1)"]


def test_a_new_column_that_the_login_may_not_read_stops_nothing(site, role):
    site.banner.execute(f"CREATE TABLE t (id int PRIMARY KEY, v text); GRANT SELECT (id, v) ON t TO {role}")
    site.configure(tables=["public.t"], source=site.as_role(role))
    install_as_dba(site)
    site.ok("reload")
    site.banner.execute("ALTER TABLE t ADD n int; INSERT INTO t VALUES (1, 'a', 2)")
    assert "held back: n" in site.ok("refresh").notes
    assert site.rows("t") == ["(1,a)"]
    site.banner.execute(f"GRANT SELECT (n) ON t TO {role}")
    site.ok("refresh")
    assert site.agrees()
    site.banner.execute(f"REVOKE SELECT (v) ON t FROM {role}; INSERT INTO t VALUES (2)")
    assert (site.run("refresh").status, site.rows("t")) == ("partial", ["(1,a,2)"])


def test_a_log_that_nothing_reads_stands_as_a_problem_until_it_is_removed(simple):
    simple.configure(tables=["s.t"])
    simple.ok("refresh")
    assert "campussync ods capture-sql --remove s.other" in simple.needs()
    simple.banner.execute(simple.call("capture_sql", tables=["s.other"])["scripts"]["remove"])
    simple.ok("refresh")
    assert simple.needs() == ""


def test_the_databases_own_settings_do_not_matter(banner):
    for role, database in (("source", banner.banner), ("target", banner.ods)):
        for setting in (
            "DateStyle = 'SQL, DMY'",
            "IntervalStyle = iso_8601",
            "default_transaction_isolation = serializable",
        ):
            database.execute(f"ALTER DATABASE {database.info.dbname} SET {setting}")
        banner.configure(**{role: make_conninfo(banner.settings[role], connect_timeout=29)})  # For new connections.
    banner.banner.execute("UPDATE saturn.spbpers SET spbpers_birth_date = '2001-02-03'")
    assert banner.ok("refresh").counts["upserted"] > 0
    banner.ok("reload", tables=["saturn.spbpers"])
    assert banner.ok("verify").counts["different"] == 0
    assert all(entry["refreshedAt"] for entry in banner.call("catalog"))


def test_stray_bytes_in_a_sql_ascii_source_are_replaced_and_their_keys_named(site, new_database):
    site.configure(source=new_database("template0 ENCODING SQL_ASCII LOCALE 'C'"), tables=["public.t"])
    site.banner = site.another("source")
    site.banner.execute("CREATE TABLE t (k text PRIMARY KEY, v varchar(9), j json); INSERT INTO t VALUES ('a', 'é€')")
    site.banner.execute(r"INSERT INTO t VALUES ('b', E'Jos\xe9 é', E'[\"\xff\"]')")
    report = site.ok("reload")
    assert site.rows("(SELECT k, v, j ->> 0 FROM t)") == ["(a,é€,)", '(b,"Jos\ufffd é",\ufffd)']
    assert "Keys: b" in str(report.detail)
    site.banner.execute(r"UPDATE t SET v = E'\xc3' WHERE k = 'a'")
    assert "Keys: a" in str(site.ok("refresh").detail)
    assert site.ok("verify").counts["different"] == 0
    site.banner.execute(r"INSERT INTO t VALUES (E'c\xe9')")
    report = site.run("refresh")
    assert (report.status, "Key: c\ufffd" in str(report.detail)) == ("held", True)
