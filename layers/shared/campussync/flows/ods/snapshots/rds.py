"""Snapshots of an RDS instance or an Aurora cluster."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

from botocore.exceptions import ClientError

from campussync.core import aws, tls
from campussync.core.config import environment
from campussync.core.errors import PermanentError
from campussync.flows.ods.snapshots.store import Snapshot, SnapshotStore

STACK_TAG, RUN_TAG = "campussync:stack", "campussync:run"
_DEAD_ENDS = ("failed", "incompatible", "inaccessible", "deleting", "restore-error", "migration-failed")
_Resource = dict[str, Any]


class _Rds(SnapshotStore):
    """RDS has one set of calls for instances and another for clusters, which differ only in these words."""

    kind: ClassVar[str]
    snapshot_kind: ClassVar[str]
    snapshot_call: ClassVar[str]

    def __init__(self, identifier: str) -> None:
        self.database, self.rds = identifier, aws.client("rds")
        self.tag = {"Key": STACK_TAG, "Value": environment.setting("STACK")}

    def _manual_snapshots(self) -> Iterator[_Resource]:
        pages = self.rds.get_paginator(f"describe_{self.snapshot_call}s")
        for page in pages.paginate(**{f"{self.kind}Identifier": self.database}, SnapshotType="manual"):
            yield from page[f"{self.snapshot_kind}s"]

    def snapshots(self) -> list[Snapshot]:
        """A copy that someone made to keep may carry our tag, so the name must be ours too."""
        return [
            Snapshot(name, each["SnapshotCreateTime"])
            for each in self._manual_snapshots()
            if self.tag in each.get("TagList", ())
            and each["Status"] == "available"
            and {"Key": "campussync:name", "Value": (name := each[f"{self.snapshot_kind}Identifier"])}
            in each["TagList"]
        ]

    def take(self, name: str) -> bool:
        for each in self._manual_snapshots():
            if each[f"{self.snapshot_kind}Identifier"] == name:
                return _is_ready(name, each["Status"])
        names = {f"{self.kind}Identifier": self.database, f"{self.snapshot_kind}Identifier": name}
        try:
            create = getattr(self.rds, f"create_{self.snapshot_call}")
            reply = create(**names, Tags=[self.tag, {"Key": "campussync:name", "Value": name}])
        except ClientError as error:
            code = error.response["Error"]["Code"]
            if code.startswith(f"Invalid{self.kind}State"):
                self._require_passing_state()
                return False
            if code.startswith(("SnapshotQuotaExceeded", f"{self.kind}NotFound")):
                raise PermanentError(f"RDS refused to take a snapshot of {self.database} ({code}).") from None
            raise
        return _is_ready(name, reply[self.snapshot_kind]["Status"])

    def _require_passing_state(self) -> None:
        found = self.describe() or {}
        if (status := _status(found)).startswith(("stop", *_DEAD_ENDS)):
            raise PermanentError(f"RDS cannot take a snapshot of {self.database}, which is {status}.")

    def delete(self, name: str) -> None:
        with suppress(getattr(self.rds.exceptions, f"{self.snapshot_kind}NotFoundFault")):
            getattr(self.rds, f"delete_{self.snapshot_call}")(**{f"{self.snapshot_kind}Identifier": name})

    def _find(self, kind: str, identifier: str) -> _Resource | None:
        describe = self.rds.describe_db_clusters if kind == "DBCluster" else self.rds.describe_db_instances
        try:
            found: _Resource = describe(**{f"{kind}Identifier": identifier})[f"{kind}s"][0]
        except getattr(self.rds.exceptions, f"{kind}NotFoundFault"):
            return None
        return found

    def describe(self) -> _Resource | None:
        return self._find(self.kind, self.database)

    def has_database(self, name: str) -> bool:
        return _is_identifier(name) and self._find(self.kind, name) is not None

    def _version_of(self, snapshot: str, original: _Resource) -> tuple[str, bool]:
        """The engine version to restore to, and whether the original's parameter group fits it."""
        [taken] = [each for each in self._manual_snapshots() if each[f"{self.snapshot_kind}Identifier"] == snapshot]
        then, now = taken["EngineVersion"], original["EngineVersion"]
        # Within a major version the present one is better: the snapshot's may have been withdrawn.
        return (now, True) if then.partition(".")[0] == now.partition(".")[0] else (then, False)

    def _original(self) -> _Resource:
        if found := self.describe():
            return found
        raise PermanentError(
            f"{self.database} is gone, and with it the network settings for its restore. Use RDS's console."
        )

    def _restored(self, kind: str, name: str, run_id: str) -> _Resource | None:
        if not _is_identifier(name):
            raise PermanentError(
                "A name in RDS has only letters, digits and single hyphens, and does not end with a hyphen."
            )
        found = self._find(kind, name)
        if found and {"Key": RUN_TAG, "Value": run_id} not in found.get("TagList", ()):
            raise PermanentError(f"There is already a database {name}, and a restore never replaces one.")
        return found

    def _tags(self, run_id: str) -> list[dict[str, str]]:
        return [self.tag, {"Key": RUN_TAG, "Value": run_id}]


