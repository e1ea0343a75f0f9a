"""What the readers give, judged by the LMS after an import."""

from tests.roster.files import ONEROSTER, document, group, member, members, person, school, zipped


def cached(site):
    return [key for [key] in site.ledger.execute("SELECT key FROM roster_parse_cache ORDER BY kind, key")]


def test_records_that_are_skipped_as_unchanged_are_still_counted_and_compared(site):
    site.load(*school())
    site.call("reset_filter", reason="test", disown=True)
    site.sql("TRUNCATE lms.memberships")
    report = site.load(*school(2), person("P4", more="<demographics><bday>x</bday></demographics>"))
    assert site.seats() == {"G1 P1 learner", "G1 P2 learner"}
    assert (report["status"], cached(site)) == ("succeeded", ["G1", "P2"])
    again = site.load(*school(2), person("P4", more="<demographics><bday>x</bday></demographics>"))
    assert site.outcome(again) == ("succeeded", {})
    assert [record for record, *_ in site.problems(again)] == ["person P4"]


def test_records_past_a_full_cache_are_still_imported(site, monkeypatch):
    monkeypatch.setattr("campussync.flows.roster.planning.parse_cache._MOST_RECORDS", 3)
    site.load(*school(8))
    assert (len(cached(site)), len(site.seats())) == (3, 8)
    assert site.outcome(site.load(*school(8))) == ("succeeded", {})


def test_the_same_bytes_are_read_again_when_the_feeds_settings_change(site):
    content = document(group("G0"), group("G1", begin="01/02/2026"))
    for order in ("mdy", "dmy"):
        site.configure(date_order=order)
        report = site.load(content=content)
    assert report["counts"]["groups"].get("updated") == 1


def test_a_second_source_with_a_known_id_changes_neither_the_person_nor_their_classes(site):
    site.load(*school(), group("G2"))
    other = person("P3", "Other", username="other").replace(">sis<", ">hr<")
    report = site.load(*school()[:-1], other, group("G2"), school()[-1], members("G2", "P3", "P2"))
    assert report["status"] == "partial"
    assert site.sql("SELECT username FROM lms.persons WHERE sis_id = 'P3'") == [("p3",)]
    assert site.seats() == {"G1 P1 learner", "G1 P2 learner", "G1 P3 learner", "G2 P2 learner"}


def test_of_two_enrolments_in_one_class_the_current_one_counts(site):
    rows = ["classSourcedId,userSourcedId,role,beginDate,endDate", "C1,U1,student,2020-01-01,2098-01-01"]
    rows += ["C1,U1,student,2099-01-01,2099-06-01", "C1,U1,student,2019-01-01,2019-06-01\n"]
    site.load(content=zipped(ONEROSTER | {"enrollments.csv": "\n".join(rows)}))
    assert "2098-01-01" in str(site.sql("SELECT to_jsonb(m) FROM lms.memberships m"))


def test_a_group_that_comes_in_parts_is_whole_in_the_lms(site, monkeypatch):
    monkeypatch.setattr("campussync.flows.roster.sources.values.MOST_MEMBERS", 500)
    keys = [f"P{number}" for number in range(4000)]
    records = *map(person, keys), group("G1"), members("G1", *map(member, keys))
    site.load(*records)
    assert len(site.seats()) == 4000
    assert site.outcome(site.load(*records)) == ("succeeded", {})
