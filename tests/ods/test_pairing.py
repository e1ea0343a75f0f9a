import pytest

from campussync.core.database.dialects.postgresql import PostgreSQL
from campussync.core.guards import identities
from campussync.flows.ods.context import Context
from campussync.operations import dispatch


def clone(site, cluster, new_database, role):
    name = site.settings[role].rpartition("/")[2].partition("?")[0]
    cluster.sql("postgres", "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
    url = new_database(name)
    site.banner, site.ods = site.another("source"), site.another("target")
    return url


def refuses(site):
    reports = [site.run(action) for action in ("restage", "reload", "refresh", "verify")]
    return all(report.status == "held" and "`campussync ods adopt" in report.errorMessage for report in reports)


@pytest.mark.parametrize("role", ["source", "target"])
def test_a_clone_is_refused_untouched_even_by_a_new_ledger_until_it_is_adopted(simple, cluster, new_database, role):
    simple.banner.execute("DELETE FROM s.t WHERE id = 1")
    simple.configure(**{role: clone(simple, cluster, new_database, role)})
    simple.banner, simple.ods = simple.another("source"), simple.another("target")
    assert refuses(simple)
    simple.ledger.execute("DELETE FROM identities")
    assert refuses(simple)
    assert (simple.logged(), len(simple.rows("s.t"))) == (1, 5)
    simple.ok("adopt")
    assert simple.agrees()
    assert simple.ok("verify").counts["different"] == 0


def test_a_second_ods_cannot_take_the_log_and_adopting_shuts_out_the_first(simple, new_database):
    first, second = simple.settings["target"], new_database()
    simple.banner.execute("DELETE FROM s.t WHERE id = 1")
    simple.ledger.execute("DELETE FROM identities")
    simple.configure(target=second)
    assert refuses(simple)
    assert simple.logged() == 1
    assert simple.connect(second).execute("SELECT FROM pg_namespace WHERE nspname ~ 'campussync'").rowcount == 0
    simple.ok("adopt")
    simple.ledger.execute("DELETE FROM identities")
    simple.configure(target=first)
    assert refuses(simple)


@pytest.mark.parametrize(
    ("side", "rewind"),
    [
        ("banner", "UPDATE campussync_capture.consumer SET acknowledged = acknowledged - 1"),
        ("banner", "DROP SCHEMA campussync_capture CASCADE"),
        ("ods", "UPDATE campussync_ods.origin SET sent = sent - 1, confirmed = confirmed - 1"),
    ],
)
def test_a_restore_in_place_keeps_its_identity_but_not_its_position(simple, side, rewind):
    getattr(simple, side).execute(rewind)
    assert refuses(simple)
    simple.ok("adopt")
    simple.ok("refresh")


def test_a_run_that_is_under_way_when_another_ods_adopts_purges_nothing(simple, before):
    simple.banner.execute("DELETE FROM s.t")
    before(Context, "writing", lambda: simple.banner.execute("UPDATE campussync_capture.consumer SET id = 'another'"))
    before(PostgreSQL, "delete_from_log", lambda: pytest.fail("it purged"))
    assert simple.run("refresh").status == "held"
    assert simple.logged() == 5


def test_a_restored_ledger_a_second_stack_and_a_clone_on_another_host_are_held(simple, monkeypatch):
    for change in (
        lambda: simple.ledger.execute("UPDATE counters SET sent = sent - 1, confirmed = confirmed - 1"),
        lambda: simple.ods.execute("UPDATE campussync.counters SET owner = 'another stack'"),
        lambda: monkeypatch.setattr(identities, "of_server", lambda *_: "clone.example.edu"),
    ):
        simple.banner.execute("UPDATE s.t SET v = v || '+' WHERE id = 1")
        change()
        assert refuses(simple)
        assert (simple.logged(), simple.agrees()) == (1, False)
        simple.ok("adopt")
        assert simple.agrees()
        assert dispatch.call("flows.status", {"flow": "ods"}, "test")[0]["problems"] == []


def test_the_source_cannot_be_its_own_ods(site):
    site.configure(tables=["s.t"], target=site.settings["source"])
    assert "the same database" in site.run("reload").errorMessage


def test_an_adopted_ods_inherits_no_checks_and_no_moment(simple, new_database, before):
    def known():
        [status] = dispatch.call("flows.status", {"flow": "ods"}, "test")
        return bool(status["asOf"]), [bool(each["checkedAt"]) for each in simple.call("checks")]

    simple.ok("verify")
    seen = [known()]
    simple.configure(target=new_database())
    before(Context, "writing", lambda: seen.append(known()))
    simple.ok("adopt")
    assert [*seen, known()] == [(True, [True, True]), (False, [False, False]), (True, [False, False])]


def test_status_shows_a_restored_ledger_first_and_before_any_run(simple):
    simple.ods.execute("DELETE FROM s.t WHERE id = 1")
    simple.run("verify")
    simple.ledger.execute("UPDATE counters SET sent = sent - 1, confirmed = confirmed - 1")
    [status] = dispatch.call("flows.status", {"flow": "ods"}, "test")
    assert [each["remedy"]["words"][1] for each in status["needs"]] == ["adopt", "verify"]
