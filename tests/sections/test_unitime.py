import time

import httpx
import pytest
from lxml import etree

from campussync.core.failures import Redacted
from campussync.core.http import Reply, TooLarge
from campussync.flows.sections.adapters.unitime.client import Exchange, first_error
from campussync.flows.sections.sample import unitime_target
from tests.sections.conftest import hold_of

ENGLISH = 10021  # ENGL 101 is classes 10021 to 10024, and none of them is combined.
SEND = Exchange.send


class UniTime:
    def __init__(self, server, site):
        self.server, self.site = server, site
        self.catalog(empty=True)
        self.faults()
        self.configure()

    def configure(self, flow=None, **keys):
        target = (
            unitime_target(self.server.home)
            | {"password": self.server.home.password, "replace_limit_ranges": True}
            | keys
        )
        self.site.configure(target={key: value for key, value in target.items() if value}, **(flow or {}))

    def catalog(self, **catalog):
        self.server.samples("PUT", "/sections/_catalog", catalog)

    def faults(self, *faults):
        self.server.samples("PUT", "/sections/_faults", {"faults": [{"call": "import", **fault} for fault in faults]})

    def requests(self, call="import"):
        return self.server.samples("GET", "/sections/_faults")["calls"].get(call, 0)

    def edit(self, class_id, **edit):
        self.server.samples("PUT", "/sections/_class", {"id": class_id, **edit})

    def instructors(self, class_id):
        return [dict(each.attrib) for each in self.find(f"//class[@id='{class_id}']/instructor")]

    def post(self, offerings):
        document = f'<offerings campus="MAIN" year="2026" term="Fall" incremental="true">{offerings}</offerings>'
        home = self.server.home
        url = f"{home.samples_url}/sections/UniTime/api/exchange"
        httpx.post(url, content=document, params={"token": home.password}, trust_env=False).raise_for_status()

    def find(self, path, session="MAIN Fall 2026"):
        offerings = self.server.samples("GET", "/sections/_offerings").get(session, {})
        return etree.fromstring(f"<all>{''.join(offerings.values())}</all>").xpath(path)


@pytest.fixture
def unitime(sample_server, new_site):
    server = UniTime(sample_server, new_site)
    run = new_site.run()
    assert (run.status, run.counts["upserted"]) == ("succeeded", 300), run
    server.faults()
    return server


def test_sections_become_classes_of_whole_offerings(unitime):
    assert (unitime.find("count(//class)"), unitime.find("count(//class)", "NORTH Fall 2026")) == (216, 24)
    [class_] = unitime.find("offering[@id='BIOL-101']/config/class[@suffix='001']")
    assert [(child.tag, *child.attrib.values()) for child in class_] == [
        ("time", "MW", "0800", "0850", "Full Term"),
        ("room", "SCI", "101"),
        ("instructor", "E700000", "true", "100", "Unknown Name"),
        ("meetsWith", "2268-001001-1-1-001"),
        ("meetsWith", "2268-001002-1-1-001"),
    ]
    assert set(unitime.find("offering[@id='CHEM-101']//meeting/@days")) == {"TR", "F"}
    assert unitime.find("offering[@id='CHEM-101']//class[meeting]/@booked") == ["45"]  # 48, less three holidays.


def test_one_change_sends_its_whole_offering_and_spares_all_others(unitime, new_site):
    new_site.change("""UPDATE ps_class_tbl SET enrl_cap = 99, descr = E'<A & "B">\\x0b'""", ENGLISH)
    new_site.source.execute("CALL move_class('2268', 10005, 'LIB-B12')")
    assert (new_site.run().status, unitime.requests()) == ("succeeded", 4)
    assert unitime.find("offering[@id='ENGL-101']//class/@limit") == ["99", "30", "36", "42"]
    assert unitime.find("offering[@id='ENGL-101']/course/@title") == ['<A & "B">']
    assert unitime.find("count(//room[@building='LIB'][@roomNbr='B12'])") == 3
    assert unitime.find("count(//class)") == 216
    new_site.change("UPDATE ps_class_mtg_pat SET stnd_mtg_pat = 'X'", ENGLISH)
    assert (new_site.run().counts["upserted"], unitime.requests()) == (0, 4)


