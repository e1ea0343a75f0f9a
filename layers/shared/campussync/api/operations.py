"""Every operation over HTTP, as POST /operations/{name}, for callers whom IAM lets in."""

import base64
import json
from typing import Any

from campussync.api import gateway, openapi
from campussync.core import storage
from campussync.operations import dispatch

_STATUSES = {"BadInput": 400, "NotFound": 404, "Hold": 409, "Halt": 422, "Outage": 503}


def resolve(event: dict[str, Any]) -> gateway.Reply:
    if not (actor := gateway.signer(event)):
        return gateway.unsigned()
    if event["routeKey"] == "GET /openapi.json":
        return gateway.reply(200, openapi.document())
    body = event.get("body") or "{}"
    try:
        arguments = json.loads(base64.b64decode(body) if event.get("isBase64Encoded") else body)
    except (ValueError, RecursionError):
        return gateway.refusal(400, "The body must be a JSON object of the operation's arguments.")
    answer = dispatch.answer(event["pathParameters"]["name"], arguments, actor)
    if error := answer.get("error"):
        return gateway.reply(
            _STATUSES.get(error["kind"], 500), {"errorMessage": error["message"], "detail": error["detail"]}
        )
    if stored := answer.get("stored"):
        return gateway.reply(303, None, Location=storage.link_to(stored))
    return gateway.reply(200, answer["result"])
