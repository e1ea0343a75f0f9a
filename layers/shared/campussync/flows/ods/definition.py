"""The ODS flow: its runs and its schedules."""

from campussync.core.database import Connection
from campussync.core.flow import Action, Flow, Schedule
from campussync.core.runs import Request
from campussync.flows.ods import finalize, freezing, uninstalling
from campussync.flows.ods.composites import previewing
from campussync.flows.ods.domain import models
from campussync.flows.ods.settings import OdsSettings


def _schedules(settings: OdsSettings) -> list[Schedule]:
    return [
        Schedule("snapshot", settings.snapshots.schedule),
        Schedule("refresh", settings.refresh_schedule),
        Schedule("verify", settings.verifies_at, {"repair": True, "budgeted": True}),
        *([Schedule("poll", "rate(1 minute)")] if settings.poll_interval else []),
    ]


_REFRESHES = ("refresh", "poll", "approve", "restage")
_INCLUDES = {"adopt": ("reload", *_REFRESHES), "reload": _REFRESHES, "refresh": _REFRESHES, "poll": _REFRESHES}


def _covers(later: Request, earlier: Request) -> bool:
    if later.action != earlier.action and earlier.action not in _INCLUDES.get(later.action, ()):
        return False
    if earlier.scope.get("repair") and not later.scope.get("repair"):
        return False
    done, asked = later.scope.get("tables"), earlier.scope.get("tables")
    return not done or (asked is not None and set(asked) <= set(done))


def _check_tables(ledger: Connection, settings: OdsSettings, arguments: models.TableArguments) -> None:
    settings.chosen(arguments.tables)


def _check_approval(ledger: Connection, settings: OdsSettings, arguments: models.ApproveArguments) -> None:
    from campussync.flows.ods.publishing import losses

    losses.require_waiting(ledger, settings.chosen(arguments.tables), arguments.rows_left)


def _check_snapshot(ledger: Connection, settings: OdsSettings, arguments: models.RestoreArguments) -> None:
    from campussync.flows.ods import snapshots  # Only this action needs RDS's client.

    snapshots.check_restore(snapshots.store_for(settings), arguments)


FLOW = Flow(
    name=models.FLOW,
    settings=OdsSettings,
    actions={
        "restage": Action(models.TableArguments, machine="ods-restage", check=_check_tables),
        "reload": Action(models.TableArguments, machine="ods-reload", check=_check_tables),
        "adopt": Action(models.AdoptArguments, machine="ods-reload"),
        "refresh": Action(models.TableArguments, machine="ods-refresh", check=_check_tables),
        "approve": Action(models.ApproveArguments, machine="ods-refresh", check=_check_approval),
        "poll": Action(models.PollArguments, machine="ods-refresh"),
        "verify": Action(models.VerifyArguments, machine="ods-verify", check=_check_tables),
        "freeze": Action(models.FreezeArguments, machine="ods-reload", check=freezing.check),
        "uninstall": Action(models.UninstallArguments, machine="ods-reload", check=uninstalling.check),
        "snapshot": Action(models.SnapshotArguments, machine="ods-snapshot"),
        "restore": Action(models.RestoreArguments, machine="ods-snapshot", check=_check_snapshot),
    },
    summarize=finalize.summarize,
    schedules=_schedules,
    preview=previewing.preview,
    covers=_covers,
)
