from playwright.sync_api import expect

from campussync.core.guards import adoption_lock
from campussync.flows.sections.sample import TERM
from tests.console.browsing import follow, search
from tests.console.serving import unreachable


def test_a_parked_section_will_recover_and_does_not_need_you(page, stack):
    assert stack.run("sections", "sync")["status"] == "succeeded"
    stack.sql("scheduling", "ALTER TABLE scheduling.meetings ADD CONSTRAINT closed CHECK (room <> 'LIB250') NOT VALID")
    stack.sql("peoplesoft", "CALL move_class(%s, 10020, 'LIB250')", [TERM])
    assert stack.run("sections", "sync")["status"] == "partial"
    page.reload()
    expect(page.get_by_role("region", name="Will recover")).to_contain_text("The target rejected")
    assert "The target rejected" not in str(page.get_by_role("region", name="Needs you").all_inner_texts())
    follow(page, "Parked sections")
    expect(page.locator("main")).to_contain_text("refused it (closed)")


def test_what_verify_found_is_listed_field_by_field(page, stack):
    stack.run("sections", "sync")
    stack.sql("scheduling", "UPDATE scheduling.sections SET title = '<b>Edited</b>' WHERE id = '2268-001000-1-1-002'")
    assert stack.run("sections", "verify")["status"] == "partial"
    follow(page, "Parked sections")
    follow(page, "What verify found")
    expect(page.get_by_role("row").filter(has_text="<b>Edited</b>")).to_contain_text("Still differs")
    expect(search(page, "biol 101 2")).to_contain_text("different")


def test_a_second_tab_cannot_adopt_again_and_a_search_says_what_it_could_not_ask(console, stack):
    stack.sql("scheduling", "UPDATE campussync.counters SET value = 0")  # As a restore leaves it.
    assert "it was restored" in console.get("/flows/sections/adopt").text
    adopt = console.form("/flows/sections/adopt")
    with stack.database("ledger") as ledger, adoption_lock.held(ledger):
        assert "under way" in adopt(reason="restored").text
    assert [adopt(reason="restored").status_code for _ in range(2)] == [200, 409]
    assert stack.call("flows.audit", limit=5)[0]["operation"] == "sections.adopt"
    with unreachable(stack, "scheduling"):
        assert "Sections could not be searched" in console.post("/search", text="BIOL 101 003").text
