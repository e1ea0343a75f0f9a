"""Adopts a flow's systems only as the operator saw them."""

from campussync import flows
from campussync.core.calls import Call, Decision
from campussync.core.errors import Conflict
from campussync.core.fingerprints import fingerprint
from campussync.core.models import Arguments, Result, Text
from campussync.core.runs import executions
from campussync.operations import doctor


class FlowArguments(Arguments):
    flow: Text


class AdoptArguments(FlowArguments, Decision):
    seen: str
    """The `state` that `flows.adoption` gave. If it has changed, nothing is adopted."""


class Adoption(Result):
    failures: list[str]
    state: str


class Adopted(Result):
    run_id: str | None
    """Of a flow that adopts by a run."""


def preview(call: Call, request: FlowArguments) -> Adoption:
    """What is wrong with a flow's systems, for deciding whether to adopt them."""
    name = flows.manifest(request.flow).name
    failures = [each.detail for each in doctor.examine_flow(name, call, Arguments()) if not each.ok]
    return Adoption(failures=failures, state=fingerprint([failures, call.configuration.document.get(name)]))


def adopt(call: Call, request: AdoptArguments) -> Adopted:
    """Do a flow's own `adopt`, unless what is wrong with its systems has changed since the caller looked."""
    flow = flows.load(request.flow)
    request.require_unchanged(request.seen, preview(call, request).state, "What is wrong with its systems")
    call.operation = f"{flow.name}.adopt"
    if "adopt" not in flow.actions:
        flows.manifest(flow.name).operations.load()["adopt"](call, Decision(reason=request.reason))
        return Adopted(run_id=None)
    under_way = "SELECT FROM runs WHERE flow = %s AND action = 'adopt' AND status = 'running'"
    if call.ledger.execute(under_way, [flow.name]).rowcount:
        raise Conflict("Nothing was changed: a run is adopting these systems already.")
    run = executions.start(call.ledger, flow, "adopt", {}, call.actor, request.reason)
    call.audit(request.reason, runId=run.id, flow=flow.name)
    return Adopted(run_id=run.id)
