"""Brings a restored ledger's mirror up to date, from a list of the latest imports that is kept outside the ledger.

Each import that the ledger has lost is replayed from its backup into the mirror alone: the LMS has had it already.
"""

from datetime import datetime
from typing import Any

from pydantic_core import from_json, to_json

from campussync.core.aws import storage
from campussync.core.database import Connection
from campussync.core.errors import PermanentError
from campussync.core.runs import Run
from campussync.flows.roster.store import SQL, Plan

ACTOR = "roster recovery"

_KEY = "counters/roster-imports.json"
_KEPT = 500

Entry = dict[str, Any]


def is_replay(run: Run) -> bool:
    return run.requested_by == ACTOR


def give_way(ledger: Connection, run: Run) -> None:
    """Runs work in order, so one that began before `adopt` would have its file overtaken by the replays' older ones."""
    ours = {"actor": ACTOR, "started_at": run.started_at}
    if not is_replay(run) and ledger.execute(SQL["later_replay"], ours).rowcount:
        raise PermanentError("The run began before the ledger was recovered, so it stopped. Run it again.")


def _entries() -> list[Entry]:
    entries: list[Entry] = from_json(storage.read(_KEY) or b"[]")
    return entries


def note(plan: Plan) -> None:
    """Call before any of the plan is sent."""
    entries = _entries()
    if plan.action != "reconcile" and all(entry["run"] != plan.run_id for entry in entries):
        entry: Entry = {"run": plan.run_id, "feed": plan.feed, "key": plan.file.get("key"), "partial": not plan.is_full}
        entry |= {"undoes": plan.file.get("undoes"), "arrived": plan.arrived_at}
        storage.write(_KEY, to_json([*entries[-_KEPT:], entry]))


def first_arrival(key: str) -> datetime | None:
    """Of a file that is replayed. Its backup is younger, and would make the files that wait behind it look late."""
    times = (entry.get("arrived") for entry in _entries() if entry["key"] == key)
    return next((datetime.fromisoformat(each) for each in times if each), None)


def lost(ledger: Connection, *, was_restored: bool) -> list[tuple[str, dict[str, Any]]]:
    """The action and arguments of each run that came after the last one that the ledger knows, oldest first."""
    entries = _entries()
    query = "SELECT run_id FROM roster_plans WHERE run_id = ANY (%s) AND applied_by IS NOT NULL"
    known = {run_id for [run_id] in ledger.execute(query, [[entry["run"] for entry in entries]])}
    missing: list[Entry] = []
    for entry in entries if known or was_restored else ():
        if entry["run"] in known:
            missing = []
        elif undone := next((each for each in missing if each["run"] == entry["undoes"]), None):
            missing.remove(undone)
        else:
            missing.append(entry)
    return [
        ("import", {name: each[name] for name in ("key", "feed", "partial")})
        if each["key"]
        else ("undo", {"runId": each["undoes"]})
        for each in missing
        if each["key"] or each["undoes"] in known
    ]
