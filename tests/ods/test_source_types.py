"""The same SELECT gives the same answer in the ODS as at the source."""

import pytest

DDL = """
    CREATE SCHEMA s; CREATE EXTENSION citext;
    CREATE TYPE s.level AS ENUM ('Freshman', 'Sophomore', 'Junior', 'Senior');
    CREATE DOMAIN s.zip AS varchar(5);
    CREATE TYPE s.address AS (city text, zip s.zip, since s.level);
    CREATE COLLATION s.blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE s.t (
        id int PRIMARY KEY, level s.level, levels s.level[], email citext, name text COLLATE "und-x-icu",
        code text COLLATE s.blind, home s.address, homes s.address[]
    );
    INSERT INTO s.t VALUES
        (1, 'Freshman', '{Junior}', 'A@x.example', 'Zed', 'ab', '(Ely,1,Junior)', '{"(Ely,1,)"}'),
        (2, 'Sophomore', '{}', 'a@X.example', 'émile', 'AB', NULL, NULL),
        (3, 'Senior', NULL, 'b@x.example', 'adam', 'c', '(,,)', '{}')
"""
QUESTIONS = """
    SELECT 1 AS id, count(*) FILTER (WHERE level >= 'Junior') AS upper, count(DISTINCT email) AS emails,
           max(name) AS last, count(DISTINCT code) AS codes, max((home).city) AS city, max(levels[1]) AS level
    FROM s.t
"""


@pytest.fixture
def typed(site):
    site.load(DDL, "s.t", files={"c.sql": f"-- key: id\n{QUESTIONS}"})
    return site


def answers_alike(site):
    assert site.agrees()
    assert site.rows("composite.c") == site.rows(f"({QUESTIONS})", site.banner)
    assert site.ok("verify").counts["different"] == 0


def test_enums_citext_collations_and_composite_types_are_kept(typed):
    assert typed.rows("composite.c") == ["(1,1,2,Zed,2,Ely,Junior)"]
    typed.banner.execute("UPDATE s.t SET level = 'Junior', email = 'B@x.example', home.city = 'Rye' WHERE id = 1")
    assert "reloaded" not in typed.ok("refresh").counts
    answers_alike(typed)


@pytest.mark.parametrize(
    "changes",
    [
        ["ALTER TYPE s.level ADD VALUE 'Gap' BEFORE 'Senior'", "UPDATE s.t SET level = 'Gap' WHERE id = 1"],
        ["ALTER TYPE s.level RENAME VALUE 'Senior' TO 'Finalist'"],
        ["ALTER TYPE s.address ADD ATTRIBUTE country text", "ALTER TYPE s.address DROP ATTRIBUTE zip"],
    ],
    ids=["new label", "renamed label", "attributes"],
)
def test_a_changed_type_is_followed(typed, changes):
    typed.ods.execute("CREATE VIEW report AS SELECT id, (home).city FROM s.t WHERE level > 'Junior'")
    for change in changes:
        typed.banner.execute(change)
        typed.ok("refresh")
        answers_alike(typed)
    assert "(3,)" in typed.rows("report")


@pytest.mark.parametrize("type_", ["citext", "text COLLATE s.blind"])
def test_a_key_that_changes_only_its_letter_case_stays_one_row(site, type_):
    table = f"CREATE TABLE s.k (key {type_} PRIMARY KEY); INSERT INTO s.k VALUES ('a'), ('b')"
    site.load(f"{DDL}; {table}", "s.k", batch_rows=1)
    for batch_rows, statement in ((1, "upper"), (100, "lower")):
        site.configure(batch_rows=batch_rows)
        site.banner.execute(f"UPDATE s.k SET key = {statement}(key)")
        assert "reloaded" not in site.ok("refresh").counts
        assert site.agrees()


