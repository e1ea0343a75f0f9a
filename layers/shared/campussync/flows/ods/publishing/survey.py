"""Sorts the configured tables by what the next moment can do with each."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from campussync.core.errors import Hold
from campussync.core.runs import Run
from campussync.flows.ods import registry, store
from campussync.flows.ods.context import Context
from campussync.flows.ods.domain import rules
from campussync.flows.ods.domain.models import Copy, Shape


@dataclass(frozen=True)
class Table:
    """One whose changes are looked for."""

    shape: Shape
    copy: Copy
    follows: bool
    """The table that readers see can be brought up to date from the log."""
    is_ready: bool
    """Its load is this run's to swap in."""
    is_compared: bool


@dataclass
class Survey:
    tables: dict[str, Table] = field(default_factory=dict)
    behind: dict[str, str] = field(default_factory=dict)
    """The tables that cannot come to the next moment as they are, with why."""
    held: dict[str, Hold] = field(default_factory=dict)
    """Those of them that this run was asked for, and that need someone."""
    to_load: list[str] = field(default_factory=list)
    """This run must load these before it publishes."""
    awaited: dict[str, str] = field(default_factory=dict)
    """Tables that the moment should wait for, with the run that is loading each."""

    @property
    def ready(self) -> list[Table]:
        """First those that are behind until they are swapped."""
        ready = (table for table in self.tables.values() if table.is_ready)
        return sorted(ready, key=lambda table: (table.follows, not table.copy.fingerprint))


def take(context: Context, left_out: Mapping[str, str]) -> Survey:
    """`left_out` are tables whose logs could not be read or applied, with why."""
    names, survey = context.settings.tables, Survey(behind=dict(left_out))
    shapes, copies = context.reader.describe(names), registry.copies(context.target, names)
    given_up, asked_for = store.set_aside(context.step.ledger, context.step.run.id), set(context.tables)
    running = set(filter(context.is_running, {copy.load_run for copy in copies.values() if copy.load_run}))
    for name in dict.fromkeys(name for name in names if name not in left_out):
        try:
            shape = context.require_usable(name, shapes.get(name), copy := copies.get(name))
        except Hold as hold:
            survey.behind[name] = str(hold)
            if name in asked_for:
                survey.held[name] = hold
            continue
        is_compared = context.compares(shape, copy)
        why = rules.reload_reason(shape, copy, is_compared or context.reader.is_captured(shape))
        is_loading = copy and copy.load_id and copy.load_fingerprint == shape.fingerprint
        if is_loading and rules.is_too_large_to_merge(shape):
            why = why or "it has no key, and is being copied afresh"
        # A reload moves the other tables on too, so it must not part one from them that needs a reload itself.
        goes_along = context.step.run.action == "reload" and why and copy and _is_level(copy)
        is_ours, is_ready = (name in asked_for or goes_along) and name not in given_up, False
        if is_ours and copy and is_loading and copy.load_run in running:
            is_ready = _sort_load(survey, context.step.run, copy, follows=not why)
        elif is_ours and (why or (copy and copy.load_id)):
            survey.to_load.append(name)
        if why:
            survey.behind[name] = given_up.get(name) or f"It waits to be reloaded, because {why}."
        if copy and (is_ready or not why):
            survey.tables[name] = Table(shape, copy, follows=not why, is_ready=is_ready, is_compared=is_compared)
    return survey


def _is_level(copy: Copy) -> bool:
    return bool(copy.fingerprint and not copy.behind_why)


def _sort_load(survey: Survey, run: Run, copy: Copy, *, follows: bool) -> bool:
    """For a table that this run or another is loading. Returns whether this run is to swap it in now."""
    # To go on without it would part it from the others, unless it is apart already.
    would_be_left = not follows and _is_level(copy)
    if not (copy.load_run == run.id or run.action in ("reload", "adopt") or would_be_left):
        return False
    if copy.load_is_indexed:
        return True
    if copy.load_run == run.id:
        survey.to_load.append(copy.name)
    else:
        survey.awaited[copy.name] = str(copy.load_run)
    return False
