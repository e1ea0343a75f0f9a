-- A restored row differs from the one that was written: pg_restore gives it another xmin, a copy of the database
-- has another oid, and point-in-time recovery or a failover begins another timeline.

-- name: open_batch
INSERT INTO transcript_batches (key, teaching_college, written_in)
SELECT %(key)s, %(college)s, concat_ws(' ', system_identifier, oid, %(timeline)s::text, pg_current_xact_id()::xid)
FROM pg_database, pg_control_system() WHERE datname = current_database();

-- name: open_batches
SELECT key, teaching_college, written_in <> concat_ws(' ', system_identifier, oid, %(timeline)s::text, batch.xmin)
FROM transcript_batches AS batch, pg_database, pg_control_system()
WHERE written_in IS NOT NULL AND datname = current_database();

-- name: unclaimed
SELECT 1 FROM unnest(%(ids)s::text[]) AS sent (id) LEFT JOIN transcript_transfers AS known USING (id)
WHERE (state = 'delivered' OR (state IN ('sending', 'unknown') OR awaits_run) AND attempt >= %(token)s) IS NOT true
LIMIT 1;

-- name: never_claimed
SELECT 1 FROM unnest(%(ids)s::text[]) AS claim (id) LEFT JOIN transcript_transfers AS known USING (id)
WHERE (attempt >= %(token)s) IS NOT true
LIMIT 1;

-- name: close_batch
INSERT INTO transcript_batches (key, teaching_college) VALUES (%(key)s, %(college)s)
ON CONFLICT (key) DO UPDATE SET written_in = NULL;

-- name: closed_batches
SELECT key FROM transcript_batches WHERE written_in IS NULL;

-- name: shut_out_workers
UPDATE campussync.fences SET token = token + 1 WHERE starts_with(name, 'transcripts/');

-- name: replay
INSERT INTO transcript_transfers AS known
    (id, cccid, teaching_college, home_college, transfer_date, state, cause, answer, reported, attempt,
     run_id, requested_by, legal_basis, sent_at, restored)
SELECT id, cccid, %(college)s, home, day, CASE WHEN reported THEN 'delivered' ELSE 'unknown' END,
       CASE WHEN NOT reported THEN 'It may have been sent after the backup from which the ledger was restored.' END,
       CASE WHEN reported THEN %(answer)s END, reported, %(token)s,
       %(run_id)s, %(requested_by)s, %(legal_basis)s, %(began_at)s, true
FROM json_to_recordset(%(rows)s::json) AS sent (id text, cccid text, home text, day date, reported boolean)
ON CONFLICT (id) DO UPDATE
SET state = excluded.state, cause = excluded.cause, answer = excluded.answer, reported = excluded.reported,
    attempt = excluded.attempt, run_id = excluded.run_id, requested_by = excluded.requested_by,
    legal_basis = excluded.legal_basis, sent_at = excluded.sent_at, restored = true, awaits_run = false
WHERE known.state <> 'delivered' AND known.attempt <= excluded.attempt;

-- name: note_takeover
INSERT INTO transcript_takeovers DEFAULT VALUES;

-- name: doubt_after_takeover
-- Whatever is dated before the takeover may have been sent by the other stack. Attempts are numbered by the clock.
WITH takeover AS (
    SELECT max(at) AS at, (extract(epoch FROM max(at)) * 1e6)::bigint AS attempt FROM transcript_takeovers
), doubted AS (
    UPDATE transcript_items AS item
    SET outcome = 'unknown', cause = 'The stack that used this ledger before may have sent it.',
        due_at = NULL, record = NULL
    WHERE (SELECT at FROM takeover) IS NOT NULL
      AND run_id = %(run_id)s AND outcome IS NULL AND NOT already_sent
      AND transfer_date <= (SELECT (at AT TIME ZONE %(zone)s)::date FROM takeover)
      AND (SELECT state = 'failed' AND attempt < (SELECT attempt FROM takeover)
           FROM transcript_transfers WHERE id = transfer_id) IS NOT false
    RETURNING item.*
)
INSERT INTO transcript_transfers
    (id, cccid, teaching_college, home_college, transfer_date, state, cause, reported, attempt,
     run_id, requested_by, legal_basis, restored)
SELECT transfer_id, cccid, %(college)s, home_college, transfer_date, 'unknown', cause, false, attempt,
       run_id, %(requested_by)s, %(legal_basis)s, true
FROM doubted, takeover WHERE NOT %(is_dry)s
ON CONFLICT (id) DO UPDATE
SET state = 'unknown', cause = excluded.cause, attempt = excluded.attempt, restored = true, awaits_run = false;

-- name: confirm_restored
-- The Exchange is told "sent" only after a delivery. After a correction it may still be showing the wrong one.
UPDATE transcript_transfers AS known
SET state = 'delivered', cause = NULL, answer = %(answer)s, reported = true
WHERE state = 'unknown' AND teaching_college = %(college)s AND restored
  AND (SELECT already_sent FROM transcript_items WHERE transfer_id = known.id AND run_id = %(run_id)s)
  AND NOT EXISTS (SELECT FROM transcript_corrections WHERE id = known.id);