@pytest.fixture
def english(site, cluster):
    """The source sorts as English does, and the ODS by bytes."""
    name = site.banner.info.dbname
    site.banner.close()
    cluster.sql("postgres", f"DROP DATABASE {name} WITH (FORCE)")
    cluster.sql("postgres", f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
    site.banner = site.another("source")
    site.banner.execute("""
        CREATE SCHEMA s; CREATE EXTENSION citext;
        CREATE TABLE s.t (name varchar(9) PRIMARY KEY, kind text, raw text COLLATE "C", email citext UNIQUE);
        INSERT INTO s.t SELECT name, 'k', name, name FROM unnest('{adam,émile,Zed}'::text[]) AS name
    """)
    return site


def test_the_default_collation_of_the_source_is_kept(english):
    select = "SELECT kind, min(name), max(upper(name)) AS last, max(raw), max(email) AS email FROM s.t GROUP BY kind"
    english.configure({"c.sql": f"-- key: kind\n{select}"}, tables=["s.t"], history=["s.t"])
    english.ok("reload")
    assert english.rows("composite.c") == ["(k,adam,ZED,émile,Zed)"]
    english.banner.execute("DELETE FROM s.t WHERE name = 'Zed'; INSERT INTO s.t VALUES ('Bo', 'k')")
    assert english.ok("refresh").counts.keys().isdisjoint({"reloaded", "rebuilt"})
    assert english.rows("composite.c") == english.rows(f"({select})", english.banner) == ["(k,adam,ÉMILE,émile,émile)"]
    assert english.ok("verify").counts["different"] == 0


def test_text_from_no_column_is_never_sorted_by_another_collation_than_the_sources(english):
    value = "(to_jsonb(t) ->> 'name'){}"
    doubtful = {
        "largest": f"SELECT kind, max({value}) AS v FROM s.t GROUP BY kind",
        "upper": f"SELECT kind, upper({value}) AS v FROM s.t",
        "listed": f"SELECT kind, string_agg(name, ',' ORDER BY {value}) AS v FROM s.t GROUP BY kind",
        "ranked": f"SELECT kind, name, rank() OVER (ORDER BY {value}) FROM s.t",
        "first": f"SELECT kind, name FROM s.t ORDER BY {value} LIMIT 1",
        "compared": f"SELECT kind, name FROM s.t WHERE {value} < 'b'",
    }
    harmless = (
        f"SELECT kind, 'x' AS x, count(DISTINCT {value}) FROM s.t WHERE {value} <> 'Zed' AND name < 'f' GROUP BY 1, 2"
    )

    def files(collate):
        selects = {name: select.format(collate) for name, select in doubtful.items()}
        return {
            f"{name}.sql": f"-- key: kind\n{s}" for name, s in (selects | {"harmless": harmless.format("", "")}).items()
        }

    english.configure(files(""), tables=["s.t"])
    report = english.run("reload")
    assert (report.notes.count("comes from no text column"), english.rows("composite.harmless")) == (6, ["(k,x,2)"])
    english.configure(files(" " + report.errorMessage.split("`")[1]))
    english.ok("refresh")
    for name, select in doubtful.items():
        assert english.rows(f"composite.{name}") == english.rows(f"({select.format('')})", english.banner)


def test_a_default_collation_that_the_ods_lacks_holds_a_table_until_another_stands_in(english):
    foreign = "datlocprovider = 'c', datcollate = 'English_United States.1252'"  # Only new sessions would mind.
    english.configure(tables=["s.t"])
    english.ok("restage")
    english.banner.execute(f"UPDATE pg_database SET {foreign} WHERE datname = current_database()")
    report = english.run("reload")
    assert (report.status, "lacks the source's default collation" in report.errorMessage) == ("held", True)
    english.ods.execute(report.errorMessage.split("`")[1])
    english.ok("reload")
    assert english.rows("(SELECT max(name) FROM s.t)") == ["(Zed)"]


def test_a_citext_value_that_the_ods_would_compare_differently_is_refused(english):
    english.configure(tables=["s.t"])
    english.ok("reload")
    english.banner.execute("UPDATE s.t SET email = 'Émile' WHERE name = 'émile'")
    for action in ("refresh", "reload"):
        assert "folds otherwise" in english.run(action).errorMessage
    english.configure(exclude=["s.t.email"])
    english.ok("refresh")


def test_someone_elses_type_is_left_alone(site):
    site.ods.execute("CREATE SCHEMA s; CREATE TYPE s.level AS ENUM ('mine')")
    site.banner.execute(DDL)
    site.configure(tables=["s.t"])
    assert "another type called s.level" in site.run("reload").errorMessage


def test_a_column_that_may_point_to_large_objects_is_held_until_it_is_excluded(site):
    site.banner.execute(
        "CREATE TABLE t (id int PRIMARY KEY, scan oid); INSERT INTO t VALUES (1, lo_from_bytea(0, 'x'))"
    )
    site.configure(tables=["public.t"])
    report = site.run("reload")
    assert (report.status, "Its column scan may point to large objects" in report.errorMessage) == ("held", True)
    site.configure(exclude=["public.t.scan"])
    site.ok("reload")
    assert site.rows("t") == ["(1)"]
