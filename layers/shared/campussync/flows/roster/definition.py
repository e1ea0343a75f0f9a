"""What the rest of campussync knows of the roster flow."""

from typing import Any

from campussync.core.database import Connection
from campussync.core.flow import Action, Flow, Schedule
from campussync.flows.roster import admission, finalize, models
from campussync.flows.roster.settings import RosterSettings


def schedules(settings: RosterSettings) -> list[Schedule]:
    return [
        Schedule("import", settings.schedule),
        Schedule("reconcile", settings.reconcile_schedule, {"minutes": settings.reconcile_minutes}),
    ]


def _check_feed(ledger: Connection, settings: RosterSettings, request: Any) -> None:
    is_needed = isinstance(request, models.ReconcileArguments) and not request.is_of_every_feed
    if request.feed or is_needed:
        settings.feed_name(request.feed)


FLOW = Flow(
    name=models.FLOW,
    settings=RosterSettings,
    actions={
        "import": Action(models.ImportArguments, machine="roster", check=_check_feed),
        "approve": Action(models.ApproveArguments, machine="roster", admit=admission.admit_approval),
        "undo": Action(models.UndoArguments, machine="roster", admit=admission.admit_undo),
        "reconcile": Action(models.ReconcileArguments, machine="roster", check=_check_feed),
    },
    summarize=finalize.summarize,
    schedules=schedules,
    covers=finalize.covers,
    forget=finalize.forget,
)
