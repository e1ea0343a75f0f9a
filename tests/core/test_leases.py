import pytest

from campussync.core import database
from campussync.core.database import ledger as ledger_database
from campussync.core.runs import leases


def expire(ledger):
    ledger.execute("UPDATE leases SET expires_at = now() - interval '1 second'")


def test_a_worker_lease_has_one_holder_and_is_free_afterwards(ledger):
    with leases.for_worker(ledger, "feed", "r1") as first, leases.for_worker(ledger, "feed", "r1") as second:
        assert first is not None
        assert second is None
        assert leases.has_worker(ledger, "r1")
    assert not leases.has_worker(ledger, "r1")
    with leases.for_worker(ledger, "feed", "r2") as third:
        assert third.token > first.token


def test_a_worker_whose_connection_was_cut_still_frees_its_lease(ledger):
    with ledger_database.borrow() as own, leases.for_worker(own, "feed", "r1", seconds=600):
        ledger.execute("SELECT pg_terminate_backend(%s, 60000)", [own.info.backend_pid])
    assert not leases.has_worker(ledger, "r1")


def test_every_step_of_a_run_gets_the_same_lease(ledger):
    first = leases.for_run(ledger, "feed", "r1")
    assert leases.for_run(ledger, "feed", "r1") == first
    assert leases.for_run(ledger, "feed", "r2") is None


def test_an_old_holder_cannot_write_once_its_successor_has_raised_the_fence(ledger, new_database):
    with database.connect(new_database(), "the target") as target:
        leases.create_fences(target)
        old = leases.for_run(ledger, "feed", "r1")
        old.raise_fence(target)
        old.check_fence(target)
        expire(ledger)
        new = leases.for_run(ledger, "feed", "r2")
        new.raise_fence(target)
        old.raise_fence(target)
        new.check_fence(target)
        with pytest.raises(leases.LeaseLost):
            old.check_fence(target)


def test_tokens_go_on_rising_after_the_ledger_is_restored(ledger):
    before = leases.for_run(ledger, "feed", "r1")
    ledger.execute("DELETE FROM leases")
    assert leases.for_run(ledger, "feed", "r2").token > before.token


def test_runs_take_a_lease_in_the_order_of_asking_and_one_that_is_away_keeps_its_place(ledger):
    def gets(run_id):
        with leases.in_turn(ledger, "feed", run_id, 0) as lease:
            return lease is not None

    with leases.in_turn(ledger, "feed", "holder", 0):
        assert [gets(run) for run in ("away", "first", "second")] == [False] * 3
    ledger.execute("UPDATE lease_queue SET expires_at = now() WHERE run_id = 'away'")
    asks = ("holder", "second", "first", "first", "away", "second", "holder")
    assert [gets(run) for run in asks] == [False, False, True, False, True, True, True]
