import csv
import io
from xml.sax.saxutils import escape

import pytest

from tests.roster.files import document, group, member, members, person, school, zipped

NOTHING = ("succeeded", {})
SERVICES = ["canvas", "moodle"]
WRITES = {"canvas": "canvas.import", "moodle": "core_user_create_users"}


def contents(site):
    """All that the target holds, without what depends on how it got there."""
    if site.target["kind"] == "database":
        tables = ("persons", "groups", "memberships")
        return [site.sql(f"SELECT to_jsonb(t) - 'id' - 'group_id' - 'person_id' FROM lms.{name} t") for name in tables]
    own = {"id", "userid", "courseid", "user_id", "section_id", "course_id"}
    state = site.state()
    tables = (state[name] for name in ("users", "courses", "enrolments", "enrollments") if name in state)
    rows = (table.values() if isinstance(table, dict) else table for table in tables)
    return [[{k: v for k, v in row.items() if k not in own} for row in table] for table in rows]


@pytest.mark.parametrize("kind", ["database", *SERVICES])
def test_every_field_is_set_on_update_as_on_create(site, kind):
    def start():
        return site.sql("DROP SCHEMA IF EXISTS lms CASCADE") if kind == "database" else site.use(kind)

    dates = {"begin": "2026-01-05", "end": "2026-06-01"}
    changed = (
        person("P1", "New", given="Ola", username="ola", email="ola@example.org"),
        group("G1", "T", code="C", **dates),
    )
    changed += (members("G1", member("P1", **dates)),)
    start()
    site.load(*school(1))
    updates = {"persons updated": 1, "groups updated": 1, "memberships updated": 1}
    assert site.outcome(site.load(*changed)) == ("succeeded", updates)
    assert site.outcome(site.load(*changed)) == site.outcome(site.run("reconcile")) == NOTHING
    updated = contents(site)
    start()
    site.call("reset_filter", reason="test")
    site.load(*changed)
    assert contents(site) == updated


@pytest.mark.parametrize("kind", SERVICES)
def test_a_roster_goes_in_is_renamed_and_leaves_without_destroying_anything(site, kind):
    site.use(kind)
    units = group("D", type="Department", parent="U"), group("U", type="College"), group("T", type="Term")
    first = site.load(*school(), *units, group("C.1/a", parent="D", term="T"), members("C.1/a", "P3"))
    assert site.outcome(first) == (
        "succeeded",
        {"persons inserted": 3, "groups inserted": 5, "memberships inserted": 4},
    )
    assert site.outcome(site.run("reconcile")) == NOTHING
    site.call("reset_filter", reason="to adopt it all")
    site.load(*school(), *units, group("C.1/a", parent="D", term="T"), members("C.1/a", "P3"))
    night = site.load(person("N1", old="P1"), person("P2"), *units, group("H1", old="G1"), members("H1", "N1", "P2"))
    assert night["status"] == "succeeded"
    users, courses, enrolments = contents(site)
    if kind == "canvas":
        assert sorted(user["status"] for user in users) == ["active", "active", "suspended"]
        assert sorted(each["status"] for each in enrolments) == ["active", "active", "completed", "inactive"]
    else:
        assert [(user["idnumber"], user.get("suspended", 0)) for user in users] == [("N1", 0), ("P2", 0), ("P3", 1)]
        assert sorted(course["visible"] for course in courses) == [0, 1]
        assert sorted((each["roles"], each["suspend"]) for each in enrolments) == [([], 1), ([], 1), ([5], 0), ([5], 0)]
    assert site.run("undo", runId=night["runId"])["status"] == "succeeded"
    assert site.outcome(site.run("reconcile")) == NOTHING
    assert all(finding["ok"] for finding in site.call("doctor"))


@pytest.mark.parametrize(("kind", "numbers_rows"), [("canvas", True), ("canvas", False), ("moodle", True)])
def test_a_taken_login_or_email_refuses_one_person_and_takes_over_no_account(site, kind, numbers_rows):
    site.use(kind)
    admin = {"id": 1, "username": "admin2", "login_id": "P2", "email": "P2@example.org", "status": "active"}
    in_canvas = admin | {"id": -1, "email": "other@example.org"}  # With the same address, it would be linked.
    site.state({"users": [admin] if kind == "moodle" else {"~1": in_canvas}, "numbersRows": numbers_rows})
    counts = {"persons inserted": 2, "persons rejected": 1, "memberships inserted": 2, "memberships rejected": 1}
    report = site.load(*school())
    assert site.outcome(report) == ("partial", {"groups inserted": 1, **counts})
    assert [record for record, *_ in site.problems(report)] == ["P2 as learner in group G1", "person P2"]
    assert contents(site)[0][0]["username"] == "admin2"
    assert site.outcome(site.load(*school())) == ("partial", {"persons rejected": 1, "memberships rejected": 1})


