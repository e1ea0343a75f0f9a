from concurrent.futures import ThreadPoolExecutor

import pytest

from campussync.core.calls import Call
from campussync.core.errors import BadInput, Conflict
from campussync.core.failures import Redacted
from campussync.core.runs import leases
from campussync.flows.roster import finalize, mirror, operations
from campussync.flows.roster.operations import RejectArguments
from campussync.flows.roster.steps import STAGES
from campussync.operations import lifecycle
from tests.roster.files import document, group, member, members, person, school
from tests.support.stack import eventually


def test_a_mass_removal_is_held_until_exactly_its_plan_is_approved(site):
    site.load(*school(30))
    held = site.load(person("P1", "New"), *school(15)[1:])
    counts = {"persons updated": 1, "persons deleted": 15, "memberships deleted": 15}
    assert site.outcome(held) == ("held", counts)
    assert site.sql("SELECT count(*) FROM lms.persons WHERE family_name = 'Doe' AND status = 'active'") == [(30,)]
    assert [need["command"] for need in site.call("standing")["needs"]] == [f"campussync roster plan {held['runId']}"]

    rows, place = [], {}
    while place is not None:
        page = site.call("plan", runId=held["runId"], limit=4, **place)
        rows, place = rows + page["rows"], page["next"]
    assert len({row["record"] for row in rows}) == len(rows) == 31
    assert rows[0]["fields"] == [{"field": "family", "before": "Doe", "after": "New"}]

    site.configure(remove_people="delete")
    assert site.outcome(site.approve(held)) == ("succeeded", counts)
    assert (len(site.people()), len(site.seats()), site.call("standing")["needs"]) == (30, 15, [])
    with pytest.raises(BadInput, match="already been applied"):
        site.approve(held)


def test_a_stale_or_rejected_plan_cannot_be_approved(site):
    site.load(*school(30))
    stale, rejected = site.load(*school(5)), site.load(*school(6))
    site.call("reject", runId=rejected["runId"], reason="cut short")
    for report, why in ((stale, "stale"), (rejected, "rejected")):
        with pytest.raises(BadInput, match=why):
            site.approve(report)
    held = site.load(*school(5))
    good, approval = site.open_import(*school(30)), site.call("approve", runId=held["runId"], reason="ok")["runId"]
    assert site.step(approval, "settle")["outcome"] == "wait"
    for second_decision in ("approve", "reject"):
        with pytest.raises(BadInput, match="has been approved"):
            site.call(second_decision, runId=held["runId"], reason="from another tab")
    site.drive(good)
    assert "stale" in site.drive(approval)["errorMessage"]
    assert (len(site.seats()), site.call("standing")["needs"]) == (30, [])


@pytest.mark.parametrize(
    ("limits", "records", "cause"),
    [
        ({}, [person("P1")], "1 of 1 groups"),
        ({}, [*school(30)[:-1], members("G1", *(member(f"P{n}", status=0) for n in range(1, 31)))], "30 of 30 memb"),
        ({}, [*(person(f"P{n}", "", given="") for n in range(1, 31)), *school(30)[30:]], "30 persons are invalid"),
        ({"persons": {"insert": {"percent": 0, "count": 1}}}, school(32), "add 2 persons"),
        ({"persons": {"update": {"percent": 1, "count": 0}}}, [person("P1", "New"), *school(30)[1:]], "update 1 of"),
    ],
)
def test_each_limit_holds(site, limits, records, cause):
    site.load(*school(30))
    site.configure(limits=limits)
    report = site.load(*records)
    assert (report["status"], cause in report["errorMessage"]) == ("held", True)


def test_a_dry_run_changes_nothing_and_leaves_nothing_to_approve(site):
    report = site.load(*school(), dryRun=True)
    assert report["counts"]["persons"]["inserted"] == 3
    assert site.sql("SELECT to_regclass('lms.persons')") == [(None,)]
    with pytest.raises(BadInput, match="preview"):
        site.approve(report)
    assert site.load(*school())["counts"] == report["counts"]