def test_cancelling_deleting_renumbering_and_dissolving(unitime, new_site):
    new_site.change("UPDATE ps_class_tbl SET class_stat = 'X'", 10002)
    new_site.delete(10003, *range(ENGLISH, ENGLISH + 4))
    new_site.change("UPDATE ps_class_tbl SET catalog_nbr = '900'", 10013)
    new_site.source.execute("DELETE FROM ps_sctn_cmbnd WHERE (strm, sctn_combined_id) = ('2268', '0002')")
    new_site.source.execute("DELETE FROM ps_audit_ad_astra7 WHERE class_nbr IN (10045, 10049)")
    assert new_site.run().counts["deleted"] == 5
    assert unitime.find("offering[@id='BIOL-101']//class/@cancelled") == ["false", "true", "false"]
    assert unitime.find("offering[@id='ENGL-101']") == []
    assert unitime.find("//class[@id='2268-001003-1-1-001']/../../@id") == ["MATH-900"]
    assert unitime.find("count(//class[meetsWith])") == 15


def test_a_skipped_offering_is_parked_although_the_answer_was_200(unitime, new_site):
    unitime.catalog(subjects=["BIOL", "CHEM", "ENVS"])
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10002, ENGLISH)
    run = new_site.run()
    assert (run.status, run.counts["upserted"], run.counts["parked"]) == ("partial", 1, 4)
    assert {row["detail"] for row in new_site.call("parked")} == {"There is no subject area ENGL."}
    unitime.catalog()
    assert (new_site.run().status, unitime.find("count(//class[@limit=99])")) == ("succeeded", 2)


def test_a_move_whose_old_offering_was_skipped_is_finished_later(unitime, new_site):
    unitime.catalog(subjects=["ART"])
    new_site.change("UPDATE ps_class_tbl SET subject = 'ART', catalog_nbr = '900'", ENGLISH)
    assert new_site.run().status == "partial"
    new_site.ledger.execute("DELETE FROM section_debts WHERE class_number <> %s", [ENGLISH])
    unitime.catalog()
    assert new_site.run().status == "succeeded"
    assert unitime.find("//class[@id='2268-001005-1-1-001']/../../@id") == ["ART-900"]


def test_an_unknown_room_or_session_parks_only_its_own_sections(unitime, new_site):
    new_site.change("UPDATE ps_class_mtg_pat SET facility_id = 'GYM1'", ENGLISH)
    new_site.change("UPDATE ps_class_tbl SET campus = 'EAST'", 10014)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH + 1)
    new_site.run()
    parked = {row["classNumber"]: row["detail"] for row in new_site.call("parked")}
    assert (parked.keys(), parked[ENGLISH]) == ({ENGLISH, 10014}, "GYM 1")
    assert "no such academic session" in parked[10014]
    assert unitime.find("count(//class[@limit=99])") == 1


def test_correcting_the_sessions_frees_what_was_parked(sample_server, new_site):
    unitime = UniTime(sample_server, new_site)
    unitime.configure(sessions=None)
    assert new_site.run().counts["parked"] == 300
    unitime.configure()
    assert (new_site.run().status, new_site.call("parked"), unitime.find("count(//class)")) == ("succeeded", [], 216)


def test_pointing_a_loaded_term_at_another_session_is_held(unitime, new_site):
    unitime.configure(sessions={"2268": {"year": 2027, "term": "Spring"}})
    assert (new_site.run("resync", term="2268").status, unitime.requests()) == ("held", 0)


def test_nothing_is_sent_while_a_lost_request_may_still_arrive(unitime, new_site, monkeypatch):
    monkeypatch.setattr("campussync.flows.sections.steps.locking._PATIENCE_SECONDS", 0)
    unitime.faults({"commit": True, "drop": True, "times": 1})
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH)
    run = new_site.open("sync")
    with pytest.raises(Redacted):
        new_site.step(run)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 24", ENGLISH)  # As it was before, and as we last knew it there.
    assert (new_site.step(run), unitime.requests(), new_site.audit_rows()) == ("wait", 1, 2)
    new_site.ledger.execute("UPDATE section_poller SET in_flight_until = now()")
    assert (new_site.finish(run).status, unitime.find("//class[@limit=99]")) == ("succeeded", [])


@pytest.mark.parametrize("status", [200, 302, 401, 404])
def test_an_answer_without_an_import_log_acknowledges_nothing(unitime, new_site, status):
    unitime.faults({"status": status, "body": "Please sign in"})
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH)
    assert (new_site.run().status, new_site.audit_rows()) == ("failed", 1)
    unitime.faults()
    assert new_site.run().status == "succeeded"


def test_resync_refills_an_emptied_unitime_and_holds_before_a_mass_deletion(unitime, new_site, sample_server):
    unitime.configure(username=None, password=None, token=sample_server.home.password)
    assert all(finding["ok"] for finding in new_site.call("doctor"))
    unitime.catalog(empty=True)
    assert (new_site.run("resync", term="2268").status, unitime.find("count(//class)")) == ("succeeded", 216)
    new_site.delete(*range(10141, 10241))
    assert (new_site.run("resync", term="2268").status, unitime.find("count(//class)")) == ("held", 216)


