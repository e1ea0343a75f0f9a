"""A composite follows everything that its answer depends on, or stays whole and says that it is behind."""

import pytest

from campussync.core.config import configuration
from campussync.core.config.configuration import Configuration
from campussync.core.errors import BadInput
from campussync.flows.ods.composites import plans, previewing
from campussync.flows.ods.settings import OdsSettings
from campussync.operations import dispatch

COLLEGE = """
    CREATE SCHEMA s;
    CREATE TABLE s.student (id int PRIMARY KEY, major text, adviser int, gpa numeric, note text);
    CREATE TABLE s.enrolment (student int REFERENCES s.student ON DELETE CASCADE, term int,
                              PRIMARY KEY (student, term));
    INSERT INTO s.student VALUES (1, 'art', NULL, 3.9), (2, 'art', 1, 3.5), (3, 'law', 1, 3.0), (4, NULL, 3, 2.0);
    INSERT INTO s.enrolment SELECT id, 1 FROM s.student
"""
TABLES = ["s.student", "s.enrolment"]
HEADCOUNT = (
    "-- key: term, major\nSELECT term, major, count(*) FROM s.student JOIN s.enrolment ON student = id GROUP BY 1, 2"
)
BY_TERM = "-- key: term\nSELECT term, sum(count) AS students FROM composite.headcount GROUP BY term"


@pytest.fixture
def college(site):
    site.load(COLLEGE, *TABLES, files={"headcount.sql": HEADCOUNT})
    return site


def is_right(site, name):
    return site.rows(f"composite.{name}") == site.rows(
        f"({site.files['ods.composites'][f'{name}.sql']}\n)", site.banner
    )


def entry(site, name):
    return next(each for each in site.call("catalog") if each["name"] == name)


def test_a_headcount_follows_changes_to_both_of_its_tables(college):
    college.banner.execute("""
        DELETE FROM s.student WHERE id = 3;
        UPDATE s.student SET major = 'law' WHERE id IN (2, 4); DELETE FROM s.enrolment WHERE student = 2
    """)
    assert "rebuilt" not in college.ok("refresh").counts
    assert college.rows("composite.headcount") == ["(1,art,1)", "(1,law,1)"]


def test_a_column_that_it_does_not_read_touches_no_key(college):
    college.banner.execute("UPDATE s.student SET note = 'seen'")
    assert college.ok("refresh").counts == {"upserted": 4, "deleted": 0}


def test_a_self_join_and_a_rank_follow_another_students_change(college):
    advised = "-- key: id\nSELECT s.id, a.major FROM s.student AS s LEFT JOIN s.student AS a ON a.id = s.adviser"
    ranked = "-- key: id\nSELECT id, rank() OVER (PARTITION BY major ORDER BY gpa DESC) FROM s.student"
    college.configure({"advised.sql": advised, "ranked.sql": ranked})
    college.ok("refresh")
    college.banner.execute("UPDATE s.student SET major = 'law' WHERE id = 1")
    assert "rebuilt" not in college.ok("refresh").counts
    assert is_right(college, "advised")
    assert is_right(college, "ranked")


def test_a_composite_reads_another_directly_or_through_a_view(college):
    college.ods.execute("CREATE VIEW s.large AS SELECT * FROM composite.headcount WHERE count > 1")
    large = "-- key: major\nSELECT major FROM s.large"
    college.configure({"a.sql": large, "by_term.sql": BY_TERM, "headcount.sql": HEADCOUNT})
    college.ok("refresh")
    college.banner.execute("UPDATE s.student SET major = 'law' WHERE id = 2; INSERT INTO s.enrolment VALUES (4, 2)")
    assert "rebuilt" not in college.ok("refresh").counts
    assert (college.rows("composite.a"), college.rows("composite.by_term")) == (["(law)"], ["(1,4)", "(2,1)"])

    college.ods.execute("CREATE OR REPLACE VIEW s.large AS SELECT * FROM composite.headcount WHERE major = 'art'")
    assert "a view, function or setting that it uses has changed" in college.ok("refresh").notes
    assert college.rows("composite.a") == ["(art)"]

    wider = HEADCOUNT.replace("count(*)", "2 * count(*) AS count, max(gpa)")
    college.configure({"a.sql": large, "by_term.sql": BY_TERM, "headcount.sql": wider})
    college.ok("refresh")
    assert college.rows("composite.by_term") == ["(1,8)", "(2,2)"]
    assert college.ok("verify").counts["different"] == 0


