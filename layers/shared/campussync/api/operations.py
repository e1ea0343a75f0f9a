"""Every operation over HTTP, as POST /operations/{name}, for callers whom IAM lets in."""

import json
from functools import cache
from typing import Annotated, Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.openapi.params import Body
from aws_lambda_powertools.event_handler.router import APIGatewayHttpRouter
from pydantic import RootModel
from pydantic_core import to_json

from campussync.api import gateway, openapi
from campussync.core.aws import storage
from campussync.core.errors import BadInput
from campussync.operations import dispatch
from campussync.operations.dispatch import Signature


@cache
def app() -> APIGatewayHttpResolver:
    router = APIGatewayHttpRouter()
    for name, operation in dispatch.every_operation().items():
        _add_route(router, name, operation)

    @router.post("/operations/<name>", include_in_schema=False)
    def unknown(name: str) -> Response[Any]:
        return _answer(router, name)

    @router.get("/openapi.json", include_in_schema=False)
    def describe() -> Response[Any]:
        gateway.signer(router)
        return gateway.reply(200, openapi.document(router))

    return gateway.resolver(router, for_operators=True)


def _add_route(router: APIGatewayHttpRouter, name: str, operation: Signature) -> None:
    def route(arguments: Any = None) -> Response[Any]:
        return _answer(router, name)

    # Powertools reads the schemas from annotations. The operation does the validating, the same for every face.
    result = type(f"{name.title().replace('.', '').replace('_', '')}Result", (RootModel[operation.result],), {})  # type: ignore[name-defined]
    route.__annotations__ = {"arguments": Annotated[operation.arguments, Body()], "return": result}
    responses = gateway.responses(result, {200: "The result."})
    responses[303] = {"description": "The result is large: fetch it from Location within five minutes."}
    router.post(
        f"/operations/{name}",
        description=operation.description,
        operation_id=name,
        tags=[name.partition(".")[0]],
        responses=responses,
        security=gateway.IAM,
    )(route)


def _answer(router: APIGatewayHttpRouter, name: str) -> Response[Any]:
    actor = gateway.signer(router)
    if gateway.has_query(router):
        raise BadInput("Give the operation's arguments in the body, as JSON. It takes none in the query.")
    try:
        arguments = json.loads(router.current_event.decoded_body or "{}")
    except (ValueError, RecursionError):
        raise BadInput("The body must be a JSON object of the operation's arguments.") from None
    body = to_json(dispatch.call(name, arguments, actor))
    if len(body) > dispatch.LARGEST_INLINE_RESULT:
        return gateway.reply(303, None, {"Location": storage.link_to(storage.put("results", body))})
    return gateway.reply(200, body)
