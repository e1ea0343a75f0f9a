"""The frame around each task of a state machine.

A step takes a batch, saves its place in the ledger and returns before its time runs out. It answers with
`done()`, `more()` or `step.wait(...)`, and raises Halt or Hold to end the run, which the machine sees as
the outcome "stop". Only a failure that may pass reaches Step Functions, which then retries the task.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from math import ceil
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext
from psycopg.types.json import Jsonb

from campussync.core import configuration, failures, ledger, runs
from campussync.core.configuration import Configuration
from campussync.core.database import Connection, one
from campussync.core.models import Model
from campussync.core.runs import SQL, Run
from campussync.core.telemetry import logger

Outcome = dict[str, Any]


def done(**state: Any) -> Outcome:
    return {"outcome": "done", **state}


def more(**state: Any) -> Outcome:
    return {"outcome": "more", **state}


@dataclass
class Step:
    ledger: Connection
    run: Run
    stage: str
    event: dict[str, Any]
    deadline: float
    """When Lambda will end this invocation, on the monotonic clock."""
    checkpoint: Any = None
    """What this stage last saved. Parallel steps of one stage share it, so they keep their own tables."""

    @cached_property
    def configuration(self) -> Configuration:
        return configuration.at_version(self.ledger, self.run.config_version)

    def settings(self, model: type[Model]) -> Model:
        return self.configuration.settings(self.run.flow, model)

    def arguments(self, model: type[Model]) -> Model:
        return model.model_validate(self.run.parameters)

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def check(self) -> None:
        """Raise if the run was stopped or its flow paused. Call it between batches."""
        if interruption := runs.interruption(self.ledger, self.run.id):
            raise interruption

    def save(self, checkpoint: Any) -> None:
        self.ledger.execute(
            SQL["save_checkpoint"], {"id": self.run.id, "name": self.stage, "checkpoint": Jsonb(checkpoint)}
        )
        self.checkpoint = checkpoint

    def wait(self, why: str, seconds: float | None = None, **state: Any) -> Outcome:
        """Have the state machine wait, then call again.

        Without `seconds`, the wait grows with the run's age, so days of it fit in an execution's history.
        """
        if seconds is None:
            seconds = min((datetime.now(UTC) - self.run.started_at).total_seconds() / 10, 300)
        runs.set_progress(self.ledger, self.run.id, waiting=why)
        return {"outcome": "wait", "seconds": max(1, ceil(seconds)), **state}


@failures.redacted()
def perform(stage: str, work: Callable[[Step], Outcome], event: dict[str, Any], context: LambdaContext) -> Outcome:
    """Do one step of the run that `event["runId"]` names."""
    started = time.monotonic()
    deadline = started + context.get_remaining_time_in_millis() / 1000
    place = {"id": event["runId"], "name": stage}
    try:
        with ledger.borrow() as connection:
            step = Step(connection, runs.get(connection, event["runId"]), stage, event, deadline)
            step.check()
            [step.checkpoint] = one(connection.execute(SQL["enter_stage"], place))
            outcome = work(step)
            if outcome["outcome"] == "done":
                connection.execute(SQL["leave_stage"], place)
    except Exception as raised:
        outcome = _record(event["runId"], failures.first_cause(raised))
    seconds = round(time.monotonic() - started, 3)
    logger.info("step ended", run=event["runId"], stage=stage, outcome=outcome["outcome"], seconds=seconds)
    return outcome


def _record(run_id: str, error: BaseException) -> Outcome:
    with ledger.borrow() as connection:
        if runs.note_failure(connection, run_id, error):
            raise error
    return {"outcome": "stop"}
