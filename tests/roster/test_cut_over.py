"""An LMS that already has data, owns some fields, or says yes and does nothing."""

import pytest

from campussync.core.calls import Call
from campussync.core.health import problems
from campussync.flows.roster import mirror
from campussync.flows.roster.adapters.database import Database
from campussync.flows.roster.health import HEALTH
from campussync.flows.roster.targets import Fault
from tests.roster.files import group, member, members, person, school

NOTHING = ("succeeded", {})


def _effects(site, report, **filters):
    return [(row["effect"], row["record"]) for row in site.call("plan", runId=report["runId"], **filters)["rows"]]


def _before_us(site, *records):
    site.load(*records)
    site.call("reset_filter", reason="as at a cut-over", disown=True)


def test_a_cut_over_shows_what_it_would_overwrite_and_waits(site):
    _before_us(site, *school())
    site.sql("""
        UPDATE lms.persons SET status = 'suspended', email = 'own@example.org' WHERE sis_id = 'P1';
        UPDATE lms.persons SET sis_id = NULL WHERE sis_id = 'P2';
        UPDATE lms.groups SET status = 'archived'
    """)
    held = site.load(*school(4))
    assert (held["status"], site.people()["P1"]) == ("held", "suspended")
    rows = site.call("plan", runId=held["runId"], order="harm", kind="persons")["rows"]
    assert [(row["effect"], row["record"][-2:]) for row in rows] == [
        ("overwrite", "P1"),
        ("link", "P2"),
        ("adopt", "P3"),
        ("create", "P4"),
    ]
    assert rows[0]["fields"] == [
        {"field": "email", "before": "own@example.org", "after": "p1@example.org"},
        {"field": "active", "before": False, "after": True},
    ]
    untouched = site.sql("SELECT xmin FROM lms.persons WHERE sis_id = 'P3'")
    assert site.approve(held)["status"] == "succeeded"
    assert site.sql("SELECT id, status FROM lms.persons WHERE sis_id < 'P3' ORDER BY 1") == [
        (1, "active"),
        (2, "active"),
    ]
    assert site.sql("SELECT xmin FROM lms.persons WHERE sis_id = 'P3'") == untouched
    assert site.outcome(site.run("reconcile", repair=True)) == NOTHING
    assert site.sql("SELECT status FROM lms.groups") == [("archived",)]


def test_a_cut_over_that_would_reactivate_a_membership_is_held(site):
    _before_us(site, *school()[:-1], members("G1", "P1", member("P2", status=0)))
    held = site.load(*school())
    assert (held["status"], _effects(site, held, effect="overwrite")) == (
        "held",
        [("overwrite", "P2 as learner in group G1")],
    )


def test_an_obstacle_cannot_be_approved_away(site, monkeypatch):
    _before_us(site, *school())
    monkeypatch.setattr(Database, "cut_over_obstacles", lambda self, ids: [f"{ids[0]} has another importer"])
    held = site.load(*school())
    with pytest.raises(Exception, match="G1 has another importer"):
        site.approve(held)


def test_an_update_leaves_other_fields_and_those_of_the_lms_alone(site):
    site.load(*school())
    site.sql("UPDATE lms.persons SET given_name = 'Own', status = 'suspended' WHERE sis_id = 'P1'")
    site.configure(table={"persons": {"lms_owns": ["email", "given", "active"]}, "groups": {"update": False}})
    changed = person("P1", "New", email="new@example.org"), *school()[1:3], group("G1", "New"), school()[-1]
    assert site.outcome(site.load(*changed)) == ("succeeded", {"persons updated": 1})
    query = "SELECT given_name, family_name, email, status FROM lms.persons WHERE sis_id = 'P1'"
    assert site.sql(query) == [("Own", "New", "p1@example.org", "suspended")]
    assert site.outcome(site.load(*changed)) == site.outcome(site.run("reconcile")) == NOTHING


def test_creating_a_kind_can_be_turned_off(site):
    _before_us(site, person("P1"))
    site.configure(table={"persons": {"create": False}})
    counts = {"persons inserted": 1, "groups inserted": 1, "memberships inserted": 1}
    assert site.outcome(site.load(*school())) == ("succeeded", counts)
    assert (site.outcome(site.load(*school())), site.seats()) == (NOTHING, {"G1 P1 learner"})


