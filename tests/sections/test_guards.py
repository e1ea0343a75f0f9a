import psycopg
import pytest

from campussync.flows.sections.adapters.database import SchedulingDatabase
from campussync.flows.sections.sample import fill_peoplesoft
from tests.sections.conftest import hold_of

LAST_HUNDRED = range(10141, 10241)


@pytest.mark.parametrize("batch_size", [2000, 40])
@pytest.mark.parametrize("arguments", [{"action": "sync"}, {"action": "resync", "term": "2268"}])
def test_a_mass_deletion_is_held_whole_until_it_is_allowed(site, monkeypatch, batch_size, arguments):
    monkeypatch.setattr(SchedulingDatabase, "batch_size", batch_size)
    site.delete(*LAST_HUNDRED)
    waiting = site.audit_rows()
    held, dry = site.run(**arguments), site.run(**arguments, dryRun=True)
    assert (held.status, dry.status, dry.counts["deleted"]) == ("held", "held", 100)
    assert "--allow-deletions 100 " in held.error_message
    assert site.run(**arguments, allowDeletions=99, reason="too few").status == "held"
    assert "needs a reason" in site.run(**arguments, allowDeletions=100).error_message
    assert (site.count(), site.audit_rows()) == (300, waiting)
    assert site.run(**arguments, allowDeletions=100, reason="programme closed").counts["deleted"] == 100
    site.delete(10002)
    assert site.run().status == "succeeded"
    site.assert_in_step()


@pytest.mark.parametrize("batch_size", [2000, 40])
def test_an_allowance_covers_only_what_its_hold_found(site, monkeypatch, batch_size):
    def allow(hold):
        return site.run(allowDeletions=100, seen=hold, reason="programme closed")

    monkeypatch.setattr(SchedulingDatabase, "batch_size", batch_size)
    site.change("UPDATE ps_class_tbl SET class_stat = 'X'", *LAST_HUNDRED)
    first = hold_of(site.run())
    site.change("UPDATE ps_class_tbl SET class_stat = 'A'", 10240)
    site.change("UPDATE ps_class_tbl SET class_stat = 'X'", 10140)
    assert (allow([]).status, (other_sections := allow(first)).status) == ("held", "held")
    assert "cancelled" not in site.held("status", 10140, *LAST_HUNDRED)
    site.delete(*range(10140, 10240))
    assert ((worse := allow(hold_of(other_sections))).status, site.count()) == ("held", 300)
    assert (allow(hold_of(worse)).status, site.count()) == ("succeeded", 200)


def test_a_held_sync_shows_what_waits(site):
    site.delete(*LAST_HUNDRED)
    assert (site.run().status, site.call("standing")["backlog"]) == ("held", site.audit_rows())


def test_a_mass_deletion_that_trickles_in_is_held_too(site):
    statuses = []
    for first in (10101, 10111, 10121):
        site.delete(*range(first, first + 10))
        statuses.append(site.run().status)
    assert (statuses, site.count()) == (["succeeded", "succeeded", "held"], 280)
    site.ledger.execute("UPDATE section_losses SET at = at - interval '2 hours'")
    assert site.run().status == "succeeded"


def test_emptied_meetings_are_held_and_the_hold_ends_when_they_are_put_back(site):
    site.source.execute("CREATE TABLE backup AS TABLE ps_class_mtg_pat; TRUNCATE ps_class_mtg_pat")
    assert site.run().status == "held"
    assert site.held("room", 10002) == ["HUM102"]
    site.source.execute("INSERT INTO ps_class_mtg_pat TABLE backup")
    assert site.run().status == "succeeded"
    site.assert_in_step()


@pytest.mark.parametrize("other", ["source", "target"])
def test_another_database_is_held_until_it_is_adopted(site, new_database, other):
    clone = new_database()
    with psycopg.connect(clone, autocommit=True) as database:
        fill_peoplesoft(database)
    site.configure(**{other: clone if other == "source" else {"kind": "database", "url": clone}})
    site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10002)
    run = site.run()
    assert (run.status, site.audit_rows(), "sections adopt" in run.error_message) == ("held", 1, True)
    site.call("adopt", reason="moved")
    assert site.run().status == ("succeeded" if other == "source" else "partial")  # The new target lacks the terms.
    assert [site.run("resync", term=term).status for term in ("2268", "2272")][-1] == "succeeded"


def test_a_source_that_is_not_peoplesoft_is_not_remembered(new_site):
    new_site.configure(source=new_site.target_url)
    assert "campussync doctor" in new_site.run().error_message
    new_site.configure()
    assert new_site.run().status == "succeeded"
