"""Brings a restored ledger's mirror up to date, from a list of the latest imports that is kept outside the ledger.

Each import that the ledger has lost is replayed from its backup into the mirror alone. The LMS has had it already,
or gets it from the repair that follows. A partial file that was only held is imported anew, through the guards.
"""

from datetime import datetime
from typing import Any

from pydantic_core import from_json, to_json

from campussync.core.aws import storage
from campussync.core.database import Connection
from campussync.core.errors import PermanentError
from campussync.core.guards.continuity import Guard
from campussync.core.runs import Run
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.models import FLOW
from campussync.flows.roster.store import SQL, Plan

ACTOR = "roster recovery"
_ACTOR_FOR_HELD = f"{ACTOR} of a held file"

_KEY = "counters/roster-imports.json"
_KEPT = 500

Entry = dict[str, Any]


def is_replay(run: Run) -> bool:
    return run.requested_by == ACTOR


def is_recovery(run: Run) -> bool:
    return run.requested_by in (ACTOR, _ACTOR_FOR_HELD)


def give_way(ledger: Connection, run: Run) -> None:
    """Runs work in order, so one that began before `adopt` would have its file overtaken by the replays' older ones."""
    ours = {"actor": ACTOR, "started_at": run.started_at}
    if not is_recovery(run) and ledger.execute(SQL["later_replay"], ours).rowcount:
        raise PermanentError("The run began before the ledger was recovered, so it stopped. Run it again.")


def _entries() -> list[Entry]:
    entries: list[Entry] = from_json(storage.read(_KEY) or b"[]")
    return entries


def note(plan: Plan) -> None:
    """Call before any of the plan is sent."""
    entries, is_held = _entries(), plan.state == "held"
    known = [entry.get("held", False) for entry in entries if entry["run"] == plan.run_id]
    if plan.action != "reconcile" and known != [is_held]:
        entry: Entry = {"run": plan.run_id, "feed": plan.feed, "key": plan.file.get("key"), "partial": not plan.is_full}
        entry |= {"undoes": plan.file.get("undoes"), "arrived": plan.arrived_at, "held": is_held}
        storage.write(_KEY, to_json([*(each for each in entries[-_KEPT:] if each["run"] != plan.run_id), entry]))


def note_taken(ledger: Connection, plan: Plan) -> None:
    """Call before its file leaves its prefix. A restored ledger would otherwise forget the file, and show nothing."""
    will_be_sent = plan.state == "queued" and Tally(plan.planned).total()
    if will_be_sent or (plan.state == "held" and not plan.is_full):
        Guard(ledger, FLOW, {}).advance()
        note(plan)


def first_arrival(key: str) -> datetime | None:
    """Of a file that is replayed. Its backup is younger, and would make the files that wait behind it look late."""
    times = (entry.get("arrived") for entry in _entries() if entry["key"] == key)
    return next((datetime.fromisoformat(each) for each in times if each), None)


def lost(ledger: Connection, *, was_restored: bool) -> list[tuple[str, dict[str, Any], str]]:
    """The action, arguments and actor of each run that came after the last one that the ledger knows, in order."""
    entries = _entries()
    ids = {"all": [each["run"] for each in entries], "held": [each["run"] for each in entries if each.get("held")]}
    known = {run_id for [run_id] in ledger.execute(SQL["known_imports"], ids)}
    missing: list[Entry] = []
    for entry in entries if known or was_restored else ():
        if entry["run"] in known:
            missing = []
        elif undone := next((each for each in missing if each["run"] == entry["undoes"]), None):
            missing.remove(undone)
        else:
            missing.append(entry)
    return [
        ("import", {name: each[name] for name in ("key", "feed", "partial")}, _actor(each))
        if each["key"]
        else ("undo", {"runId": each["undoes"]}, ACTOR)
        for each in sorted(missing, key=lambda each: each.get("held", False))
        if each["key"] or each["undoes"] in known
    ]


def _actor(entry: Entry) -> str:
    return _ACTOR_FOR_HELD if entry.get("held") else ACTOR
