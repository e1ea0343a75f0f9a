"""A problem stands until its own subject is right."""

from dataclasses import replace

import pytest

from campussync import flows
from campussync.core import runs
from campussync.core.config import configuration
from campussync.core.config.configuration import Configuration
from campussync.core.errors import BadInput, Conflict, NotFound, TransientError
from campussync.core.flow import Action, Flow, Schedule, Summary
from campussync.core.health import Health, Waiting, comparisons, problems
from campussync.core.health.problems import Problem
from campussync.core.models import Arguments, Strict
from campussync.core.runs import executions
from campussync.operations import dispatch, lifecycle, monitor

NAME, OTHER = flows.NAMES[:2]


class Scope(Arguments):
    table: str | None = None
    dry_run: bool = False


class Site:
    """Two invented flows, under the names of real ones."""

    def __init__(self, ledger):
        self.ledger, self.summary, self.waiting, self.check = ledger, Summary({}), Waiting, lambda *_: None

    def flow(self, name):
        action = Action(Scope, "machine", lambda *given: self.check(*given))
        every_minute = [Schedule("refresh", "rate(1 minute)")]
        actions = {"refresh": action, "verify": action}
        return Flow(name, Strict, actions, lambda ledger, run: self.summary, lambda settings: every_minute)

    def run(self, action="refresh", fails="", attention="", by="test", reached=True, **arguments):
        run = executions.open_run(self.ledger, self.flow(NAME), action, arguments, by)
        if fails:
            runs.stop(self.ledger, run.id, "failed", fails)
        self.summary = Summary({}, attention, reached_systems=reached)
        return lifecycle.close(self.ledger, run.id).id

    def status(self, name=NAME):
        return dispatch.call("flows.status", {"flow": name}, "test")[0]

    def standing(self):
        return [each["what"] for each in self.status()["problems"]]


@pytest.fixture
def site(ledger, monkeypatch):
    made = Site(ledger)
    monkeypatch.setattr(flows, "load", made.flow)
    monkeypatch.setattr(flows.Part, "load", lambda part: Health(lambda call: made.waiting(), list, list))
    configuration.store(ledger, Configuration({NAME: {}, OTHER: {}}, {}), "test")
    return made


def test_a_run_that_began_before_a_failed_one_does_not_make_up_for_it(site):
    slow = executions.open_run(site.ledger, site.flow(NAME), "refresh", {}, "test")
    site.run(fails="No luck.")
    assert lifecycle.close(site.ledger, slow.id).status == "succeeded"
    assert site.standing() == ["The refresh run failed. No luck."]


def test_only_a_run_that_does_the_same_work_clears_a_bad_ending(site):
    site.run("verify", attention="40 rows differ.", table="a")
    site.run("verify", fails="No luck.", table="b")
    site.run("refresh")
    site.run("verify", table="c")
    site.run("verify", dryRun=True)
    site.run("verify", reached=False)
    assert (site.status()["health"], len(site.standing())) == ("needs you", 2)
    site.run("verify", table="a")
    assert site.standing() == ["The verify run failed. No luck."]
    site.run("verify")
    assert site.status()["health"] == "ok"


def test_a_frequent_schedule_gets_two_more_tries(site):
    healths = []
    for _ in range(3):
        site.run(fails="No luck.", by=runs.SCHEDULE)
        healths.append(site.status()["health"])
    assert (healths, len(site.standing())) == (["recovering", "recovering", "needs you"], 1)


def test_one_outage_is_one_entry_and_the_backlog_is_unknown(site):
    def down():
        raise TransientError("Cannot connect to CIS.")

    site.waiting = down
    site.run(fails="Cannot connect to CIS.", by=runs.SCHEDULE)
    run = executions.open_run(site.ledger, site.flow(NAME), "refresh", {}, "test")
    runs.note_failure(site.ledger, run.id, TransientError("Cannot connect to CIS."))
    status = site.status()
    assert (len(status["needs"]), status["recovering"], status["backlog"]) == (1, [], None)


def test_a_dismissed_problem_returns_when_it_is_found_again(site):
    problems.note(site.ledger, NAME, stored := Problem("drift", "a", "Table a differs."))
    site.waiting = lambda: Waiting(problems=[derived])
    derived = Problem("unknown", "transfers", "2 are unknown.")
    first, second = site.status()["problems"]
    hits = dispatch.call("flows.search", {"text": second["id"].upper()}, "test")["hits"]
    assert [(hit["kind"], hit["detail"]) for hit in hits] == [("problem", "Table a differs.")]
    with pytest.raises(Conflict):
        dispatch.call("flows.dismiss", {"id": first["id"], "what": "1 is unknown.", "reason": "seen"}, "test")
    for each in (first, second):
        dispatch.call("flows.dismiss", {"id": each["id"], "what": each["what"], "reason": "seen"}, "test")
    assert site.status()["health"] == "ok"
    assert [entry["reason"] for entry in dispatch.call("flows.audit", {}, "test")] == ["seen"] * 2
    with pytest.raises(NotFound):
        dispatch.call("flows.dismiss", {"id": first["id"], "reason": "again"}, "test")

    problems.note(site.ledger, NAME, stored)
    derived = replace(derived, what="3 are unknown.")
    assert site.standing() == ["3 are unknown.", "Table a differs."]
    derived = replace(derived, what="2 are unknown.")
    assert "2 are unknown." in site.standing()


def test_a_run_is_not_pruned_while_its_problem_stands(site):
    failed, _ = site.run("verify", fails="No luck."), site.run()
    site.ledger.execute("UPDATE runs SET started_at = now() - interval '91 days'")
    monitor.prune(site.ledger, 90)
    assert site.ledger.execute("SELECT id FROM runs").fetchall() == [(failed,)]


def test_resuming_one_flow_leaves_anothers_silence(site):
    site.ledger.execute("UPDATE configurations SET scheduled_at = now() - interval '1 hour'")
    dispatch.call("flows.pause", {"flow": NAME, "reason": "an upgrade"}, "someone")
    paused = site.status()["paused"]
    assert (paused["actor"], paused["reason"]) == ("someone", "an upgrade")
    with pytest.raises(Conflict):
        dispatch.call("flows.resume", {"flow": NAME, "pausedAt": "2020-01-01T00:00:00Z"}, "test")
    dispatch.call("flows.resume", {"flow": NAME, "pausedAt": paused["at"]}, "test")
    assert (site.status()["silent"], len(site.status(OTHER)["silent"])) == ([], 1)


def test_the_last_check_says_what_differed(site):
    assert site.status()["lastCheck"] is None
    comparisons.record(site.ledger, NAME, "a", "r1", different=40, repaired=30)
    comparisons.record(site.ledger, NAME, "b", "r2", different=0)
    check = site.status()["lastCheck"]
    assert (check["subjects"], check["oldestAt"] < check["at"]) == (2, True)
    assert check["differences"] == [{"subject": "a", "different": 40, "repaired": 30, "runId": "r1"}]


def test_arguments_that_name_nothing_open_no_run_but_an_outage_is_left_to_the_run(site):
    def check(ledger, settings, arguments):
        raise BadInput("unknown table") if arguments.table else TransientError("Cannot connect.")

    site.check = check
    assert lifecycle.begin(site.ledger, NAME, "refresh", "arn:typed", {"table": "x"})["outcome"] == "refused"
    assert site.ledger.execute("SELECT FROM runs").rowcount == 0
    assert site.run()