def test_a_held_table_keeps_back_the_composites_on_it_which_then_catch_up(college):
    terms = "-- key: term\nSELECT DISTINCT term FROM s.enrolment"
    college.configure({"headcount.sql": HEADCOUNT, "by_term.sql": BY_TERM, "terms.sql": terms})
    college.ok("refresh")
    before = entry(college, "composite.by_term")
    college.ods.execute("ALTER TABLE s.student ADD mine int")
    college.banner.execute("INSERT INTO s.student VALUES (5, 'art'); INSERT INTO s.enrolment VALUES (5, 2), (1, 2)")
    assert college.run("refresh").status == "held"
    assert (college.rows("composite.by_term"), college.rows("composite.terms")) == (["(1,4)"], ["(1)", "(2)"])
    after = entry(college, "composite.by_term")
    assert (after["refreshedAt"], after["behind"]) == (
        before["refreshedAt"],
        "It reads composite.headcount, which is behind.",
    )
    college.ods.execute("ALTER TABLE s.student DROP mine")
    college.ok("refresh")
    assert (college.rows("composite.by_term"), entry(college, "composite.by_term")["behind"]) == (
        ["(1,4)", "(2,2)"],
        None,
    )


def test_a_table_read_in_a_function_and_a_changed_function_are_followed(college):
    college.ods.execute("""
        CREATE FUNCTION terms(int) RETURNS bigint LANGUAGE sql STABLE
        AS 'SELECT count(*) FROM s.enrolment WHERE student = $1';
        CREATE FUNCTION scale(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 * 2';
        CREATE MATERIALIZED VIEW counted AS SELECT terms(1);
        CREATE MATERIALIZED VIEW scaled AS SELECT scale(max(id)) FROM s.student;
        CREATE MATERIALIZED VIEW not_ours AS SELECT now()
    """)
    files = {
        f"{name}.sql": f"-- key: id\nSELECT id, {name}(id) FROM s.student WHERE id = 1" for name in ("terms", "scale")
    }
    college.configure(files)
    college.ok("refresh")
    untouched = college.rows("not_ours")
    college.banner.execute("INSERT INTO s.enrolment VALUES (1, 2)")
    college.ods.execute("CREATE OR REPLACE FUNCTION scale(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 * 3'")
    assert "it calls terms(), which may read tables" in college.ok("refresh").notes
    seen = [college.rows(name) for name in ("composite.terms", "composite.scale", "counted", "scaled", "not_ours")]
    assert seen == [["(1,2)"], ["(1,3)"], ["(2)"], ["(12)"], untouched]


def test_what_is_read_only_inside_a_function_comes_first_and_keeps_a_composite_back(college):
    college.ods.execute("""
        CREATE VIEW s.taken AS SELECT * FROM s.enrolment;
        CREATE FUNCTION inner_count() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM s.taken';
        CREATE FUNCTION nested() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN inner_count(); END';
        CREATE FUNCTION built() RETURNS SETOF bigint LANGUAGE plpgsql
        AS $$BEGIN RETURN QUERY EXECUTE 'SELECT count(*) FROM s.enrol' || 'ment'; END$$;
        CREATE FUNCTION above() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT n FROM composite.nested); END';
        CREATE FUNCTION unrelated() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM s.student'
    """)
    names = {name: f"{name}()" for name in ("above", "built", "nested", "unrelated")}
    names["xml"] = "substring(query_to_xml('SELECT count(*) FROM s.enrolment', true, true, '')::text, '>(\\d+)<')"
    select = "-- key: students\nSELECT (SELECT count(*) FROM s.student) AS students, {} AS n"
    college.configure({f"{name}.sql": select.format(call) for name, call in names.items()})

    def seen():
        return [row for name in names for row in college.rows(f"composite.{name}")]

    college.ok("refresh")
    college.ods.execute("ALTER TABLE s.enrolment ADD mine int")
    college.banner.execute("INSERT INTO s.student VALUES (5); INSERT INTO s.enrolment VALUES (5, 1)")
    assert college.run("refresh").status == "held"
    assert seen() == ["(4,4)", "(4,4)", "(4,4)", "(5,5)", "(4,4)"]
    [[problem]] = (flow["problems"] for flow in dispatch.call("flows.status", {"flow": "ods"}, "test"))
    assert problem["what"].endswith(
        "Behind with it: composite.above, composite.built, composite.nested, composite.xml."
    )
    assert entry(college, "composite.nested")["behind"] == "It reads s.enrolment, which is behind."
    college.ods.execute("ALTER TABLE s.enrolment DROP mine")
    college.ok("refresh")
    assert seen() == ["(5,5)"] * 5
    college.banner.execute("INSERT INTO s.enrolment VALUES (5, 2)")
    college.ok("refresh")
    assert seen() == ["(5,6)", "(5,6)", "(5,6)", "(5,5)", "(5,6)"]


def test_a_table_read_behind_an_operator_or_a_default_argument_is_followed(college):
    college.ods.execute("""
        CREATE FUNCTION taken(int, int) RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT count(*) FROM s.enrolment';
        CREATE OPERATOR && (FUNCTION = taken, LEFTARG = int, RIGHTARG = int);
        CREATE FUNCTION operated() RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT 1 && 1';
        CREATE FUNCTION defaulted(n bigint DEFAULT taken(1, 1)) RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT n'
    """)
    names = ("operated", "defaulted")
    college.configure({f"{name}.sql": f"-- key: id\nSELECT id, {name}() FROM s.student WHERE id = 1" for name in names})
    college.ok("refresh")
    college.banner.execute("INSERT INTO s.enrolment VALUES (1, 2)")
    college.ok("refresh")
    assert [college.rows(f"composite.{name}") for name in names] == [["(1,5)"]] * 2


