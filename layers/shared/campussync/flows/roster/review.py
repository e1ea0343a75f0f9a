"""Shows a plan: its summary, and its changes a page at a time."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Literal

from pydantic import Field

from campussync.core.calls import Call
from campussync.core.database import Connection, load_queries
from campussync.core.models import Arguments, Result, Text
from campussync.flows.roster import store
from campussync.flows.roster.domain import previews
from campussync.flows.roster.domain.previews import Row
from campussync.flows.roster.domain.records import Effect, Kind
from campussync.flows.roster.domain.tally import Tally
from campussync.flows.roster.models import FLOW
from campussync.flows.roster.search import keys_named
from campussync.flows.roster.settings import RosterSettings
from campussync.flows.roster.store import Plan

SQL = load_queries(__file__, "operations")

_MOST_NAMED = 200


class PlanArguments(Arguments):
    run_id: Text
    order: Literal["applied", "harm"] = "applied"
    kind: Kind | None = None
    effect: Effect | None = None
    refused: bool = False
    search: Text | None = None
    """Part of an id or of a field's value, in either case, or what `search` takes for a person or group."""
    masked: bool = False
    """Hide people's ids and particulars."""
    section: int = Field(default=0, ge=0, le=100)
    position: int = Field(default=0, ge=0, le=store.END)
    skip: int = Field(default=0, ge=0, le=2**31)
    limit: int = Field(default=200, ge=1, le=10_000)


class PlanTextArguments(PlanArguments):
    limit: int = Field(default=200, ge=1, le=20_000)
    csv: bool = False


class EffectCount(Result):
    kind: Kind
    effect: Effect
    count: int


class Decided(Result):
    actor: str
    reason: str | None
    at: datetime


class PlanSummary(Result):
    run_id: str
    feed: str
    action: str
    state: str
    stamp: str
    """Give it to `approve` or `reject` as `seen`, and they refuse if the plan has moved on."""
    held_because: str
    can_be_approved: bool
    can_be_undone: bool
    removing_people: str
    backup_key: str | None
    counts: dict[str, dict[str, int]]
    """What was applied, once the plan has been. Until then, what is planned."""
    effects: list[EffectCount]
    applied_by: str | None
    decided: Decided | None
    created_at: datetime


class PlanPage(PlanSummary):
    rows: list[Row]
    next: dict[str, int] | None


class PlanText(PlanSummary):
    lines: list[str]
    next: dict[str, int] | None


def summary(ledger: Connection, plan: Plan) -> PlanSummary:
    effects = previews.effects(Tally(plan.planned), plan.removal)
    decision = (
        ledger.execute(SQL["decision"], {"id": plan.run_id, "since": plan.created_at}).fetchone() if plan.hold else None
    )
    return PlanSummary(
        run_id=plan.run_id,
        feed=plan.feed,
        action=plan.action,
        state="held" if plan.awaits_decision else plan.state,
        stamp=plan.stamp,
        held_because=plan.hold,
        can_be_approved=plan.awaits_decision and not plan.file.get("obstacles"),
        can_be_undone=store.latest_of_feed(ledger, plan.feed)[0] == plan.run_id,
        removing_people=plan.removal,
        backup_key=plan.file.get("key"),
        counts=Tally(plan.applied if plan.state == "applied" else plan.planned).reported(),
        effects=[EffectCount(kind=kind, effect=effect, count=count) for (kind, effect), count in effects.items()],
        applied_by=plan.applied_by,
        decided=Decided(actor=decision[0], reason=decision[1], at=decision[2]) if decision else None,
        created_at=plan.created_at,
    )


def page(call: Call, request: PlanArguments) -> PlanPage:
    """A page of a run's changes, field by field. Add `next` to the arguments to get the following page."""
    plan = store.get(call.ledger, request.run_id)
    found = _rows(call, plan, request)
    rows = [row for _, row in islice(found, request.limit)]
    return PlanPage(**vars(summary(call.ledger, plan)), rows=rows, next=_next_place(found))


def text(call: Call, request: PlanTextArguments) -> PlanText:
    """As `plan`, with each change as text or CSV, which is a fraction of the size."""
    plan = store.get(call.ledger, request.run_id)
    found = _rows(call, plan, request)
    write = previews.csv_lines if request.csv else previews.line
    lines = [write(row) for _, row in islice(found, request.limit)]
    return PlanText(**vars(summary(call.ledger, plan)), lines=lines, next=_next_place(found))


def _next_place(rest: Iterator[tuple[tuple[int, int, int], Row]]) -> dict[str, int] | None:
    return next((dict(zip(("section", "position", "skip"), place, strict=True)) for place, _ in rest), None)


def _rows(call: Call, plan: Plan, request: PlanArguments) -> Iterator[tuple[tuple[int, int, int], Row]]:
    """Each with its place. In order of harm, the plan is gone through once for each sort of row."""
    settings, text = call.configuration.settings(FLOW, RosterSettings), (request.search or "").casefold()
    sections: list[tuple[Kind | None, Effect | None]] = [(request.kind, request.effect)]
    if request.order == "harm":
        sorts = previews.effects(Tally(plan.planned), plan.removal)
        sections = [(k, e) for k, e in sorts if request.kind in (None, k) and request.effect in (None, e)]
    after, skip, words = request.position - 1, request.skip, _stored_words(request.search or "")
    named = keys_named(call.ledger, request.search, _MOST_NAMED) if request.search else []
    for section, (kind, effect) in islice(enumerate(sections), request.section, None):
        values = {"run_id": plan.run_id, "kind": kind, "effect": effect, "refused": request.refused, "words": words}
        values["named"] = named
        while batch := store.decoded(call.ledger.execute(SQL["reviewed"], values | {"after": after}, prepare=False)):
            for after, change in batch.items():
                rows = previews.rows(change, plan.removal, settings.ownership(change.kind))
                for index, row in islice(enumerate(rows), skip, None):
                    is_wanted = effect in (None, row["effect"]) and row["refused"] >= request.refused
                    if is_wanted and _mentions(row, text, named):
                        yield (section, after, index), previews.masked(row) if request.masked else row
                skip = 0
        after, skip = -1, 0


def _stored_words(text: str) -> list[str]:
    """Patterns for the parts of a text that the ledger spells alike. It lacks the words of a record's label."""
    return [f"%{word}%" for word in re.findall("[a-z0-9]+", text.lower()) if word not in "person as in group"]


def _mentions(row: Row, text: str, named: list[str]) -> bool:
    if not text or any(f" {key} " in f" {row['record']} " for key in named):
        return True
    sides = (" ".join(str(field[side] or "") for field in row["fields"]) for side in ("before", "after"))
    return any(text in each.casefold() for each in (row["record"], *sides))
