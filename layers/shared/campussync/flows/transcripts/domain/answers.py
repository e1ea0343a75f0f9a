"""What the answer to a delivery or a status update means. Only a known good one counts as success."""

import re
from typing import Any

from pydantic_core import to_json

from campussync.core.errors import CredentialsRefused, PermanentError
from campussync.core.http import Reply
from campussync.flows.transcripts.domain import exact_json
from campussync.flows.transcripts.domain.models import CallResult
from campussync.flows.transcripts.settings import TranscriptsSettings

FAILURE_STATUSES = ("FAILED", "FAILURE", "ERROR", "REJECTED", "DENIED")
_COMPLAINTS = ("code", "error", "errors", "errorMessage")
_DONE = (200, 201)
_TERM = re.compile(r"(?!.*\d{4})[A-Za-z\d][\w.-]{0,59}", re.ASCII)  # Four digits may be part of a student's id.
_STATUS_PHRASE = re.compile(r"(?:IN|NO|NOT|ON|TO|UNDER|AWAITING|PENDING) [A-Z]{1,20}")


def sent_answer(settings: TranscriptsSettings) -> str:
    return to_json({"status": settings.sent_statuses[0]}).decode()


def status_of(fields: dict[str, Any], name: str = "status") -> str:
    return "" if fields.get(name) is None else str(fields[name]).strip().upper()


def quotable(term: str) -> str:
    """A status or an error code, for a message that anyone may see. Free text might name a student."""
    return term if _TERM.fullmatch(term) or _STATUS_PHRASE.fullmatch(term) else "(free text)" if term else "empty"


def of_delivery(reply: Reply, settings: TranscriptsSettings) -> CallResult:
    """Judge a reply below 500. Raises PermanentError where no record could succeed, and this one had no effect."""
    body = exact_json.read(reply)
    fields = body if isinstance(body, dict) else {}
    status = status_of(fields)
    says_sent = status in settings.sent_statuses
    if reply.status == 204 or (reply.status in _DONE and says_sent and not _complains(fields)):
        return CallResult("accepted", answer=_as_text(fields) or sent_answer(settings))
    if reply.status in (307, 308):
        raise PermanentError(f"eTranscript redirects (HTTP {reply.status}). Set etranscript_url to its final address.")
    code = "".join(filter(str.isprintable, str(fields.get("code") or "")))[:80]
    if reply.status >= 400 and code in settings.delivered_error_codes:
        return CallResult("accepted", answer=sent_answer(settings))
    if reply.status == 409:
        return CallResult("in doubt", "eTranscript answered HTTP 409, so the college may have it already.")
    if 300 <= reply.status < 400:  # A server may well redirect after doing the work.
        return CallResult("in doubt", f"eTranscript answered with a redirect (HTTP {reply.status}).", strikes=1)
    if says_sent or (reply.ok and not (reply.status in _DONE and status in FAILURE_STATUSES)):
        said = f"HTTP {reply.status}" + (f" and the status {quotable(status)}" if status else "")
        doubt = "which contradict each other" if says_sent else "which does not say that it sent"
        if says_sent and _complains(fields):
            doubt = "but also with an error"
        return CallResult("in doubt", f"eTranscript answered {said}, {doubt}.", strikes=1)
    return _refusal(reply, fields, code, settings)


def _refusal(reply: Reply, fields: dict[str, Any], code: str, settings: TranscriptsSettings) -> CallResult:
    status = status_of(fields)
    # The Exchange is told this answer, and its status must be one that a later run knows as a failure.
    answer = _as_text(fields | {"status": "FAILED"} if status and status not in FAILURE_STATUSES else fields)
    if code in settings.passing_error_codes:
        return CallResult("turned away", f"eTranscript refused it: {quotable(code)}.", answer, strikes=1)
    if code or reply.ok:
        return CallResult("rejected", f"eTranscript refused it: {quotable(code or status)}.", answer)
    if reply.status == 403:
        raise CredentialsRefused("eTranscript forbids this client (HTTP 403). Check its scopes.")
    return CallResult("rejected", f"eTranscript answered HTTP {reply.status}.", strikes=int(reply.status in (404, 405)))


def of_report(reply: Reply, delivered: bool, settings: TranscriptsSettings) -> CallResult:
    """Judge the Exchange's reply to a status update, which said that the transfer was `delivered` or had failed."""
    if reply.status == 403:
        raise CredentialsRefused("The Course Exchange forbids this client's updates (HTTP 403). Check its scopes.")
    if not reply.ok:
        return CallResult("rejected", f"The Course Exchange answered HTTP {reply.status}.")
    if reply.status == 204 or (reply.status in _DONE and _confirms(reply, delivered, settings)):
        return CallResult("accepted")
    cause = f"The Course Exchange answered HTTP {reply.status} without saying that it took the update."
    return CallResult("in doubt", cause, strikes=1)


def _confirms(reply: Reply, delivered: bool, settings: TranscriptsSettings) -> bool:
    """An empty body, a plain yes, or the record in its new status."""
    fields = exact_json.read(reply) if reply.body.strip() else {}
    if not isinstance(fields, dict) or (delivered and _complains(fields)):
        return False
    if status := status_of(fields, settings.fields.status) or status_of(fields):
        return status in ("OK", "SUCCESS", *(settings.sent_statuses if delivered else FAILURE_STATUSES))
    return not fields or fields.get("success") is True or fields.get("ok") is True


def _complains(fields: dict[str, Any]) -> bool:
    return any(map(fields.get, _COMPLAINTS)) or fields.get("success") is False


def _as_text(fields: dict[str, Any]) -> str | None:
    return text.decode() if fields and (text := exact_json.write(fields)) else None
