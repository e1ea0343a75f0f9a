"""Odd answers and statuses, and what stands until it is put right."""

import csv

import pytest

from campussync.core.errors import BadInput


def answer(transcripts, number, status, body, **more):
    return {"call": "deliver", "match": {"id": transcripts.id(number)}, "status": status, "body": body, **more}


def test_only_a_known_good_answer_is_a_delivery_and_a_conflict_is_not_posted_again(transcripts):
    odd = [(200, {"status": "DENIED"}), (200, {"status": "PENDING"}), (200, {"message": "Student not found"})]
    odd += [(202, {}), (409, {"message": "already delivered"}), (409, {"code": "alreadyDelivered"})]
    transcripts.offer(6)
    transcripts.faults(*(answer(transcripts, n, *each) for n, each in enumerate(odd, 1)))
    transcripts.send()
    assert [transcripts.show(n)["state"] for n in range(1, 7)] == ["failed", *["unknown"] * 4, "delivered"]
    transcripts.faults()
    transcripts.send()
    assert (transcripts.calls("deliver"), transcripts.copies()) == (1, {transcripts.id(1): 1})


def test_the_exchange_is_told_of_a_delivery_while_it_still_shows_an_earlier_refusal(transcripts):
    def shown():
        return transcripts.stack.samples("GET", "/transcripts/_state")["statuses"][transcripts.id(1)]

    transcripts.offer(1)
    transcripts.faults(answer(transcripts, 1, 200, {"status": "DENIED"}))
    transcripts.send()
    transcripts.faults({"call": "report", "status": 404})
    transcripts.send()
    assert shown() == "DENIED"
    transcripts.faults()
    assert (transcripts.send()["status"], shown(), transcripts.copies()) == (
        "succeeded",
        "SENT",
        {transcripts.id(1): 1},
    )


def test_a_wrong_delivered_is_corrected_sent_again_and_disclosed_as_both(transcripts):
    stack = transcripts.stack
    transcripts.offer(records=[transcripts.record(1)])
    transcripts.faults(answer(transcripts, 1, 200, {"status": "SENT"}))
    transcripts.send()
    said = stack.cli("transcripts", "resolve", transcripts.id(1), "--not-delivered", "--reason", "they have none")
    assert said.stdout.startswith("Corrected 1.")
    [problem] = transcripts.status()["needs"]
    assert problem["command"] == "campussync transcripts send --college 001 --after 2018-03-01 --before 2018-03-01"

    transcripts.faults()
    transcripts.send()
    transcripts.send()
    transcripts.assert_each_arrived_once(1)
    assert transcripts.status()["health"] == "ok"
    exported = stack.cli("transcripts", "disclosures", "--student", f"S{transcripts.id(1)}").stdout
    first, second = csv.DictReader(exported.splitlines())
    assert (first["outcome"], second["outcome"]) == ("corrected", "delivered")
    assert first["correction"].endswith("they have none")


def test_a_login_page_is_no_status_update_and_one_that_was_ignored_is_repeated(transcripts):
    transcripts.configure(max_attempts=1)
    transcripts.offer(3)
    transcripts.faults({"call": "report", "text": "<html>Log in</html>"})
    assert transcripts.send()["counts"]["unreported"] == 3
    transcripts.faults()
    transcripts.behave(ignores_reports=True)
    transcripts.send()
    transcripts.behave()
    assert transcripts.send()["counts"]["exchangeBehind"] == 3
    assert set(transcripts.statuses().values()) == {"SENT"}
    assert transcripts.status()["lastCheck"]["repaired"] == 3
    transcripts.assert_each_arrived_once(3)


def test_a_few_odd_answers_are_described_truly_and_are_no_outage(transcripts):
    transcripts.configure(max_attempts=2)
    transcripts.offer(5)
    refused_update = answer(transcripts, 2, 200, {"status": "PENDING"}, call="report")
    transcripts.faults(answer(transcripts, 1, 200, {"status": "SENT", "error": "no such student"}), refused_update)
    assert transcripts.send()["counts"]["unreported"] == 1
    assert transcripts.show(1)["cause"].endswith("the status SENT, but also with an error.")
    assert {each["kind"] for each in transcripts.status()["needs"]} == {"run", "unknown"}


def test_only_a_sendable_status_is_sent(transcripts):
    statuses = ["CANCELLED", "withdrawn by Ada", None, "ready", "pending"]
    transcripts.offer(records=[transcripts.record(n, status=status) for n, status in enumerate(statuses)])
    report = transcripts.send()
    assert (report["status"], report["counts"]["withheld"]) == ("partial", 4)
    assert "CANCELLED. Add it to sendable_statuses" in transcripts.show(0)["cause"]
    causes = transcripts.stack.call("runs.show", runId=report["runId"])["problems"]
    assert "ADA" not in str([each["cause"] for each in causes])
    assert "Its status is WITHDRAWN BY ADA" in [each["examples"][0]["detail"] for each in causes]
    assert list(transcripts.statuses().values()) == [*statuses[:4], "SENT"]
    transcripts.configure(sendable_statuses=["ready", ""], ignored_statuses=["Cancelled", "WITHDRAWN BY ADA"])
    assert transcripts.send()["status"] == "succeeded"
    assert transcripts.copies() == {transcripts.id(n): 1 for n in (2, 3, 4)}


def test_an_outage_is_named_and_stands_until_its_own_window_is_sent(transcripts):
    transcripts.configure(max_attempts=1)
    transcripts.offer(20)
    transcripts.faults({"call": "deliver", "status": 503})
    transcripts.send()
    transcripts.send(teachingSchoolMISCode="002")
    transcripts.send(afterDate="2018-06-01")
    needs = {each["kind"]: each["what"] for each in transcripts.status()["needs"]}
    assert ("20 failed" in needs["run"], "eTranscript answered HTTP 503" in needs["service"]) == (True, True)
    [finding] = [each for each in transcripts.stack.call("transcripts.doctor") if not each["ok"]]
    assert "eTranscript answered HTTP 503" in finding["detail"]
    transcripts.faults()
    transcripts.send(beforeDate="2018-12-31")
    assert transcripts.status()["health"] == "ok"


def test_resolving_every_unknown_clears_the_problem_at_once(transcripts):
    transcripts.offer(2)
    transcripts.faults({"call": "deliver", "commit": True, "drop": True})
    transcripts.send()
    assert [each["kind"] for each in transcripts.status()["needs"]] == ["unknown"]
    transcripts.stack.call("transcripts.resolve", all=True, delivered=True, reason="asked")
    assert transcripts.status()["health"] == "ok"


@pytest.mark.parametrize("which", [{"runId": "r000000000000"}, {"ids": ["no such id"]}, {"homeCollege": "1"}])
def test_a_decision_about_nothing_is_bad_input(transcripts, which):
    with pytest.raises(BadInput):
        transcripts.stack.call("transcripts.resolve", delivered=False, reason="asked", **which)
    assert transcripts.status()["health"] == "ok"
