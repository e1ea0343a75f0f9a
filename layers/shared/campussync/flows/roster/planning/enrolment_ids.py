"""OneRoster's own ids of enrolments. The mirror has no use for them, but a delta may refer to one by its id."""

from collections.abc import Iterator

from campussync.core.database import Connection, load_queries, one
from campussync.flows.roster.domain.records import MEMBERSHIPS, REMOVED, Problem, encode_members, label
from campussync.flows.roster.sources.values import Item, Record

SQL = load_queries(__file__, "enrolment_ids")

_UNKNOWN = (
    "Earlier files gave this sourcedId to no enrolment, or to several. "
    "To be removed, it must name its class, user and role."
)
_MOVED = (
    "Its sourcedId now names another class, but this feed reuses ids, so that may be a move or a second class. "
    "If the member has left this one, send a row that removes it, or a full file."
)


def remember(ledger: Connection, feed: str, *, are_all: bool) -> None:
    """Keep the staged ones, in place of the feed's earlier ones if they `are_all`."""
    if not are_all:
        ledger.execute(SQL["forget_moved"], {"feed": feed})
    ledger.execute(SQL["replace" if are_all else "add"], {"feed": feed})


def note_reuse(ledger: Connection, feed: str) -> None:
    """A feed that has given one id to two people numbers its rows anew, so its ids do not follow an enrolment."""
    if one(ledger.execute(SQL["reuses_ids"], {"feed": feed}))[0]:
        ledger.execute("UPDATE roster_feeds SET reuses_enrolment_ids = true WHERE name = %s", [feed])


def removals(ledger: Connection, feed: str) -> Iterator[Item]:
    """What the staged removals by id stand for, and the roles that enrolments have left behind."""
    [reuses_ids] = one(ledger.execute(SQL["reuses_ids"], {"feed": feed}))
    for group, seat, line, is_same_class in ledger.execute(SQL["changed"], {"feed": feed}):
        if is_same_class or not reuses_ids:
            yield _removal(group, line, [seat])
        else:  # Some exporters number each file's rows anew, and then this is just a second class.
            yield Problem(MEMBERSHIPS, label(MEMBERSHIPS, group, seat), _MOVED, f"enrollments.csv line {line}")
    for group, lines, names in ledger.execute(SQL["removals"], {"feed": feed}):
        if group:
            yield _removal(group, min(lines), names)
        else:
            for line, name in zip(lines, names, strict=True):
                yield Problem(MEMBERSHIPS, f"enrolment {name}", _UNKNOWN, f"enrollments.csv line {line}")


def _removal(group: str, line: int, seats: list[str]) -> Record:
    return Record(MEMBERSHIPS, group, line, encode_members(dict.fromkeys(seats, f"{REMOVED}\t\t")))
