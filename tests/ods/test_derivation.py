"""The derived keys, against a full computation. CAMPUSSYNC_TEST_SELECTS gives the seeds, as 900 or 400-900."""

import os
import random

import pytest

from campussync.core import database
from campussync.flows.ods.composites import composite_files, computing, plans
from tests.ods.selects import TABLES, Selects

_first, _, _last = os.environ.get("CAMPUSSYNC_TEST_SELECTS", "30").rpartition("-")
SEEDS = range(int(_first or 0), int(_last))
LEFT_UNTIL_COMMIT = "SELECT relname FROM pg_class WHERE relname ~ '^(keys|groups)_[0-9a-f]{16}$'"
TRACKED = [f"s.{table}" for table in TABLES]


@pytest.fixture
def ods(new_database):
    with database.connect(new_database(), "a test's database") as connection:
        connection.execute("CREATE SCHEMA s; SET jit = off")
        for table in TABLES:
            connection.execute(f"""
                CREATE TABLE s.{table} (p int {"NOT NULL" * (table == "a")}, q int, r int, unread int);
                CREATE TABLE old_{table} (LIKE s.{table}); CREATE TABLE new_{table} (LIKE s.{table})
            """)
        connection.execute("CREATE VIEW s.view AS SELECT a.p, b.q, b.r FROM s.a LEFT JOIN s.b ON b.p = a.q")
        yield connection


def plan_of(ods, select, key):
    with ods.transaction():
        return plans.make(ods, composite_files.read("c.sql", f"-- key: {key}\n{select}"), TRACKED, "")


def rows(ods, relation):
    return sorted(row for (row,) in ods.execute(f"SELECT ROW(r.*)::text FROM {relation} AS r"))


def some_row(chance, table):
    values = [*map(str, range(7)), "NULL"]
    return f"({chance.choice(values[: 7 + (table != 'a')])}, {chance.choice(values)}, {chance.choice(values)})"


def change(ods, chance, table):
    """Delete, update or insert a row or two, and now and then empty the table."""
    nth = (
        f"SELECT ctid FROM s.{table} ORDER BY p, q, r OFFSET {chance.randrange(6)} LIMIT {chance.choice([0, 1, 1, 2])}"
    )
    going = "true" if chance.random() < 0.04 else f"ctid IN ({nth})"
    coming = [f"INSERT INTO new_{table} VALUES {some_row(chance, table)}"] * chance.choice([0, 1])
    column = chance.choice(["q", "r", "unread"])
    edited = ", ".join(str(chance.randrange(7)) if each == column else each for each in ("p", "q", "r", "unread"))
    coming += [f"INSERT INTO new_{table} SELECT {edited} FROM old_{table}"] * chance.choice([0, 1])
    ods.execute(f"""
        DELETE FROM old_{table}; DELETE FROM new_{table};
        WITH gone AS (DELETE FROM s.{table} WHERE {going} RETURNING *) INSERT INTO old_{table} TABLE gone;
        {"; ".join(coming)}; INSERT INTO s.{table} TABLE new_{table}
    """)
    return computing.Delta(f"old_{table}", f"new_{table}")


def follows_changes(ods, chance, select, key, rounds):
    """Returns how many rows it wrote by key."""
    plan, written = plan_of(ods, select, key), 0
    assert not plan.always_in_full
    routed = [table for table in TABLES if f"s.{table}" in plan.relations.keys() - plan.in_full]
    with ods.transaction(force_rollback=True):
        for table in TABLES:
            ods.execute(f"INSERT INTO s.{table} VALUES {', '.join(some_row(chance, table) for _ in range(7))}")
        ods.execute(f"ANALYZE s.a, s.b, s.c, s.d; CREATE TABLE kept AS {select}")
        writer = computing.Writer(ods, "kept", composite_files.read("c.sql", f"-- key: {key}\n{select}"))
        for _ in range(rounds if routed else 0):
            tables = chance.sample(routed, min(len(routed), chance.choice([1, 1, 2, 4])))
            done = writer.by_key(plan, {f"s.{table}": change(ods, chance, table) for table in tables})
            written += done.inserted + done.deleted
            for (table,) in ods.execute(LEFT_UNTIL_COMMIT).fetchall():
                ods.execute(f"DROP TABLE pg_temp.{table}")
            assert rows(ods, "kept") == rows(ods, f"({select})"), f"-- key: {key}\n{select}\n-- changed: {tables}"
    return written


def test_generated_selects_follow_changes_to_several_tables(ods):
    effective = 0
    for seed in SEEDS:
        chance = random.Random(seed)
        select = Selects(chance).query(chance.choice([0, 1, 1, 2]))
        effective += follows_changes(ods, chance, select, chance.choice(["p", "p", "q", "p, q"]), rounds=5) > 0
    assert effective > len(SEEDS) / 3


