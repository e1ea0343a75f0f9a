import pytest

from campussync.core.errors import BadInput, Conflict, TransientError
from campussync.flows.roster import mirror
from tests.roster.files import ONEROSTER, document, group, member, members, person, school, sourcedid, zipped

NOTHING = ("succeeded", {})
ALL_ACTIVE = {"P1": "active", "P2": "active", "P3": "active"}


def test_only_changes_are_written_and_someone_who_returns_is_reactivated(site):
    first = site.load(*school(), person("P1"), members("G1", "P1"))
    assert site.outcome(first) == (
        "succeeded",
        {"persons inserted": 3, "groups inserted": 1, "memberships inserted": 3},
    )
    versions = site.sql("SELECT id, xmin FROM lms.persons ORDER BY id")
    assert site.outcome(site.load(*reversed(school()))) == NOTHING
    assert site.outcome(site.load(*school(2))) == ("succeeded", {"persons deleted": 1, "memberships deleted": 1})
    assert (site.people()["P3"], site.seats()) == ("suspended", {"G1 P1 learner", "G1 P2 learner"})
    site.load(*school())
    after = site.sql("SELECT id, xmin FROM lms.persons ORDER BY id")
    assert (site.people(), after[:2], after[2][0]) == (ALL_ACTIVE, versions[:2], versions[2][0])


def test_a_removed_group_is_archived_and_people_are_deleted_only_on_request(site):
    site.configure(remove_people="delete")
    site.load(*school(), group("G2"))
    site.load(*school(2))
    assert site.sql("SELECT sis_id, status FROM lms.groups ORDER BY 1") == [("G1", "active"), ("G2", "archived")]
    assert set(site.people()) == {"P1", "P2"}


@pytest.mark.parametrize("how", ["flag", "feed", "label"])
def test_a_partial_import_removes_only_what_it_names(site, how):
    site.load(*school())
    site.configure(mode="partial" if how == "feed" else "full")
    records = person("P3", delete=True), members("G1", member("P2", delete=True), member("P1", "02"))
    report = site.load(*records, partial=how == "flag", type="delta" if how == "label" else "full")
    assert site.outcome(report) == (
        "succeeded",
        {"persons deleted": 1, "memberships inserted": 1, "memberships deleted": 1},
    )
    assert site.seats() == {"G1 P1 learner", "G1 P1 instructor", "G1 P3 learner"}


def test_in_a_partial_file_the_last_event_wins(site):
    site.load(*school())
    site.load(members("G1", member("P1", delete=True), "P1", "P2", member("P2", delete=True)), partial=True)
    assert site.seats() == {"G1 P1 learner", "G1 P3 learner"}
    site.load(members("G1", "P3", member("P3", status=0), "P1"), members("G1", member("P1", "02")), partial=True)
    assert site.sql("SELECT count(*), count(*) FILTER (WHERE active) FROM lms.memberships") == [(3, 2)]


def test_a_truncated_file_changes_nothing(site):
    site.load(*school())
    report = site.load(content=document(person("P1", "New"), *school()[1:])[:-200])
    assert site.outcome(report) == ("failed", {})
    assert "line 10" in report["errorMessage"]
    assert site.outcome(site.load(*school())) == NOTHING


def test_an_invalid_record_is_reported_and_not_taken_for_absent(site):
    site.load(*school())
    bad_birthday = person("P1", more="<demographics><bday>1999-13-45</bday></demographics>")
    listed = members("G1", "P1", "P2", member("P3", "99"))
    report = site.load(bad_birthday, person("P2", "", given=""), person("P3"), group("G1", end="soon"), listed)
    assert site.outcome(report) == ("partial", {"persons rejected": 1, "groups rejected": 1, "memberships rejected": 1})
    places = {record: detail for record, _, detail in site.problems(report)}
    assert places == {"person P1": "line 4", "person P2": "line 5", "group G1": "line 7", "P3 in group G1": "line 11"}
    assert (site.people(), len(site.seats())) == (ALL_ACTIVE, 3)


def test_a_record_without_an_id_could_be_any_that_is_absent(site):
    site.load(*school())
    report = site.load(person("P1"), person("P2"), person(""), group("G1"), members("G1", "P1", "P2", member("")))
    assert site.outcome(report) == ("partial", {"persons rejected": 1, "memberships rejected": 1})


