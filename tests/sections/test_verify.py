"""The flow finds out by itself when the target stops being right, and holds what would do harm."""

import psycopg
import pytest

from campussync.core.errors import BadInput, TransientError
from campussync.flows.sections.definition import FLOW
from campussync.flows.sections.peoplesoft import capture
from campussync.flows.sections.peoplesoft.reader import PeopleSoft
from campussync.flows.sections.settings import SectionsSettings
from campussync.operations import dispatch

EXTRAS = ["names", "facilities", "links", "enrolment"]
NOWHERE = "postgresql://nobody@127.0.0.1:9/nothing"


def script(purpose):
    return capture.script(capture.CaptureArguments(purpose=purpose))


def problems(site):
    return [(each["kind"], each["subject"]) for each in site.call("standing")["problems"]]


def status():
    [flow] = dispatch.call("flows.status", {"flow": "sections"}, "test")
    return flow


def faults(site):
    return [finding for finding in site.call("doctor") if not finding["ok"]]


def test_verify_reports_what_the_target_lost_until_it_is_repaired(site):
    site.target.execute("DELETE FROM scheduling.sections WHERE term = '2268' AND class_number > 10010")
    site.target.execute("UPDATE scheduling.meetings SET room = 'WRONG' WHERE section_id = '2268-001000-1-1-002'")
    found = site.run("verify")
    assert (found.status, found.counts["different"], site.count()) == ("partial", 231, 70)
    [room] = [row for row in site.call("differences") if row["field"] == "rooms"]
    assert (room["peoplesoft"], room["target"], room["state"]) == ("1: HUM102", "1: WRONG", "different")
    assert [hit["state"] for hit in site.call("search", text=room["id"])] == ["different"]
    site.run()
    assert (problems(site), status()["lastCheck"]["different"]) == ([("different", "2268")], 231)
    repaired = site.run("verify", repair=True)
    assert (repaired.status, repaired.counts["repaired"], status()["health"]) == ("succeeded", 231, "ok")
    site.assert_in_step()


def test_a_difference_stands_until_the_last_of_its_sections_is_delivered(site):
    site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10002)
    site.target.execute("UPDATE scheduling.sections SET capacity = 1 WHERE term = '2268' AND class_number = 10003")
    assert site.run("verify").counts["different"] == 2
    site.run()
    assert {row["classNumber"]: row["state"] for row in site.call("differences")} == {
        10002: "repaired",
        10003: "different",
    }
    assert problems(site) == [("different", "2268")]
    site.change("UPDATE ps_class_tbl SET enrl_cap = 98", 10003)
    site.run()
    assert problems(site) == []
    site.assert_in_step()


def test_suspended_capture_shows_in_status_and_its_gap_is_repaired(site):
    site.source.execute(script("suspend"))
    site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10002)
    for table in ("ps_class_tbl", "ps_class_mtg_pat", "ps_class_instr", "ps_sctn_cmbnd"):
        site.source.execute(f"UPDATE {table} SET strm = '2278' WHERE strm = '2272'")
    site.run("poll", by="schedule", seconds=0)
    assert (site.audit_rows(), problems(site)) == (0, [("capture", "triggers")])
    site.source.execute(script("resume"))
    site.run("poll", by="schedule", seconds=0)
    assert {kind for kind, _ in problems(site)} == {"unverified"}
    held = site.run("verify", by="schedule", repair=True)
    assert (held.status, site.held("capacity", 10002), site.count()) == ("held", [99], 360)
    assert "verify --repair --allow-deletions 60 " in held.error_message
    assert site.run("verify", repair=True, allowDeletions=60, reason="recoded").status == "succeeded"
    assert status()["problems"] == []
    site.assert_in_step()


def test_verify_repairs_on_a_schedule_by_default(site):
    table = {"source": site.source_url, "target": {"kind": "database", "url": site.target_url}}
    assert FLOW.schedules(SectionsSettings(**table))[-1].arguments == {"repair": True}
    assert len(FLOW.schedules(SectionsSettings(**table, verify_schedule=False))) == 1


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE ps_class_instr DISABLE TRIGGER USER; ALTER TABLE ps_class_instr ENABLE TRIGGER USER",
        "ALTER TABLE ps_class_instr DISABLE TRIGGER campussync_audit",
    ],
)
def test_the_doctor_fails_for_triggers_that_are_only_partly_on(new_site, change):
    new_site.source.execute(change)
    assert ["PS_CLASS_INSTR" in each["detail"] for each in faults(new_site)] == [True]


