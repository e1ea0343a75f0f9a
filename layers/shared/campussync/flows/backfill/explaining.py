"""Where records are, why they wait, and the action that frees them."""

from campussync.core import remedies
from campussync.core.errors import NotFound
from campussync.core.remedies import Remedy
from campussync.flows.backfill.adapters import Target
from campussync.flows.backfill.domain import order
from campussync.flows.backfill.domain.models import FLOW, NOT_FOR_CIS, UNRECOGNISED, Trouble
from campussync.flows.backfill.domain.order import Block
from campussync.flows.backfill.results import BlockedRecord, Cause, QueueRecord

BLOCKED = Remedy((FLOW, "blocked"), "Retry or skip", "/backfill")
ERROR_KEYS_LEFT = "errorKeysLeft"


def record(cis: Target, record_id: int) -> QueueRecord:
    if not (found := records(cis, [record_id])):
        raise NotFound(f"There is no record {record_id} in the queue or its archive.")
    return found[0]


def records(cis: Target, ids: list[int]) -> list[QueueRecord]:
    rows = cis.describe(ids)
    blocked = blocks(cis, {row["id"] for row in rows if row["state"] == "ready"})
    found = [QueueRecord.model_validate(row) for row in rows]
    for each, row in zip(found, rows, strict=True):
        if block := blocked.get(each.id):
            each.state, each.blocked_by = "blocked", block.root
        each.version = _version(each)
        each.why, each.remedy = _explain_block(each.id, block) if block else _explain(each, row["message"])
    return found


def blocks(cis: Target, ids: set[int], *, any_year: bool = False) -> dict[int, Block]:
    """What blocks each of these records that is blocked."""
    found: dict[int, Block] = {}
    last, entries = max(ids, default=0), cis.open_entries()
    if any_year:
        entries = (e._replace(state="ready") if e.id in ids and e.state == "outsideYears" else e for e in entries)
    for entry, block in order.trace(entries, cis.error_keys()) if ids else ():
        if entry.id > last:
            break
        if block and entry.id in ids:
            found[entry.id] = block
    return found


def _explain_block(record_id: int, block: Block) -> tuple[str, Remedy]:
    if block.root == record_id:
        return "Its status was reset, but its error keys were not cleared.", _decide("retry", record_id)
    through = "" if block.behind == block.root else f", which is behind record {block.root}"
    return f"It waits on {block.key} for record {block.behind}{through}, which has an error.", BLOCKED


def _explain(found: QueueRecord, message: str | None) -> tuple[str, Remedy | None]:
    match found.state:
        case "ready":
            said = f"{message.rstrip('.')}. " if message else ""
            return f"{said}The next run applies it.", remedies.start_run(FLOW, "run")
        case "outsideYears":
            why = f"{found.term} is outside the years in subject_mgmt_config. It goes when they move."
            return why, remedies.start_run(FLOW, "run", "--id", str(found.id), id=found.id)
        case "ineligible":
            return NOT_FOR_CIS, None
        case "unrecognised":
            return UNRECOGNISED, _decide("skip", found.id)
        case "failed":
            return message or "It failed before campussync saw it.", _decide("retry", found.id)
        case "held":
            return message or found.detail or "", _decide("skip", found.id)
    return message or found.detail or "", None


def _decide(choice: str, record_id: int) -> Remedy:
    return Remedy((FLOW, choice, str(record_id), "--reason", "..."), "Retry or skip", "/backfill")


def root_causes(cis: Target, chain_length: int) -> list[Cause]:
    """Each record with an error, with a count of those behind it and the first of them."""
    error_keys = cis.error_keys()
    causes = {trouble.id: _cause(trouble) for trouble in cis.troubles()}
    systems = {error.id: error.system for error in reversed(error_keys)}
    for entry, block in order.trace(cis.open_entries(), error_keys):
        if block is None:
            continue
        if block.root not in causes:
            causes[block.root] = _stray_cause(block, systems.get(block.root, "CIS"))
        cause = causes[block.root]
        cause.blocked += 1
        if len(cause.chain) < chain_length:
            cause.chain.append(BlockedRecord(id=entry.id, subject=entry.subject_key, behind=block.behind, on=block.key))
    return [causes[root] for root in sorted(causes)]


def versions(cis: Target, record_id: int) -> set[str]:
    """The record's own, and that of its Cause if it is one."""
    found = {each.version for each in records(cis, [record_id])}
    if trouble := next((each for each in cis.troubles() if each.id == record_id), None):
        return found | {_cause(trouble).version}
    has_keys = any(error.id == record_id and error.system == "CIS" for error in cis.error_keys())
    return found | {ERROR_KEYS_LEFT} if has_keys else found


def _version(found: QueueRecord) -> str:
    return f"{found.state}@{found.changed_at.timestamp() if found.changed_at else 0}"


def _cause(trouble: Trouble) -> Cause:
    return Cause(
        id=trouble.id,
        subject=trouble.subject_key,
        state=trouble.state,
        why=trouble.message,
        remedy=_decide("retry" if trouble.state == "failed" else "skip", trouble.id),
        version=f"{trouble.state}-{trouble.log_id or 0}",
    )


def _stray_cause(block: Block, system: str) -> Cause:
    if system == "MITSIS":
        why = "MITSIS's backfill has an error on it. Only MITSIS's operators may clear those error keys."
        return Cause(id=block.root, subject=block.key, state="failedInMitsis", why=why)
    why, retry = "It is no longer failed, but its error keys were not cleared.", _decide("retry", block.root)
    return Cause(
        id=block.root, subject=block.key, state=ERROR_KEYS_LEFT, why=why, remedy=retry, version=ERROR_KEYS_LEFT
    )
