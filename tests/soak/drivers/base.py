"""What the soak needs for each flow: a writer of its source, a watcher of its target, an operator and a judge."""

import threading
import time
from bisect import bisect
from collections import Counter
from contextlib import suppress
from functools import partial

from campussync.core.errors import BadInput
from campussync.local import postgres
from tests.support.stack import eventually

TRIES = 12
"""How often an operator starts a run again, before its flow counts as stuck."""


class Driver:
    flow: str
    machine: str
    databases: tuple[str, ...]
    """Those that its workers connect to."""
    statements: tuple[tuple[str, bytes], ...] = ()
    """Writes of its own that commit without a COMMIT, as the database and some of their text."""
    calls: tuple[str, ...] = ()
    """Its calls to sample services."""
    api: str | None = None
    """The function behind its own HTTP routes."""
    target: str | None = None
    """The database that the flow writes, which the soak restores and gives to a second stack."""
    runs_at_once = 1
    """How many ordinary ticks may overlap. Repeated ones add to that."""
    setbacks_per_move = 2
    """How many faults may set it back before its target must move again. The second strikes a recovery."""
    write_every = 0.5
    has_schedule = True
    """Whether what a failed run left undone is still on its way. If not, health must say that it is missing."""

    def __init__(self, rig, chance, plan):
        self.rig, self.chance, self.plan = rig, chance, plan
        self.written = 0
        self.whole_since = 0
        """When it last recovered from a restore. What earlier runs said is no longer held against the target."""
        self.moves = 0
        """How often its target was seen to have changed."""
        self.operator = threading.RLock()
        """Held from a restore until the recovery, so that the writer and the watcher stand back."""
        self._highest = {}

    def settings(self):
        """Its keys of the configuration, where they are not the samples'. Those of tuning differ from call to call."""
        return {}

    def prepare(self):
        """Before the first fault."""

    def tick_input(self, chance):
        return {}

    def tick(self):
        self.rig.tick(self.machine, self.tick_input(self.chance), unless_running=self.runs_at_once)

    def write(self):
        """Make a few changes at the source. Some must never be touched again, or a later one would heal their loss."""
        raise NotImplementedError

    def versions(self):
        """What the target now shows of each number that only ever rises at the source."""
        return {}

    def watch(self):
        versions = self.versions()
        self.moves += not versions.items() <= self._highest.items()
        for key, version in versions.items():
            if version < self._highest.get(key, 0):
                self.violate("out of order", f"{key} went back from version {self._highest[key]} to {version}")
            self._highest[key] = version

    def drills(self):
        """By name, things that an operator does while faults strike. Each says whether it got through."""
        return {}

    def shortfall(self, run):
        """What the target lacks of the work that this run was started for, if anything."""
        raise NotImplementedError

    def accounts_for(self, run):
        """Whether the run's report says that `shortfall` will find nothing."""
        return run.status == "succeeded"

    def wrongs(self):
        """A set of descriptions of what no later run will put right by itself."""
        return set()

    def judge_status(self, status):
        """Whatever else `flows.status` claims."""

    def usual_run(self, stack):
        """The action and arguments of a run that would send, purge or write, if that stack started it now."""
        raise NotImplementedError

    def backed_up(self, database):
        """Whatever `restored` must know of the moment at which the ledger or the target was dumped."""

    def restored(self, database, note):
        if database == self.target:
            self._highest = {}

    def recover(self, database):
        """What the docs tell an operator to do when the flow is held after a restore of this database."""

        def adopt():
            with suppress(BadInput):  # A run is under way, and the message says to try again.
                return self.rig.call(f"{self.flow}.adopt", reason="restored")

        eventually(self.rig.undisturbed(adopt))

    def finish(self):
        """After the last fault, do what the docs tell an operator to. Never a reload, a resync or a repair."""
        raise NotImplementedError

    def judge(self):
        """Compare the target with the source, without the ledger."""
        raise NotImplementedError

    def run(self, action, **arguments):
        """The report. A start that a fault struck is made again, so there may be a second run like it."""
        run_id = self.rig.surely(partial(self.rig.start, self.flow, action, **arguments))
        watch = partial(self.rig.call, "runs.watch", runId=run_id, seconds=2)
        return eventually(lambda: (report := self.rig.surely(watch)["report"])["status"] != "running" and report, 300)

    def rerun(self, action, **arguments):
        """A worker that a fault ended may be found dead only now, so a run that fails is started again."""
        for _ in range(TRIES):
            if (report := self.run(action, **arguments))["status"] not in ("failed", "held"):
                return report
        self.violate("stuck", f"{action} ended as {report['status']} {TRIES} times. {report['errorMessage']}")
        return report

    def status(self):
        return self.rig.call("flows.status", flow=self.flow)[0]

    def _check(self, action, what, is_wrong):
        """Fire the scheduled check at a target that was tampered with, and say whether that is still wrong."""
        for _ in range(3 * TRIES):
            if report := self.rig.surely(partial(self.rig.fire, self.flow, action)):
                break
            time.sleep(1)
        else:
            self.violate("stuck", f"the scheduled {action} never got to its end")
            return False
        if (still_wrong := self.rig.surely(is_wrong)) and report["status"] == "succeeded":
            self.violate("false success", f"{action} run {report['runId']} succeeded, in spite of {what}")
            return False
        return still_wrong

    def expect_notice(self, what, action, is_wrong):
        """For a check that repairs nothing. Its finding must stand as a problem, whatever else does."""
        if self._check(action, what, is_wrong):
            named = [each["runId"] for each in self.rig.surely(self.status)["problems"] if each["kind"] != "waiting"]
            query = "SELECT id FROM runs WHERE id = ANY (%s::text[]) AND action = %s"
            if not self.rig.surely(lambda: self.rig.sql("ledger", query, [named, action])):
                self.violate("false health", f"the status does not show that {action} found {what}")

    def expect_repair(self, what, action, is_wrong):
        for _ in range(TRIES):
            if not self._check(action, what, is_wrong):
                return
            if self.rig.surely(self.status)["health"] == "ok" and self.rig.surely(is_wrong):
                self.violate("false health", f"health is ok after {action} found {what}")
        self.violate("stuck", f"the scheduled {action} never repaired {what}")

    def violate(self, promise, what):
        self.rig.record.violate(f"{promise}: {self.flow}: {what}")

    def compare(self, what, expected, found):
        expected, found = Counter(expected), Counter(found)
        if not expected:
            self.violate("idle", f"the source has no {what}")
        if missing := expected - found:
            self.violate("lost", f"the target lacks {missing.total()} of {expected.total()} {what}: {_few(missing)}")
        if twice := [row for row in found - expected if row in expected]:
            self.violate("twice", f"the target repeats {len(twice)} {what}: {_few(twice)}")
        if stale := [row for row in found if row not in expected]:
            self.violate("different", f"the source lacks {len(stale)} of the target's {what}: {_few(stale)}")


class Timeline:
    """How far the source had got at each time."""

    def __init__(self, first):
        self._times, self._values = [], [first]

    def note(self, value):
        """Call it after the commit."""
        self._values.append(value)
        self._times.append(time.time())

    def before(self, moment):
        return self._values[bisect(self._times, moment)]


class LateCommitter:
    """A session whose every write commits only when its next one is made, after other sessions' later writes."""

    def __init__(self, rig, database):
        self._rig, self._database, self._connection = rig, database, None

    def execute(self, statement, values):
        self.commit()
        if self._connection is None or self._connection.closed:
            self._connection = postgres.connect(self._rig.home, self._database)
        self._connection.execute("BEGIN")
        self._connection.execute(statement, values)

    def commit(self):
        if self._connection:
            self._rig.undisturbed(self._connection.commit)()


def _few(rows):
    return "; ".join(str(row)[:160] for row in list(rows)[:3])