def test_a_oneroster_table_that_is_absent_removes_nothing(site):
    site.load(content=zipped(ONEROSTER))
    assert site.outcome(site.load(content=zipped({"users.csv": ONEROSTER["users.csv"]}))) == NOTHING
    manifest = {"manifest.csv": "propertyName,value\nfile.classes,delta\n", "classes.csv": ONEROSTER["classes.csv"]}
    assert site.outcome(site.load(content=zipped(manifest))) == NOTHING
    assert site.seats() == {"C1 U1 learner", "C1 U2 instructor"}


def test_a_cycle_or_dangling_reference_rejects_only_what_depends_on_it(site):
    tree = group("C", parent="B"), group("B", parent="A"), group("A", term="T"), group("T", type="Term")
    broken = group("X", parent="Y"), group("Y", parent="X"), group("Z", parent="X"), group("O", parent="Nowhere")
    report = site.load(members("C", "P1", "Nobody"), members("Z", "P1"), *tree, *broken, person("P1"))
    counts = {"groups inserted": 4, "groups rejected": 4, "memberships inserted": 1, "memberships rejected": 2}
    assert site.outcome(report) == ("partial", {"persons inserted": 1, **counts})
    query = (
        "SELECT c.sis_id, p.sis_id FROM lms.groups c JOIN lms.groups p ON p.id IN (c.parent_id, c.term_id) ORDER BY 1"
    )
    assert site.sql(query) == [("A", "T"), ("B", "A"), ("C", "B")]


def test_removals_go_in_reverse_order(site):
    kept = *school(), group("K")
    site.load(*kept, person("P9"), group("A"), group("B", parent="A"), members("B", "P9"))
    rows = site.call("plan", runId=site.load(*kept)["runId"])["rows"]
    assert [row["record"] for row in rows] == ["P9 as learner in group B", "person P9", "group B", "group A"]


def test_a_changed_id_is_a_rename_and_can_be_undone(site):
    site.load(*school(), group("C", parent="G1"))
    ids = site.sql(
        "SELECT id FROM lms.persons WHERE sis_id = 'P1' UNION ALL SELECT id FROM lms.groups WHERE sis_id = 'G1'"
    )
    renamed = person("N1", old="P1"), *school()[1:3], group("H1", old="G1"), group("C", parent="H1")
    report = site.load(*renamed, members("H1", "N1", "P2", "P3"))
    assert site.outcome(report) == ("succeeded", {"persons updated": 1, "groups updated": 1})
    assert (
        site.sql(
            "SELECT id FROM lms.persons WHERE sis_id = 'N1' UNION ALL SELECT id FROM lms.groups WHERE sis_id = 'H1'"
        )
        == ids
    )
    assert site.outcome(site.load(*renamed, members("G1", "P1", "P2", "P3"))) == NOTHING
    assert site.outcome(site.run("reconcile")) == NOTHING
    assert site.outcome(site.run("undo", runId=report["runId"])) == site.outcome(report)
    assert site.outcome(site.load(*school(), group("C", parent="G1"))) == site.outcome(site.run("reconcile")) == NOTHING


@pytest.mark.parametrize(
    "renamed",
    [
        [person("N1", "", given="", old="P1"), group("G1"), members("G1", "N1", "P2", "P3")],
        [person("N1", old="P1"), person("N2", old="P1"), group("G1"), members("G1", "N1", "P2", "P3")],
        [person("P1"), group("H1", old="G1", end="soon"), members("H1", "P1", "P2", "P3")],
        [person("P1"), group("H1", old="G1", parent="Nowhere"), members("H1", "P1", "P2")],
    ],
)
def test_a_rejected_rename_removes_nothing_under_the_old_id(site, renamed):
    site.load(*school())
    status, counts = site.outcome(site.load(person("P2"), person("P3"), *renamed))
    assert (status, {name.split()[1] for name in counts}) == ("partial", {"rejected"})
    assert site.outcome(site.load(*school())) == NOTHING


