"""Snapshots of the whole ODS, and restores into a new database."""

from datetime import UTC

from campussync.core import database, runs, tls
from campussync.core.config import environment, secrets
from campussync.core.errors import BadInput, CampusSyncError, PermanentError, RetryLater
from campussync.core.runs import steps
from campussync.core.runs.steps import Outcome, Step
from campussync.flows.ods import relations
from campussync.flows.ods.domain.models import RestoreArguments
from campussync.flows.ods.settings import OdsSettings
from campussync.flows.ods.snapshots import rds
from campussync.flows.ods.snapshots.copies import DatabaseCopies
from campussync.flows.ods.snapshots.store import SnapshotStore
from campussync.flows.ods.store import note

_POLL_SECONDS = 30
NONE_TAKEN = (
    "No snapshots of the ODS are being taken: its host is not an RDS endpoint of this account and region. "
    'Set ods.snapshots.rds_instance or aurora_cluster, or back it up yourself and set ods.snapshots.schedule = "off".'
)


def store_for(settings: OdsSettings) -> SnapshotStore:
    if cluster := settings.snapshots.aurora_cluster:
        return rds.AuroraCluster(cluster)
    if instance := settings.snapshots.rds_instance:
        return rds.RdsInstance(instance)
    if environment.is_local():
        return DatabaseCopies(settings.target)
    if store := rds.at_host(_host(settings)):
        return store
    raise PermanentError(NONE_TAKEN)


def are_impossible(settings: OdsSettings) -> bool:
    """Whether snapshots are scheduled for an ODS that plainly is not in RDS. It asks neither RDS nor the ODS."""
    wanted = settings.snapshots
    if wanted.schedule == "off" or wanted.rds_instance or wanted.aurora_cluster or environment.is_local():
        return False
    try:
        return not tls.is_rds(_host(settings))
    except CampusSyncError:  # Every run says what is wrong with the secret.
        return False


def _host(settings: OdsSettings) -> str:
    return str(database.parse_secret(secrets.reveal(settings.target)).get("host", ""))


def _name(store: SnapshotStore, what: str, stamp: str) -> str:
    """RDS allows 63 characters, and no two hyphens together."""
    return f"{store.database[:28].rstrip('-')}-{what}-{stamp}"


def choose(snapshots: SnapshotStore, name: str | None) -> str:
    """The snapshot of this name, or else the newest."""
    ours = [each.name for each in snapshots.newest_first()]
    if not ours or (name and name not in ours):
        message = "There is no such snapshot. `campussync ods snapshots` lists them."
        raise BadInput(message, fields={"snapshot": message})
    return name or ours[0]


def check_restore(snapshots: SnapshotStore, request: RestoreArguments) -> None:
    choose(snapshots, request.snapshot)
    if request.to and snapshots.has_database(request.to):
        message = f"There is already a database {request.to}, and a restore never replaces one."
        raise BadInput(message, fields={"to": message})


@relations.naming_missing_rights()
def advance(step: Step) -> Outcome:
    """Names come from the run, so a step that is tried again finds its own earlier work."""
    if step.run.action not in ("snapshot", "restore"):
        raise PermanentError(f"{step.run.action} has a state machine of its own.")
    settings = step.settings(OdsSettings)
    snapshots = store_for(settings)
    stamp = f"{step.run.started_at.astimezone(UTC):%Y%m%d-%H%M%S}-{step.run.id[1:5]}"
    if step.run.action == "restore":
        return _restore(step, snapshots, stamp)
    return _snapshot(step, snapshots, _name(snapshots, "snapshot", stamp), settings.snapshots.keep)


def _snapshot(step: Step, snapshots: SnapshotStore, name: str, keep: int) -> Outcome:
    dry = step.run.is_dry
    if not (dry or snapshots.take(name)):
        raise RetryLater("waiting for RDS to take the snapshot", _POLL_SECONDS)
    note(step.ledger, step.run, name, "Would be taken." if dry else "Taken.")
    # Only now that a new one is known to be good do old ones go.
    older = [each.name for each in snapshots.newest_first() if each.name != name]
    for expired in older[keep - 1 :]:
        if not dry:
            snapshots.delete(expired)
        note(step.ledger, step.run, expired, f"{'Would be deleted' if dry else 'Deleted'}: {keep} are kept.")
    runs.set_counts(step.ledger, step.run.id, {"taken": 1, "expired": len(older[keep - 1 :])})
    return steps.done()


def _restore(step: Step, snapshots: SnapshotStore, stamp: str) -> Outcome:
    request = step.arguments(RestoreArguments)
    if step.checkpoint is None:
        step.save(choose(snapshots, request.snapshot))
    name = request.to or _name(snapshots, "restored", stamp)
    if step.run.is_dry:
        note(step.ledger, step.run, name, f"Would be restored from {step.checkpoint}.")
    elif snapshots.restore(step.checkpoint, name, step.run.id):
        then = "To use it, point ods.target at it and run `campussync ods adopt`."
        note(step.ledger, step.run, name, f"Restored from {step.checkpoint}. {then}")
    else:
        raise RetryLater("waiting for RDS to restore the snapshot", _POLL_SECONDS)
    runs.set_counts(step.ledger, step.run.id, {"restored": 1})
    return steps.done()