def test_an_offering_keeps_the_classes_that_the_filter_hides(sample_server, new_site):
    unitime = UniTime(sample_server, new_site)
    sessions = {"2268": {"year": 2026, "term": "Fall", "campus": "MAIN"}}
    new_site.change("UPDATE ps_class_tbl SET campus = 'NORTH'", ENGLISH)
    unitime.configure({"terms": ["2268"]}, sessions=sessions)
    new_site.run()
    unitime.configure({"terms": ["2268"], "campuses": ["MAIN"]}, sessions=sessions)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH + 1)
    assert (new_site.run().counts["parked"], unitime.find("count(//class)")) == (0, 240)
    assert unitime.find("count(//class[@limit=99])") == 1


def test_odd_text_stays_text_in_the_document_and_in_the_log_that_quotes_it(unitime, new_site):
    unitime.catalog(subjects=["BIOL", "CHEM", "ENVS", "MATH"])
    for title, number in (("Unable to commit </p>", ENGLISH), ("It''s\r\n<b>&amp; ]]> \N{GRINNING FACE}", 10013)):
        new_site.change(f"UPDATE ps_class_tbl SET descr = '{title}'", number)
    new_site.change("UPDATE ps_class_mtg_pat SET facility_id = E'<G&\\x01\\n-1'", 10014)
    new_site.run()
    parked = {row["classNumber"]: row["detail"] for row in new_site.call("parked")}
    assert (parked.keys(), parked[10014]) == ({10014, *range(ENGLISH, ENGLISH + 4)}, "<G& 1")
    assert unitime.find("offering[@id='MATH-101']/course/@title") == ["It's <b>&amp; ]]> \N{GRINNING FACE}"]


def test_too_large_a_combination_parks_its_offerings_and_leaves_them_as_they_were(unitime, new_site, monkeypatch):
    monkeypatch.setattr("campussync.flows.sections.adapters.unitime.planning.LARGEST_COMBINATION", 3)
    new_site.source.execute("INSERT INTO ps_sctn_cmbnd VALUES ('COLL1', '2268', '1', '0001', 10002)")
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10003, ENGLISH)
    counts = new_site.run().counts
    assert (counts["parked"], counts["upserted"], unitime.find("count(//class)")) == (12, 1, 216)
    new_site.source.execute("DELETE FROM ps_sctn_cmbnd WHERE class_nbr = 10002")
    assert (new_site.run().status, unitime.find("count(//class[@limit=99])")) == ("succeeded", 2)


def test_a_mistyped_time_parks_its_own_offering_and_changes_nothing(unitime, new_site):
    before = etree.tostring(*unitime.find("offering[@id='ENGL-101']"))
    new_site.change("UPDATE ps_class_mtg_pat SET meeting_time_end = '1900-01-01 01:00'", ENGLISH)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH + 1, 10014)
    counts, parked = new_site.run().counts, new_site.call("parked")
    assert (counts["parked"], counts["upserted"], unitime.requests()) == (4, 1, 1)
    assert parked[0]["detail"].startswith("ENGL 101 001: MW 10:00-01:00")
    assert etree.tostring(*unitime.find("offering[@id='ENGL-101']")) == before


def test_a_database_error_in_one_offering_loses_no_class_and_no_other_change(unitime, new_site):
    unitime.catalog(locked=["ENGL-101"])
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH, ENGLISH + 1)
    new_site.change("UPDATE ps_class_tbl SET class_stat = 'X'", 10018)
    assert (new_site.run().counts["parked"], unitime.find("count(//class)")) == (2, 216)
    assert unitime.find("//class[@cancelled='true']/@booked") == ["0"]
    unitime.catalog()
    assert (new_site.run().status, unitime.find("count(//class[@limit=99])")) == ("succeeded", 2)


def test_new_offerings_that_share_a_request_with_a_bad_one_all_arrive(sample_server, new_site):
    unitime = UniTime(sample_server, new_site)
    unitime.configure({"terms": ["2268"]}, components={"SEM": "Sem"})
    unitime.catalog(locked=["ART-102"])
    new_site.change("UPDATE ps_class_tbl SET ssr_component = 'SEM'", ENGLISH)
    new_site.change("UPDATE ps_class_tbl SET ssr_component = 'DIS'", 10013)
    assert (new_site.run().counts["parked"], unitime.find("count(//class)")) == (12, 204)
    details = {row["section"][:-4]: row["detail"] for row in new_site.call("parked")}
    assert "SchedulingSubpart.itype" in details["ENGL 101"]
    assert "no instructional type Dis" in details["MATH 101"]
    assert "Lock wait timeout" in details["ART 102"]


