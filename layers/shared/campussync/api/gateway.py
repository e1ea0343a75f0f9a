"""What every route shares: who signed a request, how a reply is written, and how an error becomes one."""

from typing import Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.exceptions import ForbiddenError, NotFoundError, ServiceError
from aws_lambda_powertools.event_handler.openapi.types import OpenAPIResponse
from aws_lambda_powertools.event_handler.router import APIGatewayHttpRouter
from pydantic_core import to_json

from campussync.core import errors, failures
from campussync.core.aws.telemetry import logger
from campussync.core.models import Result

IAM: list[dict[str, list[str]]] = [{"iam": []}]
TOKEN: list[dict[str, list[str]]] = [{"token": []}]


class Refusal(Result):
    error_message: str
    detail: str | None = None
    """Only from the operations, whose callers may read records anyway, since it may quote a student."""


def resolver(*routers: APIGatewayHttpRouter, for_operators: bool = False) -> APIGatewayHttpResolver:
    app = APIGatewayHttpResolver()

    def refuse(raised: Exception) -> Response[str]:
        is_signed = bool(_signer(app.current_event))
        return _refusal(failures.first_cause(raised), is_signed=is_signed, shows_detail=is_signed and for_operators)

    app.exception_handler([Exception, NotFoundError])(refuse)
    for router in routers:
        app.include_router(router)
    return app


def signer(router: APIGatewayHttpRouter) -> str:
    """Who signed the request, as API Gateway vouches."""
    if not (arn := _signer(router.current_event)):
        raise ForbiddenError("Sign the request with AWS credentials that may call this route.")
    return arn


def _signer(event: Any) -> str | None:
    arn: str | None = ((event["requestContext"].get("authorizer") or {}).get("iam") or {}).get("userArn")
    return arn


def has_query(router: APIGatewayHttpRouter) -> bool:
    """Besides a presigned request's signature."""
    return any(not name.startswith("X-Amz-") for name in router.current_event.query_string_parameters)


def reply(status: int, body: Any, headers: dict[str, str] | None = None) -> Response[Any]:
    logger.info("request answered", status=status)
    text = body if isinstance(body, bytes) else to_json(body)
    return Response(status, "application/json", text.decode(), {"Cache-Control": "no-store", **(headers or {})})


def _refusal(error: BaseException, *, is_signed: bool, shows_detail: bool) -> Response[str]:
    if isinstance(error, ServiceError):
        return reply(error.status_code, {"errorMessage": error.msg})
    message = failures.summary(error)
    if not isinstance(error, errors.BadInput):
        logger.error(message)
        # A partner's program learns nothing of the stack's insides.
        message = message if is_signed else "The service failed. Try again later."
    detail = {"detail": failures.detail(error)} if shows_detail else {}
    return reply(failures.kind(error).http_status, {"errorMessage": message, **detail})


def responses(result: Any, answers: dict[int, str]) -> dict[int, OpenAPIResponse]:
    """For the OpenAPI document: the statuses that carry `result`, and those of every error."""
    refusals: dict[type[errors.CampusSyncError], str] = {
        errors.BadInput: "Bad arguments. errorMessage names the field.",
        errors.NotFound: "No such operation, run or record.",
        errors.Hold: "A guard wants a decision first, or what was to be decided has changed.",
        errors.PermanentError: "A system refused, and trying again will not help.",
        errors.TransientError: "A system is unavailable for now, or the flow is off or paused.",
    }
    described = {status: (text, result) for status, text in answers.items()}
    described |= {kind.http_status: (text, Refusal) for kind, text in refusals.items()}
    return {
        status: {"description": text, "content": {"application/json": {"model": model}}}
        for status, (text, model) in described.items()
    }
