"""What histories, freezes and anything that is behind have of a column that is excluded or hashed later."""

import psycopg
import pytest

from campussync.core.config import configuration
from campussync.flows.ods.composites import previewing
from campussync.flows.ods.settings import OdsSettings

PERSON = "CREATE TABLE person (id int PRIMARY KEY, name text, ssn text); INSERT INTO person VALUES (1, 'Ann', 's1')"
COMPOSITES = {
    "card.sql": "-- key: id\nSELECT id, name, 'no. ' || ssn AS number FROM public.person",
    "above.sql": "-- key: id\nSELECT id, name, upper(number) AS loud FROM composite.card",
    "whole.sql": "-- key: id\nSELECT id, name, to_jsonb(p) AS row FROM public.person AS p",
    "called.sql": "-- key: id\nSELECT id, public.number_of(id) FROM public.person",
    "viewed.sql": "-- key: id\nSELECT id, tax FROM public.people",
}
COPIES = (
    "public_history.person",
    *(f"freeze_a.{name}" for name in ("person", "card", "above", "whole", "called", "viewed")),
)
HASHED = {"table": {"public.person": {"hash": ["SSN"]}}}


@pytest.fixture
def people(site, role, monkeypatch):
    monkeypatch.setenv("ODS_HASH_KEY", "a key that only this test has")
    site.ods.execute("ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO PUBLIC")
    site.load(PERSON, "public.person", history=["public.person"], hash_key="env:ODS_HASH_KEY")
    site.ods.execute(f"GRANT SELECT ON person, public_history.person TO {role}")
    site.reader = site.connect(site.as_role(role, "target"))
    return site


def readable(site, table, connection=None):
    """All values that the reader can get from it, in lower case."""
    values = []
    for column in site.ods.execute(f"TABLE {table} LIMIT 0").description:
        try:
            values += site.rows(f"(SELECT {column.name} FROM {table})", connection or site.reader)
        except psycopg.errors.InsufficientPrivilege:
            continue
    return " ".join(values).lower()


@pytest.mark.parametrize(
    "secret", [{"exclude": ["public.person.ssn"]}, {"table": {"public.person": {"columns": ["id", "name"]}}}, HASHED]
)
def test_readers_lose_the_plain_values_and_keep_the_rest_and_nothing_is_deleted(people, role, secret):
    people.banner.execute("ALTER TABLE person ALTER ssn TYPE varchar")
    people.ods.execute("CREATE VIEW people AS SELECT id, ssn AS tax FROM person")
    function = "number_of(n int) RETURNS text STABLE LANGUAGE sql AS 'SELECT ssn FROM public.person WHERE id = n'"
    people.ods.execute(f"CREATE FUNCTION {function}")
    people.configure(COMPOSITES)
    people.ok("refresh")
    people.ods.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA composite TO {role}; DROP VIEW people")
    people.ok("freeze", name="a")
    assert all("s1" in readable(people, table) for table in COPIES)
    people.configure({"other.sql": "-- key: id\nSELECT id FROM public.person"}, **secret)
    people.ok("freeze", name="early", tables=["public.person"])
    assert "s1" not in readable(people, "freeze_early.person")
    for _ in ("at first", "after a wider grant"):
        assert f"{role} may no longer read" in people.ok("refresh").notes
        assert [table for table in COPIES if "s1" in readable(people, table)] == []
        assert [name for name in COMPOSITES if "s1" in readable(people, f"composite.{name[:-4]}")] == []
        assert all("ann" in readable(people, table) for table in COPIES[:-2])
        people.ods.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public_history, freeze_a, composite TO {role}")
    assert all("s1" in readable(people, table, people.ods) for table in COPIES)


def test_hashes_stay_readable_and_a_view_of_the_plain_values_holds_the_run(people):
    people.ods.execute("CREATE VIEW past AS SELECT id, ssn FROM public_history.person")
    people.configure(**HASHED)
    report = people.run("refresh")
    assert (report.status, "the view past" in people.needs()) == ("held", True)
    assert len(people.call("standing")["needs"]) == 1
    people.ods.execute("DROP VIEW past")
    people.ok("freeze", name="a")
    people.ok("reload")
    [hashed] = people.rows("(SELECT ssn FROM person)")
    assert [hashed in readable(people, table) for table in COPIES[:2]] == [True, True]
    assert people.needs() == ""


def test_a_composite_that_names_the_column_is_closed_until_it_is_corrected(people, role):
    files = {name: COMPOSITES[name] for name in ("card.sql", "above.sql")}
    people.configure(files)
    people.ok("refresh")
    people.ods.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA composite TO {role}")
    people.configure(exclude=["public.person.ssn"])
    settings = configuration.current(people.ledger).settings("ods", OdsSettings)
    assert "composite.card: It reads public.person.ssn, which will leave" in " ".join(previewing.preview(settings))
    assert people.run("refresh").status == "partial"
    assert [readable(people, f"composite.{name}") for name in ("card", "above")] == ["(1) (ann)"] * 2
    people.ods.execute(f"REVOKE SELECT (name) ON composite.above FROM {role}")
    people.configure(
        files | {"card.sql": "-- key: id\nSELECT id, name, 'none' AS number, 7 AS added FROM public.person"}
    )
    people.ok("refresh")
    assert people.rows("composite.card", people.reader) == ["(1,Ann,none,7)"]
    assert readable(people, "composite.above") == "(1)"


@pytest.mark.parametrize("secret", [{"exclude": ["public.person.ssn"]}, HASHED])
def test_a_held_table_is_closed_until_it_is_reloaded(people, role, secret):
    people.configure({"all_of.sql": "-- key: id\nSELECT * FROM public.person"})
    people.ok("refresh")
    people.ods.execute(f"GRANT SELECT ON composite.all_of TO {role}")
    people.ok("freeze", name="a")
    people.ods.execute("ALTER TABLE person ADD mine int")
    people.configure(**secret)
    assert people.run("refresh").status == "held"
    assert [table for table in ("person", "composite.all_of") if "s1" in readable(people, table)] == []
    assert "ann" in readable(people, "person")
    people.ods.execute("ALTER TABLE person DROP mine")
    people.ok("refresh")
    for table in ("person", "composite.all_of"):
        assert people.rows(table, people.reader) == people.rows("person")
        assert "s1" not in readable(people, table)
    assert [readable(people, f"freeze_a.{name}") for name in ("person", "all_of")] == ["(1) (ann)"] * 2


@pytest.mark.parametrize(
    "tie", ["SELECT", "CREATE FUNCTION rows() RETURNS SETOF person LANGUAGE sql AS 'TABLE person'"]
)
def test_no_statistics_quote_a_value_that_is_now_hashed(people, role, tie):
    people.banner.execute("INSERT INTO person SELECT n, 'Bo', 'secret ' || n FROM generate_series(2, 20) AS n")
    people.configure({"all_of.sql": "-- key: id\nSELECT * FROM public.person"})
    people.ok("refresh")
    people.ods.execute(f"{tie}; GRANT SELECT ON composite.all_of TO {role}; ANALYZE")
    quoting = "(SELECT tablename FROM pg_stats WHERE histogram_bounds::text LIKE '%secret 2%')"
    assert "(all_of)" in people.rows(quoting, people.reader)
    people.configure(**HASHED)
    people.ok("refresh")
    assert people.rows(quoting, people.reader) == []
