from functools import partial

from lxml import etree

from campussync.flows.sections.sample import unitime_target
from tests.soak.chaos import SERVICE_TIMEOUT
from tests.soak.drivers.base import Driver, LateCommitter, Timeline
from tests.soak.markers import NAME, STUDENT

_KEY = "strm, crse_id, crse_offer_nbr, session_code, class_section"
_OFFER = f"""
    WITH offered AS (
        INSERT INTO ps_class_tbl ({_KEY}, class_nbr, subject, catalog_nbr, descr, enrl_cap)
        VALUES ('2268', %(number)s, 1, '1', '001', %(number)s, 'ART', %(number)s, '{NAME}', 10) RETURNING {_KEY}
    ), planned AS (
        INSERT INTO ps_class_mtg_pat ({_KEY}, class_mtg_nbr, facility_id, mon, meeting_time_start, meeting_time_end)
        SELECT *, 1, 'SCI101', 'Y', '1900-01-01 08:00', '1900-01-01 08:50' FROM offered
    )
    INSERT INTO ps_class_instr ({_KEY}, class_mtg_nbr, instr_assign_seq, emplid)
    SELECT *, 1, 1, '{STUDENT}' || %(number)s FROM offered
"""
_RAISE_VERSION = "UPDATE ps_class_tbl SET enrl_cap = enrl_cap + 1 WHERE strm = '2268' AND class_nbr = %s"
_DISSOLVE = "DELETE FROM ps_sctn_cmbnd WHERE (strm, class_nbr) = ('2268', %s)"
_COMBINE = """
    INSERT INTO ps_sctn_cmbnd (strm, session_code, sctn_combined_id, class_nbr) VALUES ('2268', '1', '0001', %s)
"""

_TAMPERINGS = (
    "UPDATE scheduling.sections SET capacity = 777 WHERE course_id = '20001'",
    "DELETE FROM scheduling.instructors WHERE section_id LIKE '2268-20001-%'",
    "UPDATE scheduling.meetings SET room = 'GYM1' WHERE section_id LIKE '2268-20001-%'",
)
_OFFERED = f"""
    SELECT concat_ws('-', {_KEY}) FROM ps_class_tbl
    WHERE class_nbr > 20000 AND (class_nbr <= %s OR (crse_id IN (SELECT crse_id FROM ps_audit_ad_astra7)) IS NOT TRUE)
"""

# Each gives a section's id, capacity, rooms, instructors and number of partners.
_IN_PEOPLESOFT = f"""
    SELECT concat_ws('-', {_KEY}), enrl_cap,
           array_agg(DISTINCT nullif(facility_id, ' ')), array_agg(DISTINCT nullif(emplid, ' ')),
           (SELECT greatest(count(*) - 1, 0) FROM ps_sctn_cmbnd own JOIN ps_sctn_cmbnd USING (strm, sctn_combined_id)
            WHERE (own.strm, own.class_nbr) = (c.strm, c.class_nbr))
    FROM ps_class_tbl c LEFT JOIN ps_class_mtg_pat USING ({_KEY}) LEFT JOIN ps_class_instr USING ({_KEY})
    GROUP BY {_KEY}, enrl_cap, class_nbr
"""
_IN_SCHEDULING = """
    SELECT id, capacity, ARRAY(SELECT room FROM scheduling.meetings WHERE section_id = id),
           ARRAY(SELECT person_id FROM scheduling.instructors WHERE section_id = id),
           (SELECT greatest(count(*) - 1, 0) FROM scheduling.cross_lists own
            JOIN scheduling.cross_lists USING (cross_list) WHERE own.section_id = id)
    FROM scheduling.sections
"""


