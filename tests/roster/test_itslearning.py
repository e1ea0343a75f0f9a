from xml.sax.saxutils import escape

import pytest

from campussync.flows.roster import mirror
from campussync.flows.roster.contract import Driver
from tests.roster.files import group, member, members, person, school, zipped

NOTHING = ("succeeded", {})


@pytest.fixture
def its(site):
    site.use("itslearning")
    return site


def seats(its):
    state = its.state()
    keys = {each["id"]: key for table in ("persons", "groups") for key, each in state[table].items()}
    return {f"{keys[m['group']]} {keys[m['person']]} {m['role']}" for m in state["memberships"].values()}


def load(its, *records, **options):
    report = its.load(*records, **options)
    return its.approve(report) if report["status"] == "held" else report


def test_a_roster_goes_in_is_renamed_leaves_and_returns(its):
    units = group("U", type="College"), group("D", type="Department", parent="U"), group("T", type="Term")
    name = '=<i>&amp;"a" ' + "x" * 70
    feed = *school(), *units, group("C", escape(name), parent="D", term="T"), members("C", member("P3", "02"))
    counts = {"persons inserted": 3, "groups inserted": 5, "memberships inserted": 4}
    assert its.outcome(its.load(*feed)) == ("succeeded", counts)
    before = its.state()
    groups = before["groups"]
    assert {key: (each["type"], each["parent"]) for key, each in groups.items() if key != "site"} == {
        "G1": ("Course", 0),
        "U": ("School", 0),
        "D": ("Unspecified", groups["U"]["id"]),
        "C": ("Course", groups["D"]["id"]),
    }
    assert groups["C"]["course"] == name[:64]
    assert its.outcome(its.run("reconcile")) == NOTHING

    night = load(its, person("N1", old="P1"), person("P2"), *units, group("H1", old="G1"), members("H1", "N1"))
    state = its.state()
    assert (night["status"], seats(its), "C" in state["groups"]) == ("succeeded", {"H1 N1 01"}, True)
    assert {key: each["trashed"] for key, each in state["persons"].items()} == {"N1": False, "P2": False, "P3": True}
    assert its.outcome(its.run("reconcile")) == NOTHING

    assert its.run("undo", runId=night["runId"])["status"] == "succeeded"
    assert (its.state()["persons"], its.state()["groups"]) == (before["persons"], groups)
    assert seats(its) == {"G1 P1 01", "G1 P2 01", "G1 P3 01", "C P3 02"}
    assert its.outcome(its.run("reconcile")) == NOTHING
    assert all(finding["ok"] for finding in its.call("doctor"))


def test_a_cut_over_changes_memberships_under_the_ids_that_they_have(its):
    its.load(*school())
    its.call("reset_filter", reason="as at a cut-over", disown=True)
    state = its.state()
    state["memberships"] = {f"itsla-{n}": each for n, each in enumerate(state["memberships"].values())}
    state["persons"]["P1"] |= {"profile": "Administrator", "phone": "1"}
    its.state(state)
    held = its.load(*school())
    assert (held["status"], its.state()) == ("held", state)
    its.run("undo", runId=its.approve(held)["runId"])
    assert its.state()["persons"] == state["persons"]
    load(its, *school())
    load(its, *school()[:-1], members("G1", "P1", member("P2", "02")))
    assert {key: each["role"] for key, each in its.state()["memberships"].items()} == {"itsla-0": "01", "itsla-1": "02"}


def test_a_cut_over_shows_the_role_and_place_that_it_replaces_and_undo_puts_them_back(its):
    its.load(person("P1"), group("H", type="School"), group("G1", "Old", parent="H"), members("G1", "P1"))
    its.call("reset_filter", reason="as at a cut-over", disown=True)
    state = its.state()
    next(iter(state["memberships"].values()))["role"] = "07"
    state["groups"]["G1"]["title"] = "Its own"
    its.state(state)
    held = its.load(person("P1"), group("U", type="School"), group("G1", "New", parent="U"), members("G1", "P1"))
    rows = its.call("plan", runId=held["runId"], effect="overwrite")["rows"]
    assert [tuple(field.values()) for row in rows for field in row["fields"]] == [
        ("title", "Old", "New"),
        ("parent", "lms:H", "U"),
        ("role", "role 07", "learner"),
    ]
    assert its.approve(held)["status"] == "succeeded"
    groups = its.state()["groups"]
    assert (seats(its), groups["G1"]["parent"], groups["G1"]["title"]) == ({"G1 P1 01"}, groups["U"]["id"], "Its own")
    assert its.approve(its.run("undo", runId=held["runId"]))["status"] == "succeeded"
    assert (its.state()["memberships"], its.state()["groups"]["G1"]) == (state["memberships"], state["groups"]["G1"])
    assert its.ledger.execute("SELECT key FROM roster_mirror").fetchall() == []


