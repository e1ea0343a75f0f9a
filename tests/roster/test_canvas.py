import pytest

from campussync.flows.roster.adapters.canvas import holdings
from campussync.flows.roster.contract import Driver
from campussync.flows.roster.targets import Group, Membership
from tests.roster.files import group, member, members, person, school

NOTHING = ("succeeded", {})
DATES = {"begin": "2026-01-05", "end": "2099-06-01"}
TERM = group("T", type="Term", **DATES)


@pytest.fixture
def canvas(site):
    site.use("canvas")
    return site


@pytest.fixture(params=["look-ups", "reports"])
def read_both_ways(request, monkeypatch):
    if request.param == "reports":
        monkeypatch.setattr(holdings, "MOST_LOOK_UPS", 0)


def edit(canvas, table, key, **values):
    state = canvas.state()
    state[table].setdefault(key, {}).update(values)
    canvas.state(state)


def statuses(canvas):
    return [each["status"] for each in canvas.state()["enrollments"].values()]


def load(canvas, *records):
    report = canvas.load(*records)
    return canvas.approve(report) if report["status"] == "held" else report


def causes(canvas, report):
    return {record: cause for record, cause, _ in canvas.problems(report)}


def test_adoption_keeps_sso_integration_ids_and_dates(canvas, read_both_ways):
    def feed(name):
        units = group("U", type="College"), group("D", name, type="Department", parent="U")
        return person("P1", name), group("T", name, type="Term"), *units, group("G1", name, term="T", parent="D")

    canvas.load(*feed("Old"))
    canvas.call("reset_filter", reason="as at a cut-over", disown=True)
    dates = {"start_date": "2026-01-05T00:00:00Z", "end_date": "2026-06-01T00:00:00Z"}
    edit(canvas, "users", "P1", authentication_provider_id="7")
    edit(canvas, "accounts", "D", integration_id="kept")
    for table, key in (("terms", "T"), ("courses", "G1"), ("sections", "G1")):
        edit(canvas, table, key, integration_id="kept", restricted=True, **dates)
    before = canvas.state()
    assert canvas.approve(canvas.load(*feed("New")))["status"] == "succeeded"
    before["terms"]["T"]["stuck"] = ["name"]
    for table in ("users", "accounts", "terms", "courses", "sections"):
        renamed = {key: {k: "New" if v == "Old" else v for k, v in row.items()} for key, row in before[table].items()}
        assert canvas.state()[table] == renamed
    assert canvas.outcome(canvas.run("reconcile")) == NOTHING


def test_a_course_in_another_account_or_term_is_shown_moved_and_moved_back(canvas, read_both_ways):
    def feed(unit, term, title):
        course = group("K", type="Course", parent=unit, term=term)
        return group(unit, type="School"), group(term, type="Term"), course, group("G1", title, parent="K", **DATES)

    def place():
        return [canvas.state()["courses"]["G1"].get(name) for name in ("account_id", "term_id", "restricted")]

    canvas.load(*feed("A", "S", "Old"))
    canvas.call("reset_filter", reason="as at a cut-over", disown=True)
    edit(canvas, "sections", "G1", name="Its own")
    before, held = canvas.state(), canvas.load(*feed("B", "T", "New"))
    assert place() == [before["accounts"]["A"]["id"], before["terms"]["S"]["id"], None]
    assert canvas.approve(held)["status"] == "succeeded"
    state = canvas.state()
    assert place() == (moved := [state["accounts"]["B"]["id"], state["terms"]["T"]["id"], None])
    edit(canvas, "courses", "G1", account_id="", term_id="")
    assert canvas.outcome(canvas.run("reconcile", repair=True)) == ("succeeded", {"groups updated": 1})
    assert place() == moved
    assert canvas.run("undo", runId=held["runId"])["status"] == "succeeded"
    assert [canvas.state()[table] for table in ("courses", "sections")] == [before["courses"], before["sections"]]


def test_a_new_login_gets_the_configured_provider(site):
    site.use("canvas", authentication_provider="saml")
    site.load(person("P1"))
    assert site.state()["users"]["P1"]["authentication_provider_id"] == "saml"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, ["completed", "inactive"]), ({"on_drop": "deleted", "on_term_end": "inactive"}, ["inactive", "deleted"])],
)
def test_a_drop_is_inactive_and_a_term_that_leaves_is_completed(site, settings, expected):
    site.use("canvas", **settings)
    stays = person("P1"), person("P2"), group("G2")
    site.load(*stays, TERM, group("G1", term="T"), members("G1", "P1", "P2"))
    load(site, *stays, TERM, group("G1", term="T"), members("G1", "P1"))
    assert load(site, *stays)["status"] == "succeeded"
    assert statuses(site) == expected
    assert site.outcome(site.run("reconcile")) == NOTHING


