"""What histories and freezes have of a column that is excluded or hashed later."""

import psycopg
import pytest

PERSON = "CREATE TABLE person (id int PRIMARY KEY, name text, ssn text); INSERT INTO person VALUES (1, 'Ann', 's1')"
COMPOSITES = {
    "card.sql": "-- key: id\nSELECT id, name, 'no. ' || ssn AS number FROM public.person",
    "above.sql": "-- key: id\nSELECT id, name, upper(number) AS loud FROM composite.card",
    "viewed.sql": "-- key: id\nSELECT id, tax FROM public.people",
}
COPIES = ("public_history.person", "freeze_a.person", "freeze_a.card", "freeze_a.above", "freeze_a.viewed")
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
        assert all("ann" in readable(people, table) for table in COPIES[:-1])
        people.ods.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public_history, freeze_a TO {role}")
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
