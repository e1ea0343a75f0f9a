"""What the flow lends a target."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from typing import Any, Literal
from zoneinfo import ZoneInfo

from campussync.core.database import Connection
from campussync.flows.roster.domain.changes import Membership
from campussync.flows.roster.domain.hierarchy import MAX_DEPTH
from campussync.flows.roster.domain.records import OWN_PLACE, Group, Person


class Context:
    """Threads may share it. This base class serves where there is no run, as in the doctor, and knows no groups."""

    timezone = "UTC"
    deletes_people = False
    """Whether removing a person deletes the account. Otherwise it is suspended."""
    is_repair = False
    """The changes put back what was edited in the LMS, so they override any protection of such edits."""

    def __init__(self) -> None:
        self.notes: Mapping[str, Any] = {}
        """What `remember` has kept about the present batch, perhaps in an earlier worker."""

    def remember(self, **notes: Any) -> None:
        """Keep JSON values, such as the id of a job in the LMS, until the batch is done."""
        self.notes = {**self.notes, **notes}

    def forget(self) -> None:
        self.notes = {}

    def check(self, seconds: float = 0) -> None:
        """Raise if the run was stopped, or if work that may take this long should go to a fresh worker."""

    @contextmanager
    def request(self, timeout: float) -> Iterator[None]:
        """Around a request that writes. If it ends in doubt, nothing is sent again until `timeout` has run out."""
        yield

    @contextmanager
    def transaction(self, database: Connection) -> Iterator[None]:
        """For a PostgreSQL target: a transaction that a worker cannot commit once another has taken over."""
        with database.transaction():
            yield

    def group(self, group_id: str) -> Group | None:
        """Any group that the LMS has accepted, which includes the parent and term of one that is being written."""
        return None

    def is_leaving(self, group_id: str) -> bool:
        """Whether this run removes or closes the group, which it does after it has dropped the members."""
        return False

    def was_open(self, group_id: str) -> bool:
        """Whether the group is known to have been open in the LMS until a feed closed it."""
        return False

    def persons(self, ids: Collection[str]) -> Mapping[str, Person]:
        """Those of these people that the LMS has accepted."""
        return {}

    def roles_of(self, person_id: str) -> Mapping[str, Sequence[Membership]]:
        """One person's memberships by group, once the run is done. It searches all groups, so ask it rarely."""
        return {}

    def handles(self, kind: Literal["persons", "groups"], ids: Sequence[str]) -> Mapping[str, str]:
        """What `Answer.handles` last gave for these."""
        return {}

    def children(self, group_id: str) -> Sequence[str]:
        """The groups directly under this one once the run is done. A course that has any is a catalogue entry."""
        return ()

    def cross_lists(self) -> Mapping[str, str]:
        """The cross-list of each group that is an active member of one once the run is done."""
        return {}

    def former_cross_lists(self) -> Mapping[str, str]:
        """The same, as far as the LMS had accepted when this was first asked."""
        return {}

    def in_term(self, term_id: str) -> Mapping[str, Group]:
        """The courses and classes whose `term_of` is this term."""
        return {}

    def members(self, group_id: str) -> Sequence[Membership]:
        """All of a group's memberships once the run is done."""
        return ()

    def is_taught(self, group_id: str) -> bool:
        """Whether the group is a course or class. One that no feed has imported is taken for one."""
        group = self.group(group_id)
        return group is None or group.is_taught

    def unit_above(self, group: Group) -> str | None:
        """The nearest school or department, or "" at the top. None if a group on the way was not imported."""
        for _ in range(MAX_DEPTH):
            if not (key := group.parent):
                return ""
            if not (parent := self.group(key)):
                return key.removeprefix(OWN_PLACE) if key.startswith(OWN_PLACE) else None
            if parent.type == "unit":
                return key
            group = parent
        return None

    def term_of(self, group: Group) -> Group | None:
        """The group's own term, or else the nearest that is above it or belongs to a group above it."""
        return self.group(key) if (key := self.term_id_of(group)) else None

    def term_id_of(self, group: Group) -> str:
        for _ in range(MAX_DEPTH):
            if group.term:
                return group.term if self.group(group.term) else group.term.removeprefix(OWN_PLACE)
            if not (parent := self.group(group.parent) if group.parent else None):
                return ""
            if parent.type == "term":
                return group.parent
            group = parent
        return ""

    def span(self, begin: str, end: str) -> tuple[datetime | None, datetime | None]:
        """The first and last moment of a range of days, at the site."""
        zone = ZoneInfo(self.timezone)
        return (
            datetime.combine(date.fromisoformat(begin), time.min, zone) if begin else None,
            datetime.combine(date.fromisoformat(end), time(23, 59, 59), zone) if end else None,
        )
