import re
from datetime import datetime
from pathlib import Path

from campussync.core.errors import BadInput
from campussync.flows.ods import sample
from campussync.local import postgres
from tests.soak.drivers.base import Driver, LateCommitter
from tests.soak.drivers.ods_states import States
from tests.soak.markers import NAME, SECRET, STUDENT

_RELOADED = "saturn.spbpers"
"""Only this table is reloaded under faults, as a reload would heal a loss."""
_COMPOSITES = sorted((Path(sample.__file__).parent / "composites").glob("*.sql"))

_ADMIT = f"""
    WITH named AS (
        INSERT INTO saturn.spriden (spriden_pidm, spriden_id, spriden_last_name)
        VALUES (%(pidm)s, '{STUDENT}' || %(pidm)s %% 100000, '{NAME}')
    ), described AS (
        INSERT INTO saturn.spbpers (spbpers_pidm, spbpers_ssn) VALUES (%(pidm)s, '{SECRET}')
    )
    INSERT INTO saturn.sfrstcr (sfrstcr_term_code, sfrstcr_pidm, sfrstcr_crn, sfrstcr_user)
    VALUES ('202630', %(pidm)s, '10001', '{NAME}')
"""
_RAISE_VERSIONS = """
    WITH named AS (UPDATE saturn.spriden SET spriden_first_name = %(version)s WHERE spriden_pidm = 1)
    UPDATE saturn.spbpers SET spbpers_birth_date = date '2000-01-01' + %(version)s::int WHERE spbpers_pidm = 1
"""
_CHANGES = (
    "DELETE FROM saturn.sfrstcr WHERE sfrstcr_pidm = %(pidm)s AND sfrstcr_crn = '10001'",
    "DELETE FROM saturn.spbpers WHERE spbpers_pidm = %(pidm)s",
    "UPDATE saturn.sfrstcr SET sfrstcr_crn = '10002' WHERE sfrstcr_pidm = %(pidm)s AND sfrstcr_crn = '10001'",
    "UPDATE saturn.spriden SET spriden_last_name = spriden_last_name || 'x' WHERE spriden_pidm = %(pidm)s",
    "INSERT INTO saturn.ssrmeet VALUES ('202630', '10003', '09', NULL, NULL, 'SCI', %(pidm)s %% 3, NULL)",
)
_TAMPERINGS = (  # Of rows that the soak never writes at the source.
    ("saturn.sfrstcr", "UPDATE {} SET sfrstcr_user = 'by hand'", "sfrstcr_pidm = 7"),
    ("saturn.shrtckg", "DELETE FROM {}", "shrtckg_pidm = 7"),
    ("composite.person_detail", "UPDATE {} SET id = 'by hand'", "person_uid = 7"),
)


