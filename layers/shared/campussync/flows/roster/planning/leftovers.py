"""What a feed had imported before a reset. The next full file removes what it omits of that."""

from collections.abc import Iterator

from campussync.core.database import Connection, load_queries
from campussync.flows.roster.domain.comparison import CARRIED, Scope
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.sources.values import Record
from campussync.flows.roster.store import Plan

SQL = load_queries(__file__, "leftovers")


def keep(ledger: Connection, feed: str) -> None:
    """Call it before the mirror is emptied."""
    ledger.execute(SQL["keep"], {"feed": feed})


def disown(ledger: Connection, feed: str) -> None:
    ledger.execute("DELETE FROM roster_forgotten WHERE feed = %s", [feed])


def exist(ledger: Connection, feed: str) -> bool:
    return bool(ledger.execute("SELECT FROM roster_forgotten WHERE feed = %s LIMIT 1", [feed]).rowcount)


def removals(ledger: Connection, feed: str, silent_on: list[str]) -> Iterator[Record]:
    """As a partial file would state them."""
    for kind, key, value in ledger.execute(SQL["omitted"], {"feed": feed, "silent_on": silent_on}).fetchall():
        yield Record(kind, key, CARRIED, value)


def excesses(plan: Plan) -> Iterator[str]:
    """However few they are: the mirror that they come from was thought to be wrong."""
    if plan.file.get("has_leftovers") and (number := Tally(plan.planned).total("unmirrored")):
        yield (
            f"it would remove {number:,} records that the feed had before its reset and that the file omits "
            "(`roster reset-filter --disown` leaves them)"
        )


def settle(ledger: Connection, plan: Plan) -> None:
    """Once a plan is applied. A person or group that was rejected waits for the next file."""
    if plan.file.get("has_leftovers") and plan.file.get("has_looked_up_all"):
        values = {"feed": plan.feed, "silent_on": Scope.of(plan.scope).silent_on, "run_id": plan.applied_by}
        ledger.execute(SQL["settle"], values)
