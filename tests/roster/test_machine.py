"""Through the real state machine, bucket and command line."""

import json

import pytest

from campussync.flows.roster.sample.college import College
from tests.roster.files import document, person, school
from tests.support.stack import campussync, eventually


@pytest.fixture
def roster(stack):
    stack.configure()
    stack.call("roster.reset_filter", reason="test", disown=True)
    stack.sql("lms", "TRUNCATE lms.persons, lms.groups, lms.memberships, lms.group_links")
    return stack


def _active(stack):
    return stack.sql("lms", "SELECT count(*) FROM lms.persons WHERE status = 'active'")[0][0]


def _drop(stack, key, content):
    stack.aws("s3").put_object(Bucket=stack.client.outputs["RosterBucket"], Key=key, Body=content)


def _is_quiet(stack):
    listed = stack.aws("s3").list_objects_v2(Bucket=stack.client.outputs["RosterBucket"], Prefix="incoming/")
    return not listed.get("Contents") and not stack.call("runs.list", flow="roster", status="running")


def test_import_hold_approve_and_undo_from_the_command_line(roster, tmp_path):
    (full := tmp_path / "full.xml").write_text(document(*school(30)))
    (half := tmp_path / "half.xml").write_text(document(*school(15)))
    first = json.loads(roster.cli("roster", "import", full, "--json").stdout)
    assert first["counts"]["persons"] == {"inserted": 30, "updated": 0, "deleted": 0, "rejected": 0}
    assert roster.call("runs.list", flow="roster")[0]["runId"] == first["runId"]
    stages = [stage["name"] for stage in roster.call("runs.show", runId=first["runId"])["stages"]]
    assert stages == ["settle", "data foundation", "filter", "queue", "apply", "end"]
    held = roster.cli("roster", "import", half)
    assert (held.returncode, "suspend person P16" in held.stdout, _active(roster)) == (3, True, 30)
    [plan] = roster.call("roster.held")
    assert (roster.cli("roster", "approve", plan["runId"], "--reason", "term ended").returncode, _active(roster)) == (
        0,
        15,
    )
    assert (roster.cli("roster", "undo", plan["runId"]).returncode, _active(roster)) == (0, 30)
    assert roster.cli("roster", "reset-filter", "--reason", "test", input="n\n").returncode == 2


def test_a_landed_file_is_imported_once_backed_up_and_kept_out_of_logs(roster):
    secret = person("P9", "Zzyzx").replace("<userid>", '<userid password="hunter2">')
    _drop(roster, "incoming/night 1+.xml", document(*school(), secret, person("Qqq7", "", given="")))
    eventually(lambda: _is_quiet(roster))
    [run] = roster.call("runs.list", flow="roster", limit=1)
    assert (run["status"], run["requestedBy"], _active(roster)) == ("partial", "S3", 4)
    backup = roster.call("roster.plan", runId=run["runId"])["backupKey"]
    assert (
        b"hunter2"
        in roster.aws("s3").get_object(Bucket=roster.client.outputs["RosterBucket"], Key=backup)["Body"].read()
    )

    repeat = roster.execute_by_hand("roster", {"trigger": "S3"})
    assert json.loads(repeat["output"])["counts"]["persons"]["inserted"] == 0
    assert "mode" in roster.execute_by_hand("roster", {"mode": "full"})["cause"]
    seen = roster.everything_observable()
    assert not any(private in seen for private in ("hunter2", "Zzyzx", "Qqq7"))
    assert "hunter2" not in str(roster.sql("ledger", "SELECT * FROM roster_changes"))


def test_a_killed_worker_loses_and_repeats_nothing(roster, tmp_path):
    with roster.database("lms") as lms, lms.transaction():
        lms.execute("LOCK lms.memberships")
        _drop(roster, "incoming/a.xml", College(200, 20, 10).write(tmp_path / "a.xml").read_bytes())
        eventually(lambda: _active(roster) == 200)
        for worker in roster.workers("RosterStage"):
            worker.kill()
    eventually(lambda: _is_quiet(roster))
    [run] = roster.call("runs.list", flow="roster", limit=1)
    assert (run["status"], [kind["inserted"] for kind in run["counts"].values()]) == ("succeeded", [200, 20, 200])
    assert roster.sql("lms", "SELECT count(*) FROM lms.memberships") == [(200,)]


def test_check_needs_no_stack(tmp_path):
    (file := tmp_path / "roster.xml").write_text(document(*school()))
    summary = json.loads(campussync("roster", "check", file, "--json", home=tmp_path).stdout)
    assert {"persons": 3, "groups": 1, "memberships": 3, "warnings": []}.items() <= summary.items()
    assert campussync("roster", "check", tmp_path / "none.xml", home=tmp_path).returncode == 2
