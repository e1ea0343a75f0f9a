"""Which waiting files may be taken, and by whom."""

from campussync.core import runs
from campussync.core.database import Connection, one
from campussync.core.errors import Hold
from campussync.core.runs import Run, executions
from campussync.flows.roster import store
from campussync.flows.roster.definition import FLOW
from campussync.flows.roster.settings import RosterSettings
from campussync.flows.roster.sources import inbox
from campussync.flows.roster.sources.files import MAX_BYTES
from campussync.flows.roster.sources.inbox import Arrival
from campussync.flows.roster.store import Plan


def takeable(ledger: Connection, settings: RosterSettings, feed: str | None = None) -> list[Arrival]:
    """The waiting files, oldest first. Those behind a held partial file stay where they are."""
    feeds = {feed} if feed else set(settings.feeds)
    feeds -= {plan.feed for plan in store.unfinished(ledger) if plan.blocks_deltas}
    found = [arrival for arrival in inbox.waiting(settings) if settings.feed_of(arrival.key) in feeds]
    # A file past the limit is never moved, so it must not stand in front of the others.
    return sorted(found, key=lambda arrival: arrival.size > MAX_BYTES)


def require_turn(ledger: Connection, settings: RosterSettings, run: Run, plan: Plan) -> None:
    """A partial file that was named by hand must not overtake one that waits. A full one says everything anew."""
    if plan.is_full or run.is_dry or not (run.parameters.get("key") and plan.arrived_at):
        return
    others = (each for each in takeable(ledger, settings, plan.feed) if each.key != plan.file["landed"])
    if any(each.size <= MAX_BYTES and each.at.replace(microsecond=0) <= plan.arrived_at for each in others):
        collect(ledger, settings, run)
        raise Hold(
            f"Nothing was changed: an earlier file of the feed {plan.feed} waits in the bucket, and goes first. "
            "When it has been imported, import this one again."
        )


def collect(ledger: Connection, settings: RosterSettings, after: Run | None = None) -> None:
    """Start a run if a file waits and none is on its way, as after a pause or behind a held plan."""
    if (after and after.is_dry) or runs.is_paused(ledger, FLOW.name) or not takeable(ledger, settings):
        return
    if not one(ledger.execute(store.SQL["collectors"], {"id": after.id if after else ""}))[0]:
        executions.start(ledger, FLOW, "import", {}, "S3")
