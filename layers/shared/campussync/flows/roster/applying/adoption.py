"""Undo puts the records that an import only adopted back as they were, and then lets go of them."""

from campussync.flows.roster import mirror
from campussync.flows.roster.domain.records import MEMBERSHIPS, decode, encode_members
from campussync.flows.roster.locking import Worker
from campussync.flows.roster.store import Plan


def let_go(worker: Worker, plan: Plan) -> None:
    """Once an undo is applied. Left in the mirror, they would be removed for being absent from the next file."""
    if plan.action != "undo":
        return
    ledger, values = worker.ledger, {"feed": plan.feed, "run_id": plan.run_id, "undone": plan.file["undoes"]}
    ledger.execute(mirror.SQL["by_index"])
    with ledger.cursor("roster_adopted") as adopted:
        adopted.execute(mirror.SQL["adopted_members"], values)
        while rows := adopted.fetchmany(500):
            rewritten = []
            for key, mirrored, theirs in rows:
                members = decode(MEMBERSHIPS, mirrored)
                kept = {seat: members[seat] for seat in members.keys() - decode(MEMBERSHIPS, theirs)}
                rewritten.append(values | {"kind": MEMBERSHIPS, "key": key, "value": encode_members(kept)})
            ledger.cursor().executemany(mirror.SQL["rewrite"], rewritten)
    ledger.execute(mirror.SQL["forget_adopted"], values, prepare=False)
