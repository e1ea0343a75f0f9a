"""The end stage: closes the queue."""

from campussync.core.runs import executions
from campussync.core.runs.steps import Outcome, done
from campussync.flows.roster import store, waiting_files
from campussync.flows.roster.applying import adoption
from campussync.flows.roster.definition import FLOW
from campussync.flows.roster.locking import Worker
from campussync.flows.roster.models import ReconcileArguments


def end(worker: Worker) -> Outcome:
    if (plan := store.of_run(worker.ledger, worker.run.id)) and plan.state == "queued":
        with worker.writing():
            plan.update(worker.ledger, state="applied")
            adoption.let_go(worker, plan)
    if worker.run.action == "approve":
        waiting_files.collect(worker.ledger, worker.settings, worker.run)
    if worker.run.action == "reconcile" and not worker.step.checkpoint:
        _reconcile_other_feeds(worker)
    return done()


def _reconcile_other_feeds(worker: Worker) -> None:
    """A run compares one feed, and a flow has one schedule for each action."""
    request, run = worker.step.arguments(ReconcileArguments), worker.run
    worker.step.save(True)
    for feed in list(worker.settings.feeds)[1:] if request.is_of_every_feed else ():
        executions.start(worker.ledger, FLOW, run.action, run.parameters | {"feed": feed}, run.requested_by, run.reason)