def test_a_rename_onto_an_existing_account_is_refused_with_what_depends_on_it(site):
    site.load(*school(), group("G2"))
    site.sql("INSERT INTO lms.persons (sis_id, username) VALUES ('N1', 'other')")
    records = person("N1", old="P1"), *school()[1:4], group("G2"), members("G1", "N1", "P2"), members("G2", "N1")
    counts = {"persons rejected": 1, "memberships rejected": 1, "memberships deleted": 1}
    assert site.outcome(site.load(*records)) == ("partial", counts)
    site.sql("DELETE FROM lms.persons WHERE sis_id = 'N1'")
    assert site.outcome(site.load(*records)) == ("succeeded", {"persons updated": 1, "memberships inserted": 1})
    assert site.seats() == {"G1 N1 learner", "G1 P2 learner", "G2 N1 learner"}


@pytest.mark.parametrize("order", [1, -1])
def test_a_deleted_duplicate_does_not_cancel_the_live_enrolment(site, order):
    listed = [member("b"), member("a", delete=True)][::order]
    report = site.load(person("b", old="a"), group("G1"), members("G1", *listed), partial=True)
    assert site.seats() == {"G1 b learner"}
    assert "differing copies" in site.problems(report)[0][1]


def test_an_undone_cross_list_goes_and_students_stay(site):
    base = *school(), group("G2"), group("X")
    site.load(*base, members("X", member("G1", idtype=2), member("G2", idtype=2)))
    assert site.sql("SELECT count(*) FROM lms.group_links") == [(2,)]
    assert site.outcome(site.load(*base)) == ("succeeded", {"memberships deleted": 2})
    assert (site.sql("SELECT count(*) FROM lms.group_links"), len(site.seats())) == ([(0,)], 3)


def test_existing_records_are_adopted_and_a_refused_one_is_tried_again(site):
    site.load(group("G1"))
    site.sql("INSERT INTO lms.persons (sis_id, username) VALUES ('P1', 'old'), (NULL, 'p2')")
    counts = {"persons inserted": 2, "persons rejected": 1, "memberships inserted": 2, "memberships rejected": 1}
    assert site.outcome(site.approve(site.load(*school()))) == ("partial", counts)
    assert site.sql("SELECT id, username FROM lms.persons WHERE sis_id = 'P1'") == [(1, "p1")]
    assert "refused" in {hit["state"] for hit in site.call("search", text="P2")}
    site.sql("DELETE FROM lms.persons WHERE sis_id IS NULL")
    report = site.load(person("P1"), partial=True)
    assert site.outcome(report) == ("succeeded", {"persons inserted": 1, "memberships inserted": 1})
    assert [hit["state"] for hit in site.call("search", text="P2")] == ["imported", "imported"]


def test_reject_ends_the_retries_of_a_partial_feed(site):
    site.load(*school())
    site.load(members("G1", "Nobody"), partial=True)
    again = site.load(person("P1"), partial=True)
    assert site.outcome(again) == ("partial", {"memberships rejected": 1})
    site.call("reject", runId=again["runId"], reason="never enrolled")
    assert site.outcome(site.load(person("P1"), partial=True)) == NOTHING


def test_search_finds_a_person_by_a_former_username_or_address(site):
    def found(text):
        return [(hit["key"], hit["state"]) for hit in site.call("search", text=text)]

    site.load(person("P1", username="kdoe", email="kari@example.org"))
    site.load(person("P1", username="kroe", email="roe@example.org"), person("P2", username="kdoe"))
    site.load(person("P1", "Roe", username="kroe", email="roe@example.org"), person("P2", username="kdoe"))
    site.load(person("P1", username="never"), partial=True, dryRun=True)
    former = [("person P1", "changed"), ("person P1", "imported")]
    assert (found("Kari@Example.org"), found("kdoe")) == (former, [("person P2", "imported"), *former])
    assert (found("kroe"), found("kdo"), found("never")) == (former[1:], [], [])
    assert "P1" not in str([(hit["maskedKey"], hit["maskedDetail"]) for hit in site.call("search", text="kdoe")])


def test_odd_text_stays_text(site):
    key = "a\\b'; --%s"
    site.load(person(key, 'O"\\N'), group(key), members(key, member(key)))
    assert (site.seats(), site.sql("SELECT family_name FROM lms.persons")) == ({f"{key} {key} learner"}, [('O"\\N',)])


