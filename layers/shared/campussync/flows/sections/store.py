"""The flow's rows in the ledger: what the target is owed, what verify found, and how the poller is doing."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, cast

from pydantic_core import to_json
from typing_extensions import TypedDict

from campussync.core.database import Connection, load_queries, one, records
from campussync.core.health import problems
from campussync.core.remedies import Remedy
from campussync.flows.sections.domain.differences import Difference
from campussync.flows.sections.domain.models import Batch, Holding, Key, Rejection, Section
from campussync.flows.sections.domain.search import Sought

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
    trouble_remedy: dict[str, str] | None


class ParkedRow(TypedDict):
    id: str
    section: str
    classNumber: int | None
    cause: str
    detail: str
    attempts: int
    since: datetime
    nextTryAt: datetime
    runId: str | None


class Removal(NamedTuple):
    id: str
    label: str
    class_number: int | None
    run_id: str | None
    """None once the run has been pruned."""
    at: datetime


class DifferenceRow(TypedDict):
    term: str
    id: str
    section: str
    classNumber: int | None
    field: str
    peoplesoft: str
    target: str
    state: Literal["different", "repaired", "targetOwned"]


def label(key: Key, section: Section | Holding) -> str:
    return f"{section.subject} {section.catalog_number} {key.section}"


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
        names = {"id": key.id, "label": label(key, section), "class_number": section.class_number}
        rows.append(names | rejection._asdict())
    tried = ledger.execute(SQL["park"], {"rows": to_json(rows).decode(), "run_id": run_id})
    return {Key.from_id(section_id) for section_id, attempts in tried if attempts == 1}


def parked(ledger: Connection, sought: Sought | None, limit: int) -> list[ParkedRow]:
    number, keys, course = sought or Sought()
    name = course and course.name + (f" {course.section.lstrip('0')}" if course.section else "")
    which = {"all": sought is None, "ids": [key.id for key in keys], "class_number": number, "name": name}
    return cast(list[ParkedRow], records(ledger.execute(SQL["parked"], which | {"limit": limit}, prepare=False)))


def note_removals(ledger: Connection, run_id: str, deletions: Mapping[Key, Holding]) -> None:
    rows = [
        {
            "id": key.id,
            "label": label(key, it),
            "class_number": it.class_number,
            "course": it.subject + it.catalog_number,
        }
        for key, it in deletions.items()
    ]
    ledger.execute(SQL["note_removals"], {"rows": to_json(rows).decode(), "run_id": run_id})


def removals(ledger: Connection, sought: Sought) -> list[Removal]:
    """The latest first. The target may have refused one, or been given the section again since."""
    number, keys, course = sought
    which = {"ids": [key.id for key in keys], "class_number": number, "course": course and course.name}
    found = map(Removal._make, ledger.execute(SQL["removals"], which, prepare=False))
    return [each for each in found if not course or course.has_section(Key.from_id(each.id).section)]


def parked_keys(ledger: Connection) -> set[Key]:
    return {Key.from_id(id_) for [id_] in ledger.execute(SQL["parked_ids"])}


def due(ledger: Connection, limit: int, *, everything: bool = False) -> set[Key]:
    """The partners of unfinished writes, and up to `limit` parked sections."""
    return {Key.from_id(row[0]) for row in ledger.execute(SQL["due"], {"limit": limit, "everything": everything})}


def replace_differences(
    ledger: Connection,
    term: str,
    found: Mapping[Key, Sequence[Difference]],
    holdings: Mapping[Key, Holding],
    remaining: Collection[Key],
) -> None:
    ledger.execute(SQL["forget_differences"], {"term": term})
    with ledger.cursor().copy(SQL["copy_differences"]) as copy:
        for key, of_section in found.items():
            names = (term, key.id, label(key, holdings[key]), holdings[key].class_number)
            for each in of_section:
                if each.kind != "outdated":
                    state = "repaired" if each.kind == "different" and key not in remaining else each.kind
                    copy.write_row((*names, each.field, each.peoplesoft, each.target, state))


def keep_differences(ledger: Connection, terms: Sequence[str]) -> None:
    ledger.execute(SQL["keep_differences"], {"terms": terms})


def note_repaired(ledger: Connection, term: str) -> None:
    ledger.execute(SQL["note_repaired"], {"term": term})


def differences(ledger: Connection, term: str | None, limit: int) -> list[DifferenceRow]:
    return cast(list[DifferenceRow], records(ledger.execute(SQL["differences"], {"term": term, "limit": limit})))


def differing_fields(ledger: Connection, keys: Iterable[Key]) -> dict[Key, str]:
    rows = ledger.execute(SQL["differing_fields"], {"ids": [key.id for key in keys]})
    return {Key.from_id(id_): fields for id_, fields in rows}


def set_in_flight(ledger: Connection, seconds: float) -> None:
    ledger.execute(SQL["set_in_flight"], {"seconds": float(seconds)})


def is_quiet(ledger: Connection) -> bool:
    """Whether no request to the target can still take effect."""
    return ledger.execute(SQL["is_quiet"]).rowcount > 0


def is_polling(ledger: Connection) -> bool:
    return ledger.execute(SQL["is_polling"]).rowcount > 0


def note_alive(ledger: Connection, started_at: datetime) -> bool:
    """Note that the poller is alive, unless a later one has begun."""
    return ledger.execute(SQL["note_alive"], {"started_at": started_at}).rowcount > 0


def note_backlog(ledger: Connection, rows: int) -> None:
    ledger.execute(SQL["note_backlog"], {"rows": rows})


def note_trouble(ledger: Connection, kind: Trouble, message: str, remedy: Remedy | None) -> None:
    ledger.execute(SQL["note_trouble"], {"kind": kind, "message": message, "remedy": problems.as_json(remedy)})


def clear_trouble(ledger: Connection) -> None:
    ledger.execute(SQL["clear_trouble"])


def claim_report(ledger: Connection) -> bool:
    """True just once for each spell of trouble."""
    return ledger.execute(SQL["claim_report"], {"patience": OUTAGE_PATIENCE}).rowcount > 0


def poller_state(ledger: Connection) -> PollerState:
    return PollerState(*one(ledger.execute(SQL["poller"])))
