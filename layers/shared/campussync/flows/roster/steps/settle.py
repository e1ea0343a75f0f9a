"""The settle stage: finishes a queue that an earlier run left."""

from campussync.core import runs
from campussync.core.runs.steps import Outcome, done
from campussync.flows.roster import finalize, store
from campussync.flows.roster.applying import adoption, batches
from campussync.flows.roster.locking import Worker


def settle_earlier(worker: Worker) -> Outcome:
    """Finish a queue that an earlier run left, so that the mirror is true before anything is compared with it."""
    for plan in store.unfinished(worker.ledger):
        if plan.state == "queued" and not worker.run.is_dry:
            batches.drain(worker, plan)
            with worker.writing():
                store.lock_decisions(worker.ledger)
                plan = store.get(worker.ledger, plan.run_id)
                is_cut_short = plan.is_aborted and store.changes(worker.ledger, plan.run_id, plan.applied_to, rows=1)
                plan.update(worker.ledger, state="held" if is_cut_short else "applied", is_aborted=False)
                if not is_cut_short:
                    adoption.let_go(worker, plan)
                    finalize.keep_problems(worker.ledger, plan, worker.run)
                runs.add_counts(worker.ledger, worker.run.id, {"earlierQueuesSettled": 1})
    return done()
