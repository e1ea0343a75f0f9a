import time
from types import SimpleNamespace

from campussync.core.runs import leases, polling
from campussync.flows.ods import context
from campussync.flows.ods.definition import FLOW
from campussync.flows.ods.settings import OdsSettings


def test_a_poller_publishes_at_each_interval_until_a_later_one_is_at_work(simple, monkeypatch):
    simple.configure({"c.sql": "-- key: id\nSELECT id, upper(v) FROM s.t"}, poll_interval=1)
    assert "poll" in [each.action for each in FLOW.schedules(OdsSettings(**simple.settings))]
    seen = []

    def between_looks(seconds):
        seen.append(simple.rows("(SELECT upper FROM composite.c WHERE id = 1)"))
        simple.banner.execute("UPDATE s.t SET v = %s WHERE id = 1", [f"w{len(seen)}"])
        if len(seen) == 2:
            simple.banner.execute("ALTER TABLE s.other RENAME TO away")
        if len(seen) == 3:
            simple.ledger.execute(
                """UPDATE runs SET progress = '{"stage": "poll"}' WHERE id = %s""", [simple.open("poll")]
            )

    monkeypatch.setattr(polling, "time", SimpleNamespace(monotonic=time.monotonic, sleep=between_looks))
    assert simple.ok("poll").counts["upserted"] == 3
    assert seen == [["(V1)"], ["(W1)"], ["(W2)"]]
    assert [need["subject"] for need in simple.call("standing")["needs"]] == ["s.other"]


def test_a_waiting_verify_has_its_turn_before_any_later_refresh_or_poll(simple, monkeypatch):
    monkeypatch.setattr(context, "_SECONDS_IN_THE_QUEUE", 0)
    simple.configure({"c.sql": "-- key: id\nSELECT id, upper(v) FROM s.t"}, lock_wait_seconds=60, workers=1)
    simple.ok("refresh")
    verify, refresh, poll = simple.open("verify"), simple.open("refresh"), simple.open("poll", seconds=1)
    with leases.for_worker(simple.ledger, "ods/changes", "an earlier refresh"):
        assert simple.advance(verify) == "wait"
    assert [simple.advance(refresh), simple.advance(poll)] == ["wait", "wait"]
    assert [simple.advance(verify), simple.advance(poll), simple.advance(refresh)] == ["done", "wait", "done"]
