"""Requests and replies of the routes that IAM guards, in API Gateway's format."""

import json
from typing import Any

from campussync.core.telemetry import logger

Reply = dict[str, Any]


def signer(event: dict[str, Any]) -> str | None:
    """Who signed the request, as API Gateway vouches."""
    arn: str | None = ((event["requestContext"].get("authorizer") or {}).get("iam") or {}).get("userArn")
    return arn


def reply(status: int, body: Any, **headers: str) -> Reply:
    logger.info("request answered", status=status)
    usual = {"Content-Type": "application/json", "Cache-Control": "no-store"}
    return {"statusCode": status, "headers": usual | headers, "body": json.dumps(body)}


def refusal(status: int, message: str) -> Reply:
    return reply(status, {"errorMessage": message})


def unsigned() -> Reply:
    return refusal(403, "Sign the request with AWS credentials that may call this route.")
