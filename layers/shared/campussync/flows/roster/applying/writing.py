"""Hands a batch to the target as typed changes, and finds out which of them took effect."""

from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from campussync.flows.roster import targets
from campussync.flows.roster.applying import swaps
from campussync.flows.roster.domain.changes import MembersChange, RecordChange, differing
from campussync.flows.roster.domain.records import ACTIVE, GROUPS, MEMBERSHIPS, Change, Kind
from campussync.flows.roster.targets import Target


class Refusal(NamedTuple):
    key: str
    cause: str
    detail: str | None = None
    seat: str | None = None
    """Which of a group's memberships."""


class Result(NamedTuple):
    refusals: list[Refusal]
    handles: dict[str, str]
    warnings: list[Refusal]


def write(target: Target[Any], kind: Kind, changes: list[Change], staying_closed: Container[str] = ()) -> Result:
    """Whatever takes access away is read back, and counts as refused if the access is still there."""
    if not changes:
        return Result([], {}, [])
    if kind == MEMBERSHIPS:
        return _write_members(target, changes)
    typed = [
        RecordChange(c.key, c.before, c.after, differing(c.before, c.after), c.old_key, c.link_to) for c in changes
    ]
    typed = [each._replace(fields=each.fields - {"active"}) if each.id in staying_closed else each for each in typed]
    answer = target.write_groups(typed) if kind == GROUPS else swaps.write_persons(target, typed)
    refused = {each.id for each in answer.refusals}
    if closing := [
        each for each, change in zip(typed, changes, strict=True) if change.closes and each.id not in refused
    ]:
        answer.refusals += _still_open(target, closing) if kind == GROUPS else target.persons_with_access(closing)
    refusals, warnings = ([Refusal(*each[:3]) for each in some] for some in (answer.refusals, answer.warnings))
    return Result(list({each.key: each for each in refusals}.values()), answer.handles, warnings)


def _still_open(target: Target[Any], changes: list[RecordChange[Any]]) -> list[targets.Refusal]:
    closed = {change.id: change.record._replace(active=False) for change in changes if change.record.is_taught}
    found = target.read_groups(closed) if closed else {}
    cause = "The LMS accepted the removal, but the course is still open."
    return [targets.Refusal(key, cause) for key, each in found.items() if each.record.active]


def _write_members(target: Target[Any], changes: list[Change]) -> Result:
    answer = target.write_members([MembersChange(change) for change in changes])
    refused = {(each.id, each.member) for each in answer.refusals}
    losing = (c for c in changes if c.drops or (c.before and any(terms[0] != ACTIVE for terms in c.puts.values())))
    lost = [
        m for change in losing for m in MembersChange(change) if m.lost_roles and (m.group, m.member) not in refused
    ]
    if lost:
        answer.refusals += target.members_with_access(lost)
    return Result(_by_seat(answer.refusals, changes), {}, _by_seat(answer.warnings, changes))


def _by_seat(refusals: Iterable[targets.Refusal], changes: list[Change]) -> list[Refusal]:
    """A refusal that names no role stands for each changed role of its member, and one without a member for all."""
    by_place = {(each.id, each.member, each.role): each for each in refusals}
    groups, found = {place[0] for place in by_place}, []
    for change in changes:
        for seat in (*change.puts, *change.drops) if change.key in groups else ():
            member, role = seat.split("\t")
            places = (change.key, member, role), (change.key, member, None), (change.key, None, None)
            if refusal := next((by_place[place] for place in places if place in by_place), None):
                found.append(Refusal(change.key, refusal.cause, refusal.detail, seat))
    return found
