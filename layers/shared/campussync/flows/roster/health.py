"""What waits in the roster flow, and whether its LMS and bucket are fit."""

import weakref
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from campussync.core import remedies, runs
from campussync.core.calls import Call
from campussync.core.database import load_queries, one
from campussync.core.health import Health, Waiting, problems
from campussync.core.health.doctor import Check, same_systems
from campussync.core.health.problems import Problem
from campussync.flows.roster import finalize, store, systems
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.models import FLOW
from campussync.flows.roster.search import search
from campussync.flows.roster.settings import RosterSettings
from campussync.flows.roster.sources import inbox

SQL = load_queries(__file__, "operations")


def waiting(call: Call) -> Waiting:
    """The plans that are held or were interrupted, and the feeds whose file is overdue."""
    unfinished, found = store.unfinished(call.ledger), list(_silent(call))
    for plan in unfinished:
        if plan.awaits_decision:
            what = f"Run {plan.run_id} of the feed {plan.feed} is held, because {plan.hold}."
            found.append(Problem("held", plan.run_id, what, store.review(plan.run_id), run_id=plan.run_id))
        elif runs.get(call.ledger, plan.applied_by or plan.run_id).status != "running":
            what = f"The queue of run {plan.run_id} was interrupted. The next roster run finishes it."
            found.append(Problem("interrupted", plan.run_id, what, urgency="recovering"))
    backlog = sum(Tally(plan.planned).total() - Tally(plan.applied).total() for plan in unfinished)
    return Waiting(backlog, unfinished[0].created_at if unfinished else None, found)


def _silent(call: Call) -> Iterator[Problem]:
    for name, feed in call.configuration.settings(FLOW, RosterSettings).feeds.items():
        if hours := feed.expected_every_hours:
            [heard_at] = one(call.ledger.execute(SQL["heard"], {"feed": name}))
            if datetime.now(UTC) - heard_at > timedelta(hours=hours):
                what = f"The feed {name} has had no readable file for over {hours:g} h."
                yield Problem("overdue", name, what, remedies.doctor(FLOW), "silent")


def checks(call: Call) -> list[Check]:
    """Checks the LMS's login and identity, and the bucket. It changes nothing."""
    settings = call.configuration.settings(FLOW, RosterSettings)
    target = settings.open_target()
    weakref.finalize(target, target.resources.close)  # The checks run after this returns, and keep the target alive.
    of_target = target.checks()
    return [
        *of_target,
        same_systems(FLOW, lambda: systems.guard(call.ledger, target).check(), of_target[0]),
        Check(
            "The roster bucket",
            lambda: f"{len(inbox.waiting(settings)):,} files wait in {inbox.bucket()}.",
            "Check the functions' route to S3.",
        ),
    ]


def forget_removed_feeds(call: Call) -> None:
    """No run will ever clear their problems."""
    for kind in finalize.KINDS:
        problems.keep_only(call.ledger, FLOW, kind, call.configuration.settings(FLOW, RosterSettings).feeds)


HEALTH = Health(waiting, checks, search, watch=forget_removed_feeds)
