"""Operations on the configuration."""

from typing import Any

from pydantic import Field

from campussync import flows
from campussync.core.calls import Call
from campussync.core.config import configuration
from campussync.core.config.configuration import Configuration
from campussync.core.config.settings import SiteSettings
from campussync.core.errors import BadInput, NotFound
from campussync.core.guards import adoption_lock
from campussync.core.models import Arguments, Result, Text, unknown
from campussync.operations import schedules


class PushArguments(Arguments):
    document: dict[str, Any]
    files: dict[str, dict[str, str]] = Field(default_factory=dict)
    reason: Text | None = None


class ShowArguments(Arguments):
    version: int | None = Field(default=None, ge=1, lt=2**31)


class Pushed(Result):
    version: int
    flows: list[str]
    notes: list[str]


def validate(candidate: Configuration) -> None:
    """Check the whole configuration, and raise BadInput with every fault found."""
    if not candidate.document:
        raise BadInput("The configuration is empty, which would turn every flow off. To mean that, set only timezone.")
    known = [*SiteSettings.model_fields, *flows.NAMES]
    faults = [unknown("key", key, known) for key in candidate.document if key not in known]
    for table in (None, *filter(candidate.is_on, flows.NAMES)):
        try:
            _ = candidate.settings(table, flows.load(table).settings) if table else candidate.site
        except BadInput as error:
            faults.append(str(error))
    if faults:
        raise BadInput("\n  ".join(["The configuration is not valid:", *faults]))


def push(call: Call, request: PushArguments) -> Pushed:
    """Replace the configuration and the schedules. Runs under way keep the version that they began with."""
    candidate = Configuration(request.document, request.files)
    validate(candidate)
    on = [flows.load(name) for name in flows.NAMES if candidate.is_on(name)]
    notes = [note for flow in on for note in flow.preview(candidate.settings(flow.name, flow.settings))]
    with call.ledger.transaction():
        adoption_lock.keep_out(call.ledger)
        call.ledger.execute("LOCK TABLE configurations IN SHARE ROW EXCLUSIVE MODE")
        previous = configuration.current(call.ledger)
        version = configuration.store(call.ledger, candidate, call.actor)
        try:
            schedules.align(candidate)
        except Exception:
            schedules.align(previous)
            raise
        configuration.note_scheduled(call.ledger)
        if version != previous.version:
            call.audit(request.reason, version=version)
    if off := [name for name in flows.NAMES if previous.is_on(name) and not candidate.is_on(name)]:
        earlier = f"`campussync config pull FOLDER --version {previous.version}` gives back the one before"
        notes.insert(0, f"This turned off {', '.join(off)}, as a push replaces the whole configuration. {earlier}.")
    return Pushed(version=version, flows=[flow.name for flow in on], notes=notes)


def reapply(call: Call, request: Arguments) -> None:
    """Write the current configuration's schedules again."""
    schedules.align(call.configuration)
    configuration.note_scheduled(call.ledger)


def show(call: Call, request: ShowArguments) -> Configuration:
    """The current configuration, or an earlier one. It names its secrets and holds none, except on a local stack."""
    if request.version is None:
        return call.configuration
    if not call.ledger.execute("SELECT FROM configurations WHERE version = %s", [request.version]).rowcount:
        raise NotFound(f"There is no configuration {request.version}.")
    return configuration.at_version(call.ledger, request.version)


OPERATIONS = {"push": push, "reapply": reapply, "show": show}
