"""Outages, dead workers, overlapping runs and unreadable messages, on the real queue."""

import json

from tests.support.cis import add, edit
from tests.support.stack import eventually


def before_each_version(cis, statement):
    cis.sql(f"CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statement}; RETURN NEW; END $$")
    cis.sql("CREATE TRIGGER fault BEFORE INSERT ON scrci_proposal FOR EACH ROW EXECUTE FUNCTION fault()")


def enqueue_histories(cis, subjects, edits):
    cis.enqueue(*(add(f"1.{n}", "0", state="approved") for n in range(subjects)))
    cis.enqueue(*(edit(f"1.{n}", str(step), state="approved") for step in range(1, edits) for n in range(subjects)))


def is_each_edit_applied_once_in_order(cis, total):
    return cis.sql("SELECT count(*), bool_and(title::int = version - 1) FROM scrci_proposal") == [(total, True)]


def test_a_lost_connection_is_retried_and_marks_no_subject_as_bad(stack, live):
    live.sql("CREATE SEQUENCE calls")
    before_each_version(
        live, "IF nextval('calls') IN (3, 9) THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF"
    )
    enqueue_histories(live, 4, 5)
    report = stack.run("backfill", "run")
    assert (report["status"], report["counts"]["applied"]) == ("succeeded", 20)
    assert is_each_edit_applied_once_in_order(live, 20)


def test_a_killed_consumer_loses_nothing_and_the_counts_stay_exact(stack, live):
    before_each_version(live, "PERFORM pg_sleep(0.03)")
    enqueue_histories(live, 3, 30)
    run_id = stack.start("backfill", "run")
    eventually(lambda: live.sql("SELECT 1 FROM scrci_proposal WHERE version > 3"))
    for worker in stack.workers("BackfillConsume"):
        worker.kill()
    # Spare the test the wait for the dispatcher to notice the silence.
    stack.sql("ledger", "UPDATE backfill_messages SET heard_at = now() - interval '1 minute'")
    report = stack.wait(run_id)
    assert (report["status"], report["counts"]["applied"]) == ("succeeded", 90)
    assert is_each_edit_applied_once_in_order(live, 90)
    stack.aws("sqs").purge_queue(QueueUrl=queue_url(stack, "backfill"))


def test_overlapping_runs_apply_each_record_once(stack, live):
    enqueue_histories(live, 60, 3)
    reports = [stack.wait(run_id) for run_id in [stack.start("backfill", "run") for _ in range(2)]]
    assert sum(report["counts"]["applied"] for report in reports) == 180
    assert is_each_edit_applied_once_in_order(live, 180)


def test_an_aborted_run_stops_its_consumer_and_counts_what_it_did(stack, live):
    before_each_version(live, "PERFORM pg_sleep(0.05)")
    enqueue_histories(live, 1, 400)
    run_id = stack.start("backfill", "run")
    eventually(live.warehouse)
    stack.call("runs.abort", runId=run_id, reason="test")
    applied = stack.wait(run_id)["counts"]["applied"]
    assert 0 < applied == list(live.statuses().values()).count(1) < 400


def test_a_missing_procedure_fails_the_run_and_no_record(stack, live):
    live.sql("DROP PROCEDURE scrci_new_record_prc")
    live.enqueue(add("1.1"))
    report = stack.run("backfill", "run")
    assert (report["status"], live.statuses()) == ("failed", {1: None})
    assert "SCRCI_NEW_RECORD_PRC" in report["errorMessage"]


def queue_url(stack, name):
    return stack.aws("sqs").get_queue_url(QueueName=f"campussync-{name}.fifo")["QueueUrl"]


def test_an_unreadable_message_ends_in_the_dead_letter_queue(stack):
    sqs, queue = stack.aws("sqs"), queue_url(stack, "backfill")
    usual = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["RedrivePolicy"])["Attributes"]
    policy = json.loads(usual["RedrivePolicy"]) | {"maxReceiveCount": 1}  # Five tries take half a minute.
    dead_letters = sqs.get_queue_url(QueueName=policy["deadLetterTargetArn"].rpartition(":")[2])["QueueUrl"]
    sqs.set_queue_attributes(QueueUrl=queue, Attributes={"RedrivePolicy": json.dumps(policy)})
    try:
        sqs.send_message(QueueUrl=queue, MessageBody="poison", MessageGroupId="A", MessageDeduplicationId="poison")
        [message] = eventually(lambda: sqs.receive_message(QueueUrl=dead_letters).get("Messages"))
        assert message["Body"] == "poison"
    finally:
        sqs.set_queue_attributes(QueueUrl=queue, Attributes=usual)
        sqs.purge_queue(QueueUrl=dead_letters)


def test_an_unreadable_message_fails_only_its_own_group(stack):
    [consumer] = stack.aws("lambda").list_event_source_mappings()["EventSourceMappings"]
    stale = json.dumps({"runId": "rgone", "number": 1})
    batch = [("A1", "poison"), ("B1", stale), ("A2", stale), ("B2", stale)]
    records = [
        {
            "messageId": name,
            "receiptHandle": name,
            "body": body,
            "attributes": {"MessageGroupId": name[0], "ApproximateReceiveCount": "1"},
        }
        for name, body in batch
    ]
    reply = stack.aws("lambda").invoke(FunctionName=consumer["FunctionArn"], Payload=json.dumps({"Records": records}))
    assert json.load(reply["Payload"]) == {"batchItemFailures": [{"itemIdentifier": "A1"}, {"itemIdentifier": "A2"}]}

    asked = stack.aws("sqs").get_queue_attributes(QueueUrl=queue_url(stack, "backfill"), AttributeNames=["All"])
    dead_letters = json.loads(asked["Attributes"]["RedrivePolicy"])["deadLetterTargetArn"].rpartition(":")[2]
    alarms = stack.aws("cloudwatch").describe_alarms()["MetricAlarms"]
    assert [{"Name": "QueueName", "Value": dead_letters}] in [alarm.get("Dimensions") for alarm in alarms]
