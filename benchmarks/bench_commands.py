"""Every command on the samples' small data, where fixed costs show, and what one run of each flow is billed for."""

import json
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measure import measured, row

SEND = "transcripts send --college 002 --after 2017-12-31 --before 2018-06-15"
COMMANDS = (
    *("--help", "status", "runs", "audit", "doctor", "search AAA0042"),
    *(SEND, "transcripts show AAA0042", "transcripts disclosures"),
    *("backfill run", "backfill blocked"),
    *("ods reload", "ods refresh", "ods verify", "ods capture-sql", "ods catalog"),
    *("roster reconcile", "sections sync", "sections capture-sql"),
)
IDLE_RUNS = {"backfill": "run", "ods": "refresh", "roster": "import", "sections": "sync"}


def repeat(label, call):
    times = []
    for _ in range(4):
        with measured() as each:
            call()
        times.append(each.seconds)
    row(label, median(times[1:]), f"first {times[0]:.2f} s")


def small(stack, scale):
    with tempfile.TemporaryDirectory() as folder:

        def command(words):
            result = stack.cli(*words, cwd=Path(folder))
            assert result.returncode == 0, result.stderr

        for words in map(str.split, COMMANDS):
            repeat(" ".join(words[:2]), partial(command, words))


def routes(stack, scale):
    def request(*parts):
        stack.signed(*parts).raise_for_status()

    stack.run("backfill", "run")
    for method, path, body in (
        ("GET", "/openapi.json", None),
        ("POST", "/operations/flows.status", {}),
        ("POST", "/operations/runs.list", {}),
        ("POST", "/operations/flows.search", {"text": "AAA0042"}),
        ("POST", "/backfill/records/1", None),
    ):
        repeat(f"{method} {path}", partial(request, method, path, body))


def billed(stack, scale):
    stack.run("ods", "reload")
    window = {"teachingSchoolMISCode": "001", "afterDate": "2017-12-31", "beforeDate": "2018-06-15"}
    for flow, action, arguments in (("transcripts", "send", window), *((*pair, {}) for pair in IDLE_RUNS.items())):
        arn = stack.call("runs.show", runId=stack.run(flow, action, **arguments)["runId"])["executionArn"]
        events = json.dumps(stack.aws("stepfunctions").get_execution_history(executionArn=arn)["events"], default=str)
        states, tasks = events.count('StateEntered"'), events.count('"TaskStateEntered"')
        print(f"  {flow} {action}: {states} states and {tasks} invocations, outside any Map")


PARTS = {"small": small, "routes": routes, "billed": billed}
