"""What someone should know of a table that flows all the same. It stands in `status` until it is put right."""

from collections.abc import Iterator

from campussync.core import remedies
from campussync.core.health import problems
from campussync.core.health.problems import Problem
from campussync.core.remedies import Remedy
from campussync.flows.ods import store
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import FLOW, Shape
from campussync.flows.ods.publishing.survey import Table

_HELD_BACK, _UNREAD, _OLD_CAPTURE, _COMPARED = _KINDS = "new column", "unread log", "old capture", "compared"


def give(context: Context, tables: list[Table]) -> None:
    """Given the tables of a moment that has just been published."""
    ledger, found = (
        context.step.ledger,
        [*_about_logs(context), *_about_tables(context, [table.shape for table in tables])],
    )
    found += _about_comparing(context, tables)
    for problem in found:
        context.note(problem.subject, problem.what.removeprefix(f"{problem.subject}: "))
    problems.note(ledger, FLOW, *found)
    for kind in _KINDS:
        problems.keep_only(ledger, FLOW, kind, [problem.subject for problem in found if problem.kind == kind])
    store.keep_holds_of(ledger, context.settings.names)


def keep_up(context: Context, shapes: list[Shape], *, may_rewrite: bool) -> list[str]:
    """Bring capture up to date, and name the tables for which that takes a DBA."""
    logged = shapes if context.pair.reads_logs else []
    return [shape.name for shape in logged if not context.reader.bring_up_to_date(shape, may_rewrite=may_rewrite)]


def _about_logs(context: Context) -> Iterator[Problem]:
    for name in sorted(set(filter(None, context.reader.captured())) - set(context.settings.logged_tables)):
        remedy = Remedy((FLOW, "capture-sql", "--remove", name))
        what = f"{name}: Its log at the source grows, and nothing reads it. Run what `{remedy.command()}` prints."
        yield Problem(_UNREAD, name, what, remedy)


def _about_comparing(context: Context, tables: list[Table]) -> Iterator[Problem]:
    for table in tables:
        shape = table.shape
        if table.is_compared and context.pair.reads_logs and not shape.changes_unlogged:
            remedy, why = Remedy((FLOW, "capture-sql", shape.name)), rules.comparison_reason(shape, table.copy, False)
            what = (
                f"{shape.name}: Each refresh compares it with the source, because {why}. "
                f"To go back to its log, have a DBA run what `{remedy.command()}` prints."
            )
            yield Problem(_COMPARED, shape.name, what, remedy, "recovering")


def _about_tables(context: Context, shapes: list[Shape]) -> Iterator[Problem]:
    for shape in shapes:
        if columns := context.settings.selection(shape.name).held_back(shape):
            what = (
                f"{shape.name}: New columns are held back: {', '.join(columns)}. Add each to ods.exclude or, "
                "once the login may read it, to ods.accept."
            )
            yield Problem(_HELD_BACK, shape.name, what, remedies.start_run(FLOW, "refresh"))
    if old := keep_up(context, shapes, may_rewrite=False):
        remedy = Remedy((FLOW, "capture-sql"))
        what = (
            f"source: The capture of {old[0]}{f' and {len(old) - 1:,} more' * (len(old) > 1)} can make a backup, a "
            f"new partition, a subscriber or a purge fail. Have a DBA run what `{remedy.command()}` prints. "
            "Nothing is reloaded."
        )
        yield Problem(_OLD_CAPTURE, "source", what, remedy)
