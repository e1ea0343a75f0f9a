"""A run that ends badly is a problem, until a later run does the same work or a decision makes that needless."""

import json
from collections.abc import Iterable
from typing import Any

from psycopg.types.json import Jsonb

from campussync.core import remedies, runs
from campussync.core.database import Connection
from campussync.core.flow import Flow, Summary
from campussync.core.health import problems
from campussync.core.health.problems import SQL, Problem
from campussync.core.runs import Request, Run

KIND = "run"


def as_problem(run: Run) -> Problem:
    ending = "failed" if run.status == "failed" else f"ended {run.status}"
    what = f"The {'' if run.action == 'run' else f'{run.action} '}run {ending}. {run.error_message}"
    subject = f"{run.action} {json.dumps(run.request.scope, sort_keys=True)}"
    remedy = problems.from_json(run.remedy) or remedies.show_run(run.id)
    return Problem(KIND, subject, what, remedy, cause=run.progress.get("cause", ""), run_id=run.id)


def record(ledger: Connection, flow: Flow, run: Run, summary: Summary) -> None:
    """Call it in the transaction that closes a run which was not dry."""
    problem = as_problem(run)
    stands = run.status == "failed" or (run.status != "succeeded" and not summary.has_own_problems)
    has_worked = run.status in ("succeeded", "partial") and summary.reached_systems
    if has_worked or (stands and run.status == "held"):
        ours = {"flow": flow.name, "kind": KIND, "started_at": run.started_at}
        earlier = {subject: Request.of(*asked) for subject, *asked in ledger.execute(SQL["of_runs"], ours)}
        done = {subject for subject, request in earlier.items() if flow.covers(run.request, request)}
        if not has_worked:  # Its hold takes the place of an older ending of the same work.
            done = {subject for subject in done if flow.covers(earlier[subject], run.request)}
        problems.clear(ledger, flow.name, KIND, done - {problem.subject} if stands else done)
    if stands:
        problems.note(ledger, flow.name, problem)
        request: dict[str, Any] = {"action": run.action, "parameters": Jsonb(run.parameters)}
        is_repeated = run.requested_by == runs.SCHEDULE and run.status != "held"
        place = {"flow": flow.name, "kind": KIND, "subject": problem.subject}
        ledger.execute(SQL["note_request"], place | request | {"is_repeated": is_repeated})


def failures_in_a_row(ledger: Connection, flow: str) -> dict[str, tuple[str, int]]:
    """By subject, the action and the number of bad endings of each problem that a schedule will try again."""
    rows = ledger.execute(SQL["repeated"], {"flow": flow, "kind": KIND})
    return {subject: (action, count) for subject, action, count in rows}


def clear(ledger: Connection, run_ids: Iterable[str]) -> None:
    """A decision has dealt with whatever these runs left."""
    ledger.execute(SQL["clear_runs"], {"kind": KIND, "ids": [*run_ids]})


def clear_holds(ledger: Connection, flow: str) -> None:
    """The flow's systems were adopted, so the runs that were held for want of that need no one any more."""
    ledger.execute(SQL["clear_holds"], {"flow": flow, "kind": KIND, "words": Jsonb(remedies.adopt(flow).words)})
