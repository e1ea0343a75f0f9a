"""Moodle, judged by its own state: the sample always, and a real one when CAMPUSSYNC_TEST_MOODLE_URL is set."""

import time
from contextlib import closing
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import pytest

from campussync.flows.roster.contract import TargetContract
from tests.roster.files import group, member, members, person
from tests.roster.moodle_site import REAL_URL, SITES, Moodle, settings_of

CLEAN = ("succeeded", {})
STUDENT, TEACHER, ASSISTANT = 5, 3, 4
PEOPLE = [person(key) for key in ("~s1", "~s2", "~t1")]
MULTILANG = '<span lang="en" class="multilang">Hi</span><span lang="fr" class="multilang">Salut</span>'


@pytest.mark.moodle
@pytest.mark.skipif(not REAL_URL, reason="needs CAMPUSSYNC_TEST_MOODLE_URL and CAMPUSSYNC_TEST_MOODLE_TOKEN")
class TestRealMoodle(TargetContract):
    @pytest.fixture
    def target_settings(self, monkeypatch):
        monkeypatch.setenv("CAMPUSSYNC_LOCAL", "true")
        return settings_of("real", None)


@pytest.fixture(params=SITES)
def moodle(request, site):
    site.target = settings_of(request.param, site.stack)
    site.configure()

    def configure(**keys):
        site.target |= keys
        site.configure()

    def load(*records, **options):
        report = site.load(*map(moodle.own, records), **options)
        return site.approve(report) if report["status"] == "held" else report

    def is_right_after(*records):
        report = load(*records)
        assert report["status"] == "succeeded", site.problems(report) or report
        assert site.outcome(checked := site.run("reconcile")) == CLEAN, site.problems(checked)

    with closing(Moodle(site.target)) as moodle:
        moodle.configure, moodle.load, moodle.is_right_after = configure, load, is_right_after
        yield moodle


def day(text, end=False):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) + 86399 * end


def with_more(record, more):
    return record.replace("</group>", f"{more}</group>").replace("</role>", f"{more}</role>")


def in_cohort(key, name):
    return with_more(member(key), f"<extension><cohort>{name}</cohort></extension>")


def test_ordinary_people_and_titles_get_in(moodle):
    logins = {"~a": "~O'Brien", "~b": "~josé.núñez", "~c": "~a+b@example.edu", "~d": "~mary ann"}
    people = [person(key, username=login) for key, login in logins.items()]
    people += [person("~e", email=" "), person("~f", email="not an address"), person("~g", "", given="Sukarno")]
    people += [person("~h", "A" * 120, given="a&lt;b"), person("~i", email="~home@example.org")]
    people += [person("~j", email="~Home@example.org")]
    titles = {"~K": "Children <5 years", "~L": "N" * 300, "~M": MULTILANG, "~N": 'R&D: "Q" &amp; A, x < y'}
    moodle.is_right_after(*people, *(group(key, escape(title), code="~same") for key, title in titles.items()))
    assert [moodle.user(key)["username"] for key in logins] == ["~obrien", "~jose.nunez", "~ab@example.edu", "~maryann"]
    assert all(moodle.user(key)["email"].endswith("@no-email.invalid") for key in ("~e", "~f", "~j"))
    assert (moodle.user("~g")["lastname"], moodle.user("~h")["lastname"]) == (".", "A" * 100)
    assert moodle.user("~a")["auth"] == "manual"
    stored = ["Children &lt;5 years", "N" * 254, MULTILANG, titles["~N"]]
    assert [moodle.course(key)["fullname"] for key in titles] == stored
    assert [moodle.course(key)["shortname"] for key in ("~K", "~L")] == ["~same", "~same [~L]"]