def test_a_clean_log_is_not_believed_without_the_export(unitime, new_site, monkeypatch):
    monkeypatch.setattr(Exchange, "send", lambda *_, **__: None)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH)
    new_site.change("UPDATE ps_class_mtg_pat SET facility_id = 'SCI7'", 10014)
    new_site.delete(10018)
    assert (new_site.run().counts["parked"], {row["cause"] for row in new_site.call("parked")}) == (
        3,
        {"UniTime accepted its offering, but does not show the change."},
    )
    monkeypatch.setattr(Exchange, "send", SEND)
    assert (new_site.run().status, new_site.run("verify").counts["different"]) == ("succeeded", 0)


def test_bookings_follow_cancelling_reopening_and_unscheduling(unitime, new_site):
    def after(statement):
        new_site.change(statement, ENGLISH)
        assert new_site.run().status == "succeeded"
        [class_] = unitime.find("//class[@id='2268-001005-1-1-001']")
        return class_.get("booked"), class_.get("nbrRooms"), class_.get("studentScheduling")

    assert after("UPDATE ps_class_tbl SET class_stat = 'X'") == ("0", "1", "true")
    assert after("UPDATE ps_class_tbl SET class_stat = 'T'") == ("29", "1", "false")
    assert after("UPDATE ps_class_mtg_pat SET facility_id = ' '") == ("29", "1", "false")
    assert after("UPDATE ps_class_mtg_pat SET mon = 'N', wed = 'N'") == ("0", "1", "false")
    assert unitime.find("//class[@id='2268-001005-1-1-001']/time") == []
    assert after("UPDATE ps_class_tbl SET class_stat = 'A'") == ("0", "1", "true")
    assert after("UPDATE ps_class_mtg_pat SET mon = 'Y', wed = 'Y'") == ("29", "1", "true")
    assert after("UPDATE ps_class_mtg_pat SET end_dt = '2026-09-30'") == ("11", "1", "true")
    assert after("UPDATE ps_class_mtg_pat SET start_dt = '2026-10-19', end_dt = '2026-12-18'") == ("15", "1", "true")
    assert unitime.find("//class[@id='2268-001005-1-1-001']/@pattern") == ["Week 9-16"]


def test_names_rooms_and_links_come_from_the_extras(sample_server, new_site):
    unitime = UniTime(sample_server, new_site)
    unitime.configure({"extras": ["names", "facilities", "links"], "terms": ["2268"]})
    new_site.source.execute("INSERT INTO ps_facility_tbl VALUES ('COLL1', '0042', '2001-01-01', 'LIB', 'B12')")
    new_site.change("UPDATE ps_class_mtg_pat SET facility_id = '0042'", ENGLISH)
    new_site.change("UPDATE ps_class_tbl SET associated_class = 2", ENGLISH + 1, ENGLISH + 3)
    assert new_site.run().status == "succeeded"
    assert unitime.find("//class[room/@roomNbr='B12']/instructor/@lname") == ["Teacher 6"]
    assert unitime.find("offering[@id='ENGL-101']//class[class/@type='Lab']/@suffix") == ["002"]


def timetablers_offering(unitime, limit=24, course="ENGL"):
    """ENGL 101 001 as a timetabler would have made it, beside a class and a configuration that PeopleSoft lacks."""
    unitime.post(f"""
        <offering offered="true"><course subject="{course}" courseNbr="101" controlling="true" title="Writing 1"/>
        <config name="1" limit="24"><subpart type="Lec" minPerWeek="100"/>
            <class type="Lec" suffix="1" limit="{limit}" scheduleNote="Bring a pen">
                <time days="MW" startTime="1000" endTime="1050"/><room building="LIB" roomNbr="121"/>
                <instructor id="E700006" lead="true"/>
            </class><class type="Lec" suffix="77" limit="5"/>
        </config>
        <config name="Evening" limit="9"><subpart type="Lec" minPerWeek="100"/>
            <class type="Lec" suffix="90" limit="9"/></config>
        </offering>""")
    return unitime.find("//class[@unnamed]/@uid")