def test_a_drop_after_the_end_is_completed_and_none_creates_an_enrolment(canvas):
    feed = *school(2)[:2], group("G1", end="2020-01-01")
    canvas.load(*feed, members("G1", "P1", "P2"))
    state = canvas.state()
    state["enrollments"].popitem()
    canvas.state(state)
    assert (load(canvas, *feed)["status"], statuses(canvas)) == ("succeeded", ["completed"])


def test_a_section_stays_in_its_course_and_undo_concludes_nothing(canvas, read_both_ways):
    course = {"id": -1, "short_name": "C", "long_name": "C", "status": "active", "published": True}
    section = {"id": -2, "course_id": -1, "name": "Old", "status": "active"}
    canvas.state({"courses": {"C": course}, "sections": {"S": section}})
    feed = person("P1"), person("P2"), group("C"), group("S", "New"), members("S", "P1"), members("C", "P2")
    report = canvas.approve(canvas.load(*feed))
    state = canvas.state()
    assert (report["status"], state["courses"], statuses(canvas)) == ("succeeded", {"C": course}, ["active"] * 2)
    assert {key: (each["course_id"], each["name"]) for key, each in state["sections"].items()} == {
        "S": (-1, "New"),
        "C": (-1, "C"),
    }
    assert canvas.outcome(canvas.run("reconcile")) == NOTHING
    assert canvas.approve(canvas.run("undo", runId=report["runId"]))["status"] == "succeeded"
    assert (canvas.state()["courses"], statuses(canvas)) == ({"C": course}, ["inactive"] * 2)


def test_enrolments_in_a_section_without_an_id_hold_the_cut_over(canvas):
    canvas.load(*school())
    canvas.call("reset_filter", reason="as at a cut-over", disown=True)
    state = canvas.state()
    canvas.state(state | {"sections": {"~1": state["sections"]["G1"]}})
    report = canvas.load(*school())
    assert (report["status"], "give that section the SIS id" in str(report)) == ("held", True)


def test_what_a_sticky_field_swallowed_is_reported_and_sent_again(canvas, read_both_ways):
    canvas.load(person("P1"), group("G1"), group("G2"))
    edit(canvas, "users", "P1", stuck=["last_name"])
    edit(canvas, "courses", "G1", stuck=["long_name"])
    edit(canvas, "courses", "G2", stuck=["status"], published=True)
    night = person("P1", "New"), group("G1", "New")
    report = load(canvas, *night)
    assert canvas.outcome(report) == ("partial", {"persons rejected": 1, "groups rejected": 2})
    assert "kept its own name" in causes(canvas, report)["person P1"]
    assert "kept its own status" in causes(canvas, report)["group G2"]
    canvas.target["override_sticky"] = True
    canvas.configure()
    counts = {"persons updated": 1, "groups updated": 1, "groups deleted": 1}
    assert canvas.outcome(load(canvas, *night)) == ("succeeded", counts)
    assert canvas.state()["courses"]["G2"]["status"] == "completed"


def test_undo_leaves_each_course_as_published_and_as_concluded_as_it_was(canvas):
    def courses():
        return {key: (each["status"], bool(each.get("published"))) for key, each in canvas.state()["courses"].items()}

    canvas.load(*school(1), group("draft"), group("over"), group("stays"))
    edit(canvas, "courses", "G1", published=True)
    edit(canvas, "courses", "over", published=True, status="completed")
    before, night = courses(), load(canvas, person("P1"), group("stays"))
    assert courses() == before | {"G1": ("completed", True)}
    undo = canvas.run("undo", runId=night["runId"])
    rows = canvas.call("plan", runId=undo["runId"], kind="groups")["rows"]
    assert (undo["status"], {row["effect"] for row in rows}) == ("succeeded", {"restore"})
    assert (courses(), statuses(canvas)) == (before, ["active"])
    assert canvas.outcome(canvas.run("reconcile")) == NOTHING


