import re

import pytest
from playwright.sync_api import expect

from campussync.flows.roster.cli import roster_files
from campussync.flows.roster.sample.college import College
from tests.console.browsing import back, decide, follow, last_decision, search, send
from tests.roster.files import document, person
from tests.roster.services import target


def test_a_held_roster_is_rejected_or_approved_beside_its_diff(page, console, stack, tmp_path):
    def active():
        return stack.sql("lms", "SELECT count(*) FROM lms.persons WHERE status = 'active'")[0][0]

    whole, cut = (College(400, 20, 10, lost=lost).write(tmp_path / f"{lost}.xml") for lost in (0, 0.5))
    page.goto(f"{console.root}/start/roster")
    page.locator("[name=file]").set_input_files(whole)
    send(page, "Start the run", "first load")
    expect(page.locator("h1")).to_have_text("Roster import succeeded")

    for choice in ("Reject", "Approve"):
        assert active() == 400
        assert stack.run("roster", "import", **roster_files.upload(stack.client, cut, None))["status"] == "held"
        follow(page, "Held rosters")
        follow(page, "Review the changes")
        expect(page.locator(".diff tbody tr").first).to_contain_text(re.compile(r"suspend\s+person ••••"))
        follow(page, "More changes")
        expect(page.locator(".diff")).to_contain_text("person ••••")
        assert not re.search(r"P0000|example\.edu|Brandt", page.content())
        follow(page, "Show student data")
        expect(page.locator(".diff")).to_contain_text("@example.edu")
        stale = console.form(page.url.removeprefix(console.root))
        decide(page, choice, f"why {choice}")
        assert stale(choice="reject" if choice == "Approve" else "approve", reason="a stale tab").status_code == 409
        assert last_decision(stack) == (f"roster.{choice.lower()}", f"why {choice}")
    expect(page.locator("h1")).to_have_text("Roster approve succeeded")
    assert active() == 200

    follow(page, "Review the changes")
    expect(page.locator("main")).to_contain_text("This plan was approved")
    follow(page, "Suspend persons: 200")
    page.get_by_label("Find in this plan").fill("U399@example")
    page.get_by_role("button", name="Find").click()
    expect(page.locator(".diff tbody tr")).to_have_count(1)
    assert "u399" not in page.url.lower()
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download CSV").click()
    lines = saved.value.path().read_text("utf-8-sig").splitlines()
    assert lines[1] == "suspend,persons,person ••••99,False,username,••••,"

    expect(search(page, "u399@example.edu")).to_contain_text("removed")
    for name in ("Dara Dahl", "dahl, dara", "DAHL"):
        assert "person ••••03" in console.post("/search", text=name).text
    stale_reset = console.form("/roster-feeds")
    page.goto(f"{console.root}/roster-feeds")
    page.locator("td a.id").click()
    follow(page, "Undo this import")
    send(page, "Start the run", "wrong after all")
    expect(page.locator("h1")).to_have_text("Roster undo succeeded")
    assert active() == 400
    back(page)
    send(page, "Start the run", "once more")
    expect(page.get_by_role("alert")).to_contain_text("Only the latest import")
    assert stale_reset(choice="default", reason="a stale tab").status_code == 409


SAID = "No room for Kari Quillfeather"
SOAP_FAULT = f"""<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body><s:Fault>
    <faultcode>s:Client</faultcode><faultstring>{SAID}</faultstring></s:Fault></s:Body></s:Envelope>"""
WARNED = {"id": 1, "workflow_state": "imported_with_messages", "processing_warnings": [["users.csv", SAID]]}
INVALID = {"exception": "invalid_parameter_exception", "errorcode": "invalidparameter", "message": SAID}
REFUSALS = {
    "canvas": [
        {"call": f"canvas.{call}", "status": 200, "body": WARNED, "commit": True} for call in ("import", "poll")
    ],
    "itslearning": [{"call": "itslearning.updatePersons", "status": 500, "text": SOAP_FAULT}],
    "moodle": [{"call": "core_user_create_users", "status": 200, "body": INVALID}],
}


@pytest.mark.parametrize("kind", REFUSALS)
def test_a_new_lms_is_adopted_and_what_it_says_of_a_student_is_hidden(page, console, stack, tmp_path, kind):
    stack.configure(roster={"target": target(kind, stack.home.samples_url, stack.home.password)})
    stack.samples("PUT", "/roster/_faults", {"faults": REFUSALS[kind]})
    adopt = console.form("/flows/roster/adopt")
    assert "Adopted." in adopt(reason="a new LMS").text
    (file := tmp_path / "roster.xml").write_text(document(person(f"SECRET-{kind}", "Quillfeather")))
    report = stack.run("roster", "import", partial=True, **roster_files.upload(stack.client, file, None))
    assert report["counts"]["persons"]["rejected"]

    run = report["runId"]
    for path in ("/", "/runs", "/audit", f"/runs/{run}", f"/rosters/{run}", f"/rosters/{run}/changes.csv"):
        assert not re.search("Quillfeather|SECRET-", console.get(path).raise_for_status().text, re.IGNORECASE), path
    expect(search(page, f"secret-{kind}")).to_contain_text("refused")
    assert "Quillfeather" not in page.content()
    follow(page, "Show student data")
    expect(page.locator("main")).to_contain_text(SAID)
