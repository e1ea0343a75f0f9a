"""Starts a run."""

from typing import Any

from campussync import flows
from campussync.console import extension, forms
from campussync.console.visit import Done, Page, Route, Visit
from campussync.core.errors import NotFound
from campussync.core.fingerprints import fingerprint


def _chosen(visit: Visit) -> tuple[str, str, dict[str, Any]]:
    """The flow, the action, and the schema of its arguments."""
    flow = flows.manifest(visit.path.get("flow") or _first_flow_on(visit)).name
    schemas, offered = visit.stack.call("runs.actions", flow=flow), extension.of(flow).forms
    action = visit.path.get("action", "").lower() or next(iter(offered))
    if action not in offered or action not in schemas:
        raise NotFound(f"The {flow} flow has no such kind of run.")
    return flow, action, schemas[action]


def _first_flow_on(visit: Visit) -> str:
    configured = visit.stack.call("config.show")["document"]
    return next((name for name in flows.NAMES if name in configured), flows.NAMES[0])


def _asking(visit: Visit, flow: str, action: str) -> list[dict[str, Any]]:
    """The standing problems that name this kind of run as their remedy."""
    [status] = visit.stack.call("flows.status", flow=flow)
    command = f"campussync {flow} {action}"
    return [
        {key: each[key] for key in ("what", "runId", "remedy")} | {"consent": extension.consent_of(each, action)}
        for each in status["needs"]
        if command in each["what"] or each["command"].startswith(command)
    ]


def form(visit: Visit) -> Page:
    flow, action, schema = _chosen(visit)
    offered = extension.of(flow).forms
    typed: dict[str, Any] = dict(visit.form or visit.query)
    if earlier := None if visit.form else visit.query.get("like"):
        typed = visit.stack.call("runs.show", runId=earlier)["parameters"]
    asking = _asking(visit, flow, action) if offered[action].consent else []
    is_outdated = visit.query.get("held") not in (None, *(fingerprint(each["consent"]) for each in asking))
    if earlier or is_outdated:
        typed = {name: value for name, value in typed.items() if name not in offered[action].consent}
    fields = forms.fields(flow, action, schema)
    faults = forms.faults(fields, visit.refusal)
    labels = {field.name: field.label for field in fields}
    values = {
        "flow": flow,
        "action": action,
        "actions": list(offered),
        "form": offered[action],
        "asking": asking,
        "is_outdated": is_outdated,
        "fields": fields,
        "faults": faults,
        "refusal_text": " ".join(f"{labels[name]}: {fault.rstrip('.')}." for name, fault in faults.items()),
        "has_dry_run": "dryRun" in schema["properties"],
        "typed": typed,
    }
    return Page("start", values)


def start(visit: Visit) -> Done:
    flow, action, schema = _chosen(visit)
    chosen = extension.of(flow).forms[action]
    arguments = forms.arguments(forms.fields(flow, action, schema), visit.form)
    reason = (visit.form.get("reason", "").strip() or None) if arguments.get("dryRun") else visit.reason()
    if not arguments.get("dryRun") and arguments.keys() & chosen.consent:
        arguments |= chosen.state(visit)  # First: if the page is still true after this read, so is the read.
        visit.require_seen(_asking(visit, flow, action), "what is held")
    if visit.upload and chosen.file:
        arguments |= chosen.file.send(visit, visit.upload, arguments)
    report = visit.stack.call("runs.start", flow=flow, action=action, arguments=arguments, reason=reason)
    return Done(f"/runs/{report['runId']}")


ROUTES = [Route("/start", form), Route("/start/{flow}", form), Route("/start/{flow}/{action}", form, start)]