class RdsInstance(_Rds):
    kind, snapshot_kind, snapshot_call = "DBInstance", "DBSnapshot", "db_snapshot"

    def restore(self, snapshot: str, name: str, run_id: str) -> bool:
        if restored := self._restored("DBInstance", name, run_id):
            return _is_ready(name, _status(restored))
        original = self._original()  # Left to itself, RDS would use the default network and parameters.
        _, fits = self._version_of(snapshot, original)
        self.rds.restore_db_instance_from_db_snapshot(
            DBInstanceIdentifier=name,
            DBSnapshotIdentifier=snapshot,
            DBInstanceClass=original["DBInstanceClass"],
            DBSubnetGroupName=original["DBSubnetGroup"]["DBSubnetGroupName"],
            VpcSecurityGroupIds=_security_groups(original),
            MultiAZ=original["MultiAZ"],
            PubliclyAccessible=False,
            Tags=self._tags(run_id),
            **({"DBParameterGroupName": original["DBParameterGroups"][0]["DBParameterGroupName"]} if fits else {}),
        )
        return False


class AuroraCluster(_Rds):
    kind, snapshot_kind, snapshot_call = "DBCluster", "DBClusterSnapshot", "db_cluster_snapshot"

    def restore(self, snapshot: str, name: str, run_id: str) -> bool:
        cluster, writer = self._restored("DBCluster", name, run_id), self._restored("DBInstance", f"{name}-1", run_id)
        if cluster and writer:
            return _is_ready(name, _status(cluster)) and _is_ready(f"{name}-1", _status(writer))
        original = self._original()
        if cluster is None:
            version, fits = self._version_of(snapshot, original)
            self.rds.restore_db_cluster_from_snapshot(
                DBClusterIdentifier=name,
                SnapshotIdentifier=snapshot,
                Engine=original["Engine"],
                EngineVersion=version,  # Left to itself, RDS would use the region's default version.
                DBSubnetGroupName=original["DBSubnetGroup"],
                VpcSecurityGroupIds=_security_groups(original),
                Tags=self._tags(run_id),
                **({"DBClusterParameterGroupName": original["DBClusterParameterGroup"]} if fits else {}),
                **{key: original[key] for key in ("ServerlessV2ScalingConfiguration",) if key in original},
            )
        elif _is_ready(name, _status(cluster)):  # A restored cluster has no instance.
            members = [self._find("DBInstance", each["DBInstanceIdentifier"]) for each in original["DBClusterMembers"]]
            if not (model := next(filter(None, members), None)):
                raise PermanentError(
                    f"The cluster {name} is restored. Add an instance to it: {self.database} has none to copy."
                )
            self.rds.create_db_instance(
                DBInstanceIdentifier=f"{name}-1",
                DBClusterIdentifier=name,
                Engine=original["Engine"],
                DBInstanceClass=model["DBInstanceClass"],
                PubliclyAccessible=False,
                Tags=self._tags(run_id),
            )
        return False


def at_host(host: str) -> SnapshotStore | None:
    """The database with this endpoint. Its first label is not enough: another account may have the same name."""
    if not tls.is_rds(host := host.lower()):
        return None
    identifier = host.partition(".")[0]
    cluster, instance = AuroraCluster(identifier), RdsInstance(identifier)
    if ".cluster-" in host:
        return cluster if (cluster.describe() or {}).get("Endpoint") == host else None
    found = instance.describe() or {}
    if found.get("Endpoint", {}).get("Address") != host:
        return None
    return AuroraCluster(found["DBClusterIdentifier"]) if found.get("DBClusterIdentifier") else instance


def _security_groups(database: _Resource) -> list[str]:
    return [group["VpcSecurityGroupId"] for group in database["VpcSecurityGroups"]]


def _status(database: _Resource) -> str:
    return str(database.get("DBInstanceStatus") or database.get("Status"))


def _is_identifier(name: str) -> bool:
    return not ("_" in name or "--" in name or name.endswith("-"))


def _is_ready(name: str, status: str) -> bool:
    if status.startswith(_DEAD_ENDS):
        raise PermanentError(f"RDS reports {name} as {status}.")
    return status == "available"
