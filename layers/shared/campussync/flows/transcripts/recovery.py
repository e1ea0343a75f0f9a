"""Notices that the ledger no longer knows all that was sent, and mends it from the stack's bucket.

Before a worker sends anything, it writes the batch of transfers that it may send to the bucket, and afterwards
narrows that to those that it did send. The guard's counter shows a ledger from before a batch. A ledger from the
middle of one has the right counter, so it is known by the batch's own row: still open, and not as it was written.
After a disk snapshot even that row is as it was, so a narrowed batch that is still open is checked too, and so are
the latest claims that the worker of any other has published.
A failover looks the same but loses nothing, so such a ledger is trusted if it knows every transfer of the batch.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel

from campussync.core import aws
from campussync.core.aws import storage
from campussync.core.config import environment
from campussync.core.database import Connection, load_queries
from campussync.core.guards import identities
from campussync.core.guards.continuity import BUCKET, Discontinuity, Guard
from campussync.core.guards.counter_stores import InBucket, InLedger
from campussync.core.guards.counters import Break
from campussync.core.runs import Run
from campussync.flows.transcripts.domain.answers import sent_answer
from campussync.flows.transcripts.domain.models import FLOW
from campussync.flows.transcripts.settings import TranscriptsSettings
from campussync.flows.transcripts.store import as_json

SQL = load_queries(__file__, "recovery")

_FOLDER = "counters/transcripts/"


class Sent(NamedTuple):
    """A transfer that may have been sent. If it is `reported`, it was delivered and the Exchange shows that."""

    id: str
    cccid: str
    home: str
    day: str
    reported: bool = False


class Claims(BaseModel):
    """The latest that a college's worker has committed. A ledger that merely crashed has them all."""

    token: int
    ids: list[str]

    @staticmethod
    def key(college: str) -> str:
        return f"counters/transcript-claims/{college}.json"

    def publish(self, college: str) -> None:
        storage.write(self.key(college), self.model_dump_json().encode())


class Batch(BaseModel):
    """A stored format: later releases must be able to read it."""

    college: str
    token: int
    run_id: str
    requested_by: str
    legal_basis: str
    began_at: datetime
    transfers: list[Sent] = []
    is_narrowed: bool = False

    @property
    def key(self) -> str:
        return f"{_FOLDER}{self.token:020d}-{self.college}.json"

    def open(self, ledger: Connection, settings: TranscriptsSettings) -> None:
        values = {"key": self.key, "college": self.college, "timeline": identities.timeline(ledger)}
        ledger.execute(SQL["open_batch"], values)
        _guard(ledger, settings).advance()

    def publish(self, transfers: Iterable[Sent], *, is_narrowed: bool = False) -> None:
        self.transfers, self.is_narrowed = list(transfers), is_narrowed
        storage.write(self.key, self.model_dump_json().encode())

    def close(self, ledger: Connection) -> None:
        """On the connection that opened it, which no disk snapshot can have come between."""
        if any(key == self.key and not has_moved for key, _, has_moved in _open_rows(ledger)):
            ledger.execute(SQL["close_batch"], {"key": self.key, "college": self.college})


def systems(settings: TranscriptsSettings) -> dict[str, str]:
    """Another Exchange may use the same ids for other students, and another eTranscript may be a test system."""
    return {
        "Course Exchange": identities.of_service(settings.exchange_url),
        "eTranscript service": identities.of_service(settings.etranscript_url),
    }


def check(ledger: Connection, settings: TranscriptsSettings) -> None:
    """Raise Hold if the ledger may lack deliveries, or a service is another. It writes nothing."""
    _guard(ledger, settings).check()
    if _restored_in_mid_batch(ledger):
        raise Discontinuity(FLOW, "ledger", Break.OWNER_RESTORED)


def close_batches(ledger: Connection, college: str) -> None:
    """For the holder of the college's lease: the ledger has all that an earlier worker claimed."""
    for key, of_college, is_restored in _open_batches(ledger):
        if of_college == college and not is_restored:
            ledger.execute(SQL["close_batch"], {"key": key, "college": college})


