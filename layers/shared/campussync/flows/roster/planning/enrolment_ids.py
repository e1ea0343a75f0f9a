"""OneRoster's own ids of enrolments. The mirror has no use for them, but a delta may remove one by its id alone."""

from collections.abc import Iterator

from campussync.core.database import Connection, load_queries
from campussync.flows.roster.records import MEMBERSHIPS, REMOVED, Problem, encode_members
from campussync.flows.roster.sources.values import Item, Record

SQL = load_queries(__file__, "enrolment_ids")

_UNKNOWN = (
    "Earlier files gave this sourcedId to no enrolment, or to several. "
    "To be removed, it must name its class, user and role."
)


def remember(ledger: Connection, feed: str, *, are_all: bool) -> None:
    """Keep the staged ones, in place of the feed's earlier ones if they `are_all`."""
    ledger.execute(SQL["replace" if are_all else "add"], {"feed": feed})


def removals(ledger: Connection, feed: str) -> Iterator[Item]:
    """What the staged removals by id stand for."""
    for group, lines, names in ledger.execute(SQL["removals"], {"feed": feed}):
        if group:
            yield Record(MEMBERSHIPS, group, min(lines), encode_members(dict.fromkeys(names, f"{REMOVED}\t\t")))
        else:
            for line, name in zip(lines, names, strict=True):
                yield Problem(MEMBERSHIPS, f"enrolment {name}", _UNKNOWN, f"enrollments.csv line {line}")
