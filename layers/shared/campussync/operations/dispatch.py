"""Finds an operation by its name, such as `runs.show`, and calls it."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, Self, get_type_hints

from psycopg.errors import UndefinedColumn, UndefinedTable
from pydantic_core import to_json, to_jsonable_python

from campussync import flows
from campussync.core import errors, failures
from campussync.core.aws import storage
from campussync.core.aws.telemetry import logger
from campussync.core.calls import Call, Operation
from campussync.core.database import ledger
from campussync.core.guards import adoption_lock
from campussync.core.models import Arguments, parse, require_storable
from campussync.operations import migrate
from campussync.operations.flows import FOR_EACH_FLOW

_SHARED_GROUPS = ("config", "flows", "runs")
LARGEST_INLINE_RESULT = 2 * 2**20  # Lambda's limit is 6 MB, and its encoder may triple non-ASCII text.


@dataclass(frozen=True)
class Signature:
    function: Operation
    arguments: type[Arguments]
    result: Any
    description: str

    @classmethod
    def of(cls, function: Callable[..., Any], *first: str) -> Self:
        hints = get_type_hints(function)
        return cls(partial(function, *first), hints["request"], hints["return"], inspect.getdoc(function) or "")


def _group(name: str) -> dict[str, Callable[[], Signature]]:
    if name in _SHARED_GROUPS:
        own, common = import_module(f"{__package__}.{name}").OPERATIONS, {}
    elif name in flows.NAMES:
        own, common = flows.manifest(name).operations.load(), FOR_EACH_FLOW
    else:
        return {}
    return {verb: partial(Signature.of, function, name) for verb, function in common.items()} | {
        verb: partial(Signature.of, function) for verb, function in own.items()
    }


def find(name: str) -> Signature:
    group, _, verb = name.partition(".")
    if not (signature := _group(group).get(verb)):
        raise errors.NotFound(f"This stack has no operation {name[:80]!r}. Is it the same version as your campussync?")
    return signature()


def every_operation() -> dict[str, Signature]:
    groups = (*_SHARED_GROUPS, *flows.NAMES)
    return {f"{group}.{verb}": signature() for group in groups for verb, signature in _group(group).items()}


def call(name: str, arguments: Any, actor: str) -> Any:
    operation = find(name)
    require_storable(arguments)
    request = parse(operation.arguments, arguments)
    with ledger.borrow() as connection, adoption_lock.held(connection) if name.endswith(".adopt") else nullcontext():
        try:
            return to_jsonable_python(operation.function(Call(connection, name, actor), request))
        except (UndefinedColumn, UndefinedTable):
            migrate.require_current(connection)
            raise


def answer(name: str, arguments: Any, actor: str) -> dict[str, Any]:
    """The reply to the command line: a `result`, where to fetch a large one (`stored`), or an `error`."""
    try:
        result = call(name, arguments, actor)
    except Exception as raised:
        error = failures.first_cause(raised)
        kind = failures.kind(error).__name__
        logger.warning("operation failed", operation=name, kind=kind)
        fields = error.fields if isinstance(error, errors.BadInput) else {}
        message, detail = failures.summary(error), failures.detail(error)
        return {"error": {"kind": kind, "message": message, "detail": detail, "fields": fields}}
    logger.info("operation done", operation=name)
    if len(body := to_json(result)) > LARGEST_INLINE_RESULT:
        return {"stored": storage.put("results", body)}
    return {"result": result}
