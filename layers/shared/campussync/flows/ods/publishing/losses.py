"""Holds a table that would lose most of its rows, until someone approves or the rows come back."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from campussync.core import remedies
from campussync.core.calls import Decision
from campussync.core.database import Connection, load_queries, one
from campussync.core.errors import BadInput, Hold
from campussync.core.remedies import Remedy
from campussync.flows.ods import store
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import FLOW, ApproveArguments

SQL = load_queries(__file__, "losses")


def check(context: Context, name: str, relation: str, recorded: int, growth: int, *, is_written: bool) -> None:
    """`recorded` is how many rows the table had by our own count, and `is_written` whether it has already grown."""
    if name in context.settings.work_tables or not rules.is_mass_loss(recorded, recorded + growth):
        return
    [rows] = one(context.target.execute(f"SELECT count(*) FROM {relation}"))  # Someone may have written to it.
    before, after = (rows - growth, rows) if is_written else (rows, recorded + growth)
    if not rules.is_mass_loss(before, after):
        return
    ledger = context.step.ledger
    why = (
        f"It would go from {before:,} rows to {after:,}, and stays as it was. If that is a mistake, put the rows back "
        f"at the source. Otherwise run `{approval(name).command()}`, or add it to ods.work_tables."
    )
    shown = ledger.execute(SQL["shown"], {"name": name}).fetchone()
    if not (shown and rules.is_as_approved(shown[0], after)):
        with ledger.transaction():  # No one is shown the words of one loss beside the figure of another.
            ledger.execute(SQL["note"], {"name": name, "after": after})
            ledger.execute(store.SQL["note_hold"], {"subject": name, "note": why})
    elif _is_approved(context, name, *shown):
        context.after_commit(lambda: context.note(name, f"It went from {before:,} rows to {after:,}, as approved."))
        return
    raise Hold(why)


def _is_approved(context: Context, name: str, rows_left: int, found_at: datetime) -> bool:
    """Judged in the transaction that would publish the loss, so nothing can come between."""
    run = context.step.run
    if run.action != "approve" or name not in context.tables:
        return False
    seen = context.step.arguments(ApproveArguments).rows_left
    return found_at < run.started_at and (seen is None or seen.get(name) == rows_left)


def approval(name: str) -> Remedy:
    return remedies.start_run(FLOW, "approve", name, "--reason", "...", tables=name)


def waiting(ledger: Connection) -> dict[str, int]:
    """Each with the rows that it would have left."""
    return dict(ledger.execute(SQL["waiting"]).fetchall())


def require_waiting(ledger: Connection, names: Sequence[str], seen: Mapping[str, int] | None) -> None:
    present = waiting(ledger)
    if seen is not None:
        Decision.require_unchanged([*map(seen.get, names)], [*map(present.get, names)], "what is held")
    if others := sorted(set(names) - present.keys()):
        message = f"{others[0]} is not waiting for approval."
        raise BadInput(message, fields={"tables": message})


def forget(ledger: Connection, names: Sequence[str]) -> None:
    """These have come to a moment, one way or the other."""
    ledger.execute(SQL["forget"], {"names": list(names)})
