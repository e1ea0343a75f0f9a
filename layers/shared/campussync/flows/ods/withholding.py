"""Closes to readers the plain values that a history or a freeze has of a column that is now excluded or hashed.

No value is deleted: the table's owner can still read it, and decides whether to drop it.
"""

from collections import defaultdict

from campussync.core import remedies
from campussync.core.database import Connection, load_queries
from campussync.core.health import problems
from campussync.core.health.problems import Problem
from campussync.core.runs.steps import Step
from campussync.flows.ods import registry, store
from campussync.flows.ods.domain import naming
from campussync.flows.ods.domain.models import FLOW
from campussync.flows.ods.relations import quote
from campussync.flows.ods.settings import OdsSettings

SQL = load_queries(__file__, "withholding")
SUBJECT = "withheld columns"


def has_plain_values(target: Connection, relation: str, column: str) -> bool:
    return target.execute(SQL["plain_value"].format(relation=relation, column=quote(column))).rowcount > 0


def withhold(step: Step, settings: OdsSettings, target: Connection, only: list[str] | None = None) -> None:
    """Each time anew, as a later GRANT ON ALL TABLES would open them again. `only` names histories or frozen tables."""
    for relation, columns in _secret(settings, target, only).items():
        _take_back(step, target, relation, columns)


def require_unseen(step: Step, settings: OdsSettings, target: Connection, others: dict[str, list[str]]) -> None:
    """Holds the run while such values, or the `others`, can be read in a way that no right of ours can close."""
    found = []
    for relation, columns in (_secret(settings, target) | others).items():
        ways = [name for (name,) in target.execute(SQL["showing"], {"relation": relation, "columns": columns})]
        ways = [f"the view {name}" for name in ways] + ["a grant"] * (not _take_back(step, target, relation, columns))
        if ways:
            what = (
                f"{relation} has plain values of {', '.join(columns)}, which the configuration now keeps out of the "
                f"ODS, and {ways[0]} still shows them. Change or drop that, or drop the column."
            )
            store.note(step.ledger, step.run, SUBJECT, what, "held")
            found.append(Problem(SUBJECT, relation, what, remedies.start_run(FLOW, "refresh")))
    problems.note(step.ledger, FLOW, *found)
    problems.keep_only(step.ledger, FLOW, SUBJECT, [problem.subject for problem in found])


def _secret(settings: OdsSettings, target: Connection, only: list[str] | None = None) -> dict[str, list[str]]:
    """The columns to close, by the history or frozen table that has them."""
    if not (names := sorted(settings.guarded)):
        return {}
    found, selections = defaultdict(set), {name: settings.selection(name) for name in names}
    which = {"names": names, "marks": [registry.mark(f"{name} history") for name in names], "only": only}
    for relation, column, table, source in target.execute(SQL["frozen"], which):
        if selections[table].is_secret(source):
            found[relation].add(column)
    for relation, column, table in target.execute(SQL["histories"], which).fetchall():
        selection, stem = selections[table], naming.before_stepping_aside(column)
        source = (stem or column).lower()
        if stem:  # A long name was cut short.
            named = (*selection.secret, *selection.only)
            source = next((name for name in named if naming.stem(name) == source), source)
        if not stem and source in selection.hashed:  # One that is being written moves its plain values aside.
            is_secret = not naming.matches(table, settings.history) and has_plain_values(target, relation, column)
        else:
            is_secret = selection.is_secret(source)
        if is_secret:
            found[relation].add(column)
    return {relation: sorted(columns) for relation, columns in found.items()}


def _take_back(step: Step, target: Connection, relation: str, columns: list[str]) -> bool:
    """Returns False if the ODS's login may not."""
    which = {"relation": relation, "columns": columns}
    if not any(reads_them for _, reads_them, _ in target.execute(SQL["narrowings"], which)):
        return True
    with target.transaction():
        # Two grants on one table do not wait for each other.
        target.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [relation])
        rights = target.execute(SQL["narrowings"], which).fetchall()
        if not (readers := ", ".join(reader for reader, reads_them, _ in rights if reads_them)):
            return True
        if not target.execute(SQL["is_ours_to_grant"], {"relation": relation}).rowcount:
            return False
        target.execute(f"REVOKE SELECT ON {relation} FROM {readers} CASCADE")
        for _, _, grants in rights:  # Also those that the readers had passed on.
            target.execute(grants or "SELECT")
    text = f"It keeps plain values of {', '.join(columns)}, which {readers} may no longer read, nor select with *."
    store.note(step.ledger, step.run, relation, text)
    return True
