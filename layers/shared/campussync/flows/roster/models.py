"""The flow's name, and what each kind of run is asked to do. The records themselves are in domain/records.py."""

from pydantic import Field

from campussync.core.calls import Decision
from campussync.core.models import Arguments, Text

FLOW = "roster"


class ImportArguments(Arguments):
    key: Text | None = None
    """An object in the roster bucket. Without one, the run takes the file that has waited longest."""
    feed: Text | None = None
    partial: bool = False
    dry_run: bool = False


class ApproveArguments(Decision):
    run_id: Text
    seen: Text | None = None
    """The plan's `stamp` as the caller saw it."""


class UndoArguments(Arguments):
    run_id: Text
    dry_run: bool = False


class ReconcileArguments(Arguments):
    feed: Text | None = None
    repair: bool = False
    minutes: float | None = Field(default=None, gt=0, le=24 * 60)
    """Stop after this long. The next run that has a limit goes on from there."""
    dry_run: bool = False

    @property
    def is_of_every_feed(self) -> bool:
        return bool(self.minutes) and not self.feed
