"""The rules that need no stack."""

import json
from datetime import date
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from campussync.core.errors import PermanentError
from campussync.core.http import Reply
from campussync.flows.transcripts.domain import spellings
from campussync.flows.transcripts.domain.answers import of_delivery, of_report
from campussync.flows.transcripts.domain.models import CallResult, Job, SendArguments
from campussync.flows.transcripts.domain.queues import Queues
from campussync.flows.transcripts.domain.records import classify
from campussync.flows.transcripts.settings import RecordFields, TranscriptsSettings
from tests.support.transcripts import TABLE

SETTINGS = TranscriptsSettings(**TABLE)
WINDOW = SendArguments(teachingSchoolMISCode="001", afterDate="2018-01-01", beforeDate="2018-06-15")
RECORD = {
    "id": 7,
    "status": "PENDING",
    "cccid": "A1",
    "teachingSchoolMISCode": "001",
    "homeSchoolMISCode": "111",
    "transferDate": "2018-06-15",
}
ZONE = ZoneInfo("America/Los_Angeles")


@pytest.mark.parametrize(
    "day",
    [
        "2018-06-15",
        "2018-06-15 23:00:00",
        "2018-06-16T03:00:00Z",
        [2018, 6, 15],
        1529100000000,
        1529100000.5,
        20180615,
        "6/15/2018",
        "15-JUN-2018",
        "1529100000000",
        "/Date(1529100000000-0700)/",
        "2018-06-15T18:00-07:00[America/Los_Angeles]",
        "Sat, 16 Jun 2018 03:00:00 GMT",
        "Jun 15, 2018 6:00:00 PM",
        "06/15/2018 18:00",
    ],
)
def test_a_date_is_the_colleges_calendar_date(day):
    listed = classify(RECORD | {"transferDate": day}, WINDOW, SETTINGS, ZONE)
    assert (listed.transfer_id, listed.outcome, listed.transfer_date) == ("7", None, date(2018, 6, 15))


@pytest.mark.parametrize("change", [{"transferDate": "06/07/2018"}, {"id": ".."}, {"cccid": "A\0"}, {"id": True}])
def test_a_faulty_record_fails_and_names_its_field(change):
    listed = classify(RECORD | change, WINDOW, SETTINGS, ZONE)
    assert (listed.outcome, listed.cause) == ("failed", f"The record has no valid {next(iter(change))}.")


@pytest.mark.parametrize(
    "row", [None, 7, "text", [RECORD], {}, {key: {} for key in RECORD}, dict.fromkeys(RECORD, 1e300)]
)
def test_a_row_that_is_no_record_fails_alone(row):
    assert classify(row, WINDOW, SETTINGS, ZONE).outcome == "failed"


@pytest.mark.parametrize(
    "typed",
    [" 2018-6-15 ", "2018/06/15", "15.06.2018", "June 15, 2018", "15-jun-2018", "2018-06-15T00:00:00", "20180615"],
)
def test_a_typed_date_may_have_any_clear_spelling(typed):
    assert spellings.day(typed) == date(2018, 6, 15)


@pytest.mark.parametrize("typed", ["01/02/2018", "6/15/18", "2018-02-30", "2018-06", "2018-06-15T00:00Z", 43266, True])
def test_any_other_date_is_refused_with_the_way_to_write_it(typed):
    with pytest.raises(ValueError, match="YYYY-MM-DD"):
        spellings.day(typed)


def test_field_names_are_configurable_and_other_fields_pass_through():
    settings = SETTINGS.model_copy(update={"fields": RecordFields(student="studentId")})
    listed = classify(RECORD | {"studentId": "B2", "units": 10**30}, WINDOW, settings, ZONE)
    assert listed.cccid == "B2"
    assert f'"units":{10**30}' in listed.record


