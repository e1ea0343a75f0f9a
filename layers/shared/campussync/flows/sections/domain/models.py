"""A section, as PeopleSoft has it and as a target holds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

FLOW = "sections"

CANCELLED = "cancelled"
_STATUSES = {"A": "active", "S": "stopped", "T": "tentative", "X": CANCELLED}

Extra = Literal["names", "facilities", "links", "enrolment"]
"""Data that is carried only on request. No trigger watches it, so `verify` keeps it current."""

Ownable = Literal["rooms", "times"]


def status(class_stat: str | None) -> str:
    """A site's own code passes through."""
    return _STATUSES.get(class_stat or "", class_stat or "unknown")


class Key(NamedTuple):
    term: str
    course_id: str
    offer_number: int
    session: str
    section: str

    @property
    def id(self) -> str:
        """Such as 2268-001234-1-1-001. A hyphen within a part is written %2D."""
        plain = "-".join((self.term, self.course_id, str(self.offer_number), self.session, self.section))
        if plain.count("-") == 4 and "%" not in plain:
            return plain
        return "-".join(str(part).replace("%", "%25").replace("-", "%2D") for part in self)

    @classmethod
    def from_id(cls, text: str) -> Self:
        term, course, offer, session, section = (p.replace("%2D", "-").replace("%25", "%") for p in text.split("-"))
        return cls(term, course, int(offer), session, section)


class Course(NamedTuple):
    term: str
    subject: str
    catalog_number: str


class CrossList(NamedTuple):
    """One of PeopleSoft's combinations."""

    term: str
    id: str


class ClassNumber(NamedTuple):
    term: str
    class_number: int


class Meeting(NamedTuple):
    number: int
    room: str | None
    days: str
    """Letters of MTWRFSU."""
    start_time: time | None
    end_time: time | None
    start_date: date | None
    end_date: date | None
    building: str | None = None
    room_number: str | None = None

    @property
    def is_timed(self) -> bool:
        """One that is still to be arranged has no days, or no times, or midnight for both."""
        return bool(self.days and self.start_time and self.end_time and self.start_time != self.end_time)


class Instructor(NamedTuple):
    meeting_number: int
    sequence: int
    person_id: str
    role: str | None
    first_name: str | None = None
    last_name: str | None = None


class Outline(NamedTuple):
    """Enough of a section to tell whether a write would destroy something."""

    campus: str | None
    is_running: bool
    """It is not cancelled."""
    has_meetings: bool
    has_times: bool
    has_rooms: bool
    has_instructors: bool


class Holding(NamedTuple):
    """What a target is known to hold of a section."""

    class_number: int | None
    subject: str
    catalog_number: str
    cross_list: str | None = None
    campus: str | None = None
    is_running: bool = False
    has_meetings: bool = False
    has_times: bool = False
    has_rooms: bool = False
    has_instructors: bool = False


@dataclass(slots=True)
class Section:
    class_number: int
    subject: str
    catalog_number: str
    title: str | None
    component: str | None
    status: str
    capacity: int | None
    campus: str | None
    location: str | None
    cross_list: str | None
    associated_class: int | None = None
    """A lecture and its labs share this number within their course. 9999 goes with any."""
    enrolled: int | None = None
    meetings: list[Meeting] = field(default_factory=list)
    instructors: list[Instructor] = field(default_factory=list)

    def outline(self) -> Outline:
        meetings = self.meetings
        has_times, has_rooms = any(each.is_timed for each in meetings), any(each.room for each in meetings)
        is_running = self.status != CANCELLED
        return Outline(self.campus, is_running, bool(meetings), has_times, has_rooms, bool(self.instructors))

    def holding(self) -> Holding:
        return Holding(self.class_number, self.subject, self.catalog_number, self.cross_list, *self.outline())


@dataclass(frozen=True)
class Scope:
    """Which of a section's data is carried, and which is the target's to decide."""

    extras: frozenset[Extra] = frozenset()
    target_owns: frozenset[Ownable] = frozenset()


class Receipt(NamedTuple):
    """What the ledger remembers for a target about one section, and gives back with each later batch."""

    place: tuple[str, ...] = ()
    """Where the target keeps it. A section whose move was cut short has a receipt for each place."""
    digest: str | None = None
    """Of whatever the target cannot read back. It is blanked after a restore."""
    memo: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class Batch:
    sections: dict[Key, Section]
    """The current state of each, whether or not it has changed."""
    deletions: dict[Key, Holding] = field(default_factory=dict)
    receipts: Mapping[Key, Sequence[Receipt]] = field(default_factory=dict)
    may_overwrite: bool = False
    """An operator has agreed that records which were in the target before campussync may be changed."""


class Rejection(NamedTuple):
    cause: str
    """Short, and free of the target's own words, which may name a person."""
    detail: str


@dataclass
class Written:
    """What a write changed, or would change. The rest of its batch was already as it should be."""

    upserted: set[Key] = field(default_factory=set)
    deleted: set[Key] = field(default_factory=set)
    rejected: dict[Key, Rejection] = field(default_factory=dict)
    created: set[Key] = field(default_factory=set)
    adopted: set[Key] = field(default_factory=set)
    """Matched to a record that someone else made in the target, which already agrees."""
    overwritten: dict[Key, str] = field(default_factory=dict)
    """Matched to one that disagrees, with how."""
    lost: dict[Key, str] = field(default_factory=dict)
    """Matched to one that has a time, room or instructor where PeopleSoft has none, or deleted with its enrolments."""
    kept: int = 0
    """The target's own records in these courses that match no section, and stay as they are."""
