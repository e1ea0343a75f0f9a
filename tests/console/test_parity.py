"""Every decision that the command line offers can be made in the console."""

from collections import defaultdict

import pytest
import typer
from multidict import MultiDict

from campussync import flows
from campussync.cli.main import app
from campussync.console import extension
from campussync.console.pages import ROUTES
from campussync.console.visit import Notes, Visit
from campussync.core.fingerprints import fingerprint

# The configuration is a file with its folder of SQL, which belongs in version control.
NOT_IN_THE_CONSOLE = {("config", "push")}
PAGES = {
    ("pause",): ("/flows/{flow}", "pause"),
    ("resume",): ("/flows/{flow}", "resume"),
    ("dismiss",): ("/problems/{id}", ""),
    ("runs", "abort"): ("/runs/{run}", ""),
    ("backfill", "retry"): ("/backfill/records/{id}", "retry"),
    ("backfill", "skip"): ("/backfill/records/{id}", "skip"),
    ("backfill", "install"): ("/backfill/install", ""),
    ("roster", "approve"): ("/rosters/{run}", "approve"),
    ("roster", "reject"): ("/rosters/{run}", "reject"),
    ("roster", "reset-filter"): ("/roster-feeds", "default"),
    ("transcripts", "resolve"): ("/transcripts", "arrived"),
    **{(flow, "adopt"): ("/flows/{flow}/adopt", "") for flow in flows.NAMES if flow != "ods"},
}
READS = {"/backfill/records/{id}": "backfill.record", "/roster-feeds": "roster.feeds"}
STATES = {"backfill.record": {"id": 1}, "roster.feeds": [{"name": "default"}], "flows.status": [{"needs": []}]}


def decisions(command, words=()):
    """The commands that take a reason, or start a run."""
    for name, each in getattr(command, "commands", {}).items():
        yield from decisions(each, (*words, name))
    starts_run = len(words) == 2 and words[0] in flows.NAMES and words[1] in flows.load(words[0]).actions
    if starts_run or any("--reason" in option.opts for option in command.params):
        yield words


class Decided(Exception):
    pass


class Recorder:
    """Answers what a form reads, and stops at the first call that carries the form's reason."""

    def call(self, operation, /, **arguments):
        if arguments.get("reason"):
            raise Decided(operation, arguments)
        if operation == "runs.actions":
            return {
                name: each.arguments.model_json_schema() for name, each in flows.load(arguments["flow"]).actions.items()
            }
        return STATES.get(operation, [])


def submit(path, place, **form):
    [route] = [each for each in ROUTES if each.path == path]
    with pytest.raises(Decided) as decided:
        route.submit(Visit(Recorder(), Notes(), place, {}, MultiDict(reason="why", ids="1", **form)))
    return decided.value.args


@pytest.mark.parametrize(
    "words", sorted(set(decisions(typer.main.get_command(app))) - NOT_IN_THE_CONSOLE), ids=" ".join
)
def test_the_console_calls_the_same_operation(words):
    group, verb = ("flows", *words)[-2:]
    if words not in PAGES:
        assert verb in extension.of(group).forms
        operation, arguments = submit("/start/{flow}/{action}", {"flow": group, "action": verb})
        assert (operation, arguments["flow"], arguments["action"]) == ("runs.start", group, verb)
        return
    path, choice = PAGES[words]
    seen = fingerprint(STATES.get(READS.get(path), []))
    operation, _ = submit(path, defaultdict(str, flow=group), choice=choice, seen=seen)
    assert operation == ("flows.adopt" if verb == "adopt" else f"{group}.{verb.replace('-', '_')}")
