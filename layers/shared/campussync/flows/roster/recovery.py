"""Brings a restored ledger's mirror up to date, from a list of the latest imports that is kept outside the ledger.

Each import that the ledger has lost is replayed from its backup into the mirror alone. The LMS has had it already,
or gets it from the repair that follows. A partial file that was only held is imported anew, through the guards.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from campussync.core import remedies
from campussync.core.aws import storage
from campussync.core.database import Connection, load_queries
from campussync.core.errors import Hold, PermanentError
from campussync.core.guards.continuity import Guard
from campussync.core.runs import Run
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.models import FLOW
from campussync.flows.roster.store import Plan

SQL = load_queries(__file__, "recovery")

ACTOR = "roster recovery"

_KEY = "counters/roster-imports.json"
_KEPT = 500


@dataclass(frozen=True)
class Entry:
    """An import, which has a `key`, or an undo."""

    run: str
    feed: str
    key: str | None
    partial: bool
    undoes: str | None
    arrived: datetime | None = None
    held: bool = False

    def request(self) -> tuple[str, dict[str, Any]]:
        if self.key:
            return "import", {"key": self.key, "feed": self.feed, "partial": self.partial}
        return "undo", {"runId": self.undoes}


class Replay(NamedTuple):
    lost_run: str
    was_sent: bool
    arrived_at: datetime | None
    """When the file first came. Its backup is younger, and would make the files that wait behind it look late."""


_LIST = TypeAdapter(list[Entry])


def _entries() -> list[Entry]:
    return _LIST.validate_json(storage.read(_KEY) or b"[]")


def note(ledger: Connection, plan: Plan) -> None:
    """Call before any of the plan is sent."""
    if plan.action == "reconcile" or plan.file.get("is_mirror_only"):
        return
    # The list knows a replay by the run that it stands for, since the next restore may lose the replay too.
    undone, own = (replay_of(ledger, run_id) for run_id in (plan.file.get("undoes"), plan.run_id))
    undoes = undone.lost_run if undone and undone.was_sent else plan.file.get("undoes")
    is_held = plan.state == "held"
    entry = Entry(plan.run_id, plan.feed, plan.file.get("key"), not plan.is_full, undoes, plan.arrived_at, is_held)
    if entry not in (entries := _entries()):
        others = (each for each in entries[-_KEPT:] if each.run not in (plan.run_id, own and own.lost_run))
        storage.write(_KEY, _LIST.dump_json([*others, entry]))


def note_taken(ledger: Connection, plan: Plan) -> None:
    """Call before its file leaves its prefix. A restored ledger would otherwise forget the file, and show nothing."""
    will_be_sent = plan.state == "queued" and Tally(plan.planned).total()
    if will_be_sent or (plan.state == "held" and not plan.is_full):
        Guard(ledger, FLOW, {}).advance()
        note(ledger, plan)


def lost(ledger: Connection, feeds: Collection[str], *, was_restored: bool) -> list[Entry]:
    """What came after the last run that the ledger knows and has not been replayed, in the order for its replay."""
    entries, replays = _entries(), ledger.execute(SQL["replays"]).fetchall()
    ids = {"all": [run_id for each in entries for run_id in (each.run, each.undoes)]}
    ids["held"] = [each.run for each in entries if each.held]
    known = {run_id: run_id for [run_id] in ledger.execute(SQL["known"], ids)}
    replayed = {lost_run: run_id for lost_run, run_id, is_done in replays if is_done}
    missing: list[Entry] = []
    taken_back: dict[str | None, Entry] = {}
    for entry in entries if known or replays or was_restored else ():
        if entry.run in known:
            missing = []
        elif entry.run in replayed:
            missing = [each for each in missing if each.held or entry.held or each.feed != entry.feed]
        elif undone := next((each for each in missing if each.run == entry.undoes), None):
            missing.remove(undone)
            taken_back[entry.run] = undone
        elif entry.undoes in taken_back:  # An undo of the undo.
            missing += [replace(taken_back[entry.undoes], run=entry.run)]
        else:
            missing.append(entry)
    own_ids = known | replayed
    found = (replace(each, undoes=own_ids.get(each.undoes)) for each in missing if each.feed in feeds)
    return sorted((each for each in found if each.key or each.undoes), key=lambda each: each.held)


def expect(ledger: Connection, entries: list[Entry]) -> None:
    """From now on, nothing is planned before each of these that was sent is back in the mirror."""
    ledger.execute(SQL["forget_unfinished"])
    ledger.cursor().executemany(SQL["expect"], map(vars, entries))


def assign(ledger: Connection, entry: Entry, run: Run) -> None:
    ledger.execute(SQL["assign"], {"lost_run": entry.run, "run_id": run.id})


def replay_of(ledger: Connection, run_id: str | None) -> Replay | None:
    return next(map(Replay._make, ledger.execute(SQL["of_run"], {"run_id": run_id})), None)


def finish(ledger: Connection, run: Run) -> None:
    """Call it in the transaction that queues or holds a plan. It does nothing unless the run is a replay."""
    ledger.execute(SQL["finish"], {"run_id": run.id})


def waive(ledger: Connection, feed: str) -> None:
    ledger.execute(SQL["waive"], {"feed": feed})


def is_under_way(ledger: Connection) -> bool:
    return bool(ledger.execute(SQL["under_way"], {"actor": ACTOR}).rowcount)


def give_way(ledger: Connection, run: Run) -> None:
    """Call it when it is the run's turn. One that began before `adopt` would be overtaken by the older files."""
    if run.requested_by != ACTOR and is_under_way(ledger):
        raise PermanentError("The run began before the ledger was recovered, so it stopped. Run it again.")


def require_complete(ledger: Connection, run: Run) -> None:
    """A repair from a mirror that lacks an import would take that import back."""
    for [feed] in ledger.execute(SQL["first_missing"], {"run_id": run.id}):
        remedy = remedies.adopt(FLOW)
        raise Hold(
            f"Nothing was changed: the restored ledger still lacks an import of the feed {feed}, whose replay did not "
            f"succeed. Put its cause right, and run `{remedy.command()}`. If its backup is gone, first run "
            f"`campussync roster reset-filter --feed {feed}`.",
            remedy=remedy,
        )
