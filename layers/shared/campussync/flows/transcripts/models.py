"""What a run is asked to do, and the units of its work."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from campussync.core.models import Arguments
from campussync.flows.transcripts import spellings

FLOW = "transcripts"

MisCode = Annotated[str, BeforeValidator(spellings.college)]
Day = Annotated[date, BeforeValidator(spellings.day)]


class SendArguments(Arguments):
    """One teaching college's transfers between two dates, both included."""

    college: MisCode = Field(alias="teachingSchoolMISCode")
    after_date: Day
    before_date: Day
    dry_run: bool = False

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.after_date > self.before_date:
            raise ValueError("afterDate must not be later than beforeDate")
        return self

    def filters(self) -> dict[str, str]:
        return self.model_dump(mode="json", exclude={"dry_run"})


Outcome = Literal["delivered", "skipped", "failed", "unknown"]
State = Literal["sending", "delivered", "failed", "unknown"]
OUTCOMES: tuple[Outcome, ...] = ("delivered", "skipped", "failed", "unknown")


class Listed(NamedTuple):
    """A row of the Exchange's list. One that cannot be sent already has its outcome."""

    transfer_id: str
    outcome: Literal["failed", "foreign"] | None = None
    cause: str | None = None
    cccid: str | None = None
    home_college: str | None = None
    transfer_date: date | None = None
    already_sent: bool = False
    record: str | None = None


@dataclass(slots=True)
class Job:
    """A transfer that is to be delivered or, once it has an outcome, reported to the Exchange."""

    position: int
    id: str
    cccid: str
    home_college: str
    transfer_date: str
    record: str
    outcome: Outcome | None = None
    tries: int = 0
    state: State | None = None
    cause: str | None = None
    answer: str | None = None
    attempt: int | None = None
    reported: bool = False
    retry_in: float | None = None
    """Set when the job is left for a later round."""


class Result(NamedTuple):
    kind: Literal["accepted", "rejected", "turned away", "in doubt"]
    """`rejected` is final for this run. `turned away` had no effect either, but may pass."""
    cause: str | None = None
    answer: str | None = None
    strikes: int = 0
    """How strongly this suggests that the destination is down, and not this one record at fault."""
    retry_after: float | None = None
