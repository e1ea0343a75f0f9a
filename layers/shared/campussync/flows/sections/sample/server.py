"""A sample UniTime: its data exchange, for course offerings and the timetable, and its class-info service.

`GET _offerings` shows what it holds, with each class's `uid` and its number of meetings `booked`. `PUT _catalog`
replaces its subjects, its buildings and its `locked` offerings, and with `"empty": true` removes all offerings.
`"classInfo": false` there takes that permission from the login, and `"classMeetings": true` exports single meetings.

`PUT _class` does what only UniTime's pages can. It gives the class with this `id` other `instructors`, who need no id,
and with `"hide": true` stops displaying them. Any other key sets that attribute of the class, such as one of `PRIVATE`.
"""

from base64 import b64encode
from copy import deepcopy
from datetime import date
from html import escape
from secrets import compare_digest

from aiohttp import web
from lxml import etree

from campussync.flows.sections.sample.importer import Fatal, Import, import_timetable
from campussync.flows.sections.sample.session import Element, Session, add
from campussync.local.home import Home
from campussync.local.samples.faults import Faults

_TERMS = {("Fall", "2026"): date(2026, 8, 24), ("Spring", "2027"): date(2027, 2, 24)}
_SUBJECTS = ("BIOL", "CHEM", "ENVS", "MATH", "HIST", "ENGL", "PSYC", "ART")
_BUILDINGS = ("SCI", "HUM", "LIB")


class UniTime:
    def __init__(self, password: str, application: web.Application) -> None:
        self._password = password
        self._faults = Faults(application)
        self._subjects, self._buildings, self._locked = set(_SUBJECTS), set(_BUILDINGS), set[str]()
        self._allows_class_info, self._exports_meetings = True, False
        self._empty()

    async def exchange(self, request: web.Request) -> web.Response:
        self._check_login(request)
        if request.method == "GET":
            return await self._faults.around("export", request, dict(request.query), lambda: self._export(request))
        root = etree.fromstring(await request.read(), etree.XMLParser(resolve_entities=False))
        return await self._faults.around("import", request, dict(root.attrib), lambda: self._import(root))

    async def class_info(self, request: web.Request) -> web.Response:
        self._check_login(request)
        return await self._faults.around("class-info", request, dict(request.query), lambda: self._class_info(request))

    async def edit_class(self, request: web.Request) -> web.Response:
        edit = await request.json()
        [class_] = self._classes("id", edit["id"])
        class_.attrib.update({"hidesInstructors": "true"} if edit.get("hide") else {})
        class_.attrib.update({name: edit[name] for name in edit.keys() - {"id", "hide", "instructors"}})
        if "instructors" in edit:
            class_[:] = [each for each in class_ if each.tag != "instructor"]
            for instructor in edit["instructors"]:
                add(class_, "instructor", **instructor)
        return web.json_response({})

    async def show(self, request: web.Request) -> web.Response:
        return web.json_response({f"{s.campus} {s.term} {s.year}": _contents(s) for s in self._sessions.values()})

    async def set_catalog(self, request: web.Request) -> web.Response:
        catalog = await request.json()
        self._subjects = set(catalog.get("subjects", _SUBJECTS))
        self._buildings = set(catalog.get("buildings", _BUILDINGS))
        self._locked = set(catalog.get("locked", ()))
        self._allows_class_info = catalog.get("classInfo", True)
        self._exports_meetings = catalog.get("classMeetings", False)
        if catalog.get("empty"):
            self._empty()
        return web.json_response({})

    def _check_login(self, request: web.Request) -> None:
        basic = b"Basic " + b64encode(f"campussync:{self._password}".encode())
        by_login = compare_digest(request.headers.get("Authorization", "").encode(), basic)
        if not (by_login or compare_digest(request.query.get("token", "").encode(), self._password.encode())):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Basic"})

    def _classes(self, attribute: str, value: str) -> list[Element]:
        return [each for s in self._sessions.values() for each in s.classes() if each.get(attribute) == value]

    def _class_info(self, request: web.Request) -> web.Response:
        if not (found := self._classes("uid", request.query.get("id", ""))):
            return web.json_response({"message": "Class with the given ID does not exist."}, status=400)
        if not self._allows_class_info:
            return web.json_response({"message": "Access denied for Api Retrieve Class Info."}, status=403)
        return web.json_response(_info(*found))

    def _empty(self) -> None:
        self._sessions = {
            term + year + campus: Session(campus, term, year, first_day)
            for campus in ("MAIN", "NORTH")
            for (term, year), first_day in _TERMS.items()
        }

    def _export(self, request: web.Request) -> web.Response:
        if "type" not in request.query:
            return web.Response(status=400, text="Export TYPE parameter not provided.")
        # For a term that it lacks, UniTime exports the login's current session.
        session = self._sessions.get(request.query.get("term", "")) or next(iter(self._sessions.values()))
        session.exports_meetings = self._exports_meetings
        return _xml(session.export(request.query["type"], sorted(self._subjects), sorted(self._buildings)))

    def _import(self, root: Element) -> web.Response:
        try:
            if not (session := self._sessions.get(f"{root.get('term')}{root.get('year')}{root.get('campus')}")):
                raise Fatal("No session found for the given campus, year, and term.")
            if root.tag == "timetable":
                log = import_timetable(session, root)
            else:
                log = Import(session, root, self._subjects, self._buildings, self._locked).run()
        except Fatal as error:
            page = f"<html><body><h1>HTTP Status 500</h1><p>{escape(str(error))}</p></body></html>"
            return web.Response(status=500, text=page, content_type="text/html")
        answer = etree.Element("html")
        add(answer, "p", style="color: gray;").text = "Transaction started."
        for line in log:
            add(answer, "p").text = line
        return _xml(answer)


def _contents(session: Session) -> dict[str, str]:
    offerings = deepcopy(session.offerings)
    for config in (each for offering in offerings.values() for each in offering.iter("config")):
        config.extend(sorted(config.findall("class"), key=lambda each: int(each.attrib["uid"])))
    partners = {class_id: group - {class_id} for group in session.links for class_id in group}
    for class_ in (each for offering in offerings.values() for each in offering.iter("class")):
        for partner in sorted(partners.get(class_.attrib["id"], ())):
            add(class_, "meetsWith", id=partner)
    return {name: etree.tostring(offering, encoding="unicode") for name, offering in offerings.items()}


def _info(class_: Element) -> dict[str, object]:
    """It has every instructor, displayed or not. Whatever is null or empty is left out."""
    names = {"id": "externalId", "share": "percentShare", "responsibility": "responsibility"}
    instructors = [
        {names[name]: int(value) if name == "share" else value for name, value in each.items() if name in names}
        | {"lead": each.get("lead") == "true"}
        for each in class_.iterfind("instructor")
    ]
    course = {} if class_.get("unnamed") else {"classExternalId": class_.get("id")}
    info = {"classId": int(class_.attrib["uid"]), "course": [course], "instructors": instructors}
    return {name: value for name, value in info.items() if value}


def _xml(root: Element) -> web.Response:
    return web.Response(body=etree.tostring(root), content_type="application/xml")


def application(home: Home) -> web.Application:
    app = web.Application(client_max_size=2**30)
    unitime = UniTime(home.password, app)
    app.add_routes(
        [
            web.get("/UniTime/api/exchange", unitime.exchange),
            web.post("/UniTime/api/exchange", unitime.exchange),
            web.get("/UniTime/api/class-info", unitime.class_info),
            web.put("/_class", unitime.edit_class),
            web.get("/_offerings", unitime.show),
            web.put("/_catalog", unitime.set_catalog),
        ]
    )
    return app
