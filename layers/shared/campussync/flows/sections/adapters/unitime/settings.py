"""The `target` table for UniTime, and where a section belongs there."""

import re
from typing import Annotated, NamedTuple, Self

from pydantic import Field, StringConstraints, model_validator

from campussync.core.config.settings import Secret, ServiceUrl
from campussync.core.models import Strict, Text
from campussync.flows.sections.domain.arguments import Term
from campussync.flows.sections.domain.models import Holding, Key, Section
from campussync.flows.sections.target import TargetSettings

Code = Annotated[Text, StringConstraints(to_upper=True)]


class Session(NamedTuple):
    campus: str
    year: str
    term: str


class Place(NamedTuple):
    """One course in one academic session."""

    campus: str
    year: str
    term: str
    subject: str
    number: str

    @property
    def session(self) -> Session:
        return Session(self.campus, self.year, self.term)

    @property
    def id(self) -> str:
        """For an offering that we create. It is an NMTOKEN, as the DTD demands."""
        parts = (re.sub("[^A-Za-z0-9.]", lambda m: f"_{ord(m[0]):X}_", part) for part in (self.subject, self.number))
        return "-".join(parts)


class AcademicSession(Strict):
    """How UniTime names a term. Without `campus`, each section goes to the session of its own campus code."""

    year: int
    term: Text
    campus: Text | None = None


class UniTimeSettings(TargetSettings):
    url: ServiceUrl
    username: Text | None = None
    password: Secret | None = None
    token: Secret | None = None
    timeout: float = Field(default=60, ge=1, le=240)
    sessions: dict[Term, AcademicSession] = Field(default={})
    components: dict[Code, Text] = Field(default={})
    rooms: dict[Code, tuple[Text, Text]] = Field(default={})
    replace_limit_ranges: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password go together")
        if len({(session.year, session.term) for session in self.sessions.values()}) < len(self.sessions):
            raise ValueError("two terms name one academic session, where their offerings would replace each other")
        return self

    def session_of(self, term: str, campus: str | None) -> Session:
        if named := self.sessions.get(term):
            return Session(named.campus or campus or "", str(named.year), named.term)
        return Session(campus or "", f"20{term[1:3]}", term)  # In the usual term codes, the middle digits are the year.

    def place_of(self, key: Key, section: Section | Holding) -> Place:
        return Place(*self.session_of(key.term, section.campus), section.subject, section.catalog_number)

    def type_of(self, section: Section) -> str:
        component = section.component or "LEC"
        return self.components.get(component, component.title())
