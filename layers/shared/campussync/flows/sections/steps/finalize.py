"""Accounts for a run when it closes."""

from campussync.core.database import Connection
from campussync.core.flow import Summary
from campussync.core.runs import Request, Run, leases
from campussync.flows.sections import store
from campussync.flows.sections.replication import terms

_WORK = ("auditRows", "upserted", "deleted", "parked")
_VERIFIED = ("compared", "different", "repaired")
_ADVICE = {
    "parked": "The target rejected {:,} of the sections. Retries go on; `campussync sections parked` says why.",
    "unreadable": "{:,} audit rows named no section. Check what writes them, then `campussync sections resync`.",
    "missingTerms": "The target lacks {:,} of the terms that it was given. `campussync doctor` names them.",
}


def summarize(ledger: Connection, run: Run) -> Summary | None:
    if leases.has_worker(ledger, run.id):
        return None
    always = _VERIFIED if run.action == "verify" else (*_WORK, "unchanged")
    counts = dict.fromkeys(always, 0) | {name: count for name, count in run.counts.items() if count}
    attention = [text.format(counts[name]) for name, text in _ADVICE.items() if counts.get(name)]
    if remaining := counts.get("different", 0) - counts.get("repaired", 0):
        attention.insert(0, f"Sections that differ: {remaining:,}. `campussync sections differences` lists them.")
    # A poller leaves this to `status`, or each minute would add a run to the history.
    if run.action in ("sync", "resync") and not run.is_dry and (missing := terms.missing(ledger)):
        attention.append(terms.missing_problem(missing).what)
    in_trouble = run.action == "poll" and store.poller_state(ledger).trouble is not None
    return Summary(
        counts,
        " ".join(attention),
        idle=not any(counts.get(name) for name in (*_WORK, "compared")),
        has_own_problems=in_trouble or not (run.stopping_as or counts.get("unreadable")),
        reached_systems=not in_trouble and (run.action != "verify" or bool(counts["compared"])),
    )


def covers(later: Request, earlier: Request) -> bool:
    """A poller and `sync` do the same work. A term that was loaded or repaired whole needs no other run."""
    if {later.action, earlier.action} <= {"poll", "sync"}:
        return True
    if later.action not in ("resync", "verify") or earlier.action not in ("resync", "verify"):
        return False
    term = later.scope.get("term")
    # A verify of every term leaves out one whose first load never happened.
    is_as_wide = term == earlier.scope.get("term") or (term is None and earlier.action == "verify")
    return is_as_wide and (_writes(later) or not _writes(earlier))


def _writes(request: Request) -> bool:
    return request.action == "resync" or bool(request.scope.get("repair"))
