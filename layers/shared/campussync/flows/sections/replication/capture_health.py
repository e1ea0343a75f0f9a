"""Keeps faults in PeopleSoft's auditing as standing problems, so that `status` shows them unasked."""

from campussync.core import remedies
from campussync.core.database import Connection
from campussync.core.health import problems
from campussync.core.health.problems import Problem
from campussync.core.remedies import Remedy
from campussync.flows.sections.domain.doubts import DOUBTED
from campussync.flows.sections.domain.models import FLOW
from campussync.flows.sections.peoplesoft.consumer import Consumer
from campussync.flows.sections.peoplesoft.reader import PeopleSoft
from campussync.flows.sections.replication import terms
from campussync.flows.sections.settings import SectionsSettings

_KIND = "capture"
_LOW_SPACE_MB = 100


def trigger_fault(source: PeopleSoft, settings: SectionsSettings) -> str | None:
    if settings.audited_by == "peopletools":
        return None
    faults = source.trigger_faults()
    invalid = sorted(table for table, fault in faults if fault == "invalid")
    off = sorted(table for table, fault in faults if fault == "off")
    said = [f"A trigger on {', '.join(invalid)} is invalid, so PeopleSoft's writes there may fail."] if invalid else []
    if off:
        said.append(f"Audit triggers on {', '.join(off)} are missing or not fully enabled, so changes are missed.")
    return " ".join(said) or None


def space_fault(source: PeopleSoft) -> str | None:
    if (free := source.audit_space_mb()) is None or free >= _LOW_SPACE_MB:
        return None
    return f"The audit table has less than {_LOW_SPACE_MB} MB left. When it is full, PeopleSoft's writes will fail."


def consumer_fault(source: PeopleSoft) -> str | None:
    if Consumer(source).is_installed():
        return None
    return (
        "The login cannot update CAMPUSSYNC_AUDIT_CONSUMER, so a second stack or a restored PeopleSoft would go "
        "unnoticed. Have the DBA run the output of `campussync sections capture-sql` again."
    )


def may_have_missed_changes(ledger: Connection, term: str) -> bool:
    causes = {(_KIND, "triggers"), (DOUBTED, term)}
    return any((each.kind, each.subject) in causes for each in problems.stored(ledger, FLOW))


def watch(ledger: Connection, source: PeopleSoft, settings: SectionsSettings) -> None:
    standing = {each.subject for each in problems.stored(ledger, FLOW) if each.kind == _KIND}
    for subject, fault, remedy in (
        ("triggers", trigger_fault(source, settings), remedies.doctor(FLOW)),
        ("space", space_fault(source), remedies.doctor(FLOW)),
        ("consumer", consumer_fault(source), Remedy((FLOW, "capture-sql"))),
    ):
        if fault:
            problems.note(ledger, FLOW, Problem(_KIND, subject, fault, remedy))
        elif subject in standing:
            with ledger.transaction():
                problems.clear(ledger, FLOW, _KIND, [subject])
                if subject == "triggers":
                    terms.doubt(ledger, settings, terms.given(ledger), "PeopleSoft's audit triggers were off.")
