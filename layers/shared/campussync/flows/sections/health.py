"""What waits in the sections flow, and whether its systems are ready."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from campussync.core import remedies
from campussync.core.calls import Call
from campussync.core.database import one
from campussync.core.errors import Hold, PermanentError
from campussync.core.health import Health, Waiting, problems
from campussync.core.health.doctor import Check, same_systems
from campussync.core.health.problems import Problem
from campussync.core.remedies import Remedy
from campussync.flows.sections import store
from campussync.flows.sections.domain.models import FLOW, Key
from campussync.flows.sections.peoplesoft import reader
from campussync.flows.sections.replication import capture_health, systems, terms
from campussync.flows.sections.search import search
from campussync.flows.sections.settings import SectionsSettings

_SILENCE = timedelta(minutes=3)
_PARKED_PATIENCE = timedelta(minutes=15)
_INSTALL = "Have the DBA run the output of `campussync sections capture-sql`"


def waiting(call: Call) -> Waiting:
    """Audit rows that wait, parked sections, and whether the poller is at work. It asks only the ledger."""
    state, now = store.poller_state(call.ledger), datetime.now(UTC)
    parked, stuck, parked_since = one(call.ledger.execute(store.SQL["parked_totals"], {"patience": _PARKED_PATIENCE}))
    oldest = min(filter(None, [state.waiting_since, parked_since]), default=None)
    found, see_why = [], Remedy((FLOW, "parked"), "See why", "/sections")
    if stuck:
        found.append(Problem("parked", "stuck", f"The target keeps rejecting {stuck:,} of the sections.", see_why))
    if parked > stuck:
        until = f"One that is still rejected after {_PARKED_PATIENCE.seconds // 60} minutes will need you."
        what = f"The target rejected {parked - stuck:,} of the sections. {until}"
        found.append(Problem("parked", "retried", what, see_why, "recovering"))
    if (what := state.trouble_message or "") and state.trouble_since:
        remedy = problems.from_json(state.trouble_remedy) or remedies.doctor(FLOW)
        is_brief = state.trouble == "outage" and now - state.trouble_since < store.OUTAGE_PATIENCE
        found.append(Problem("poller", "trouble", what, remedy, "recovering" if is_brief else "needs you", what))
    # `status` itself notices a schedule that starts no poller. This is one that starts, and then hangs.
    [since] = one(call.ledger.execute(store.SQL["stalled_since"]))
    if since and now - since > _SILENCE:
        what = f"Pollers have hung since {since.astimezone(UTC):%F %H:%M} UTC."
        found.append(Problem("poller", "hung", what, remedies.doctor(FLOW), "silent"))
    if missing := terms.missing(call.ledger):
        found.append(terms.missing_problem(missing))
    return Waiting(state.backlog + parked, oldest, found)


def checks(call: Call) -> list[Check]:
    """Checks PeopleSoft's tables, grants and triggers, and the way to the target. It changes nothing."""
    settings = call.configuration.settings(FLOW, SectionsSettings)

    def target_is_ready() -> str | None:
        with systems.connect_target(call.ledger, settings) as destination:
            return destination.target.probe()

    def are_the_same() -> None:
        with systems.connect(call.ledger, settings) as connected:
            connected.continuity.check()

    def has_its_terms() -> None:
        with systems.connect_target(call.ledger, settings) as destination:
            if missing := terms.look_for_missing(call.ledger, destination.state, settings, record=False):
                problem = terms.missing_problem(missing)
                raise PermanentError(problem.what, remedy=problem.remedy)

    def is_unmasked() -> None:
        with reader.borrow(settings) as source:
            source.refuse_redaction()

    tables = Check(
        "PeopleSoft's tables and grants", lambda: _grants(settings), f"{_INSTALL}, and check source and source_schema."
    )
    mend = f"{_INSTALL}, then run `{terms.repair().command()}`."
    target = Check("The scheduling system", target_is_ready, "Check the target's url, and its login's permissions.")
    same = same_systems(FLOW, are_the_same, tables, target)
    return [
        tables,
        Check("No column is redacted", is_unmasked, "Have the DBA exempt the login.", (tables,)),
        Check("PeopleSoft's audit triggers", lambda: _triggers(settings), mend, (tables,)),
        Check("Space for the audit table", lambda: _space(settings), "Have the DBA add space or quota.", (tables,)),
        target,
        same,
        Check("The scheduling system's terms", has_its_terms, "Resync each term that is named.", (same,)),
    ]


def _grants(settings: SectionsSettings) -> str | None:
    with reader.borrow(settings) as source:
        if missing := source.missing_grants():
            raise PermanentError(f"The login lacks {', '.join(missing)}, or the table is missing.")
        with suppress(Hold):  # Redaction has a check of its own.
            source.read_audit(1)
            source.sections([Key(" ", " ", 0, " ", " ")])
        return capture_health.consumer_fault(source)


def _triggers(settings: SectionsSettings) -> str | None:
    if settings.audited_by == "peopletools":
        return "Not checked: PeopleTools does the auditing, and misses changes made by SQL."
    with reader.borrow(settings) as source:
        if fault := capture_health.trigger_fault(source, settings):
            raise PermanentError(fault)
        if source.is_blind_to_invalid_triggers():
            return f"An invalid trigger would go unnoticed. {_INSTALL} again."
    return None


def _space(settings: SectionsSettings) -> str:
    with reader.borrow(settings) as source:
        if fault := capture_health.space_fault(source):
            raise PermanentError(fault)
        free = source.audit_space_mb()
    return "The database reports no limit." if free is None else f"{free:,} MB are left."


HEALTH = Health(waiting, checks, search)