def test_a_value_that_postgresql_takes_for_a_constant_is_computed_afresh_by_a_warm_worker(simple):
    simple.configure({"c.sql": "-- key: id\nSELECT id, 'now'::timestamptz AS at FROM s.t WHERE id = 1"})
    seen = set()
    for _ in range(9):  # psycopg prepares a statement at its sixth use.
        simple.ok("refresh")
        seen.update(simple.rows("composite.c"))
    assert len(seen) == 9


def test_building_many_composites_plans_each_only_a_few_times(site, monkeypatch):
    made, make = [], plans.make
    monkeypatch.setattr(plans, "make", lambda *arguments: made.append(None) or make(*arguments))
    site.load(COLLEGE, *TABLES, files={f"c{n}.sql": HEADCOUNT for n in range(10)})
    assert is_right(site, "c9")
    assert len(made) <= 40


def test_a_new_time_zone_or_database_setting_is_followed(college):
    day = "SELECT id, to_timestamp(0)::date AS day FROM s.student WHERE id = 1"
    term = "SELECT id, current_setting('college.term', true) FROM s.student WHERE id = 1"
    college.configure({"day.sql": f"-- key: id\n{day}", "term.sql": f"-- key: id\n{term}"})
    college.ods.execute(f"CREATE MATERIALIZED VIEW report AS {day}")
    college.ok("refresh")
    document = {"timezone": "America/Chicago", "ods": college.settings}
    configuration.store(college.ledger, Configuration(document, college.files), "test")
    for setting in ("college.term = '202710'", "TimeZone = 'America/Denver'"):
        college.ods.execute(f"ALTER DATABASE {college.ods.info.dbname} SET {setting}")
    college.ok("refresh")
    assert college.rows("composite.day") == college.rows("report") == ["(1,1969-12-31)"]
    assert college.rows("composite.term") == ["(1,202710)"]


def test_a_column_added_by_hand_holds_the_composite(college):
    college.ods.execute("ALTER TABLE composite.headcount ADD mine int DEFAULT 7")
    college.banner.execute("DELETE FROM s.enrolment WHERE student > 1")
    for text in (HEADCOUNT, HEADCOUNT.replace("count(*)", "count(*) AS n")):
        college.configure({"headcount.sql": text})
        report = college.run("refresh")
        assert (report.status, "Its column mine was added" in report.errorMessage) == ("held", True)
    assert college.rows("(SELECT sum(mine) FROM composite.headcount)") == ["(21)"]
    college.ods.execute("ALTER TABLE composite.headcount DROP mine")
    college.ok("refresh")
    assert college.rows("composite.headcount") == ["(1,art,1)"]


def test_what_cannot_be_kept_right_is_held_by_name(college):
    college.ods.execute("CREATE MATERIALIZED VIEW s.stale AS SELECT id FROM s.student")
    files = {"a.sql": "-- key: id\nSELECT id FROM s.stale", "b.sql": "-- key: term\nSELECT term FROM s.enrolment"}
    college.configure(files | {"c.sql": "-- key: id\nSELECT id FROM composite.c"}, tables=["s.student"])
    notes = college.run("refresh").notes
    assert "composite.a: It reads the materialized view s.stale" in notes
    assert "composite.b: It reads s.enrolment, which is no longer configured" in notes
    assert "composite.c: It reads composite.c" in notes


def test_a_push_says_which_way_each_goes_even_before_the_first_load(site):
    def preview(files):
        site.configure(files, tables=TABLES)
        return previewing.preview(configuration.current(site.ledger).settings("ods", OdsSettings))

    site.banner.execute(COLLEGE)
    files = {"headcount.sql": HEADCOUNT, "by_term.sql": BY_TERM, "bad.sql": "-- key: id\nSELECT id, gap FROM s.student"}
    assert preview(files | {"top.sql": "-- key: id\nSELECT id, rank() OVER (ORDER BY gpa) FROM s.student"}) == [
        'composite.bad: It does not run in the ODS as that is now: column "gap" does not exist.',
        "composite.by_term: Incremental.",
        "composite.headcount: Incremental.",
        "composite.top: Computed in full when s.student changes, because it has a window over all rows.",
    ]
    assert site.rows("(SELECT nspname FROM pg_namespace WHERE nspname IN ('s', 'composite'))") == []
    with pytest.raises(BadInput, match=r"typo\.sql: it reads s\.studnet, which is not in ods\.tables"):
        preview({"typo.sql": "-- key: id\nSELECT id FROM s.studnet"})
