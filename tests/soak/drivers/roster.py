import time
from contextlib import suppress

from campussync.core.errors import BadInput
from tests.roster.files import document, group, members, person
from tests.roster.services import target
from tests.soak.chaos import SERVICE_TIMEOUT
from tests.soak.drivers.base import TRIES, Driver
from tests.soak.drivers.lms import Lms
from tests.soak.markers import NAME, SECRET, STUDENT
from tests.support.stack import eventually

_STUDENTS, _CLASSES = 60, 4
_ALL_STUDENTS = [f"{STUDENT}S{number}" for number in range(2 * _STUDENTS)]
_MOST_WAITING = 2
_CALLS = {
    "database": (),
    "canvas": ("canvas.import", "canvas.poll"),
    "itslearning": ("itslearning.updatePersons", "itslearning.createMemberships", "itslearning.deleteMemberships"),
    "moodle": ("core_user_update_users", "core_user_create_users", "enrol_manual_enrol_users"),
}
_KEEPER = f"{STUDENT}KEEPER"
"""In every full file, and changed by none."""
_FEEDS = {"full": "full", "partial": "partial", "legacy": "partial"}


class Roster(Driver):
    """Students come in full files. Staff come in partial ones, each of which hires someone whom no other names.

    The third feed is cut over, and then undone, again and again.
    """

    flow = machine = "roster"
    setbacks_per_move = 5  # A move takes a run of eight steps.
    has_schedule = False  # It has one, but a file that a run has taken is not there for the next.

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.databases = ("ledger", "lms") if self.plan.lms == "database" else ("ledger",)
        self.target = "lms" if self.plan.lms == "database" else None
        self.calls = _CALLS[self.plan.lms]
        self._lms = Lms(self.rig, self.plan.lms)

    def settings(self):
        feeds = {name: {"prefix": f"in/{name}/", "mode": mode} for name, mode in _FEEDS.items()}
        service = target(self.plan.lms, self.rig.services.home.samples_url, "secretsmanager:campussync/samples")
        own = {"feeds": feeds, "reconcile_minutes": self.chance.choice([10, 20])}
        return own | ({"target": service | {"timeout": SERVICE_TIMEOUT}} if self.calls else {})

    def prepare(self):
        self._students = {key: (0, f"G{n % _CLASSES}") for n, key in enumerate(_ALL_STUDENTS[:_STUDENTS])}
        self._staff, self._files, self._veterans, self._cut_overs = {}, 0, {}, 0
        self._full_files = {1: self._students}
        self._send("full", self._full_file(self._students))
        self.finish()

    def usual_run(self, stack):
        return "import", self._upload(stack, "partial", _person(f"{STUDENT}NAMELESS", 0, delete=True))

    def _upload(self, stack, feed, *records):
        """The arguments of a run that imports them."""
        key, body = f"backup/{self.chance.getrandbits(48)}.xml", document(*records)
        self.rig.surely(lambda: stack.aws("s3").put_object(Bucket=stack.outputs["RosterBucket"], Key=key, Body=body))
        return {"key": key, "feed": feed}

    def recover(self, database):
        super().recover(database)
        for feed in _FEEDS:
            report = self.run("reconcile", feed=feed, repair=True)
            if is_unfinished := "roster adopt" in report["errorMessage"]:  # A fault struck a replay.
                super().recover(database)
            if is_unfinished or report["status"] == "failed":
                self.rerun("reconcile", feed=feed, repair=True)
            for plan in self.rig.call("roster.held"):
                if plan["action"] == "reconcile":
                    self.rerun("approve", runId=plan["runId"], reason="restored")

    def run(self, action, **arguments):
        """A decision whose start is repeated after a fault is refused, if the first got through."""
        if action not in ("approve", "undo"):
            return super().run(action, **arguments)
        for _ in range(2):
            try:
                return super().run(action, **arguments)
            except BadInput as refusal:
                report = {"status": "refused", "errorMessage": str(refusal)}
                super().run("import")  # It waits for that run, and finishes any queue that it left.
        return report

    def tick_input(self, chance):
        return {"action": "import", "trigger": chance.choice(["schedule", "S3"])}

    def _waiting(self):
        return self.rig.aws("s3").list_objects_v2(Bucket=self.rig.outputs["RosterBucket"], Prefix="in/")["KeyCount"]

    def _send(self, feed, records):
        self._files += 1
        key, body = f"in/{feed}/{self._files:06}.xml", document(*records)
        self.rig.aws("s3").put_object(Bucket=self.rig.outputs["RosterBucket"], Key=key, Body=body)

    def write(self):
        with self.rig.steady:
            if self._waiting() >= _MOST_WAITING or len(self.rig.executions(self.machine)) >= _MOST_WAITING:
                return
            # The feeds take turns, so only in a burst do two files of one feed wait together.
            for _ in range(3 if self._files % 12 in (4, 9) else 1):
                self._export()

    def _export(self):
        if self._files % 12 == 3:  # A truncated one, which must be held.
            self._send("full", self._full_file(dict(list(self._students.items())[:10])))
        elif self._files % 2:
            self._hire()
        else:
            self._enrol()
        self.written += 1

    def _hire(self):
        changed = dict.fromkeys((f"{STUDENT}T{self._files + 1}", f"{STUDENT}DEAN"), self._files)
        self._send("partial", [_person(*each) for each in changed.items()])
        self._staff |= changed

    def _enrol(self):
        students = dict(self._students)
        del students[self.chance.choice(list(students))]
        newcomer = self.chance.choice([key for key in _ALL_STUDENTS if key not in students])
        for key in (newcomer, self.chance.choice(list(students))):
            students[key] = self._files, f"G{self.chance.randrange(_CLASSES)}"
        self._send("full", self._full_file(students))
        self._students = self._full_files[self._files] = students

    def _full_file(self, students):
        classes = [f"G{number}" for number in range(_CLASSES)]
        yield from (_person(key, version) for key, (version, _) in students.items())
        yield _person(_KEEPER, 0)
        if self._files % 12 == 6:
            yield person(f"{STUDENT}NAMELESS", "", given="", email=f"{NAME}@example.org")
        yield from (group(key, f"{NAME} {key}") for key in classes)
        yield from (members(key, *(each for each in students if students[each][1] == key)) for key in classes)

    def _shown(self):
        """The version of each active person."""
        return {key: int(family.removeprefix(NAME)) for key, family in self._lms.read()[0]}

    def versions(self):
        self._people = self._shown()
        return {key: version for key, version in self._people.items() if key[len(STUDENT)] in "STD"}

    def watch(self):
        super().watch()
        if (active := sum(key.startswith(f"{STUDENT}S") for key in self._people)) < _STUDENTS / 2:
            self.violate("destroyed", f"a truncated file left {active} of {_STUDENTS} students")

    def shortfall(self, run):
        """Whatever its file says, and no later one has changed."""
        query = "SELECT substring(file ->> 'landed' FROM '[0-9]+')::int FROM roster_plans WHERE run_id = %s"
        [[number]] = self.rig.sql("ledger", query, [run.id]) or [[None]]
        if (hired := f"{STUDENT}T{number}") in self._staff:
            return hired not in self._shown() and hired
        if number not in self._full_files:
            return None
        people, seats = self._lms.read()
        classes = {key: taken for taken, key in seats}
        shown = {key: (int(family.removeprefix(NAME)), classes.get(key)) for key, family in people}
        files = [students for later, students in self._full_files.items() if later >= number]
        wanted = {key: {students.get(key) for students in files} for key in _ALL_STUDENTS}
        return [key for key, values in wanted.items() if len(values) == 1 and shown.get(key) not in values]

    def drills(self):
        return {"roster cut-over and undo": self._cut_over_and_undo, "roster tampering": self._tamper}

    def _tamper(self):
        def is_wrong():
            return self._shown()[_KEEPER] != 0

        self.rig.surely(lambda: self._lms.rename(_KEEPER, f"{NAME}9"))
        self.expect_notice("a name that was changed in the LMS", "reconcile", is_wrong)
        self._until("a repair", lambda: not is_wrong(), lambda: self.run("reconcile", feed="full", repair=True))
        return True

    def _cut_over_and_undo(self):
        """A first import finds someone in the LMS under another name. It must ask, and be undone to what it found."""
        self._cut_overs += 1
        old, new = f"{STUDENT}V{self._cut_overs}", f"{STUDENT}N{self._cut_overs}"

        def shows(*versions):
            return lambda: tuple(map(self._shown().get, (old, new))) == versions

        def imported(*records):
            return self.run("import", **self._upload(self.rig, "legacy", *records))

        self._until("an import", shows(0, None), lambda: imported(_person(old, 0)))
        self._veterans[old] = 0
        self._forget_the_feed()
        for _ in range(TRIES):
            imported(_person(old, 1), _person(new, 1))
            if not self.rig.surely(shows(0, None)):
                self.violate("destroyed", f"a cut-over overwrote {old} without approval")
            if held := [
                plan for plan in self.rig.surely(lambda: self.rig.call("roster.held")) if plan["feed"] == "legacy"
            ]:
                break
        else:
            self.violate("stuck", "a cut-over was never held")
            return False
        plan = held[0]["runId"]
        self._until("an approval", shows(1, 1), lambda: self.run("approve", runId=plan, reason="ours is right"))
        self._until("an undo", shows(0, None), lambda: self.run("undo", runId=plan))
        return True

    def _forget_the_feed(self):
        def reset():
            time.sleep(0.2)
            with suppress(BadInput):  # A run is under way.
                return self.rig.call("roster.reset_filter", feed="legacy", reason="cut over again")

        self.rerun("import")  # It waits for earlier runs, and finishes any queue that they left.
        with self.operator:
            eventually(self.rig.undisturbed(reset), 300)

    def _until(self, what, is_done, run):
        """Each run first finishes the queue that the last one left."""
        for _ in range(TRIES):
            report = run()
            if self.rig.surely(is_done):
                return
            if report["status"] == "succeeded":
                self.violate("false success", f"{what} succeeded as run {report['runId']}, and the LMS lacks it")
                return
        self.violate("stuck", f"{what} ended as {report['status']} {TRIES} times. {report['errorMessage']}")

    def finish(self):
        for _ in range(1 + self._waiting()):
            self.rerun("import")

    def judge(self):
        versions = {key: version for key, (version, _) in self._students.items()}
        versions |= self._staff | self._veterans | {_KEEPER: 0}
        people, seats = self._lms.read()
        self.compare("people", [(key, f"{NAME}{version}") for key, version in versions.items()], people)
        self.compare("memberships", [(taken, key) for key, (_, taken) in self._students.items()], seats)


def _person(key, version, **more):
    return person(key, f"{NAME}{version}", **more).replace("<userid>", f'<userid password="{SECRET}">')