def test_feeds_that_share_a_target_keep_each_others_records(site):
    site.configure({"default": {"mode": "full"}, "staff": {"mode": "full"}})
    site.load(*school())
    site.load(person("S1"), person("P3"), group("G1"), members("G1", "P3", member("S1", "02")), feed="staff")
    site.load(*school(2))
    assert (site.people()["P3"], len(site.seats())) == ("active", 4)
    assert site.outcome(site.run("reconcile")) == NOTHING
    site.load(person("S1"), group("G1"), members("G1", member("S1", "02")), feed="staff")
    assert (site.people()["P3"], len(site.seats())) == ("suspended", 3)


def test_undo_returns_to_the_state_before_the_latest_import_only(site):
    first = site.load(*school())
    before = site.seats()
    latest = site.load(person("P1", "New"), person("P2"), person("P4"), group("G1"), members("G1", "P1", "P2", "P4"))
    with pytest.raises(Conflict, match="Only the latest"):
        site.open("undo", runId=first["runId"])
    undo = site.open("undo", runId=latest["runId"])
    with pytest.raises(Conflict, match="already undoing"):
        site.open("undo", runId=latest["runId"])
    assert site.drive(undo)["status"] == "succeeded"
    assert (site.people(), site.seats()) == (ALL_ACTIVE | {"P4": "suspended"}, before)
    assert site.outcome(site.load(*school())) == NOTHING


def test_undoing_a_first_import_meets_the_guard(site):
    assert site.run("undo", runId=site.load(*school())["runId"])["status"] == "held"
    assert site.people() == ALL_ACTIVE


def test_reconcile_finds_manual_edits_and_repairs_them_on_request(site):
    site.load(*school(), group("G2"))
    before = site.seats()
    site.sql("""
        UPDATE lms.persons SET email = 'own@example.org' WHERE sis_id = 'P1';
        DELETE FROM lms.groups WHERE sis_id = 'G1';
        INSERT INTO lms.persons (username) VALUES ('guest');
        INSERT INTO lms.memberships SELECT g.id, p.id, 'mentor' FROM lms.groups g, lms.persons p
        WHERE username IN ('guest', 'p2')
    """)
    drift = {"persons updated": 1, "groups inserted": 1, "memberships inserted": 3, "memberships deleted": 1}
    assert site.outcome(site.run("reconcile")) == ("partial", drift)
    assert [hit["key"] for hit in site.call("search", text="P1") if hit["state"] == "different"] == [
        "person P1",
        "P1 as learner in group G1",
    ]
    assert site.outcome(site.run("reconcile", repair=True)) == ("succeeded", drift)
    assert {hit["state"] for hit in site.call("search", text="P1")} == {"imported"}
    assert site.seats() == before | {"G2 mentor"}
    assert site.outcome(site.run("reconcile")) == site.outcome(site.load(*school(), group("G2"))) == NOTHING


def test_an_id_moved_to_another_account_leaves_no_enrolment_stranded(site):
    site.load(*school())
    site.sql("UPDATE lms.persons SET sis_id = NULL, username = 'x' WHERE sis_id = 'P1'")
    site.sql("INSERT INTO lms.persons (id, sis_id, username) VALUES (20, 'P1', 'p1')")
    report = site.run("reconcile")
    assert site.problems(report)[0][2] == "from LMS user 1 to 20"
    assert "lms-user:1 as learner in group G1" in [
        row["record"] for row in site.call("plan", runId=report["runId"])["rows"]
    ]
    site.run("reconcile", repair=True)
    assert site.sql("SELECT person_id FROM lms.memberships ORDER BY 1") == [(2,), (3,), (20,)]


def test_after_a_reset_what_the_file_omits_is_removed_on_approval(site):
    site.load(*school(5), group("G2"), members("G2", "P2"))
    for _ in range(2):
        site.call("reset_filter", reason="test")
    site.sql("DELETE FROM lms.persons WHERE sis_id = 'P5'")
    listed = person("N1", old="P1"), person("P2"), person("P4", "", given=""), group("G1"), members("G1", "N1", "P2")
    held = site.load(*listed)
    assert (held["status"], "before its reset" in held["errorMessage"], len(site.seats())) == ("held", True, 5)
    site.approve(held)
    assert site.people() == {"N1": "active", "P2": "active", "P3": "suspended", "P4": "active"}
    assert site.sql("SELECT sis_id FROM lms.groups WHERE status = 'active'") == [("G1",)]
    assert site.seats() == {"G1 N1 learner", "G1 P2 learner"}
    site.approve(site.load(*listed[:2], *listed[3:]))
    assert (site.people()["P4"], site.outcome(site.load(*listed[:2], *listed[3:]))) == ("suspended", NOTHING)


