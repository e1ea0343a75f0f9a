"""Tokens, throttling and colleges that are down."""

from tests.support.stack import eventually


def test_a_token_that_is_revoked_in_mid_run_is_renewed(transcripts):
    transcripts.configure(max_in_flight=4)
    transcripts.offer(100)
    transcripts.faults(latency=0.01)
    run = transcripts.start()
    eventually(lambda: transcripts.calls("deliver") >= 40)
    transcripts.stack.samples("POST", "/issuer/_revoke", {})
    assert transcripts.wait(run)["status"] == "succeeded"
    transcripts.assert_each_arrived_once(100)


def test_repeated_401_stops_the_run_without_failing_students(transcripts):
    transcripts.offer(100)
    transcripts.faults({"call": "deliver", "after": 40, "status": 401})
    report = transcripts.send()
    assert report["status"] == "failed"
    assert report["counts"].items() >= {"delivered": 40, "failed": 0, "unknown": 0, "notAttempted": 60}.items()
    transcripts.faults()
    assert transcripts.send()["counts"]["delivered"] == 60
    assert set(transcripts.statuses().values()) == {"SENT"}


def test_a_wrong_client_secret_stops_the_run(transcripts):
    transcripts.configure(client_secret="not-the-secret")
    transcripts.offer(10)
    report = transcripts.send()
    assert (report["status"], report["counts"]["failed"]) == ("failed", 0)
    assert "client_secret" in report["errorMessage"]
    findings = transcripts.stack.call("transcripts.doctor")
    assert [finding["ok"] for finding in findings] == [True, False, True]


def test_throttling_and_passing_errors_are_sat_out(transcripts):
    transcripts.offer(40)
    transcripts.faults(
        {"call": "deliver", "after": 20, "times": 2, "status": 429, "headers": {"Retry-After": "1"}},
        {"call": "deliver", "times": 1, "status": 503, "headers": {"Retry-After": "-5"}},
        {"call": "deliver", "times": 1, "status": 400, "body": {"code": "sisQueryError", "message": "Try later."}},
    )
    assert transcripts.send()["status"] == "succeeded"
    transcripts.assert_each_arrived_once(40)


def test_a_long_wait_is_parked_in_the_state_machine_while_other_colleges_flow(transcripts):
    stack = transcripts.stack
    transcripts.offer(records=[transcripts.record(n, homeSchoolMISCode=("111", "231")[n % 2]) for n in range(200)])
    throttle = {"status": 503, "headers": {"Retry-After": "999999999999"}}
    transcripts.faults({"call": "deliver", "match": {"homeSchoolMISCode": "231"}, **throttle})
    run = transcripts.start()
    eventually(lambda: "waiting" in stack.call("runs.watch", runId=run)["progress"])
    transcripts.assert_each_arrived_once(100)
    assert transcripts.calls("deliver") <= 100 + 16

    assert stack.cli("runs", "abort", run, "--reason", "not today").returncode == 0
    report = transcripts.wait(run)
    assert (report["status"], report["counts"]["notAttempted"]) == ("failed", 100)


def test_a_college_that_is_down_fails_alone_and_is_not_called_for_each_student(transcripts):
    transcripts.configure(max_attempts=2, max_in_flight=8)
    transcripts.offer(records=[transcripts.record(n, homeSchoolMISCode=("111", "231")[n % 2]) for n in range(400)])
    transcripts.faults({"call": "deliver", "match": {"homeSchoolMISCode": "231"}, "status": 503})
    counts = transcripts.send()["counts"]
    assert (counts["delivered"], counts["failed"]) == (200, 200)
    assert transcripts.calls("deliver") < 250


def test_a_college_that_hangs_does_not_hold_up_later_pages(transcripts):
    padding = "x" * 400_000  # Makes a page of 40 records.
    homes = ["231"] + ["111"] * 99
    transcripts.configure(page_size=20)
    transcripts.offer(records=[transcripts.record(n, homeSchoolMISCode=h, note=padding) for n, h in enumerate(homes)])
    transcripts.faults({"call": "deliver", "match": {"homeSchoolMISCode": "231"}, "hold": True, "status": 504})
    run = transcripts.start()
    eventually(lambda: len(transcripts.copies()) == 99)
    [hanging] = transcripts.stack.call("transcripts.show", transfer=transcripts.id(0))
    assert hanging["state"] == "sending"
    transcripts.faults()
    assert transcripts.wait(run)["counts"]["delivered"] == 99
