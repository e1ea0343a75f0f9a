"""Capture without triggers: a table's changes are whatever differs from the source."""

from psycopg.errors import QueryCanceled

from campussync.flows.ods.context import Context, TooSlow
from campussync.flows.ods.domain.models import Change, Outdated, Shape
from campussync.flows.ods.publishing import applying
from campussync.flows.ods.publishing.applying import Batch, Written
from campussync.flows.ods.verifying import narrowing


def mend(context: Context, shape: Shape, change: Change) -> Written:
    """Make `change.relation` agree with the source's snapshot, writing only the rows that differ."""
    try:
        checked = narrowing.check(context, shape, change.relation)
    except QueryCanceled:
        if context.step.deadline.allows():
            raise
        raise TooSlow from None  # A reload would not help, as its load is compared too.
    if checked.agrees:
        return Written()
    try:
        batch = checked.fetch("compared")
    except narrowing.TooLarge:
        if change.relation == shape.relation:
            raise Outdated("it has no key, and is too large to copy in one step") from None
        context.target.execute("DROP TABLE IF EXISTS pg_temp.compared")
        rows, batch = context.reader.rows(shape, None, None), Batch("pg_temp.compared")
        applying.receive(context.target, shape, rows, with_existence=False, into="compared")
    written = applying.write(context.target, shape, batch, change) if batch else Written()
    context.target.execute("DROP TABLE pg_temp.compared")
    return written