def test_no_trigger_is_enabled_on_an_audit_table_that_cannot_be_written(new_site):
    new_site.source.execute(script("suspend"))
    new_site.source.execute("ALTER TABLE ps_audit_ad_astra7 ADD required int NOT NULL DEFAULT 1")
    for purpose in ("install", "resume"):
        with pytest.raises(psycopg.errors.NotNullViolation):
            new_site.source.execute(script(purpose))
        new_site.source.execute("ROLLBACK")
    new_site.source.execute("UPDATE ps_class_tbl SET enrl_cap = 1")


def test_on_oracle_each_trigger_is_enabled_only_after_both_proofs():
    text = capture.script(capture.CaptureArguments(dialect="oracle"))
    marks = ("DDL_LOCK_TIMEOUT", "ROLLBACK", "FOR EACH ROW DISABLE", "all_errors", "CLASS_TBL ENABLE")
    assert sorted(marks, key=text.index) == list(marks)


def test_an_invalid_trigger_and_a_full_log_show_in_status_and_the_doctor(site, monkeypatch):
    monkeypatch.setattr(PeopleSoft, "audit_space_mb", lambda _: 5)
    monkeypatch.setattr(PeopleSoft, "trigger_faults", lambda _: [("PS_CLASS_TBL", "invalid")])
    site.run("poll", by="schedule", seconds=0)
    assert (sorted(problems(site)), len(faults(site))) == ([("capture", "space"), ("capture", "triggers")], 2)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("TRUNCATE ps_class_instr", "lose their instructors"),
        ("UPDATE ps_class_mtg_pat SET facility_id = ' '", "lose their rooms"),
        ("UPDATE ps_class_mtg_pat SET meeting_time_start = NULL", "lose their times"),
        ("UPDATE ps_class_tbl SET class_stat = 'X'", "be cancelled"),
    ],
)
def test_a_mass_loss_or_cancellation_is_held(site, monkeypatch, change, said):
    before = site.held("room || status || start_time", 10002)
    site.source.execute(change)
    assert site.run("verify", repair=True).status == "held"
    monkeypatch.setattr("campussync.flows.sections.adapters.database.SchedulingDatabase.batch_size", 5)
    held = site.run()
    assert (held.status, said in held.error_message) == ("held", True)
    assert site.held("room || status || start_time", 10002) == before


def test_a_repair_that_would_undo_many_of_the_schedulers_rooms_is_held(site):
    site.target.execute("UPDATE scheduling.meetings SET room = 'OURS' WHERE section_id LIKE '2268-00100%'")
    site.target.execute("DELETE FROM scheduling.sections WHERE term = '2272' AND class_number > 10010")
    held = site.run("verify", by="schedule", repair=True)
    assert (held.status, site.held("room", 10002), site.count()) == ("held", ["OURS"], 300)
    assert "--repair --allow-overwrites 40 --seen" in held.error_message
    site.source.execute(script("suspend"))
    assert (site.run("verify", by="schedule", repair=True).status, site.held("room", 10002)) == ("held", ["OURS"])
    site.source.execute(script("resume"))
    site.source.execute("DELETE FROM ps_class_instr WHERE strm = '2268'")
    again = site.run("verify", repair=True, allowOverwrites=40, reason="PeopleSoft is right")
    assert "--repair --allow-deletions 233 --allow-overwrites 40 --seen" in again.error_message
    assert site.run("verify", repair=True, allowOverwrites=40, allowDeletions=233, reason="so").status == "succeeded"
    assert (site.held("room", 10002), status()["problems"]) == (["HUM102"], [])


def test_a_bulk_change_of_rooms_while_capture_was_suspended_heals_by_itself(site):
    site.source.execute(script("suspend"))
    site.source.execute("UPDATE ps_class_mtg_pat SET facility_id = 'NEW101'")
    site.run("poll", by="schedule", seconds=0)
    site.source.execute(script("resume"))
    assert site.run("verify", by="schedule", repair=True).status == "succeeded"
    site.assert_in_step()


def test_the_first_repair_after_an_upgrade_undoes_no_edit_unasked(site):
    edit = "UPDATE scheduling.meetings SET room = 'OURS' WHERE section_id = '2268-001000-1-1-002'"
    site.ledger.execute("UPDATE section_terms SET may_have_edits = true")
    site.target.execute(edit)
    for _ in range(2):
        assert (site.run("verify", by="schedule", repair=True).status, site.held("room", 10002)) == ("held", ["OURS"])
    assert site.run("verify", repair=True, allowOverwrites=1, reason="PeopleSoft is right").status == "succeeded"
    site.target.execute(edit)
    assert site.run("verify", by="schedule", repair=True).status == "succeeded"
    site.assert_in_step()