def test_a_stand_in_gives_way_once_the_address_is_free(moodle, site):
    sister = person("~b", email="~home@example.org")
    moodle.is_right_after(person("~a", email="~home@example.org"), sister)
    moodle.load(person("~a"), sister)
    assert site.outcome(site.run("reconcile", repair=True)) == ("succeeded", {"persons updated": 1})
    assert moodle.user("~b")["email"] == "~home@example.org"


def test_undo_shows_only_the_courses_that_the_import_hid(moodle, site):
    moodle.load(group("~A"), group("~B"), group("~C"))
    moodle.edit_course("~A", visible=0)
    assert site.run("undo", runId=moodle.load(group("~C"))["runId"])["status"] == "succeeded"
    assert [moodle.course(key)["visible"] for key in ("~A", "~B")] == [0, 1]


def test_moodle_itself_refuses_what_the_rules_make_fit(moodle):
    def code(function, table, row):
        return moodle.call(function, **{table: [row]}).get("errorcode")

    user = {"username": "~u", "firstname": "A", "lastname": "B", "email": "~u@example.org", "password": "aA1!aA1!xy"}
    unfit = [{"username": "o'brien"}, {"email": ""}, {"email": "a@b"}, {"lastname": ""}, {"firstname": "a<b"}]
    assert {code("core_user_create_users", "users", user | each) for each in unfit} == {"invalidparameter"}
    assert code("core_user_create_users", "users", user | {"lastname": "A" * 101}) == "dmlwriteexception"
    moodle.load(*PEOPLE, group("~C"))
    course = {"fullname": "x", "shortname": "~x", "categoryid": 1}
    unfit = {
        "invalidparameter": {"fullname": "Children <5 years"},
        "shortnametaken": {"shortname": "~C"},
        "courseidnumbertaken": {"idnumber": "~C"},
        "dmlwriteexception": {"fullname": "N" * 255},
        "nostartdatenoenddate": {"enddate": 5},
    }
    assert [code("core_course_create_courses", "courses", course | each) for each in unfit.values()] == list(unfit)
    edits = {"useremailduplicate": {"email": "~S2@example.org"}, "dmlwriteexception": {"username": "~s2"}}
    for expected, edit in edits.items():
        answer = moodle.call("core_user_update_users", users=[{"id": moodle.user("~s1")["id"], **edit}])
        assert answer["warnings"][0]["warningcode"] == expected


def test_hand_edits_survive_a_change_to_other_fields(moodle):
    dates = {"begin": "2027-01-10", "end": "2027-05-10"}
    moodle.load(*PEOPLE, group("~C", **dates), members("~C", "~s1", "~s2"))
    moodle.edit_user("~s1", username="~mine", suspended=1)
    moodle.edit_course("~C", shortname="~own", visible=0, startdate=day("2027-01-03"))
    row = {"userid": moodle.user("~s2")["id"], "courseid": moodle.course("~C")["id"], "roleid": STUDENT, "suspend": 1}
    moodle.call("enrol_manual_enrol_users", enrolments=[row])
    later = group("~C", "New title", begin="2027-01-10", end="2027-06-01")
    report = moodle.load(
        person("~s1", "New"), *PEOPLE[1:], later, members("~C", "~s1", member("~s2", end="2099-01-01"))
    )
    assert report["status"] == "succeeded"
    assert {"lastname": "New", "username": "~mine", "suspended": True}.items() <= moodle.user("~s1").items()
    kept = {"shortname": "~own", "visible": 0, "startdate": day("2027-01-03")}
    assert (kept | {"fullname": "New title", "enddate": day("2027-06-01", True)}).items() <= moodle.course("~C").items()
    assert "~s2" not in moodle.access("~C")


def test_enrolments_outside_their_dates_and_managing_roles_reconcile_clean(moodle):
    listed = (
        member("~s1", begin="2099-01-15"),
        member("~s2", end="2020-01-01"),
        member("~t1", "05"),
        member("~t1", "07"),
    )
    moodle.is_right_after(*PEOPLE, group("~C"), members("~C", *listed))
    assert moodle.access("~C") == {}


