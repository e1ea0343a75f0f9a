"""What waits in the sections flow, and whether its systems are ready."""

from datetime import UTC, datetime, timedelta

from campussync.core.calls import Call
from campussync.core.database import one
from campussync.core.errors import Halt
from campussync.core.health import Finding, Need, Standing, examine, examine_systems
from campussync.core.models import Arguments
from campussync.flows.sections import peoplesoft, store, systems, targets, terms
from campussync.flows.sections.models import FLOW, Key
from campussync.flows.sections.settings import SectionsSettings

_SILENCE = timedelta(minutes=3)
_PARKED_PATIENCE = timedelta(minutes=15)


def standing(call: Call, request: Arguments) -> Standing:
    """Audit rows that wait, parked sections, and whether the poller is at work. It asks only the ledger."""
    state, now = store.poller_state(call.ledger), datetime.now(UTC)
    parked, stuck, parked_since = one(call.ledger.execute(store.SQL["parked_totals"], {"patience": _PARKED_PATIENCE}))
    oldest = min(filter(None, [state.waiting_since, parked_since]), default=None)
    result = Standing(state.backlog + parked, oldest)
    if stuck:
        result.needs.append(
            Need(f"The target keeps rejecting {stuck:,} of the sections.", "campussync sections parked")
        )
    if parked > stuck:
        result.recovering.append(f"The target rejected {parked - stuck:,} of the sections. Retries go on.")
    if state.trouble_message and state.trouble_since:
        if state.trouble == "outage" and now - state.trouble_since < store.OUTAGE_PATIENCE:
            result.recovering.append(state.trouble_message)
        else:
            command = "campussync sections sync --dry-run" if state.trouble == "held" else "campussync doctor"
            result.needs.append(Need(state.trouble_message, command))
    # `status` itself notices a schedule that starts no poller. This is one that starts, and then hangs.
    [since] = one(call.ledger.execute(store.SQL["stalled_since"]))
    if since and now - since > _SILENCE:
        result.silent.append(f"Pollers have hung since {since.astimezone(UTC):%F %H:%M} UTC.")
    if missing := terms.missing(call.ledger):
        result.needs.append(terms.need(missing))
    return result


def doctor(call: Call, request: Arguments) -> list[Finding]:
    """Checks PeopleSoft's tables, grants and triggers, and the way to the target. It changes nothing."""
    settings = call.configuration.settings(FLOW, SectionsSettings)

    def grants() -> None:
        with peoplesoft.borrow(settings) as source:
            if missing := source.missing_grants():
                raise Halt(f"The login lacks {', '.join(missing)}, or the table is missing.")
            source.read_audit(1)
            source.sections([Key(" ", " ", 0, " ", " ")])

    def triggers() -> str | None:
        if settings.audited_by == "peopletools":
            return "Not checked: PeopleTools does the auditing, and misses changes made by SQL."
        with peoplesoft.borrow(settings) as source:
            if tables := source.unaudited_tables():
                raise Halt(f"No enabled trigger watches {', '.join(tables)}.")
        return None

    def target_is_ready() -> None:
        with targets.borrow(call.ledger, settings) as target:
            target.probe()
            if missing := terms.look_for_missing(call.ledger, target.holdings, settings, record=False):
                raise Halt(terms.need(missing).what)

    def same_systems() -> None:
        with peoplesoft.borrow(settings) as source, targets.borrow(call.ledger, settings) as target:
            systems.require_same(call.ledger, source, target, pin=False)

    install = "Have the DBA run the output of `campussync sections capture-sql`"
    return [
        examine("PeopleSoft's tables and grants", grants, f"{install}, and check source and source_schema."),
        examine("PeopleSoft's audit triggers", triggers, f"{install}, then `campussync sections resync` each term."),
        examine(
            "The scheduling system",
            target_is_ready,
            "Resync any term that is named. Else check the target's url and login.",
        ),
        examine_systems(FLOW, same_systems),
    ]
