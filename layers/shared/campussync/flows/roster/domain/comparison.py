"""The rules that turn what a file says of one key, and what the mirror has, into a change."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from campussync.flows.roster.domain.records import (
    ACTIVE,
    AMBIGUOUS,
    EQUALS,
    GROUPS,
    INHERIT,
    INVALID,
    LINK,
    MEMBERSHIPS,
    PERSONS,
    REMOVED,
    Change,
    Group,
    Kind,
    Members,
    Person,
    Problem,
    Renames,
    decode,
    label,
    pairs,
    warning,
)

CARRIED = 0
"""The line of a change that the target refused last time. Whatever the file says overrides it."""

Said = list[tuple[int, Any]]
"""The line and value of each of a key's rows in the file. It is empty if the key is absent."""

_CONFLICT = "the file has differing copies of this record"
_SEVERAL_PEOPLE = "The file gives this id to people of differing names or usernames, who must not share an account."


@dataclass(frozen=True)
class Scope:
    """What a file may change."""

    is_full: bool
    silent_on: list[str] = field(default_factory=list)
    is_ordered: bool = False
    """Its records are events, so a later one undoes an earlier one."""
    ignores_unknown_parents: bool = False

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Scope":
        return cls(**{name: value for name, value in stored.items() if name in cls.__dataclass_fields__})

    def misses(self, *subjects: str) -> bool:
        """Whether absence from the file means removal."""
        return self.is_full and not any(subject in self.silent_on for subject in subjects)