def test_a_cut_over_that_would_overwrite_is_held_with_its_plan(sample_server, new_site):
    unitime = UniTime(sample_server, new_site)
    identities = timetablers_offering(unitime, limit=10)
    dry = new_site.run("resync", term="2268", dryRun=True)
    assert (dry.status, dry.counts["overwritten"], dry.counts["created"], dry.counts["kept"]) == ("held", 1, 239, 2)
    for arguments in ({"action": "sync"}, {"action": "resync", "term": "2268"}):
        held = new_site.run(**arguments)
        assert (held.status, unitime.find("count(//class)")) == ("held", 3)
    assert "--term 2268 --allow-overwrites 1 " in held.error_message
    assert "capacity: 10 becomes 24" in held.error_detail
    assert new_site.run("resync", term="2268", allowOverwrites=1, reason="cut-over").status == "succeeded"
    assert sorted(unitime.find("//class[@unnamed]/@uid")) == sorted(identities)
    assert unitime.find("//class[@scheduleNote='Bring a pen']/@limit") == ["24"]
    assert new_site.run("verify", term="2268").counts["different"] == 0


def test_a_cut_over_adopts_what_agrees_and_is_held_for_what_would_be_lost(sample_server, new_site):
    unitime = UniTime(sample_server, new_site)
    timetablers_offering(unitime)
    assert new_site.run("resync", term="2268", dryRun=True).counts["adopted"] == 1
    new_site.change("UPDATE ps_class_mtg_pat SET facility_id = ' '", ENGLISH)
    dry = new_site.run("resync", term="2268", dryRun=True)
    assert (dry.status, dry.counts["lost"]) == ("held", 1)
    unitime.configure({"target_owns": ["rooms"]})
    assert new_site.run("resync", term="2268").counts["adopted"] == 1
    assert unitime.find("//class[@unnamed]/room/@roomNbr") == ["121"]


def test_a_class_made_in_unitime_after_cut_over_parks_its_offering_alone(sample_server, new_site):
    unitime = UniTime(sample_server, new_site)
    new_site.forget_audit()
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 98", 10014)
    new_site.run()
    timetablers_offering(unitime, limit=10)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10014, ENGLISH)
    counts = new_site.run().counts
    assert (counts["upserted"], counts["parked"], unitime.find("count(//class[@limit=10])")) == (1, 4, 1)


ASSISTANT = {"id": "T1", "lead": "false", "share": "30", "responsibility": "TA", "lname": "Unknown Name"}
NO_ID = {"lname": "Visitor", "lead": "true"}


@pytest.fixture
def english(sample_server, new_site):
    """The timetabler's ENGL 101, and a term with just one section of another course."""
    unitime = UniTime(sample_server, new_site)
    new_site.delete(*{*range(10001, 10241)} - {10014, *range(ENGLISH, ENGLISH + 4)})
    new_site.forget_audit()
    timetablers_offering(unitime)
    return unitime


def test_instructors_that_a_class_does_not_display_are_kept_and_follow_peoplesoft(english, new_site):
    english.edit("ENGL 101 Lec 1", hide=True, instructors=[{"id": "E700006", "lead": "true"}, ASSISTANT])
    english.edit("ENGL 101 Lec 77", hide=True, instructors=[ASSISTANT])
    run = new_site.run("resync", term="2268")
    assert (run.status, run.counts["adopted"]) == ("succeeded", 1)
    for statement, people in (("UPDATE ps_class_instr SET emplid = 'E9'", ["E9"]), ("DELETE FROM ps_class_instr", [])):
        new_site.change(statement, ENGLISH)
        assert new_site.run().status == "succeeded"
        assistant, *others = english.instructors("ENGL 101 Lec 1")
        assert (assistant, [each["id"] for each in others]) == (ASSISTANT, people)
    assert english.instructors("ENGL 101 Lec 77") == [ASSISTANT]
    assert new_site.run("verify", term="2268").counts["different"] == 0


def test_a_hidden_instructor_whom_peoplesoft_lacks_holds_the_cut_over(english, new_site):
    english.edit("ENGL 101 Lec 1", hide=True)
    new_site.change("DELETE FROM ps_class_instr", ENGLISH)
    dry = new_site.run("resync", term="2268", dryRun=True)
    assert (dry.status, dry.counts["lost"]) == ("held", 1)


@pytest.mark.parametrize("class_id", ["ENGL 101 Lec 1", "ENGL 101 Lec 77"])
def test_an_instructor_with_no_external_id_parks_the_offering_until_given_one(english, new_site, class_id):
    english.edit(class_id, instructors=[{"id": "E700006", "lead": "true"}, NO_ID])
    dry = new_site.run("resync", term="2268", dryRun=True)
    assert (dry.status, dry.counts["lost"]) == ("held", 1)
    assert "give the instructor an external id" in new_site.run("resync", term="2268").error_detail
    run = new_site.run("resync", term="2268", allowOverwrites=1, reason="cut-over")
    assert (run.counts["parked"], run.counts.get("lost", 0), english.find("count(//class)")) == (4, 0, 4)
    assert new_site.run().status == "partial"
    assert all(f"from {class_id}," in row["detail"] for row in new_site.call("parked"))
    assert NO_ID in english.instructors(class_id)
    english.edit(class_id, instructors=[{"id": "E700006", "lead": "true"}, ASSISTANT])
    assert (new_site.run().status, new_site.call("parked")) == ("succeeded", [])


