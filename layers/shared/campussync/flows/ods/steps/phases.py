"""Divides a run into phases of tasks, and carries them out in workers that the state machine runs side by side."""

from collections.abc import Callable
from dataclasses import dataclass

import psycopg
from psycopg import errors
from pydantic import Field

from campussync.core import runs
from campussync.core.database.dialects import Rejected
from campussync.core.errors import Hold, PermanentError, RetryLater, TransientError
from campussync.core.runs import steps
from campussync.core.runs.steps import Outcome, Step
from campussync.flows.ods import (
    checks,
    freezing,
    frozen_rights,
    lingering,
    registry,
    standing,
    store,
    uninstalling,
    withholding,
)
from campussync.flows.ods.capture import watching
from campussync.flows.ods.composites import building, views
from campussync.flows.ods.context import SUBJECT, Context, Queued, begin, is_busy
from campussync.flows.ods.domain.models import Outdated
from campussync.flows.ods.loading import indexing, reloading, tripwires
from campussync.flows.ods.publishing import publisher
from campussync.flows.ods.steps import dry_run, poll
from campussync.flows.ods.store import Order, Task
from campussync.flows.ods.verifying import budget, verifying_tables
from campussync.flows.ods.verifying.comparison import repairs
from campussync.flows.ods.verifying.verifying_composites import verify_composites


class FanOut(Outcome):
    phase: int = Field(alias="round")
    workers: list[int] = Field(alias="lanes")


class WorkerEvent(steps.Event):
    phase: int = Field(alias="round")
    worker: int = Field(alias="lane")


@dataclass(frozen=True)
class Phase:
    kind: str
    orders: Callable[[Context], list[Order]]
    perform: Callable[[Context, Task], None]


def _every_table(context: Context) -> list[Order]:
    return [(name, {}) for name in context.tables]


def _after(context: Context, outcome: str, *kinds: str) -> list[str]:
    latest = store.outcomes(context.step.ledger, context.step.run.id)
    return [name for name, (kind, ended) in latest.items() if ended == outcome and (not kinds or kind in kinds)]


def _asked_for(context: Context) -> list[Order]:
    return [(name, {"asked": True}) for name in context.tables]


def _outdated(context: Context) -> list[Order]:
    """The tables that the last try at publishing wanted loaded first."""
    return [(name, {}) for name in store.last_place(context.step.ledger, context.step.run.id, SUBJECT).get("load", ())]


def _chunks(context: Context) -> list[Order]:
    """A task is a strand of one table's chunks. With a single strand the rows arrive sorted, and index faster."""
    names, strands = _after(context, "done", "prepare"), context.settings.workers_per_table
    rows = context.target.execute(registry.SQL["chunks_to_copy"], {"names": names}) if names else ()
    return [
        (name, {"load": load, "chunks": numbers[strand::strands]})
        for name, load, numbers in rows
        for strand in range(min(strands, len(numbers)))
    ]


def _copied(context: Context) -> list[Order]:
    names = _after(context, "done", "prepare", "copy")
    rows = context.target.execute(registry.SQL["unindexed"], {"names": names}) if names else ()
    return [(name, {}) for (name,) in rows]


def _once(subject: str) -> Callable[[Context], list[Order]]:
    return lambda context: [(subject, {})]


def _repairs(context: Context) -> list[Order]:
    """The nightly verify leaves the ODS at its moment, unless it has something to mend."""
    found = runs.get(context.step.ledger, context.step.run.id).counts.get("different")
    # A worker may have staged a repair and died before counting it. Its successor took those rows as pending.
    found = found or any(copy.is_staged for copy in registry.copies(context.target, context.tables).values())
    return [(SUBJECT, {})] if found or not budget.applies(context) else []


def _load(orders: Callable[[Context], list[Order]]) -> list[Phase]:
    return [
        Phase("prepare", orders, reloading.prepare),
        Phase("copy", _chunks, reloading.copy_chunks),
        Phase("index", _copied, reloading.index),
    ]


def _load_and_publish(*, is_last: bool) -> list[Phase]:
    def again(context: Context) -> list[Order]:
        return [(SUBJECT, {"last": is_last})] if _outdated(context) else []

    return [*_load(_outdated), Phase("publish", again, publisher.publish)]


# A table that changes shape while it is being copied is begun again, twice at most.
_PUBLISH = [
    Phase("publish", _once(SUBJECT), publisher.publish),
    *(phase for is_last in (False, False, True) for phase in _load_and_publish(is_last=is_last)),
]
_INDEX = Phase("source indexes", indexing.wanted, indexing.copy_indexes)
_DERIVE = Phase("composites", _once(building.SUBJECT), building.build)
_VIEWS = Phase("views", _once(views.SUBJECT), views.refresh)
_COMPARE = Phase("verify", budget.tables, verifying_tables.verify_table)
_COMPARE_COMPOSITES = Phase("verify composites", _once(building.SUBJECT), verify_composites)
_RELOAD = [*_load(_asked_for), *_PUBLISH, _INDEX, _DERIVE, _VIEWS]
PHASES = {
    "restage": [Phase("restage", _every_table, reloading.restage)],
    "reload": _RELOAD,
    "adopt": _RELOAD,
    "refresh": [*_PUBLISH, _INDEX, _DERIVE, _VIEWS],
    "approve": [*_PUBLISH, _INDEX, _DERIVE, _VIEWS],
    "poll": [*_PUBLISH, _INDEX, _DERIVE, _VIEWS, Phase(poll.STAGE, _once(poll.STAGE), poll.poll)],
    "verify": [_COMPARE, _COMPARE_COMPOSITES],
    "repair": [
        _COMPARE,
        Phase("publish", _repairs, publisher.publish),
        *_PUBLISH[1:],
        _DERIVE,
        _COMPARE_COMPOSITES,
        _VIEWS,
    ],
}
_IN_THE_ODS_ALONE = {"freeze": freezing.freeze, "uninstall": uninstalling.uninstall}
_FIRST = 100
"""The number of a run's first phase. A run that an earlier release began has lower ones, and is planned afresh."""


