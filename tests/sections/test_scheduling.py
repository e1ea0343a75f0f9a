"""What a site may do to the scheduling database."""

import pytest


@pytest.mark.parametrize("its_id", ["EVENT-1", "0a1b2c3d-0a1b-4123-8a1b-0a1b2c3d4e5f"])
def test_a_row_of_the_sites_own_is_left_alone(site, its_id):
    site.target.execute(
        "INSERT INTO scheduling.sections VALUES (%s, '2268', '', 1, '', '', 10001, '', '', '', '', '')", [its_id]
    )
    run = site.run("resync", term="2268")
    assert (run.status, site.count()) == ("succeeded", 301)
    assert len(site.call("search", text="10001")) == len(site.call("search", text="10002"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("ALTER TABLE scheduling.meetings RENAME room TO place", '"room"'),
        ("DROP TABLE scheduling.cross_lists", "cross_lists"),
    ],
)
def test_a_table_that_no_longer_fits_is_named_and_nothing_is_lost(site, change, named):
    site.target.execute(change)
    site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10002)
    message = site.run().error_message
    assert (named in message, site.audit_rows()) == (True, 1)
    assert named in str([finding for finding in site.call("doctor") if not finding["ok"]])


def test_doctor_creates_nothing(new_site):
    assert all(finding["ok"] for finding in new_site.call("doctor"))
    assert new_site.target.execute("SELECT to_regnamespace('scheduling')").fetchone() == (None,)


def test_a_trigger_may_refuse_with_a_code_of_its_own(site):
    site.target.execute("""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE 'No' USING ERRCODE = '45000'; END $$;
        CREATE TRIGGER small BEFORE UPDATE ON scheduling.sections
        FOR EACH ROW WHEN (NEW.class_number = 10002) EXECUTE FUNCTION refuse()
    """)
    site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10002, 10003)
    run = site.run()
    assert (run.status, run.counts["parked"], site.held("capacity", 10003)) == ("partial", 1, [99])


def test_two_sections_swap_rooms_beside_one_that_is_refused(site):
    def move(room, number):
        site.change(f"UPDATE ps_class_mtg_pat SET facility_id = '{room}'", number)

    for room, number in (("ONE A", 10002), ("ONE B", 10003), ("ONE C", 10006)):
        move(room, number)
    site.run()
    site.target.execute("""
        ALTER TABLE scheduling.meetings
        ADD EXCLUDE (room WITH =) WHERE (room LIKE 'ONE %' AND number = 1) DEFERRABLE INITIALLY DEFERRED
    """)
    for room, number in (("ONE B", 10002), ("ONE A", 10003), ("ONE C", 10004)):
        move(room, number)
    run = site.run()
    assert (run.counts["parked"], site.held("room", 10002, 10003)) == (1, ["ONE B", "ONE A"])


@pytest.mark.parametrize("wipe", ["DROP SCHEMA scheduling CASCADE", "TRUNCATE scheduling.sections CASCADE"])
def test_a_target_that_was_wiped_needs_attention_until_each_term_is_resynced(site, wipe):
    site.target.execute(wipe)
    assert "term 2268, 2272" in str(site.call("doctor"))
    assert (site.run(dryRun=True).status, site.call("standing")["needs"]) == ("partial", [])
    site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10002)
    assert (site.run("poll", seconds=0).status, site.count()) == ("succeeded", 1)
    assert "term 2268, 2272" in site.run().error_message
    assert site.run("resync", term="2268", dryRun=True).status == "partial"
    assert "term 2272," in site.run("resync", term="2268").error_message
    assert [need["command"] for need in site.call("standing")["needs"]] == ["campussync sections resync --term 2272"]
    assert site.run("resync", term="2272").status == "succeeded"
    site.assert_in_step()


def test_a_term_that_was_removed_on_purpose_can_stay_gone(site):
    site.target.execute("DELETE FROM scheduling.sections WHERE term = '2272'")
    assert site.run().status == "partial"
    site.call("adopt", reason="archived")
    assert site.run().status == "succeeded"
    site.source.execute("DELETE FROM ps_class_tbl WHERE strm = '2268'")
    assert site.run(allowDeletions=240, reason="withdrawn").counts["deleted"] == 240
    assert site.run().status == "succeeded"
