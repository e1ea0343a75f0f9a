"""The flow's rows in the ledger: sections that the target is owed, and how the poller is doing."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic_core import to_json

from campussync.core.database import Connection, load_queries, one
from campussync.flows.sections.models import Batch, Key, Rejection

SQL = load_queries(__file__, "store")

OUTAGE_PATIENCE = timedelta(minutes=5)
"""How long an outage lasts before a person hears of it."""

Trouble = Literal["outage", "held", "failed"]


class PollerState(NamedTuple):
    backlog: int
    waiting_since: datetime | None
    trouble: Trouble | None
    trouble_message: str | None
    trouble_since: datetime | None


def ids_as_json(keys: Iterable[Key]) -> str:
    return to_json([key.id for key in keys]).decode()


def owe(ledger: Connection, keys: Iterable[Key]) -> None:
    ledger.execute(SQL["owe"], {"ids": ids_as_json(keys)})


def clear(ledger: Connection, keys: Iterable[Key]) -> None:
    ledger.execute(SQL["clear"], {"ids": ids_as_json(keys)}, prepare=False)


def park(ledger: Connection, run_id: str, batch: Batch, rejected: Mapping[Key, Rejection]) -> set[Key]:
    """Record rejections, and return the sections that were not parked already."""
    if not rejected:
        return set()
    rows = []
    for key, rejection in rejected.items():
        section = batch.sections.get(key) or batch.deletions[key]
        label = f"{section.subject} {section.catalog_number} {key.section}"
        rows.append({"id": key.id, "label": label, "class_number": section.class_number, **rejection._asdict()})
    parked = ledger.execute(SQL["park"], {"rows": to_json(rows).decode(), "run_id": run_id})
    return {Key.from_id(section_id) for section_id, attempts in parked if attempts == 1}


def due(ledger: Connection, limit: int, *, everything: bool = False) -> set[Key]:
    """The partners of unfinished writes, and up to `limit` parked sections."""
    return {Key.from_id(row[0]) for row in ledger.execute(SQL["due"], {"limit": limit, "everything": everything})}


def stay_on_shift(ledger: Connection, started_at: datetime) -> bool:
    """Note that the poller is alive, unless a later one has begun."""
    return ledger.execute(SQL["stay_on_shift"], {"started_at": started_at}).rowcount > 0


def note_backlog(ledger: Connection, rows: int) -> None:
    ledger.execute(SQL["note_backlog"], {"rows": rows})


def note_trouble(ledger: Connection, kind: Trouble, message: str) -> None:
    ledger.execute(SQL["note_trouble"], {"kind": kind, "message": message})


def clear_trouble(ledger: Connection) -> None:
    ledger.execute(SQL["clear_trouble"])


def claim_report(ledger: Connection) -> bool:
    """True just once for each spell of trouble."""
    return ledger.execute(SQL["claim_report"], {"patience": OUTAGE_PATIENCE}).rowcount > 0


def poller_state(ledger: Connection) -> PollerState:
    return PollerState(*one(ledger.execute(SQL["poller"])))