def test_access_outside_an_enrolments_dates_is_repaired(moodle, site):
    listed = member("~s1", begin="2099-01-15"), member("~s2", end="2020-01-01"), "~t1"
    moodle.load(*PEOPLE, group("~C"), members("~C", *listed))
    for key in ("~s1", "~s2"):
        row = {"userid": moodle.user(key)["id"], "courseid": moodle.course("~C")["id"], "roleid": STUDENT}
        moodle.call("enrol_manual_enrol_users", enrolments=[row])
    assert len(moodle.access("~C")) == 3
    assert site.outcome(site.run("reconcile", repair=True)) == ("succeeded", {"memberships updated": 2})
    assert (moodle.access("~C"), site.outcome(site.run("reconcile"))) == ({"~t1": [STUDENT]}, CLEAN)


def test_the_dates_and_category_that_the_feed_gives_a_course_are_reconciled(moodle, site):
    dates = {"begin": "2027-01-10", "end": "2027-05-10"}
    places = group("~T", type="Term", **dates), group("~D", type="Department")
    moodle.is_right_after(*places, group("~A", parent="~D", term="~T", **dates), group("~B", term="~T"))
    moodle.edit_course("~A", categoryid=1, startdate=day("2027-01-03"), enddate=0)
    moodle.edit_course("~B", categoryid=1, startdate=day("2027-01-03"), enddate=0)
    assert site.outcome(site.run("reconcile", repair=True)) == ("succeeded", {"groups updated": 1})
    assert [(moodle.course(key)["startdate"], moodle.course(key)["enddate"]) for key in ("~A", "~B")] == [
        (day("2027-01-10"), day("2027-05-10", True)),
        (day("2027-01-03"), 0),
    ]
    assert (moodle.category_path("~A"), site.outcome(site.run("reconcile"))) == (["~D"], CLEAN)


def test_a_cut_over_moves_a_course_and_undo_moves_it_back_or_says_why_not(moodle, site):
    units = group("~D", type="Department"), group("~E", type="Department")
    moodle.load(*units, group("~A", parent="~D"), group("~B"))
    site.call("reset_filter", reason="as at a cut-over", disown=True)
    report = moodle.load(*units, group("~A", parent="~E"), group("~B", parent="~E"))
    assert (moodle.category_path("~A"), moodle.category_path("~B")) == (["~E"], ["~E"])
    undo = site.run("undo", runId=report["runId"])
    undo = site.approve(undo) if undo["status"] == "held" else undo
    [(record, cause, _)] = site.problems(undo)
    assert (moodle.category_path("~A"), record, "move it back" in cause) == (["~D"], moodle.own("group ~B"), True)


def test_courses_follow_their_term_department_and_the_sites_patterns(moodle):
    moodle.configure(title="{title} ({term})", short_name="{code}-{term_code}", new_courses="hidden")

    def records(end):
        org = "<org><orgunit>~Science</orgunit><orgunit>Physics</orgunit></org>"
        term = group("~T", "Spring", code="27S", type="Term", begin="2027-01-10", end=end)
        sections = [with_more(group(key, "Optics", parent="~CAT", term="~T"), org) for key in ("~A", "~B")]
        return term, group("~CAT", type="Course"), *sections, group("~U", "Undated")

    moodle.is_right_after(*records("2027-05-10"))
    made = {"fullname": "Optics (Spring)", "shortname": "~A-27S", "visible": 0, "startdate": day("2027-01-10")}
    assert made.items() <= moodle.course("~A").items()
    assert (moodle.course("~CAT"), moodle.category_path("~B")) == (None, ["~Science", "Physics"])
    assert (moodle.course("~U")["fullname"], time.time() - moodle.course("~U")["startdate"] < 2 * 86400) == (
        "Undated",
        True,
    )
    moodle.edit_course("~B", visible=1, startdate=day("2027-01-10"), enddate=day("2027-07-01"))
    moodle.is_right_after(*records("2027-05-20"))
    assert [moodle.course(key)["enddate"] for key in ("~A", "~B")] == [day("2027-05-20", True), day("2027-07-01")]