@dataclass
class Comparison:
    scope: Scope
    report: Callable[[Problem], None]
    renames: Renames = field(default_factory=lambda: Renames({}, {}))
    old_keys: dict[tuple[str, str], str] = field(default_factory=dict)
    contested: set[tuple[str, str]] = field(default_factory=set)
    """Records that claim an old id which another has or claims too, and ids that several people have."""
    frozen: set[tuple[str, str]] = field(default_factory=set)
    """Records whose rename was rejected. They and their memberships only seem absent."""

    def record(self, kind: Kind, key: str, before: Any, said: Said) -> Any:
        """The person or group as it should be: `before` if the file says nothing usable."""
        if not said:
            is_gone = self.scope.misses(kind, before.type if kind == GROUPS else kind)
            return None if is_gone and (kind, key) not in self.frozen else before
        line, text = (self._one_of(kind, key, said) if len(said) > 1 else said)[0]
        if text in (INVALID, AMBIGUOUS):
            return before
        if self.contested and (kind, key) in self.contested:
            self.report(Problem(kind, label(kind, key), "Another record also claims its old id.", f"line {line}"))
            return before
        after = decode(kind, text)
        if not after or INHERIT not in after:
            return after
        kept: Any = before or _blank(kind, key)
        earlier = [each for _, each in said if each and each != INVALID] if self.scope.is_ordered else []
        for fields in (*(decode(kind, each) for each in earlier), after):
            kept = kept._make(old if new == INHERIT else new for old, new in zip(kept, fields, strict=True))
        return kept

    def _one_of(self, kind: Kind, key: str, said: Said) -> Said:
        if ambiguous := [row for row in said if row[1] == AMBIGUOUS]:
            return ambiguous
        usable = [row for row in said if row[1] != INVALID] or said
        usable = [row for row in usable if row[0] != CARRIED] or usable
        if not self.scope.is_ordered and len({text for _, text in usable}) > 1:
            lines = ", ".join(str(line) for line, _ in usable[:10])
            usable = [row for row in usable if row[1]]
            if kind == PERSONS and _are_several_people(usable):
                self.report(Problem(kind, label(kind, key), _SEVERAL_PEOPLE, f"lines {lines}"))
                self.contested.add((kind, key))
                return [(usable[-1][0], AMBIGUOUS)]
            self.report(warning(label(kind, key), f"{_CONFLICT}.", f"lines {lines}; line {usable[-1][0]} is used"))
        return usable[-1:]

    def change(self, kind: Kind, key: str, before: Any, after: Any) -> Change | None:
        old_key = self.old_keys.get((kind, key)) if after else None
        return Change(kind, key, before, after, old_key) if before != after or old_key else None

    def members(self, group: str, before: Members, said: Said) -> Members:
        """A group's memberships as they should be."""
        replaces = self.scope.misses(MEMBERSHIPS)
        stated = self._stated(group, said)
        after = stated if replaces else before | stated
        if not any(EQUALS + REMOVED in text or EQUALS + INVALID in text for _, text in said):
            return after
        # An invalid member keeps all its roles. One without an id could be anyone.
        doubtful = {seat.removesuffix("\t") for seat, terms in stated.items() if terms[0] == INVALID}
        kept = {seat: terms for seat, terms in before.items() if "" in doubtful or seat.split("\t")[0] in doubtful}
        return {seat: terms for seat, terms in (kept | after).items() if terms[0] not in (REMOVED, INVALID)}

    def _stated(self, group: str, said: Said) -> Members:
        if not any(self.renames):
            stated = dict(pairs(whole := "\n".join(text for _, text in said if text)))
            if len(stated) == whole.count("\n") + 1:
                return stated
        best: dict[str, tuple[tuple[bool, ...], str]] = {}
        for line, text in said:
            for written, terms in pairs(text):
                seat = self.renames.seat(written)
                # What is said under the new id beats what is said under the old, and a live copy beats a removed one.
                rank = (line != CARRIED, seat == written, *(() if self.scope.is_ordered else _liveness(terms)))
                rival_rank, rival = best.get(seat, (rank, terms))
                if rival != terms and rival_rank[0] and (not self.scope.is_ordered or rank != rival_rank):
                    self.report(warning(label(MEMBERSHIPS, group, seat), f"{_CONFLICT}.", f"from line {line}"))
                if rank >= rival_rank:
                    best[seat] = rank, terms
        return {seat: terms for seat, (_, terms) in best.items()}

    def without_frozen(self, change: Change) -> Change:
        if (GROUPS, change.key) in self.frozen:
            return Change(MEMBERSHIPS, change.key, change.before, change.before)
        frozen = [
            seat
            for seat in change.drops
            if (GROUPS if seat.endswith(f"\t{LINK}") else PERSONS, seat.split("\t")[0]) in self.frozen
        ]
        return Change(MEMBERSHIPS, change.key, change.before, without(change, frozen))

    def without_dangling(self, change: Change, line: int, groups: Container[str], nobody: set[str]) -> Change:
        """Leave out the new memberships whose group or member will not exist."""
        faults = {}
        for seat in change.puts:
            member, role = seat.split("\t")
            if change.key not in groups or (member not in groups if role == LINK else member in nobody):
                faults[seat] = "group" if change.key not in groups else "member"
        for seat, missing in faults.items():
            cause = f"The {missing} is not in the file, or was rejected."
            self.report(Problem(MEMBERSHIPS, label(MEMBERSHIPS, change.key, seat), cause, f"from line {line}"))
        return Change(MEMBERSHIPS, change.key, change.before, without(change, faults)) if faults else change


def _are_several_people(copies: Said) -> bool:
    """One field alone may be a correction."""
    people = [decode(PERSONS, text) for _, text in copies]
    return sum(len({getattr(each, name).casefold() for each in people}) > 1 for name in Person._fields[:3]) > 1


def _blank(kind: Kind, key: str) -> Person | Group:
    return (
        Person("", "", "", "", "student", True) if kind == PERSONS else Group(key, key, "class", "", "", "", "", True)
    )


def _liveness(terms: str) -> tuple[bool, ...]:
    """A student who came back has two enrolments. One that is running counts first, then one that is to come."""
    (state, begin, end, *_), today = terms.split("\t"), datetime.now(UTC).date().isoformat()
    return state != REMOVED, state == ACTIVE, not end or end >= today, begin <= today


def without(change: Change, seats: Iterable[str]) -> Members:
    """The group's memberships if these were left as they were."""
    members: Members = dict(change.after)
    for seat in seats:
        members.pop(seat, None)
        if seat in change.before:
            members[seat] = change.before[seat]
    return members
