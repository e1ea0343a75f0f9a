"""Delivers one page of transcripts and reports each to the Exchange."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from campussync.core import steps
from campussync.flows.transcripts.steps import deliver


def handler(event: dict[str, Any], context: LambdaContext) -> steps.Outcome:
    return steps.perform("deliver", deliver, event, context)
