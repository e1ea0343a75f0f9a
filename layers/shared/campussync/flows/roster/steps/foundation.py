"""The data foundation stage: stages a file, or what an undo brings back, and keeps the file's backup."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from itertools import chain

from campussync.core.errors import BadInput, Hold
from campussync.core.runs.steps import Outcome, done
from campussync.flows.roster import admission, sources, store, waiting_files
from campussync.flows.roster.domain.comparison import CARRIED, Scope
from campussync.flows.roster.domain.records import KINDS, MEMBERSHIPS, REMOVED, Change, decode, encode_members, warning
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.locking import Worker
from campussync.flows.roster.models import ImportArguments, UndoArguments
from campussync.flows.roster.planning import enrolment_ids, leftovers, reconciling, undoing
from campussync.flows.roster.planning.parse_cache import ParseCache
from campussync.flows.roster.sources import files, ims, inbox
from campussync.flows.roster.sources.values import BadFile, Item, Reading, Record
from campussync.flows.roster.store import Plan

_BATCH_BYTES = 2 * 2**20


def stage(worker: Worker) -> Outcome:
    plan = store.of_run(worker.ledger, worker.run.id)
    if worker.run.action == "reconcile":
        reconciling.survey(worker, plan)
    elif worker.run.action == "undo" and not plan:
        _stage_undo(worker)
    elif worker.run.action == "import" and (plan := plan or _claim(worker)) and not plan.scope:
        try:
            _stage_file(worker, plan)
        except BadFile as fault:
            with worker.writing():
                plan.update(worker.ledger, file=plan.file | {"is_unreadable": True})
            inbox.release(plan.file)
            waiting_files.collect(worker.ledger, worker.settings, worker.run)
            raise BadFile(f"{fault} Nothing was changed.") from None
    return done()


def _claim(worker: Worker) -> Plan | None:
    """Choose the run's file, and copy it to the backup area."""
    request, settings = worker.step.arguments(ImportArguments), worker.settings
    if request.key:
        arrival = inbox.find(request.key)
    elif found := waiting_files.takeable(worker.ledger, settings, request.feed and settings.feed_name(request.feed)):
        arrival = found[0]
    else:
        return None
    files.require_size(arrival.size)
    feed = settings.feed_name(request.feed or settings.feed_of(arrival.key))
    key = arrival.key if worker.run.is_dry else inbox.back_up(arrival, worker.run.id)
    file = {"key": key, "etag": arrival.etag, "landed": arrival.key if key != arrival.key else None}
    # S3 gives some of these times to the second only.
    arrived = worker.replay.arrived_at if worker.replay else arrival.at.replace(microsecond=0)
    with worker.writing():
        return store.create(worker.ledger, worker.run, feed, settings.remove_people, file, arrived)


def _stage_file(worker: Worker, plan: Plan) -> None:
    feed = worker.feed(plan)
    wants_full = feed.mode == "full" and not worker.step.arguments(ImportArguments).partial
    how = Reading(feed.username_type, feed.date_order, wants_full, feed.encoding)
    how.cache = cache = ParseCache(worker, plan.feed, how)
    staging = _Staging(worker)
    with closing(inbox.open_file(plan.file["key"])) as stream:
        staging.add(sources.read(stream, how))
    staging.count(*cache.stage())
    is_full, is_ims = not how.is_partial, how.format == ims.FORMAT
    if not worker.run.is_dry:
        enrolment_ids.note_reuse(worker.ledger, plan.feed)
    if not is_full:
        if not worker.is_mirror_only:
            _require_no_held_delta(worker, plan.feed)
        staging.add(
            chain(
                _mode_warning(wants_full), enrolment_ids.removals(worker.ledger, plan.feed), _carried(worker, plan.feed)
            )
        )
    if has_leftovers := is_full and leftovers.exist(worker.ledger, plan.feed):
        staging.add(leftovers.removals(worker.ledger, plan.feed, sorted(how.silent_on)))
    ignores = feed.unknown_parents == "ignore" if feed.unknown_parents else not is_ims
    scope = Scope(is_full, sorted(how.silent_on), is_ordered=is_ims and not is_full, ignores_unknown_parents=ignores)
    with worker.writing():
        file = plan.file | {"rows": staging.rows, "format": how.format, "has_leftovers": has_leftovers}
        file["may_be_cut_off"] = sorted(how.may_be_cut_off)
        plan.update(
            worker.ledger, scope=asdict(scope), exported_at=how.exported_at, file=file, planned=staging.tally.stored()
        )
        if not worker.run.is_dry:
            worker.ledger.execute(store.SQL["heard"], {"feed": plan.feed})


