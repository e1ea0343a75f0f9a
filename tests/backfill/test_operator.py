"""Through the command line, the API and the real state machine."""

import json

import pytest

from campussync.core.errors import Conflict
from tests.support.cis import Cis, add, bad, edit, lines

NOTHING = {"applied": 0, "skipped": 0, "failed": 0, "blocked": 0, "held": 0, "outsideYears": 0}


def mails(stack, recipient):
    sent = stack.http.get(f"{stack.home.aws_endpoint}/_ministack/ses/messages").json()["messages"]
    return [mail for account in sent.values() for mail in account if recipient in mail["To"]]


def test_a_failure_is_explained_fixed_and_released_from_the_command_line(stack, live, tmp_path):
    file = tmp_path / "edits.jsonl"
    changes = [add("1.1"), add("2.1"), bad("1.1"), edit("1.1", "Last"), edit("2.1", "Unrelated")]
    file.write_text(lines(changes), encoding="utf-8-sig")
    assert json.loads(stack.cli("backfill", "enqueue", file, "--json").stdout)["ids"] == [1, 2, 3, 4, 5]
    ran = stack.cli("backfill", "run", "--json")
    report = json.loads(ran.stdout)
    assert (ran.returncode, report["counts"]) == (1, NOTHING | {"applied": 3, "failed": 1, "blocked": 1})
    assert stack.call("runs.show", runId=report["runId"])["problems"][0]["examples"][0]["record"] == "3 (1.1)"
    assert "record 4 (1.1) waits on 1.1 for record 3" in stack.cli("backfill", "blocked").stdout
    assert "must be L or P" in stack.cli("backfill", "show", "1.1").stdout
    standing = stack.call("backfill.standing")
    assert (standing["backlog"], len(standing["needs"])) == (2, 1)
    assert [hit["state"] for hit in stack.call("backfill.search", text="1.1")] == ["applied", "failed", "blocked"]

    live.mend(3)
    assert stack.cli("backfill", "retry", 3, "--reason", "grade corrected").returncode == 0
    assert stack.run("backfill", "run")["counts"] == NOTHING | {"applied": 2}
    assert live.warehouse() == {"1.1": "Last", "2.1": "Unrelated"}
    audited = stack.sql("ledger", "SELECT actor, reason FROM audit_trail WHERE operation = 'backfill.retry'")
    assert (stack.client.actor, "grade corrected") in audited


def test_a_decision_about_a_record_as_it_was_is_refused(stack, live):
    [record] = live.enqueue(add("1.1"))
    ready = stack.call("backfill.record", id=record)["version"]
    skipped = stack.call("backfill.skip", id=record, seen=ready, reason="a slip")["version"]
    stack.call("backfill.retry", id=record, seen=skipped, reason="no slip")
    with pytest.raises(Conflict):
        stack.call("backfill.skip", id=record, seen=ready, reason="from another tab")
    assert (live.drain(), list(live.warehouse())) == (["applied"], ["1.1"])


def test_a_file_with_a_wrong_line_queues_nothing(stack, live):
    result = stack.cli("backfill", "enqueue", "-", input=lines(add(f"1.{n}") for n in range(1500)) + "{oops\n")
    assert (result.returncode, "line 1501" in result.stderr, live.statuses()) == (2, True, {})


def test_only_eligible_records_reach_cis_and_only_those_done_twice_are_archived(stack, live):
    live.enqueue(add("1.1", equivalents=["1.9"]), add("1.2"), add("1.3") | {"term": "2031FA"})
    live.enqueue(add("2.1") | {"backfillCis": "N"}, add("2.2", subjectType="Administrative"))
    live.enqueue(add("2.3") | {"processType": "SR"}, add("2.4") | {"processType": "SD"})
    live.sql("UPDATE subject_backfill_queue SET mitsis_backfill_status = 1 WHERE subject_key <> '1.2'")
    expected = NOTHING | {"applied": 2, "skipped": 4, "outsideYears": 1}
    assert stack.run("backfill", "run", dryRun=True)["counts"] == expected
    assert set(live.statuses().values()) == {None}

    report = stack.run("backfill", "run")
    assert (report["status"], report["counts"]) == ("succeeded", expected)
    assert live.statuses() == {2: 1, 3: None, 4: 3, 5: 3, 6: 3, 7: 3}
    assert stack.call("backfill.standing")["backlog"] == 0
    live.update(2, "mitsis_backfill_status = 1")
    assert stack.execute_by_hand("backfill", {"Comment": "Insert your JSON here"})["status"] == "SUCCEEDED"
    assert live.sql("SELECT used_keys FROM subject_backfill_queue_archive ORDER BY 1") == [("1.1,1.9",), ("1.2",)]
    assert [record["state"] for record in stack.call("backfill.show", subject="1.9")["records"]] == ["archived"]


