"""Processes one record. It is safe to call from any worker, any number of times and in any order.

A record's keys are locked while its turn is checked, its edit is made and its status is written, all in one
transaction. So a worker that dies leaves nothing behind, and one that wakes late finds the work done.
"""

from dataclasses import dataclass
from typing import Literal

from campussync.core.errors import CampusSyncError, PermanentError
from campussync.flows.backfill.adapters import Target
from campussync.flows.backfill.domain import order, procedure_calls, rules
from campussync.flows.backfill.domain.models import (
    NOT_FOR_CIS,
    CutOff,
    Link,
    Locked,
    Mark,
    Note,
    PartlyCommitted,
    Record,
    Refused,
    Years,
)
from campussync.flows.backfill.domain.rules import Edit
from campussync.flows.backfill.settings import BackfillSettings

Result = Literal["applied", "skipped", "failed", "held", "blocked", "untouched"]


@dataclass
class Processor:
    cis: Target
    settings: BackfillSettings
    years: Years
    run_id: str

    def process(self, record_id: int, *, any_year: bool = False) -> Result:
        """Apply, skip, fail or hold the record, in a transaction of its own."""
        try:
            while True:
                with self.cis.transaction():
                    if result := self._process(record_id, any_year):
                        return result
        except CutOff as error:
            return self._fail_afterwards(record_id, error)
        except PartlyCommitted as error:  # Left ready, it would be applied again by every run.
            self._fail_afterwards(record_id, error)
            raise
        except Locked as error:
            with self.cis.transaction():
                self.cis.log(record_id, Note("delayed", str(error), self.run_id))
            raise

    def _fail_afterwards(self, record_id: int, why: CampusSyncError) -> Result:
        with self.cis.transaction():
            record = self.cis.claim([record_id]).get(record_id)
            is_open = record and record.state in ("ready", "outsideYears")
            return self._stop(record, "failed", why) if record and is_open else "untouched"

    def _process(self, record_id: int, any_year: bool) -> Result | None:
        record = self.cis.claim([record_id]).get(record_id)
        if record and record.state == "ineligible":
            return self._skip(record)
        if not record or not (record.state == "ready" or (any_year and record.state == "outsideYears")):
            return "untouched"
        return self._take_turn(record)

    def archive(self, record_id: int) -> None:
        """Only for a record that both CIS and MITSIS have processed."""
        try:
            with self.cis.transaction():
                self.cis.call("archive", id=record_id)
        except (Refused, CutOff) as refusal:
            raise PermanentError(
                f"Record {record_id} is in CIS, but was not archived: {refusal}", detail=refusal.detail
            ) from None

    def _take_turn(self, record: Record) -> Result | None:
        """None if the record has gained used keys, and must queue for them in a new transaction."""
        self.cis.lock_keys(record.keys)
        places = self.cis.precedence(dict.fromkeys(record.keys, record.id))
        if obstacle := order.obstacle(record.id, places.values()):
            return "blocked" if obstacle.state == "blocked" else self._stop(record, "held", Refused(obstacle.why))

        edit, links = rules.read(record), self.cis.links(record.keys)
        if missing := rules.unlisted_keys(record, edit, links):
            note = Note("widened", f"It also reaches {', '.join(missing)}, now among its used keys.", self.run_id)
            self.cis.add_used_keys(record.id, missing)
            self.cis.log(record.id, note)
            return None
        if isinstance(edit, Refused):
            return self._stop(record, "failed", edit)
        if not edit.is_for_cis:
            return self._skip(record)
        try:
            with self.cis.attempt():
                mark = self._apply(record, edit, links)
        except Refused as refusal:
            return self._stop(record, "failed", refusal)
        self.cis.mark([mark])
        return "applied"

    def _apply(self, record: Record, edit: Edit, links: set[Link]) -> Mark:
        applied = procedure_calls.apply(self.cis, self.settings, edit, record.term, self.years, links)
        return Mark(record.id, "applied", Note("applied", applied.message, self.run_id), applied_keys=record.keys)

    def _skip(self, record: Record) -> Result:
        self.cis.mark([Mark(record.id, "skipped", Note("skipped", NOT_FOR_CIS, self.run_id))])
        return "skipped"

    def _stop(self, record: Record, state: Literal["failed", "held"], why: CampusSyncError) -> Result:
        self.cis.mark([Mark(record.id, state, Note(state, str(why), self.run_id), why.detail or str(why))])
        self.cis.call("error_keys", id=record.id)
        return state
