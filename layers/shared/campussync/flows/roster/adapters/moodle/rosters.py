"""Reads who is in Moodle's courses, in the feed's terms."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from campussync.flows.roster.adapters.moodle import participants
from campussync.flows.roster.adapters.moodle.api import BATCH, Api
from campussync.flows.roster.adapters.moodle.courses import timestamps
from campussync.flows.roster.adapters.moodle.enrolments import UNENROL_ANY
from campussync.flows.roster.adapters.moodle.groups import Part
from campussync.flows.roster.adapters.moodle.layout import Home, Layout
from campussync.flows.roster.adapters.moodle.participants import PROFILES, Enrolment, Participant
from campussync.flows.roster.adapters.moodle.seats import in_force, terms
from campussync.flows.roster.adapters.moodle.settings import MoodleSettings
from campussync.flows.roster.adapters.moodle.users import Users
from campussync.flows.roster.targets import LINK, STRAY, Context, MemberChange, Membership, Refusal

MIGRATE = (
    "In Moodle, open Site administration > Plugins > Enrolments > Manage enrol plugins, choose Uninstall beside "
    'IMS Enterprise file, then "Migrate to manual enrolments", and cancel the uninstall that follows'
)
_FEW_A_COURSE = 4
_CLOCK_ROUNDING = 100  # Moodle rounds the time when it asks whether an enrolment is running.


@dataclass
class _Roll:
    """What Moodle has in some courses."""

    users: dict[int, dict[int, Participant]]
    suspended: dict[int, dict[int, Participant]]
    in_group: dict[int, set[int]]
    strays: Collection[str]
    methods: dict[int, dict[int, list[Enrolment]]] = field(default_factory=dict)
    """Read only for the courses that need them."""


class Rosters:
    def __init__(self, api: Api, settings: MoodleSettings, context: Context, layout: Layout, users: Users) -> None:
        self._api, self._context, self._layout, self._users = api, context, layout, users
        self._granted, self._revoked = settings.granted_roles, settings.revoked_roles
        self._names = {number: role for role, number in reversed(self._granted.items())}

    def read(
        self, expected: Mapping[str, Sequence[Membership]], strays: Collection[str] = (), only_expected: bool = False
    ) -> dict[str, list[Membership]]:
        found = {key: list(listed) for key, listed in expected.items() if not self._context.is_taught(key)}
        homes = self._layout.homes(expected.keys() - found.keys())
        asked = [(key, each.member) for key in homes for each in expected[key] if each.role != LINK]
        users = self._enrolled(homes, asked if only_expected else None)
        suspended = participants.enrolled(self._api, (course for course in users if users[course]), "onlysuspended")
        roll = _Roll(users, suspended, self._group_members(homes, expected), strays)
        extras: list[tuple[str, Home, int, Membership]] = []
        for key, places in homes.items():
            wanted = defaultdict(list)
            for each in expected[key]:
                if each.role != LINK:
                    wanted[each.member].append(each)
            views = [list(self._expected_in(home, key, wanted, roll)) for home in places]
            # A section with two courses has a member only as far as both agree.
            found[key] = [each for each in views[0] if len(views) == 1 or each in views[1]] if views else []
            found[key] += [each for each in expected[key] if each.role == LINK and self._is_linked(key, each)]
            for home in () if only_expected else places:
                extras += [(key, home, user, each) for user, each in self._extras_in(home, key, wanted, roll)]
        methods = participants.methods(self._api, {home.course.id for _, home, _, _ in extras})
        for key, home, user, each in extras:
            # Whoever a cohort, self-enrolment or the like brings in is not the feed's business.
            if all(enrolment.plugin for enrolment in methods.get(home.course.id, {}).get(user, ())):
                found[key].append(each)
        return found

    def _enrolled(
        self, homes: dict[str, list[Home]], members: list[tuple[str, str]] | None, only: str = ""
    ) -> dict[int, dict[int, Participant]]:
        """Given the (group, member) of interest, a course in which none of them is may come back empty."""
        courses = {home.course.id for each in homes.values() for home in each}
        needed = courses
        # A night's changes touch a member or two in each course, and Moodle is slow to list all the others.
        if members is not None and len(members) <= _FEW_A_COURSE * len(courses) and self._api.offers(BATCH, PROFILES):
            ids = self._users.ids(member for _, member in members)
            places = {(home.course.id, user) for key, member in members for home in homes[key] for user in ids[member]}
            needed = participants.involved(self._api, list(places))
        needed = needed - self._layout.courses.empty
        return {course: {} for course in courses} | participants.enrolled(self._api, needed, only)

    def _group_members(
        self, homes: dict[str, list[Home]], expected: Mapping[str, Sequence[Membership]]
    ) -> dict[int, set[int]]:
        wanted = set()
        for key, places in homes.items():
            cohorts = {Part(each.cohort) for each in expected[key] if each.cohort}
            for course, _ in places:
                sections = map(self._layout.part, self._layout.sections.get(course.idnumber, ()))
                wanted |= {(course.id, part) for part in (*cohorts, *sections)}
        if not wanted or not (groups := self._layout.groups).are_offered:
            return {}
        groups.load(course for course, _ in wanted)
        return groups.members(filter(None, (groups.find(*each) for each in wanted)))

    def _is_in(self, roll: _Roll, course: int, part: Part, user: int) -> bool:
        return user in roll.in_group.get(self._layout.groups.find(course, part) or 0, ())

    def _is_linked(self, key: str, link: Membership) -> bool:
        shared, groups = self._layout.courses.get(key), self._layout.groups
        return not link.active or bool(shared and groups.are_offered and groups.find(shared.id, Part("", link.member)))

    def _expected_in(
        self, home: Home, key: str, wanted: dict[str, list[Membership]], roll: _Roll
    ) -> Iterator[Membership]:
        course = home.course
        cohorts = {each.cohort for own in wanted.values() for each in own} - {""}
        has_cohorts = bool(cohorts) and self._layout.keeps_cohorts(course, cohorts)
        if self._context.group(key):  # A role that is not granted leaves no trace.
            yield from (each for own in wanted.values() for each in own if each.role not in self._granted)
        for user in roll.users[course.id].values():
            own = [each for each in wanted.get(user.idnumber, ()) if each.role in self._granted]
            if not own or (home.part and not self._is_in(roll, course.id, home.part, user.id)):
                continue
            others = [each for _, each in self._layout.elsewhere(course, key, user.idnumber)]
            kept = in_force(own + others, self._granted)
            is_active = user.id not in roll.suspended[course.id]
            lacks_dates = is_active and self._is_closed(kept) and self._has_manual_access(roll, course.id, user.id)
            for each in own:
                if each not in kept:
                    yield each
                elif self._granted[each.role] in user.roles:
                    is_outside = (
                        has_cohorts and each.cohort and not self._is_in(roll, course.id, Part(each.cohort), user.id)
                    )
                    active = is_active or (each.active and not self._is_running(kept))
                    seen = each._replace(active=active, cohort="" if is_outside else each.cohort)
                    yield seen._replace(begin="", end="") if lacks_dates else seen

    def _is_closed(self, kept: list[Membership]) -> bool:
        """By its dates. No function gives an enrolment's own, so they are judged by whether they let its user in."""
        start, end = timestamps(self._context, *terms(kept)[1:])
        return time.time() + _CLOCK_ROUNDING < start or 0 < end < time.time() - _CLOCK_ROUNDING

    def _has_manual_access(self, roll: _Roll, course: int, user: int) -> bool:
        if course not in roll.methods:
            roll.methods[course] = participants.methods(self._api, [course]).get(course, {})
        own = roll.methods[course].get(user)
        return not own or any(each.plugin == "manual" and each.is_active for each in own)

    def _is_running(self, kept: list[Membership]) -> bool:
        start, end = timestamps(self._context, *terms(kept)[1:])
        return start < time.time() - _CLOCK_ROUNDING and (not end or time.time() + _CLOCK_ROUNDING < end)

    def _extras_in(
        self, home: Home, key: str, wanted: dict[str, list[Membership]], roll: _Roll
    ) -> Iterator[tuple[int, Membership]]:
        course = home.course
        sections = [self._layout.part(each) for each in self._layout.sections.get(course.idnumber, ())]
        for user in roll.users[course.id].values():
            if not (member := user.idnumber or (f"{STRAY}{user.id}" if str(user.id) in roll.strays else "")):
                continue
            # In a shared course, each user is judged with the first section whose group they are in.
            if next((part for part in sections if self._is_in(roll, course.id, part, user.id)), None) != home.part:
                continue
            others = [each for _, each in self._layout.elsewhere(course, key, member)]
            kept = in_force([*wanted.get(member, ()), *others], self._granted)
            for role in user.roles & self._names.keys() - {self._granted[each.role] for each in kept}:
                yield user.id, Membership(member, self._names[role], user.id not in roll.suspended[course.id])

    def with_access(self, changes: Sequence[MemberChange]) -> list[Refusal]:
        changes = [change for change in changes if self._context.is_taught(change.group)]
        homes = self._layout.homes({change.group for change in changes})
        active = self._enrolled(homes, [(change.group, change.member) for change in changes], "onlyactive")
        by_member = {
            (course, user.idnumber or f"{STRAY}{user.id}"): user
            for course in active
            for user in active[course].values()
        }
        left = []
        for change in changes:
            for course, _ in homes[change.group]:
                if not (user := by_member.get((course.id, change.member))):
                    continue
                after = [
                    *change.after,
                    *(each for _, each in self._layout.elsewhere(course, change.group, change.member)),
                ]
                staying = {self._revoked[each.role] for each in after if each.active and each.role != LINK}
                for role in change.lost_roles - {LINK}:
                    holds_role = self._revoked[role] in user.roles - staying
                    if holds_role or (not staying and role in self._granted):
                        left.append((change, role, course.id, user.id))
        methods = participants.methods(self._api, {course for _, _, course, _ in left})
        return [
            Refusal(change.group, *_why(methods.get(course, {}).get(user, [])), change.member, role)
            for change, role, course, user in left
        ]

    def obstacles(self, keys: Sequence[str]) -> Iterable[str]:
        courses = self._layout.courses.find(key for key in keys if self._context.is_taught(key))
        users = participants.enrolled(self._api, (course.id for course in courses.values()))
        methods = participants.methods(self._api, (course for course in users if users[course]))
        is_movable = self._api.offers(UNENROL_ANY)
        found: dict[str, None] = {}
        for key, course in courses.items():
            if course.id not in methods and users[course.id] and "imsenterprise" in course.enrollmentmethods:
                found[_BY_THE_PLUGIN] = None
            listed = {each.member for each in self._context.members(key)} if course.id in methods else set()
            for user, own in methods.get(course.id, {}).items():
                is_listed = user in users[course.id] and users[course.id][user].idnumber in listed
                for each in own:
                    if each.plugin == "imsenterprise":
                        found[_BY_THE_PLUGIN] = None
                    elif is_listed and not each.plugin and not (each.removable_as and is_movable):
                        found[_by_another_method(key, each)] = None
        return list(found)


_BY_THE_PLUGIN = (
    "Moodle's IMS Enterprise plugin made enrolments that web services cannot change, so dropped students would keep "
    f"their access. {MIGRATE}"
)


def _by_another_method(key: str, enrolment: Enrolment) -> str:
    return (
        f'members of {key} are enrolled by "{enrolment.method}", which web services cannot change. Take them out of '
        "that method, or delete it under the course's Participants > Enrolment methods"
    )


def _why(enrolments: list[Enrolment]) -> tuple[str, str | None]:
    others = [each for each in enrolments if each.plugin != "manual"]
    if any(each.plugin == "imsenterprise" for each in others):
        return f"The member keeps their access through Moodle's IMS Enterprise plugin. {MIGRATE}.", None
    cause = (
        "The member keeps their access through another enrolment method. Remove it on the course's Participants page."
    )
    return cause, ", ".join(each.method for each in others) or None