def test_a_membership_that_was_made_by_other_means_cannot_be_dropped_and_says_so(its):
    its.load(*school())
    state = its.state()
    its.state(state | {"memberships": {f"~{key}": each for key, each in state["memberships"].items()}})
    report = its.load(*school()[:-1], members("G1", "P1", "P2"))
    assert ["not made through IMS ES" in cause for _, cause, _ in its.problems(report)] == [True]


def test_each_record_has_its_own_status_and_requests_keep_to_the_limits(its):
    its.state({"persons": {"X": {"id": -1, "username": "P70", "first": "A", "last": "B", "email": "", "profile": ""}}})
    report = its.load(*school(230))
    counts = {"persons inserted": 229, "persons rejected": 1, "memberships inserted": 229, "memberships rejected": 1}
    assert its.outcome(report) == ("partial", {"groups inserted": 1, **counts})
    assert [record for record, *_ in its.problems(report)] == ["P70 as learner in group G1", "person P70"]
    assert its.stack.samples("GET", "/roster/_faults")["peak"] < 10


def test_a_yes_that_did_nothing_is_not_mirrored(its):
    its.load(*school())
    its.state(its.state() | {"ignores": ["updatePersons", "deletePersons", "deleteMemberships", "createMemberships"]})
    report = load(
        its, person("P1", "New"), person("P2"), group("G1"), group("G2"), members("G1", "P1", "P2"), members("G2", "P1")
    )
    counts = {"persons rejected": 2, "groups inserted": 1, "memberships rejected": 2}
    assert its.outcome(report) == ("partial", counts)


def test_a_member_added_by_hand_to_a_large_group_is_found(its, monkeypatch):
    monkeypatch.setattr(mirror, "LARGE_GROUP", 1)
    its.load(*school()[:-1], members("G1", "P1", member("P2", "04")))
    state, before = its.state(), seats(its)
    state["memberships"]["x"] = {
        "group": state["groups"]["G1"]["id"],
        "person": state["persons"]["P3"]["id"],
        "role": "01",
    }
    its.state(state)
    assert its.outcome(its.run("reconcile", repair=True)) == ("succeeded", {"memberships deleted": 1})
    assert seats(its) == before


def test_hand_edits_are_found_and_repaired(its):
    its.load(*school())
    state, before = its.state(), seats(its)
    state["persons"]["P1"]["trashed"] = True
    state["groups"]["G1"]["course"] = "Other"
    next(each for each in state["memberships"].values() if each["person"] == state["persons"]["P2"]["id"])["role"] = (
        "07"
    )
    its.state(state)
    assert its.run("reconcile", repair=True)["status"] == "succeeded"
    assert (seats(its), its.state()["groups"]["G1"]["course"]) == (before, "G1")
    assert its.outcome(its.run("reconcile")) == NOTHING


def test_what_changed_during_a_suspension_is_caught_up_on_return(its):
    def feed(is_enabled, taken):
        users = f"sourcedId,enabledUser,role,username,givenName,familyName\nP1,{is_enabled},student,p1,,Doe\n"
        enrolments = f"sourcedId,classSourcedId,userSourcedId,role\nE{taken},{taken},P1,student\n"
        files = {"users.csv": users, "classes.csv": "sourcedId,title\nA,A\nB,B\n", "enrollments.csv": enrolments}
        assert load(its, content=zipped(files))["status"] == "succeeded"
        assert its.outcome(its.run("reconcile")) == NOTHING
        return its.state()["persons"]["P1"]["trashed"]

    assert [feed("true", "A"), feed("false", "B"), feed("true", "B")] == [False, True, False]
    assert seats(its) == {"B P1 01"}


def test_a_lost_answer_makes_no_second_membership(site):
    site.use("itslearning", timeout=1)
    site.faults({"call": "itslearning.createMemberships", "times": 1, "commit": True, "drop": True})
    assert (site.load(*school())["status"], len(site.state()["memberships"])) == ("succeeded", 3)


def test_a_failed_read_is_not_taken_for_an_absence(its):
    status = "<statusInfo><codeMajor>failure</codeMajor></statusInfo>"
    text = f"<s:Envelope xmlns:s='s'><s:Header><info>{status}</info></s:Header><s:Body/></s:Envelope>"
    its.faults({"call": "itslearning.readPersons", "text": text})
    assert (its.load(person("P1"))["status"], its.state()["persons"]) == ("failed", {})


@pytest.mark.parametrize(("key", "words"), [("password", "refused the username"), ("root", "no hierarchy")])
def test_the_doctor_names_a_wrong_setting(site, key, words):
    site.use("itslearning", **{key: "wrong"})
    assert [words in finding["detail"] for finding in site.call("doctor") if not finding["ok"]] == [True]


def test_text_that_xml_cannot_hold_is_left_out(its):
    lms = Driver(its.target)
    key, one = lms.new_person("p")
    assert lms.put(key, one._replace(given="Ka\x01ri")) == []
    assert its.state()["persons"][key]["first"] == "Kari"
