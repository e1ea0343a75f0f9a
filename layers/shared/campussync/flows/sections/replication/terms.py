"""The terms that the target was given, and which of them are in doubt.

When a term vanishes from the target, audit rows bring back only the sections that change. So it counts as missing
until it is loaded again.
"""

from collections.abc import Collection, Iterable

from campussync.core import remedies
from campussync.core.database import Connection
from campussync.core.health import problems
from campussync.core.health.problems import Problem
from campussync.core.remedies import Remedy
from campussync.flows.sections.adapters.state import TargetState
from campussync.flows.sections.domain.doubts import DOUBTED
from campussync.flows.sections.domain.models import FLOW, Batch, Key, Written
from campussync.flows.sections.settings import SectionsSettings
from campussync.flows.sections.store import SQL, ids_as_json

DIFFERENT = "different"
"""A kind of problem. Like DOUBTED, it has a term as its subject."""


def given(ledger: Connection) -> dict[str, bool]:
    """Whether each is missing."""
    return dict(ledger.execute(SQL["terms"]).fetchall())


def missing(ledger: Connection) -> list[str]:
    return [term for term, is_missing in given(ledger).items() if is_missing]


def retired(ledger: Connection) -> set[str]:
    return {term for [term] in ledger.execute(SQL["retired_terms"])}


def may_have_edits(ledger: Connection, term: str) -> bool:
    """It was loaded before `verify` existed, or its repair was held, and it has not been right since."""
    return ledger.execute(SQL["may_have_edits"], {"term": term}).rowcount > 0


def note_edits(ledger: Connection, term: str) -> None:
    ledger.execute(SQL["note_edits"], {"term": term})


def look_for_missing(ledger: Connection, state: TargetState, settings: SectionsSettings, *, record: bool) -> list[str]:
    """Call it before a write, which would hide that a term was empty."""
    terms = given(ledger)
    ours = set(filter(settings.covers_term, terms))
    known = {term for term in ours if terms[term]}
    found = state.empty_terms(ours - known)
    if record and (found or ours != terms.keys()):
        ledger.execute(SQL["note_missing_terms"], {"found": list(found), "ours": list(ours)})
    return sorted(known | found)


def note_written(ledger: Connection, state: TargetState, batch: Batch, written: Written) -> None:
    if loaded := {key.term for key in batch.sections if key not in written.rejected}:
        ledger.execute(SQL["note_terms"], {"terms": list(loaded)})
    if withdrawn := state.empty_terms({key.term for key in batch.deletions} - loaded):
        ledger.execute(SQL["forget_terms"], {"terms": list(withdrawn), "is_missing": False})


def note_delivered(ledger: Connection, keys: Collection[Key]) -> None:
    """These sections are right now. A term stops being a problem with the last of those that verify found wrong."""
    for term in {key.term for key in keys}:
        delivered = {"term": term, "ids": ids_as_json(key for key in keys if key.term == term)}
        if ledger.execute(SQL["note_delivered"], delivered, prepare=False).rowcount == 0:
            continue
        if ledger.execute(SQL["still_differs"], {"term": term}).rowcount == 0:
            problems.clear(ledger, FLOW, DIFFERENT, [term])


def note_whole(ledger: Connection, state: TargetState, term: str) -> None:
    """Each of its sections has just been found right, put right or parked."""
    statement = "forget_terms" if state.empty_terms([term]) else "note_whole_terms"
    ledger.execute(SQL[statement], {"terms": [term], "is_missing": True})
    for kind in (DOUBTED, DIFFERENT):
        problems.clear(ledger, FLOW, kind, [term])


def retire_missing(ledger: Connection) -> None:
    for kind in (DOUBTED, DIFFERENT):
        problems.clear(ledger, FLOW, kind, missing(ledger))
    ledger.execute(SQL["retire_missing_terms"])


def doubt(ledger: Connection, settings: SectionsSettings, terms: Iterable[str], why: str) -> None:
    """Changes to these terms may have been missed. The problem stands until each has been verified."""
    what = f"{why} The scheduling system may lack changes until it is verified."
    urgency: problems.Urgency = "recovering" if settings.verify_schedule else "needs you"
    problems.note(ledger, FLOW, *(Problem(DOUBTED, term, what, repair(), urgency, what) for term in terms))


def repair(term: str | None = None) -> Remedy:
    if term:
        return remedies.start_run(FLOW, "verify", "--term", term, "--repair", term=term, repair=True)
    return remedies.start_run(FLOW, "verify", "--repair", repair=True)


def missing_problem(terms: list[str]) -> Problem:
    return Problem(
        "missing",
        "terms",
        f"The scheduling system was found without its sections of term {', '.join(terms)}, and gets back only those "
        "that change. Resync each term or, if the rest may stay gone, run `campussync sections adopt --reason ...`.",
        remedies.start_run(FLOW, "resync", "--term", terms[-1], term=terms[-1]),
    )
