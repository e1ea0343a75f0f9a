"""A restored ledger or LMS, a second stack, and the nightly comparison."""

import time
from types import SimpleNamespace

import pytest

from campussync.core.errors import BadInput
from campussync.core.runs import executions
from campussync.flows.roster.adapters.database import Database
from campussync.flows.roster.steps import STAGES
from campussync.operations import lifecycle
from tests.roster.files import document, group, members, person, school
from tests.soak.drivers.lms import Lms

NOTHING = ("succeeded", {})
_LEDGER = "roster_mirror roster_removed roster_feeds roster_changes counters"
_LMS = "lms.memberships lms.persons lms.groups campussync.counters"


def _back_up(execute, tables):
    """Gives the function that restores them in place."""
    names = {table: f"public.saved_{number}" for number, table in enumerate(tables.split())}
    for table, copy in names.items():
        execute(f"CREATE TABLE {copy} AS SELECT * FROM {table}")
        if table == "roster_mirror":
            execute(f"ALTER TABLE {copy} DROP size")

    def restore():
        for table, copy in names.items():
            columns = "(kind, key, feed, value, handle, run_id)" if table == "roster_mirror" else ""
            execute(f"TRUNCATE {table} CASCADE; INSERT INTO {table} {columns} SELECT * FROM {copy}")

    return restore


def _file(*keys, old=None):
    return [
        *(person(key, username="p1" if key == "N1" else None, old=old if key == "N1" else None) for key in keys),
        group("G1"),
        members("G1", *keys),
    ]


def _recover(site):
    site.call("adopt", reason="restored")
    for run in reversed(site.call("runs.list", status="running")):
        assert site.drive(run["runId"])["status"] == "succeeded"
    assert [need["command"] for need in site.call("standing")["needs"]] == [
        "campussync roster reconcile --feed default --repair"
    ]
    assert site.run("reconcile", repair=True)["status"] == "succeeded"
    assert (site.outcome(site.run("reconcile")), site.call("standing")["needs"]) == (NOTHING, [])


@pytest.mark.parametrize("side", ["ledger", "lms"])
def test_after_a_restore_the_repair_makes_the_lms_equal_to_the_latest_file(site, side):
    first = site.load(*_file("P1", "P2", "P3", "P4"), group("G2"), members("G2", "P2"))
    restore = _back_up(site.ledger.execute, _LEDGER) if side == "ledger" else _back_up(site.sql, _LMS)
    site.load(*_file("N1", "P2", "P3", "P5", "P6", old="P1"))
    site.load(*(latest := _file("N1", "P2", "P3", "P5")))
    restore()
    if side == "ledger":
        site.ledger.execute("DELETE FROM runs WHERE id <> %s", [first["runId"]])
    held = site.load(*latest)
    assert (held["status"], "campussync roster adopt" in held["errorMessage"]) == ("held", True)
    _recover(site)
    assert {key for key, status in site.people().items() if status == "active"} == {"N1", "P2", "P3", "P5"}
    assert site.seats() == {f"G1 {key} learner" for key in ("N1", "P2", "P3", "P5")}
    assert site.sql("SELECT sis_id FROM lms.groups WHERE status = 'active'") == [("G1",)]
    assert site.outcome(site.load(*latest)) == NOTHING


def test_a_run_that_was_waiting_when_the_ledger_was_adopted_does_not_get_ahead_of_the_replays(site):
    first = site.load(*school(3))
    restore = _back_up(site.ledger.execute, _LEDGER)
    site.load(*school(4))
    restore()
    site.ledger.execute("DELETE FROM runs WHERE id <> %s", [first["runId"]])
    waiting = site.open_import(*school(5))
    site.call("adopt", reason="restored")
    assert (site.drive(waiting)["status"], len(site.people())) == ("failed", 4)
    [replay] = site.call("runs.list", status="running")
    assert site.drive(replay["runId"])["status"] == "succeeded"
    assert site.load(*school(5))["status"] == "succeeded"
    assert (site.outcome(site.run("reconcile")), len(site.people())) == (NOTHING, 5)


