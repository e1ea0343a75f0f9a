"""The OpenAPI description of the operations, made from their own models and docstrings."""

import inspect
from typing import Any

from pydantic.json_schema import models_json_schema

from campussync import __version__, flows
from campussync.operations import dispatch


def document() -> dict[str, Any]:
    operations = dispatch.every_operation()
    models = {name: dispatch.arguments_of(operation) for name, operation in operations.items()}
    actions = {
        f"{flow} {name}": action.arguments for flow in flows.NAMES for name, action in flows.load(flow).actions.items()
    }
    references, schemas = models_json_schema(
        [(model, "validation") for model in (*models.values(), *actions.values())],
        ref_template="#/components/schemas/{model}",
    )
    paths = {
        f"/operations/{name}": _path(name, inspect.getdoc(operations[name]) or "", references[model, "validation"])
        for name, model in models.items()
    }
    signature = {"type": "apiKey", "in": "header", "name": "Authorization", "x-amazon-apigateway-authtype": "awsSigv4"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "campussync operations", "version": __version__},
        "security": [{"iam": []}],
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"iam": signature}},
        "x-run-arguments": {name: references[model, "validation"] for name, model in actions.items()},
    }


def _path(name: str, description: str, arguments: dict[str, Any]) -> dict[str, Any]:
    responses = {
        "200": "The result, as JSON.",
        "303": "The result is large: fetch it from Location within five minutes.",
        "400": "Bad arguments. errorMessage names the field.",
        "404": "No such operation, run or record.",
        "409": "A guard wants a decision first.",
        "422": "A system refused, and trying again will not help.",
        "503": "A system is unavailable for now.",
    }
    return {
        "post": {
            "operationId": name,
            "tags": [name.partition(".")[0]],
            "description": description,
            "requestBody": {"content": {"application/json": {"schema": arguments}}},
            "responses": {status: {"description": text} for status, text in responses.items()},
        }
    }