def test_a_configuration_that_does_not_change_keeps_an_instructor_with_no_external_id(english, new_site):
    english.edit("ENGL 101 Lec 90", instructors=[NO_ID])
    assert new_site.run("resync", term="2268").status == "succeeded"
    assert (english.find("count(//class)"), english.instructors("ENGL 101 Lec 90")) == (7, [NO_ID])


def test_classes_that_share_a_suffix_keep_their_own_hidden_instructors(english, new_site):
    english.post("""<offering offered="true"><course subject="ENGL" courseNbr="101" controlling="true"/>
        <config name="1" limit="24"><class type="Lec" suffix="77" limit="5"/>
        <class id="twin" type="Lec" suffix="77" limit="5"/></config></offering>""")
    english.edit("twin", hide=True, instructors=[ASSISTANT])
    assert new_site.run("resync", term="2268").status == "succeeded"
    assert (english.instructors("twin"), english.instructors("ENGL 101 Lec 77")) == ([ASSISTANT], [])


def test_only_an_offering_that_can_hide_instructors_needs_the_class_info_service(unitime, new_site):
    unitime.catalog(classInfo=False)
    [fault] = [each for each in new_site.call("doctor") if not each["ok"]]
    assert "permission Api Retrieve Class Info" in fault["detail"]
    unitime.faults()
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 98", ENGLISH)
    assert (new_site.run().status, unitime.requests("class-info")) == ("succeeded", 0)
    unitime.edit("2268-001005-1-1-002", hide=True)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH, 10014)
    assert (new_site.run().status, unitime.find("count(//class[@limit=99])")) == ("partial", 1)
    assert "permission Api Retrieve Class Info" in new_site.call("parked")[0]["detail"]
    unitime.catalog()
    unitime.faults({"call": "class-info", "status": 500})
    assert (new_site.run().status, unitime.requests()) == ("partial", 0)
    assert "HTTP 500" in new_site.call("parked")[0]["detail"]
    unitime.faults()
    assert (new_site.run().status, unitime.find("count(//class[@limit=99])")) == ("succeeded", 2)


def test_time_preferences_are_kept_and_a_time_that_would_clear_them_is_parked(english, new_site):
    def lecture():
        return english.find("//class[@id='ENGL 101 Lec 1']/@timePref | //class[@id='ENGL 101 Lec 1']/time/@days")

    english.edit("ENGL 101 Lec 1", timePref="2 x 50")
    new_site.run("resync", term="2268")
    new_site.change("UPDATE ps_class_mtg_pat SET wed = 'N', fri = 'Y'", ENGLISH)
    assert (new_site.run().status, lecture()) == ("succeeded", ["2 x 50", "MF"])
    new_site.change("UPDATE ps_class_mtg_pat SET wed = 'Y'", ENGLISH)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH + 1)
    assert (new_site.run().counts["upserted"], lecture()) == (1, ["2 x 50", "MF"])
    [parked] = new_site.call("parked")
    assert "does not fit 2 x 50" in parked["detail"]
    english.edit("ENGL 101 Lec 1", timePref="3 x 50")
    assert (new_site.run().status, lecture()) == ("succeeded", ["3 x 50", "MWF"])


def test_an_exact_time_or_a_choice_of_patterns_is_not_cleared_either(english, new_site):
    def after_a_run():
        return new_site.run().status, english.find("//class[@id='ENGL 101 Lec 1']/@timePref | //*[@unnamed]/time/@days")

    english.edit("ENGL 101 Lec 1", timePref="Exact Time", marked="MW 1000")
    new_site.run("resync", term="2268")
    new_site.change("UPDATE ps_class_mtg_pat SET wed = 'N'", ENGLISH)
    assert after_a_run() == ("partial", ["Exact Time", "MW"])
    english.edit("ENGL 101 Lec 1", marked="M 1000")
    assert after_a_run() == ("succeeded", ["Exact Time", "M"])
    english.edit("ENGL 101 Lec 1", timePref="2 x 75,3 x 50", marked="")
    new_site.change("UPDATE ps_class_mtg_pat SET wed = 'Y'", ENGLISH)
    assert after_a_run() == ("partial", ["2 x 75,3 x 50", "M"])
    new_site.change("UPDATE ps_class_mtg_pat SET fri = 'Y'", ENGLISH)
    assert after_a_run() == ("succeeded", ["2 x 75,3 x 50", "MWF"])


