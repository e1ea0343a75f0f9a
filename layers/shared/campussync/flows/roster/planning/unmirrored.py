"""Looks in the target for what is to be removed and the mirror lacks, as after a cut-over or a reset."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from campussync.core.database import load_queries
from campussync.flows.roster import reading
from campussync.flows.roster.domain.records import (
    ACTIVE,
    GROUPS,
    KINDS,
    MEMBERSHIPS,
    PERSONS,
    REMOVED,
    Group,
    Kind,
    Problem,
    decode,
    label,
    pairs,
)
from campussync.flows.roster.locking import Worker
from campussync.flows.roster.store import Plan
from campussync.flows.roster.targets import Target
from campussync.flows.roster.targets.target import ANYONE

SQL = load_queries(__file__, "unmirrored")

_SECONDS_TO_SPARE = 540  # A fresh worker would start over, so the calls must fit in one step.
_TOO_MANY = "The file removes too many records that this feed never imported. Send them in smaller files."
_ANY = {PERSONS: ANYONE, GROUPS: Group("", "", "class", "", "", "", "", active=False)}


@dataclass
class Unmirrored:
    found: dict[tuple[Kind, str], Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def look_up(worker: Worker, plan: Plan, target: Target[Any]) -> Unmirrored:
    result = Unmirrored()
    for kind in KINDS if plan.action == "import" and (not plan.is_full or plan.file.get("has_leftovers")) else ():
        left = iter(_removals(worker, plan.feed, kind).items())
        while worker.step.deadline.allows(_SECONDS_TO_SPARE) and (page := dict(islice(left, target.page_size))):
            for key, value in reading.present(target, kind, page).items():
                # What is closed or inactive may be all that an earlier removal left.
                if kind == MEMBERSHIPS:
                    result.found[kind, key] = {seat: terms for seat, terms in value.items() if terms[0] == ACTIVE}
                elif value.active or (kind == PERSONS and plan.removal == "delete"):
                    result.found[kind, key] = value
        result.problems += [Problem(kind, label(kind, key), _TOO_MANY) for key, _ in left]
    return result


def _removals(worker: Worker, feed: str, kind: Kind) -> dict[str, Any]:
    wanted: dict[str, Any] = {}
    with worker.ledger.transaction(), worker.ledger.cursor("roster_removals") as cursor:
        for key, text, mirrored in cursor.execute(SQL["removals"], {"feed": feed, "kind": kind}):
            if kind != MEMBERSHIPS:
                wanted[key] = _ANY[kind]
            elif seats := {seat for seat, terms in pairs(text) if terms[0] == REMOVED} - decode(kind, mirrored).keys():
                wanted.setdefault(key, {}).update(dict.fromkeys(seats, f"{ACTIVE}\t\t"))
    return wanted
