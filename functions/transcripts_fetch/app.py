"""Lists the transfers of a run."""

import gc
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from campussync.core.runs import steps
from campussync.flows.transcripts.steps.fetch import fetch

# A list is many small objects without cycles, which the collector would keep walking.
gc.freeze()
gc.set_threshold(20_000)


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    return steps.perform("list", fetch, event, context)