def test_a_replay_does_not_make_the_file_that_waited_behind_it_look_late(site):
    first = site.load(*school(3))
    restore = _back_up(site.ledger.execute, _LEDGER)
    for count in (4, 5):
        site.put(f"incoming/{count}.xml", document(*school(count)))
    time.sleep(1)  # The first one's backup is then younger than the second, to the second.
    site.run("import")
    restore()
    site.ledger.execute("DELETE FROM runs WHERE id <> %s", [first["runId"]])
    site.call("adopt", reason="restored")
    [replay] = site.call("runs.list", status="running")
    site.drive(replay["runId"])
    assert (site.run("import")["status"], len(site.people())) == ("succeeded", 5)


@pytest.mark.parametrize("is_held", [False, True])
def test_a_partial_file_that_has_left_its_prefix_outlives_a_restore_of_the_ledger(site, is_held):
    first = site.load(*school(3))
    site.configure(mode="partial")
    restore = _back_up(site.ledger.execute, _LEDGER)
    site.put("incoming/1.xml", document(person("P9"), *[group("G1", delete=True)] * is_held))
    run = site.open("import")
    for stage in list(STAGES)[: list(STAGES).index("apply")]:
        site.step(run, stage)
    assert (site.keys("incoming/"), "P9" in site.people()) == ([], False)
    restore()
    site.ledger.execute("UPDATE leases SET expires_at = now(); DELETE FROM roster_plans WHERE applied_to = 0")
    site.ledger.execute("DELETE FROM runs WHERE id <> %s", [first["runId"]])
    assert "roster adopt" in site.load(person("P1"))["errorMessage"]
    if is_held:
        site.call("adopt", reason="restored")
        [again] = site.call("runs.list", status="running")
        held = site.drive(again["runId"])
        assert (held["status"], "P9" in site.people()) == ("held", False)
        site.approve(held)
    else:
        _recover(site)
    assert site.people()["P9"] == "active"


def _lose(site, work):
    """Does the work after a first import, and restores the ledger to before it. Gives a way to restore it again."""
    first = site.load(*school(3))
    restore_tables = _back_up(site.ledger.execute, _LEDGER)

    def restore():
        site.ledger.execute("TRUNCATE roster_replays")
        restore_tables()
        site.ledger.execute("DELETE FROM runs WHERE id <> %s", [first["runId"]])

    work()
    restore()
    return restore


def _adopt(site):
    site.call("adopt", reason="restored")
    return [run["runId"] for run in reversed(site.call("runs.list", status="running"))]


def _add(site, *keys):
    return [site.load(person(key), partial=True) for key in keys]


def _mirrored(site):
    return {key for [key] in site.ledger.execute("SELECT key FROM roster_mirror WHERE kind = 'persons'")}


def test_a_second_adopt_replays_nothing_twice(site):
    _lose(site, lambda: _add(site, "P4", "P5"))
    for replay in _adopt(site):
        with pytest.raises(BadInput, match="under way"):
            _adopt(site)
        assert site.drive(replay)["status"] == "succeeded"
    assert (_adopt(site), _mirrored(site)) == ([], site.people().keys())


def test_no_run_works_and_no_other_adopt_begins_while_adopt_starts_its_replays(site, monkeypatch):
    _lose(site, lambda: _add(site, "P4"))
    start, outcomes = executions.start, []

    def start_late(*arguments):
        with pytest.raises(BadInput, match="under way"):
            _adopt(site)
        outcomes.append(site.step(site.open_import(*school(5)), "settle")["outcome"])
        return start(*arguments)

    monkeypatch.setattr(executions, "start", start_late)
    runs = _adopt(site)
    assert (outcomes, [site.drive(each)["status"] for each in runs]) == (["wait"], ["failed", "succeeded"])


