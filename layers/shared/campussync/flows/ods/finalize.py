"""Accounts for a run when it closes."""

from campussync.core.config import configuration
from campussync.core.database import Connection
from campussync.core.flow import Summary
from campussync.core.runs import Run
from campussync.flows.ods import store, withholding
from campussync.flows.ods.domain.models import FLOW
from campussync.flows.ods.settings import OdsSettings

_COUNTS = {
    "restage": ("tables", "staged"),
    "verify": ("different", "compared", "pending"),
    "snapshot": ("taken", "expired"),
    "restore": ("restored",),
}


def summarize(ledger: Connection, run: Run) -> Summary:
    """A worker that is still running is harmless, as each of its writes is fenced."""
    store.drop_tasks(ledger, run.id)
    counts = dict.fromkeys((*_COUNTS.get(run.action, ()), "upserted", "deleted"), 0) | run.counts
    idle = run.action in ("refresh", "poll") and not any(counts.values())
    attention = store.summary(ledger, run.id, "failed", "different")
    has_own_problems = _has_own_problems(ledger, run)
    if run.action == "poll" and has_own_problems:
        attention = ""
    return Summary(counts, attention, idle, has_own_problems=has_own_problems)


def _has_own_problems(ledger: Connection, run: Run) -> bool:
    """Whether all that went wrong concerns single tables or composites, each of which stands by itself."""
    subjects = {note["subject"] for note in store.notes(ledger, run.id) if note["kind"] != "note"}
    if not subjects or (run.stopping_as and run.error_message != store.summary(ledger, run.id, "held")):
        return False
    settings = configuration.at_version(ledger, run.config_version).settings(FLOW, OdsSettings)
    return all(map(settings.includes, subjects - settings.definitions.keys() - {withholding.SUBJECT}))
