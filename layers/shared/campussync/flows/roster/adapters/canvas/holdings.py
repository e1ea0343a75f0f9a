"""What Canvas holds: asked record by record when there are few, and read from a report when there are many."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from sys import intern
from typing import Any, NamedTuple, TypeVar

from campussync.flows.roster.adapters.canvas.api import Api, by_sis_id
from campussync.flows.roster.adapters.canvas.reports import Reports, Rows
from campussync.flows.roster.targets import Context, PermanentError

Value = TypeVar("Value")

MOST_LOOK_UPS = 200
"""A report waits in Canvas's job queue, so for a night's few changes it is quicker to ask."""
_MOST_NAMED = 20  # The longest ids must still fit in a URL.
_STATES = {"concluded": "completed", "available": "active"}
LISTED_STATES = {"state[]": ["active", "invited", "inactive", "completed"]}


class Login(NamedTuple):
    user: str
    sis_id: str
    name: str
    provider: str
    full_name: str
    given: str
    family: str
    email: str
    status: str


class Course(NamedTuple):
    title: str
    code: str
    status: str
    """unpublished, active or completed."""
    integration_id: str
    account: str
    term: str
    start: str
    end: str


class Section(NamedTuple):
    title: str
    course: str


class Enrolment(NamedTuple):
    user: str
    member: str
    role: str
    status: str
    is_imported: bool
    start: str = ""
    end: str = ""


class Holdings:
    def __init__(self, api: Api, context: Context) -> None:
        self._api, self._reports = api, Reports(api, context)

    def _is_bulk(self, table: str, keys: Collection[str]) -> bool:
        return bool(keys) and (self._reports.has(table) or (len(keys) > MOST_LOOK_UPS and self._api.may_run_reports))

    def ask(self, look: Callable[[str], Value | None], keys: Collection[str]) -> dict[str, Value]:
        return {key: value for key, value in zip(keys, self._api.each(look, keys), strict=True) if value is not None}

    def logins(self, keys: Collection[str]) -> Mapping[str, Login]:
        if self._is_bulk("users", keys):
            return _among(self._all_logins()[0], keys)
        return self.ask(self._login, keys)

    def logins_named(self, names: Collection[str]) -> Mapping[str, Login]:
        """The names are in lower case."""
        if self._is_bulk("users", names):
            return _among(self._all_logins()[1], names)
        return self.ask(self._login_named, names)

    def _all_logins(self) -> tuple[dict[str, Login], dict[str, Login]]:
        def index(rows: Rows) -> tuple[dict[str, Login], dict[str, Login]]:
            logins = [Login(*row) for row in rows if row[-1] != "deleted"]
            return {each.sis_id: each for each in logins}, {each.name.lower(): each for each in logins}

        columns = (
            "canvas_user_id user_id login_id authentication_provider_id full_name first_name last_name email status"
        )
        return self._reports.read("users", columns, index)

    def _login(self, key: str) -> Login | None:
        return self._login_of(by_sis_id("users", "user", key), lambda login: login.sis_id == key)

    def _login_named(self, name: str) -> Login | None:
        return self._login_of(by_sis_id("users", "login", name), lambda login: login.name.lower() == name)

    def _login_of(self, path: str, is_wanted: Callable[[Login], bool]) -> Login | None:
        if not (user := self._api.find(path)):
            return None
        for each in self._api.pages(f"users/{user['id']}/logins"):
            if "sis_user_id" not in each:
                raise PermanentError("Canvas hides SIS ids from the token. Give it the right read_sis.")
            own = _texts(each, "sis_user_id unique_id authentication_provider_id")
            names = _texts(user, "name first_name last_name email")
            if is_wanted(login := Login._make([str(user["id"]), *own, *names, each.get("workflow_state", "active")])):
                return login
        return None

    def courses(self, keys: Collection[str]) -> Mapping[str, Course]:
        def index(rows: Rows) -> dict[str, Course]:
            courses = {row[0]: Course(*row[1:]) for row in rows if row[3] != "deleted"}
            return {key: each._replace(status=_STATES.get(each.status, each.status)) for key, each in courses.items()}

        if not self._is_bulk("courses", keys):
            return self.ask(self._course, keys)
        columns = "course_id long_name short_name status integration_id account_id term_id start_date end_date"
        return _among(self._reports.read("courses", columns, index), keys)

    def _course(self, key: str) -> Course | None:
        found = self._api.find(by_sis_id("courses", "course", key), {"include[]": ["term", "account"]})
        if not found or (state := found["workflow_state"]) == "deleted":
            return None
        found |= {"status": _STATES.get(state, state)}
        found |= {name: (found.get(name) or {}).get(f"sis_{name}_id") for name in ("account", "term")}
        return Course(*_texts(found, "name course_code status integration_id account term start_at end_at"))

    def sections(self, keys: Collection[str]) -> Mapping[str, Section]:
        def index(rows: Rows) -> dict[str, Section]:
            return {key: Section(name, course) for key, name, course, status in rows if status != "deleted"}

        if self._is_bulk("sections", keys):
            return _among(self._reports.read("sections", "section_id name course_id status", index), keys)
        return {key: Section(*_texts(each, "name sis_course_id")) for key, each in self.ask(self.section, keys).items()}

    def section(self, key: str) -> Any:
        return self._api.find(by_sis_id("sections", "section", key))

    def term(self, key: str) -> Any:
        return _live(self._api.find(by_sis_id(f"{self._api.account}/terms", "term", key)))

    def account(self, key: str) -> Any:
        return _live(self._api.find(by_sis_id("accounts", "account", key)))

    def enrolments(
        self, sections: Mapping[str, Collection[str]], dated: Collection[str] = ()
    ) -> Mapping[str, list[Enrolment]]:
        """In each section, at least those of the members named. If none is named, all.

        The report has no dates, so the sections that are wanted `dated` are always asked about.
        """

        def index(rows: Rows) -> dict[str, list[Enrolment]]:
            found = defaultdict(list)
            for section, user, member, role, status, by_sis in rows:
                if status not in ("deleted", "rejected"):
                    texts = intern(user), intern(member), intern(role), intern(_STATES.get(status, status))
                    found[section].append(Enrolment(*texts, by_sis == "true"))
            return found

        def look(key: str) -> list[Enrolment]:
            named = sorted(sections[key]) if len(sections[key]) <= _MOST_NAMED else []
            path = f"{by_sis_id('sections', 'section', key)}/enrollments"
            return [enrolment(each) for each in self._api.pages(path, query=LISTED_STATES | {"sis_user_id[]": named})]

        if not self._is_bulk("enrollments", rest := sections.keys() - dated):
            return self.ask(look, sections)
        found = self._reports.read("enrollments", "section_id canvas_user_id user_id role status created_by_sis", index)
        return {key: found.get(key, []) for key in rest} | self.ask(look, dated)


def enrolment(listed: Any) -> Enrolment:
    role = listed["role"].removesuffix("Enrollment").lower() if listed["role"] == listed["type"] else listed["role"]
    user, member, status, start, end = _texts(listed, "user_id sis_user_id enrollment_state start_at end_at")
    return Enrolment(user, member, role, status, bool(listed.get("sis_import_id")), start, end)


def _texts(record: Any, names: str) -> list[str]:
    return [str(record.get(name) or "") for name in names.split()]


def _live(record: Any) -> Any:
    return record if record and record.get("workflow_state") != "deleted" else None


def _among(table: Mapping[str, Value], keys: Collection[str]) -> dict[str, Value]:
    return {key: table[key] for key in keys if key in table}