class Ods(Driver):
    flow, machine = "ods", "ods-refresh"
    databases = ("ods", "banner", "ods", "ledger")
    target = "ods"
    write_every = 1

    def settings(self):
        choice = self.chance.choice
        history = ["saturn.sfrstcr", *choice([[], [_RELOADED]])]
        tuning = {"batch_rows": choice([5, 20]), "chunk_mb": choice([0.05, 0.1]), "workers": choice([2, 3])}
        return tuning | {"history": history, "snapshots": {"keep": 2}}

    def prepare(self):
        self._late, self._version = LateCommitter(self.rig, "banner"), 0
        self._states, self._freezes, self._copies = States(self.rig, self.violate), {}, 0
        self._commit(_RAISE_VERSIONS, {"version": "0"})
        loaded = self.rerun("reload")
        assert loaded["status"] == "succeeded", loaded
        self.rig.proxy.after_commit["ods"] = self._states.look

    def tick_input(self, chance):
        return {"action": "refresh", "trigger": chance.choice(["schedule", "soak"])}

    def tick(self):
        if self.chance.random() < 0.04:
            self.rig.tick("ods-reload", {"tables": [_RELOADED], "trigger": "soak"}, unless_running=1)
        super().tick()

    def _commit(self, statement, values):
        self.rig.sql("banner", statement, values)
        self._states.note_source()

    def write(self):
        self._version += 1
        pidm = 1000 + 2 * self._version
        self._states.note_source()  # A fault may have cut the last write short.
        self._late.execute(_ADMIT, {"pidm": pidm + 1})
        self._states.note_source()
        self._commit(_ADMIT, {"pidm": pidm})
        self._commit(_RAISE_VERSIONS, {"version": str(self._version)})
        self._commit(self.chance.choice(_CHANGES), {"pidm": pidm - 2 * self.chance.randrange(30)})
        self.written += 9

    def versions(self):
        self._states.judge_looks()
        return {"the state of Banner that it shows": self._shown()}

    def _shown(self):
        return self._states.shown_by(self.rig.connection("ods"), "a reader")

    def shortfall(self, run):
        if run.action in ("refresh", "reload") and (behind := self._states.before(run.started) - self._shown()) > 0:
            return f"{behind} of Banner's commits"
        return None

    def judge_status(self, status):
        if status["asOf"] and self._shown() < self._states.before(datetime.fromisoformat(status["asOf"]).timestamp()):
            self.violate("false health", f"it lacks commits from before its moment, {status['asOf']}")

    def drills(self):
        return {"ods freeze": self._freeze, "ods tampering": self._tamper, "ods snapshot and restore": self._snapshot}

    def _locked(self, work):
        """With the writer held back, so that every state of the source is known."""
        with self.operator:
            return self.rig.surely(work)

    def _freeze(self):
        self._copies += 1
        name, before = f"census_{self._copies}", self._locked(self._shown)
        if self._succeeds("freeze", name=name):
            self._freezes[name] = self._locked(lambda: self._frozen(name))
            self._require_recent("freeze", self._freezes[name], before)
        self._judge_freezes()
        for old in list(self._freezes)[:-1]:
            del self._freezes[old]
            self.rig.surely(lambda: self.rig.sql("ods", f"DROP SCHEMA IF EXISTS freeze_{old} CASCADE"))  # noqa: B023
        return name in self._freezes

    def _succeeds(self, action, **arguments):
        try:
            return self.run(action, **arguments)["status"] == "succeeded"
        except BadInput:  # A start that seemed to fail has taken the name.
            return False

    def _frozen(self, name):
        return self._states.shown_by(self.rig.connection("ods"), f"the freeze {name}", f"freeze_{name}")

    def _judge_freezes(self):
        for name, state in self._freezes.items():
            if self._locked(lambda: self._frozen(name)) != state:  # noqa: B023
                self.violate("different", f"the freeze {name} has changed")

    def _require_recent(self, what, state, shown_before):
        if state < shown_before:
            self.violate("false success", f"a {what} is older than what the ODS showed before it began")

    def _snapshot(self):
        def restored():
            with postgres.connect(self.rig.home, name) as database:
                return self._states.shown_by(database, "a restored snapshot")

        self._copies += 1
        name, before = f"restored_{self._copies}", self._locked(self._shown)
        went_well = self._succeeds("snapshot") and self._succeeds("restore", to=name)
        if went_well:
            self._require_recent("snapshot", self._locked(restored), before)
        self.rig.surely(lambda: self.rig.sql("postgres", f"DROP DATABASE IF EXISTS {name} WITH (FORCE)"))
        return went_well

    def _tamper(self):
        def shown():
            return self.rig.sql("ods", f"SELECT t::text FROM {relation} AS t WHERE {rows} ORDER BY 1")

        relation, edit, rows = self.chance.choice(_TAMPERINGS)
        right = self.rig.surely(shown)
        self.rig.surely(lambda: self.rig.sql("ods", f"{edit.format(relation)} WHERE {rows}"))
        self.expect_repair(f"an edit of {relation}", "verify", lambda: shown() != right)
        return True

    def restored(self, database, note):
        super().restored(database, note)
        self._freezes.clear()

    def usual_run(self, stack):
        return "refresh", {}

    def recover(self, database):
        self.rerun("adopt")

    def finish(self):
        with self.operator:
            self._states.note_source()
            self._late.commit()
            self._states.note_source()
        self.rerun("refresh")

    def judge(self):
        self._states.judge_looks()
        self._judge_freezes()
        current = "SELECT (to_jsonb(t) - '{valid_from,valid_to}'::text[])::text FROM saturn_history.sfrstcr AS t"
        self.compare(
            "current versions in the history",
            self.rig.sql("banner", "SELECT to_jsonb(t)::text FROM saturn.sfrstcr AS t"),
            self.rig.sql("ods", f"{current} WHERE valid_to IS NULL"),
        )
        for table in sample.TABLES:
            rows = f"SELECT (to_jsonb(t) - %s::text)::text FROM {table} AS t"
            self.compare(
                f"rows of {table}", self.rig.sql("banner", rows, ["spbpers_ssn"]), self.rig.sql("ods", rows, [""])
            )
        for file in _COMPOSITES:
            definition = re.sub("--.*", "", file.read_text()).partition(";")[0]
            expected = self.rig.sql("banner", f"SELECT to_jsonb(t)::text FROM ({definition}) AS t")
            found = self.rig.sql("ods", f"SELECT to_jsonb(t)::text FROM composite.{file.stem} AS t")
            self.compare(f"rows of {file.stem}", expected, found)
