"""What the operator sees: the command line, the Step Functions console, and the logs."""

import csv
import json

SEND = ("transcripts", "send", "--college", "001", "--after", "2017-12-31", "--before", "2018-06-15")


def test_send_prints_the_report_alone_and_exits_by_its_status(transcripts):
    transcripts.offer(2)
    result = transcripts.stack.cli(*SEND, "--json")
    assert result.returncode == 0
    assert json.loads(result.stdout).keys() == {"runId", "flow", "status", "counts", "errorMessage"}
    transcripts.offer(records=[transcripts.record("x", homeSchoolMISCode="999")])
    assert transcripts.stack.cli(*SEND).returncode == 1
    refused = transcripts.stack.cli(*SEND[:-1], "15 June")
    assert (refused.returncode, refused.stderr.startswith("campussync: beforeDate: must be a date")) == (2, True)


def test_show_accounts_for_each_of_a_students_transfers(transcripts):
    student = f"S{transcripts.prefix}".upper()
    fields = [{}, {"status": "SENT"}, {"homeSchoolMISCode": "999"}, {"homeSchoolMISCode": None}]
    transcripts.offer(records=[transcripts.record(n, cccid=student, **more) for n, more in enumerate(fields)])
    transcripts.send()
    shown = json.loads(
        transcripts.stack.cli("transcripts", "show", "--student", f" {student.lower()}", "--json").stdout
    )
    assert [row["state"] for row in shown] == ["delivered", "skipped", "failed", "failed"]
    assert "invalidSchoolCode" in transcripts.stack.cli("transcripts", "show", transcripts.id(2)).stdout
    [hit] = transcripts.stack.call("transcripts.search", text=transcripts.id(2))
    assert hit["command"] == "campussync transcripts send --college 001 --after 2018-03-01 --before 2018-03-01"


def test_disclosures_are_csv_that_a_spreadsheet_will_not_run(transcripts):
    student = f'=HYPERLINK("{transcripts.prefix}")'
    transcripts.offer(records=[transcripts.record(n, cccid=student) for n in range(3)])
    run = transcripts.send()["runId"]
    transcripts.send()
    exported = transcripts.stack.cli("transcripts", "disclosures", "--student", student).stdout
    rows = list(csv.DictReader(exported.splitlines()))
    assert [(row["cccid"], row["homeSchoolMISCode"], row["runId"]) for row in rows] == [(f"'{student}", "111", run)] * 3
    assert rows[0]["requestedBy"] == transcripts.stack.client.actor
    as_json = transcripts.stack.cli("transcripts", "disclosures", "--student", student, "--json").stdout
    assert [row["cccid"] for row in json.loads(as_json)] == [student] * 3

    first = transcripts.stack.call("transcripts.disclosures", student=student, limit=2)
    rest = transcripts.stack.call("transcripts.disclosures", student=student, limit=2, **first["next"])
    assert [row["transferId"] for row in first["rows"] + rest["rows"]] == [row["transferId"] for row in rows]


def test_the_machine_takes_typed_input_and_names_a_bad_field(transcripts):
    transcripts.offer(2)
    typed = transcripts.window | {"afterDate": 20171231}
    good = transcripts.stack.execute_by_hand("transcripts", {"Comment": "by hand", **typed})
    assert json.loads(good["output"])["counts"]["delivered"] == 2
    bad = transcripts.stack.execute_by_hand("transcripts", transcripts.window | {"teachingSchoolMISCode": 1})
    assert bad["status"] == "FAILED"
    assert bad["cause"].startswith("teachingSchoolMISCode: must be a code")


def test_no_student_or_secret_reaches_logs_or_history(transcripts):
    transcripts.offer(records=[transcripts.record(n, cccid=f"MARKER{n}", name="Marker Person") for n in range(4)])
    refusal = {"code": "studentNotFound", "message": "No MARKER0 here."}
    transcripts.faults(
        {"call": "deliver", "times": 1, "status": 400, "body": refusal},
        {"call": "deliver", "times": 1, "status": 500, "body": refusal},
    )
    report = transcripts.send()
    seen = transcripts.stack.everything_observable()
    assert seen.count(report["runId"]) > 10
    assert "step ended" in seen
    for private in ("MARKER", "Marker Person", transcripts.prefix, transcripts.stack.home.password):
        assert seen.count(private) == 0, private