def test_a_change_that_the_lms_swallows_stands_as_a_problem_until_it_is_made(site):
    site.load(*school())
    site.sql("""
        CREATE FUNCTION lms.swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER swallow BEFORE UPDATE ON lms.persons FOR EACH ROW EXECUTE FUNCTION lms.swallow();
        CREATE TRIGGER swallow BEFORE DELETE ON lms.memberships FOR EACH ROW EXECUTE FUNCTION lms.swallow()
    """)
    night = person("P1", "New"), *school(2)[1:]
    report = site.load(*night)
    assert site.outcome(report) == ("partial", {"persons rejected": 2, "memberships rejected": 1})
    assert site.call("plan", runId=report["runId"])["counts"] == report["counts"]
    assert len(_effects(site, report, refused=True)) == 3
    site.run("import")
    assert any("account is still active" in need["what"] for need in site.call("standing")["needs"])
    site.sql("DROP FUNCTION lms.swallow CASCADE")
    assert (site.load(*night)["status"], site.call("standing")["needs"]) == ("succeeded", [])


def test_the_targets_rules_name_the_record_field_and_rule_in_a_dry_run(site, monkeypatch):
    def faults(settings, key, record):
        return [Fault("family", "must be short")] if len(record.family) > 5 else []

    monkeypatch.setattr(Database, "person_faults", staticmethod(faults))
    report = site.load(person("P1", "Too long"), person("P2"), person("P3", username="p2"), dryRun=True)
    assert [(record, cause[:52]) for record, cause, _ in site.problems(report)] == [
        ("person P1", "The LMS cannot hold it: its family must be short."),
        ("person P3", "Warning: its username must be unique in the LMS, and"),
    ]


@pytest.mark.parametrize("kind", ["database", "canvas", "moodle"])
def test_people_can_swap_logins_and_addresses(site, kind):
    if kind != "database":
        site.use(kind)
    site.load(*school(5))
    takes = {"P1": "p2", "P2": "p1", "P3": "p4", "P4": "p5", "P5": "free"}
    swapped = [person(key, username=name, email=f"{name}@example.org") for key, name in takes.items()]
    assert site.outcome(site.load(*swapped, *school(5)[5:])) == ("succeeded", {"persons updated": 5})
    assert site.outcome(site.run("reconcile")) == NOTHING


def test_an_older_mirror_takes_org_units_and_cohorts_without_sending_them(site):
    site.load(*school())
    site.ledger.execute("UPDATE roster_feeds SET lacks_details = true")

    def detailed(cohort):
        seat = member("P1").replace("</role>", f"<extension><cohort>{cohort}</cohort></extension></role>")
        unit = group("G1").replace("</group>", "<org><orgunit>Ærø</orgunit></org></group>")
        return *school()[:3], unit, members("G1", seat, "P2", "P3")

    assert [site.outcome(site.load(*detailed("A"))) for _ in range(2)] == [NOTHING] * 2
    assert site.outcome(site.load(*detailed("B"))) == ("succeeded", {"memberships updated": 1})


def test_a_large_group_is_handled_in_slices(site, monkeypatch):
    monkeypatch.setattr(mirror, "LARGE_GROUP", 8)
    monkeypatch.setattr(mirror, "SLICE", 5)
    site.load(*school(30))
    before = site.seats()
    listed = members("G1", "N1", member("P2", "02"), *(f"P{n}" for n in range(3, 30)))
    night = site.load(person("N1", old="P1"), *school(30)[1:-1], listed)
    assert site.outcome(night) == (
        "succeeded",
        {"persons updated": 1, "memberships inserted": 1, "memberships deleted": 2},
    )
    assert site.outcome(site.run("reconcile")) == NOTHING
    site.run("undo", runId=night["runId"])
    assert (site.seats(), site.outcome(site.load(*school(30)))) == (before, NOTHING)
    assert "memberships deleted" not in site.outcome(site.load(*school(30)[:-1], members("G1", "P1", member(""))))[1]


def test_a_member_added_by_hand_to_a_large_group_is_found_and_removed(site, monkeypatch):
    monkeypatch.setattr(mirror, "LARGE_GROUP", 8)
    monkeypatch.setattr(mirror, "SLICE", 5)
    site.load(person("X1"), *school(30))
    before = site.seats()
    site.sql(
        "INSERT INTO lms.memberships (group_id, person_id, role, active) SELECT g.id, p.id, 'instructor', true"
        " FROM lms.groups g, lms.persons p WHERE p.sis_id IN ('X1', 'P2')"
    )
    assert site.outcome(site.run("reconcile"))[1] == {"memberships deleted": 2}
    site.run("reconcile", repair=True)
    assert (site.seats(), site.outcome(site.run("reconcile"))) == (before, NOTHING)


