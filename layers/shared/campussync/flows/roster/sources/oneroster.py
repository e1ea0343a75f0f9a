"""Reads a OneRoster 1.1 or 1.2 CSV set.

Organisations, courses and classes become groups. Academic sessions only lend their dates to classes.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from campussync.flows.roster.domain.records import (
    ACTIVE,
    EQUALS,
    GROUPS,
    INACTIVE,
    INHERIT,
    MEMBERSHIPS,
    PERSONS,
    REMOVED,
    Group,
    Kind,
    MemberLine,
    Person,
    Problem,
    encode,
    label,
    warning,
)
from campussync.flows.roster.sources import csv_tables, values
from campussync.flows.roster.sources.files import Text
from campussync.flows.roster.sources.values import (
    ENROLMENT_IDS,
    REMOVAL_BY_ID,
    BadFile,
    Invalid,
    Item,
    Reading,
    Record,
    fold,
    text,
)

FORMAT = "OneRoster"
_SPEAKS_OF = {"users": PERSONS, "orgs": "unit", "courses": "course", "classes": "class", "enrollments": MEMBERSHIPS}
_STATES = {"": ACTIVE, "active": ACTIVE, "inactive": INACTIVE, "tobedeleted": REMOVED}
_READ = (*_SPEAKS_OF, "academicsessions", "roles")
_FILLS = {
    "username": "username",
    "email": "email",
    "identifier": "code",
    "courseCode": "code",
    "classCode": "code",
    "parentSourcedId": "parent",
    "orgSourcedId": "parent",
    "courseSourcedId schoolSourcedId": "parent",
    "termSourcedIds": "begin end",
}
"""The fields that a partial file leaves as they are when it lacks these columns."""
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
_ENROLLMENTS_IN_MEMORY = 400_000
_AMBIGUOUS_IN_MEMORY = 50_000


def read(files: dict[str, Text], reading: Reading) -> Iterator[Item]:
    reading.format = FORMAT
    if "manifest.csv" not in files:
        yield warning("manifest.csv", "there is no manifest, so only the feed's mode says whether this is a delta.")
    tables = _Tables(_follow_manifest(files, reading), reading)
    if not tables.files.keys() & _SPEAKS_OF:
        raise BadFile(
            "There is no users.csv, classes.csv or enrollments.csv, or the manifest calls them absent. "
            "Give a OneRoster zip or folder, or one IMS Enterprise XML file."
        )
    for name in files:
        yield from _if_passed_over(name, tables.files)
    reading.silent_on.update(subject for name, subject in _SPEAKS_OF.items() if name not in tables.files)
    yield from tables.read()


def _if_passed_over(file: str, tables: dict[str, Text]) -> Iterator[Problem]:
    name, missing = fold(file.removesuffix(".csv")), [each for each in _READ if each not in tables]
    if name in missing:
        yield warning(file, "the manifest calls it absent, so it was not read.")
    elif name not in _READ and (meant := get_close_matches(name, missing, 1, 0.8)):
        yield warning(file[:80], f"it was not read. OneRoster's name is {meant[0]}.csv.")


def _follow_manifest(files: dict[str, Text], reading: Reading) -> dict[str, Text]:
    tables = {fold(name.removesuffix(".csv")): content for name, content in files.items()}
    if "manifest" not in tables:
        return tables
    for line, (key, value), _ in csv_tables.rows("manifest.csv", tables["manifest"], ["propertyName", "value"]):
        name, mode = fold(key).removeprefix("file"), fold(value)
        if name not in _READ:
            continue
        if mode not in ("bulk", "delta", "absent"):
            raise BadFile(f"manifest.csv must say bulk, delta or absent at line {line}.")
        if mode == "absent":
            tables.pop(name, None)
        elif name not in tables:
            raise BadFile(f"manifest.csv lists {name}.csv at line {line}, but that file is missing.")
        reading.is_delta |= mode == "delta"
    return tables


def _state(status: str) -> str:
    if state := _STATES.get(fold(status)):
        return state
    raise Invalid("The status is not active, inactive or tobedeleted.")


def _id(raw: str) -> str:
    return "" if "E+" in raw and _ROUNDED.fullmatch(raw) else values.identifier(raw)


def _no_id() -> Invalid:
    return Invalid("An id is missing or unusable, as when a spreadsheet has rounded it.")


@dataclass(slots=True)
class _Class:
    """The enrolments that have been read and not yet handed over."""

    line: int
    members: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)


class _Tables:
    def __init__(self, files: dict[str, Text], reading: Reading) -> None:
        self.files = files
        self._reading = reading
        self._order = reading.date_order
        self._sessions: dict[str, tuple[str, str]] = {}
        self._unknown_sessions: set[str] = set()
        self._roles: dict[str, str] = {}
        self._layouts: dict[str, csv_tables.Layout] = {}

    def read(self) -> Iterator[Item]:
        self._read_sessions()
        for _, (user, role, kind, status), _ in self._rows("roles", "userSourcedId role", "roleType status"):
            if fold(status) != "tobedeleted" and (fold(kind) == "primary" or user not in self._roles):
                self._roles[user] = sys.intern(fold(role))
        yield from self._records(
            PERSONS, "users", "givenName familyName", "username email role enabledUser", self._user
        )
        yield from self._records(GROUPS, "orgs", "name", "identifier parentSourcedId", self._group("unit"))
        yield from self._records(GROUPS, "courses", "title", "courseCode orgSourcedId", self._group("course"))
        optional = "classCode courseSourcedId schoolSourcedId termSourcedIds"
        yield from self._records(GROUPS, "classes", "title", optional, self._class)
        if self._unknown_sessions and "academicsessions" in self.files and not self._reading.is_partial:
            cause = "it lacks sessions that classes name, so those classes get no dates from this file."
            yield warning("academicSessions.csv", cause, ", ".join(sorted(self._unknown_sessions)[:5]))
        yield from self._enrollments()
        unended = [name for name, layout in self._layouts.items() if layout.unended_line]
        if len(unended) == 1 < len(self._layouts) and (subject := _SPEAKS_OF.get(unended[0])):
            self._reading.may_be_cut_off.add(subject if subject in (PERSONS, MEMBERSHIPS) else GROUPS)

    def _rows(self, name: str, required: str, optional: str = "") -> Iterator[csv_tables.Row]:
        if name not in self.files:
            return iter(())
        layout = self._layouts[name] = csv_tables.Layout()
        return csv_tables.rows(f"{name}.csv", self.files[name], required.split(), optional.split(), layout)

    def _require_whole(self, name: str, line: int) -> None:
        """Called for a row that is not valid. If the file stops in it, the rows after it are missing."""
        if self._layouts[name].unended_line == line:
            raise BadFile(f"{name}.csv is truncated at line {line}: it stops in a row that is not valid.")

    def _read_sessions(self) -> None:
        for _, (key, begin, end), _ in self._rows("academicsessions", "sourcedId", "startDate endDate"):
            self._sessions[key] = begin, end
        self._learn_order(raw for dates in self._sessions.values() for raw in dates)

    def _learn_order(self, dates: Iterable[str]) -> None:
        """One date such as 8/27/2018 tells how the set writes all of them."""
        proven = {order for days in map(values.possible_days, dates) if len(days) == 1 for order in days} - {"ymd"}
        if not self._order and len(proven) == 1:
            self._order = proven.pop()

    def _ambiguous_last(self, rows: Iterator[csv_tables.Row]) -> Iterator[csv_tables.Row]:
        """Hold back the rows whose last two cells are dates that a later row may explain."""
        waiting: list[csv_tables.Row] = []
        for row in rows:
            dates = row[1][-2:]
            if not self._order and any(dates) and any("ymd" not in values.possible_days(raw) for raw in dates if raw):
                self._learn_order(dates)
                if len(waiting) < _AMBIGUOUS_IN_MEMORY:
                    waiting.append(row)
                    continue
            yield row
        yield from waiting

    def _records(
        self, kind: Kind, name: str, required: str, optional: str, build: Callable[..., Any]
    ) -> Iterator[Item]:
        rows = self._rows(name, f"sourcedId {required}", f"{optional} status")
        for line, (raw_id, *cells, status), fault in rows:
            key = _id(raw_id)
            try:
                if fault or not key:
                    raise fault or _no_id()
                state = _state(status)
                record = None if state == REMOVED else build(key, state == ACTIVE, *cells)
                if record and self._reading.is_partial:
                    absent = self._layouts[name].absent
                    unspoken = (fields for columns, fields in _FILLS.items() if absent.issuperset(columns.split()))
                    record = values.inheriting(record, " ".join(unspoken).split())
                yield Record(kind, key, line, record and encode(record))
            except Invalid as cause:
                self._require_whole(name, line)
                yield from self._reading.reject(kind, key, line, cause, f"{name}.csv ")

    def _user(self, key: str, active: bool, *cells: str) -> Person:
        given, family, username, email, role, enabled = map(text, cells)
        if not (given or family):
            raise Invalid("The person has no name.")
        role = fold(role) or self._roles.get(key, INHERIT)
        return Person(username, given, family, email, role, active and values.flag(enabled, "enabledUser"))

    def _group(self, kind: str) -> Callable[..., Group]:
        def build(key: str, active: bool, title: str, code: str, *parents: str) -> Group:
            parent = "\t".join(each for each in map(_id, parents) if each and each != key)
            return Group(text(title) or key, text(code) or key, kind, parent, "", "", "", active)

        return build

    def _class(self, key: str, active: bool, title: str, code: str, course: str, school: str, terms: str) -> Group:
        keys = [term.strip() for term in terms.split(",") if term.strip()]
        named = [self._sessions.get(term) for term in keys]
        self._unknown_sessions.update(term[:80] for term in keys if term not in self._sessions)
        begin = end = INHERIT  # A delta need not repeat the sessions that it refers to.
        if all(named):
            spans = [[values.day(raw, self._order) for raw in dates] for dates in filter(None, named)]
            begin, end = min((s[0] for s in spans), default=""), max((s[1] for s in spans), default="")
        return self._group("class")(key, active, title, code, course, school)._replace(begin=begin, end=end)

    def _enrollments(self) -> Iterator[Item]:
        @lru_cache(4096)
        def ending(role: str, status: str, begin: str, end: str) -> str:
            dates = values.day(begin, self._order), values.day(end, self._order)
            return MemberLine("", values.role(role), _state(status), *dates).line

        classes: dict[str, _Class] = {}
        rows = self._rows("enrollments", "classSourcedId userSourcedId role", "status sourcedId beginDate endDate")
        for count, (line, cells, fault) in enumerate(self._ambiguous_last(rows), 1):
            raw_group, raw_member, role, status, raw_id, begin, end = cells
            group, member, own_id = _id(raw_group), _id(raw_member), _id(raw_id)
            if not (fault or (raw_group and raw_member and role)) and fold(status) == "tobedeleted":
                if not self._reading.is_partial:
                    continue  # Its absence removes it.
                if own_id:
                    yield Record(REMOVAL_BY_ID, own_id, line, None)
                    continue
            try:
                if fault or not (group and member):
                    raise fault or _no_id()
                entry = member + ending(role, status, begin, end)
            except Invalid as cause:
                self._require_whole("enrollments", line)
                record = label(MEMBERSHIPS, group, f"{member}\t")
                yield Problem(MEMBERSHIPS, record, str(cause), f"enrollments.csv line {line}")
                if fault or not group:  # Cells that have shifted may name anyone.
                    self._reading.silent_on.add(MEMBERSHIPS)
                    continue
                entry, own_id = values.invalid_member(member), ""
            own = classes.get(group) or classes.setdefault(group, _Class(line))
            own.members.append(entry)
            own.ids.append(own_id)
            if count % _ENROLLMENTS_IN_MEMORY == 0 or len(own.members) == values.MOST_MEMBERS:
                yield from self._hand_over(
                    classes if len(own.members) < values.MOST_MEMBERS else {group: classes.pop(group)}
                )
        yield from self._hand_over(classes)

    def _hand_over(self, classes: dict[str, _Class]) -> Iterator[Item]:
        while classes:
            group, own = classes.popitem()
            yield from self._reading.members(group, own.line, own.members)
            named = zip(own.ids, own.members, strict=True)
            if ids := "\n".join(f"{own_id}\t{entry.partition(EQUALS)[0]}" for own_id, entry in named if own_id):
                yield Record(ENROLMENT_IDS, group, own.line, ids)
