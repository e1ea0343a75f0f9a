"""What an operator can ask of the roster flow, besides starting a run."""

import secrets
from datetime import datetime
from pathlib import PurePosixPath

from campussync.core import runs
from campussync.core.calls import Call, Decision
from campussync.core.database import one, records
from campussync.core.errors import BadInput, Hold
from campussync.core.guards.continuity import Guard
from campussync.core.guards.counters import Break
from campussync.core.health import problems, run_endings
from campussync.core.health.problems import Problem
from campussync.core.models import Arguments, Result, Text
from campussync.core.runs import executions
from campussync.flows.roster import (
    admission,
    finalize,
    locking,
    mirror,
    recovery,
    review,
    store,
    systems,
    waiting_files,
)
from campussync.flows.roster.definition import FLOW
from campussync.flows.roster.health import SQL
from campussync.flows.roster.models import ApproveArguments
from campussync.flows.roster.planning import leftovers
from campussync.flows.roster.settings import BACKUP, RosterSettings
from campussync.flows.roster.sources import inbox


class UploadArguments(Arguments):
    name: Text
    feed: Text | None = None


class RejectArguments(Decision):
    run_id: Text
    seen: Text | None = None
    """The plan's `stamp` as the caller saw it."""


class ResetArguments(Decision):
    feed: Text | None = None
    seen: Text | None = None
    """The feed's `stamp` as the caller saw it."""
    disown: bool = False
    """Leave in the LMS for good what the next file omits."""


class UploadPlace(Result):
    bucket: str
    key: str
    feed: str


class FeedState(Result):
    name: str
    mode: str
    drop_at: str | None
    last_file_at: datetime | None = None
    undoable_run_id: str | None = None
    mirrored: dict[str, int]
    stamp: str
    """Give it to `reset_filter` as `seen`, and it refuses if the feed has moved on."""


class Rejection(Result):
    run_id: str
    dropped: str


class Reset(Result):
    feed: str
    forgotten: dict[str, int]


def _settings(call: Call) -> RosterSettings:
    return call.configuration.settings(FLOW.name, RosterSettings)


def upload_place(call: Call, request: UploadArguments) -> UploadPlace:
    """Where to put a file so that it starts no run, for an `import` run to name by its key."""
    feed = _settings(call).feed_name(request.feed)
    name = PurePosixPath(request.name).name[-200:]
    return UploadPlace(bucket=inbox.bucket(), key=f"{BACKUP}{secrets.token_hex(6)}/{name}", feed=feed)


def feeds(call: Call, request: Arguments) -> list[FeedState]:
    """Each feed: where its files land, what its mirror holds, and which run can be undone."""
    stamps = {name: _stamp(call, name) for name in _settings(call).feeds}  # First, so none is newer than the rest.
    known = {row["name"]: row for row in records(call.ledger.execute(SQL["feeds"]))}
    return [
        FeedState.model_validate(
            {"name": name, "mode": feed.mode, "dropAt": feed.prefix and f"s3://{inbox.bucket()}/{feed.prefix}"}
            | known.get(name, {})
            | {"mirrored": mirror.totals(call.ledger, name), "stamp": stamps[name]}
        )
        for name, feed in _settings(call).feeds.items()
    ]


def _stamp(call: Call, feed: str) -> str:
    return str(one(call.ledger.execute(SQL["stamp"], {"feed": feed}))[0])


def held(call: Call, request: Arguments) -> list[review.PlanSummary]:
    """The plans that wait for approval or rejection."""
    return [review.summary(call.ledger, each) for each in store.unfinished(call.ledger) if each.awaits_decision]


def approve(call: Call, request: ApproveArguments) -> runs.Report:
    """Start a run that applies exactly a held plan. A stale plan is refused."""
    run = executions.start(call.ledger, FLOW, "approve", request.model_dump(), call.actor, request.reason)
    call.audit(request.reason, runId=run.id, plan=store.get(call.ledger, request.run_id).run_id)
    return run.report()


