"""Starts runs through their state machines."""

import json
from typing import Any

from botocore.exceptions import ClientError
from psycopg.types.json import Jsonb

from campussync.core import aws, failures, runs
from campussync.core.config import configuration, environment
from campussync.core.database import Connection, one
from campussync.core.errors import BadInput, CampusSyncError, FlowStopped
from campussync.core.flow import Action, Flow
from campussync.core.models import parse, unknown
from campussync.core.runs import Run


def machine_arn(flow: Flow, action: str) -> str:
    return f"{environment.setting('MACHINE_ARN_PREFIX')}{flow.actions[action].machine}"


def open_run(
    ledger: Connection,
    flow: Flow,
    action: str,
    arguments: Any,
    requested_by: str,
    reason: str | None = None,
    execution_arn: str | None = None,
) -> Run:
    """Validate a request and record its run, pinned to the current configuration."""
    if action not in flow.actions:
        raise BadInput(unknown("action", action, list(flow.actions)))
    model = flow.actions[action].arguments
    if reason and "reason" in model.model_fields:  # The action is itself a decision.
        arguments = {"reason": reason, **arguments}
    request, current = parse(model, arguments), configuration.current(ledger)
    parameters = request.model_dump(mode="json", exclude_none=True)
    settings = current.settings(flow.name, flow.settings)
    if runs.is_paused(ledger, flow.name):
        raise FlowStopped(f"The {flow.name} flow is paused; `campussync resume {flow.name}` lets it run.")
    if requested_by != runs.SCHEDULE:
        _check(ledger, flow.actions[action], settings, request)
    run_id = runs.new_id()
    named_after_run = f"{machine_arn(flow, action).replace(':stateMachine:', ':execution:')}:{run_id}"
    row = {
        "id": run_id,
        "flow": flow.name,
        "action": action,
        "parameters": Jsonb(parameters),
        "config_version": current.version,
        "execution_arn": execution_arn or named_after_run,
        "requested_by": requested_by,
        "reason": reason,
    }
    with ledger.transaction():
        run: Run = one(runs.select(ledger, runs.SQL["open"], row))
        flow.actions[action].admit(ledger, run)
    return run


def _check(ledger: Connection, action: Action, settings: Any, request: Any) -> None:
    try:
        action.check(ledger, settings, request)
    except BadInput:
        raise
    except Exception as error:
        # An outage or a hold is no fault of the arguments. The run will meet it too, and wait or say so.
        if not (isinstance(error, CampusSyncError) or failures.is_retryable(error)):
            raise


def start(
    ledger: Connection, flow: Flow, action: str, arguments: Any, requested_by: str, reason: str | None = None
) -> Run:
    """The run is recorded first, so that one whose execution never starts is still closed."""
    run = open_run(ledger, flow, action, arguments, requested_by, reason)
    try:
        # The arguments stay in the ledger, out of the execution's history.
        aws.client("stepfunctions").start_execution(
            stateMachineArn=machine_arn(flow, action), name=run.id, input=json.dumps({"runId": run.id})
        )
    except ClientError as error:
        code = error.response["Error"]["Code"]
        if code != "ExecutionAlreadyExists":  # The SDK repeated a request that had got through.
            runs.stop(ledger, run.id, "failed", f"Step Functions did not start the run ({code}).")
    return run


def status(run: Run) -> str:
    """The execution's status in Step Functions, or MISSING."""
    client = aws.client("stepfunctions")
    try:
        return str(client.describe_execution(executionArn=run.execution_arn)["status"])
    except client.exceptions.ExecutionDoesNotExist:
        return "MISSING"
