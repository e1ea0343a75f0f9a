"""Requests to UniTime's data exchange and its class-info service, and what their replies mean."""

from collections.abc import Iterable
from typing import Any

from lxml import etree, html

from campussync.core.batches import Rejected
from campussync.core.config import secrets
from campussync.core.errors import CredentialsRefused, PermanentError
from campussync.core.http import InDoubt, Reply, TooLarge
from campussync.core.http.client import HttpClient, with_retries
from campussync.flows.sections.adapters.unitime import elements
from campussync.flows.sections.adapters.unitime.elements import Element
from campussync.flows.sections.adapters.unitime.settings import Session, UniTimeSettings

_LARGEST_EXPORT = 64 * 2**20  # About 100,000 classes, or 11,000 with their single meetings.
_SKIPPED = "Not Loading 'offering' Error:"


class Exchange:
    def __init__(self, settings: UniTimeSettings) -> None:
        self._settings = settings
        self._api = settings.url.rstrip("/").removesuffix("/api/exchange") + "/api/"
        self.url = self._api + "exchange"
        self._may_read_classes = True
        self.http = HttpClient("UniTime", settings.timeout, _LARGEST_EXPORT)

    def probe(self) -> None:
        # UniTime checks the login first, and then answers 400 to an export that names no type.
        if (status := self._request("GET").status) != 400:
            raise PermanentError(f"UniTime answered HTTP {status}, which its data exchange would not.")

    def export(self, session: Session, kind: str) -> Element | None:
        """None if UniTime has no such session."""
        root = self.nearest_export(session, kind)
        return root if root is not None and tuple(map(root.get, Session._fields)) == session else None

    def nearest_export(self, session: Session, kind: str) -> Element | None:
        """For a session that it lacks, UniTime exports the login's current one, or answers 400."""
        query = {"term": session.term + session.year + session.campus, "type": kind}
        try:
            reply = with_retries(lambda: self._request("GET", query), is_idempotent=True)
        except TooLarge as error:  # It would be as large the next time.
            advice = "If its property tmtbl.export.classMeetings is true, set it to false."
            raise PermanentError(f"{error} {advice}") from None
        if reply.status == 400:
            return None
        root = elements.parse(reply.body) if reply.status == 200 else None
        if root is None or root.tag != kind:
            raise PermanentError(f"UniTime answered HTTP {reply.status} without an export. Check the url and login.")
        return root

    def class_info(self, unique_id: str) -> dict[str, Any]:
        """A failure here parks the offerings that need it. The others can do without."""
        if not self._may_read_classes:
            raise Rejected(
                "UniTime does not let the login list the instructors of a class in its offering.",
                "Its export may hide some, which an import would delete. "
                "Give the login's role the permission Api Retrieve Class Info.",
            )
        try:
            reply = with_retries(lambda: self._answer("GET", {"id": unique_id}, "class-info"), is_idempotent=True)
        except CredentialsRefused:
            self._may_read_classes = False
            return self.class_info(unique_id)
        if reply.status == 200 and isinstance(info := reply.json(), dict) and "classId" in info:
            return info
        detail = f"It answered HTTP {reply.status} to api/class-info?id={unique_id}. Check its log."
        raise Rejected("UniTime did not list the instructors of a class in its offering.", detail)

    def send(self, session: Session, offerings: Iterable[Element], *, with_links: bool) -> Rejected | None:
        """Import these, and return the first error. After one, any of them may or may not have been applied."""
        # Without `incremental`, UniTime would delete every offering that the document lacks.
        root = elements.new("offerings", None, **session._asdict(), incremental=True, useMeetsWith=with_links)
        root.attrib.update({"dateFormat": elements.DATE_FORMAT, "timeFormat": "HHmm"})
        root.extend(offerings)
        return first_error(self._post(root))

    def unassign(self, session: Session, class_ids: Iterable[str]) -> Rejected | None:
        """Take away these classes' times, rooms and bookings, which an import of offerings cannot do."""
        # Without this action, UniTime would commit a new timetable that has nothing but these classes.
        root = elements.new("timetable", None, **session._asdict(), action="update")
        for class_id in class_ids:
            elements.new("class", root, id=class_id)
        return first_error(self._post(root), "Importing assignments")

    def _post(self, root: Element) -> Reply:
        return self._answer("POST", content=etree.tostring(root, xml_declaration=True, encoding="UTF-8"))

    def _answer(self, *arguments: Any, **options: Any) -> Reply:
        try:
            return self._request(*arguments, **options)
        except InDoubt as error:
            if not (error.reply and error.reply.status == 500):  # UniTime's own last word, unlike a gateway's 502.
                raise
            return error.reply

    def _request(
        self, method: str, query: dict[str, str] | None = None, service: str = "exchange", **options: Any
    ) -> Reply:
        settings, headers = self._settings, {"Content-Type": "application/xml;charset=UTF-8", "Accept": "*/*"}
        for fresh in (False, True):
            token = {"token": secrets.reveal(settings.token, fresh=fresh)} if settings.token else {}
            login = (settings.username, secrets.reveal(settings.password, fresh=fresh)) if settings.password else None
            reply = self.http.send(
                method, self._api + service, params=(query or {}) | token, headers=headers, auth=login, **options
            )
            if reply.status not in (401, 403):
                return reply
        raise CredentialsRefused(
            f"UniTime refused the login (HTTP {reply.status}). It needs the Api Data Exchange Connector permission."
        )


def first_error(reply: Reply, line_in_every_log: str = "Records Changed:") -> Rejected | None:
    """UniTime answers HTTP 200 with its log, even when it has skipped offerings or rolled them back."""
    if reply.status == 500:
        page = html.fromstring(b"<body> " + reply.body[:20_000], parser=html.HTMLParser(encoding="utf-8"))
        etree.strip_elements(page, "style", "title", with_tail=False)
        return Rejected("UniTime failed to import its offering.", elements.words(" ".join(page.itertext()))[:500])
    log = elements.parse(reply.body) if reply.status == 200 else None
    lines = [((line.text or "").strip(), line.get("style", "")) for line in (() if log is None else log.iter("p"))]
    if not any(text.startswith(line_in_every_log) for text, _ in lines):
        raise PermanentError(f"UniTime answered HTTP {reply.status} without an import log. Check the url and login.")
    for text, style in lines:
        if text.startswith(_SKIPPED):
            return Rejected("UniTime skipped its offering.", text.removeprefix(_SKIPPED).strip()[:500])
        if "color: red" in style:
            return Rejected("UniTime failed to import its offering.", text[:500])
    return None
