"""The queue stage: queues a plan, or holds it for a decision."""

from campussync.core.errors import Hold
from campussync.core.runs.steps import Outcome, done
from campussync.flows.roster import admission, recovery, store, systems, waiting_files
from campussync.flows.roster.domain.records import KINDS
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.locking import Worker
from campussync.flows.roster.models import ApproveArguments
from campussync.flows.roster.planning import spot_check
from campussync.flows.roster.sources import inbox
from campussync.flows.roster.store import SQL, Plan


def enqueue(worker: Worker) -> Outcome:
    ledger, run = worker.ledger, worker.run
    plan = store.of_run(ledger, run.id)
    if plan is None and run.action != "approve":
        return done()
    is_preview = run.is_dry or (run.action == "reconcile" and not run.parameters["repair"])
    if plan is None:  # The filter stage has just checked for any other run.
        _check_target(worker)
    with worker.writing():
        store.lock_decisions(ledger)
        if plan is None:
            plan = admission.approvable(ledger, worker.step.arguments(ApproveArguments).run_id)
            ledger.execute(SQL["copy_problems"], {"from": plan.run_id, "to": run.id})
            _queue(worker, plan)
        elif plan.state == "draft" and (is_preview or plan.hold):
            plan.update(ledger, state="preview" if is_preview else "held")
            if plan.state == "held" and plan.is_full and not plan.is_late:
                ledger.execute(SQL["supersede"], {"feed": plan.feed, "run_id": plan.run_id})
        elif plan.state == "draft":
            _queue(worker, plan)
        recovery.finish(ledger, run)
        ledger.execute("TRUNCATE roster_staging")
    if plan.file.get("landed"):
        recovery.note_taken(ledger, plan)
        inbox.release(plan.file)  # Only now is everything in the file safe.
        waiting_files.collect(ledger, worker.settings, run)
    if plan.hold and run.is_dry:
        raise Hold(f"A real run would be held: {plan.hold}.")
    if plan.hold and plan.run_id == run.id and not is_preview:
        decide = f"`campussync roster approve {run.id}` or `reject {run.id}`, with a --reason"
        then = "put that right and import the file again" if plan.file.get("obstacles") else decide
        raise Hold(
            f"Nothing was applied, because {plan.hold}. See `campussync roster plan {run.id}`, then {then}.",
            remedy=store.review(run.id),
        )
    return done()


def _check_target(worker: Worker) -> None:
    with worker.settings.open_target() as target:
        systems.guard(worker.ledger, target).check()
        recovery.require_complete(worker.ledger, worker.run)
        if target.database() is None:
            approved = admission.approvable(worker.ledger, worker.step.arguments(ApproveArguments).run_id)
            spot_check.check(worker, approved)


def _queue(worker: Worker, plan: Plan) -> None:
    planned = Tally(plan.planned)
    applied = plan.applied or {kind: {"rejected": planned.of[kind]["rejected"]} for kind in KINDS}
    if worker.is_mirror_only:
        plan.update(worker.ledger, file=plan.file | {"is_mirror_only": True})
    plan.update(worker.ledger, state="queued", applied_by=worker.run.id, applied=applied, is_aborted=False)
    if plan.action != "reconcile" and (planned.total() or not plan.is_late):
        times = {"arrived_at": plan.arrived_at, "exported_at": plan.exported_at}
        values = {"feed": plan.feed, "run_id": plan.run_id, "action": plan.action, "changes": planned.total() > 0}
        worker.ledger.execute(SQL["note_queued"], values | times)
        if plan.is_full or planned.total():
            worker.ledger.execute(SQL["supersede"], values)
