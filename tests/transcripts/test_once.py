"""Each transcript is delivered once, as the sample home colleges see it."""

import pytest


def test_reruns_and_overlapping_windows_send_nothing_twice(transcripts):
    transcripts.offer(320)
    transcripts.faults({"call": "report", "status": 404})  # So that only the ledger knows what was sent.
    first = transcripts.send(beforeDate="2018-03-01")["counts"]["delivered"]
    assert transcripts.send(afterDate="2018-02-01")["counts"]["delivered"] == 320 - first
    assert transcripts.send()["counts"]["skipped"] == 320
    transcripts.assert_each_arrived_once(320)


def test_simultaneous_runs_share_the_work(transcripts):
    transcripts.offer(300)
    transcripts.faults(latency=0.01)
    reports = [transcripts.wait(run) for run in [transcripts.start(), transcripts.start()]]
    assert [report["status"] for report in reports] == ["succeeded"] * 2
    assert sum(report["counts"]["delivered"] for report in reports) == 300
    transcripts.assert_each_arrived_once(300)


def test_what_the_exchange_shows_as_sent_is_skipped_without_a_ledger_row(transcripts):
    transcripts.offer(records=[transcripts.record(1, status="sent"), transcripts.record(2)])
    assert transcripts.send()["counts"]["skipped"] == 1
    assert transcripts.copies() == {transcripts.id(2): 1}


def test_an_outcome_in_doubt_is_held_in_every_run_until_resolved(transcripts):
    transcripts.configure(delivery_timeout=2)
    transcripts.offer(20)
    troubles = [{"drop": True}, {"hang": 3}, {"status": 500}, {"status": 502}, {"status": 504}, {"status": 303}]
    transcripts.faults(
        *(
            {"call": "deliver", "match": {"id": transcripts.id(n)}, "commit": True, **t}
            for n, t in enumerate(troubles, 1)
        ),
        {"call": "deliver", "match": {"id": transcripts.id(7)}, "status": 500},
    )
    first = transcripts.send()
    transcripts.faults()
    second = transcripts.send()
    assert [(r["status"], r["counts"]["unknown"]) for r in (first, second)] == [("partial", 7)] * 2
    assert transcripts.calls("deliver") == 0

    stack = transcripts.stack
    resolve = ("transcripts", "resolve", "--reason", "asked the registrar")
    assert stack.cli(*resolve, transcripts.id(7), transcripts.id(8), "--not-delivered").returncode == 2
    assert stack.cli(*resolve, transcripts.id(7), "--not-delivered").returncode == 0
    assert "Resolved 6" in stack.cli(*resolve, "--run", second["runId"].upper(), "--delivered").stdout
    third = transcripts.send()
    assert (third["status"], third["counts"]["delivered"]) == ("succeeded", 1)
    transcripts.assert_each_arrived_once(20)
    assert set(transcripts.statuses().values()) == {"SENT"}
    assert (resolve[-1],) in stack.sql("ledger", "SELECT reason FROM audit_trail")


def test_a_receiver_that_deduplicates_gets_the_same_key_again(transcripts):
    transcripts.configure(etranscript_deduplicates=True)
    transcripts.behave(deduplicates=True)
    transcripts.offer(10)
    transcripts.faults({"call": "deliver", "times": 3, "commit": True, "drop": True})
    assert transcripts.send()["counts"]["delivered"] == 10
    assert transcripts.calls("deliver") == 13
    transcripts.assert_each_arrived_once(10)


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_failed_status_update_is_retried_without_delivering_again(transcripts, attempts):
    transcripts.configure(max_attempts=attempts)
    transcripts.offer(8)
    transcripts.faults({"call": "report", "times": 3, "status": 500})
    report = transcripts.send()
    if attempts == 1:
        assert (report["status"], report["counts"]["unreported"]) == ("partial", 3)
        report = transcripts.send()
    assert report["status"] == "succeeded"
    assert set(transcripts.statuses().values()) == {"SENT"}
    assert transcripts.calls("deliver") == 8


