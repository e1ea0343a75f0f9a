"""What waits in the backfill, and whether its database is fit for it."""

from campussync.core.calls import Call
from campussync.core.errors import Halt
from campussync.core.health import Finding, Hit, Need, SearchArguments, Standing, examine
from campussync.core.models import Arguments
from campussync.flows.backfill import explaining, systems, targets
from campussync.flows.backfill.models import FLOW
from campussync.flows.backfill.settings import BackfillSettings
from campussync.flows.backfill.subjects import normal_key


def standing(call: Call, request: Arguments) -> Standing:
    """The records that wait. Those outside the years are not backlog."""
    with systems.borrow_checked(call.ledger, call.configuration.settings(FLOW, BackfillSettings)) as cis:
        backlog, strays = cis.backlog(), cis.stray_error_keys()
    waiting = [backlog[state] for state in backlog if state in ("ready", "failed", "held")]
    counts = {
        "Subject edits that failed in CIS": backlog.get("failed", [0])[0],
        "Subject edits that were overtaken and wait for a decision": backlog.get("held", [0])[0],
        "Records whose error keys, from MITSIS or left behind, block subject edits": strays,
    }
    needs = [Need(f"{what}: {count:,}.", "campussync backfill blocked") for what, count in counts.items() if count]
    return Standing(sum(count for count, _ in waiting), min((oldest for _, oldest in waiting), default=None), needs)


def doctor(call: Call, request: Arguments) -> list[Finding]:
    """Checks the CIS database, its years and its procedures. It changes nothing."""
    settings = call.configuration.settings(FLOW, BackfillSettings)

    def database() -> str:
        with systems.borrow_checked(call.ledger, settings) as cis:
            return cis.identity()

    def years() -> str:
        with targets.borrow(settings) as cis:
            found = cis.years()
        if found.first > found.last:
            raise Halt(f"No term is between {found.first} and {found.last}.")
        return f"{found.first} to {found.last}; edits land in {found.proposal}"

    def grants() -> None:
        with targets.borrow(settings) as cis:
            if missing := cis.missing_grants():
                raise Halt(f"The login lacks {', '.join(missing)}, or the table is missing.")

    def procedures() -> None:
        with targets.borrow(settings) as cis:
            if missing := cis.missing_procedures():
                raise Halt(f"Missing, or not granted: {', '.join(missing)}.")

    reachable = examine("The CIS database", database, "Check [backfill] database, and the functions' route to it.")
    granted = examine("CIS's tables and grants", grants, "Grant them, or run `campussync backfill install`.")
    if not reachable.ok:
        # To Oracle, a table that is not granted does not exist, so that may be why it seems not to be set up.
        return [reachable, granted] if not granted.ok and granted.detail != reachable.detail else [reachable]
    return [
        reachable,
        granted,
        examine("The years", years, "Set cisBackfillAllowedFromYear and UptoYear in subject_mgmt_config."),
        examine(
            "CIS's procedures",
            procedures,
            "Grant EXECUTE, or give their names and parameters in [backfill.procedures].",
        ),
    ]


def search(call: Call, request: SearchArguments) -> list[Hit]:
    """The latest queue records that use a subject number, or the record with this id."""
    with systems.borrow_checked(call.ledger, call.configuration.settings(FLOW, BackfillSettings)) as cis:
        is_id = request.text.isdecimal() and len(request.text) < 19
        found = explaining.records(cis, [int(request.text)] if is_id else cis.ids_on_key(normal_key(request.text), 50))
    return [
        Hit(
            "subject edit",
            f"{each['id']} ({each['subject']})",
            each["state"],
            each["why"],
            each["command"],
            each["runId"],
            each["changedAt"] or each["queuedAt"],
        )
        for each in found
    ]