def _phases(context: Context) -> dict[int, Phase]:
    if context.step.run.action not in PHASES:
        raise PermanentError(f"{context.step.run.action} runs in the ods-snapshot state machine.")
    return dict(enumerate(PHASES["repair" if repairs(context) else context.step.run.action], _FIRST))


def plan(step: Step) -> Outcome:
    """Go on to the next phase that is worth fanning out. One with a single task is done on the spot."""
    if perform := _IN_THE_ODS_ALONE.get(step.run.action):
        perform(step)
        return steps.done()
    with begin(step) as context:
        if outcome := _without_phases(context):
            return outcome
        phases = _phases(context)
        if step.checkpoint is not None and step.checkpoint not in phases:
            store.drop_tasks(step.ledger, step.run.id)
            step.checkpoint = None
        try:
            _open(context)
        except (
            RetryLater,
            errors.LockNotAvailable,
            errors.UniqueViolation,
            errors.DuplicateSchema,
            errors.DuplicateTable,
        ):
            raise TransientError("Another run is setting up the ODS.") from None
        _look_over(context)
        number = _FIRST - 1 if step.checkpoint is None else step.checkpoint
        while True:
            workers = min(store.unfinished(step.ledger, step.run.id, number), context.settings.workers)
            if workers > 1:
                return FanOut(outcome="fan", phase=number, workers=list(range(workers)))
            if workers and (outcome := _work(context, number, 0)).outcome != "done":
                return outcome
            orders: list[Order] = []
            while not orders:
                if (number := number + 1) not in phases:
                    return _conclude(context)
                orders = phases[number].orders(context)
            with step.ledger.transaction():
                store.add(step.ledger, step.run.id, number, phases[number].kind, orders)
                step.save(number)


def _look_over(context: Context) -> None:
    """What each run sees to as it begins."""
    watching.watch(context)
    if context.step.checkpoint is None and not context.step.run.is_dry:
        tripwires.clear(context.target)
        frozen_rights.narrow(context)
        withholding.withhold(context.step, context.settings, context.target)
        lingering.mark_composites(context.target, context.settings)


def _without_phases(context: Context) -> Outcome | None:
    if context.step.run.is_dry and context.step.run.action != "verify":
        dry_run.report(context)
        return _conclude(context)
    is_too_early = budget.applies(context) and not registry.is_installed(context.target)
    return steps.done() if is_too_early else None


def work(step: Step) -> Outcome:
    """One worker of a phase."""
    with begin(step) as context:
        context.pair.check()
        event = step.event(WorkerEvent)
        return _work(context, event.phase, event.worker) if event.phase >= _FIRST else steps.done()


def _open(context: Context) -> None:
    is_first, action = context.step.checkpoint is None, context.step.run.action
    registry.require_unpublished(context.target)
    if is_first and action == "adopt":
        context.pair.adopt()
        standing.start_afresh(context.step.ledger, registry.moment(context.target))
    context.pair.check()
    if action == "verify" and not context.pair.consumer:
        raise PermanentError("There is nothing to verify yet. Run `campussync ods reload` first.")
    if is_first and (action != "verify" or repairs(context)):
        context.pair.join()
    elif is_first:
        context.pair.guard.check()
        registry.install(context.target)


def _work(context: Context, number: int, worker: int) -> Outcome:
    step, last = context.step, 0
    perform, waiting = _phases(context)[number].perform, None
    runs.set_progress(step.ledger, step.run.id, stage=_phases(context)[number].kind)
    while task := store.claim(step.ledger, step.run.id, number, worker, last):
        last = task.id
        try:
            context.pause()
            outcome = _attempt(context, perform, task)
        except RetryLater as later:
            store.save(step.ledger, task)
            if later.seconds == 0:
                raise
            if (waited := store.seconds_waited(step.ledger, task)) < context.settings.lock_wait_seconds:
                waiting = RetryLater(str(later), 1 if isinstance(later, Queued) else min(1 + waited / 5, 60))
                continue
            outcome = context.give_up(task.subject, later)
        store.save(step.ledger, task, done=1, outcome=outcome)
    if waiting:
        raise waiting
    return steps.done()


def _attempt(context: Context, perform: Callable[[Context, Task], None], task: Task) -> str:
    try:
        perform(context, task)
    except Outdated:
        return "reload"
    except (Hold, Rejected, psycopg.Error) as error:
        if is_busy(error):
            raise context.waiting_for_lock(task.subject) from None
        return context.set_aside(task.subject, error)
    finally:
        context.note_replacements()
    return "done"


def _conclude(context: Context) -> Outcome:
    ledger, run = context.step.ledger, context.step.run
    if run.action == "restage":
        for name in _after(context, "reload"):
            context.note(name, publisher.UNSETTLED, "failed")
    if not run.is_dry:
        checks.keep_only(ledger, context.settings.names)
        left_behind = lingering.settle(context)
        withholding.require_unseen(context.step, context.settings, context.target, left_behind)
    # A poller leaves what it has held to `status`, or each minute would add a run to the history.
    if run.action != "poll" and (held := store.summary(ledger, run.id, "held")):
        raise Hold(held)
    return steps.done()
