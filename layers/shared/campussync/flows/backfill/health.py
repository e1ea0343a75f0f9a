"""What waits in the backfill, and whether its database is fit for it."""

from campussync.core import remedies
from campussync.core.calls import Call
from campussync.core.errors import PermanentError
from campussync.core.health import Health, Hit, Waiting
from campussync.core.health.doctor import Check, same_systems
from campussync.core.health.problems import Problem
from campussync.flows.backfill import adapters, explaining, store, systems
from campussync.flows.backfill.adapters import redaction
from campussync.flows.backfill.domain.models import FLOW, STOPPED
from campussync.flows.backfill.domain.subjects import typed_key
from campussync.flows.backfill.settings import BackfillSettings


def waiting(call: Call) -> Waiting:
    """The records that wait. Those outside the years are not backlog."""
    with systems.borrow_checked(call.ledger, call.configuration.settings(FLOW, BackfillSettings)) as cis:
        backlog, strays = cis.backlog(), cis.stray_error_keys()
    waits = [backlog[state] for state in backlog if state in ("ready", *STOPPED)]
    counts = {
        "Subject edits that failed in CIS": backlog.get("failed", [0])[0],
        "Subject edits that were overtaken and wait for a decision": backlog.get("held", [0])[0],
        "Subject edits with a status that campussync does not know": backlog.get("unrecognised", [0])[0],
        "Records whose error keys, from MITSIS or left behind, block subject edits": strays,
    }
    remedy = explaining.BLOCKED
    found = [Problem("blocking", what, f"{what}: {count:,}.", remedy) for what, count in counts.items() if count]
    return Waiting(sum(count for count, _ in waits), min((oldest for _, oldest in waits), default=None), found)


def checks(call: Call) -> list[Check]:
    """Checks the CIS database, its years and its procedures. It changes nothing."""
    settings = call.configuration.settings(FLOW, BackfillSettings)

    def database() -> str:
        with adapters.borrow(settings) as cis:
            return cis.identity()

    def same() -> None:
        with adapters.borrow(settings) as cis:
            systems.guard(call.ledger, cis).check()

    def years() -> str:
        with adapters.borrow(settings) as cis:
            found = cis.years()
        if found.first > found.last:
            raise PermanentError(f"No term is between {found.first} and {found.last}.")
        return f"{found.first} to {found.last}; edits land in {found.proposal}"

    def grants() -> None:
        with adapters.borrow(settings) as cis:
            systems.require_installed(cis)
            if missing := cis.missing_grants():
                raise PermanentError(f"The login lacks {', '.join(missing)}, or the table is missing.")
            redaction.refuse(cis.source, redaction.FOR_APPLYING)
            redaction.refuse(cis.source, redaction.FOR_VERIFYING)

    def procedures() -> None:
        with adapters.borrow(settings) as cis:
            if missing := cis.missing_procedures():
                raise PermanentError(f"Missing, or not granted: {', '.join(missing)}.")

    reachable = Check("The CIS database", database, "Check [backfill] database, and the functions' route to it.")
    granted = Check(
        "CIS's tables and grants", grants, "Grant them, or run `campussync backfill install`.", (reachable,)
    )
    return [
        reachable,
        granted,
        same_systems(FLOW, same, granted),
        Check("The years", years, "Set cisBackfillAllowedFromYear and UptoYear in subject_mgmt_config.", (granted,)),
        Check(
            "CIS's procedures",
            procedures,
            "Grant EXECUTE, or give their names and parameters in [backfill.procedures].",
            (granted,),
        ),
    ]


def search(call: Call, text: str) -> list[Hit]:
    """The latest queue records that use a subject number, or the record with this id."""
    with systems.borrow_checked(call.ledger, call.configuration.settings(FLOW, BackfillSettings)) as cis:
        is_id = text.isdecimal() and len(text) < 19
        found = explaining.records(cis, [int(text)] if is_id else cis.ids_on_key(typed_key(text), 50))
    hits = [
        Hit(
            "subject edit",
            f"{each.id} ({each.subject})",
            each.state,
            each.why,
            each.remedy,
            each.run_id,
            each.changed_at or each.queued_at,
        )
        for each in found
    ]
    if not is_id and (differs := store.last_difference(call.ledger, key := typed_key(text))):
        why, verify = f"The last verify found: {differs.how}", remedies.start_run(FLOW, "verify")
        hits.insert(0, Hit("subject", key, "different", why, verify, differs.run_id, differs.at))
    return hits


HEALTH = Health(waiting, checks, search)
