import json
import random
from contextlib import suppress

from campussync.core.errors import BadInput
from campussync.flows.backfill.adapters.postgresql import PostgresTarget
from campussync.flows.backfill.settings import BackfillSettings
from campussync.local import postgres
from tests.soak.drivers.base import Driver, Timeline
from tests.soak.markers import NAME
from tests.support.cis import Cis, add, edit
from tests.support.histories import apply_one_at_a_time, random_history

_COUNTERS = 4
_UNTOUCHED = "91.0"
_MOST_WAITING = 60
_RESPELL = """
    UPDATE subject_backfill_{} SET subject_key = subject_key || 'j'
    WHERE subject_backfill_queue_id = ANY (%s::bigint[]) AND starts_with(subject_key, '90.')
"""


class _Borrowed(Cis):
    def __init__(self, connection):
        self.connection, self.settings = connection, BackfillSettings(database="env:UNUSED")
        self.target = PostgresTarget(connection, self.settings)


class Backfill(Driver):
    flow = machine = "backfill"
    databases = ("cis", "cis", "ledger")
    target = "cis"
    api = "backfillapi"

    def settings(self):
        return {"workers": self.chance.choice([2, 3, 4]), "mails_per_hour": 60}

    def _cis(self, name="cis"):
        return _Borrowed(self.rig.connection(name))

    def prepare(self):
        self._history, self._edits = [], self._invent()
        self._queued, self._counted = Timeline(0), {}
        self._cis().reset()
        # CIS refuses a second addition of a subject, but takes a second edit. So only edits may meet the faults.
        while len(_counting(self._history)) < _COUNTERS:
            self.write()
        self.finish()

    def _invent(self):
        """Tangled edits, some of which fail, between plain ones whose titles count their subject's versions."""
        yield add(_UNTOUCHED, NAME)
        for step, change in enumerate(random_history(random.Random(self.chance.random()), 20_000)):
            yield json.loads(json.dumps(change).replace("Title", NAME))
            version, number = divmod(step, _COUNTERS)
            yield (edit if version else add)(f"90.{number}", f"{NAME} {version + 1}", state="approved")

    def write(self):
        with self.rig.steady:
            cis = self._cis()
            if len(list(cis.target.open_entries())) < _MOST_WAITING:
                changes = [next(self._edits) for _ in range(4)]
                self._enqueue(cis, changes)
                self._history += changes
                self._queued.note(len(self._history))
                self.written += len(changes)
            # MITSIS has processed them too, so they are archived.
            cis.sql("UPDATE subject_backfill_queue SET mitsis_backfill_status = 1 WHERE cis_backfill_status = 1")

    def _enqueue(self, cis, changes):
        """As a site's own API might, with some of the counting subjects' numbers in another spelling."""
        with cis.connection.transaction():
            queued = dict(zip(cis.enqueue(*changes), changes, strict=True))
            for table in ("queue", "usedkey"):
                cis.sql(_RESPELL.format(table), [[each for each in queued if each % 3 == 0]])
        self._counted |= {record: change for record, change in queued.items() if _counting([change])}

    def usual_run(self, stack):
        return "run", {}

    def backed_up(self, database):
        return len(self._history)

    def restored(self, database, note):
        """The queue went back with CIS, so the edits made since the backup are queued again."""
        super().restored(database, note)
        if database == self.target:
            self._enqueue(self._cis(), self._history[note:])

    def versions(self):
        rows = self._cis().sql("SELECT subject_key, version, title FROM scrci_warehouse WHERE subject_key LIKE '90.%'")
        for key, version, title in rows:
            if version > int(title.split()[1]):
                self.violate("twice", f"{key} has had more edits than were queued up to its present one")
        return {key: version for key, version, _ in rows}

    def tick(self):
        with self.operator:  # After a restore, decisions are refused until the flow is recovered.
            self._release()
        super().tick()

    def _release(self):
        """Mend and retry the records that can be mended, and skip the other failed ones."""
        cis = self._cis()
        failed = [trouble for trouble in cis.target.troubles() if trouble.state == "failed"]
        for trouble in failed:
            cis.mend(trouble.id)
            decision = "retry" if "grade type" in trouble.message else "skip"
            try:
                self.rig.call(f"backfill.{decision}", id=trouble.id, reason="soak")
            except BadInput as refusal:  # A later edit has passed it.
                self.violate("out of order", refusal)
                return []
        return failed

    def accounts_for(self, run):
        """No edit of a counting subject is ever refused, so a partial run has done them all too."""
        has_done_all = run.status == "succeeded" or (run.status == "partial" and not run.parameters.get("id"))
        return run.action == "run" and has_done_all

    def shortfall(self, run):
        if record := run.parameters.get("id"):
            owed = _counting([self._counted[record]])
        else:
            owed = _counting(self._history[: self._queued.before(run.started)][-2 * _COUNTERS :])
        versions = self.versions()
        return [(key, title) for key, title in owed if versions.get(key, 0) < int(title.split()[1])]

    def wrongs(self):
        return {f"record {each.id} has failed" for each in self._cis().target.troubles() if each.state == "failed"}

    def drills(self):
        return {"backfill of one record": self._process_one, "backfill tampering": self._tamper}

    def _tamper(self):
        def retitle(title):
            query = "UPDATE scrci_warehouse SET title = %s WHERE subject_key = %s RETURNING title"
            return self.rig.surely(lambda: self.rig.sql("cis", query, [title, _UNTOUCHED]))

        if not retitle("By hand"):
            return False
        self.expect_notice("a title that was changed in CIS", "verify", lambda: True)
        retitle(NAME)
        if (report := self.rerun("verify"))["status"] == "partial":  # Then it would have "noticed" anything.
            self.violate("false alarm", f"verify run {report['runId']} finds differences in a CIS that is right")
        return True

    def _process_one(self):
        """Beside a run that is after the same record."""
        with suppress(BadInput):
            response = self.rig.signed("POST", f"/backfill/records/{max(self._counted, default=0)}")
            return self.rig.answer_of("POST /backfill/records/{id}", response)
        return False

    def finish(self):
        self.rerun("run")
        while self._release():
            self.rerun("run")

    def judge(self):
        postgres.ensure_database(self.rig.home, "cis_undisturbed")
        cis, undisturbed = self._cis(), self._cis("cis_undisturbed")
        versions = cis.sql("SELECT subject_key, title, version FROM scrci_proposal WHERE subject_key LIKE '90.%'")
        self.compare("edits", _counting(self._history), [row[:2] for row in versions])
        if misplaced := [row for row in versions if row[1] != f"{NAME} {row[2]}"]:
            self.violate("out of order", f"{len(misplaced)} edits are not the version that they should be")

        apply_one_at_a_time(undisturbed.reset(), self._history)
        self.compare("rows that one edit at a time gives", _rows(undisturbed), _rows(cis))


def _counting(changes):
    subjects = (change.get("new", {}) for change in changes)
    return [(each["subjectKey"], each["title"]) for each in subjects if each.get("subjectKey", "").startswith("90.")]


def _rows(cis):
    return [(table, row) for table, rows in cis.contents().items() for (row,) in rows]
