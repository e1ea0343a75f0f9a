"""Accounts for a roster run when it closes, keeps each feed's standing problems, and forgets old runs."""

from campussync.core import remedies
from campussync.core.database import Connection
from campussync.core.flow import Summary
from campussync.core.health import comparisons, problems, run_endings
from campussync.core.health.problems import Problem
from campussync.core.remedies import Remedy
from campussync.core.runs import Request, Run, leases
from campussync.flows.roster import store
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.models import FLOW
from campussync.flows.roster.planning import leftovers
from campussync.flows.roster.store import Plan

KINDS = ACCESS, DRIFT, INVALID, REFUSED, UNREADABLE = "access", "drift", "invalid", "refused", "unreadable"
"""The kinds of problem. The subject of each is a feed."""


def summarize(ledger: Connection, run: Run) -> Summary | None:
    if leases.has_worker(ledger, run.id):
        return None
    plan = store.of_run(ledger, run.id)
    if plan is None or plan.state == "draft":
        if plan and plan.file.get("is_unreadable") and not run.is_dry:
            what = f"A file of the feed {plan.feed} could not be read. {run.error_message}"
            _note(ledger, UNREADABLE, plan, run, what, cause=run.progress.get("cause", ""))
        return Summary(Tally().reported() | run.counts, idle=plan is None and not run.counts)
    if plan.state == "queued" and ledger.execute(store.SQL["was_aborted"], {"id": run.id}).rowcount:
        # Any other interrupted queue is finished by the next run, but someone wanted this one stopped.
        plan.update(ledger, is_aborted=True, hold="it was aborted part of the way through")
    tally = Tally(plan.applied if plan.applied_by == run.id else plan.planned)
    attention = ""
    if plan.action == "reconcile" and plan.state == "preview" and tally.total():
        attention = (
            f"The LMS differs from what was imported in {tally.total():,} records. Nothing was changed. See "
            f"`campussync roster plan {run.id}`; `{repair(plan.feed).command()}` puts them back."
        )
    elif rejected := tally.total("rejected"):
        attention = f"Records rejected: {rejected:,}. `campussync runs show {run.id}` says why."
    if not run.is_dry and plan.state in ("preview", "applied"):
        keep_problems(ledger, plan, run)
    return Summary(tally.reported() | run.counts, attention, has_own_problems=plan.awaits_decision or bool(attention))


def repair(feed: str) -> Remedy:
    return remedies.start_run(FLOW, "reconcile", "--feed", feed, "--repair", feed=feed, repair="true")


def keep_problems(ledger: Connection, plan: Plan, run: Run) -> None:
    """For a plan that has been applied to its end, or a comparison that has ended."""
    if plan.action == "reconcile":
        _after_reconcile(ledger, plan, run)
        return
    applied, feed = Tally(plan.applied), plan.feed
    invalid = Tally(plan.planned).total("rejected")
    # A partial file says nothing of what an earlier one got wrong, but it does try the LMS's refusals again.
    problems.clear(ledger, FLOW, REFUSED, [feed])
    problems.clear(ledger, FLOW, ACCESS, [feed])
    for kind in (INVALID, UNREADABLE) if plan.is_full else ():
        problems.clear(ledger, FLOW, kind, [feed])
    if invalid:
        _note(ledger, INVALID, plan, run, f"Records of the feed {feed} that cannot be used: {invalid:,}.")
    if refused := applied.total("rejected") - invalid - applied.total("kept access"):
        _note(ledger, REFUSED, plan, run, f"Changes of the feed {feed} that the LMS refused: {refused:,}.")
    if kept := applied.total("kept access"):
        what = f"Removals of the feed {feed} that did not take effect, so that access remains: {kept:,}."
        _note(ledger, ACCESS, plan, run, " ".join([what, *plan.file.get("access_causes", ())]))
    leftovers.settle(ledger, plan)
    values = {"feed": feed, "run_id": plan.run_id, "is_full": plan.is_full, "etag": plan.file.get("etag")}
    run_endings.clear(ledger, [run_id for [run_id] in ledger.execute(store.SQL["made_good"], values) if run_id])


def _after_reconcile(ledger: Connection, plan: Plan, run: Run) -> None:
    different, repaired = (
        Tally(plan.planned).total() + plan.file.get("different_before", 0),
        Tally(plan.applied).total(),
    )
    if is_complete := plan.file.get("is_complete", True):
        comparisons.record(ledger, FLOW, plan.feed, run.id, different=different, repaired=repaired)
    if left := different - repaired:
        what = f"Records in which the LMS differs from what the feed {plan.feed} imported: {left:,}."
        _note(ledger, DRIFT, plan, run, what, store.review(plan.run_id))
    elif is_complete:
        problems.clear(ledger, FLOW, DRIFT, [plan.feed])


def _note(
    ledger: Connection, kind: str, plan: Plan, run: Run, what: str, remedy: Remedy | None = None, cause: str = ""
) -> None:
    run_id = plan.applied_by or run.id
    problems.note(
        ledger, FLOW, Problem(kind, plan.feed, what, remedy or remedies.show_run(run_id), cause=cause, run_id=run_id)
    )


def covers(later: Request, earlier: Request) -> bool:
    """What a run left undone with a file is cleared by `keep_problems`, which knows the feed."""
    if earlier.action == "reconcile":
        is_same_feed = later.scope.get("feed") == earlier.scope.get("feed") or "feed" not in earlier.scope
        return (
            later.action == "reconcile"
            and is_same_feed
            and later.scope.get("repair", 0) >= earlier.scope.get("repair", 0)
        )
    if earlier.action == "import" and "key" not in earlier.scope:
        return later.action == "import" and "key" not in later.scope
    return later == earlier


def forget(ledger: Connection, run_ids: list[str]) -> list[str]:
    needed = {run_id for row in ledger.execute(store.SQL["needed"]) for run_id in row}
    ledger.execute("DELETE FROM roster_changes WHERE run_id = ANY (%s)", [list(set(run_ids) - needed)])
    return sorted(needed.intersection(run_ids))