def test_a_dry_run_shows_a_removal_as_withheld_if_its_replacement_is_rejected(site):
    site.load(*school(9))
    night = *school(9)[:-1], members("G1", *(f"P{n}" for n in range(3, 10))), members("UNKNOWN", "P1")
    dry = site.load(*night, dryRun=True)
    assert any("would not be removed" in cause for _, cause, _ in site.problems(dry))
    assert site.outcome(dry)[1] == site.outcome(site.load(*night))[1]
    assert {"G1 P1 learner", "G1 P2 learner"} & site.seats() == {"G1 P1 learner"}


def test_search_finds_people_by_any_name_and_after_they_have_gone(site):
    site.load(*school())
    run = site.load(*school(2))["runId"]
    for text in ("p3", "P3@Example.org", "<p3@example.org>"):
        [hit] = site.call("search", text=text)
        assert (hit["state"], hit["runId"], bool(hit["at"])) == ("removed", run, True)
    assert hit["maskedKey"] == "person ••••"


def test_search_minds_neither_case_nor_accents_in_any_alphabet(site):
    names = {
        "P1": ("Émile", "Zola"),
        "P2": ("Анна", "Иванова"),
        "P3": ("Søren", "Nguye\u0302\u0303n"),
        "P4": ("A", "(李"),
        "P5": ("Jess", "Strauß"),
    }
    site.load(*(person(key, family, given=given) for key, (given, family) in names.items()), group("G1", "Økologi"))
    typed = {
        "émile zola": "P1",
        "ZOLA, EMILE": "P1",
        "иванова": "P2",
        "soren NGUYỄN": "P3",
        "(李": "P4",
        "jess STRAUSS": "P5",
        "strauß": "P5",
        "økologi": "G1",
    }
    for text, key in typed.items():
        assert [hit["key"].split()[1] for hit in site.call("search", text=text)] == [key]
    assert site.call("search", text="z.la") == site.call("search", text="\\") == []


def test_search_and_a_plans_filter_take_some_words_of_a_name_or_title(site):
    names = {"P1": ("Siobhán", "O'Brien"), "P10": ("Mary Ann", "van der Berg"), "P3": ("Wei", "Zabriskie-Holt")}
    people = [person(key, family, given=given) for key, (given, family) in names.items()]
    course = group("G1", "Organic Chemistry CHEM-210-A")
    site.load(*people, course, members("G1", *names))
    typed = {"siobhan O\u2019Brien": "P1", "Mary van der Berg": "P10", "zabriskie": "P3", "chem 210": "G1"}
    for text, key in (typed | {"organic chem": "G1", "Holt, Wei": "P3", "obrien": "P1", "chem210": "G1"}).items():
        assert site.call("search", text=text)[0]["key"].split()[1] == key
    assert site.call("search", text="chem 21") == site.call("search", text="Mary Holt") == []

    run = site.load(people[2], course, members("G1", "P3"), dryRun=True)["runId"]
    found = {text: [row["record"] for row in site.call("plan", runId=run, search=text)["rows"]] for text in typed}
    assert sorted(found["siobhan O\u2019Brien"]) == ["P1 as learner in group G1", "person P1"]
    assert (len(found["chem 210"]), found["zabriskie"]) == (2, [])


def test_the_problems_of_a_feed_go_when_it_is_taken_out_of_the_configuration(site):
    problems.note(
        site.ledger, "roster", *(problems.Problem("drift", feed, "It differs.") for feed in ("default", "old"))
    )
    HEALTH.watch(Call(site.ledger, "monitor", "monitor"))
    assert [each.subject for each in problems.stored(site.ledger, "roster")] == ["default"]


def test_the_lms_own_words_are_never_offered_as_masked(site):
    site.load(*school())
    site.sql("""
        CREATE FUNCTION lms.refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''Not %'', NEW.family_name; END';
        CREATE TRIGGER refuse BEFORE INSERT ON lms.persons FOR EACH ROW EXECUTE FUNCTION lms.refuse()
    """)
    site.load(*school(), person("P4", "Zzyzx"))
    hits = site.call("search", text="P4")
    assert any("Zzyzx" in hit["detail"] for hit in hits)
    assert "Zzyzx" not in str([(hit["maskedKey"], hit["maskedDetail"]) for hit in hits])