class Sections(Driver):
    flow = machine = "sections"
    runs_at_once = 2

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._to_unitime = self.plan.scheduling == "unitime"
        self.databases = ("peoplesoft", "ledger") + (() if self._to_unitime else ("scheduling", "scheduling"))
        self.target = None if self._to_unitime else "scheduling"
        self.calls = ("import",) if self._to_unitime else ()

    def settings(self):
        unitime = unitime_target(self.rig.services.home) | {"timeout": SERVICE_TIMEOUT}
        return {"poll_interval": self.chance.choice([0.3, 0.5])} | ({"target": unitime} if self._to_unitime else {})

    def prepare(self):
        self._late, self._number = LateCommitter(self.rig, "peoplesoft"), 20_000
        self._committed = Timeline(0)
        self.rerun("sync")

    def usual_run(self, stack):
        return "sync", {}

    def recover(self, database):
        super().recover(database)
        self.rerun("verify", repair=True)  # As `sections adopt` does.

    def tick_input(self, chance):
        return chance.choice([{"action": "poll", "seconds": 4}, {"action": "sync", "trigger": "soak"}])

    def write(self):
        self._number += 1
        self._late.execute(_OFFER, {"number": self._number})
        self._committed.note(self._number - 1)
        with self.rig.database("peoplesoft") as source:
            source.execute(_RAISE_VERSION, [self.chance.randrange(10002, 10005)])
            # It moves the whole combination, and audits only this class.
            source.execute("CALL move_class('2268', 10041, %s)", [f"LIB{self.chance.randrange(100, 999)}"])
            if not source.execute(_DISSOLVE, [partner := self.chance.choice((10005, 10009))]).rowcount:
                source.execute(_COMBINE, [partner])
            if self._number % 25 == 0:
                for table in ("ps_class_instr", "ps_class_mtg_pat", "ps_class_tbl"):
                    source.execute(f"DELETE FROM {table} WHERE crse_id = %s", [str(self._number - 20)])
        self.written += 4

    def _offerings(self):
        sessions = self.rig.services.call("GET", "/sections/_offerings")
        return [xml for offerings in sessions.values() for xml in offerings.values()]

    def versions(self):
        if self._to_unitime:
            return {row[0]: row[1] for xml in self._offerings() if '"BIOL-101"' in xml for row in _classes(xml)}
        return dict(
            self.rig.sql("scheduling", "SELECT id, capacity FROM scheduling.sections WHERE course_id = '001000'")
        )

    def _lacking(self, owed_up_to):
        """Of the sections that are written only once: those up to that number, and those that left the audit table."""
        owed = {key for (key,) in self.rig.sql("peoplesoft", _OFFERED, [owed_up_to])}
        if self._to_unitime:
            return owed - {row[0] for xml in self._offerings() for row in _classes(xml)}
        return owed - {key for (key,) in self.rig.sql("scheduling", "SELECT id FROM scheduling.sections")}

    def shortfall(self, run):
        lacking = self._lacking(self._committed.before(run.started) if run.action == "sync" else 0)
        return lacking and f"section {min(lacking)}"

    def wrongs(self):
        return {f"section {key} is neither in the target nor on its way" for key in self._lacking(0)}

    def drills(self):
        return {"sections tampering": self._tamper}

    def _tamper(self):
        def shown():
            return [row for row in self._in_target() if row[0].startswith("2268-20001-")]

        if not (right := self.rig.surely(shown)):
            return False
        if not self._to_unitime:
            self.rig.surely(partial(self.rig.sql, "scheduling", self.chance.choice(_TAMPERINGS)))
        elif self.chance.random() < 0.5:
            self.rig.services.in_unitime(right[0][0], limit="777")
        else:
            self.rig.services.call("PUT", "/sections/_class", {"id": right[0][0], "instructors": [{"id": "BYHAND"}]})
        self.expect_repair("an edit in the scheduling system", "verify", lambda: shown() != right)
        return True

    def finish(self):
        self._late.commit()
        self.rerun("sync")

    def _in_target(self):
        if self._to_unitime:
            return [_plain(row) for xml in self._offerings() for row in _classes(xml)]
        return [_plain(row) for row in self.rig.sql("scheduling", _IN_SCHEDULING)]

    def judge(self):
        self.compare("sections", map(_plain, self.rig.sql("peoplesoft", _IN_PEOPLESOFT)), self._in_target())


def _classes(offering):
    for each in etree.fromstring(offering).iter("class"):
        places = each.xpath("room | meeting")
        rooms = [place.get("building") + (place.get("roomNbr") or place.get("room")) for place in places]
        yield (
            each.get("id"),
            int(each.get("limit")),
            rooms,
            each.xpath("instructor/@id"),
            len(each.findall("meetsWith")),
        )


def _plain(row):
    key, capacity, rooms, instructors, partners = row
    return key, capacity, partners, *sorted({*rooms, *instructors} - {None})