def test_a_range_of_limits_that_is_not_peoplesofts_is_replaced_only_on_request(english, new_site):
    english.configure(replace_limit_ranges=None)
    for suffix in (77, 90):
        english.edit(f"ENGL 101 Lec {suffix}", minLimit="2")
    assert (new_site.run("resync", term="2268").counts["parked"], english.find("count(//@minLimit)")) == (4, 2)
    assert "no section for ENGL 101 Lec 77, and" in new_site.call("parked")[0]["detail"]
    english.configure()
    assert (new_site.run().status, english.find("//class[@minLimit]/@suffix")) == ("succeeded", ["90"])


def test_a_class_with_enrolments_stays_until_they_are_moved_or_given_up(english, new_site):
    new_site.run("resync", term="2268")
    adopted, ours = "ENGL 101 Lec 1", "2268-001005-1-1-002"
    for class_id in (adopted, ours):
        english.edit(class_id, enrolled="3")
    new_site.delete(ENGLISH, ENGLISH + 1)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH + 2)
    assert (new_site.run().counts["parked"], english.find("count(//class[@enrolled or @limit=99])")) == (2, 3)
    english.faults()
    assert (new_site.run().status, english.requests()) == ("partial", 0)
    english.edit(ours, enrolled="0")
    assert (new_site.run().counts["deleted"], english.find("//class[@enrolled]/@id")) == (1, [adopted])
    repair = {"term": "2268", "repair": True, "allowOverwrites": 1, "reason": "withdrawn"}
    held = new_site.run("verify", **repair, seen=[])
    assert (held.status, english.find("//class[@enrolled]/@id")) == ("held", [adopted])
    assert new_site.run("verify", **repair, seen=hold_of(held)).status == "succeeded"
    assert (english.find("//class[@enrolled]"), new_site.call("parked")) == ([], [])


def test_an_export_of_enrolments_that_is_too_large_parks_the_deletion_alone(english, new_site, monkeypatch):
    def request(exchange, method, query=None, *arguments, **options):
        if query and query.get("type") == "studentEnrollments":
            raise TooLarge("UniTime sent a reply of more than 64 MB.")
        return real(exchange, method, query, *arguments, **options)

    new_site.run("resync", term="2268")
    real = Exchange._request
    monkeypatch.setattr(Exchange, "_request", request)
    new_site.delete(ENGLISH + 1)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", 10014)
    counts = new_site.run().counts
    assert (counts["parked"], counts["upserted"], counts["deleted"]) == (1, 1, 0)


def test_an_allowance_for_one_overwrite_does_not_cover_another(english, new_site):
    english.edit("ENGL 101 Lec 1", limit="10")
    seen = hold_of(new_site.run("resync", term="2268", dryRun=True))
    english.edit("ENGL 101 Lec 1", limit="11")
    again = new_site.run("resync", term="2268", allowOverwrites=1, seen=seen, reason="cut-over")
    assert (again.status, english.find("count(//class[@limit=11])")) == ("held", 1)


def test_what_a_timetabler_does_during_another_offerings_import_survives(english, new_site, monkeypatch):
    def slow_send(*arguments, **options):
        if not english.find("//@roomRatio"):
            english.edit("2268-001003-1-1-002", roomRatio="0.50")
            time.sleep(1.1)
        return SEND(*arguments, **options)

    new_site.run("resync", term="2268")
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH, 10014)
    monkeypatch.setattr(Exchange, "send", slow_send)
    assert (new_site.run().status, english.find("//class[@limit=99]/@roomRatio")) == ("succeeded", ["0.50"])


@pytest.mark.parametrize(("edit", "exports"), [({}, 2), ({"uid": "999999"}, 3), ({"roomRatio": "0.50"}, 3)])
def test_a_later_export_asks_about_instructors_again_without_another_timetable(
    english, new_site, monkeypatch, edit, exports
):
    def send(*arguments, **options):
        if "sent" not in seen:
            english.edit(hidden, instructors=[*english.instructors(hidden), ASSISTANT], **edit)
        seen.append("sent")
        return SEND(*arguments, **options)

    hidden, seen, export = "2268-001003-1-1-002", [], Exchange.export
    new_site.run("resync", term="2268")
    for class_id in (hidden, "ENGL 101 Lec 1"):
        english.edit(class_id, hide=True)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH, 10014)
    monkeypatch.setattr("campussync.flows.sections.adapters.unitime.adapter._FRESH_SECONDS", -1)
    monkeypatch.setattr(Exchange, "send", send)
    monkeypatch.setattr(Exchange, "export", lambda *arguments: seen.append(arguments[-1]) or export(*arguments))
    assert (new_site.run().status, english.find("count(//class[@limit=99])")) == ("succeeded", 2)
    assert (ASSISTANT in english.instructors(hidden), seen.count("timetable")) == (True, exports)


