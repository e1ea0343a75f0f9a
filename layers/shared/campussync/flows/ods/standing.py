"""What the ledger knows of the ODS's latest moment, for `status`."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from psycopg.types.json import Jsonb

from campussync.core import remedies
from campussync.core.database import Connection
from campussync.core.health import problems
from campussync.core.health.problems import Problem
from campussync.core.runs import Run
from campussync.flows.ods import checks, store
from campussync.flows.ods.domain.models import FLOW, Moment

_BEHIND = "behind"
_MOST_NAMED = 10


def published(ledger: Connection, run: Run, tables: Sequence[str], moment: Moment) -> None:
    with ledger.transaction():
        ledger.execute(store.SQL["note_moment"], {"at": moment.at, "kept_back": Jsonb(moment.kept_back)})
        store.clear_holds(ledger, run.id, [name for name in tables if name not in moment.behind])
        # A held table is a problem already.
        if behind := sorted(moment.behind.keys() - store.holds(ledger, list(moment.behind)).keys()):
            others = f" So are {len(behind) - 1:,} more." if behind[1:] else ""
            what = f"{behind[0]} is behind the other tables. {moment.behind[behind[0]]}{others}"
            what += _naming({name for table in behind for name in moment.kept_back.get(table, ())})
            remedy = remedies.start_run(FLOW, "refresh")
            problems.note(ledger, FLOW, Problem(_BEHIND, "tables", what, remedy, "recovering", run_id=run.id))
        else:
            problems.clear(ledger, FLOW, _BEHIND)


def start_afresh(ledger: Connection, shown: datetime | None) -> None:
    """After an adoption, given the moment that the adopted ODS shows."""
    with ledger.transaction():
        checks.forget(ledger)
        ledger.execute("DELETE FROM ods_losses; DELETE FROM ods_moment")
        if shown:
            ledger.execute(store.SQL["note_moment"], {"at": shown, "kept_back": Jsonb({})})


def moment(ledger: Connection) -> datetime | None:
    row = ledger.execute("SELECT at FROM ods_moment").fetchone()
    return row[0] if row else None


def with_composites(ledger: Connection, holds: Mapping[str, str]) -> dict[str, str]:
    """Why each is held, followed by the composites that stay behind with it."""
    kept_back: dict[str, list[str]] = dict(ledger.execute("SELECT key, value FROM ods_moment, jsonb_each(kept_back)"))
    return {subject: why + _naming(kept_back.get(subject, ())) for subject, why in holds.items()}


def _naming(composites: Collection[str]) -> str:
    rest = f" and {len(composites) - _MOST_NAMED:,} more" * (len(composites) > _MOST_NAMED)
    return f" Behind with it: {', '.join(sorted(composites)[:_MOST_NAMED])}{rest}." if composites else ""