def test_canvas_errors_are_read_to_the_last_page(site):
    site.use("canvas")
    report = site.load(*(person(f"P{number}", username="same") for number in range(126)))
    assert site.outcome(report) == ("partial", {"persons inserted": 1, "persons rejected": 125})


@pytest.mark.parametrize("kind", SERVICES)
def test_throttling_and_a_lost_answer_make_no_duplicate(site, kind):
    site.use(kind, timeout=1)
    call = WRITES[kind]
    site.faults(
        {"call": call, "times": 1, "status": 403, "body": "403 Forbidden (Rate Limit Exceeded)"},
        {"call": call, "times": 1, "status": 429},
        {"call": call, "times": 1, "commit": True, "drop": True},
    )
    run = site.open_import(*school())
    report = site.drive(run)
    assert site.outcome(report) == (
        "succeeded",
        {"persons inserted": 3, "groups inserted": 1, "memberships inserted": 3},
    )
    assert list(map(len, contents(site))) == [3, 1, 3]


@pytest.mark.parametrize("kind", SERVICES)
def test_a_refused_token_fails_the_run_and_rejects_no_record(site, kind):
    site.use(kind, token="wrong")
    site.put("incoming/a.xml", document(*school()))
    report = site.run("import")
    assert (site.outcome(report), "refused the token" in report["errorMessage"]) == (("failed", {}), True)
    site.use(kind)
    site.run("import")
    assert list(map(len, contents(site))) == [3, 1, 3]


def test_moodle_calls_stay_under_the_field_limit(site):
    site.use("moodle")
    assert site.load(*school(300))["status"] == "succeeded"
    assert list(map(len, contents(site))) == [300, 1, 300]


def test_moodle_loses_one_role_without_unenrolling(site):
    site.use("moodle", unenrol=True)
    site.load(*school(2), members("G1", member("P1", "02")))
    site.load(*school(2)[:-1], members("G1", member("P1", "02"), "P2"))
    assert ([each["roles"] for each in contents(site)[2]], "enrol_manual_unenrol_users" in site.calls()) == (
        [[3], [5]],
        False,
    )
    site.load(*school(2)[:-1], members("G1", "P2"))
    assert len(contents(site)[2]) == 1


def test_moodle_warnings_and_shared_codes(site):
    site.use("moodle")
    site.load(*school(), group("G2", code="G1"))
    assert [course["shortname"] for course in contents(site)[1]] == ["G1", "G1 [G2]"]
    report = site.load(person("P1", "New"), person("P2", username="p3"), *school()[2:], group("G2", code="G1"))
    assert site.outcome(report) == ("partial", {"persons updated": 1, "persons rejected": 1})


def test_canvas_cross_lists_and_undoes_it(site):
    site.use("canvas")
    site.load(*school(), group("X"), members("X", member("G1", idtype=2)))
    assert site.outcome(site.run("reconcile")) == NOTHING
    site.load(*school(), group("X"))
    assert [link["status"] for link in site.state()["xlists"].values()] == ["deleted"]


@pytest.mark.parametrize("kind", SERVICES)
def test_manual_edits_are_found_and_repaired(site, kind):
    site.use(kind)
    site.load(*school())
    state = site.state()
    if kind == "canvas":
        state["users"]["P1"]["status"] = "suspended"
        state["enrollments"].popitem()
    else:
        state["users"][0]["suspended"] = 1
        state["enrolments"].popitem()
    site.state(state)
    assert site.outcome(site.run("reconcile", repair=True)) == (
        "succeeded",
        {"persons updated": 1, "memberships inserted": 1},
    )
    assert site.outcome(site.run("reconcile")) == NOTHING


def test_the_good_rows_of_a_canvas_import_that_failed_whole_are_sent_again(site):
    site.use("canvas")
    site.faults({"call": "canvas.poll", "times": 1, "status": 200, "body": {"workflow_state": "failed_with_messages"}})
    report = site.load(person("P1"), person("P2", username="p1"), person("P3"))
    assert site.outcome(report) == ("partial", {"persons inserted": 2, "persons rejected": 1})
    assert site.calls()["canvas.import"] == 2