@pytest.mark.parametrize("is_gone_for_good", [False, True])
def test_nothing_goes_on_from_a_mirror_that_a_failed_replay_left_behind(site, is_gone_for_good):
    _lose(site, lambda: [*_add(site, "P4"), site.load(person("P1", "New"), partial=True), *_add(site, "P5")])
    first, second, third = _adopt(site)
    site.drive(first)
    lifecycle.finish(site.ledger, second, "States.Timeout")
    for report in site.drive(third), site.run("reconcile", repair=True), *_add(site, "P6"):
        assert (report["status"], "campussync roster adopt" in report["errorMessage"]) == ("held", True)
    if is_gone_for_good:
        site.call("reset_filter", reason="the backup has expired")
        assert _adopt(site) == []
        assert site.load(person("P1", "New"), *school(5)[1:])["status"] == "succeeded"
    else:
        assert [site.drive(each)["status"] for each in _adopt(site)] == ["succeeded"] * 2
    assert site.outcome(site.run("reconcile", repair=True)) == NOTHING
    assert (len(_mirrored(site)), site.sql("SELECT sis_id FROM lms.persons WHERE family_name = 'New'")) == (
        5,
        [("P1",)],
    )


def test_an_interrupted_replay_is_never_sent(site):
    _lose(site, lambda: _add(site, "P4"))
    [replay] = _adopt(site)
    site.drive(replay, list(STAGES)[: list(STAGES).index("apply")])
    site.sql("DELETE FROM lms.persons WHERE sis_id = 'P4'")
    assert _adopt(site) == []
    site.run("import")
    assert _mirrored(site) - site.people().keys() == {"P4"}


def test_a_waiting_file_does_not_get_ahead_of_a_lost_one_that_was_held(site):
    def hold():
        site.configure(mode="partial")
        site.put("incoming/1.xml", document(person("P9"), group("G1", delete=True)))
        assert site.run("import")["status"] == "held"

    _lose(site, hold)
    site.put("incoming/2.xml", document(person("P9", "Later")))
    site.open("import")
    assert [site.drive(each)["status"] for each in _adopt(site)] == ["failed", "held"]
    assert (site.keys("incoming/"), "P9" in site.people()) == (["incoming/2.xml"], False)


@pytest.mark.parametrize("undos", [1, 2])
def test_undos_of_a_replay_outlive_a_second_restore(site, undos):
    restore = _lose(site, lambda: _add(site, "P4"))
    [latest] = _adopt(site)
    site.drive(latest)
    for _ in range(undos):
        latest = site.run("undo", runId=latest)["runId"]
    restore()
    assert [site.drive(each)["status"] for each in _adopt(site)] == ["succeeded"] * (undos - 1)
    assert _mirrored(site) == {key for key, status in site.people().items() if status == "active"}
    assert len(_mirrored(site)) == 2 + undos


def test_an_lms_that_another_stack_has_taken_is_not_written(site):
    site.load(*school())
    site.sql("UPDATE campussync.counters SET owner = gen_random_uuid(); UPDATE lms.persons SET family_name = 'Theirs'")
    held = site.load(*school(4))
    assert ("Another stack" in held["errorMessage"], len(site.people())) == (True, 3)
    _recover(site)
    assert site.sql("SELECT DISTINCT family_name FROM lms.persons") == [("Doe",)]


def _term(first, last):
    """Each person is in a class of their own."""
    keys = range(first, last)
    return [
        *(person(f"P{n}") for n in keys),
        *(group(f"G{n}") for n in range(9)),
        *(members(f"G{n}", f"P{n}") for n in keys),
    ]


def _in_lms(site):
    people, seats = Lms(SimpleNamespace(services=SimpleNamespace(call=site.stack.samples)), site.target["kind"]).read()
    return {key for key, _ in people}, set(seats)