@pytest.mark.parametrize("text", ["Hold for Priya Raman", "Priya Raman", "AAA0006", "priya@example.edu", "Núñez"])
@pytest.mark.parametrize(("status", "field"), [(400, "code"), (200, "status")])
def test_a_cause_quotes_no_free_text(text, status, field):
    result = of_delivery(Reply(status, {}, json.dumps({field: text}).encode()), SETTINGS)
    assert text.lower() not in result.cause.lower()


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (200, b'{"status": "SENT"}', "accepted"),
        (204, b"", "accepted"),
        (200, b"<html>Log in</html>", "in doubt"),
        (200, b'{"code": "studentNotFound", "message": "No."}', "in doubt"),
        (200, b'{"error": "No such student."}', "in doubt"),
        (200, b'{"success": false}', "in doubt"),
        (200, b'{"status": "FAILED"}', "rejected"),
        (200, b'{"status": "DENIED"}', "rejected"),
        (200, b'{"status": "PENDING"}', "in doubt"),
        (200, b'{"message": "Student not found"}', "in doubt"),
        (200, b"", "in doubt"),
        (200, b"{}", "in doubt"),
        (202, b'{"status": "SENT"}', "in doubt"),
        (400, b'{"status": "SENT"}', "in doubt"),
        (409, b'{"message": "already delivered"}', "in doubt"),
        (409, b'{"code": "alreadyDelivered"}', "accepted"),
        (302, b"", "in doubt"),
        (400, b'{"code": "sisQueryError"}', "turned away"),
        (400, b'{"code": "courseNotFound"}', "rejected"),
    ],
)
def test_what_a_reply_means(status, body, kind):
    assert of_delivery(Reply(status, {}, body), SETTINGS).kind == kind


@pytest.mark.parametrize("status", [307, 403])
def test_a_reply_that_every_record_would_get_stops_the_run(status):
    with pytest.raises(PermanentError):
        of_delivery(Reply(status, {}, b""), SETTINGS)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (204, b"", "accepted"),
        (200, b"", "accepted"),
        (200, b'{"id": 7, "status": "sent"}', "accepted"),
        (200, b'{"id": 7, "status": "PENDING"}', "in doubt"),
        (200, b'{"message": "Please log in"}', "in doubt"),
        (200, b"<html>Log in</html>", "in doubt"),
        (202, b"", "in doubt"),
        (404, b"", "rejected"),
    ],
)
def test_what_the_reply_to_a_status_update_means(status, body, kind):
    assert of_report(Reply(status, {}, body), True, SETTINGS).kind == kind


def jobs(homes):
    return [Job(n, str(n), "A1", home, "2018-01-01", "{}") for n, home in enumerate(homes)]


def test_a_paused_queue_gives_nothing_until_its_time():
    queues = Queues(4, 3, False, {})
    queues.add(jobs(["111"] * 3), 0)
    queues.finish(queues.take(0), CallResult("accepted"), 0)
    queues.finish(queues.take(0), CallResult("turned away", strikes=1, retry_after=7), 0)
    assert queues.take(6.9) is None
    assert queues.take(7) is not None


def test_a_refusal_is_not_reported_once_another_run_has_left_the_transfer_in_doubt():
    queues, [job] = Queues(4, 3, False, {}), jobs(["111"])
    job.outcome, job.state = "failed", "unknown"
    queues.add([job], 0)
    assert (queues.take(0), queues.concluded, job.retry_in) == (None, [job], None)


RESULTS = [
    CallResult("accepted", answer="{}"),
    CallResult("rejected", "no", "{}"),
    CallResult("turned away", "later", strikes=1),
    CallResult("turned away", "later", strikes=1, retry_after=2),
    CallResult("turned away", "later", strikes=1, retry_after=600),
    CallResult("in doubt", "perhaps", strikes=5),
]


@given(st.lists(st.sampled_from(["111", "231", "341"]), max_size=40), st.booleans(), st.randoms(use_true_random=True))
def test_every_job_concludes_once_and_none_is_posted_after_a_possible_effect(homes, deduplicates, random):
    queues, now, active, took_effect = Queues(5, 3, deduplicates, {}), 0, [], set()
    queues.add(jobs(homes), now)
    while active or queues.backlogged():
        while len(active) < 5 and (job := queues.take(now)):
            assert job.outcome or deduplicates or job.id not in took_effect
            active.append(job)
        now += 1
        if active:
            job, result = active.pop(random.randrange(len(active))), random.choice(RESULTS)
            if not job.outcome and result.kind in ("accepted", "in doubt"):
                took_effect.add(job.id)
            queues.finish(job, result, now)
    assert sorted(job.position for job in queues.concluded) == list(range(len(homes)))
    for job in queues.concluded:
        assert job.outcome or job.retry_in is not None
        assert (job.id in took_effect) == (job.state in ("delivered", "unknown"))