def test_what_the_target_owns_is_listed_and_never_overwritten(site):
    site.configure(target_owns=["rooms", "times"])
    site.target.execute(
        "UPDATE scheduling.meetings SET room = 'OURS', days = 'S' WHERE section_id LIKE '2268-001000%2'"
    )
    site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10002)
    site.source.execute("DELETE FROM ps_class_mtg_pat WHERE class_mtg_nbr = 2 AND crse_id = '001001'")
    site.run()
    found = site.run("verify", repair=True)
    assert (found.status, found.counts["targetOwned"], found.counts["different"]) == ("succeeded", 3, 0)
    assert site.held("capacity || room || days", 10002) == ["99OURSS"]
    assert {row["state"] for row in site.call("differences")} == {"targetOwned"}
    site.configure(target_owns=["times"])
    with pytest.raises(BadInput, match="needs"):
        site.run()


def test_extras_travel_with_verify_and_are_no_difference(site):
    site.configure(extras=EXTRAS)
    site.change("UPDATE ps_class_tbl SET enrl_tot = 17, associated_class = 2", 10002)
    assert (site.audit_rows(), site.run("verify").counts["different"]) == (0, 0)
    assert site.run("verify", repair=True).counts["outdated"] == 300
    assert site.held("concat_ws(' ', enrolled, associated_class, building, room_number)", 10002) == ["17 2 HUM 102"]
    names = "SELECT last_name FROM scheduling.instructors WHERE section_id = '2268-001000-1-1-002'"
    assert site.target.execute(names).fetchall() == [("Teacher 0",)]


@pytest.mark.parametrize(
    ("side", "change", "said"),
    [
        ("source", "UPDATE campussync_audit_consumer SET consumer = 'another'", "Another stack"),
        ("source", "UPDATE campussync_audit_consumer SET counter = counter - 1", "was restored"),
        ("target", "UPDATE campussync.counters SET value = value - 1", "was restored"),
        ("ledger", "UPDATE counters SET sent = sent - 1, confirmed = confirmed - 1", "The ledger lacks"),
        ("ledger", "UPDATE identities SET identity = 'original' WHERE role LIKE '%server'", "has been using original"),
    ],
)
def test_a_restore_a_clone_or_a_second_stack_is_held_before_anything_is_purged(site, side, change, said):
    getattr(site, side).execute(change)
    site.target.execute("DELETE FROM scheduling.sections WHERE term = '2272'")
    site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10002)
    held = site.run("poll", by="schedule", seconds=0)
    assert (held.status, said in held.error_message, site.audit_rows()) == ("held", True, 1)
    assert [each["command"] for each in status()["needs"]] == ["campussync sections adopt --reason ..."]
    site.call("adopt", reason="restored")
    assert site.run("verify", repair=True).status == site.run().status == "succeeded"
    assert status()["problems"] == []
    site.assert_in_step()


def test_the_grants_of_the_first_release_still_work_and_stand_as_a_problem(new_site):
    new_site.source.execute("ALTER TABLE campussync_audit_consumer RENAME TO not_yet")
    assert (new_site.run().status, "second stack" in new_site.call("doctor")[0]["detail"]) == ("succeeded", True)
    new_site.assert_in_step()
    [problem] = new_site.call("standing")["needs"]
    assert ("second stack" in problem["what"], problem["command"]) == (True, "campussync sections capture-sql")
    new_site.source.execute("ALTER TABLE not_yet RENAME TO campussync_audit_consumer")
    assert (new_site.run().status, new_site.call("standing")["needs"]) == ("succeeded", [])


@pytest.mark.parametrize("side", ["source", "target"])
def test_an_outage_is_one_finding_and_one_problem_and_no_success(site, side):
    before = status()["freshAt"]
    site.configure(**{side: NOWHERE if side == "source" else {"kind": "database", "url": NOWHERE}})
    [finding] = faults(site)
    assert (finding["detail"].startswith("Cannot connect"), "adopt" in finding["fix"]) == (True, False)
    site.run("poll", by="schedule", seconds=0)
    site.ledger.execute("UPDATE section_poller SET trouble_since = now() - interval '6 minutes'")
    site.run("poll", by="schedule", seconds=0)
    assert (status()["freshAt"], len(status()["problems"])) == (before, 1)
    with pytest.raises(TransientError, match="Cannot connect"):
        site.call("search", text="10002")


def test_a_section_is_found_by_its_name(site):
    for typed in ("BIOL 101 003", "biol101-3", " Biol  101 3"):
        assert [hit["key"] for hit in site.call("search", text=typed)] == ["2272-001000-1-1-003", "2268-001000-1-1-003"]
    assert len(site.call("search", text="BIOL 101")) == 8
    site.target.execute("ALTER TABLE scheduling.sections ADD CHECK (capacity < 99)")
    site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10003)
    site.run()
    assert [len(site.call("parked", text=typed)) for typed in ("biol 101 3", "BIOL101", "BIOL 101 4")] == [1, 1, 0]