def adopt(ledger: Connection, settings: TranscriptsSettings) -> None:
    """Put in doubt whatever the ledger may have lost, then go on from here. It is safe to repeat."""
    guard = _guard(ledger, settings)
    position = InLedger(ledger, FLOW, BUCKET).read()
    if position and position.confirmed and InBucket(FLOW).read() is None:  # The ledger comes from another stack.
        ledger.execute(SQL["note_takeover"])
    if guard.breaks() or _restored_in_mid_batch(ledger):
        ledger.execute(SQL["shut_out_workers"])
        _replay(ledger, settings)
    guard.adopt()


def review_listing(ledger: Connection, run: Run, college: str, settings: TranscriptsSettings, zone: str) -> None:
    """Apply what a run has just listed to the transfers that a restore or a takeover leaves in doubt."""
    values = {"run_id": run.id, "college": college, "is_dry": run.is_dry, "requested_by": run.requested_by}
    ledger.execute(SQL["doubt_after_takeover"], values | {"zone": zone, "legal_basis": settings.legal_basis})
    if not run.is_dry:
        ledger.execute(SQL["confirm_restored"], values | {"answer": sent_answer(settings)})


def _guard(ledger: Connection, settings: TranscriptsSettings) -> Guard:
    return Guard(ledger, FLOW, systems(settings))


def _open_rows(ledger: Connection) -> list[tuple[str, str, bool]]:
    return ledger.execute(SQL["open_batches"], {"timeline": identities.timeline(ledger)}).fetchall()


def _open_batches(ledger: Connection) -> list[tuple[str, str, bool]]:
    """Each one's key and college, and whether a restore may have taken some of its transfers out of the ledger."""
    return [(key, college, _lacks_some_of(ledger, key, has_moved)) for key, college, has_moved in _open_rows(ledger)]


def _lacks_some_of(ledger: Connection, key: str, has_moved: bool) -> bool:
    if not (published := storage.read(key)):  # Nothing is sent until it is there.
        return False
    batch = Batch.model_validate_json(published)
    if not (has_moved or batch.is_narrowed):
        return _lacks_latest_claims(ledger, batch)
    values = {"ids": [each.id for each in batch.transfers], "token": batch.token}
    return bool(ledger.execute(SQL["unclaimed"], values).fetchone())


def _lacks_latest_claims(ledger: Connection, batch: Batch) -> bool:
    published = storage.read(Claims.key(batch.college))
    if not published or (claims := Claims.model_validate_json(published)).token != batch.token:
        return False
    return bool(ledger.execute(SQL["never_claimed"], dict(claims)).fetchone())


def _restored_in_mid_batch(ledger: Connection) -> bool:
    return any(is_restored for _, _, is_restored in _open_batches(ledger))


def _replay(ledger: Connection, settings: TranscriptsSettings) -> None:
    closed = {key for (key,) in ledger.execute(SQL["closed_batches"])}
    for key in sorted(set(_published_keys()) - closed):
        batch = Batch.model_validate_json(storage.read(key) or b"")
        rows = as_json(each._asdict() for each in batch.transfers)
        ledger.execute(SQL["replay"], dict(batch) | {"rows": rows, "answer": sent_answer(settings)})
    # Only now, so that the flow stays held if this is cut short.
    still_open = {key: college for key, college, _ in _open_rows(ledger)}
    for key in {*_published_keys(), *still_open} - closed:
        ledger.execute(SQL["close_batch"], {"key": key, "college": still_open.get(key, "")})


def _published_keys() -> Iterator[str]:
    pages = aws.client("s3").get_paginator("list_objects_v2")
    for page in pages.paginate(Bucket=environment.setting("WORK_BUCKET"), Prefix=_FOLDER):
        yield from (each["Key"] for each in page.get("Contents", ()))