def test_a_bad_record_fails_alone_with_its_reason_and_a_rerun_retries_it(transcripts):
    bad = [transcripts.record("a", cccid=None), transcripts.record("b", id=None), transcripts.record("c")]
    transcripts.offer(5, bad)
    refusal = {"code": "studentNotFound", "message": "No such student."}
    transcripts.faults({"call": "deliver", "match": {"id": transcripts.id("c")}, "status": 400, "body": refusal})
    report = transcripts.send()
    assert (report["status"], report["counts"]["failed"], report["counts"]["delivered"]) == ("partial", 3, 5)
    assert transcripts.statuses()[transcripts.id("c")] == "FAILED"
    assert {problem["cause"] for problem in transcripts.stack.call("runs.show", runId=report["runId"])["problems"]} == {
        "failed: The record has no valid cccid.",
        "failed: The record has no valid id.",
        "failed: eTranscript refused it: studentNotFound.",
    }
    transcripts.faults()
    assert transcripts.send()["counts"]["delivered"] == 1


def test_an_id_that_stands_for_two_transfers_is_never_skipped_in_silence(transcripts):
    record = transcripts.record
    transcripts.behave(ignores_filters=True, max_size=4)
    twins = [record(1), record(1, cccid="B"), record(2), record(3), record(2, homeSchoolMISCode="231")]
    transcripts.offer(records=[*twins, record(3, cccid="C", teachingSchoolMISCode="002")])
    transcripts.faults({"call": "report", "status": 404})
    counts = transcripts.send()["counts"]
    assert (counts["failed"], counts["outOfScope"], transcripts.copies()) == (2, 1, {transcripts.id(3): 1})

    transcripts.faults()
    transcripts.offer(records=[record(3, cccid="C")])
    [problem] = transcripts.stack.call("runs.show", runId=transcripts.send()["runId"])["problems"]
    assert "another student" in problem["cause"]
    assert transcripts.traffic()["calls"] == {"list": 1}


def test_odd_ids_and_fields_arrive_and_are_reported_under_the_same_id(transcripts):
    names = ["a/b", "a%2Fb", "a b?c#d", "../x", "'\"<&>;", "\N{LATIN SMALL LETTER E WITH ACUTE}+{id}\\"]
    transcripts.offer(records=[transcripts.record(name, note="\0\r\n\N{GRINNING FACE}") for name in names])
    assert transcripts.send()["status"] == "succeeded"
    assert transcripts.statuses() == {transcripts.id(name): "SENT" for name in names}
    transcripts.assert_each_arrived_once(len(names))


def test_max_in_flight_holds_over_the_whole_run(transcripts):
    transcripts.configure(max_in_flight=6)
    transcripts.offer(90)
    transcripts.faults(latency=0.03)
    transcripts.send()
    assert transcripts.traffic()["peak"] == 6


def test_a_dry_run_changes_nothing_and_says_what_would_go(transcripts):
    transcripts.offer(4, [transcripts.record("old", status="SENT")])
    report = transcripts.send(dryRun=True)
    assert (report["dryRun"], report["counts"]["delivered"], report["counts"]["skipped"]) == (True, 4, 1)
    assert transcripts.traffic()["calls"] == {"list": 1}
    assert transcripts.send()["counts"]["delivered"] == 4


def test_another_exchange_holds_the_run_until_it_is_adopted(transcripts):
    transcripts.offer(1)
    transcripts.send()
    stack = transcripts.stack
    stack.sql("ledger", "UPDATE identities SET identity = 'test.example.edu/x' WHERE role = 'Course Exchange'")
    held = stack.cli("transcripts", "send", "--college", "001", "--after", "2018-01-01", "--before", "2018-02-01")
    assert held.returncode == 3
    assert "transcripts adopt" in held.stdout
    stack.call("transcripts.adopt", reason="it moved")
    assert transcripts.send()["status"] == "succeeded"