def test_one_record_skips_the_year_gate_but_not_its_turn(stack, live):
    live.enqueue(add("1.1"), edit("1.1", "Overtaken") | {"term": "2031FA"}, edit("1.1", "Gated") | {"term": "2031FA"})
    early = stack.run("backfill", "run", id=3)
    assert (early["status"], early["counts"]["blocked"]) == ("partial", 1)
    assert "Record 1 comes before it" in early["errorMessage"]
    assert [stack.run("backfill", "run", id=n)["counts"]["applied"] for n in (1, 3, 3)] == [1, 1, 0]
    assert stack.cli("backfill", "run", "--id", 2).returncode == 3
    assert stack.cli("backfill", "retry", 2, "--reason", "try anyway").returncode == 2
    assert stack.cli("backfill", "run", "--id", 99).returncode == 2
    assert live.warehouse() == {"1.1": "Gated"}
    assert "id" in stack.execute_by_hand("backfill", {"id": "two"})["cause"]


def test_skipping_releases_the_chain_but_leaves_the_error_keys_of_mitsis(stack, live):
    live.enqueue(add("1.1"), bad("1.1"), edit("1.1", "Last"))
    live.drain()
    live.sql("INSERT INTO subject_backfill_errorkey VALUES (2, '7.7', 'MITSIS')")
    live.update(2, "mitsis_backfill_status = 1")
    assert "not wanted" in stack.call("backfill.skip", id=2, reason="not wanted")["why"]
    assert stack.run("backfill", "run")["status"] == "succeeded"
    assert (live.statuses(), live.target.error_keys()) == ({1: 1, 2: 3, 3: 1}, [(2, "7.7", "MITSIS")])


def test_the_api_route_takes_a_signed_request_and_no_transcript_token(stack, live):
    live.enqueue(add("1.1") | {"term": "2031FA"})
    url = f"{stack.info['apiUrl']}/backfill/records/"
    for headers in ({}, {"Authorization": f"Bearer {stack.info['token']}"}):
        assert stack.http.post(url + "1", headers=headers).status_code == 403
    assert stack.signed("POST", "/backfill/records/1?dryRun=true").status_code == 400
    assert stack.signed("POST", "/backfill/records/1", {"dryRun": True}).status_code == 400
    assert live.warehouse() == {}

    assert stack.signed("POST", "/backfill/records/1").json()["counts"]["applied"] == 1
    assert [stack.signed("POST", f"/backfill/records/{record}").status_code for record in ("2", "x")] == [404, 400]


def test_a_thousand_failures_send_one_mail_and_one_digest(stack, live):
    stack.configure(backfill={"mail_to": "many@example.edu", "environment": "prod", "mails_per_hour": 1})
    live.enqueue(*(edit(f"1.{n}", "Never added") for n in range(1000)))
    assert stack.run("backfill", "run")["counts"]["failed"] == 1000
    live.enqueue(edit("2.1", "Past this hour's mails"))
    stack.run("backfill", "run")
    assert stack.execute_by_hand("backfill", {"action": "digest", "trigger": "schedule"})["status"] == "SUCCEEDED"
    instant, digest = mails(stack, "many@example.edu")
    assert instant["Subject"] == "CIS Backfill Error (prod environment)"
    assert digest["Subject"] == "CIS Backfill Errors (prod environment)"
    assert "1.7 (record 8, failed): 1.7 is not a subject in CIS." in digest["BodyText"]
    schedule = stack.aws("scheduler").get_schedule(Name="backfill-digest", GroupName="campussync")
    assert schedule["ScheduleExpression"] == "cron(0 10 ? * MON-FRI *)"


def test_instant_mail_can_be_switched_off_and_an_idle_schedule_leaves_no_run(stack, live):
    stack.configure(backfill={"mail_to": "quiet@example.edu", "mail_instantly": False})
    live.enqueue(edit("1.1", "Never added"))
    reports = [json.loads(stack.execute_by_hand("backfill", {"trigger": "schedule"})["output"]) for _ in range(2)]
    kept = {run["runId"] for run in stack.call("runs.list", flow="backfill")}
    assert [(report["status"], report["runId"] in kept) for report in reports] == [
        ("partial", True),
        ("succeeded", False),
    ]
    assert mails(stack, "quiet@example.edu") == []


def test_another_database_must_be_installed_and_adopted(stack, live, new_database):
    stack.run("backfill", "run")
    url = new_database()
    stack.configure(backfill={"database": url})
    assert "backfill install" in stack.run("backfill", "run")["errorMessage"]
    assert stack.cli("backfill", "install").returncode == 0
    assert stack.run("backfill", "run")["status"] == "held"
    try:
        stack.call("backfill.adopt", reason="moved")
        assert all(finding["ok"] for finding in stack.call("backfill.doctor"))
        stack.call("backfill.enqueue", text=lines([add("1.1")]))
        assert stack.run("backfill", "run")["counts"]["applied"] == 1
        with Cis(url) as other:
            other.sql("DROP PROCEDURE sp_backfill_scrci_urls")
        assert "sp_backfill_scrci_urls" in stack.call("backfill.doctor")[-1]["detail"]
    finally:
        stack.configure()
        stack.call("backfill.adopt", reason="moved back")
