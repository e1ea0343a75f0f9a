import secrets

import psycopg
import pytest

from campussync.core.errors import BadInput
from campussync.flows.ods import freezing

SHOUT = {"shout.sql": "-- key: id\nSELECT id, upper(v) AS v FROM s.t"}


@pytest.fixture
def loaded(simple):
    simple.configure(SHOUT)
    simple.ok("refresh")
    return simple


def can_read(site, role, query):
    try:
        with site.ods.transaction():
            site.ods.execute(f"SET LOCAL ROLE {role}")
            return bool(site.ods.execute(query).rowcount)
    except psycopg.errors.InsufficientPrivilege:
        return False


def test_a_freeze_is_of_one_moment_and_nothing_later_changes_it(loaded, before):
    def refresh_meanwhile():
        loaded.banner.execute("UPDATE s.t SET v = 'later'")
        loaded.ok("refresh")

    old = [loaded.rows(table) for table in ("s.t", "composite.shout")]
    before(freezing, "_copy", refresh_meanwhile, nth=2)
    assert loaded.ok("freeze", name="Fall_2026").counts == {"tables": 3, "upserted": 10, "deleted": 0}
    loaded.banner.execute("ALTER TABLE s.t ADD w int")
    loaded.ok("reload")
    for statement in ("DELETE FROM freeze_fall_2026.t", "TRUNCATE freeze_fall_2026.shout"):
        with pytest.raises(psycopg.errors.RaiseException, match="is frozen"):
            loaded.ods.execute(statement)
    with pytest.raises(BadInput, match="never replaced"):
        loaded.open("freeze", name="fall_2026")
    assert [loaded.rows(f"freeze_fall_2026.{table}") for table in ("t", "shout")] == old
    frozen = {each["name"]: (each["original"], each["rows"]) for each in loaded.call("catalog") if "original" in each}
    assert frozen["freeze_fall_2026.shout"] == ("composite.shout", 5)


def test_nothing_is_frozen_from_a_table_that_is_behind(loaded):
    loaded.ods.execute("ALTER TABLE s.t ADD mine int")
    loaded.run("refresh")
    report = loaded.run("freeze", name="a", tables=["s.other", "composite.shout"])
    assert (report.status, "composite.shout was behind" in report.errorMessage) == ("held", True)
    assert "freeze_a.other" in loaded.ok("freeze", name="a", tables=["s.other"], dryRun=True).notes
    assert loaded.ok("freeze", name="a", tables=["s.other"]).counts["tables"] == 1


def test_readers_rights_are_no_wider_than_on_the_originals(loaded):
    ids, outside, anyone = (f"{name}_{secrets.token_hex(3)}" for name in ("ids", "outside", "anyone"))
    loaded.ods.execute(f"""
        CREATE ROLE {ids}; CREATE ROLE {outside}; CREATE ROLE {anyone}; GRANT USAGE ON SCHEMA s TO {ids};
        GRANT SELECT (id) ON s.t TO {ids}; GRANT SELECT ON s.t TO {outside};
        GRANT USAGE ON SCHEMA composite TO {outside}; GRANT ALL ON composite.shout TO PUBLIC;
        INSERT INTO s.other VALUES (1); GRANT SELECT ON s.other TO {ids}; ALTER TABLE s.other ENABLE ROW LEVEL SECURITY;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC; ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC
    """)
    assert "row-level security" in loaded.ok("freeze", name="a").notes
    for role in (ids, outside, anyone):
        for columns, table in (("id", "s.t"), ("v", "s.t"), ("v", "composite.shout"), ("id", "s.other")):
            copy = f"freeze_a.{table.partition('.')[2]}"
            original, frozen = (can_read(loaded, role, f"SELECT {columns} FROM {each}") for each in (table, copy))
            assert frozen == original, (role, columns, table)


@pytest.mark.parametrize(
    "narrowing",
    [
        "REVOKE SELECT ON s.t FROM {0}",
        "REVOKE USAGE ON SCHEMA s FROM {0}",
        "ALTER TABLE s.t ENABLE ROW LEVEL SECURITY",
    ],
)
def test_a_right_that_an_original_loses_goes_from_its_freeze_too(simple, role, narrowing):
    simple.ods.execute(f"GRANT USAGE ON SCHEMA s TO {role}; GRANT SELECT ON s.t TO {role}")
    simple.ods.execute("GRANT USAGE ON SCHEMA s TO pg_monitor; GRANT SELECT (id) ON s.t TO PUBLIC")
    simple.ok("freeze", name="a")
    assert "taken back" not in simple.ok("refresh").notes
    simple.ods.execute(narrowing.format(role))
    assert "taken back" in simple.ok("refresh").notes
    assert not can_read(simple, role, "SELECT v FROM freeze_a.t")
    simple.ods.execute(f"GRANT SELECT ON freeze_a.t TO {role}")
    simple.ok("refresh")
    assert can_read(simple, role, "SELECT v FROM freeze_a.t")


def test_uninstall_leaves_the_data_and_nothing_of_ours(loaded):
    loaded.ok("freeze", name="a")
    loaded.ods.execute("CREATE VIEW mine AS SELECT name FROM campussync_ods.tables")
    name, tables = loaded.ods.info.dbname, ("s.t", "composite.shout", "freeze_a.t")
    rows = [loaded.rows(table) for table in tables]
    with pytest.raises(BadInput, match="cannot be undone"):
        loaded.open("uninstall")
    assert "view mine is built on" in loaded.run("uninstall", confirm=name).errorMessage
    loaded.ods.execute("DROP VIEW mine")
    assert "would go" in loaded.ok("uninstall", dryRun=True).notes
    loaded.ok("uninstall", confirm=name)
    assert loaded.run("refresh").status == "held"
    ours = """(
        SELECT nspname FROM pg_namespace UNION SELECT relname FROM pg_class UNION SELECT conname FROM pg_constraint
    )"""
    assert [each for each in loaded.rows(ours) if "campussync" in each] == []
    assert [loaded.rows(table) for table in tables] == rows