def test_a_file_may_be_named_by_its_s3_address(site):
    key = site.put("incoming/a.xml", document(*school()))
    assert site.run("import", key=f"s3://{site.bucket}/{key}")["status"] == "succeeded"
    assert (len(site.seats()), site.keys("incoming/")) == (3, [])


def test_a_late_older_file_is_held(site):
    site.load(*school(), made="2026-09-02T02:00:00")
    assert site.load(*school(), made="2026-08-01")["status"] == "succeeded"
    late = site.load(*school(2), made="01/Sep/2026")
    assert (late["status"], "older" in late["errorMessage"], len(site.seats())) == ("held", True, 3)


def test_a_partial_file_by_hand_does_not_overtake_one_that_waits(site):
    site.load(*school())
    site.configure(mode="partial")
    site.put("incoming/1.xml", document(person("P1", "Earlier")))
    early = site.load(person("P1", "Later"))
    assert (early["status"], "goes first" in early["errorMessage"]) == ("held", True)
    [collector] = site.call("runs.list", status="running")
    assert site.outcome(site.drive(collector["runId"])) == ("succeeded", {"persons updated": 1})
    assert site.outcome(site.load(person("P1", "Later"))) == ("succeeded", {"persons updated": 1})
    assert site.sql("SELECT family_name FROM lms.persons WHERE sis_id = 'P1'") == [("Later",)]
    assert site.call("flows.status", flow="roster")[0]["needs"] == []


def test_files_are_taken_oldest_first_and_wait_behind_a_held_delta(site):
    site.load(*school())
    site.configure(mode="partial")
    site.put("incoming/1.xml", document(group("G1", delete=True)))
    site.put("incoming/2.xml", document(person("P1", "Later")))
    held = site.run("import")
    assert site.outcome(site.run("import")) == ("succeeded", {})
    assert (held["status"], site.keys("incoming/")) == ("held", ["incoming/2.xml"])
    assert "earlier partial file" in site.load(person("P9"))["errorMessage"]
    site.approve(held)
    [following] = site.call("runs.list", status="running")
    assert site.outcome(site.drive(following["runId"])) == ("succeeded", {"persons updated": 1})
    assert site.keys("incoming/") == []


def test_another_database_holds_the_run_until_it_is_adopted(site, new_database):
    site.load(*school())
    site.target["url"] = site.lms_url = new_database()
    site.configure()
    assert site.load(*school(4))["status"] == "held"
    assert [finding["ok"] for finding in site.call("doctor")] == [True, False, True]
    site.call("adopt", reason="moved")
    site.run("reconcile", repair=True)
    assert len(site.seats()) == 3


def test_every_stage_is_safe_to_repeat(site):
    site.put("incoming/a.xml", document(*school(), person("")))
    report = site.drive(site.open("import"), [stage for stage in STAGES for _ in range(2)])
    counts = {"persons inserted": 3, "persons rejected": 1, "groups inserted": 1, "memberships inserted": 3}
    assert (site.outcome(report), len(site.problems(report))) == (("partial", counts), 1)


def test_staging_that_a_restart_emptied_is_not_taken_for_an_empty_file(site):
    site.load(*school())
    run = site.open_import(*school())
    site.step(run, "data foundation")
    site.ledger.execute("TRUNCATE roster_staging")
    assert "lost the staged file" in site.drive(run)["errorMessage"]


def _interrupt(site, monkeypatch):
    """A run whose worker dies after the LMS has committed the people, and before the mirror has."""
    run, take = site.open_import(*school()), mirror.take

    def die(ledger, plan, kind, *rest):
        if kind == "persons":
            raise OSError
        take(ledger, plan, kind, *rest)

    for stage in ("data foundation", "filter", "queue"):
        site.step(run, stage)
    with monkeypatch.context() as patch:
        patch.setattr(mirror, "take", die)
        with pytest.raises(Redacted):
            site.step(run, "apply")
    return run


