"""POST /backfill/records/{id}: process one record. It is an operator's action, so it takes IAM, not tokens."""

from typing import Any

from campussync.api import gateway
from campussync.core import failures, ledger
from campussync.core.calls import Call
from campussync.core.errors import BadInput, CampusSyncError, NotFound
from campussync.core.models import parse
from campussync.flows.backfill import operations
from campussync.flows.backfill.models import FLOW
from campussync.operations import runs

_TIME_TO_ANSWER = 8  # Of the function's 29 s.


def answer(event: dict[str, Any], seconds_left: float) -> gateway.Reply:
    if not (caller := gateway.signer(event)):
        return gateway.unsigned()
    try:
        request = parse(operations.RecordArguments, event["pathParameters"])
    except BadInput as error:
        return gateway.refusal(400, str(error))
    try:
        with ledger.borrow() as connection:
            call = Call(connection, "runs.start", caller)
            operations.record(call, request)
            started = runs.start(call, runs.StartArguments(flow=FLOW, action="run", arguments={"id": request.id}))
            run = runs.wait_for(connection, started["runId"], seconds_left - _TIME_TO_ANSWER)
    except Exception as error:
        return gateway.refusal(_status_of(error), failures.summary(error))
    return gateway.reply(202 if run.status == "running" else 200, run.report())


def _status_of(error: Exception) -> int:
    if isinstance(error, NotFound):
        return 404
    # The request is sound, so the flow is off, paused, held or cut off from its database.
    return 503 if isinstance(error, CampusSyncError) or failures.is_passing(error) else 500
