"""A section, as PeopleSoft has it and as a target holds it, and the arguments of the flow's runs."""

from dataclasses import dataclass, field
from datetime import date, time
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, StringConstraints

from campussync.core.models import Arguments, matching

FLOW = "sections"


def _digits_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Term = Annotated[
    str,
    StringConstraints(strip_whitespace=True, to_upper=True),
    matching("[A-Za-z0-9]{1,4}", "PeopleSoft's term code, such as 2268"),
    BeforeValidator(_digits_as_text),
]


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


class Instructor(NamedTuple):
    meeting_number: int
    sequence: int
    person_id: str
    role: str | None


@dataclass(slots=True)
class Section:
    """It has only the class table's audited columns: any other would go stale unseen."""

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
    meetings: list[Meeting] = field(default_factory=list)
    instructors: list[Instructor] = field(default_factory=list)


class Outline(NamedTuple):
    """Enough of a section to tell whether a write would destroy something."""

    campus: str | None
    is_cancelled: bool
    has_meetings: bool


class Holding(NamedTuple):
    """What a target was last given of a section."""

    class_number: int
    subject: str
    catalog_number: str
    campus: str | None
    cross_list: str | None
    has_meetings: bool


@dataclass(frozen=True)
class Batch:
    sections: dict[Key, Section]
    deletions: dict[Key, Holding]


class Rejection(NamedTuple):
    cause: str
    """Short, and free of the target's own words, which may name a person."""
    detail: str


@dataclass
class Written:
    """What a write changed. The rest of its batch was already as it should be."""

    upserted: set[Key] = field(default_factory=set)
    deleted: set[Key] = field(default_factory=set)
    rejected: dict[Key, Rejection] = field(default_factory=dict)


class SyncArguments(Arguments):
    dry_run: bool = False
    allow_deletions: int = Field(default=0, ge=0)
    """This many sections may be deleted, or lose all their meetings, without a hold."""


class ResyncArguments(SyncArguments):
    term: Term


class PollArguments(Arguments):
    seconds: float = Field(default=180, ge=0, le=600)
    """How long to go on if no later poller takes over."""
