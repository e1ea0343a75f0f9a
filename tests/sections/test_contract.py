"""The targets' contract.

The UniTime tests use the sample, unless CAMPUSSYNC_TEST_UNITIME_URL names a real one with the woebegon sample data,
as in http://user:password@127.0.0.1:8080/UniTime. They change its courses ENGL 990 and SOC 990. The login needs both
of the permissions in docs/unitime.md, which also describes CAMPUSSYNC_TEST_UNITIME_SQL.
"""

import os
from dataclasses import replace
from datetime import date, time, timedelta
from typing import ClassVar
from urllib.parse import unquote, urlsplit

import pytest
from lxml import etree

from campussync.core.errors import PermanentError
from campussync.flows.sections import settings as flow_settings
from campussync.flows.sections.adapters.unitime.settings import Session
from campussync.flows.sections.contract import Driver, TargetContract, moved
from campussync.flows.sections.sample import unitime_target
from campussync.flows.sections.target import RecordTarget
from tests.sections.timetabler import OfDatabase, OfSample

REAL = urlsplit(os.environ.get("CAMPUSSYNC_TEST_UNITIME_URL", ""))
OTHER_SUBJECT = "SOC" if REAL.hostname else "HIST"


class InMemory(RecordTarget):
    held: ClassVar = {}

    def identity(self):
        return "memory"

    def read(self, keys):
        return {key: self.held[key] for key in keys if key in self.held}

    def keys_in(self, term):
        return [key for key in self.held if key.term == term]

    def save(self, sections, deletions):
        self.held.update({key: section for key, section in sections.items() if section.capacity != 666})
        for key in deletions:
            del self.held[key]
        return {}


@pytest.fixture
def memory(monkeypatch):
    monkeypatch.setitem(flow_settings._BUILT_IN, "memory", f"{__name__}:InMemory")
    InMemory.held.clear()
    return {"kind": "memory"}


def test_a_sites_target_gets_the_guards_the_read_back_and_verify(new_site, memory):
    new_site.configure(target=memory)
    assert (new_site.run().counts["upserted"], len(InMemory.held)) == (300, 300)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 666", 10002)
    new_site.source.execute("CALL move_class('2268', 10005, 'LIB9')")
    assert new_site.run().counts["upserted"] == 3
    assert [row["cause"] for row in new_site.call("parked")] == ["The target accepted it, but does not show it."]
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 6", 10002)
    InMemory.held.clear()
    assert (new_site.run("verify", repair=True).counts["repaired"], len(InMemory.held)) == (300, 300)
    new_site.delete(*range(10141, 10241))
    assert (new_site.run().status, len(InMemory.held)) == ("held", 300)


class TestRecordTarget(TargetContract):
    @pytest.fixture
    def settings(self, memory):
        return memory


class TestDatabase(TargetContract):
    @pytest.fixture
    def settings(self, cluster, monkeypatch):
        from campussync.local import postgres

        monkeypatch.setenv("CAMPUSSYNC_LOCAL", "true")
        postgres.ensure_database(cluster.home, "sections_contract")
        return {"kind": "database", "url": cluster.home.database_url("sections_contract")}