def reject(call: Call, request: RejectArguments) -> Rejection:
    """Drop a held plan, the rest of an interrupted one, or the refused records that an applied one would retry."""
    ledger = call.ledger
    with ledger.transaction():
        store.lock_decisions(ledger)
        found = store.get(ledger, request.run_id)
        request.require_unchanged(request.seen, found.stamp, "The plan")
        if found.awaits_decision:
            admission.require_no_approval(ledger, found)
        if found.state == "held":
            found.update(ledger, state="rejected")
            dropped = "the plan"
        elif found.state == "queued" and runs.get(ledger, found.applied_by or found.run_id).status != "running":
            # A batch that was sent stays, for the next run to settle.
            ledger.execute(
                "DELETE FROM roster_changes WHERE run_id = %s AND position > %s", [found.run_id, found.sent_to]
            )
            found.update(ledger, is_aborted=False, state="queued" if found.sent_to > found.applied_to else "applied")
            dropped = "what was left of the plan"
        elif found.state == "applied" and ledger.execute(SQL["stop_retrying"], {"id": found.run_id}).rowcount:
            dropped = "the retry of its refused records"
            problems.clear(ledger, FLOW.name, finalize.REFUSED, [found.feed])
        else:
            raise BadInput(f"The plan of run {found.run_id} is {found.state}, so there is nothing to reject.")
        run_endings.clear(ledger, [found.run_id, found.applied_by or found.run_id])
        call.audit(request.reason, runId=found.run_id, dropped=dropped)
    waiting_files.collect(ledger, _settings(call))
    return Rejection(run_id=found.run_id, dropped=dropped)


def reset_filter(call: Call, request: ResetArguments) -> Reset:
    """Empty a feed's mirror. The LMS is untouched, and the next full file is held if it would remove anything."""
    ledger = call.ledger
    is_known = ledger.execute("SELECT FROM roster_feeds WHERE name = %s", [request.feed]).rowcount
    feed = request.feed if request.feed and is_known else _settings(call).feed_name(request.feed)
    with ledger.transaction():
        _require_no_run(call)
        store.lock_decisions(ledger)
        request.require_unchanged(request.seen, _stamp(call, feed), "The feed")
        forgotten = mirror.totals(ledger, feed)
        (leftovers.disown if request.disown else leftovers.keep)(ledger, feed)
        ledger.execute(SQL["reset"], {"feed": feed})
        recovery.waive(ledger, feed)
        for kind in finalize.KINDS:
            problems.clear(ledger, FLOW.name, kind, [feed])
        call.audit(request.reason, feed=feed, forgotten=forgotten, disown=request.disown)
    return Reset(feed=feed, forgotten=forgotten)


def adopt(call: Call, request: Decision) -> dict[str, str]:
    """Go on with the LMS and ledger as they now are, after a move, a restore or a second stack. It writes no roster.

    Imports that a restored ledger has lost are read into its mirror again. Each feed then asks for a repair.
    """
    ledger, settings = call.ledger, _settings(call)
    with locking.alone(ledger, "adopt") as lease, settings.open_target() as target:
        if lease is None or recovery.is_under_way(ledger):
            raise BadInput("A run or a recovery is under way. Try again when it has ended.")
        guard = systems.guard(ledger, target)
        lost = recovery.lost(ledger, settings.feeds, was_restored=Break.OWNER_RESTORED in guard.breaks().values())
        with ledger.transaction():
            _require_no_run(call)
            ledger.execute(SQL["distrust"], {"is_overtaken": not all(each.held for each in lost)})
            recovery.expect(ledger, lost)
            for feed in settings.feeds if target.database() is None or _is_broken(guard) else ():
                what = f"The LMS may lack what the feed {feed} imported, or have what it removed."
                problems.note(ledger, FLOW.name, Problem(finalize.DRIFT, feed, what, finalize.repair(feed)))
            call.audit(request.reason, systems=guard.systems, replayed=len(lost))
        for entry in lost:
            recovery.assign(
                ledger, entry, executions.start(ledger, FLOW, *entry.request(), recovery.ACTOR, request.reason)
            )
        guard.adopt()
    return dict(guard.systems)


def _is_broken(guard: Guard) -> bool:
    try:
        guard.check()
    except Hold:
        return True
    return False


def _require_no_run(call: Call) -> None:
    """No run can start work until this transaction ends."""
    query = "SELECT holder, expires_at > clock_timestamp() FROM leases WHERE name = %s FOR UPDATE"
    if (lease := call.ledger.execute(query, [FLOW.name]).fetchone()) and lease[1]:
        raise BadInput(f"Run {lease[0]} is under way. Try again when it has ended.")


OPERATIONS = {
    "upload_place": upload_place,
    "feeds": feeds,
    "held": held,
    "plan": review.page,
    "plan_text": review.text,
    "approve": approve,
    "reject": reject,
    "reset_filter": reset_filter,
    "adopt": adopt,
}
