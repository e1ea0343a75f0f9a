"""What an operator can ask of the sections flow, besides starting a run."""

from pydantic import Field, RootModel

from campussync.core.calls import Call, Decision
from campussync.core.database import dialects
from campussync.core.errors import Hold, NotFound
from campussync.core.models import Arguments, Result, Text
from campussync.flows.sections import store
from campussync.flows.sections.adapters import mirror
from campussync.flows.sections.domain.arguments import Term
from campussync.flows.sections.domain.models import FLOW
from campussync.flows.sections.domain.search import sought
from campussync.flows.sections.peoplesoft import capture, reader
from campussync.flows.sections.peoplesoft.capture import CaptureArguments
from campussync.flows.sections.replication import allowances, systems, terms
from campussync.flows.sections.settings import SectionsSettings


class ParkedArguments(Arguments):
    text: Text | None = None
    """A section's id, class number or name."""
    limit: int = Field(default=1000, ge=1, le=100_000)


class DifferencesArguments(Arguments):
    term: Term | None = None
    limit: int = Field(default=1000, ge=1, le=1_000_000)


class HeldArguments(Arguments):
    hold: Text
    """As the hold's message gives it, after `--seen`."""


class HeldSection(Result):
    term: str
    id: str
    section: str | None
    """None if neither system has it now."""
    class_number: int | None
    would: str
    """What would happen to it. At a cut-over it can name instructors."""


class Script(Result):
    sql: str


class Adopted(RootModel[dict[str, str]]):
    """The identity of each system, by its role."""


def parked(call: Call, request: ParkedArguments) -> list[store.ParkedRow]:
    """The sections that the target rejected, with its reasons. `sync` retries them at once."""
    return store.parked(call.ledger, sought(request.text) if request.text else None, request.limit)


def differences(call: Call, request: DifferencesArguments) -> list[store.DifferenceRow]:
    """Where PeopleSoft and the scheduling system differed at each term's latest verify."""
    return store.differences(call.ledger, request.term, request.limit)


def held(call: Call, request: HeldArguments) -> list[HeldSection]:
    """The sections that a hold found, and what going ahead would do to each."""
    if not (harms := allowances.harms_of(call.ledger, request.hold)):
        raise NotFound("There is no such hold. Each is kept for a week.")
    with systems.connect(call.ledger, call.configuration.settings(FLOW, SectionsSettings)) as connected:
        known = connected.state.of(harms)
        known |= {key: each.holding() for key, each in connected.source.sections(harms.keys() - known.keys()).items()}
    rows = [
        HeldSection(
            term=key.term,
            id=key.id,
            section=store.label(key, known[key]) if key in known else None,
            class_number=known[key].class_number if key in known else None,
            would=harm,
        )
        for key, harm in harms.items()
    ]
    return sorted(rows, key=lambda row: (row.would != "be deleted", row.term, row.section or "", row.id))


def capture_sql(call: Call, request: CaptureArguments) -> Script:
    """The script that creates the audit table, its grants and its triggers in the configured PeopleSoft."""
    settings = call.configuration.settings(FLOW, SectionsSettings)
    configured = {
        "dialect": request.dialect or dialects.dialect_of(settings.source, reader.NAME),
        "source_schema": request.source_schema or settings.source_schema,
        "extras": request.extras or settings.extras,
    }
    return Script(sql=capture.script(request.model_copy(update=configured)))


def adopt(call: Call, request: Decision) -> Adopted:
    """Go on with the configured systems as they now are, after a restore or a move. `verify` then repairs them.

    If nothing held the flow, it accepts instead that the terms which are missing from the target stay gone.
    """
    settings, ledger = call.configuration.settings(FLOW, SectionsSettings), call.ledger
    with systems.connect(ledger, settings) as connected:
        guard = connected.continuity
        try:
            guard.check()
            was_held = False
        except Hold:
            was_held = True
        with ledger.transaction():
            if was_held:
                mirror.distrust(ledger)
                in_doubt = (terms.given(ledger).keys() | connected.state.terms()) - terms.retired(ledger)
                terms.doubt(ledger, settings, filter(settings.covers_term, in_doubt), "A system was restored or moved.")
            else:
                terms.retire_missing(ledger)
            call.audit(request.reason, systems=guard.systems)
        guard.adopt()
    if was_held:
        store.clear_trouble(ledger)
    return Adopted(dict(guard.systems))


OPERATIONS = {
    "parked": parked,
    "differences": differences,
    "held": held,
    "capture_sql": capture_sql,
    "adopt": adopt,
}