@pytest.mark.slow
@pytest.mark.unitime
class TestUniTime(TargetContract):
    @pytest.fixture
    def settings(self, sample_server, monkeypatch):
        monkeypatch.setenv("CAMPUSSYNC_LOCAL", "true")
        if not REAL.hostname:
            sample_server.samples("PUT", "/sections/_catalog", {"empty": True})
            sample_server.samples("PUT", "/sections/_faults", {})
            return unitime_target(sample_server.home) | {"password": sample_server.home.password}
        return {
            "kind": "unitime",
            "url": REAL._replace(netloc=REAL.netloc.rpartition("@")[2]).geturl(),
            "username": unquote(REAL.username or "admin"),
            "password": unquote(REAL.password or "admin"),
            "sessions": {"2268": {"year": 2010, "term": "Fal", "campus": "woebegon"}},
        }

    @pytest.fixture
    def rooms(self):
        return ("EDUC101", "EDUC102") if REAL.hostname else ("SCI101", "SCI102")

    @pytest.fixture
    def dates(self):
        return (date(2010, 8, 23), date(2010, 12, 11)) if REAL.hostname else (date(2026, 8, 24), date(2026, 12, 11))

    @pytest.fixture
    def by_hand(self, settings):
        """Imports offerings as they are written, and returns the first error and the export of ENGL 990."""

        def send(*offerings):
            with Driver(settings).target() as target:
                session = Session(*target.settings.session_of("2268", "MAIN"))
                documents = list(map(etree.fromstring, offerings))
                error = target.exchange.send(session, documents, with_links=False) if documents else None
                export = target.exchange.export(session, "offerings")
            return error, next(iter(export.xpath("offering[course[@subject='ENGL'][@courseNbr='990']]")), None)

        yield send
        for subject in ("ENGL", OTHER_SUBJECT):
            send(f'<offering offered="true" action="delete">{course(subject)}</offering>')

    @pytest.fixture
    def timetabler(self, sample_server):
        if not REAL.hostname:
            return OfSample(sample_server)
        return OfDatabase(os.environ.get("CAMPUSSYNC_TEST_UNITIME_SQL") or pytest.skip("It needs UniTime's database."))

    def test_a_bad_time_makes_unitime_delete_the_classes_after_it(self, by_hand):
        by_hand(offering(lecture(1), lecture(2)))
        error, export = by_hand(offering(lecture(1, '<time days="M" startTime="2200" endTime="0100"/>'), lecture(2)))
        assert ("Invalid time" in error.detail, export.xpath(".//class/@suffix")) == (True, ["1"])

    def test_an_unknown_type_fails_the_request(self, by_hand):
        assert "itype" in by_hand(offering(lecture(1)).replace("Lec", "Sem"))[0].detail

    def test_a_time_without_a_room_needs_none_unless_it_says_so(self, by_hand):
        _, export = by_hand(offering(lecture(1, '<time days="M" startTime="0800" endTime="0850"/>')))
        assert export.xpath(".//class/@nbrRooms") == ["0"]

    def test_what_would_fail_half_way_is_never_sent(self, driver, course, key, section, dates, by_hand):
        before = etree.tostring(by_hand()[1])
        for bad in (
            moved(section, end_time=time(1)),
            moved(section, end_time=time(8, 33)),
            moved(section, start_date=dates[1], end_date=dates[0]),
            moved(section, end_date=date(2099, 1, 1)),
            replace(section, component="SEM"),
        ):
            assert driver.write(course | {key: replace(bad, capacity=5)}).rejected.keys() == course.keys()
        assert etree.tostring(by_hand()[1]) == before

    def test_what_timetablers_added_survives_and_an_adopted_class_can_go(self, driver, key, section, by_hand):
        nested = '<class type="Lab" suffix="1" limit="9"/>'
        by_hand(
            f"""<offering offered="true">{course("ENGL")}{course(OTHER_SUBJECT, "false")}
            <config name="1" limit="20"><subpart type="Lec" minPerWeek="150"/>
                <class type="Lec" suffix="1" limit="7" scheduleNote="Note" studentScheduling="false"/></config>
            <config name="2" limit="9">
                <subpart type="Lec" minPerWeek="50"><subpart type="Lab" minPerWeek="50"/></subpart>
                {lecture(5, nested)}</config></offering>"""
        )
        assert driver.write({key: section}).rejected.keys() == {key}
        assert driver.write({key: section}, overwrite=True).overwritten.keys() == {key}
        export = by_hand()[1]
        [adopted] = export.xpath("config[@name='1']/class")
        assert [adopted.get(name) for name in ("id", "limit", "scheduleNote", "studentScheduling")] == [
            *("ENGL 990 Lec 1", "20", "Note", "false")
        ]
        assert driver.write({}, [key]).deleted == {key}
        export = by_hand()[1]
        assert (len(export.findall("course")), export.xpath("config//class/@suffix")) == (2, ["5", "1"])

    def test_class_info_lists_the_instructors_of_a_class_in_the_timetable(self, driver, by_hand):
        by_hand(offering(lecture(1, '<instructor id="100" share="40" lead="false"/>'), lecture(2)))
        with driver.target() as target:
            timetable = target.exchange.export(target.settings.session_of("2268", "MAIN"), "timetable")
            ids = (timetable.xpath(f"class[@subject='ENGL'][@courseNbr='990'][@suffix={n}]/@id") for n in (1, 2))
            taught, untaught = (target.exchange.class_info(*each) for each in ids)
        [instructor] = taught["instructors"]
        assert [instructor[name] for name in ("externalId", "percentShare", "lead")] == ["100", 40, False]
        assert "instructors" not in untaught

    def test_a_configuration_that_lists_no_class_keeps_them_all(self, by_hand):
        assert by_hand(offering(lecture(1, '<instructor id="100" share="100"/>'), lecture(2)))[0] is None
        error, export = by_hand(f'<offering offered="true">{course("ENGL")}<config name="1" limit="20"/></offering>')
        assert (error, len(export.findall(".//class")), export.xpath(".//instructor/@id")) == (None, 2, ["100"])

    def test_an_adopted_offering_can_be_deleted(self, driver, key, section, by_hand):
        by_hand(offering(lecture(1)).replace("<class ", '<class enrolled="3" '))  # Only the sample reads that.
        driver.write({key: section}, overwrite=True)
        assert (driver.write({}, [key], overwrite=True).deleted, by_hand()[1]) == ({key}, None)

    def test_the_last_class_of_a_cross_listed_offering_goes_alone(self, driver, key, section, by_hand):
        by_hand(offering(lecture(1)).replace("<config", course(OTHER_SUBJECT, "false") + "<config"))
        driver.write({key: section}, overwrite=True)
        assert driver.write({}, [key]).deleted == {key}
        assert (len((export := by_hand()[1]).findall("course")), export.xpath(".//class")) == (2, [])

    def test_a_course_that_was_not_offered_becomes_so(self, driver, key, section, by_hand):
        by_hand(f'<offering offered="false">{course("ENGL")}</offering>')
        assert driver.write({key: section}).upserted == {key}
        assert by_hand()[1].xpath("config/class/@id") == [key.id]

    def test_a_class_changes_its_component_or_its_course(self, driver, course, key, sibling, section, by_hand):
        lab = course | {key: replace(section, component="LAB")}
        assert (driver.write(lab).upserted, driver.differences(lab)) == ({key}, set())
        assert driver.write(lab | {key: replace(lab[key], subject=OTHER_SUBJECT)}).upserted == {key}
        assert by_hand()[1].xpath("config/class/@id | config/subpart/@type") == ["Lec", sibling.id]

    @pytest.mark.parametrize("is_adopted", [False, True])
    def test_a_class_that_loses_its_time_loses_its_assignment_and_bookings_alone(
        self, driver, key, sibling, section, by_hand, timetabler, is_adopted
    ):
        if is_adopted:
            by_hand(offering(lecture(1), lecture(2)))
        both = {key: section, sibling: moved(section, days="TR")}
        driver.write(both, overwrite=True)
        before, other = timetabler.stored(1), timetabler.stored(2)
        assert (before.is_assigned, before.bookings > 40) == (True, True)
        assert driver.write(both | {key: replace(section, meetings=[])}).upserted == {key}
        assert (timetabler.stored(1), timetabler.stored(2)) == (before._replace(is_assigned=False, bookings=0), other)
        assert (driver.write(both).upserted, timetabler.stored(1)) == ({key}, before)

    @pytest.mark.parametrize("is_adopted", [False, True])
    def test_a_class_with_a_student_goes_only_on_request(
        self, driver, key, sibling, section, by_hand, timetabler, is_adopted
    ):
        if is_adopted:
            by_hand(offering(lecture(1), lecture(2)))
        driver.write({key: section, sibling: section}, overwrite=True)
        timetabler.enrol_a_student(1)
        written = driver.write({}, [key, sibling])
        assert (written.rejected.keys(), written.deleted) == ({key}, {sibling})
        assert (timetabler.stored(1).students, timetabler.stored(2)) == (1, None)
        assert (driver.write({}, [key], overwrite=True).deleted, timetabler.stored(1)) == ({key}, None)

    def test_a_cancelled_meeting_is_reported_and_kept(self, driver, course, key, section, dates, timetabler):
        timetabler.export_meetings()
        with driver.target() as target:
            if "classMeetings" in (target.probe() or "") and REAL.hostname:
                pytest.skip("It needs tmtbl.export.classMeetings.")
        assert driver.differences(course) == set()
        booked = timetabler.stored(1).bookings
        timetabler.cancel_meeting(1, dates[0] + timedelta(2))
        assert driver.differences(course) == {(key, "meetings", "targetOwned")}
        assert driver.write(course | {key: replace(section, capacity=21)}).upserted == {key}
        assert timetabler.stored(1).bookings == booked - 1

    def test_an_exact_time_is_kept(self, driver, course, key, section, rooms, timetabler):
        odd = moved(section, days="TR", start_time=time(9, 5), end_time=time(10, 10))
        timetabler.require_exact_time(1, "MWF", "0830")
        assert driver.write(course | {key: odd}).rejected.keys() == {key}
        assert timetabler.stored(1).exact_time == "MWF 0830"
        timetabler.require_exact_time(1, "TR", "0905")
        for wanted in (course | {key: odd}, course | {key: moved(odd, room=rooms[1])}):
            assert (driver.write(wanted).upserted, driver.differences(wanted)) == ({key}, set())
            assert timetabler.stored(1).exact_time == "TR 0905"

    def test_a_class_moves_between_times_that_fit_no_pattern(self, driver, key, section, timetabler):
        for days, hour, meetings in (("TR", 9, range(28, 33)), ("F", 13, range(13, 17))):
            wanted = {key: moved(section, days=days, start_time=time(hour, 5), end_time=time(hour + 1, 10))}
            assert (driver.write(wanted).upserted, driver.differences(wanted)) == ({key}, set())
            assert timetabler.stored(1).bookings in meetings

    def test_the_doctor_finds_a_missing_permission(self, driver, course, timetabler):
        timetabler.allow_class_info(False)
        try:
            with driver.target() as target, pytest.raises(PermanentError, match="Api Retrieve Class Info"):
                target.probe()
        finally:
            timetabler.allow_class_info(True)
        with driver.target() as target:
            assert "No class" not in (target.probe() or "")

    def test_undisplayed_instructors_are_kept(self, driver, course, key, section, by_hand, timetabler):
        for suffix in (1, 2):
            timetabler.hide_instructors(suffix)
        assert driver.differences(course) == set()
        assert driver.write(course | {key: replace(section, capacity=21)}).upserted == {key}
        assert [timetabler.stored(suffix).instructors for suffix in (1, 2)] == [1, 1]
        assert by_hand()[1].xpath(".//instructor") == []

    def test_an_instructor_with_no_external_id_is_kept(self, driver, key, section, by_hand, timetabler):
        by_hand(offering(lecture(1), lecture(2, '<instructor id="E990009" share="100"/>')))
        timetabler.drop_external_ids(2)
        assert "no external id" in driver.write({key: section}, overwrite=True).rejected[key].cause
        assert timetabler.stored(2).instructors == 1

    def test_a_range_of_limits_is_replaced_only_on_request(self, driver, key, section, by_hand, timetabler):
        by_hand(offering(lecture(1), lecture(2)))
        timetabler.set_minimum_limit(2, 5)
        assert "range of limits" in driver.write({key: section}, overwrite=True).rejected[key].cause
        assert timetabler.stored(2).limits == (5, 20)
        driver.settings |= {"replace_limit_ranges": True}
        assert driver.write({key: section}, overwrite=True).upserted == {key}
        assert timetabler.stored(2).limits == (20, 20)


def course(subject, controlling="true"):
    return f'<course subject="{subject}" courseNbr="990" controlling="{controlling}" title="Contract"/>'


def lecture(suffix, inside=""):
    return f'<class type="Lec" suffix="{suffix}" limit="20">{inside}</class>'


def offering(*classes):
    config = f'<config name="1" limit="20"><subpart type="Lec" minPerWeek="150"/>{"".join(classes)}</config>'
    return f'<offering offered="true">{course("ENGL")}{config}</offering>'
