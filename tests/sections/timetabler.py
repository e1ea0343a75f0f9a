"""What only UniTime's pages can do to a class of ENGL 990, and what its database then holds. A class is its suffix."""

import shlex
import subprocess
from typing import NamedTuple

from lxml import etree


class Stored(NamedTuple):
    is_assigned: bool
    bookings: int
    instructors: int
    limits: tuple[int, int]
    students: int
    exact_time: str | None


class OfSample:
    def __init__(self, server):
        self._samples = server.samples

    def hide_instructors(self, suffix):
        self._edit(suffix, hide=True)

    def drop_external_ids(self, suffix):
        self._edit(suffix, instructors=[{"lname": "Visitor"} for _ in self._class(suffix).iterfind("instructor")])

    def set_minimum_limit(self, suffix, limit):
        self._edit(suffix, minLimit=str(limit))

    def enrol_a_student(self, suffix):
        self._edit(suffix, enrolled="1")

    def require_exact_time(self, suffix, days, time):
        self._edit(suffix, timePref="Exact Time", marked=f"{days} {time}")

    def cancel_meeting(self, suffix, day):
        self._edit(suffix, droppedDate=str(day))

    def allow_class_info(self, is_allowed):
        self._samples("PUT", "/sections/_catalog", {"classInfo": is_allowed})

    def export_meetings(self):
        self._samples("PUT", "/sections/_catalog", {"classMeetings": True})

    def stored(self, suffix):
        if (class_ := self._class(suffix)) is None:
            return None
        return Stored(
            bool(class_.xpath("time | meeting")),
            int(class_.get("booked")) - ("droppedDate" in class_.attrib),
            len(class_.findall("instructor")),
            (int(class_.get("minLimit", class_.get("limit"))), int(class_.get("limit"))),
            int(class_.get("enrolled", 0)),
            class_.get("marked") if class_.get("timePref") == "Exact Time" else None,
        )

    def _class(self, suffix):
        offerings = "".join(self._samples("GET", "/sections/_offerings")["MAIN Fall 2026"].values())
        path = f"offering[course[@subject='ENGL'][@courseNbr='990']]//class[@suffix={suffix}]"
        return next(iter(etree.fromstring(f"<all>{offerings}</all>").xpath(path)), None)

    def _edit(self, suffix, **edit):
        self._samples("PUT", "/sections/_class", {"id": self._class(suffix).get("id"), **edit})


DAY_BITS = {day: 64 >> position for position, day in enumerate("MTWRFSU")}
FIND_CLASS = """
    SET @class = NULL;
    SELECT c.uniqueid, o.uniqueid, s.uniqueid INTO @class, @course, @session
    FROM class_ c
    JOIN scheduling_subpart p ON p.uniqueid = c.subpart_id
    JOIN instr_offering_config f ON f.uniqueid = p.config_id
    JOIN course_offering o ON o.instr_offr_id = f.instr_offr_id
    JOIN subject_area a ON a.uniqueid = o.subject_area_id
    JOIN sessions s ON s.uniqueid = a.session_id
    WHERE (s.academic_year, a.subject_area_abbreviation, o.course_nbr) = ('2010', 'ENGL', '990')
      AND c.class_suffix + 0 = {suffix};
"""
STORED = """
    SELECT (SELECT count(*) FROM assignment WHERE class_id = @class),
           (SELECT count(*) FROM meeting m JOIN event e ON e.uniqueid = m.event_id
            WHERE e.class_id = @class AND m.approval_status = 1),
           (SELECT count(*) FROM class_instructor WHERE class_id = @class),
           expected_capacity, max_expected_capacity,
           (SELECT count(*) FROM student_class_enrl WHERE class_id = @class),
           (SELECT max(preference) FROM time_pref p JOIN time_pattern t ON t.uniqueid = p.time_pattern_id
            WHERE owner_id = @class AND t.name = 'Exact Time')
    FROM class_ WHERE uniqueid = @class
"""


class OfDatabase:
    """UniTime sees these edits only if its second-level cache is off."""

    def __init__(self, client):
        self._client = shlex.split(client)

    def hide_instructors(self, suffix):
        self._sql("UPDATE class_ SET display_instructor = 0 WHERE uniqueid = @class", suffix)

    def drop_external_ids(self, suffix):
        self._sql(
            """UPDATE departmental_instructor SET external_uid = NULL
               WHERE uniqueid IN (SELECT instructor_id FROM class_instructor WHERE class_id = @class)""",
            suffix,
        )

    def set_minimum_limit(self, suffix, limit):
        self._sql(f"UPDATE class_ SET expected_capacity = {limit} WHERE uniqueid = @class", suffix)

    def enrol_a_student(self, suffix):
        self._sql(
            """INSERT INTO student_class_enrl (uniqueid, student_id, class_id, course_offering_id, timestamp)
               SELECT -@class, min(uniqueid), @class, @course, now() FROM student WHERE session_id = @session""",
            suffix,
        )

    def require_exact_time(self, suffix, days, time):
        slot = (int(time[:2]) * 60 + int(time[2:])) // 5
        self._sql(
            f"""DELETE FROM time_pref WHERE owner_id = @class;
                INSERT INTO time_pref (uniqueid, owner_id, pref_level_id, preference, time_pattern_id)
                SELECT -@class, @class, l.uniqueid, '{sum(map(DAY_BITS.get, days))},{slot}', t.uniqueid
                FROM time_pattern t, preference_level l
                WHERE (t.session_id, t.name, l.pref_prolog) = (@session, 'Exact Time', 'R')""",
            suffix,
        )

    def cancel_meeting(self, suffix, day):
        self._sql(
            f"""UPDATE meeting SET approval_status = 3
                WHERE meeting_date = '{day}' AND event_id IN (SELECT uniqueid FROM event WHERE class_id = @class)""",
            suffix,
        )

    def allow_class_info(self, is_allowed):
        old, new = ("Withheld", "ApiRetrieveClassInfo")[:: 1 if is_allowed else -1]
        self._sql(f"UPDATE rights SET value = '{new}' WHERE value = '{old}'")

    def export_meetings(self):
        """UniTime reads tmtbl.export.classMeetings when it starts, so it has to be true already."""

    def stored(self, suffix):
        if not (row := self._sql(STORED, suffix).split()):
            return None
        assignments, bookings, instructors, least, most, students = map(int, row[:-1])
        return Stored(assignments > 0, bookings, instructors, (least, most), students, _exact_time(row[-1]))

    def _sql(self, statement, suffix=0):
        script = FIND_CLASS.format(suffix=suffix) + statement
        return subprocess.run(self._client, input=script, stdout=subprocess.PIPE, text=True, check=True).stdout


def _exact_time(preference):
    if preference == "NULL":
        return None
    bits, slot = map(int, preference.split(","))
    return "".join(day for day, bit in DAY_BITS.items() if bits & bit) + f" {slot // 12:02}{slot % 12 * 5:02}"
