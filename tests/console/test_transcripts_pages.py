import re

import pytest
from playwright.sync_api import expect

from tests.console.browsing import MARKUP, back, decide, follow, last_decision, search


def test_transcripts_are_sent_and_the_unknown_resolved(page, console, stack):
    usual = {"teachingSchoolMISCode": "001", "homeSchoolMISCode": "111", "transferDate": "2018-03-01"}
    records = [usual | {"id": f"{MARKUP}{n}", "cccid": f"PRIVATE{n}", "status": "PENDING"} for n in range(5)]
    refusal = {"status": 400, "body": {"code": "studentNotFound", "message": "No PRIVATE0 here."}}
    faults = [{"match": {"cccid": "PRIVATE0"}, **refusal}, {"times": 2, "drop": True}]
    stack.samples("PUT", "/transcripts/_transfers", {"count": 0, "records": records})
    stack.samples("PUT", "/transcripts/_faults", {"faults": [{"call": "deliver"} | fault for fault in faults]})

    page.goto(f"{console.root}/start/transcripts?afterDate=2018-01-01&beforeDate=2018-06-15")
    page.get_by_label("Teaching college").fill("1")
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_role("button", name="Start the run").click()
    expect(page.get_by_role("alert")).to_contain_text("three letters or digits")
    page.get_by_label("Teaching college").fill("001")
    page.get_by_role("button", name="Start the run").click()
    expect(page.locator("h1")).to_have_text("Transcripts send partial")
    expect(page.locator("#sum")).to_have_text("5 listed = 2 delivered + 0 skipped + 1 failed + 2 unknown")
    expect(page.locator("summary")).to_have_text([re.compile("^2 unknown"), re.compile("^1 .*studentNotFound")])
    run_page = page.url
    expect(page.locator(".stages")).to_contain_text("deliver")
    expect(page.locator(".heading")).to_contain_text(MARKUP)
    assert "PRIVATE" not in page.content()
    follow(page, "Show student data")
    assert "No PRIVATE0 here." in page.content()

    assert "PRIVATE" not in search(page, f"{MARKUP}0").inner_text()
    expect(search(page, "PRIVATE0")).to_contain_text("Student PRIVATE0")
    assert "PRIVATE" not in page.url

    follow(page, "Overview")
    follow(page, "Resolve them")
    assert "PRIVATE" not in page.content()
    decide(page, "They did not arrive", "the registrar checked")
    expect(page.get_by_role("alert")).to_contain_text("Tick the transfers")
    page.get_by_label("Home college 111").press("Space")
    expect(page.locator("#ticked")).to_have_text("2 of 2 ticked")
    page.locator("[name=ids]").last.press("Space")
    decide(page, "They did not arrive", "the registrar checked")
    assert len(stack.call("transcripts.unknown")) == 1
    assert last_decision(stack) == ("transcripts.resolve", "the registrar checked")
    follow(page, "Audit trail")
    expect(page.locator("main")).to_contain_text(MARKUP)

    stack.call("transcripts.resolve", all=True, delivered=False, reason="the registrar checked")
    page.goto(run_page)
    expect(page.locator("#decisions")).to_contain_text("0 undecided, 0 arrived, 2 did not arrive")
    expect(page.locator("#decisions a")).to_have_text(["Send again, to act on the decisions"])
    stack.sql("ledger", "UPDATE transcript_transfers SET awaits_run = false")


UNKNOWN = """
    INSERT INTO transcript_transfers
        (id, cccid, teaching_college, home_college, transfer_date, state, reported, attempt, run_id, requested_by,
         legal_basis)
    SELECT 'many-' || lpad(n::text, 3, '0'), 'S' || n, '001', CASE WHEN n <= 654 THEN '111' ELSE '231' END,
           '2018-03-01', 'unknown', false, 1, 'r', '', ''
    FROM generate_series(1, 750) AS n
"""


@pytest.fixture
def many_unknown(stack):
    stack.sql("ledger", "UPDATE transcript_transfers SET state = 'failed' WHERE state = 'unknown'")
    stack.sql("ledger", UNKNOWN)
    yield
    stack.sql("ledger", "DELETE FROM transcript_transfers WHERE id LIKE 'many-%'")


def test_many_unknown_are_counted_and_paged_and_back_brings_no_old_ticks(page, console, stack, many_unknown):
    page.goto(f"{console.root}/transcripts")
    expect(page.locator("main")).to_contain_text("200 here, of 654 transfers")
    follow(page, "Next")
    expect(page.locator("main")).to_contain_text("many-201")
    follow(page, "College 231: 96")
    expect(page.locator("[name=ids]")).to_have_count(96)

    page.get_by_label("many-655").check()
    page.get_by_label("many-656").check()
    decide(page, "They arrived", "the registrar checked")
    expect(page.locator("main")).to_contain_text("Resolved 2")
    back(page)
    page.get_by_label("many-660").check()
    decide(page, "They arrived", "the registrar checked")
    expect(page.locator("main")).to_contain_text("Resolved 1")
    arrived = "SELECT id FROM transcript_transfers WHERE id LIKE 'many-%' AND state = 'delivered' ORDER BY id"
    assert stack.sql("ledger", arrived) == [("many-655",), ("many-656",), ("many-660",)]

    follow(page, "Unknown transcripts")
    page.get_by_label("many-001").check()
    page.get_by_label("many-003").check()
    page.get_by_label("many-004").check()
    stack.call("transcripts.resolve", ids=["many-001"], delivered=True, reason="in another tab")
    stack.sql("ledger", "UPDATE transcript_transfers SET attempt = 2 WHERE id = 'many-003'")
    decide(page, "They did not arrive", "from a stale tab")
    expect(page.get_by_role("alert")).to_contain_text("has changed")
    expect(page.locator("main")).to_contain_text("no longer here: many-001")
    expect(page.locator("main")).to_contain_text("no longer ticked: many-003")
    assert [each.input_value() for each in page.locator("input:checked").all()] == ["many-004"]

    stale = console.form("/transcripts/all?college=111")
    stack.call("transcripts.resolve", ids=["many-002"], delivered=True, reason="in another tab")
    assert stale(choice="lost", reason="an outage").status_code == 409
    assert "Resolved 652" in console.form("/transcripts/all?college=111")(choice="lost", reason="an outage").text

    follow(page, "Correct a delivery")
    page.get_by_label("Transfer id or CCCID").fill("S655")
    page.get_by_role("button", name="Find it").click()
    expect(page.locator("h1")).to_contain_text("Where is")
    assert "S655" not in page.url
    follow(page, "many-655")
    page.get_by_label("Reason").fill("the college has nothing")
    page.get_by_role("button", name="Record that it did not arrive").click()
    expect(page.locator("main")).to_contain_text("Corrected.")
    assert stack.call("transcripts.show", transfer="many-655")[0]["state"] == "failed"