@pytest.mark.parametrize("was_entered", [False, True])
def test_a_course_that_an_earlier_version_concluded_is_published_only_if_a_student_entered_it(canvas, was_entered):
    canvas.load(*school(1), group("G2"))
    if was_entered:
        edit(canvas, "enrollments", next(iter(canvas.state()["enrollments"])), last_activity_at="2026-02-01T00:00:00Z")
    load(canvas, person("P1"), group("G2"))
    canvas.ledger.execute("TRUNCATE roster_closings")
    edit(canvas, "courses", "G1", status="completed", published=was_entered)
    assert load(canvas, *school(1), group("G2"))["status"] == "succeeded"
    course = canvas.state()["courses"]["G1"]
    assert (course["status"], bool(course.get("published")), statuses(canvas)) == ("active", was_entered, ["active"])


def test_dates_that_the_feed_gives_are_reconciled_and_others_are_left(canvas, read_both_ways):
    canvas.load(TERM, group("G1", **DATES), group("G2", term="T", **DATES), group("G3"))
    before, own = canvas.state(), {"end_date": "2026-02-01T12:00:00Z", "restricted": True}
    for table, key in (("terms", "T"), ("courses", "G1"), ("courses", "G2"), ("courses", "G3")):
        edit(canvas, table, key, **own)
    assert canvas.outcome(canvas.run("reconcile", repair=True)) == ("succeeded", {"groups updated": 2})
    state = canvas.state()
    assert state["terms"]["T"]["end_date"] == before["terms"]["T"]["end_date"]
    ends = [state["courses"][key]["end_date"] for key in ("G1", "G2", "G3")]
    assert ends == [before["courses"]["G1"]["end_date"], own["end_date"], own["end_date"]]


def _dated(**dates):
    return *school(2)[:-1], group("G2"), members("G1", member("P1", **dates), "P2"), members("G2", "P1")


def _ends(canvas):
    return [each["end_date"][:10] for each in canvas.state()["enrollments"].values()]


def test_the_dates_that_the_feed_gives_an_enrolment_are_reconciled(canvas, read_both_ways):
    canvas.load(*_dated(**DATES))
    assert canvas.outcome(canvas.run("reconcile")) == NOTHING
    for key in canvas.state()["enrollments"]:
        edit(canvas, "enrollments", key, end_date="2026-02-01T12:00:00Z", stuck=["start_date", "end_date"])
    assert canvas.outcome(canvas.run("reconcile", repair=True)) == ("succeeded", {"memberships updated": 1})
    assert _ends(canvas) == [DATES["end"], "2026-02-01", "2026-02-01"]


def test_an_enrolment_with_other_dates_is_an_overwrite_at_a_cut_over(canvas, read_both_ways):
    canvas.load(*_dated())
    canvas.call("reset_filter", reason="as at a cut-over", disown=True)
    held = canvas.load(*_dated(**DATES))
    assert (held["status"], canvas.approve(held)["status"], _ends(canvas)[0]) == ("held", "succeeded", DATES["end"])
    canvas.run("undo", runId=held["runId"])
    assert _ends(canvas) == [""] * 3


def test_new_dates_that_a_sticky_enrolment_swallowed_are_reported(canvas):
    canvas.load(*_dated(**DATES))
    assert load(canvas, *_dated(begin=DATES["begin"], end="2098-01-01"))["status"] == "succeeded"
    edit(canvas, "enrollments", next(iter(canvas.state()["enrollments"])), stuck=["start_date", "end_date"])
    report = load(canvas, *_dated(begin=DATES["begin"], end="2026-02-01"))
    assert (canvas.outcome(report), _ends(canvas)[0]) == (("partial", {"memberships rejected": 1}), "2098-01-01")
    assert "kept its own dates" in str(causes(canvas, report))


def test_an_undo_that_cannot_move_a_course_back_does_not_succeed(canvas):
    canvas.state({"courses": {"G1": {"id": -1, "short_name": "G1", "long_name": "G1", "status": "active"}}})
    report = load(canvas, TERM, group("G1", term="T"))
    undo = canvas.run("undo", runId=report["runId"])
    undo = canvas.approve(undo) if undo["status"] == "held" else undo
    assert canvas.state()["courses"]["G1"]["term_id"] == canvas.state()["terms"]["T"]["id"]
    assert (undo["status"], "move it back in Canvas" in causes(canvas, undo)["group G1"]) == ("partial", True)


