"""Notices a restore or a second stack on a target that cannot keep a counter, by reading back the latest writes.

A restore takes away all writes after some moment. People's own edits are scattered, so they hold nothing.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, islice
from typing import Any, NamedTuple

from campussync.core.database import Connection, load_queries
from campussync.core.guards.continuity import Discontinuity
from campussync.core.guards.counters import Break
from campussync.core.health import problems
from campussync.core.health.problems import Problem
from campussync.flows.roster import finalize, reading, session, store, systems
from campussync.flows.roster.domain.changes import differing
from campussync.flows.roster.domain.records import (
    ACTIVE,
    GROUPS,
    INACTIVE,
    KINDS,
    MEMBERSHIPS,
    PERSONS,
    Change,
    Kind,
    decode,
)
from campussync.flows.roster.locking import Worker
from campussync.flows.roster.models import FLOW
from campussync.flows.roster.settings import RosterSettings
from campussync.flows.roster.store import Plan

SQL = load_queries(__file__, "spot_check")

_WRITES, _OF_ONE_KIND_AND_PLAN = 12, 4
_FEWEST_LOST, _SHARE_LOST = 3, 0.75
# What every LMS shows as it was written. An e-mail address or a manager's role may leave no trace.
_FIELDS, _ROLES = {"username", "given", "family", "active"}, ("\tlearner", "\tinstructor")


class _Write(NamedTuple):
    kind: Kind
    key: str
    value: Any
    """A person, a group or one membership. What was removed is inactive."""
    fields: frozenset[str] = frozenset()


def check(worker: Worker, plan: Plan) -> None:
    """Call it before any of the plan is sent. It holds if most of the latest writes are gone, and reports fewer."""
    # The mirror does not know what became of a batch that is in doubt.
    if plan.action == "reconcile" or any(each.sent_to > each.applied_to for each in store.unfinished(worker.ledger)):
        return
    if not (latest := list(islice(_latest(worker.ledger), _WRITES))):
        return
    writes = [write for _, write in latest]
    with session.connect(worker, replace(plan, applied_to=store.END)) as target:  # As if it had nothing to send.
        found = {k: reading.present(target, k, {w.key: w.value for w in writes if w.kind == k}) for k in KINDS}
    losses = [_is_lost(worker.settings, each, found[each.kind].get(each.key)) for each in writes]
    if any(lost >= max(_FEWEST_LOST, _SHARE_LOST * of) for of, lost in enumerate(accumulate(map(int, losses)), 1)):
        cause = (
            f"The LMS lacks {sum(losses)} of {len(writes)} recent changes that were read back: it was restored, "
            "or another stack or importer writes to it. Stop any such writer."
        )
        raise Discontinuity(FLOW, systems.TARGET, Break.COPY_RESTORED, cause)
    if losses[0] and not worker.run.is_dry:
        _report(worker, store.get(worker.ledger, latest[0][0]))


def _report(worker: Worker, plan: Plan) -> None:
    """Once for each import, since the edit may be meant."""
    if not plan.file.get("was_missed"):
        what = f"The LMS differs from the latest import of the feed {plan.feed}: it was edited, or restored."
        with worker.writing():
            problems.note(worker.ledger, FLOW, Problem(finalize.DRIFT, plan.feed, what, finalize.repair(plan.feed)))
            plan.update(worker.ledger, file=plan.file | {"was_missed": True})


def _is_lost(settings: RosterSettings, write: _Write, seen: Any) -> bool:
    owner = settings.ownership(write.kind)
    if write.kind == MEMBERSHIPS:
        [(seat, terms)] = owner.members(seen or {}, write.value).items()
        return bool((terms[0] == ACTIVE) != (seen or {}).get(seat, INACTIVE).startswith(ACTIVE))
    return bool(differing(seen, owner.record(seen, write.value)) & write.fields if seen else write.value.active)


def _latest(ledger: Connection) -> Iterator[tuple[str, _Write]]:
    """Newest first, with their plans. No two are about one person or course, so a teacher's edit counts once."""
    used: set[tuple[str, str]] = set()
    for [run_id, applied_to] in ledger.execute(SQL["plans"]).fetchall():
        taken = Counter[str]()
        values = {"run_id": run_id, "applied_to": applied_to}
        for change in store.decoded(ledger.execute(SQL["last_changes"], values, prepare=False)).values():
            subject = PERSONS if change.kind == PERSONS else GROUPS, change.key
            if subject in used or taken[change.kind] == _OF_ONE_KIND_AND_PLAN:
                continue
            if write := _of_members(ledger, change, used) if change.kind == MEMBERSHIPS else _of_record(ledger, change):
                used.add(subject)
                taken[change.kind] += 1
                yield run_id, write


def _of_record(ledger: Connection, change: Change) -> _Write | None:
    """Only what no later import or other feed has had a say in. Of a course, only that it was made."""
    record = {"kind": change.kind, "key": change.key}
    mirrored = [decode(change.kind, text) for [text] in ledger.execute(SQL["mirrored"], record)]
    if mirrored != [change.after] * bool(change.after):
        return None
    before, after = change.before or change.found, change.after or change.before._replace(active=False)
    if change.kind == GROUPS:
        return _Write(GROUPS, change.key, after) if not before and after.type == "class" else None
    fields = differing(before, after) & _FIELDS if before else frozenset({"active"})
    return _Write(PERSONS, change.key, after, fields) if fields or change.old_key else None


def _of_members(ledger: Connection, change: Change, used: set[tuple[str, str]]) -> _Write | None:
    known = change.before | (change.found or {})
    for seat in (*change.drops, *change.puts):
        member, terms = seat.partition("\t")[0], change.after.get(seat)
        is_turned = known.get(seat, INACTIVE)[0] != (terms or INACTIVE)[0]
        if is_turned and seat.endswith(_ROLES) and (PERSONS, member) not in used:
            lines = ledger.execute(SQL["seats"], {"key": change.key, "member": member})
            if [decode(MEMBERSHIPS, line) for [line] in lines] != [{seat: terms}] * bool(terms):
                return None
            used.add((PERSONS, member))
            return _Write(MEMBERSHIPS, change.key, {seat: terms or f"{INACTIVE}\t\t"})
    return None
