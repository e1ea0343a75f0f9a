"""Finds an operation by its name, such as `runs.show` or `transcripts.resolve`, and calls it."""

from importlib import import_module
from typing import Any, get_type_hints

from pydantic_core import to_json, to_jsonable_python

from campussync import flows
from campussync.core import failures, ledger, storage
from campussync.core.calls import Call, Operation
from campussync.core.errors import BadInput, Halt, Hold, NotFound
from campussync.core.models import Arguments, parse, require_storable
from campussync.core.telemetry import logger

GROUPS = {name: f"campussync.operations.{name}" for name in ("config", "flows", "runs")} | {
    name: f"campussync.flows.{name}.operations" for name in flows.NAMES
}
_LARGEST_INLINE_RESULT = 2 * 2**20  # Lambda's limit is 6 MB, and its encoder may triple non-ASCII text.


def find(name: str) -> Operation:
    group, _, verb = name.partition(".")
    operations: dict[str, Operation] = import_module(GROUPS[group]).OPERATIONS if group in GROUPS else {}
    if verb not in operations:
        raise NotFound(f"This stack has no operation {name!r}. Is it the same version as your campussync?")
    return operations[verb]


def every_operation() -> dict[str, Operation]:
    return {
        f"{group}.{verb}": operation
        for group, module in GROUPS.items()
        for verb, operation in import_module(module).OPERATIONS.items()
    }


def arguments_of(operation: Operation) -> type[Arguments]:
    model: type[Arguments] = get_type_hints(operation)[operation.__code__.co_varnames[1]]
    return model


def call(name: str, arguments: Any, actor: str) -> Any:
    operation = find(name)
    require_storable(arguments)
    request = parse(arguments_of(operation), arguments)
    with ledger.borrow() as connection:
        return to_jsonable_python(operation(Call(connection, name, actor), request))


def answer(name: str, arguments: Any, actor: str) -> dict[str, Any]:
    """The reply to the command line: a `result`, where to fetch a large one (`stored`), or an `error`."""
    try:
        result = call(name, arguments, actor)
    except Exception as raised:
        error = failures.first_cause(raised)
        kinds = (NotFound, BadInput, Hold, Halt)
        kind = next(
            (k.__name__ for k in kinds if isinstance(error, k)), "Outage" if failures.is_passing(error) else "Bug"
        )
        logger.warning("operation failed", operation=name, kind=kind)
        return {"error": {"kind": kind, "message": failures.summary(error), "detail": failures.detail(error)}}
    logger.info("operation done", operation=name)
    if len(body := to_json(result)) > _LARGEST_INLINE_RESULT:
        return {"stored": storage.put("results", body)}
    return {"result": result}
