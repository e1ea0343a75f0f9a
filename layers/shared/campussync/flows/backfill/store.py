"""All that the flow asks of the database that holds the queue and CIS. Each dialect implements it once."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, cast

from campussync.core import dialects, identities
from campussync.core.database import Connection
from campussync.core.dialects.postgresql import PostgreSQL
from campussync.core.errors import Halt
from campussync.flows.backfill.models import (
    FLOW,
    Entry,
    ErrorKey,
    Link,
    NewRecord,
    Note,
    Precedence,
    Record,
    State,
    Trouble,
    Years,
)
from campussync.flows.backfill.oracle import OracleStore
from campussync.flows.backfill.postgres import PostgresStore
from campussync.flows.backfill.settings import BackfillSettings
from campussync.flows.backfill.subjects import Subject

if TYPE_CHECKING:
    from campussync.core.dialects.oracle import Oracle

ROLE = "CIS database"


class Store(Protocol):
    def identity(self) -> str: ...

    def is_installed(self) -> bool: ...

    def install(self) -> bool:
        """Create what is missing, replace nothing of the site's, and say whether that included CIS itself."""

    def missing_grants(self) -> list[str]: ...

    def missing_procedures(self) -> list[str]: ...

    def config(self) -> dict[str, str]:
        """The rows of subject_mgmt_config."""

    def enqueue(self, records: Iterable[NewRecord]) -> list[int]:
        """Write them all, or none."""

    # One record. Locks last until the transaction ends, and each statement sees what others have committed.

    def transaction(self) -> AbstractContextManager[None]: ...

    def attempt(self) -> AbstractContextManager[None]:
        """A savepoint, which is rolled back if the block raises Refused."""

    def claim(self, record_id: int) -> Record | None:
        """Lock the record and read it."""

    def lock_keys(self, keys: Collection[str]) -> None: ...

    def precedence(self, record_id: int, keys: Collection[str]) -> list[Precedence]: ...

    def add_used_keys(self, record_id: int, keys: Collection[str]) -> None: ...

    def log(self, record_id: int, note: Note) -> None: ...

    def links(self, keys: Collection[str]) -> set[Link]:
        """The links that have one of these keys at either end."""

    def versions(self, key: str) -> list[Subject]:
        """The subject's highest version, and the one before it."""

    def call(self, role: str, **values: str | int | None) -> None:
        """Call a procedure. Raises Refused if it rejects these values, and Halt if it could take none."""

    def mark(
        self, record_id: int, state: State, note: Note, detail: str | None = None, applied_keys: Collection[str] = ()
    ) -> None:
        """Set the record's status and log it. It becomes the last applied record of `applied_keys`."""

    def clear_error_keys(self, record_id: int) -> int:
        """Delete CIS's error keys of this record, never MITSIS's."""

    # The queue as a whole.

    def last_id(self) -> int: ...

    def open_entries(self) -> Iterator[Entry]:
        """The records whose status is ready, failed or held, in queue order."""

    def error_keys(self) -> list[ErrorKey]:
        """In queue order."""

    def finished_ids(self, past: int, limit: int) -> list[int]:
        """Records that both CIS and MITSIS have processed, in queue order."""

    def skip_ineligible(self, note: Note) -> None: ...

    def events_of_run(self, run_id: str) -> dict[str, int]: ...

    def backlog(self) -> dict[State, tuple[int, datetime]]:
        """How many open records are in each state, and when the oldest was queued."""

    def stray_error_keys(self) -> int:
        """How many records have error keys that block others, though they are not failed or held in CIS."""

    def troubles(self) -> list[Trouble]: ...

    def mark_mailed(self, log_ids: list[int]) -> None: ...

    def ids_on_key(self, key: str, limit: int) -> list[int]:
        """The latest records that use the key, archived ones included."""

    def describe(self, ids: list[int]) -> list[dict[str, Any]]: ...

    def subject(self, key: str) -> dict[str, Any] | None: ...


@contextmanager
def connect(settings: BackfillSettings) -> Iterator[Store]:
    with dialects.borrow(settings.database, f"the {ROLE}") as source:
        if isinstance(source, PostgreSQL):
            yield PostgresStore(source.connection, settings)
        else:
            yield OracleStore(cast("Oracle", source), settings)


@contextmanager
def connect_checked(ledger: Connection, settings: BackfillSettings, *, pin: bool = False) -> Iterator[Store]:
    """The store, provided that it is set up and is the database that the flow has been using."""
    with connect(settings) as store:
        if not store.is_installed():
            raise Halt(f"The {ROLE} is not set up for the backfill. Run `campussync backfill install`.")
        identities.require_same(ledger, FLOW, {ROLE: store.identity()}, pin=pin)
        yield store


def read_years(store: Store) -> Years:
    config = store.config()
    config.setdefault("proposalYear", config.get("cisBackfillAllowedUptoYear", ""))
    years = []
    for key in ("cisBackfillAllowedFromYear", "cisBackfillAllowedUptoYear", "proposalYear"):
        value = config.get(key, "").strip()
        if not (len(value) == 4 and value.isdecimal()):
            raise Halt(f"In subject_mgmt_config, {key} must be a year such as 2028.")
        years.append(int(value))
    return Years(*years)