def test_a_time_that_unitime_does_not_give_up_is_parked(english, new_site, monkeypatch):
    new_site.run("resync", term="2268")
    new_site.change("UPDATE ps_class_mtg_pat SET mon = 'N', wed = 'N'", ENGLISH)
    with monkeypatch.context() as patch:
        patch.setattr(Exchange, "unassign", lambda *_: None)
        assert new_site.run().counts["parked"] == 1
    assert (new_site.run().status, english.find("//class[@unnamed]/time")) == ("succeeded", [])
    assert english.find("count(//class[@booked > 0])") == 4


def test_verify_lists_an_edit_to_a_single_meeting_and_leaves_it(unitime, new_site):
    assert any("tmtbl.export.classMeetings" in each["detail"] for each in new_site.call("doctor"))
    unitime.catalog(classMeetings=True)
    assert not any("classMeetings" in each["detail"] for each in new_site.call("doctor"))
    unitime.edit("2268-001005-1-1-001", droppedDate="2026-08-26")
    assert new_site.run("verify", repair=True).status == "succeeded"
    [row] = new_site.call("differences")
    assert (row["field"], row["peoplesoft"], row["target"]) == ("meetings", "2026-08-26 1000-1050 LIB 121", "")
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH)
    assert (new_site.run().status, unitime.find("//class[@limit=99]/@droppedDate")) == ("succeeded", ["2026-08-26"])


def test_single_meetings_are_not_advised_where_they_would_overflow_the_export(unitime, new_site, monkeypatch):
    adapter = "campussync.flows.sections.adapters.unitime"
    monkeypatch.setattr(f"{adapter}.readiness._MOST_CLASSES_WITH_MEETINGS", 10)
    monkeypatch.setattr(f"{adapter}.client._LARGEST_EXPORT", 400_000)
    assert not any("classMeetings" in each["detail"] for each in new_site.call("doctor"))
    unitime.catalog(classMeetings=True)
    new_site.change("UPDATE ps_class_tbl SET enrl_cap = 99", ENGLISH)
    assert "classMeetings is true, set it to false" in new_site.run().error_message


def test_verify_finds_what_unitime_lost_gained_or_had_edited(unitime, new_site):
    new_site.delete(10018)
    new_site.forget_audit()
    new_site.ledger.execute("DELETE FROM section_mirror WHERE (term, class_number) = ('2268', 10018)")
    unitime.post("""<offering id="ENGL-101" offered="true">
        <course subject="ENGL" courseNbr="101" controlling="true" title="Writing 1"/>
        <config name="1" limit="1"><class id="2268-001005-1-1-001" type="Lec" suffix="001" limit="24">
        <time days="F" startTime="1000" endTime="1050"/><instructor id="E700006"/></class></config></offering>""")
    found = new_site.run("verify")
    assert (found.status, found.counts["different"]) == ("partial", 5)
    assert (new_site.run("verify", repair=True).status, unitime.find("count(//class)")) == ("succeeded", 215)
    assert unitime.find("//class[@id='2268-001005-1-1-001']/time/@days") == ["MW"]
    assert new_site.call("standing")["problems"] == []


def test_a_mass_loss_of_instructors_is_held(unitime, new_site):
    new_site.source.execute("TRUNCATE ps_class_instr")
    assert (new_site.run().status, unitime.requests()) == ("held", 0)


def test_what_the_first_release_sent_is_not_sent_again(unitime, new_site):
    new_site.ledger.execute(
        "UPDATE section_mirror SET digest = md5(id), memo = NULL, is_running = NULL, has_rooms = NULL"
    )
    new_site.change("UPDATE ps_class_mtg_pat SET stnd_mtg_pat = 'X'", ENGLISH)
    assert (new_site.run().counts["unchanged"], unitime.requests()) == (4, 0)


def test_an_error_in_the_log_is_known_by_its_colour():
    log = '<html><p style="{}">Unable to commit</p><p>Records Changed: 1</p></html>'
    errors = [first_error(Reply(200, {}, log.format(f"color: {name};").encode())) for name in ("red", "gray")]
    assert [error and error.detail for error in errors] == ["Unable to commit", None]
