"""Brings sections in the target up to PeopleSoft's current state.

Only the holder of the lease does so, and it reads PeopleSoft after it has shut out earlier holders. So each
write is at least as new as the one before it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from campussync.core import runs
from campussync.core.database.dialects import Handle
from campussync.core.errors import Hold
from campussync.core.runs import leases
from campussync.core.runs.leases import Lease
from campussync.core.runs.steps import Step
from campussync.flows.sections import store
from campussync.flows.sections.domain import losses
from campussync.flows.sections.domain.differences import Difference
from campussync.flows.sections.domain.losses import Losses
from campussync.flows.sections.domain.models import FLOW, Batch, Holding, Key, Receipt, Written
from campussync.flows.sections.replication import batches, guard, terms
from campussync.flows.sections.replication.fence import LeaseFence
from campussync.flows.sections.replication.systems import Systems, connect
from campussync.flows.sections.settings import SectionsSettings

_KEYS_PER_SURVEY = 20_000


class Replicator:
    def __init__(self, step: Step, settings: SectionsSettings, systems: Systems, lease: Lease | None) -> None:
        """A dry run has no lease."""
        self.step, self.settings, self.systems, self.lease = step, settings, systems, lease
        self.source, self.target = systems.source, systems.target
        self.strays: Mapping[Key, Holding] = {}
        self._guard = guard.Guard(step, settings, systems.state)
        self._seen: set[Key] = set()
        self._hold: Hold | None = None
        self._has_advanced = False
        self._may_overwrite = self._guard.allows_overwrites

    def survey(self, keys: Sequence[Key]) -> None:
        """Hold before the first batch if all of them together would destroy or overwrite too much."""
        if self.target.adopts:
            self._survey_cut_over(keys)
        if len(keys) <= self.target.batch_size:
            return
        lost = Losses()
        for start in range(0, len(keys), _KEYS_PER_SURVEY):
            current = self.source.outlines(part := keys[start : start + _KEYS_PER_SURVEY])
            at_risk = [key for key in part if losses.are_possible(current.get(key), self.settings)]
            held = {key: self.strays[key] for key in at_risk if key in self.strays} | self.systems.state.of(at_risk)
            lost |= losses.find(current, held, self.settings)
        self._check(lambda: self._guard.check(lost))

    def check_repair(self, term: str, found: Iterable[Difference]) -> None:
        self._check(lambda: self._guard.check_repair(term, found))

    def carry(self, keys: Collection[Key]) -> None:
        """On return, each of these sections is either current in the target, parked, or outside the filters."""
        self.step.check()
        wanted = {key for key in keys if self.settings.covers_term(key.term)} - self._seen
        batch, lost, looked_at, _ = batches.gather(self.systems, self.settings, wanted, self.strays)
        batch = replace(batch, may_overwrite=self._may_overwrite)
        self._check(lambda: self._guard.check(lost))
        if self.lease is None:
            self._count(batch, self.target.preview(batch), lost)
        else:
            if self._may_overwrite and self.target.adopts:  # The target may have changed since the survey.
                self._guard.check_cut_over(self.target.preview(batch))
            self._write(self.lease, batch, lost, (looked_at | set(keys)) - self._seen, looked_at - wanted)
        self._seen |= looked_at

    def acknowledge(self, handles: Sequence[Handle]) -> int:
        """Purge these audit rows. A dry run only counts them."""
        if not (self.lease and handles):
            return len(handles)
        self._before_writing()
        return self.source.acknowledge(handles)

    def finish(self) -> None:
        """A dry run counts everything first, and then says that it would be held."""
        if self._hold:
            raise self._hold

    def _survey_cut_over(self, keys: Sequence[Key]) -> None:
        known, plan, seen = self.systems.state.of(keys), Written(), set[Key]()
        first_timers = [key for key in keys if key not in known or self._may_overwrite]
        for start in range(0, len(first_timers), size := self.target.batch_size):
            gathered = batches.gather(self.systems, self.settings, set(first_timers[start : start + size]) - seen, {})
            part = self.target.preview(replace(gathered.batch, may_overwrite=True))
            seen |= gathered.looked_at
            plan.created |= part.created
            plan.adopted |= part.adopted
            plan.overwritten |= part.overwritten
            plan.lost |= part.lost
        # Once a term is in use, the target parks such a class by itself, so that the rest need not wait for it.
        in_question = {key.term for key in plan.overwritten | plan.lost}
        is_cut_over = self.step.run.action == "resync" or in_question - terms.given(self.step.ledger).keys()
        if is_cut_over or self._may_overwrite:
            self._check(lambda: self._guard.check_cut_over(plan))
            self._may_overwrite |= self.lease is None

    def _check(self, check: Callable[[], None]) -> None:
        try:
            check()
        except Hold as hold:
            if self.lease:
                raise
            self._hold = self._hold or hold

    def _before_writing(self) -> None:
        if not self._has_advanced:
            self.systems.continuity.advance()
            self._has_advanced = True

    def _write(self, lease: Lease, batch: Batch, lost: Losses, keys: set[Key], partners: set[Key]) -> None:
        ledger, run = self.step.ledger, self.step.run
        # No audit row names a partner, and a write that dies halfway may have erased the tie that led to it.
        if partners:
            store.owe(ledger, partners)
        written, fence = Written(), LeaseFence(self.step, lease, batch)
        if batch.sections or batch.deletions:
            self._before_writing()
            if batch.deletions:
                store.note_removals(ledger, run.id, batch.deletions)
            written = self.target.write(batch, fence)
        with ledger.transaction():
            lease.check_fence(ledger)
            if not self.systems.database:
                fence.accept(self._plain_receipts(batch, fence.accepted | written.rejected.keys()))
            store.clear(ledger, (keys | partners) - written.rejected.keys())
            newly_parked = store.park(ledger, run.id, batch, written.rejected)
            lost = {key: loss for key, loss in lost.items() if key in written.deleted or key in written.upserted}
            self._guard.record(lost)
            terms.note_written(ledger, self.systems.state, batch, written)
            terms.note_delivered(ledger, (batch.sections.keys() | batch.deletions.keys()) - written.rejected.keys())
            self._count(batch, written, lost, newly_parked if run.action == "poll" else None)
        if written.upserted or written.deleted:
            self.systems.continuity.advance()

    def _plain_receipts(self, batch: Batch, others: set[Key]) -> dict[Key, Receipt | None]:
        """For the sections that are right, and for which the target gave no receipt of its own."""
        kept = {key: Receipt(self.target.place(key, batch.sections[key])) for key in batch.sections.keys() - others}
        return {**kept, **dict.fromkeys(batch.deletions.keys() - others)}

    def _count(self, batch: Batch, written: Written, lost: Losses, news: set[Key] | None = None) -> None:
        """A poller reports only the rejections that are `news`, or each retry would add a run to the history."""
        reported = written.rejected.keys() - self._seen if news is None else news - self._seen
        counts = guard.tally(lost) | {
            "upserted": len(written.upserted),
            "deleted": len(written.deleted),
            "unchanged": len(batch.sections.keys() - written.upserted - written.rejected.keys() - self._seen),
            "parked": len(reported),
            "created": len(written.created),
            "adopted": len(written.adopted),
            "overwritten": len(written.overwritten),
            "lost": len(written.lost),
            "kept": written.kept,
        }
        runs.add_counts(self.step.ledger, self.step.run.id, counts)
        problems = [(key.id, *written.rejected[key]) for key in sorted(reported)]
        if self.lease is None:
            problems += [(key.id, "It would be overwritten.", how) for key, how in written.overwritten.items()]
            problems += [
                (key.id, "It would lose a time, room, instructor or enrolments.", how)
                for key, how in written.lost.items()
            ]
        if problems:  # A detail may be the target's own words, which can name anyone, so it has no masked form.
            records = (runs.RecordProblem(id_, cause, detail, id_, None) for id_, cause, detail in problems)
            runs.add_problems(self.step.ledger, self.step.run.id, records)


@contextmanager
def replicate(step: Step, settings: SectionsSettings) -> Iterator[Replicator | None]:
    """A replicator for the block, or None while another worker may be writing."""
    ledger, run = step.ledger, step.run
    with nullcontext() if run.is_dry else leases.for_worker(ledger, FLOW, run.id) as lease:
        if not (lease or run.is_dry):
            yield None
            return
        with connect(ledger, settings) as systems:
            systems.continuity.check()
            if lease and not systems.take_over(lease):
                yield None
                return
            missing = terms.look_for_missing(ledger, systems.state, settings, record=bool(lease))
            if run.is_dry:
                runs.set_counts(ledger, run.id, {"missingTerms": len(set(missing) - {run.parameters.get("term")})})
            replicator = Replicator(step, settings, systems, lease)
            yield replicator
            replicator.finish()
