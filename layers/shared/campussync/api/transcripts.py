"""GET and POST /transcriptTransfer, and the route that follows a run."""

from typing import Any
from urllib.parse import parse_qsl

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response
from aws_lambda_powertools.event_handler.exceptions import ForbiddenError, ServiceError, UnauthorizedError

from campussync.api import tokens
from campussync.core import configuration, environment, executions, failures, ledger, runs
from campussync.core.database import Connection
from campussync.core.errors import BadInput, NotFound
from campussync.core.models import parse
from campussync.core.runs import Run
from campussync.core.telemetry import logger
from campussync.flows.transcripts.definition import FLOW
from campussync.flows.transcripts.models import SendArguments
from campussync.flows.transcripts.settings import TranscriptsSettings
from campussync.operations.runs import wait_for

REQUIRED_SCOPES = ("SISDATA_R", "SISDATA_W", "TRANSCRIPT-TRANSFER")
_TIME_TO_ANSWER = 4  # Of the function's 29 s; the gateway gives up at 30.

app = APIGatewayHttpResolver()


@app.route("/transcriptTransfer", method=["GET", "POST"])
def transfer() -> Response[Any]:
    client = _authorised_client()
    query = _query()
    window = parse(SendArguments, query)
    with ledger.borrow() as connection:
        _require_college(connection, client, window.college)
        try:
            run = executions.start(connection, FLOW, "send", query, client)
        except BadInput as error:  # The request is sound, so the flow is paused.
            raise ServiceError(503, str(error)) from None
        seconds = app.lambda_context.get_remaining_time_in_millis() / 1000 - _TIME_TO_ANSWER
        return _report(wait_for(connection, run.id, 0 if _prefers_not_to_wait() else seconds))


@app.get("/transcriptTransfer/runs/<run_id>")
def progress(run_id: str) -> Response[Any]:
    client = _authorised_client()
    with ledger.borrow() as connection:
        run = runs.get(connection, run_id)
        if run.flow != FLOW.name:
            raise NotFound(f"There is no run {run.id!r}.")
        _require_college(connection, client, SendArguments.model_validate(run.parameters).college)
        return _report(wait_for(connection, run.id, 0))


@app.exception_handler(Exception)  # type: ignore[untyped-decorator]
def _refuse(error: Exception) -> Response[Any]:
    if isinstance(error, ServiceError):
        return _json(error.status_code, {"errorMessage": error.msg})
    if isinstance(error, BadInput):
        return _json(404 if isinstance(error, NotFound) else 400, {"errorMessage": str(error)})
    logger.error(failures.summary(error))
    return _json(503 if failures.is_passing(error) else 500, {"errorMessage": "The service failed. Try again later."})


def _authorised_client() -> str:
    authorizer = app.current_event["requestContext"].get("authorizer") or {}
    claims = (authorizer.get("jwt") or {}).get("claims") or {}
    if not (client := tokens.client(claims)) or "exp" not in claims:
        raise UnauthorizedError("The token must name its client and its expiry.")
    if missing := [scope for scope in REQUIRED_SCOPES if scope not in tokens.scopes(claims)]:
        raise ForbiddenError(f"The token lacks the scope {', '.join(missing)}.")
    return client


def _query() -> dict[str, str]:
    query: dict[str, str] = {}
    for name, value in parse_qsl(app.current_event.get("rawQueryString") or "", keep_blank_values=True):
        if query.setdefault(name, value) != value:
            raise BadInput(f"{name[:80]}: is given more than once")
    return query


def _require_college(connection: Connection, client: str, college: str) -> None:
    current = configuration.current(connection)
    if not current.is_on(FLOW.name):
        raise ServiceError(503, "Transcript transfer is not configured.")
    if not current.settings(FLOW.name, TranscriptsSettings).allows(client, college):
        raise ForbiddenError("This client may not act for that college.")


def _prefers_not_to_wait() -> bool:
    return "respond-async" in app.current_event.headers.get("prefer", "").lower()


def _report(run: Run) -> Response[Any]:
    body = {"numberOfProcessedRecords": 0 if run.is_dry else run.counts.get("delivered", 0), **run.report()}
    if run.status != "running":
        return _json(200, body)
    location = f"{environment.setting('API_URL')}/transcriptTransfer/runs/{run.id}"
    return _json(202, body | {"progress": run.progress}, {"Location": location, "Retry-After": "1"})


def _json(status: int, body: dict[str, Any], headers: dict[str, str] | None = None) -> Response[Any]:
    logger.info("request answered", status=status, run=body.get("runId"))
    return Response(status, "application/json", body, {"Cache-Control": "no-store", **(headers or {})})