def test_adopting_a_moodle_course_keeps_what_the_feed_does_not_give(site):
    site.use("moodle")
    own = {"id": 7, "idnumber": "G1", "categoryid": 9, "startdate": 1000, "enddate": 2000}
    site.state({"courses": [own | {"fullname": "Old", "shortname": "old"}]})
    site.approve(site.load(group("G1", "New")))
    assert site.state()["courses"] == [own | {"fullname": "New", "shortname": "G1"}]


@pytest.mark.parametrize("kind", ["database", *SERVICES])
def test_a_partial_file_removes_what_the_lms_had_before_the_feed(site, kind):
    if kind != "database":
        site.use(kind)
    site.load(*school(), group("G2"))
    if kind == "canvas":  # A draft would need no closing.
        (state := site.state())["courses"]["G2"]["published"] = True
        site.state(state)
    site.call("reset_filter", reason="as at a cut-over", disown=True)
    drops = members("G1", member("P1", delete=True), member("Nobody", delete=True))
    gone = person("P2", delete=True), person("Nobody", delete=True), group("G2", delete=True), drops
    counts = {"persons deleted": 1, "groups deleted": 1, "memberships deleted": 1}
    assert site.outcome(site.load(*gone, partial=True)) == ("succeeded", counts)
    assert site.outcome(site.load(*gone, partial=True)) == NOTHING


@pytest.mark.parametrize("kind", ["database", *SERVICES])
def test_undo_leaves_what_the_import_only_adopted_as_it_was(site, kind):
    if kind != "database":
        site.use(kind)
    for _ in range(2):  # Moodle shows `suspended` only once it has been sent.
        site.load(*school())
        site.call("reset_filter", reason="as at a cut-over", disown=True)
    before = contents(site)
    wrong = person("P1", "Wrong"), person("P2"), person("P4"), group("G1", "Wrong"), members("G1", "P1", "P2", "P4")
    undone = site.run("undo", runId=site.approve(site.load(*wrong))["runId"])
    counts = {"persons updated": 1, "persons deleted": 1, "groups updated": 1, "memberships deleted": 1}
    assert site.outcome(undone) == ("succeeded", counts)
    assert [row for was, now in zip(before, contents(site), strict=True) for row in was if row not in now] == []
    assert site.outcome(site.load(person("P3"))) == ("succeeded", {"persons inserted": 1})


def test_canvas_is_asked_what_it_had_however_large_the_batch(site):
    site.use("canvas")
    site.load(person("P2100"), group("G1"), members("G1", "P2100"))
    site.call("reset_filter", reason="as at a cut-over", disown=True)
    site.approve(site.run("undo", runId=site.load(*school(2100))["runId"]))
    users, _, enrolments = contents(site)
    assert [user["login_id"] for user in users if user["status"] == "active"] == ["p2100"]
    assert [each["status"] for each in enrolments].count("active") == 1


def test_canvas_keeps_the_login_of_someone_whose_record_gives_none(site):
    site.use("canvas")
    site.load(person("P1", username="kari"))
    site.load(person("P1", "New", username=" "), person("P2", username=" "))
    assert [(user["login_id"], user["last_name"]) for user in contents(site)[0]] == [("kari", "New"), ("P2", "Doe")]


@pytest.mark.parametrize("kind", ["database", *SERVICES])
def test_odd_names_and_ids_stay_text(site, kind):
    if kind != "database":
        site.use(kind)
    name, key = "=1+1,\"a\";'b' <i>&amp;x[0]=%s\\N\t\r\n{ü}", "k,\"'&=[]?#/\\%41+"
    users = io.StringIO()
    csv.writer(users).writerows(
        [["sourcedId", "username", "email", "givenName", "familyName"], [key, "u", "e", name, "-"]]
    )
    site.load(content=zipped({"users.csv": users.getvalue()}))
    report = site.load(group(escape(key), escape(name)), members(escape(key), escape(key)), partial=True)
    assert site.outcome(report) == ("succeeded", {"groups inserted": 1, "memberships inserted": 1})
    [user], [course], _ = ([row[0] if kind == "database" else row for row in table] for table in contents(site))
    stored = " ".join(name.split())
    # Moodle refuses a name that looks like markup.
    in_user, in_course = ("\N{FULLWIDTH LESS-THAN SIGN}", "&lt;") if kind == "moodle" else ("<", "<")
    assert stored.replace("<", in_user) in user.values()
    assert stored.replace("<", in_course) in course.values()
    assert site.outcome(site.run("reconcile")) == NOTHING
