"""Roster imports through the command line: the nightly file beside a bare lxml pass, then other shapes and targets."""

import json
from dataclasses import replace
from datetime import datetime

from lxml import etree

from benchmarks import roster_inputs as inputs
from benchmarks.measure import measured, row
from campussync.flows.roster.sample.college import College
from tests.roster.files import members, person


def _college(scale):
    return College(people=int(100_000 * scale), groups=int(20_000 * scale), class_size=50)


def empty(stack, **settings):
    stack.configure(roster=settings)
    stack.call("roster.reset_filter", reason="benchmark", disown=True)
    stack.call("roster.adopt", reason="benchmark")
    stack.sql("ledger", "TRUNCATE roster_mirror, roster_changes, roster_parse_cache")
    stack.sql("lms", "TRUNCATE lms.persons, lms.groups, lms.memberships, lms.group_links")


def _start(stack, **settings):
    """Warms the workers, empties the mirror and the LMS, and gives a path for the files."""
    path = stack.path / "roster-input"
    empty(stack)
    assert stack.cli("roster", "import", College(100, 20, 5).write(path)).returncode == 0
    empty(stack, **settings)
    return path


def _run(stack, label, *command, status="succeeded", bare=None, **expected):
    """Times a command that starts a run, and checks counts such as `persons_inserted`."""
    with measured(stack) as taken:
        report = json.loads(stack.cli("roster", *command, "--json").stdout)
    counts = {f"{kind}_{name}": n for kind, table in report["counts"].items() for name, n in table.items()}
    assert report["status"] == status, report
    assert expected.items() <= counts.items(), report
    ratio = f"{taken.seconds / bare:.2f}x the bare pass, " if bare else ""
    row(label, taken.seconds, f"{ratio}{taken.peak_mb:.0f} MB a worker")
    stages = [stage for stage in stack.call("runs.show", runId=report["runId"])["stages"] if stage["endedAt"]]
    spans = {s["name"]: datetime.fromisoformat(s["endedAt"]) - datetime.fromisoformat(s["startedAt"]) for s in stages}
    print("    " + ", ".join(f"{name} {span.total_seconds():.2f} s" for name, span in spans.items()), flush=True)
    return report


def _ask(stack, label, *command):
    with measured() as taken:
        result = stack.cli(*command)
    assert result.returncode == 0, result.stderr
    row(label, taken.seconds)
    return result.stdout


def _in_lms(stack, rows):
    return stack.sql("lms", f"SELECT count(*) FROM lms.{rows}")[0][0]


def _bare_pass(path):
    with measured() as bare:
        for _, element in etree.iterparse(str(path), tag=("person", "group", "membership")):
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]
    row(f"bare lxml pass over {path.stat().st_size / 1e6:,.0f} MB", bare.seconds)
    return bare.seconds


def nightly(stack, scale):
    """A first import, then a night in which 1% of each kind has changed. `--scale 10` shows how it grows."""
    college, path = _college(scale), _start(stack)
    bare = _bare_pass(college.write(path))
    _run(stack, "first import", "import", path, bare=bare, persons_inserted=college.people)
    assert _in_lms(stack, "memberships") == college.groups * 50

    [(since,)] = stack.sql("lms", "SELECT pg_current_xact_id()::text::bigint")
    counts = _run(stack, "next night, 1% changed", "import", replace(college, night=1).write(path), bare=bare)["counts"]
    written = sum(_in_lms(stack, f"{kind} WHERE xmin::text::bigint > {since}") for kind in counts)
    assert written == sum(kind["inserted"] + kind["updated"] for kind in counts.values())
    print(f"    {written:,} rows written and {counts['memberships']['deleted']:,} deleted in the LMS")


def breadth_commands(stack, scale):
    """Every other command, on the nightly part's college."""
    college, path = _college(scale), _start(stack)
    seats, leavers = college.groups * 50, college.people // 5
    college.write(path)
    assert json.loads(_ask(stack, "check", "roster", "check", path, "--json"))["memberships"] == seats
    assert _ask(stack, "check --records", "roster", "check", path, "--records").count('"membership"') == seats
    assert stack.cli("roster", "import", path).returncode == 0
    _run(stack, "reconcile", "reconcile")
    with measured() as taken:
        assert stack.call("roster.search", text="P0000101")
    row("search for one person", taken.seconds)

    replace(college, lost=0.2).write(path)
    held = _run(stack, "a fifth leave: held", "import", path, status="held", persons_deleted=leavers)
    changes = sum(kind["deleted"] for kind in held["counts"].values())
    listed = _ask(stack, f"plan, {changes:,} changes", "roster", "plan", held["runId"])
    assert listed.count("\nsuspend ") + listed.count("\ndrop ") == changes
    _run(stack, "approve", "approve", held["runId"], "--reason", "benchmark", persons_deleted=leavers)
    _run(stack, "undo", "undo", held["runId"], persons_inserted=leavers)
    assert _in_lms(stack, "memberships") == seats

    inputs.ims(path, [person("NEW"), members("G000011", "NEW"), person("P0000001", delete=True)])
    _run(stack, "a partial file of three records", "import", path, "--partial", memberships_inserted=1)


def breadth_huge_group(stack, scale):
    size, path = int(100_000 * scale), _start(stack)
    _run(stack, f"one group of {size:,}", "import", inputs.huge_group(path, size), memberships_inserted=size)
    _run(stack, "next night, one role changed", "import", inputs.huge_group(path, size, 1), memberships_deleted=1)
    _run(stack, "reconcile", "reconcile")
    assert _in_lms(stack, "memberships") == size


def breadth_shapes(stack, scale):
    size = int(20_000 * scale)
    path = inputs.deep_tree(_start(stack), size)
    _run(stack, f"{size:,} groups, 100 deep", "import", path, groups_inserted=size)
    path = inputs.wide_tree(_start(stack), size)
    _run(stack, f"{size:,} groups under one", "import", path, groups_inserted=size + 1)
    path = inputs.wide_people(_start(stack), size)
    _run(stack, f"{size:,} wide people", "import", path, bare=_bare_pass(path), persons_inserted=size)

    path = inputs.classes(_start(stack), size)
    _run(stack, f"{size:,} people in five classes each", "import", path, memberships_inserted=size * 5)
    _run(stack, "the same, a <membership> for each member", "import", inputs.classes(path, size, singly=True))
    _run(stack, "everyone's id changes", "import", inputs.classes(path, size, "N", old="P"), persons_updated=size)
    assert _in_lms(stack, "persons") == size

    path = inputs.classes(_start(stack), size)
    stack.sql("lms", "INSERT INTO lms.persons (username) SELECT 'u' || generate_series(0, %s, 20)", [size - 1])
    _run(stack, "one username in 20 is taken", "import", path, status="partial", persons_rejected=-(-size // 20))


def breadth_oneroster(stack, scale):
    people, path = int(100_000 * scale), _start(stack)
    _ask(stack, "check", "roster", "check", inputs.oneroster(path, people))
    _run(stack, f"{people * 10:,} enrolments", "import", path, memberships_inserted=people * 10)
    _run(stack, "next night, 1% changed", "import", inputs.oneroster(path, people, 1), memberships_deleted=people // 20)
    inputs.zipped(path, enrollments=["sourcedId,status,classSourcedId,userSourcedId,role", "E1,tobedeleted,,,"])
    _run(stack, "an enrolment removed by its id", "import", path, "--partial", memberships_deleted=1)


PARTS = {
    part.__name__: part for part in (nightly, breadth_commands, breadth_huge_group, breadth_shapes, breadth_oneroster)
}
