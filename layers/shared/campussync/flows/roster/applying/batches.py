"""Sends a queue to the target batch by batch, and mirrors what the target accepts.

A batch is marked as sent before it goes, and as applied in the transaction that mirrors it. One that is
caught between the two is sent again, which every target takes without harm.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from campussync.core import runs
from campussync.core.database import one
from campussync.core.errors import RetryLater
from campussync.flows.roster import mirror, recovery, session, store, systems
from campussync.flows.roster.applying import closings, writing
from campussync.flows.roster.applying.replacements import Replacements
from campussync.flows.roster.applying.writing import Refusal
from campussync.flows.roster.domain.comparison import without
from campussync.flows.roster.domain.cut_over import as_sent
from campussync.flows.roster.domain.hierarchy import MEMBERSHIPS_PHASE
from campussync.flows.roster.domain.records import (
    ACTIVE,
    GROUPS,
    MEMBERSHIPS,
    PERSONS,
    Change,
    Kind,
    Problem,
    Renames,
    encode_members,
    label,
)
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.locking import Worker
from campussync.flows.roster.planning import cut_over
from campussync.flows.roster.store import SQL, Plan
from campussync.flows.roster.targets import Target

_MOST_ROWS = 10_000


def drain(worker: Worker, plan: Plan) -> None:
    """Apply all that is left of the plan, or of an aborted one only the batch in doubt."""
    if plan.quiet_at and (seconds := (plan.quiet_at - datetime.now(UTC)).total_seconds()) > 0:
        raise RetryLater("for an unanswered request to the LMS to run out", seconds)
    if not store.changes(worker.ledger, plan.run_id, plan.applied_to, rows=1):
        return
    total = Tally(plan.planned).total()
    with session.connect(worker, plan) as target:
        guard, replacements = systems.guard(worker.ledger, target), Replacements(worker.ledger, plan)
        with guard.writing():
            recovery.note(worker.ledger, plan)
            if not plan.file.get("is_mirror_only"):
                cut_over.survey(worker, plan, target)
            while plan.sent_to > plan.applied_to or _mark_next_batch(worker, plan, target):
                batch = store.changes(worker.ledger, plan.run_id, plan.applied_to, plan.sent_to)
                _Batch(worker, plan, batch).apply(target, list(replacements.withheld(list(batch.values()))))
                guard.advance()
                runs.set_progress(worker.ledger, worker.run.id, done=Tally(plan.applied).total(), total=total)
                target.context.check()


def _mark_next_batch(worker: Worker, plan: Plan, target: Target[Any]) -> bool:
    size = target.batch_size
    values = {"run_id": plan.run_id, "after": plan.applied_to, "size": size, "rows": min(size, _MOST_ROWS)}
    with worker.writing():
        store.lock_decisions(worker.ledger)  # `reject` drops all that has not been marked.
        [end] = one(worker.ledger.execute(SQL["batch_end"], values, prepare=False))
        if end is None or plan.is_aborted:
            return False
        plan.update(worker.ledger, sent_to=end, memo={})
    return True


class _Batch:
    def __init__(self, worker: Worker, plan: Plan, changes: dict[int, Change]) -> None:
        self._worker, self._plan, self._changes = worker, plan, changes
        self._kind = next(iter(changes.values())).kind
        self._stuck = _stuck_ids(worker, plan) if self._kind == MEMBERSHIPS else Renames({}, {})
        self._tally = Tally(plan.applied)
        self._problems: list[Problem] = []
        self._marks: list[dict[str, Any]] = []
        self._parts: list[Change] = []
        self._renamed: dict[str, str] = {}
        self._unplaced: list[tuple[str, str]] = []
        self._access_causes = dict.fromkeys(plan.file.get("access_causes", ()))

    def apply(self, target: Target[Any], withheld: list[Refusal]) -> None:
        worker, plan, kind, changes = self._worker, self._plan, self._kind, list(self._changes.values())
        refusals: dict[str, dict[str | None, Refusal]] = defaultdict(dict)
        for refusal in (*_behind_stuck_ids(changes, self._stuck), *withheld):
            refusals[refusal.key][refusal.seat] = refusal
        sendable = _for_target(worker, plan, kind, changes, refusals)
        answer = self._send(target, [] if plan.file.get("is_mirror_only") else sendable)
        for refusal in answer.refusals:
            refusals[refusal.key][refusal.seat] = refusal
        for position, change in self._changes.items():
            self._account(position, change, refusals.get(change.key, {}))
        for each in answer.warnings:
            self._problems.append(
                Problem(None, label(kind, each.key, each.seat), f"Warning: {each.cause}", each.detail, True)
            )
        ledger = worker.ledger
        with worker.writing():
            ledger.cursor().executemany(SQL["refuse"], self._marks)
            store.add_problems(ledger, plan.applied_by or plan.run_id, self._problems)
            store.add_unplaced(ledger, plan.run_id, self._unplaced)
            store.add_unplaced(ledger, plan.run_id, [(r.key, r.seat) for r in withheld if r.seat], is_withheld=True)
            mirror.take(ledger, plan, kind, answer.handles, self._renamed)
            mirror.patch(ledger, plan, self._parts)
            if kind == PERSONS and plan.removal == "delete" and not changes[0].after:
                mirror.drop_members(ledger, plan.feed, [each.key for each in sendable if each.key not in refusals])
            file = plan.file | {"access_causes": list(self._access_causes)[:3]}
            plan.update(ledger, applied_to=plan.sent_to, applied=self._tally.stored(), quiet_at=None, file=file)

    def _send(self, target: Target[Any], changes: list[Change]) -> writing.Result:
        if self._kind != GROUPS:
            return writing.write(target, self._kind, changes)
        closings.note(self._worker, self._plan, target, changes)
        return writing.write(target, GROUPS, changes, staying_closed=closings.not_ours(self._worker, changes))

    def _account(self, position: int, change: Change, refusals: Mapping[str | None, Refusal]) -> None:
        """Count what took effect of one change, and note what the mirror is to take of it."""
        mark = {"run_id": self._plan.run_id, "position": position, "accepted": None}
        if self._kind != MEMBERSHIPS:
            if refusals:
                self._report(refusals[None], keeps_access=change.closes)
                self._marks.append(mark)
                return
            self._tally.add(change)
            if change.old_key and change.before:
                self._renamed[change.old_key] = change.key
            return
        refused = [seat for seat in (*change.puts, *change.drops) if seat in refusals] if refusals else []
        for seat in refused:
            was, wanted = change.before.get(seat), change.after.get(seat)
            self._report(refusals[seat], keeps_access=bool(was and was[0] == ACTIVE != (wanted or " ")[0]))
            self._unplaced += [] if was else [(change.key, seat)]
        done = Change(MEMBERSHIPS, change.key, change.before, without(change, refused)) if refused else change
        self._tally.add(done)
        self._parts += [done] if change.is_part else []
        # The mirror keeps the old id of whatever the target would not rename.
        accepted = done.after if change.is_part else self._stuck.members(done.after)
        if change.key in self._stuck.groups:
            self._marks.append(mark)
        elif refused or (accepted is not done.after and accepted != done.after):
            self._marks.append(mark | {"accepted": encode_members(accepted)})

    def _report(self, refusal: Refusal, *, keeps_access: bool) -> None:
        name = label(self._kind, refusal.key, refusal.seat)
        self._problems.append(Problem(self._kind, name, refusal.cause, refusal.detail, is_private=True))
        self._tally.note(self._problems[-1])
        if keeps_access:
            self._tally.of[self._kind]["kept access"] += 1
            self._access_causes[refusal.cause] = None


def _stuck_ids(worker: Worker, plan: Plan) -> Renames:
    """The old id, by new id, of each person and group that the target would not rename."""
    old_ids: dict[str, dict[str, str]] = {PERSONS: {}, GROUPS: {}}
    if any(Tally(plan.applied).of[kind]["rejected"] for kind in (PERSONS, GROUPS)):
        values = {"run_id": plan.run_id, "before": MEMBERSHIPS_PHASE << 32}
        for kind, key, old_key in worker.ledger.execute(SQL["refused_renames"], values):
            old_ids[kind][key] = old_key
    return Renames(old_ids[PERSONS], old_ids[GROUPS])


def _behind_stuck_ids(changes: list[Change], stuck: Renames) -> Iterator[Refusal]:
    """Under its new id, such a person or group is someone else in the target."""
    for change in changes if any(stuck) else ():
        for seat in (*change.puts, *change.drops):
            if change.key in stuck.groups or stuck.seat(seat) != seat:
                yield Refusal(change.key, "The member or group could not be given its new id.", seat=seat)


def _for_target(
    worker: Worker, plan: Plan, kind: Kind, changes: list[Change], blocked: Mapping[str, Iterable[str | None]]
) -> list[Change]:
    """The changes as the target must see them: what it has already is not sent, and what another feed lists stays."""
    shared = mirror.of_other_feeds(worker.ledger, plan.feed, kind, [change.key for change in changes])
    owner = worker.settings.ownership(kind)
    changes = [as_sent(change, owner) for change in changes]
    if kind != MEMBERSHIPS:
        return [
            change
            for change in changes
            if change.key not in blocked
            and (change.after or change.key not in shared)
            and (change.effect != "adopt" or change.old_key)
        ]
    sendable = []
    for change in changes:
        if change.key in shared or change.key in blocked:
            own = change.before.keys() | change.after.keys()
            after = without(change, (seat for seat in blocked.get(change.key, ()) if seat and seat in own))
            members = {seat.partition("\t")[0] for seat in own}
            settled = {
                seat: terms
                for theirs in shared.get(change.key, ())
                for seat, terms in theirs.items()
                if seat not in after and seat.partition("\t")[0] in members
            }
            change = Change(kind, change.key, change.before | settled, after | settled)
        if change.weight:
            sendable.append(change)
    return sendable
