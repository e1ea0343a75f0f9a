import pytest
from playwright.sync_api import expect

from tests.console.browsing import follow, last_decision, search, send


@pytest.fixture(scope="module", autouse=True)
def loaded(stack):
    assert stack.run("ods", "reload")["status"] == "succeeded"


def test_the_catalog_leads_from_a_word_to_a_columns_source(page):
    follow(page, "ODS catalog")
    page.get_by_label("Filter the catalog").fill("PERSON_DETAIL last_name")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    follow(page, "last_name")
    expect(page.locator("dl")).to_contain_text("Incremental.")
    expect(page.get_by_role("group", name="The sources of").locator("path")).to_have_count(2)
    follow(page, "saturn.spriden.spriden_last_name")
    expect(page.locator("tr:target")).to_contain_text("spriden_last_name")


def test_a_freeze_is_made_listed_and_never_replaced(page, console):
    page.goto(f"{console.root}/start/ods/freeze?name=Census&tables=saturn.stvterm")
    again = console.form("/start/ods/freeze")
    send(page, "Start the run", "census day")
    expect(page.locator("h1")).to_have_text("ODS freeze succeeded")
    assert "census day" in console.get("/catalog/freezes").text
    assert "freeze_census.stvterm" in console.get("/catalog?freeze=freeze_census").text
    assert "Name: the ODS already has a schema" in again(name="census", reason="twice").text


def test_a_loss_is_approved_only_as_its_page_showed_it(page, console, stack):
    def lose(students_left):
        stack.sql("banner", "DELETE FROM saturn.sfrstcr WHERE sfrstcr_pidm > %s", [students_left])
        assert stack.run("ods", "refresh")["status"] == "held"

    lose(100)
    follow(page, "ODS catalog")
    expect(page.locator("tbody tr").first).to_contain_text("saturn.sfrstcr held")
    expect(page.get_by_role("row", name="composite.student_course")).to_contain_text("behind")
    expect(search(page, "student course")).to_contain_text("behind")
    search(page, "SFRSTCR")
    follow(page, "Approve")
    expect(page.locator("main")).to_contain_text("from 1,500 rows to 500")
    lose(10)
    send(page, "Approve the loss", "old terms")
    expect(page.get_by_role("alert")).to_contain_text("has changed since it was shown")
    expect(page.locator("main")).to_contain_text("from 1,500 rows to 50,")
    send(page, "Approve the loss", "old terms")
    expect(page.locator("h1")).to_have_text("ODS approve succeeded")
    assert stack.sql("ods", "SELECT count(*) FROM saturn.sfrstcr") == [(50,)]
    assert last_decision(stack) == ("runs.start", "old terms")


def test_an_uninstall_needs_the_databases_name(console):
    reply = console.form("/start/ods/uninstall")(confirm="banner", reason="moving")
    assert (reply.status_code, "Database: this cannot be undone" in reply.text) == (400, True)