def test_generated_sums_follow_changes_to_several_tables(ods, monkeypatch):
    adjusted, adjust = [], computing.Writer._adjust
    monkeypatch.setattr(computing.Writer, "_adjust", lambda *given: adjusted.append(1) or adjust(*given))
    for seed in range(SEEDS.start // 2, SEEDS.stop // 2):
        chance = random.Random(seed)
        follows_changes(ods, chance, Selects(chance).sums(), chance.choice(["p", "p, q"]), rounds=6)
    assert len(adjusted) > len(SEEDS) / 8


SHAPES = """
    SELECT a.p, boss.r FROM s.a LEFT JOIN s.a AS boss ON boss.p = a.q
    SELECT p, a.q, b.r FROM s.a FULL JOIN s.b USING (p)
    SELECT a.p, c.r FROM s.a, s.c, s.b WHERE a.q = b.p AND b.q = c.p
    SELECT a.p, l.r FROM s.a LEFT JOIN LATERAL (SELECT r FROM s.b WHERE p = a.q ORDER BY r LIMIT 1) AS l ON true
    SELECT b.q AS p, count(DISTINCT a.r) FROM s.a LEFT JOIN s.b USING (p) GROUP BY 1 HAVING count(*) > 1
    SELECT a.p, rank() OVER w FROM s.a JOIN s.b ON b.p = a.q WINDOW w AS (PARTITION BY b.q ORDER BY a.r)
    WITH n AS (SELECT p, sum(r) FROM s.b GROUP BY p) SELECT n.p, m.sum FROM n JOIN n AS m ON m.p = n.p + 1
    SELECT p FROM s.a WHERE NOT EXISTS (SELECT FROM s.b WHERE q = a.q) OR r = 1
    SELECT p FROM s.a WHERE r IN (SELECT r FROM s.c)
    SELECT p, (SELECT max(r) FROM s.b WHERE q = v.q) FROM s.view AS v
    SELECT p::numeric, r FROM s.a UNION SELECT q, r FROM s.b EXCEPT SELECT p, r FROM s.c
    SELECT a.p, n FROM s.a, unnest(ARRAY[a.q, a.r]) AS n
    SELECT a.p, a::text FROM s.a JOIN s.b USING (q)
"""


def test_the_usual_shapes_are_incremental(ods):
    for select in SHAPES.strip().splitlines():
        assert plan_of(ods, select, "p").way == "Incremental.", select
        assert any(follows_changes(ods, random.Random(seed), select, "p", rounds=4) for seed in range(9)), select


def test_what_cannot_be_proved_says_why(ods):
    reasons = {
        "SELECT p, r - (SELECT avg(r) FROM s.b) FROM s.a": "but computed in full when s.b changes, because it has a",
        "SELECT p FROM s.a WHERE q NOT IN (SELECT q FROM s.b)": "a subquery that no equality ties to each row",
        "SELECT p, r FROM s.a ORDER BY r, p LIMIT 3": "when s.a changes, because it has a LIMIT over all rows",
        "SELECT count(*) AS p FROM s.a GROUP BY q": "its key does not come from a table's row",
        "SELECT b.p FROM s.a JOIN s.b USING (q) GROUP BY ROLLUP (1)": "its key does not come from a table's row",
        "WITH RECURSIVE n AS (SELECT p FROM s.a UNION SELECT q FROM n JOIN s.a USING (p)) SELECT p FROM n": "recursive",
        "SELECT 1 AS p, (SELECT 2 FROM s.b WHERE q = max(a.q)) FROM s.a": "aggregates the rows of the query around",
    }
    for select, why in reasons.items():
        assert why in plan_of(ods, select, "p").way


def test_another_spelling_of_a_groups_value_is_not_computed_with(ods):
    ods.execute("ALTER TABLE s.d ALTER q TYPE numeric")
    groups = "(SELECT q, count(*) FROM s.d GROUP BY q) AS g"
    assert plan_of(ods, f"SELECT q AS p, count FROM {groups}", "p").way == "Incremental."
    assert "s.d" in plan_of(ods, f"SELECT q::text AS p, count FROM {groups}", "p").in_full


def test_the_indexes_lead_to_the_keys_and_back(ods):
    plan = plan_of(ods, "SELECT a.p, sum(c.r) FROM s.a JOIN s.b ON b.p = a.q JOIN s.c ON c.p = b.q GROUP BY 1", "p")
    assert set(plan.indexes) == {(f"s.{table}", (column,)) for table, column in ("ap", "aq", "bp", "bq", "cp")}


def test_whatever_can_change_by_itself_is_seen(ods):
    ods.execute("""
        CREATE FUNCTION pure(int) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT upper(concat($1, 1))';
        CREATE FUNCTION lying(int) RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT count(*) FROM s.b';
        CREATE FUNCTION wrapped(int) RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT lying($1)';
        CREATE VIEW s.today AS SELECT now(); CREATE TABLE s.by_hand (n int)
    """)
    unsteady = """
        age(to_timestamp(p)); pg_catalog.now(); CURRENT_DATE; localtimestamp(0); timeofday(); 'Today'::date; random();
        current_user; current_setting('a.b', true); lying(p); wrapped(p); a.xmin::text;
        (SELECT now FROM s.today); (SELECT max(n) FROM s.by_hand); (SELECT count(*) FROM s.b TABLESAMPLE SYSTEM (5))
    """
    steady = "age(to_timestamp(p), to_timestamp(q)); 'current_date'; pure(p); to_char(to_timestamp(p), 'YY'); p || 'a'"
    for values, expected in ((unsteady, True), (steady, False)):
        for value in values.split(";"):
            assert bool(plan_of(ods, f"SELECT p, {value} AS v FROM s.a", "p").always_in_full) == expected, value