def test_a_catalogue_entry_gets_a_course_once_it_has_members(moodle):
    moodle.is_right_after(*PEOPLE, group("~C", type="Course"))
    assert moodle.course("~C") is None
    moodle.is_right_after(*PEOPLE, group("~C", type="Course"), members("~C", "~s1"))
    assert moodle.access("~C") == {"~s1": [STUDENT]}


def test_cohorts_are_groups(moodle):
    moodle.is_right_after(
        *PEOPLE, group("~C"), members("~C", in_cohort("~s1", "Lab A"), in_cohort("~s2", "Lab A"), "~t1")
    )
    assert moodle.groups("~C") == {"Lab A": {"~s1", "~s2"}}
    moodle.is_right_after(*PEOPLE, group("~C"), members("~C", in_cohort("~s1", "Lab B"), in_cohort("~t1", "Lab A")))
    assert moodle.groups("~C") == {"Lab A": {"~t1"}, "Lab B": {"~s1"}}


def _cross_list(*sections):
    return group("~X"), members("~X", *(member(each, idtype=2) for each in sections))


def test_cross_listed_sections_share_one_course_and_can_part_again(moodle):
    teacher, base = member("~t1", "02"), [*PEOPLE, group("~A"), group("~B")]
    moodle.is_right_after(*base, members("~A", "~s1", teacher), members("~B", "~s2", teacher), *_cross_list("~A", "~B"))
    assert (moodle.course("~A"), moodle.course("~B")) == (None, None)
    assert moodle.access("~X") == {"~s1": [STUDENT], "~s2": [STUDENT], "~t1": [TEACHER]}
    assert moodle.groups("~X") == {"~A": {"~s1", "~t1"}, "~B": {"~s2", "~t1"}}

    moodle.is_right_after(*base, members("~A", "~s2"), members("~B", "~s1", teacher), *_cross_list("~A", "~B"))
    assert moodle.access("~X") == {"~s1": [STUDENT], "~s2": [STUDENT], "~t1": [TEACHER]}
    assert moodle.groups("~X") == {"~A": {"~s2"}, "~B": {"~s1", "~t1"}}

    moodle.is_right_after(*base, members("~A", "~s2"), members("~B", teacher), *_cross_list("~A"))
    assert (moodle.access("~X"), moodle.access("~B")) == ({"~s2": [STUDENT]}, {"~t1": [TEACHER]})


def test_sections_that_are_cross_listed_later_keep_their_own_courses_too(moodle):
    base = [*PEOPLE, group("~A"), group("~B"), members("~A", "~s1")]
    moodle.load(*base, members("~B", "~s2"))
    moodle.is_right_after(*base, members("~B", "~s2"), *_cross_list("~A", "~B"))
    assert (moodle.groups("~X"), moodle.access("~B")) == ({"~A": {"~s1"}, "~B": {"~s2"}}, {"~s2": [STUDENT]})
    moodle.is_right_after(*base, *_cross_list("~A", "~B"))
    assert (moodle.access("~X"), moodle.access("~B")) == ({"~s1": [STUDENT]}, {})


def test_a_cross_list_that_was_only_an_empty_course_is_merged_on_request(moodle, site):
    base = [*PEOPLE, group("~A"), members("~A", "~s1")]
    moodle.load(*base, group("~X"))
    [(_, cause, _)] = site.problems(moodle.load(*base, *_cross_list("~A")))
    assert ("reshape_existing" in cause, moodle.access("~X")) == (True, {})
    moodle.configure(reshape_existing=True)
    moodle.is_right_after(*base, *_cross_list("~A"))
    assert moodle.access("~X") == {"~s1": [STUDENT]}
