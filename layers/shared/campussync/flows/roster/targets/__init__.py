"""The systems that a roster can be imported into. Each is loaded only when it is the configured one."""

from contextlib import AbstractContextManager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from campussync.core import identities
from campussync.core.database import Connection, borrow
from campussync.flows.roster.records import FLOW
from campussync.flows.roster.settings import CanvasTarget, DatabaseTarget, RosterSettings

if TYPE_CHECKING:
    from campussync.flows.roster.targets.base import Session, Target

ROLE = "LMS"


def _adapter(settings: RosterSettings) -> Any:
    """A module with `connect(settings, session)` and `probe(settings)`."""
    return import_module(f"{__name__}.{settings.target.kind}")


def connect(session: "Session") -> AbstractContextManager["Target"]:
    settings = session.turn.settings
    target: AbstractContextManager[Target] = _adapter(settings).connect(settings.target, session)
    return target


def probe(settings: RosterSettings) -> None:
    _adapter(settings).probe(settings.target)


def identity(settings: RosterSettings) -> str:
    target = settings.target
    if isinstance(target, DatabaseTarget):
        with borrow(target.url, "the LMS") as lms:
            return identities.of_database(lms)
    return identities.of_service(target.url) + (
        f" account {target.account}" if isinstance(target, CanvasTarget) else ""
    )


def require_same(ledger: Connection, settings: RosterSettings, *, pin: bool) -> None:
    identities.require_same(ledger, FLOW, {ROLE: identity(settings)}, pin=pin)
