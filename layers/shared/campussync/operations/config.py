"""Operations on the configuration."""

from typing import Any

from pydantic import Field

from campussync import flows
from campussync.core.calls import Call
from campussync.core.config import configuration
from campussync.core.config.configuration import Configuration
from campussync.core.config.settings import SiteSettings
from campussync.core.errors import BadInput
from campussync.core.guards import adoption_lock
from campussync.core.models import Arguments, Result, Text, unknown
from campussync.operations import schedules


class PushArguments(Arguments):
    document: dict[str, Any]
    files: dict[str, dict[str, str]] = Field(default_factory=dict)
    reason: Text | None = None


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
    return Pushed(version=version, flows=[flow.name for flow in on], notes=notes)


def reapply(call: Call, request: Arguments) -> None:
    """Write the current configuration's schedules again."""
    schedules.align(call.configuration)
    configuration.note_scheduled(call.ledger)


def show(call: Call, request: Arguments) -> Configuration:
    """The current configuration. It names its secrets and holds none, except on a local stack."""
    return call.configuration


OPERATIONS = {"push": push, "reapply": reapply, "show": show}
