"""Refuses an approval or an undo of what has changed, in the transaction that records its run.

The run checks again when its turn comes, since an import that was already waiting goes before it.
"""

from campussync.core.calls import Decision
from campussync.core.database import Connection
from campussync.core.errors import BadInput, Conflict
from campussync.core.runs import Run
from campussync.flows.roster import recovery, store
from campussync.flows.roster.store import Plan

_NOT_HELD = {
    "superseded": "is stale: the feed has moved on since it was made. Import the file again for a new plan",
    "rejected": "was rejected",
    "preview": "is only a preview",
    "queued": "is already being applied",
    "applied": "has already been applied",
    "draft": "was never completed",
}


def admit_approval(ledger: Connection, run: Run) -> None:
    store.lock_decisions(ledger)
    plan = approvable(ledger, run.parameters["runId"])
    require_no_approval(ledger, plan, besides=run.id)
    Decision.require_unchanged(run.parameters.get("seen"), plan.stamp, "The plan")


def admit_undo(ledger: Connection, run: Run) -> None:
    if run.requested_by == recovery.ACTOR:
        return
    store.lock_decisions(ledger)
    if other := _pending(ledger, "undo", undoable(ledger, run.parameters["runId"]), run.id):
        raise Conflict(f"Nothing was changed: run {other} is already undoing it.")


def approvable(ledger: Connection, run_id: str) -> Plan:
    plan = store.get(ledger, run_id)
    if not plan.awaits_decision:
        raise Conflict(f"The plan of run {run_id} {_NOT_HELD[plan.state]}.")
    if obstacles := plan.file.get("obstacles"):
        raise BadInput(f"It cannot be approved, because {obstacles[0].rstrip('.')}. Then import the file again.")
    return plan


def undoable(ledger: Connection, run_id: str) -> Plan:
    plan = store.get(ledger, run_id)
    latest, _ = store.latest_of_feed(ledger, plan.feed)
    if plan.run_id != latest:
        instead = f", which is run {latest}" if latest else ", and it has none"
        raise Conflict(f"Only the latest import that changed the feed {plan.feed} can be undone{instead}.")
    return plan


def require_no_approval(ledger: Connection, plan: Plan, besides: str = "") -> None:
    """An approved plan stays held until its run reaches it."""
    if approval := _pending(ledger, "approve", plan, besides):
        raise Conflict(f"Nothing was changed: the plan has been approved, and run {approval} is about to apply it.")


def _pending(ledger: Connection, action: str, plan: Plan, besides: str) -> str | None:
    values = {"action": action, "names": [plan.run_id, plan.applied_by], "besides": besides}
    return next((run_id for [run_id] in ledger.execute(store.SQL["pending_decision"], values)), None)
