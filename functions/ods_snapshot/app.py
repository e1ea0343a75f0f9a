"""Takes or restores a snapshot of the ODS."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from campussync.core import steps
from campussync.flows.ods.steps import snapshot


def handler(event: dict[str, Any], context: LambdaContext) -> steps.Outcome:
    return steps.perform("snapshot", snapshot, event, context)
