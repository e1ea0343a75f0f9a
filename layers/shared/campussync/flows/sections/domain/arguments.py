"""The arguments of the flow's runs."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from campussync.core.models import Arguments, matching


def _digits_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Term = Annotated[
    str,
    StringConstraints(strip_whitespace=True, to_upper=True),
    matching("[A-Za-z0-9]{1,4}", "PeopleSoft's term code, such as 2268"),
    BeforeValidator(_digits_as_text),
]


class SyncArguments(Arguments):
    dry_run: bool = False
    allow_deletions: int = Field(default=0, ge=0)
    """This many sections may be deleted, cancelled, or left without meetings, times, rooms or instructors."""
    allow_overwrites: int = Field(default=0, ge=0)
    """This many classes that were made or rescheduled in the target may take PeopleSoft's values."""
    seen: list[Annotated[str, matching("[0-9a-f]{12}", "as a hold's message gives it")]] | None = None
    """The holds that the allowances answer. They then cover nothing that those did not find."""


class ResyncArguments(SyncArguments):
    term: Term


class VerifyArguments(SyncArguments):
    term: Term | None = None
    repair: bool = False


class PollArguments(Arguments):
    seconds: float = Field(default=180, ge=0, le=600)
    """How long to go on if no later poller takes over."""
