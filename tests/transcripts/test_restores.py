"""The ledger put back in place from a backup, also one from the middle of a run."""

import pytest

from campussync.core.guards import identities
from campussync.flows.transcripts import recovery
from tests.support.stack import eventually

TABLES = ("transcript_transfers", "transcript_items", "transcript_batches", "counters")


@pytest.fixture
def backup(transcripts):
    """Takes a backup of the tables that know what was sent, and gives the function that restores it."""
    stack = transcripts.stack

    def take(tables=TABLES):
        copies = "".join(f"CREATE TABLE backup.{table} AS TABLE {table};" for table in tables)
        stack.sql("ledger", f"BEGIN ISOLATION LEVEL REPEATABLE READ; CREATE SCHEMA backup; {copies} COMMIT")
        restore = "".join(f"DELETE FROM {table}; INSERT INTO {table} TABLE backup.{table};" for table in tables)
        return lambda: stack.sql("ledger", restore)

    yield take
    stack.sql("ledger", "DROP SCHEMA IF EXISTS backup CASCADE")
    stack.call("transcripts.adopt", reason="the test is over")


def recover(transcripts, report):
    assert (report["status"], "campussync transcripts adopt" in report["errorMessage"]) == ("held", True)
    assert transcripts.stack.cli("transcripts", "adopt", "--reason", "restored").returncode == 0
    return transcripts.send()["counts"]


def start_a_slow_page(transcripts):
    transcripts.configure(max_in_flight=4)
    transcripts.offer(150)
    transcripts.faults({"call": "report", "status": 404}, latency=0.04)
    run = transcripts.start()
    eventually(lambda: transcripts.calls("deliver") >= 10)
    return run


def kill_around(stack, restore):
    """The worker does nothing more from before the restore."""
    for each in stack.workers("TranscriptsDeliver"):
        each.suspend()
    stack.sql("ledger", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state LIKE 'idle in%'")
    restore()
    for each in stack.workers("TranscriptsDeliver"):
        each.kill()
    stack.sql("ledger", "UPDATE leases SET expires_at = now()")


def test_what_may_have_gone_since_the_backup_becomes_unknown(transcripts, backup):
    transcripts.offer(30, [transcripts.record("later", transferDate="2018-09-01")])
    restore = backup()
    transcripts.faults(
        {"call": "deliver", "times": 3, "commit": True, "drop": True}, {"call": "report", "times": 10, "status": 404}
    )
    transcripts.send()
    transcripts.faults()
    restore()
    assert any("transcripts adopt" in each["command"] for each in transcripts.status()["needs"])
    assert transcripts.send(dryRun=True)["status"] == "held"
    assert not transcripts.stack.call("transcripts.doctor")[-3]["ok"]
    held = transcripts.send()
    assert sum("transcripts adopt" in each["command"] for each in transcripts.status()["needs"]) == 1
    counts = recover(transcripts, held)
    assert (counts["unknown"], counts["skipped"], transcripts.calls("deliver")) == (13, 17, 0)
    disclosed = transcripts.stack.call("transcripts.disclosures")["rows"]
    assert sum(row["transferId"].startswith(transcripts.prefix) for row in disclosed) == 30
    assert transcripts.send(beforeDate="2018-12-31")["counts"]["delivered"] == 1
    transcripts.assert_each_arrived_once(31)


@pytest.mark.parametrize("worker", ["has finished", "is at work", "was killed"])
def test_a_backup_from_the_middle_of_a_page_sends_nothing_twice(transcripts, backup, worker):
    """The counters agree, since no batch began after the backup."""
    stack = transcripts.stack
    run = start_a_slow_page(transcripts)
    restore = backup()
    sent = transcripts.calls("deliver")
    # Ten more than will be unknown: a live worker still records the calls that it has under way at the restore.
    eventually(lambda: transcripts.calls("deliver") >= sent + 40)
    if worker == "has finished":
        transcripts.wait(run)
    if worker == "was killed":
        kill_around(stack, restore)
    else:
        restore()
    stack.wait(run)
    transcripts.faults()
    counts = recover(transcripts, transcripts.send())
    assert set(transcripts.copies().values()) == {1}
    assert counts["unknown"] >= 30
    missing = {transcripts.id(n) for n in range(1, 151)} - transcripts.copies().keys()
    assert missing <= {row["id"] for row in stack.call("transcripts.unknown")}


def test_a_disk_snapshot_from_the_middle_of_a_page_is_noticed(transcripts):
    """It leaves the batch's row open and exactly as it was written, and the later transfers unclaimed."""
    stack = transcripts.stack
    transcripts.offer(5)
    transcripts.faults({"call": "report", "status": 404})
    transcripts.send()
    transcripts.faults()
    with stack.database("ledger") as ledger:
        [(key,)] = ledger.execute(
            "DELETE FROM transcript_batches WHERE key = (SELECT max(key) FROM transcript_batches) RETURNING key"
        )
        ledger.execute(
            recovery.SQL["open_batch"], {"key": key, "college": "001", "timeline": identities.timeline(ledger)}
        )
        assert transcripts.send(dryRun=True)["status"] != "held"
        ledger.execute("DELETE FROM transcript_transfers WHERE id = %s", [transcripts.id(5)])
    assert recover(transcripts, transcripts.send())["unknown"] == 1
    transcripts.assert_each_arrived_once(5)


def test_a_disk_snapshot_is_noticed_though_the_pages_worker_was_killed(transcripts, backup):
    """Nothing narrows the batch, and its row is as it was written. Only the claims that it published are missing."""
    stack = transcripts.stack
    run = start_a_slow_page(transcripts)
    restore = backup(("transcript_transfers", "transcript_items"))
    sent = transcripts.calls("deliver")
    eventually(lambda: transcripts.calls("deliver") >= sent + 80)
    kill_around(stack, restore)
    stack.wait(run)
    transcripts.faults()
    assert recover(transcripts, transcripts.send())["unknown"] >= 70
    assert set(transcripts.copies().values()) == {1}


def test_a_ledger_taken_over_by_a_stack_with_another_bucket_doubts_all_that_is_not_shown_as_sent(transcripts):
    stack = transcripts.stack
    transcripts.offer(1)
    transcripts.send()
    s3 = stack.aws("s3")
    for bucket in s3.list_buckets()["Buckets"]:
        s3.delete_object(Bucket=bucket["Name"], Key="counters/transcripts.json")
    stack.sql("ledger", "UPDATE identities SET identity = 'another' WHERE flow = 'transcripts' AND role = 'stack'")
    transcripts.offer(2, [transcripts.record("next", transferDate="2099-01-01")])
    try:
        counts = recover(transcripts, transcripts.send())
        assert (counts["skipped"], counts["unknown"], transcripts.copies()) == (1, 1, {})
        stack.call("transcripts.resolve", all=True, delivered=False, reason="asked")
        assert transcripts.send(beforeDate="2099-12-31")["counts"]["delivered"] == 2
    finally:
        stack.sql("ledger", "DELETE FROM transcript_takeovers")
