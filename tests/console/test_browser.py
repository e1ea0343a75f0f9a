"""The pages that every flow shares, in headless Chromium."""

import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.console.browsing import MARKUP, back, enter, follow, last_decision, search, send
from tests.console.serving import serving, unreachable


def test_every_page_is_reached_by_keyboard(page):
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the page")).to_be_focused()
    links = page.locator("[data-key]").evaluate_all("links => links.map(a => [a.dataset.key, a.firstChild.data])")
    assert len(links) >= 10
    for key, title in reversed(links):
        with page.expect_navigation() as arrival:
            page.keyboard.type(f"g{key}")
        assert (arrival.value.status, title in page.title()) == (200, True)


def test_a_waiting_run_will_recover_and_can_be_aborted(page, console, stack):
    stack.samples("PUT", "/transcripts/_faults", {"faults": [{"call": "list", "status": 503}]})
    window = {"teachingSchoolMISCode": "002", "afterDate": "2018-01-01", "beforeDate": "2018-01-02"}
    run_id = stack.start("transcripts", "send", **window)
    page.goto(f"{console.root}/runs/{run_id}")
    page.get_by_label("Reason").fill("the Exchange is down")
    expect(page.locator("main")).to_contain_text("will go on by itself")
    assert f"Run {run_id} is waiting" in console.get("/").text.partition("Will recover")[2]
    page.get_by_role("button", name="Abort the run").click()
    expect(page.locator("h1")).to_have_text("Transcripts send failed")
    assert last_decision(stack) == ("runs.abort", "the Exchange is down")
    expect(search(page, run_id.upper()).locator("h1")).to_have_text("Transcripts send failed")
    follow(page, "Run again")
    expect(page.get_by_label("Teaching college")).to_have_value("002")


def test_the_overview_keeps_itself_fresh_and_says_when_it_cannot(page, stack):
    page.clock.install()
    with serving(stack, "--no-browser") as console:
        enter(page, console)
        link = page.get_by_role("link", name="Sections", exact=True)
        link.focus()
        assert console.post("/flows/sections", choice="pause", reason="an upgrade").status_code == 200
        page.clock.fast_forward(10_000)
        expect(page.locator(".flows")).to_contain_text("paused")
        expect(link).to_be_focused()
        assert "It may run again" in console.post("/flows/sections", choice="resume", reason="done").text
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_contain_text("The console has stopped")


def test_the_history_is_paged_without_gaps(page, console, stack):
    old_runs = """
        INSERT INTO runs (id, flow, action, parameters, config_version, execution_arn, requested_by, status, started_at)
        SELECT 'old' || n, 'sections', 'sync', '{}', 1, n, 'schedule', 'held', now() - n * interval '1 ms'
        FROM generate_series(1, 60) AS n
    """
    stack.sql("ledger", old_runs)
    page.goto(f"{console.root}/runs?flow=sections&status=held")
    newest = re.findall(r"/runs/old(\d+)", page.content())
    follow(page, "Older")
    assert newest + re.findall(r"/runs/old(\d+)", page.content()) == [str(n) for n in range(1, 61)]


def test_a_problem_is_dismissed_with_a_reason_unless_it_has_changed(page, console, stack):
    note = """
        INSERT INTO problems (flow, kind, subject, what) VALUES ('ods', 'trial', 'a', %s)
        ON CONFLICT (flow, kind, md5(subject)) DO UPDATE SET what = excluded.what
    """
    stack.sql("ledger", note, [f"1 row of {MARKUP} differs."])
    page.goto(f"{console.root}/flows/ods")
    page.get_by_role("listitem").filter(has_text="1 row of").get_by_role("link", name="Dismiss").click()
    page.get_by_label("Reason").fill("only one")
    stack.sql("ledger", note, ["900 rows differ."])
    page.get_by_role("button", name="Dismiss it").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since it was shown")
    expect(page.locator("form.card")).to_contain_text("900 rows differ.")
    page.get_by_role("button", name="Dismiss it").click()
    expect(page.get_by_role("status")).to_contain_text("Dismissed")
    assert "900 rows" not in page.content()
    assert last_decision(stack) == ("flows.dismiss", "only one")


def test_a_flows_page_shows_the_true_pause_whatever_back_or_the_command_line_did(page, console, stack):
    page.clock.install()
    page.goto(f"{console.root}/flows/backfill")
    for button in ("Pause", "Resume"):
        send(page, button, "an upgrade")
    back(page)
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    assert "until you resume it" not in page.content()

    stack.call("flows.pause", flow="backfill", reason="year end")
    assert "has changed since" in console.post("/flows/backfill", choice="pause", reason="a stale tab").text
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.locator("#live")).to_contain_text(f"by {stack.client.actor}: “year end”")
    stack.call("flows.resume", flow="backfill")


def test_a_wrong_field_is_named_by_its_label_marked_and_focused(page, console):
    page.goto(f"{console.root}/start/TRANSCRIPTS?teachingSchoolMISCode=1&afterDate=2018-01-01&beforeDate=2018-01-02")
    page.get_by_role("button", name="Dry run").click()
    expect(page.get_by_role("alert")).to_contain_text("Teaching college: ")
    expect(page.locator("[aria-invalid]")).to_be_focused()
    expect(page.locator("[aria-invalid]")).to_have_value("1")


def test_runs_are_told_apart_in_the_history_and_the_audit_trail(page, console, stack):
    stack.samples("PUT", "/transcripts/_faults", {})
    window = {"teachingSchoolMISCode": "ZZ9", "afterDate": "2018-01-01", "beforeDate": "2018-01-02", "dryRun": True}
    stack.wait(stack.call("runs.start", flow="transcripts", action="send", arguments=window, reason="a trial")["runId"])
    follow(page, "Audit trail")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("dry run.*ZZ9", re.DOTALL))
    page.goto(f"{console.root}/runs?flow=transcripts&action=send&day={datetime.now(UTC).astimezone().date()}")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("Teaching college ZZ9.*a trial", re.DOTALL))
    page.get_by_label("Started on").fill("2020-01-01")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("main")).to_contain_text("None matches")


def test_a_narrow_window_hides_no_column_and_selected_text_pauses_aloud(page):
    page.clock.install()
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    assert page.locator("html, .card").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    page.locator("h1").select_text()
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_contain_text("while you have text selected")


def test_a_form_that_is_sent_while_the_ledger_is_down_is_kept(page, console, stack):
    page.goto(f"{console.root}/flows/roster")
    page.get_by_label("Reason").fill("typed with care")
    with unreachable(stack, "ledger"):
        page.get_by_role("button", name="Pause").click()
        expect(page.get_by_role("alert")).to_contain_text("Cannot connect to the ledger")
    page.get_by_role("button", name="Send the form again").click()
    expect(page.get_by_role("status")).to_contain_text("Paused")
    assert last_decision(stack) == ("flows.pause", "typed with care")
    stack.call("flows.resume", flow="roster")
