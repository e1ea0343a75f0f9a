"""CIS is compared with the edits that were applied to it."""

import random

import pytest

from campussync.core.errors import Hold
from campussync.flows.backfill import systems
from campussync.flows.backfill.steps import verify
from tests.support.cis import add, edit, subject
from tests.support.histories import apply_one_at_a_time, random_history

FULL = {
    "level": "U",
    "lectureUnits": 3.0,
    "labUnits": "1.50",
    "isVariableUnits": False,
    "gradeType": "L",
    "description": "About things",
    "prerequisites": "None",
    "terms": ["FA", "SP"],
    "instructors": ["A", "B"],
    "seminarContent": "Talk",
    "attributes": ["REST", "CI-H"],
    "url": "https://example.edu",
    "equivalents": ["1.2", "1.3"],
}


def differences(cis):
    return verify.compare(cis.target, cis.settings)[1]


@pytest.mark.parametrize("seed", range(3))
def test_a_tangled_history_leaves_nothing_different(cis, seed):
    apply_one_at_a_time(cis, random_history(random.Random(seed), 120))
    compared, different = verify.compare(cis.target, cis.settings)
    assert (compared > 15, different) == (True, {})


def test_each_change_by_hand_is_named_whether_or_not_the_edit_is_archived(cis):
    cis.apply(add("1.1", **FULL), add("2.1"), add("3.1"), edit("3.1", "Second"))
    cis.update(1, "mitsis_backfill_status = 1")
    cis.processor().archive(1)
    assert verify.compare(cis.target, cis.settings) == (3, {})
    cis.sql(
        """
        UPDATE scrci_proposal SET lab_units = 2, variable_units = true WHERE subject_key = '1.1';
        DELETE FROM scrci_term_plan; UPDATE scrci_cluster SET to_term = '2028FA' WHERE subject_key = '1.3';
        DELETE FROM scrci_warehouse WHERE subject_key = '2.1';
        UPDATE scrci_warehouse SET title = 'A subject' WHERE subject_key = '3.1'
        """
    )
    assert differences(cis) == {
        "1.1": "CIS differs from record 1 in INSTRUCTORS, LAB_UNITS, TERMS, VARIABLE_UNITS, EQ.",
        "2.1": "CIS lacks the subject of record 2.",
        "3.1": "CIS differs from record 4 in TITLE.",
    }


def test_a_procedure_that_says_yes_and_does_nothing_is_found_out(cis):
    cis.apply(add("1.1"), add("2.1"))
    cis.sql(
        """
        CREATE OR REPLACE PROCEDURE scrci_proposal_delete(in_subject_key text) LANGUAGE sql AS '';
        CREATE OR REPLACE PROCEDURE sp_backfill_scrci_urls(in_subject_key text, in_url text) LANGUAGE sql AS ''
        """
    )
    cis.apply({"processType": "DE", "previous": subject("1.1")}, edit("2.1", "Linked", url="https://example.edu"))
    assert differences(cis) == {
        "1.1": "CIS still has the proposal that record 3 deleted.",
        "2.1": "CIS differs from record 4 in URL.",
    }


def test_a_subject_that_is_edited_during_the_comparison_is_no_difference(cis, monkeypatch):
    cis.apply(add("1.1"), add("2.1"))
    read = cis.target.stored_subjects
    monkeypatch.setattr(cis.target, "stored_subjects", lambda keys: cis.apply(edit("1.1", "Meanwhile")) or read(keys))
    assert verify.compare(cis.target, cis.settings) == (1, {})


def test_every_column_that_is_probed_for_redaction_exists_and_a_redacted_one_holds_the_flow(cis, monkeypatch):
    def redacted_columns(_, tables, columns):
        cis.sql(f"SELECT {', '.join(columns)} FROM {tables}")
        return [each for each in columns if each.endswith("new_data")]

    monkeypatch.setattr(type(cis.target.source), "redacted_columns", redacted_columns)
    monkeypatch.setattr(systems.identities, "require_same", lambda *_, **__: None)
    with pytest.raises(Hold, match=r"QUEUE\.NEW_DATA"), systems.borrow_checked(cis.connection, cis.settings):
        pass
    with pytest.raises(Hold, match=r"ARCHIVE\.NEW_DATA"):
        differences(cis)


def test_a_difference_stands_until_a_check_finds_it_gone(stack, live):
    def state():
        [flow] = stack.call("flows.status", flow="backfill")
        return flow["lastCheck"]["different"], any("differ in CIS" in each["what"] for each in flow["problems"])

    live.apply(add("1.1"), add("2.1"))
    live.sql("UPDATE scrci_warehouse SET title = 'By hand'; UPDATE scrci_proposal SET title = 'By hand'")
    report = stack.run("backfill", "verify")
    assert (report["status"], report["counts"]) == ("partial", {"compared": 2, "different": 2})
    assert [hit["state"] for hit in stack.call("backfill.search", text="1.1")] == ["different", "applied"]
    assert "the last verify found" in stack.cli("backfill", "show", "1.1").stdout
    live.enqueue(edit("1.1", "Put back"), edit("2.1", "By hand") | {"backfillCis": False})
    assert stack.run("backfill", "run")["status"] == "succeeded"
    assert state() == (2, True)
    assert stack.cli("backfill", "verify").returncode == 0
    assert state() == (0, False)
    assert stack.call("backfill.show", subject="1.1")["difference"] is None
    assert stack.aws("scheduler").get_schedule(Name="backfill-verify", GroupName="campussync")
