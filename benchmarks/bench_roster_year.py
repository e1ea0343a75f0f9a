"""A university's year through the command line, on each target: a first import, a night, a new term and its undo."""

from functools import partial

from benchmarks.bench_roster import _ask, _in_lms, _run, _start
from benchmarks.roster_university import University
from tests.roster.services import target

_LATENCY = 0.02


def _year(kind, write, people, stack, scale):
    size, settings = int(people * scale), {}
    if kind != "database":
        settings["target"] = target(kind, stack.home.samples_url, "secretsmanager:campussync/samples")
        stack.samples("PUT", f"/roster/{kind}/_state", {})
        stack.samples("PUT", "/roster/_faults", {"latency": _LATENCY})
    path, first, night = _start(stack, **settings), University(size), University(size, night=1)
    print(f"  {size:,} people, {len(first.classes):,} classes, {first.memberships:,} memberships")
    _run(stack, "first import", "import", write(first, path), memberships_inserted=first.memberships)
    _run(stack, "next night", "import", write(night, path), persons_updated=size // 500)
    held = _run(stack, "a new term: held", "import", write(University(size, term=1), path), status="held")
    changes = sum(sum(kind.values()) for kind in held["counts"].values())
    assert _ask(stack, f"plan, {changes:,} changes", "roster", "plan", held["runId"]).count("\n") > changes
    _run(stack, "approve", "approve", held["runId"], "--reason", "benchmark", persons_deleted=size // 4)
    undo = _run(stack, "undo: held", "undo", held["runId"], status="held")
    _run(stack, "approve the undo", "approve", undo["runId"], "--reason", "benchmark", persons_inserted=size // 4)
    _run(stack, "reconcile", "reconcile", persons_updated=0, groups_updated=0, memberships_inserted=0)
    assert kind != "database" or _in_lms(stack, "memberships") == night.memberships
    stack.call("roster.reset_filter", reason="benchmark", disown=True)
    _run(stack, "cut-over, as a dry run", "import", write(night, path), "--dry-run", persons_inserted=size)


PARTS = {
    "ims": partial(_year, "database", University.ims, 3000),
    "oneroster": partial(_year, "database", University.oneroster, 3000),
    "canvas": partial(_year, "canvas", University.ims, 500),
    "itslearning": partial(_year, "itslearning", University.ims, 300),
}
