"""What a page is given, and what it gives back. Pages know nothing of HTTP."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from multidict import MultiDict

from campussync.client import Stack
from campussync.core.errors import BadInput, CampusSyncError, Conflict
from campussync.core.fingerprints import fingerprint


class Notes:
    """Text that must survive a redirect but stay out of the address, and so out of the browser's history."""

    _KEPT = 500

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def keep(self, text: str) -> str:
        key = secrets.token_hex(8)
        self._texts = dict(list(self._texts.items())[-self._KEPT :]) | {key: text}
        return key

    def read(self, key: str | None) -> str:
        return self._texts.get(key or "", "")

    def take(self, key: str | None) -> str:
        """For a notice, which would no longer be true when Back or a reload showed it again."""
        return self._texts.pop(key or "", "")


class Place(NamedTuple):
    """One page of a long list."""

    number: int
    pages: int
    total: int
    offset: int


class Upload(NamedTuple):
    name: str
    file: IO[bytes]


@dataclass(frozen=True)
class Visit:
    stack: Stack
    notes: Notes
    path: Mapping[str, str]
    query: Mapping[str, str]
    form: MultiDict[str]
    upload: Upload | None = None
    refusal: CampusSyncError | None = None
    """Why the form that was just sent was not accepted."""

    @property
    def reveals(self) -> bool:
        """The operator asked to see student data on this page."""
        return self.query.get("reveal") == "1"

    def reason(self) -> str:
        if not (reason := self.form.get("reason", "").strip()):
            raise BadInput("Give a reason. It goes in the audit trail with your name.")
        return reason

    def choice(self, *choices: str) -> str:
        if (chosen := self.form.get("choice", "")) not in choices:
            raise BadInput("Choose what to do.")
        return chosen

    def require_seen(self, present: Any, what: str) -> None:
        """Refuse a form whose page showed another state. The page names its state with the macro `seen`."""
        if self.form.get("seen") != fingerprint(present):
            raise Conflict(f"Nothing was changed: {what} has changed since it was shown. Look again.")

    def place(self, total: int, size: int) -> Place:
        pages, typed = max(1, -(-total // size)), self.query.get("page", "")[:9]
        number = min(max(1, int(typed)), pages) if typed.isdecimal() else 1
        return Place(number, pages, total, (number - 1) * size)


@dataclass(frozen=True)
class Page:
    template: str
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Done:
    """A form was accepted: where to go next, and what to say there."""

    path: str
    message: str = ""


class Download(NamedTuple):
    """A CSV file, in place of a page."""

    name: str
    parts: Iterator[str]


class Route(NamedTuple):
    path: str
    show: Callable[[Visit], Page | Download]
    submit: Callable[[Visit], Done] | None = None