def test_an_interrupted_queue_is_settled_before_the_next_file_is_compared(site, monkeypatch):
    run = _interrupt(site, monkeypatch)
    assert site.outcome(lifecycle.finish(site.ledger, run, "Timeout")) == ("failed", {"groups inserted": 1})
    assert site.call("standing")["recovering"]
    assert finalize.forget(site.ledger, [run]) == [run]
    assert site.outcome(site.load(*school(2))) == ("succeeded", {"persons deleted": 1, "memberships deleted": 1})
    assert (site.people()["P3"], len(site.seats())) == ("suspended", 2)


@pytest.mark.parametrize(("decision", "seats"), [("approve", 3), ("reject", 0)])
def test_the_rest_of_an_aborted_queue_waits_for_a_decision(site, monkeypatch, decision, seats):
    run = _interrupt(site, monkeypatch)
    site.call("runs.abort", runId=run, reason="wrong file")
    site.run("import")
    assert (len(site.call("standing")["needs"]), site.seats()) == (1, set())
    with pytest.raises(Conflict, match="has changed"):
        site.call(decision, runId=run, reason="from a page of before it ran", seen="held False None")
    decided = site.call(decision, runId=run, reason="decided", seen=site.call("held")[0]["stamp"])
    site.drive(decided["runId"] if decision == "approve" else site.open("import"))
    assert (len(site.seats()), site.call("standing")["needs"]) == (seats, [])
    assert site.outcome(site.run("reconcile")) == ("succeeded", {})


def test_a_reset_names_the_state_that_it_was_decided_on(site):
    site.load(*school(30))
    [feed] = site.call("feeds")
    held = site.load(*school(5))
    with pytest.raises(Conflict, match="has changed"):
        site.call("reset_filter", reason="from an old page", seen=feed["stamp"])
    assert (site.approve(held)["status"], len(site.seats())) == ("succeeded", 5)
    site.call("reset_filter", reason="looked again", seen=site.call("feeds")[0]["stamp"])


def test_an_approval_waits_for_a_rejection_that_is_being_made_and_is_then_refused(site):
    site.load(*school(30))
    held = site.load(*school(5))["runId"]
    waits = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with ThreadPoolExecutor() as pool, site.ledger.transaction():
        operations.reject(Call(site.ledger, "roster.reject", "test"), RejectArguments(run_id=held, reason="no"))
        approval = pool.submit(site.call, "approve", runId=held, reason="yes")
        eventually(lambda: approval.done() or site.ledger.execute(waits).rowcount)
    assert isinstance(approval.exception(), Conflict)
    assert (site.call("runs.list", status="running"), len(site.seats())) == ([], 30)


def test_a_worker_that_was_overtaken_writes_nothing_to_the_lms(site):
    site.load(group("G1"))
    run = site.open_import(*school())
    for stage in ("data foundation", "filter", "queue"):
        site.step(run, stage)
    site.sql("UPDATE campussync.fences SET token = token * 2")
    with pytest.raises(Redacted, match="took over"):
        site.step(run, "apply")
    assert site.people() == {}
    with leases.for_worker(site.ledger, "roster worker", run):
        assert site.step(run, "apply")["outcome"] == "wait"
    with pytest.raises(BadInput, match="under way"):
        site.call("reset_filter", reason="test")


def test_a_feed_whose_file_is_overdue_is_silent(site):
    site.configure(expected_every_hours=1)
    assert site.call("standing")["silent"] == []
    site.ledger.execute("UPDATE configurations SET pushed_at = now() - interval '2 hours'")
    assert site.call("standing")["silent"] == ["The feed default has had no readable file for over 1 h."]
    site.load(*school())
    assert site.call("standing")["silent"] == []
