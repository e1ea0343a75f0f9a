"""Records that the LMS had before an import listed them. Undo puts them back as they were, and lets go of them."""

from typing import Any

from campussync.core import runs
from campussync.flows.roster import mirror
from campussync.flows.roster.records import MEMBERSHIPS, Change, decode, encode, encode_members, warning
from campussync.flows.roster.store import SQL, Plan
from campussync.flows.roster.targets.base import Target
from campussync.flows.roster.turns import Turn

_UNKNOWN = "too many new records to ask whether the LMS already had them, so undo would remove them all."


def note(turn: Turn, plan: Plan, target: Target, batch: dict[int, Change]) -> None:
    """Call before a batch is first sent. Afterwards, what was there cannot be told from what the batch made."""
    new = {position: value for position, change in batch.items() if (value := _new_in(change))}
    noted_to = plan.memo.get("noted_to", 0)
    if plan.action != "import" or not (positions := [position for position in new if position > noted_to]):
        return
    kind, rows = batch[positions[0]].kind, list[dict[str, Any]]()
    if len(new) > target.most_look_ups:
        with turn.writing():
            runs.add_problems(turn.ledger, plan.applied_by or plan.run_id, [warning(kind, _UNKNOWN)[1:]])
            plan.update(turn.ledger, memo=plan.memo | {"noted_to": positions[-1]})
        return
    try:
        for start in range(0, len(positions), target.page_size):
            page = positions[start : start + target.page_size]
            found = target.preexisting(kind, {batch[position].key: new[position] for position in page})
            for position in page:
                if value := found.get(batch[position].key):
                    text = encode_members(value) if kind == MEMBERSHIPS else encode(value)
                    rows.append({"run_id": plan.run_id, "position": position, "adopted": text})
            noted_to = page[-1]
    finally:  # A worker whose time is up leaves the rest to the next.
        with turn.writing():
            turn.ledger.cursor().executemany(SQL["note_adopted"], rows)
            plan.update(turn.ledger, memo=plan.memo | {"noted_to": noted_to})


def _new_in(change: Change) -> Any:
    if not change.before:
        return change.after
    if change.kind == MEMBERSHIPS:
        return {seat: terms for seat, terms in change.puts.items() if seat not in change.before}
    return None


def let_go(turn: Turn, plan: Plan) -> None:
    """Once an undo is applied. Left in the mirror, they would be removed for being absent from the next file."""
    if plan.action != "undo":
        return
    ledger, values = turn.ledger, {"feed": plan.feed, "run_id": plan.run_id, "undone": plan.file["undoes"]}
    with ledger.cursor("roster_adopted") as adopted:
        adopted.execute(mirror.SQL["adopted_members"], values)
        while rows := adopted.fetchmany(500):
            rewritten = []
            for key, mirrored, theirs in rows:
                members = decode(MEMBERSHIPS, mirrored)
                kept = {seat: members[seat] for seat in members.keys() - decode(MEMBERSHIPS, theirs)}
                rewritten.append(values | {"kind": MEMBERSHIPS, "key": key, "value": encode_members(kept)})
            ledger.cursor().executemany(mirror.SQL["rewrite"], rewritten)
    ledger.execute(mirror.SQL["forget_adopted"], values)
