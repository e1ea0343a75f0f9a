"""Memberships as enrolments in sections, and cross-lists."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from campussync.flows.roster.adapters.canvas.holdings import Enrolment
from campussync.flows.roster.adapters.canvas.imports import Row
from campussync.flows.roster.adapters.canvas.part import Part, swallowed
from campussync.flows.roster.adapters.canvas.settings import CanvasSettings
from campussync.flows.roster.targets import LINK, STRAY, Answer, MemberChange, MembersChange, Membership, Refusal

_ROLES = {
    "learner": "student",
    "member": "student",
    "instructor": "teacher",
    "manager": "teacher",
    "administrator": "teacher",
    "assistant": "ta",
    "mentor": "observer",
    "designer": "designer",
}
_OPEN = ("active", "invited")

HAS_SECTION = "section"
"""The handle of a group that is known to have a section of its own id."""

Seat = tuple[str, str]
"""A member, and a role in Canvas's words."""


def canvas_role(settings: CanvasSettings, role: str) -> str:
    return settings.roles.get(role) or _ROLES.get(role, role)  # type: ignore[call-overload]


def new_section(key: str, title: str) -> Row:
    return Row("sections", {"section_id": key, "course_id": key, "name": title, "status": "active"}, key)


class Enrolments(Part):
    def write(self, changes: Sequence[MembersChange]) -> Answer:
        self.imports.wait()
        taught = {change.group: list(change) for change in changes if self.context.is_taught(change.group)}
        leaving = {key: named for key in taught if (named := {each.member for each in taught[key] if each.drops})}
        listed = self.holdings.enrolments(leaving)
        # An adopted course may have only sections of other ids.
        joined = [key for key in taught if any(each.puts for each in taught[key])]
        known = {} if self.context.is_repair else self.context.handles("groups", joined)
        joined = [key for key in joined if key not in known]
        sections = self.holdings.sections(joined)
        bare = self.holdings.courses([key for key in joined if key not in sections])
        built: list[Row | Refusal] = [new_section(key, course.title) for key, course in bare.items()]
        for key, members in taught.items():
            seats, ending = _seats(listed.get(key, ()), ()), self._ending(key) if key in leaving else ""
            built += (item for member in members for item in self._rows(member, seats, ending))
        refusals = self.imports.run(built)
        refused = {(each.id, each.member) for each in refusals}
        links = [r for r in built if isinstance(r, Row) and r.file == "xlists" and (r.key, r.member) not in refused]
        accepted = (each for members in taught.values() for each in members if (each.group, each.member) not in refused)
        return Answer([*refusals, *self._unmoved(links), *self._undated(accepted)])

    def _ending(self, key: str) -> str:
        group = self.context.group(key)
        term = group and self.context.term_of(group)
        _, end = self.context.span("", (group and group.end) or (term and term.end) or "")
        is_over = self.context.is_leaving(key) or (end and end < datetime.now(UTC))
        return self.settings.on_term_end if is_over else self.settings.on_drop

    def _rows(self, change: MemberChange, seats: Mapping[Seat, Enrolment], ending: str) -> Iterator[Row | Refusal]:
        staying, group, member = self._by_seat(change.after), change.group, change.member
        for role in (each.role for each in (*change.drops, *change.puts)):
            kept = staying.get(seat := (member, canvas_role(self.settings, role)))
            status = ending if not kept else "active" if kept.active else "inactive"
            if member.startswith(STRAY):
                yield Refusal(group, "Canvas cannot import a change to a user without a SIS id.", None, member, role)
            elif role == LINK:
                cells = {"xlist_course_id": group, "section_id": member}
                cells["status"] = "active" if status == "active" else "deleted"
                yield Row("xlists", cells, group, member, role)
            # A row for an enrolment that Canvas lacks would create it, and "completed" would let an inactive one read.
            elif kept or (seat in seats and (seats[seat].status != "inactive" or ending == "deleted")):
                cells = {"section_id": group, "user_id": member, "role": seat[1], "status": status}
                yield Row("enrollments", cells | self.dates(*_days(kept)), group, member, role)

    def _unmoved(self, links: list[Row]) -> Iterator[Refusal]:
        sections = self.holdings.sections({row.cells["section_id"] for row in links})
        for row in links:
            section = sections.get(row.cells["section_id"])
            if bool(section and section.course == row.key) != (row.cells["status"] == "active"):
                yield swallowed(row.key, ["course of the section"], row.member, row.role)

    def _undated(self, changes: Iterable[MemberChange]) -> Iterator[Refusal]:
        """An enrolment's dates are sticky, and they decide when its user has access."""
        moved: dict[str, dict[Seat, Membership]] = defaultdict(dict)
        for change in changes:
            before = self._by_seat(change.before)
            for seat, each in self._by_seat(change.after).items():
                if seat in before and each.role != LINK and _days(each) != _days(before[seat]):
                    moved[change.group][seat] = each
        listed = self.holdings.enrolments({key: {member for member, _ in moved[key]} for key in moved}, moved.keys())
        for key, seats in moved.items():
            found = _seats(listed[key], ())
            for seat, each in seats.items():
                if seat in found and self._days_in_canvas(found[seat]) != _days(each):
                    yield swallowed(key, ["dates"], each.member, each.role)

    def _days_in_canvas(self, enrolment: Enrolment) -> tuple[str, str]:
        return self.day(enrolment.start), self.day(enrolment.end)

    def _by_seat(self, members: Iterable[Membership]) -> dict[Seat, Membership]:
        """Two of the feed's roles may be one in Canvas, which then keeps the more active."""
        each = sorted(members, key=lambda membership: membership.active)
        return {(one.member, canvas_role(self.settings, one.role)): one for one in each}

    def read(
        self, expected: Mapping[str, Sequence[Membership]], strays: Collection[str] = (), *, only_expected: bool = False
    ) -> dict[str, list[Membership]]:
        taught = {key: wanted for key, wanted in expected.items() if self.context.is_taught(key)}
        named = {key: {each.member for each in taught[key]} if only_expected else () for key in taught}
        listed = self.holdings.enrolments(named, [key for key in taught if any(all(_days(m)) for m in taught[key])])
        linked = self.holdings.sections({m.member for wanted in taught.values() for m in wanted if m.role == LINK})
        courses = self.holdings.courses([key for key in taught if any(e.status == "completed" for e in listed[key])])
        ours = {canvas_role(self.settings, role): role for role in reversed(_ROLES)}
        found = {key: list(wanted) for key, wanted in expected.items() if key not in taught}
        for key, wanted in taught.items():
            seats, staying, seen = _seats(listed[key], strays), self._by_seat(wanted), []
            # Concluding a course completes its enrolments, which is no edit to any of them.
            is_concluded = key in courses and courses[key].status == "completed"
            for one in wanted:
                own = seats.get(seat := (one.member, canvas_role(self.settings, one.role)))
                if one.role == LINK:
                    if not one.active or (one.member in linked and linked[one.member].course == key):
                        seen.append(one)
                elif own:
                    seen.append(self._as_seen(one, staying[seat], own, is_concluded=is_concluded))
            extra = (seat for seat, each in seats.items() if each.status in _OPEN and seat not in staying)
            found[key] = seen + [Membership(member, ours.get(role, role)) for member, role in extra]
        return found

    def _as_seen(self, wanted: Membership, sent: Membership, own: Enrolment, *, is_concluded: bool) -> Membership:
        """`sent` is the role that stands for it in Canvas. Dates that the feed does not give are Canvas's own."""
        if (own.status in _OPEN) != sent.active and not (is_concluded and own.status == "completed"):
            wanted = wanted._replace(active=own.status in _OPEN)
        begin, end = self._days_in_canvas(own)
        return wanted._replace(begin=begin, end=end) if all(_days(sent)) and _days(sent) != (begin, end) else wanted


def _days(membership: Membership | None) -> tuple[str, str]:
    """Canvas takes an enrolment's dates only as a pair."""
    return (membership.begin, membership.end) if membership and membership.begin and membership.end else ("", "")


def _seats(listed: Iterable[Enrolment], strays: Collection[str]) -> dict[Seat, Enrolment]:
    """One that an import made for a user who has since lost the SIS id is stranded."""
    return {
        (each.member or f"{STRAY}{each.user}", each.role): each
        for each in sorted(listed, key=lambda each: each.status in _OPEN)
        if each.member or each.is_imported or each.user in strays
    }
