"""Reopens only the courses that the feed itself closed. One that was already closed in the LMS stays so."""

from typing import Any

from campussync.core.database import load_queries
from campussync.flows.roster import reading
from campussync.flows.roster.domain.records import GROUPS, Change
from campussync.flows.roster.locking import Worker
from campussync.flows.roster.store import Plan
from campussync.flows.roster.targets import Target

SQL = load_queries(__file__, "closings")


def note(worker: Worker, plan: Plan, target: Target[Any], changes: list[Change]) -> None:
    """Before a batch of groups is sent. One that is sent again must not take its own work for a teacher's."""
    closing = [c for c in changes if c.closes and c.before and c.before.active and c.before.is_taught]
    if not closing or plan.file.get("closings_noted_to") == plan.sent_to:
        return
    found = reading.read(target, GROUPS, {c.old_key or c.key: c.before._replace(active=False) for c in closing})
    were_open = [c.key for c in closing if not (seen := found.get(c.old_key or c.key)) or seen.value.active]
    with worker.writing():
        worker.ledger.execute(SQL["note"], {"keys": [c.key for c in closing], "open": were_open}, prepare=False)
        plan.update(worker.ledger, file=plan.file | {"closings_noted_to": plan.sent_to})


def not_ours(worker: Worker, changes: list[Change]) -> set[str]:
    """The groups that these changes would reopen, and that someone else closed."""
    opening = {
        c.old_key or c.key: c.key for c in changes if c.after and c.after.active and not (c.before and c.before.active)
    }
    return {opening[key] for [key] in worker.ledger.execute(SQL["were_closed"], {"keys": list(opening)}, prepare=False)}
