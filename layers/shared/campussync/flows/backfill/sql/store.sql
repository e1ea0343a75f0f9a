-- name: drop_messages
DELETE FROM backfill_messages WHERE run_id = %(run_id)s;

-- name: add_message
INSERT INTO backfill_messages (run_id, number, task, lanes) VALUES (%s, %s, %s, %s);

-- name: take_messages
UPDATE backfill_messages SET state = 'working', heard_at = now()
WHERE run_id = %(run_id)s AND number = ANY (%(numbers)s) AND state <> 'done'
RETURNING number, task, lanes;

-- name: take_unclaimed
UPDATE backfill_messages SET state = 'working', heard_at = now()
WHERE run_id = %(run_id)s AND number IN (
    SELECT number FROM backfill_messages WHERE run_id = %(run_id)s AND state = 'sent' AND number <> ALL (%(numbers)s)
    ORDER BY number LIMIT 10 FOR UPDATE SKIP LOCKED
)
RETURNING number, task, lanes;

-- name: report_messages
UPDATE backfill_messages SET state = %(state)s, heard_at = now()
WHERE run_id = %(run_id)s AND number = ANY (%(numbers)s) AND state <> 'done';

-- name: outstanding
SELECT count(*) FILTER (WHERE state <> 'done'), coalesce(extract(epoch FROM now() - max(heard_at)), 0)
FROM backfill_messages WHERE run_id = %(run_id)s;

-- name: being_worked
-- A consumer is heard from twice a second.
SELECT FROM backfill_messages
WHERE run_id = %(run_id)s AND state = 'working' AND heard_at > now() - interval '10 seconds';

-- name: forget_old_mails
LOCK TABLE backfill_mails IN EXCLUSIVE MODE;
DELETE FROM backfill_mails WHERE sent_at < now() - interval '1 hour';

-- name: last_difference
SELECT found.detail, run_id, checked.at
FROM comparisons AS checked JOIN run_problems AS found USING (run_id)
WHERE checked.flow = 'backfill' AND found.record = %(key)s;
