"""Patterns, column lists, row filters, hashed columns and the source's indexes."""

import hmac

import pytest

from campussync.flows.ods.domain import conditions
from campussync.flows.ods.settings import OdsSettings
from campussync.operations import dispatch

KEY = "a key that only this test has"
DDL = """
    CREATE TABLE person (pidm int PRIMARY KEY, name text, ssn text, hidden boolean DEFAULT false);
    CREATE TABLE grade (id int PRIMARY KEY, pidm text, mark text); CREATE INDEX ON grade (pidm, mark);
    INSERT INTO person SELECT n, 'n' || n, 's' || n FROM generate_series(1, 1000) AS n;
    INSERT INTO grade VALUES (1, '1', 'A'), (2, NULL, 'B')
"""


@pytest.mark.parametrize("capture", ["triggers", "compare"])
def test_a_table_arrives_filtered_and_hashed_and_still_joins(site, monkeypatch, capture):
    monkeypatch.setenv("ODS_HASH_KEY", KEY)
    person = {"columns": ["PIDM", "name"], "where": "NOT hidden AND name LIKE 'n%' -- by request", "hash": ["pidm"]}
    table = {"public.person": person, "public.grade": {"hash": ["pidm"]}}
    site.load(DDL, "public.*", table=table, hash_key="env:ODS_HASH_KEY", capture=capture, chunk_mb=0.03)
    site.banner.execute("""
        UPDATE person SET hidden = true WHERE pidm = 2; DELETE FROM person WHERE pidm = 3;
        UPDATE person SET pidm = 0 WHERE pidm = 4; INSERT INTO person VALUES (1001, 'n', 's', true)
    """)
    assert site.ok("refresh").counts == {"upserted": 1, "deleted": 3}

    def expected(key):
        rows = site.banner.execute("SELECT pidm::text, name FROM person WHERE NOT hidden")
        return sorted(f"({hmac.digest(key.encode(), pidm.encode(), 'sha256').hex()},{name})" for pidm, name in rows)

    assert site.rows("person") == expected(KEY)
    assert site.rows("(SELECT name, mark FROM person JOIN grade USING (pidm))") == ["(n1,A)"]
    assert site.ok("verify").counts["different"] == 0
    site.ods.execute("DELETE FROM person WHERE name = 'n9'; INSERT INTO person VALUES ('stray')")
    assert site.ok("verify", repair=True).counts["different"] == 2
    monkeypatch.setenv("ODS_HASH_KEY", KEY * 3)
    assert site.ok("refresh").counts["reloaded"] == 2
    assert site.rows("person") == expected(KEY * 3)
    site.banner.execute("ALTER TABLE grade RENAME pidm TO student")
    assert "pidm is not at the source" in site.run("refresh").errorMessage


def test_a_pattern_picks_up_new_tables_but_no_copy_of_an_excluded_column(site):
    site.load(DDL, "public.*", "!public.tmp_*", exclude=["public.person.ssn"], indexes=["public.*"])
    site.banner.execute("""
        CREATE TABLE saved AS SELECT pidm, ssn FROM person WHERE pidm = 1; CREATE TABLE tmp_work (n int);
        CREATE VIEW everyone AS TABLE person
    """)
    site.ok("refresh")
    assert sorted(entry["name"] for entry in site.call("catalog")) == ["public.grade", "public.person", "public.saved"]
    assert (site.rows("saved"), "held back: ssn" in site.needs()) == (["(1)"], True)
    site.ok("reload", tables=["public.grade"])
    assert len(site.rows("(SELECT FROM pg_indexes WHERE indexdef LIKE '%public.grade % (pidm, mark)')")) == 1
    assert [finding for finding in site.call("doctor") if not finding["ok"]] == []
    site.banner.execute("DROP TABLE saved")
    assert (site.run("refresh").status, site.rows("saved")) == ("held", ["(1)"])
    assert [hit["state"] for hit in site.call("search", text="saved")] == ["held"]
    site.configure(exclude=["public.persn.ssn"])
    assert "public.persn" in site.run("refresh").errorMessage


@pytest.mark.parametrize("own", [{"where": "NOT hidden"}, {"columns": ["pidm", "name"]}, None])
def test_a_pattern_holds_a_backup_that_would_show_what_its_original_does_not(site, own):
    site.load(DDL, "public.*", **({"table": {"public.person": own}} if own else {"exclude": ["public.person.ssn"]}))
    site.banner.execute("ALTER TABLE person ADD passport text; CREATE TABLE saved AS TABLE person")
    site.banner.execute("CREATE TABLE unrelated (pidm int, name text)")
    report = site.run("refresh")
    assert (report.status, "partition of public.person" in report.errorMessage) == ("held", True)
    assert site.rows("(SELECT to_regclass('saved'), to_regclass('unrelated'))") == ["(,unrelated)"]
    site.configure(tables=["public.*", "public.saved"])
    site.ok("refresh")
    assert len(site.rows("saved")) == 1000


def test_a_held_backup_that_the_dba_drops_leaves_no_problem(site):
    site.load(DDL, "public.*", table={"public.person": {"where": "NOT hidden"}})
    site.banner.execute("CREATE TABLE saved AS TABLE person")
    site.run("refresh")
    assert dispatch.call("flows.status", {"flow": "ods"}, "test")[0]["backlog"] == 1
    site.banner.execute("DROP TABLE saved")
    site.ok("refresh")
    assert dispatch.call("flows.status", {"flow": "ods"}, "test")[0]["problems"] == []


def test_a_filter_that_reads_another_table_is_true_after_each_refresh(site):
    site.load(DDL, "public.person", table={"public.person": {"where": "pidm IN (SELECT id FROM grade)"}})
    site.banner.execute("UPDATE grade SET id = 3 WHERE id = 1; UPDATE person SET name = 'new' WHERE pidm = 2")
    assert site.ok("refresh").counts == {"upserted": 2, "deleted": 1}
    assert (site.rows("(SELECT pidm, name FROM person)"), site.logged(), site.needs()) == (["(2,new)", "(3,n3)"], 0, "")


def test_only_a_filter_of_the_row_alone_is_left_to_the_log():
    steady = ["Kind IS DISTINCT FROM 'select''s'", "upper(\"kind\") > '2' -- by now()", "due > 1e3"]
    others = ["due > now()", "due > SYSDATE - 7", "due > 'today'::date", "kind = terms.current", "f(kind)"]
    assert [each for each in steady + others if conditions.is_steady(each, {"kind", "due"})] == steady


@pytest.mark.parametrize("setting", ["log_statement='all'", "log_min_duration_statement=0"])
def test_the_hash_key_is_not_sent_to_a_server_that_would_log_it(site, monkeypatch, role, setting):
    monkeypatch.setenv("ODS_HASH_KEY", KEY)
    site.banner.execute(DDL)
    site.banner.execute(f"GRANT SELECT ON grade TO {role}; ALTER ROLE {role} SET {setting}")
    hashed = {"table": {"public.grade": {"hash": ["pidm"]}}, "hash_key": "env:ODS_HASH_KEY"}
    site.configure(tables=["public.grade"], source=site.as_role(role), capture="compare", **hashed)
    why = site.run("reload").errorMessage
    assert "would write ods.hash_key" in why
    site.banner.execute(why.split("`")[1])
    site.ok("reload")


def test_hashing_needs_a_key():
    given = {"source": "env:A", "target": "env:B", "tables": ["s.t"], "table": {"s.t": {"hash": ["id"]}}}
    with pytest.raises(ValueError, match="hash_key"):
        OdsSettings.model_validate(given)
