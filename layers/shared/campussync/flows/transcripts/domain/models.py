"""What a run is asked to do, and the units of its work."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from campussync.core import remedies
from campussync.core.models import Arguments, wrong_field
from campussync.core.remedies import Remedy
from campussync.flows.transcripts.domain import spellings

FLOW = "transcripts"
EXCHANGE, ETRANSCRIPT = "the Course Exchange", "eTranscript"
_OVERLAP = timedelta(days=2)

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
            raise wrong_field(
                "afterDate", "must not be later than the last date", "afterDate must not be later than beforeDate"
            )
        return self

    def remedy(self) -> Remedy:
        """Starts this run."""
        words = ("--college", self.college, "--after", str(self.after_date), "--before", str(self.before_date))
        return remedies.start_run(FLOW, "send", *words, **self.model_dump(mode="json", exclude={"dry_run"}))

    def filters(self) -> dict[str, str]:
        """Wider than the run's dates, since the Exchange may count days in another zone or leave out the bounds.

        Our own reading of each date then puts a transfer in exactly one of two consecutive runs.
        """
        after = max(self.after_date, date.min + _OVERLAP) - _OVERLAP
        before = min(self.before_date, date.max - _OVERLAP) + _OVERLAP
        return {"teachingSchoolMISCode": self.college, "afterDate": str(after), "beforeDate": str(before)}


ItemOutcome = Literal["delivered", "skipped", "failed", "unknown"]
State = Literal["sending", "delivered", "failed", "unknown"]
OUTCOMES: tuple[ItemOutcome, ...] = ("delivered", "skipped", "failed", "unknown")


class Listed(NamedTuple):
    """A row of the Exchange's list. One that cannot be sent already has its outcome."""

    transfer_id: str
    cccid: str | None
    home_college: str | None
    transfer_date: date | None
    outcome: Literal["failed", "skipped", "foreign"] | None = None
    cause: str | None = None
    already_sent: bool = False
    record: str | None = None
    withheld: bool = False
    withheld_as: str | None = None
    """Its status in full, which the cause may not quote."""
    shows_failure: bool = False
    left_out_id: str | None = None
    teaching_college: str | None = None


@dataclass(slots=True)
class Job:
    """A transfer that is to be delivered or, once it has an outcome, reported to the Exchange."""

    position: int
    id: str
    cccid: str
    home_college: str
    transfer_date: str
    record: str
    outcome: ItemOutcome | None = None
    tries: int = 0
    state: State | None = None
    cause: str | None = None
    answer: str | None = None
    attempt: int | None = None
    corrections: int = 0
    """How often an operator has found that a delivery of it did not arrive."""
    reported: bool = False
    retry_in: float | None = None
    """Set when the job is left for a later round."""


class CallResult(NamedTuple):
    kind: Literal["accepted", "rejected", "turned away", "in doubt"]
    """`rejected` is final for this run. `turned away` had no effect either, but may pass."""
    cause: str | None = None
    answer: str | None = None
    strikes: int = 0
    """How strongly this suggests that the destination is down, and not this one record at fault."""
    retry_after: float | None = None