def test_after_a_reset_that_disowns_only_what_is_listed_again_can_be_removed(site):
    latest = site.load(*school())
    forgotten = site.call("reset_filter", reason="test", disown=True)["forgotten"]
    assert forgotten == {"persons": 3, "groups": 1, "memberships": 3}
    assert site.load(*school(2))["counts"]["persons"]["inserted"] == 2
    assert (site.people(), len(site.seats())) == (ALL_ACTIVE, 3)
    with pytest.raises(BadInput, match="nothing to reject"):
        site.call("reject", runId=latest["runId"], reason="test")


def test_a_partial_file_keeps_the_fields_that_it_leaves_out(site):
    teacher = person("P1", more='<institutionrole institutionroletype="Faculty"/>')
    site.load(teacher, group("U", type="School"), group("G1", "Algebra", parent="U", begin="2026-08-27"))
    groups = site.sql("SELECT * FROM lms.groups ORDER BY id")
    renamed = [f"<person>{sourcedid(key)}<name><fn>Kari New</fn></name></person>" for key in ("P1", "P2")]
    site.load(person("P2"), *renamed, *(f"<group>{sourcedid(key)}</group>" for key in ("U", "G1")), partial=True)
    people = "SELECT family_name, email, role FROM lms.persons ORDER BY sis_id"
    assert site.sql(people) == [("New", "p1@example.org", "faculty"), ("New", "p2@example.org", "student")]
    delta = {"users.csv": "sourcedId,givenName,familyName\nP1,Kari,Newer", "classes.csv": "sourcedId,title\nG1,Algebra"}
    site.load(content=zipped(delta), partial=True)
    assert site.sql(people)[0] == ("Newer", "p1@example.org", "faculty")
    assert site.sql("SELECT * FROM lms.groups ORDER BY id") == groups


def _enrolments(*rows):
    return zipped({"enrollments.csv": "\n".join(["sourcedId,status,classSourcedId,userSourcedId,role", *rows])})


def test_an_enrolment_is_removed_by_its_id_alone(site):
    site.load(content=zipped(ONEROSTER))
    site.load(content=_enrolments("E3,active,C1,U1,aide"), partial=True)
    assert site.load(content=_enrolments("E1,,C9,U1,student"), dryRun=True)["status"] == "held"
    bare = _enrolments("E1,tobedeleted,,,", "E3,tobedeleted,C1,,")
    assert site.outcome(site.load(content=bare, partial=True)) == ("succeeded", {"memberships deleted": 2})
    assert (site.outcome(site.load(content=bare, partial=True)), site.seats()) == (NOTHING, {"C1 U2 instructor"})
    full = _enrolments("E1,,C1,U1,student", "E2,tobedeleted,,,")
    site.configure(limits={"memberships": {"delete": {"percent": 100}}})
    assert (site.load(content=full)["status"], site.seats()) == ("succeeded", {"C1 U1 learner"})


def test_an_enrolment_that_changes_its_role_loses_the_old_one(site):
    site.load(content=zipped(ONEROSTER))
    site.load(content=_enrolments("E2,active,C1,U2,aide"), partial=True)
    assert site.seats() == {"C1 U1 learner", "C1 U2 assistant"}
    site.load(content=_enrolments("E2,active,C1,U2,teacher", "E4,active,C1,U2,aide"), partial=True)
    site.load(content=_enrolments("E2,active,C1,U2,teacher"), partial=True)
    assert site.seats() == {"C1 U1 learner", "C1 U2 assistant", "C1 U2 instructor"}


