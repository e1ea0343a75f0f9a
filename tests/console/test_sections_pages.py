from playwright.sync_api import expect

from campussync.core.guards import adoption_lock
from campussync.flows.sections.sample import TERM
from tests.console.browsing import follow, search
from tests.console.serving import unreachable

REFUSE_THE_LIBRARY = """
    CREATE FUNCTION scheduling.refuse() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN RAISE check_violation USING MESSAGE = 'Ada Quill has the room', CONSTRAINT = 'closed'; END $$;
    CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON scheduling.meetings
    FOR EACH ROW WHEN (NEW.room = 'LIB250') EXECUTE FUNCTION scheduling.refuse()
"""


def test_a_parked_section_will_recover_and_does_not_need_you(page, console, stack):
    assert stack.run("sections", "sync")["status"] == "succeeded"
    stack.sql("scheduling", REFUSE_THE_LIBRARY)
    stack.sql("peoplesoft", "CALL move_class(%s, 10020, 'LIB250')", [TERM])
    run = stack.run("sections", "sync")
    assert run["status"] == "partial"
    page.reload()
    expect(page.get_by_role("region", name="Will recover")).to_contain_text("The target rejected")
    assert "The target rejected" not in str(page.get_by_role("region", name="Needs you").all_inner_texts())
    follow(page, "Parked sections")
    expect(page.locator("main")).to_contain_text("refused it (closed)")
    for masked in (
        console.get("/sections"),
        console.get(f"/runs/{run['runId']}"),
        console.post("/search", text="10020"),
    ):
        assert ("refused it (closed)" in masked.text, "Ada Quill" in masked.text) == (True, False)
        assert "Ada Quill" in console.http.get(masked.url.copy_add_param("reveal", 1)).text


def test_what_verify_found_is_listed_field_by_field(page, stack):
    stack.run("sections", "sync")
    stack.sql("scheduling", "UPDATE scheduling.sections SET title = '<b>Edited</b>' WHERE id = '2268-001000-1-1-002'")
    stack.sql("scheduling", "UPDATE scheduling.instructors SET person_id = 'S77' WHERE section_id LIKE '2268-001000-%'")
    assert stack.run("sections", "verify")["status"] == "partial"
    follow(page, "Parked sections")
    follow(page, "What verify found")
    expect(page.get_by_role("row").filter(has_text="<b>Edited</b>")).to_contain_text("Still differs")
    expect(page.locator("main")).not_to_contain_text("S77")
    follow(page, "Show student data")
    expect(page.locator("main")).to_contain_text("S77")
    expect(search(page, "biol 101 2")).to_contain_text("different")


def test_an_allowance_is_for_the_sections_that_its_page_showed(page, console, stack):
    def cancel(first):
        change = "UPDATE ps_class_tbl SET class_stat = CASE WHEN class_nbr - %s BETWEEN 0 AND 39 THEN 'X' ELSE 'A' END"
        stack.sql("peoplesoft", f"{change} WHERE strm = %s AND class_nbr > 10100", [first, TERM])

    def allow(tab):
        reply = tab(allowDeletions="40", reason="closed")
        if reply.status_code == 200:
            stack.wait(reply.url.path.rpartition("/")[2])
        query = "SELECT min(class_number) FROM scheduling.sections WHERE status = 'cancelled' AND class_number > 10100"
        return reply.status_code, *stack.sql("scheduling", f"{query} AND term = %s", [TERM])[0]

    stack.run("sections", "sync")
    cancel(10101)
    assert stack.run("sections", "sync")["status"] == "held"
    stale = console.form("/start/sections/sync")
    page.goto(f"{console.root}/start/sections/sync")
    follow(page, "Review the sections")
    expect(page.get_by_role("row").filter(has_text="10101")).to_have_count(1)
    cancel(10141)
    assert allow(stale) == (200, None)  # Only the run can know yet, and it is held.
    assert allow(stale) == (409, None)
    follow(page, "Allow this…")
    expect(page.get_by_text("What is held has changed")).to_be_visible()
    expect(page.get_by_label("Allow deletions")).to_be_empty()
    expect(page.get_by_role("link", name="Fill in the form to allow this")).to_have_count(1)
    follow(page, "Review the sections")
    expect(page.get_by_role("row").filter(has_text="be cancelled")).to_have_count(40)
    expect(page.get_by_role("row").filter(has_text="10141")).to_have_count(1)
    follow(page, "Allow this…")
    expect(page.get_by_label("Allow deletions")).to_have_value("40")
    assert allow(console.form(page.url.removeprefix(console.root))) == (200, 10141)


def test_a_second_tab_cannot_adopt_again_and_a_search_says_what_it_could_not_ask(console, stack):
    stack.sql("scheduling", "UPDATE campussync.counters SET value = 0")  # As a restore leaves it.
    assert "it was restored" in console.get("/flows/sections/adopt").text
    adopt = console.form("/flows/sections/adopt")
    with stack.database("ledger") as ledger, adoption_lock.held(ledger):
        assert "under way" in adopt(reason="restored").text
    assert [adopt(reason="restored").status_code for _ in range(2)] == [200, 409]
    repair, adoption = stack.call("flows.audit", limit=2)
    assert (adoption["operation"], repair["subject"]["arguments"]) == ("sections.adopt", {"repair": True})
    stack.wait(repair["subject"]["runId"])
    with unreachable(stack, "scheduling"):
        assert "Sections could not be searched" in console.post("/search", text="BIOL 101 003").text