def _mode_warning(wanted_full: bool) -> Iterator[Item]:
    if wanted_full:
        yield warning("the file", "it calls itself a delta, so nothing was removed for being absent from it.")


def _require_no_held_delta(worker: Worker, feed: str) -> None:
    for other in store.unfinished(worker.ledger):
        if other.feed == feed and other.blocks_deltas and not worker.run.is_dry:
            raise Hold(
                f"An earlier partial file waits in run {other.run_id}. Approve or reject it, then run this again."
            )


def _carried(worker: Worker, feed: str) -> Iterator[Item]:
    """What the target refused last time. A full file says it all again; a partial one does not."""
    _, earlier = store.latest_of_feed(worker.ledger, feed)
    for kind, key, old_key, after, accepted in worker.ledger.execute(
        store.SQL["refused"], {"run_id": earlier}
    ).fetchall():
        if kind == MEMBERSHIPS:
            rest = Change(kind, key, decode(kind, accepted), decode(kind, after))
            after = encode_members(rest.puts | dict.fromkeys(rest.drops, f"{REMOVED}\t\t"))
        yield Record(kind, key, CARRIED, after, old_key)


def _stage_undo(worker: Worker) -> None:
    ledger = worker.ledger
    undone = admission.undoable(ledger, worker.step.arguments(UndoArguments).run_id)
    if any(other.feed == undone.feed and other.blocks_deltas for other in store.unfinished(ledger) if other != undone):
        raise BadInput("A later partial file of this feed is held. Approve or reject it first.")
    staging = _Staging(worker)
    staging.add(undoing.records(ledger, undone))
    with worker.writing():
        file = {"rows": staging.rows, "undoes": undone.run_id}
        plan = store.create(ledger, worker.run, undone.feed, worker.settings.remove_people, file)
        plan.update(ledger, scope=asdict(Scope(is_full=False, ignores_unknown_parents=True)))


class _Staging:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.rows = 0
        self.tally = Tally()
        with worker.writing():
            worker.ledger.execute("TRUNCATE roster_staging")
            worker.ledger.execute("DELETE FROM run_problems WHERE run_id = %s", [worker.run.id])

    def add(self, items: Iterator[Item]) -> None:
        batch, size = [], 0
        for item in items:
            batch.append(item)
            size += 100 + len(item[3] or "")
            if size > _BATCH_BYTES:
                self._write(batch)
                batch, size = [], 0
        self._write(batch)

    def count(self, rows: int, read: Counter[str]) -> None:
        """Add what was staged by other means."""
        self.rows += rows
        for kind in KINDS:
            self.tally.of[kind].update(read=read[kind])

    def _write(self, batch: list[Item]) -> None:
        records = [item for item in batch if isinstance(item, Record)]
        problems = [item for item in batch if not isinstance(item, Record)]
        self.rows += len(records)
        read = Counter(record.kind for record in records)
        read[MEMBERSHIPS] += sum(r.value.count("\n") for r in records if r.kind == MEMBERSHIPS and r.value)
        for kind in KINDS:
            invalid = sum(problem.kind == kind for problem in problems)
            self.tally.of[kind].update(read=read[kind], invalid=invalid, rejected=invalid)
        ledger = self._worker.ledger
        self._worker.step.check()
        with self._worker.writing():
            with ledger.cursor().copy("COPY roster_staging FROM STDIN") as copy:
                for record in records:
                    copy.write_row(record)
            if problems:
                store.add_problems(ledger, self._worker.run.id, problems)
