import time
from contextlib import suppress
from datetime import date, timedelta

from campussync.core.errors import BadInput
from campussync.flows.transcripts import sample
from campussync.flows.transcripts.sample.world import HOME_COLLEGES
from tests.soak.chaos import SERVICE_TIMEOUT
from tests.soak.drivers.base import Driver, Timeline
from tests.soak.markers import NAME, STUDENT
from tests.soak.record import AMID_FAULTS, DUE, TRANSCRIPTS

_COLLEGES = ("001", "002")
_NO_SUCH_COLLEGE = "999"
_PER_DAY = 100
_PER_MOVE = 20
"""Deliveries between setbacks. With fewer, the flow falls ever further behind and most move after the last fault."""
_ODD = {"odd_answer_every": 19}
_SECONDS_TO_ASK = 25
"""Before a college's "we do not have it" is final: by then any worker that was frozen in mid-call has woken."""


def _day(number):
    return str(date(2018, 1, 1) + timedelta(days=number // _PER_DAY))


def _number(key):
    return int(key.rpartition("-")[2])


class Transcripts(Driver):
    flow = machine = "transcripts"
    runs_at_once = 2
    has_schedule = False
    databases = ("ledger",)
    statements = (("ledger", b'"state":"sending"'), ("ledger", b'"state":"delivered"'))
    calls = ("deliver", "deliver", "report", "list")
    api = "transcriptsapi"

    def settings(self):
        own = {"max_in_flight": self.chance.choice([2, 3, 4]), "page_size": self.chance.choice([100, 200])}
        return sample.settings(self.rig.services.home) | own | {"delivery_timeout": SERVICE_TIMEOUT}

    def prepare(self):
        self.rig.services.call("PUT", "/transcripts/_transfers", {})
        self.rig.services.call("PUT", "/transcripts/_faults", {"latency": 0.05})
        self._behave(**_ODD)
        self._due, self._added, self._arrived = {}, Timeline(0), 0
        self._first_seen, self._asked_at = {}, time.monotonic()

    def _behave(self, **behaviour):
        self.rig.services.call("PUT", "/transcripts/_behaviour", behaviour)

    def usual_run(self, stack):
        """Of recent days only: a long list would always meet an odd answer."""
        return "send", self._window(_COLLEGES[0], self.written - 3 * _PER_DAY)

    def backed_up(self, database):
        """From now on only the ledger knows what was sent, which makes its restore as harmful as can be."""
        self._behave(**_ODD, ignores_reports=True)

    def recover(self, database):
        self._behave(**_ODD)
        super().recover(database)

    def tick_input(self, chance):
        """From the oldest transfer that has yet to arrive."""
        college, arrived = chance.choice(_COLLEGES), self._state()["copies"]
        waiting = (_number(key) for key, record in self._owed(college).items() if key not in arrived)
        return self._window(college, min([self.written - _PER_DAY // 2, *waiting])) | {"trigger": "soak"}

    def tick(self):
        if time.monotonic() - self._asked_at > 5:
            self._asked_at = time.monotonic()
            with self.operator, suppress(BadInput):  # The worker has given its answer after all.
                self._ask_the_colleges(_SECONDS_TO_ASK)
        if self.chance.random() < 0.5:
            super().tick()
        elif len(self.rig.executions(self.machine)) < self.runs_at_once:
            self._request_a_run()

    def _request_a_run(self):
        """As a college does."""
        window = {key: value for key, value in self.tick_input(self.chance).items() if key != "trigger"}
        headers = {"Authorization": f"Bearer {self.rig.info['token']}", "Prefer": "respond-async"}
        response = self.rig.http.post(self.rig.info["apiUrl"] + "/transcriptTransfer", params=window, headers=headers)
        self.rig.answer_of("POST /transcriptTransfer", response)

    def _ask_the_colleges(self, patience):
        """Resolve the unknown transfers, and give how many there were."""
        unknown, now = self.rig.call("transcripts.unknown"), time.monotonic()
        self._first_seen = {key: self._first_seen.get(key, now) for key in ((e["id"], e["sentAt"]) for e in unknown)}
        final = {key for (key, _), since in self._first_seen.items() if now - since >= patience}
        asked, held = {each["id"] for each in unknown}, self._state()["copies"].keys()
        for arrived, ids in ((True, asked & held), (False, final - held)):
            if ids:
                self.rig.call("transcripts.resolve", ids=[*ids], delivered=arrived, reason="asked the home college")
        return len(unknown)

    def _state(self):
        return self.rig.services.call("GET", "/transcripts/_state")

    def _owed(self, college):
        return {key: record for key, record in self._due.items() if record["teachingSchoolMISCode"] == college}

    def _window(self, college, since):
        return {"teachingSchoolMISCode": college, "afterDate": _day(since), "beforeDate": _day(self.written)}

    def write(self):
        records = [self._invent(number) for number in range(self.written, self.written + 3)]
        self._due = self._due | {
            each["id"]: each
            for each in records
            if each["status"] == "PENDING" and each["homeSchoolMISCode"] != _NO_SUCH_COLLEGE
        }
        self.rig.services.in_exchange("add", records)
        self.written += len(records)
        self._added.note(self.written)

    def _invent(self, number):
        """Only the second college has faulty records, so that the first one's runs can succeed."""
        is_misaddressed, is_cancelled = number % 100 == 0, number % 25 == 7
        return {
            "id": f"{STUDENT}-{number}",
            "cccid": f"{STUDENT}{number}",
            "studentName": NAME,
            "teachingSchoolMISCode": _COLLEGES[1] if is_misaddressed or is_cancelled else self.chance.choice(_COLLEGES),
            "homeSchoolMISCode": _NO_SUCH_COLLEGE if is_misaddressed else self.chance.choice(HOME_COLLEGES),
            "transferDate": _day(number),
            "status": "CANCELLED" if is_cancelled else "PENDING",
        }

    def _held_by(self, college):
        return [
            each["transferId"] for each in self.rig.services.call("GET", f"/transcripts/colleges/{college}/transcripts")
        ]

    def versions(self):
        copies = self._state()["copies"]
        if twice := [transfer for transfer, count in copies.items() if count > 1]:
            self.violate("twice", f"{twice[0]} reached its home college more than once")
        self.rig.record.count(
            TRANSCRIPTS, AMID_FAULTS, (len(copies) - self._arrived) * self.rig.record.is_amid_faults()
        )
        self._arrived = len(copies)
        return {"the number of transcripts held": len(copies) // _PER_MOVE}

    def shortfall(self, run):
        asked, added, arrived = run.parameters, self._added.before(run.started), self._state()["copies"]
        return [
            key
            for key, record in self._owed(asked["teachingSchoolMISCode"]).items()
            if key not in arrived
            and _number(key) < added
            and asked["afterDate"] <= record["transferDate"] <= asked["beforeDate"]
        ]

    def accounts_for(self, run):
        """A partial run must have counted each transcript that has not arrived."""
        if run.status != "partial" or run.counts.get("unreconciledListings"):
            return run.status == "succeeded"
        return len(self.shortfall(run)) > sum(run.counts.get(name, 0) for name in ("failed", "unknown", "notAttempted"))

    def drills(self):
        return {"transcripts tampering": self._tamper}

    def _tamper(self):
        """The Exchange forgets that a transcript was sent. This flow's check is the next run that lists it."""
        statuses = self._state()["statuses"]
        if not (sent := [key for key in self._due if statuses.get(key) == "SENT"]):
            return False
        record = self._due[key := self.chance.choice(sent)]
        self.rig.services.in_exchange("status", key, "PENDING")
        window = dict.fromkeys(("afterDate", "beforeDate"), record["transferDate"])
        report = self.rerun("send", teachingSchoolMISCode=record["teachingSchoolMISCode"], **window)
        says_so = any(map(report["counts"].get, ("unreported", "unknown", "notAttempted", "unreconciledListings")))
        if self._state()["statuses"][key] != "SENT" and not says_so:
            self.violate("false success", f"run {report['runId']} did not see that the Exchange had forgotten {key}")
        return True

    def finish(self):
        self.rig.services.call("PUT", "/transcripts/_faults", {})
        self._behave()
        for _ in range(8):  # On a busy machine, even these runs may meet a timeout.
            for college in _COLLEGES:
                self.rerun("send", **self._window(college, 0))
            if not self._ask_the_colleges(0):
                return

    def judge(self):
        self.rig.record.count(TRANSCRIPTS, DUE, len(self._due))
        due = [(key, record["homeSchoolMISCode"]) for key, record in self._due.items()]
        self.compare("transcripts", due, [(each, home) for home in HOME_COLLEGES for each in self._held_by(home)])
        sent = [key for key, status in self._state()["statuses"].items() if status == "SENT"]
        self.compare("statuses in the Exchange", list(self._due), sent)