def test_an_enrolment_moves_to_another_class_unless_the_feed_reuses_ids(site):
    site.load(content=zipped(ONEROSTER | {"classes.csv": ONEROSTER["classes.csv"] + "C2,,Art,ART,S1,T1\n"}))
    site.load(content=_enrolments("E1,active,C9,U1,student"), partial=True)
    assert "C1 U1 learner" in site.seats()
    site.load(content=_enrolments("E1,active,C2,U1,student"), partial=True)
    assert site.seats() == {"C2 U1 learner", "C1 U2 instructor"}
    site.load(content=_enrolments("E1,active,C2,U2,student"), partial=True)
    moved = site.load(content=_enrolments("E2,active,C2,U2,teacher"), partial=True)
    assert ({"C1 U2 instructor", "C2 U2 instructor"} <= site.seats(), moved["status"]) == (True, "partial")
    assert any("now names another class" in cause for _, cause, _ in site.problems(moved))
    site.load(content=_enrolments("E5,tobedeleted,C1,U2,teacher"), partial=True)
    assert site.load(content=_enrolments("E2,active,C2,U2,teacher"), partial=True)["status"] == "succeeded"
    assert "C1 U2 instructor" not in site.seats()


def test_an_id_that_stands_for_no_enrolment_or_for_several_removes_nothing(site):
    site.load(content=zipped(ONEROSTER))
    site.load(content=_enrolments("E1,active,C1,U2,student"), partial=True)
    report = site.load(content=_enrolments("E1,tobedeleted,,,", "E7,tobedeleted,,,"), partial=True)
    assert site.outcome(report) == ("partial", {"memberships rejected": 2})
    assert [(record, detail) for record, _, detail in site.problems(report) if detail] == [
        ("enrolment E1", "enrollments.csv line 2"),
        ("enrolment E7", "enrollments.csv line 3"),
    ]


def test_a_row_that_breaks_a_rule_of_the_site_is_rejected_alone(site):
    site.load(*school())
    site.sql(
        "ALTER TABLE lms.memberships ADD CHECK (role <> 'mentor'); ALTER TABLE lms.persons ADD CHECK (role <> 'x')"
    )
    odd = person("P4", more='<institutionrole institutionroletype="x"/>')
    listed = members("G1", "P1", "P2", member("P1", "06"), member("P2", "02"), "P4", "P5")
    status, counts = site.outcome(site.load(*school()[:-1], odd, person("P5"), listed))
    assert (status, counts["persons rejected"], counts["memberships rejected"]) == ("partial", 1, 2)
    assert site.seats() == {"G1 P1 learner", "G1 P2 learner", "G1 P2 instructor", "G1 P5 learner"}


def test_someone_who_was_deleted_and_returns_gets_their_memberships(site):
    site.configure(remove_people="delete")
    site.load(*school())
    site.load(person("P3", delete=True), partial=True)
    site.load(person("P3"), members("G1", "P3"), partial=True)
    assert len(site.seats()) == 3


def test_a_course_that_was_archived_by_hand_stays_so_when_it_leaves_and_returns(site, monkeypatch):
    def cut_off_once(*_):
        monkeypatch.setattr(mirror, "take", take)
        raise TransientError("The connection was cut.")

    site.load(*(whole := [group("G1"), group("G2"), group("G3")]))
    site.sql("UPDATE lms.groups SET status = 'archived' WHERE sis_id = 'G1'")
    take = mirror.take
    monkeypatch.setattr(mirror, "take", cut_off_once)
    assert site.load(group("G3"))["status"] == site.load(*whole)["status"] == "succeeded"
    assert site.outcome(site.run("reconcile", repair=True)) == NOTHING
    assert site.sql("SELECT sis_id FROM lms.groups WHERE status = 'archived'") == [("G1",)]


def test_two_people_under_one_id_get_neither_the_account_nor_a_class(site):
    site.load(*school(1))
    other = person("P1", "Berg", given="Ola", username="ola")
    report = site.load(*school(1), other, group("G2"), members("G2", "P1"))
    assert site.outcome(report) == ("partial", {"persons rejected": 1, "groups inserted": 1, "memberships rejected": 1})
    assert (site.sql("SELECT username FROM lms.persons"), site.seats()) == ([("p1",)], {"G1 P1 learner"})


def test_classes_whose_sessions_are_missing_keep_their_dates_and_it_is_said(site):
    site.load(content=zipped(ONEROSTER))
    report = site.load(content=zipped(ONEROSTER | {"academicSessions.csv": "sourcedId,startDate,endDate\n"}))
    assert site.sql("SELECT ends_on::text FROM lms.groups WHERE sis_id = 'C1'") == [("2026-12-03",)]
    assert ("academicSessions.csv", "T1") in [(record, detail) for record, _, detail in site.problems(report)]