def test_reopening_a_course_revives_the_enrolments_that_concluding_completed(canvas):
    canvas.load(*school(2))
    edit(canvas, "courses", "G1", published=True)
    lms = Driver(canvas.target)
    course = Group("G1", "G1", "class", "", "", "", "", True)
    lms.put("G1", course)
    assert lms.set_members("G1", Membership("P1", "learner")) == []
    assert (lms.put("G1", course._replace(active=False)), statuses(canvas)) == ([], ["completed"] * 2)
    assert (lms.put("G1", course), statuses(canvas)) == ([], ["active", "completed"])


def test_a_narrow_token_renames_no_login_and_the_doctor_names_the_right(canvas):
    canvas.load(person("P1", username="kari"))
    canvas.state(canvas.state() | {"lacks": ["view_user_logins"]})
    assert canvas.load(person("P1", "New", username=" "))["status"] == "failed"
    assert canvas.state()["users"]["P1"]["login_id"] == "kari"
    [finding] = (each for each in canvas.call("doctor") if not each["ok"])
    assert "view_user_logins" in finding["detail"]


@pytest.mark.parametrize("course_dates", [False, True])
def test_term_dates_rule_unless_the_site_says_otherwise(site, course_dates):
    site.use("canvas", course_dates=course_dates)
    assert site.load(TERM, group("G1", term="T", **DATES))["status"] == "succeeded"
    assert bool(site.state()["courses"]["G1"].get("restricted")) == course_dates


def test_dates_that_the_feed_once_gave_a_course_do_not_go_stale(site):
    site.use("canvas", course_dates=True)
    site.load(TERM, group("G1", term="T", **DATES))
    del site.target["course_dates"]
    site.configure()
    assert load(site, TERM, group("G1", term="T", begin="2026-01-05", end="2099-07-01"))["status"] == "succeeded"
    assert not site.state()["courses"]["G1"]["restricted"]


def test_an_account_is_linked_only_through_the_plan_and_undo_spares_it(canvas, read_both_ways):
    own = {"first_name": "Kari", "last_name": "Doe", "status": "active"}
    users = {"~1": own | {"id": -1, "login_id": "p1"}, "~2": own | {"id": -2, "login_id": "p2", "first_name": "Ola"}}
    canvas.state({"users": users})
    report = load(canvas, person("P1"), person("P2"))
    assert "without a SIS id has this login" in causes(canvas, report)["person P2"]
    canvas.run("undo", runId=report["runId"])
    assert {key: (u["id"], u["status"]) for key, u in canvas.state()["users"].items()} == {
        "P1": (-1, "active"),
        "~2": (-2, "active"),
    }


def test_a_course_whose_term_canvas_lacks_is_refused(canvas):
    canvas.load(TERM)
    canvas.state(canvas.state() | {"terms": {}})
    assert canvas.outcome(canvas.load(TERM, group("G1", term="T"))) == ("partial", {"groups rejected": 1})
    assert canvas.state()["courses"] == {}


def test_a_cross_list_that_canvas_did_not_make_is_reported(canvas):
    canvas.load(*school(), group("X"), members("X", member("G1", idtype=2)))
    edit(canvas, "xlists", next(iter(canvas.state()["xlists"])), stuck=["status"])
    assert canvas.outcome(canvas.load(*school(), group("X"))) == ("partial", {"memberships rejected": 1})


@pytest.mark.parametrize(("lacks", "most_calls"), [([], 20), (["read_reports"], 600)])
def test_many_people_are_read_from_a_report_if_the_token_may(canvas, lacks, most_calls):
    canvas.load(*school(210))
    edit(canvas, "users", "P7", status="suspended")
    canvas.state(canvas.state() | {"lacks": lacks})
    canvas.faults()
    assert canvas.run("reconcile")["counts"]["persons"]["updated"] == 1
    assert sum(canvas.calls().values()) < most_calls


def test_a_worker_that_takes_over_waits_for_the_import_under_way(canvas):
    canvas.faults({"call": "canvas.poll", "times": 1, "status": 429, "headers": {"Retry-After": "30"}})
    report = canvas.load(person("P1"), person("P2", username="p1", email="other@example.org"), person("P3"))
    assert (report["counts"]["persons"]["inserted"], canvas.calls()["canvas.import"]) == (2, 1)