@pytest.mark.parametrize("kind", ["canvas", "itslearning", "moodle"])
def test_a_restored_service_holds_the_next_import(site, kind):
    site.use(kind)
    site.load(*_term(0, 5))
    backup = site.state()
    site.load(*_term(2, 7))
    site.state(backup)
    held = site.load(*_term(2, 8))
    assert (held["status"], "campussync roster adopt" in held["errorMessage"]) == ("held", True)
    assert site.state() == backup
    _recover(site)
    assert site.load(*_term(2, 8))["status"] == "succeeded"
    assert _in_lms(site) == ({f"P{n}" for n in range(2, 8)}, {(f"G{n}", f"P{n}") for n in range(2, 8)})


@pytest.mark.parametrize("kind", ["canvas", "itslearning", "moodle"])
def test_a_restore_that_loses_one_write_is_reported_by_the_next_import(site, kind):
    def remedies():
        return [need["command"] for need in site.call("standing")["needs"]]

    site.use(kind)
    site.load(*school(2))
    backup = site.state()
    site.load(*(latest := [*school(2)[:-1], members("G1", "P1")]))
    assert (site.outcome(site.load(*latest)), remedies()) == (NOTHING, [])
    site.state(backup)
    assert site.outcome(site.load(*latest)) == NOTHING
    assert remedies() == ["campussync roster reconcile --feed default --repair"]
    site.run("reconcile", repair=True)
    assert (_in_lms(site)[1], remedies()) == ({("G1", "P1")}, [])


def test_a_teacher_who_takes_back_all_of_a_nights_drops_does_not_hold_the_next(site):
    site.use("canvas")
    site.load(*school(6))
    before = site.state()
    site.load(*school(6)[:-1], members("G1", "P1"))
    site.state(before)
    assert site.load(*school(7)[:-1], members("G1", "P1", "P7"))["status"] == "succeeded"
    assert ("G1", "P7") in _in_lms(site)[1]


def test_an_approval_is_held_if_another_stack_has_overwritten_the_latest_import(site):
    site.use("canvas")
    site.load(*school(4))
    site.load(*(person(f"P{n}", "Ours") for n in range(1, 5)), *school(4)[4:])
    held, state = site.load(person("P1", "Ours")), site.state()
    site.state(state | {"users": {key: user | {"last_name": "Theirs"} for key, user in state["users"].items()}})
    assert (site.approve(held)["status"], len(_in_lms(site)[1])) == ("held", 4)


def test_drift_stands_until_it_is_repaired(site):
    site.load(*school())
    site.sql("UPDATE lms.persons SET sis_id = NULL WHERE sis_id = 'P1'")
    site.run("reconcile")
    site.load(*school(4))
    assert len(site.call("standing")["needs"]) == 1
    site.run("reconcile", repair=True)
    assert (site.sql("SELECT id FROM lms.persons WHERE sis_id = 'P1'"), site.call("standing")["needs"]) == ([(1,)], [])


def test_a_comparison_that_runs_out_of_time_goes_on_the_next_night(site, monkeypatch):
    monkeypatch.setattr(Database, "page_size", 2)
    site.load(*school())
    site.sql("UPDATE lms.persons SET email = '' WHERE sis_id = 'P3'")
    assert [site.run("reconcile", minutes=1e-9)["status"] for _ in range(2)] == ["succeeded", "partial"]
    assert site.outcome(site.run("reconcile", minutes=5)) == NOTHING
    assert site.ledger.execute("SELECT different FROM comparisons").fetchall() == [(1,)]
    assert len(site.call("standing")["needs"]) == 1


def test_the_nightly_comparison_reaches_every_feed(site):
    site.configure({"a": {"mode": "full"}, "b": {"mode": "full"}})
    site.run("reconcile", minutes=5)
    [following] = site.call("runs.list", status="running")
    site.drive(following["runId"])
    assert site.ledger.execute("SELECT subject FROM comparisons ORDER BY 1").fetchall() == [("a",), ("b",)]


def test_an_unreadable_file_stands_until_the_feed_has_a_good_one(site):
    site.put("incoming/a.xml", "<enterprise>")
    site.run("import")
    site.run("import")
    assert len(site.call("standing")["needs"]) == 1
    site.load(*school())
    assert site.call("standing")["needs"] == []
