"""Changes as a target receives them: typed, and with the fields that are to be written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from campussync.flows.roster.domain.records import ACTIVE, INACTIVE, REMOVED, Change, Group, Members, Person

Record = TypeVar("Record", Person, Group)


class RecordChange(NamedTuple, Generic[Record]):
    """A person or group to create, update or remove."""

    id: str
    before: Record | None
    """What the LMS is believed to have. None for a new record."""
    after: Record | None
    """None removes the record."""
    fields: frozenset[str]
    """The only fields to write if the LMS has the record. One that it lacks is created with all of `after`."""
    old_id: str | None = None
    """The record changes its SIS id from this one. The LMS may know neither."""
    link_to: str | None = None
    """The handle of an account without a SIS id, which is to be given this one in place of creating another."""

    @property
    def record(self) -> Record:
        """As it will be or, for a removal, as it was."""
        record = self.after or self.before
        assert record
        return record


PersonChange = RecordChange[Person]
GroupChange = RecordChange[Group]


def differing(before: Record | None, after: Record | None) -> frozenset[str]:
    if not after:
        return frozenset()
    if not before:
        return _EVERY_FIELD[type(after)]
    return frozenset(name for name, old, new in zip(after._fields, before, after, strict=True) if old != new)


_EVERY_FIELD = {Person: frozenset(Person._fields), Group: frozenset(Group._fields)}


class Membership(NamedTuple):
    """One role of one member in a group. Dates are ISO days, or empty."""

    member: str
    """A person's id or, if the role is LINK, the id of a cross-listed group."""
    role: str
    active: bool = True
    begin: str = ""
    end: str = ""
    cohort: str = ""
    """A named part of the class, from IMS's <cohort>."""


def membership(seat: str, terms: str) -> Membership:
    return Membership._make((*seat.split("\t"), *_fields_of(terms)))


@lru_cache(4096)
def _fields_of(terms: str) -> tuple[object, ...]:
    state, *rest = terms.split("\t")
    return Membership("", "", state == ACTIVE, *rest)[2:]


def unpack(members: Members) -> list[Membership]:
    return [membership(seat, terms) for seat, terms in members.items()]


def pack(memberships: Iterable[Membership]) -> Members:
    return {
        f"{member}\t{role}": "\t".join((ACTIVE if active else INACTIVE, begin, end, cohort)[: 4 if cohort else 3])
        for member, role, active, begin, end, cohort in memberships
    }


class MemberChange(NamedTuple):
    """All the roles that one member has in one group, before and after, where any of them changes."""

    group: str
    member: str
    before: list[Membership]
    after: list[Membership]

    @property
    def puts(self) -> list[Membership]:
        """The roles to add or alter."""
        return [each for each in self.after if each not in self.before]

    @property
    def drops(self) -> list[Membership]:
        kept = {each.role for each in self.after}
        return [each for each in self.before if each.role not in kept]

    @property
    def lost_roles(self) -> set[str]:
        """Those that are dropped or made inactive."""
        if not self.after:
            return {each.role for each in self.before}
        staying = {each.role for each in self.after if each.active or each in self.before}
        return {each.role for each in self.before} - staying

    def fields(self, role: str) -> frozenset[str]:
        """Which of `active`, `begin`, `end` and `cohort` are to be written for one of the `puts`."""
        old, new = (next((each for each in side if each.role == role), None) for side in (self.before, self.after))
        return frozenset(
            name for name in Membership._fields[2:] if not (old and new) or getattr(old, name) != getattr(new, name)
        )


class MembersChange:
    """The changes to one group's members. Iterate over it to get them member by member."""

    def __init__(self, change: Change) -> None:
        self.group = change.key
        self._change = change

    def __len__(self) -> int:
        """How many roles are added, altered or dropped."""
        return self._change.weight

    def __iter__(self) -> Iterator[MemberChange]:
        change = self._change
        changed = dict.fromkeys(seat.partition("\t")[0] for seat in (*change.drops, *change.puts))
        before, after = (defaultdict[str, list[Membership]](list) for _ in range(2))
        for found, members in ((before, change.before), (after, change.after)):
            for seat, terms in members.items():
                if (member := seat.partition("\t")[0]) in changed:
                    found[member].append(membership(seat, terms))
        return (MemberChange(self.group, member, before[member], after[member]) for member in changed)

    def copy_rows(self, group: object) -> list[str]:
        """For a PostgreSQL target, which can load these far sooner than it could walk through objects.

        Each is a row of COPY's text format, short of its line end and with backslashes not yet doubled: `group`,
        member, role, state (1 active, 0 inactive, x dropped), begin, end.
        """
        change, start = self._change, f"{group}\t"
        rows = [f"{start}{seat}\t{terms}" for seat, terms in change.puts.items()]
        if "".join(change.puts.values()).count("\t") > 2 * len(rows):
            rows = ["\t".join(row.split("\t")[:6]) for row in rows]
        return rows + [f"{start}{seat}\t{REMOVED}\t\t" for seat in change.drops]
