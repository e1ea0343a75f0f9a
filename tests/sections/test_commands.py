"""The flow through the real command line and state machine."""

import json
import re

import pytest

from campussync.core.errors import BadInput
from campussync.core.models import parse
from campussync.flows.sections.domain.arguments import ResyncArguments
from campussync.flows.sections.sample import fill_peoplesoft, unitime_target
from tests.support.stack import campussync, eventually

ROOMS = """
    SELECT room FROM scheduling.meetings JOIN scheduling.sections ON id = section_id
    WHERE term = '2268' AND class_number IN (10001, 10005, 10009)
"""


@pytest.fixture(autouse=True)
def fresh(stack):
    stack.configure(sections={"poll_interval": 0.2})
    stack.sql("scheduling", "DROP SCHEMA IF EXISTS scheduling CASCADE")
    stack.sql("ledger", "TRUNCATE section_debts, section_losses, section_mirror, section_terms")
    with stack.database("peoplesoft") as source:
        source.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        fill_peoplesoft(source)
    stack.call("sections.adopt", reason="a new PeopleSoft")


def test_sync_a_hold_and_its_approval(stack):
    first = stack.cli("sections", "sync", "--json")
    assert (first.returncode, json.loads(first.stdout)["counts"]["upserted"]) == (0, 300)
    assert "delivered" in stack.cli("sections", "show", "10001").stdout
    stack.sql("peoplesoft", "DELETE FROM ps_class_tbl WHERE strm = '2272'")
    held = stack.cli("sections", "resync", "--term", "2272", "--json")
    assert held.returncode == 3
    [(number,)] = stack.sql("scheduling", "SELECT max(class_number) FROM scheduling.sections WHERE term = '2272'")
    options = re.search(r"--allow-deletions 60 --seen \w+", held.stdout)[0].split()
    listed = stack.cli("sections", "held", options[-1], "--csv").stdout.splitlines()
    assert (len(listed), sum(line.endswith(f",{number},be deleted") for line in listed)) == (61, 1)
    assert stack.cli("sections", "sync", "--allow-deletions", "60").returncode == 2
    allowed = stack.cli("sections", "sync", *options, "--reason", "term withdrawn", "--json")
    assert (allowed.returncode, json.loads(allowed.stdout)["counts"]["deleted"]) == (0, 60)
    assert stack.sql("ledger", "SELECT count(*) FROM audit_trail WHERE reason = 'term withdrawn'") == [(1,)]
    [gone] = [hit for hit in stack.call("sections.search", text=str(number)) if hit["key"].startswith("2272")]
    assert (gone["state"], gone["runId"]) == ("removed", json.loads(allowed.stdout)["runId"])
    for text in (gone["key"], gone["detail"].partition(",")[0].lower()):
        assert gone in stack.call("sections.search", text=text)


def test_capture_sql_needs_no_stack_and_refuses_a_name_that_is_not_one(stack, tmp_path):
    printed = campussync("sections", "capture-sql", home=tmp_path)
    with stack.database("peoplesoft") as source:
        source.execute("DROP TABLE ps_audit_ad_astra7")
        source.execute(printed.stdout)
        assert source.execute("TABLE ps_audit_ad_astra7").fetchall() == []
    assert campussync("sections", "capture-sql", "--grant-to", "two\nlines", home=tmp_path).returncode == 2


def test_the_machine_takes_the_consoles_default_and_names_a_bad_field(stack):
    default = stack.execute_by_hand("sections", {"Comment": "Insert your JSON here"})
    assert json.loads(default["output"])["counts"]["upserted"] == 300
    refused = stack.execute_by_hand("sections", {"action": "resync"})
    assert (refused["status"], refused["cause"]) == ("FAILED", "term: is required")


def test_the_schedules_own_input_starts_a_poller_that_outlives_a_killed_worker(stack):
    schedule = stack.aws("scheduler").get_schedule(Name="sections-poll", GroupName="campussync")
    assert schedule["ScheduleExpression"] == "rate(1 minute)"
    machines, target = stack.aws("stepfunctions"), schedule["Target"]
    stack.run("sections", "sync")
    arn = machines.start_execution(stateMachineArn=target["Arn"], input=target["Input"])["executionArn"]
    for room in ("LIB1", "LIB2"):
        stack.sql("peoplesoft", "CALL move_class('2268', 10005, %s)", [room])
        eventually(lambda room=room: stack.sql("scheduling", ROOMS) == [(room,)] * 3)
        if room == "LIB1":
            for worker in stack.workers("SectionsSync"):
                worker.kill()
    stack.execute_by_hand("sections", json.loads(target["Input"]) | {"seconds": 0})
    eventually(lambda: machines.describe_execution(executionArn=arn)["status"] == "SUCCEEDED")


def test_unitime_through_the_machine_with_no_person_in_logs_or_state(stack):
    stack.samples("PUT", "/sections/_catalog", {"empty": True, "subjects": ["BIOL"]})
    stack.samples("PUT", "/sections/_faults", {})
    stack.configure(sections={"target": unitime_target(stack.home)})
    stack.call("sections.adopt", reason="another target")
    assert stack.run("sections", "sync")["status"] == "partial"
    assert "no subject area CHEM" in stack.cli("sections", "parked").stdout
    assert "E7000" not in stack.everything_observable()
    stack.samples("PUT", "/sections/_catalog", {})
    assert stack.run("sections", "sync")["status"] == "succeeded"


def test_a_mistyped_target_names_the_nearest_kind(stack):
    with pytest.raises(BadInput, match="did you mean 'unitime'"):
        stack.configure(sections={"target": {"kind": "unitiem", "url": "https://unitime.example.edu"}})


def test_a_term_that_is_no_code_is_refused_in_words():
    with pytest.raises(BadInput, match="term: must be PeopleSoft's term code"):
        parse(ResyncArguments, {"term": "Fall 2026"})
