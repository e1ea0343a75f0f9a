"""Snapshots for the local stack: each is a copy of the ODS, as another database on its server."""

import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from psycopg.conninfo import make_conninfo

from campussync.core import database
from campussync.core.config import secrets
from campussync.core.database import Connection, ledger, one
from campussync.core.errors import PermanentError
from campussync.flows.ods.domain.naming import digest
from campussync.flows.ods.relations import literal, quote
from campussync.flows.ods.snapshots.store import Snapshot, SnapshotStore

_COMMENTS = "SELECT datname, coalesce(shobj_description(oid, 'pg_database'), '') FROM pg_database"


class DatabaseCopies(SnapshotStore):
    def __init__(self, reference: str) -> None:
        self.reference = reference
        with database.borrow(reference, "the ODS") as target:
            self.database = target.info.dbname
        self.label = f"campussync snapshot of {self.database} at "

    def _comments(self) -> dict[str, str]:
        with database.borrow(self.reference, "the ODS") as target:
            return dict(target.execute(_COMMENTS).fetchall())

    def snapshots(self) -> list[Snapshot]:
        return [
            Snapshot(name, datetime.fromisoformat(comment.removeprefix(self.label)))
            for name, comment in self._comments().items()
            if comment.startswith(self.label) and "-snapshot-" in name
        ]

    def take(self, name: str) -> bool:
        """By dump and restore, because a database that has readers cannot be a template."""
        if name not in self._comments():
            with database.borrow(self.reference, "the ODS") as target:
                query = "SELECT pg_encoding_to_char(encoding), datcollate, datctype FROM pg_database WHERE datname = %s"
                encoding, collate, ctype = map(literal, one(target.execute(query, [self.database])))
                draft = _draft(target, name, f"template0 ENCODING {encoding} LC_COLLATE {collate} LC_CTYPE {ctype}")
                try:
                    self._dump_into(draft)
                    target.execute(f"ALTER DATABASE {draft} ALLOW_CONNECTIONS false")
                    _publish(target, draft, name, self.label + datetime.now(UTC).isoformat())
                finally:
                    target.execute(f"DROP DATABASE IF EXISTS {draft} WITH (FORCE)")
        return True

    def _dump_into(self, draft: str) -> None:
        with ledger.borrow() as local_cluster:
            programs = Path(one(local_cluster.execute("SELECT setting FROM pg_config WHERE name = 'BINDIR'"))[0])
        login = database.connection_parameters(secrets.reveal(self.reference))
        login["application_name"] = "campussync snapshot"  # A swap waits for it, as for any other reader.
        environment = os.environ | {"PGPASSWORD": login.pop("password", "")}  # Arguments are visible to everyone.
        dump = [str(programs / "pg_dump"), "--format=custom", "--compress=0", "--dbname", make_conninfo(**login)]
        restore = [str(programs / "pg_restore"), "--single-transaction"]
        restore += ["--dbname", make_conninfo(**login | {"dbname": draft})]
        with subprocess.Popen(dump, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as dumping:
            restored = subprocess.run(restore, stdin=dumping.stdout, capture_output=True, env=environment, check=False)
            complaints = dumping.communicate()[1] + restored.stderr
        if dumping.returncode or restored.returncode:
            raise PermanentError("The ODS could not be copied.", detail=complaints.decode(errors="replace"))

    def delete(self, name: str) -> None:
        with database.borrow(self.reference, "the ODS") as target:
            target.execute(f"DROP DATABASE IF EXISTS {quote(name)}")

    def has_database(self, name: str) -> bool:
        return name in self._comments()

    def restore(self, snapshot: str, name: str, run_id: str) -> bool:
        label = f"restored by campussync run {run_id}"
        comment = self._comments().get(name)
        if comment is None:
            with database.borrow(self.reference, "the ODS") as target:
                _publish(target, _draft(target, name, quote(snapshot)), name, label)
        elif comment != label:
            raise PermanentError(f"There is already a database {name}, and a restore never replaces one.")
        return True


def _draft(target: Connection, name: str, template: str) -> str:
    draft = f"campussync_draft_{digest(name)}"
    target.execute(f"DROP DATABASE IF EXISTS {draft} WITH (FORCE)")
    target.execute(f"CREATE DATABASE {draft} TEMPLATE {template}")
    return draft


def _publish(target: Connection, draft: str, name: str, comment: str) -> None:
    with target.transaction():
        target.execute(f"COMMENT ON DATABASE {draft} IS {literal(comment)}")
        target.execute(f"ALTER DATABASE {draft} RENAME TO {quote(name)}")
