"""What verify last found in each table and composite. A difference stands until that one is right."""

from collections.abc import Collection

from campussync.core import remedies
from campussync.core.database import Connection
from campussync.core.health import comparisons, problems
from campussync.core.health.problems import Problem
from campussync.core.runs import Run
from campussync.flows.ods.domain.models import FLOW

KIND = "different"


def note_difference(ledger: Connection, run: Run, subject: str, what: str) -> None:
    remedy = remedies.start_run(FLOW, "verify", "--repair", repair="on")
    problems.note(ledger, FLOW, Problem(KIND, subject, f"{subject}: {what}", remedy, run_id=run.id))


def record(ledger: Connection, run: Run, subject: str, *, different: int, repaired: int) -> None:
    """The whole of a table or composite has been compared."""
    if not run.is_dry:
        comparisons.record(ledger, FLOW, subject, run.id, different=different, repaired=repaired)
        ledger.execute("DELETE FROM ods_unchecked WHERE subject = %s", [subject])
        if different == repaired:
            clear(ledger, [subject])


def clear(ledger: Connection, subjects: Collection[str]) -> None:
    """These have been copied or computed afresh."""
    problems.clear(ledger, FLOW, KIND, subjects)


def keep_only(ledger: Connection, subjects: Collection[str]) -> None:
    problems.keep_only(ledger, FLOW, KIND, subjects)
    comparisons.keep_only(ledger, FLOW, subjects)
    ledger.execute("DELETE FROM ods_unchecked WHERE subject <> ALL (%s)", [list(subjects)])


def forget(ledger: Connection) -> None:
    """Every table is about to be copied afresh, perhaps into another ODS. No earlier comparison says anything of it."""
    comparisons.keep_only(ledger, FLOW, ())
    ledger.execute("DELETE FROM ods_unchecked")
