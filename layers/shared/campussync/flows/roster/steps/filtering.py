"""The filter stage: compares the staged file with the mirror and then with the LMS, and writes the plan."""

from campussync.core.runs.steps import Outcome, done
from campussync.flows.roster import mirror, recovery, session, store, systems, waiting_files
from campussync.flows.roster.applying.replacements import Replacements
from campussync.flows.roster.domain.comparison import Scope
from campussync.flows.roster.domain.cut_over import excesses as overwrites
from campussync.flows.roster.domain.records import MEMBERSHIPS
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.locking import Worker
from campussync.flows.roster.planning import cut_over, enrolment_ids, guards, leftovers, spot_check, unmirrored
from campussync.flows.roster.planning.differences import Differences
from campussync.flows.roster.store import Plan

_COMPARED = "compared"


def compare(worker: Worker) -> Outcome:
    ledger = worker.ledger
    plan = store.of_run(ledger, worker.run.id)
    if plan is None or worker.step.checkpoint is True:
        return done()
    with session.connect(worker, plan) as target:
        systems.guard(ledger, target).check()
        recovery.require_complete(ledger, worker.run)
        if not worker.step.checkpoint:
            if not worker.replay:
                waiting_files.require_turn(ledger, worker.settings, worker.run, plan)
                if target.database() is None:
                    spot_check.check(worker, plan)
            _write_plan(worker, plan, unmirrored.look_up(worker, plan, target))
        if not worker.is_mirror_only:
            cut_over.survey(worker, plan, target)
    reasons = [plan.hold, *plan.file.get("obstacles", ())]
    reasons += overwrites(Tally(plan.planned), mirror.totals(ledger, plan.feed))
    with worker.writing():
        plan.update(ledger, hold="; ".join(reason.rstrip(".") for reason in reasons if reason))
        if worker.run.is_dry:
            Replacements(ledger, plan).foresee()
        worker.step.save(True)
    return done()


def _write_plan(worker: Worker, plan: Plan, outside: unmirrored.Unmirrored) -> None:
    ledger, reasons = worker.ledger, list[str]()
    with worker.writing():
        harm = Differences(worker, plan, outside).write_plan() if plan.action != "reconcile" else None
        late = guards.lateness(ledger, plan)
        if worker.is_mirror_only:  # It passed the guards, or was approved, when it first came.
            late = ""
        else:
            reasons += guards.excesses(ledger, plan, worker.feed(plan).limits, harm)
            reasons += leftovers.excesses(plan)
        if late and Tally(plan.planned).total():
            reasons.append(late)
        if plan.action == "import" and not worker.run.is_dry:
            enrolment_ids.remember(ledger, plan.feed, are_all=Scope.of(plan.scope).misses(MEMBERSHIPS) and not reasons)
        file = plan.file | {
            "follows": store.latest_of_feed(ledger, plan.feed)[1],
            "has_looked_up_all": not outside.problems,
        }
        plan.update(ledger, hold="; ".join(reasons), is_late=bool(late), file=file)
        worker.step.save(_COMPARED)
