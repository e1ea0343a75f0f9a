-- These tables grow faster than their statistics, so the statements leave the planner no join to get
-- wrong: batches are written as upserts, and transfers are looked up by subqueries on their key.

-- name: limit_idling
SELECT set_config('idle_in_transaction_session_timeout', %(milliseconds)s, true);

-- name: add_listed
INSERT INTO transcript_items AS item
    (run_id, position, listing, transfer_id, outcome, cause, cccid, home_college, transfer_date, already_sent,
     record, due_at, withheld, withheld_as, shows_failure, left_out_id, teaching_college)
SELECT %(run_id)s, %(first)s + ordinality, %(listing)s, transfer_id, outcome, cause, cccid, home_college,
       transfer_date, already_sent, record, CASE WHEN outcome IS NULL THEN now() END,
       withheld, withheld_as, shows_failure, left_out_id, teaching_college
FROM ROWS FROM (json_to_recordset(%(rows)s::json) AS (
    transfer_id text, outcome text, cause text, cccid text, home_college text, transfer_date date,
    already_sent boolean, record text, withheld boolean, withheld_as text, shows_failure boolean,
    left_out_id text, teaching_college text
)) WITH ORDINALITY
ON CONFLICT (transfer_id, run_id) DO UPDATE
SET listing = excluded.listing, already_sent = item.already_sent OR excluded.already_sent,
    withheld = item.withheld OR excluded.withheld, withheld_as = coalesce(item.withheld_as, excluded.withheld_as),
    (outcome, cause, due_at, record) = (
        -- A reason not to send it stands, whichever of its rows had it.
        SELECT CASE WHEN differs THEN 'failed' ELSE coalesce(item.outcome, excluded.outcome) END,
               CASE WHEN differs THEN 'The Exchange lists its id for two students or home colleges.'
                    ELSE coalesce(item.cause, excluded.cause) END,
               CASE WHEN stays THEN item.due_at END, CASE WHEN stays THEN item.record END
        FROM (SELECT item.outcome IS DISTINCT FROM 'foreign'
                     AND (item.cccid, item.home_college) <> (excluded.cccid, excluded.home_college)) AS repeat (differs),
        LATERAL (SELECT differs IS NOT true AND excluded.outcome IS NULL AS stays) AS sendable
    );

-- name: forget_pass
UPDATE transcript_items SET listing = 0 WHERE run_id = %(run_id)s;

-- name: count_listed
SELECT count(*), count(*) FILTER (WHERE listing = %(listing)s) FROM transcript_items WHERE run_id = %(run_id)s;

-- name: failed_transfers
SELECT id, EXISTS (SELECT FROM transcript_corrections WHERE id = known.id)
FROM transcript_transfers AS known WHERE state = 'failed' AND teaching_college = %(college)s;

-- name: skip_withheld_but_delivered
-- If the Exchange still shows an earlier attempt's failure, it is owed the news of the delivery.
UPDATE transcript_items
SET outcome = 'skipped', cause = NULL, unreported = shows_failure, due_at = CASE WHEN shows_failure THEN now() END
WHERE run_id = %(run_id)s AND withheld AND outcome = 'failed'
  AND (SELECT state = 'delivered' AND cccid = transcript_items.cccid FROM transcript_transfers WHERE id = transfer_id);

-- name: count_lost_reports
SELECT count(*) FROM transcript_items AS item
WHERE run_id = %(run_id)s AND outcome IS NULL AND NOT already_sent
  AND (SELECT state = 'delivered' AND reported AND cccid = item.cccid
              AND sent_at < (SELECT started_at FROM runs WHERE id = %(run_id)s)
       FROM transcript_transfers WHERE id = transfer_id);

-- name: listing_ended
SELECT FROM run_stages WHERE run_id = %(run_id)s AND name = 'list' AND ended_at IS NOT NULL;

-- name: clear_awaited
-- The run listed them, and found that they are no longer to be sent. One that it did not list goes on waiting.
UPDATE transcript_transfers AS known SET awaits_run = false
WHERE state = 'failed' AND awaits_run
  AND (SELECT outcome = 'skipped' AND NOT (already_sent AND EXISTS (SELECT FROM transcript_corrections WHERE id = known.id))
       FROM transcript_items WHERE transfer_id = known.id AND run_id = %(run_id)s);

-- name: pages_due
-- A page is 10,000 records, or fewer if they are large, so that a worker holds at most 16 MB of them.
SELECT min(position) AS first, max(position) AS last
FROM (
    SELECT position, (sum(greatest(octet_length(record), 1600)) OVER (ORDER BY position) - 1) / 16000000 AS page
    FROM transcript_items
    WHERE run_id = %(run_id)s AND due_at <= now() AND position > %(after)s
) AS due
GROUP BY page ORDER BY page;

-- name: seconds_until_due
-- Retries that fall due close together share a round.
SELECT extract(epoch FROM least(max(due_at), min(due_at) + interval '15 seconds') - now())::float
FROM transcript_items WHERE run_id = %(run_id)s AND due_at IS NOT NULL;

-- name: orphan
UPDATE transcript_transfers
SET state = 'unknown', cause = 'Its worker died while sending it.'
WHERE state = 'sending' AND teaching_college = %(college)s AND (%(run_id)s::text IS NULL OR run_id = %(run_id)s);

-- name: triage
-- Decides every record that must not be sent: delivered before, in doubt, or sent according to the Exchange.
-- If its id was used for another transfer, to skip it would be to lose it.
WITH decided AS (
    UPDATE transcript_items AS item
    SET (outcome, cause, unreported, due_at, record) = (
        SELECT CASE WHEN reused THEN 'failed'
                    WHEN state = 'unknown' THEN 'unknown'
                    WHEN state = 'delivered' AND known.run_id = item.run_id THEN 'delivered'
                    ELSE 'skipped' END,
               CASE WHEN reused THEN 'Its id has already served another student, or another college.'
                    WHEN state = 'unknown' THEN known.cause
                    WHEN state IS DISTINCT FROM 'delivered' THEN 'The Exchange already shows it as sent.' END,
               owed, CASE WHEN owed THEN now() END, NULL
        FROM (SELECT) AS always
        LEFT JOIN transcript_transfers AS known ON known.id = item.transfer_id,
        LATERAL (SELECT NOT item.already_sent AND (known.cccid, known.teaching_college, known.home_college)
                        <> (item.cccid, %(college)s, item.home_college) AS reused) AS identity,
        -- An update that the Exchange took before this run listed it, and does not show, is owed again.
        LATERAL (SELECT (state = 'delivered' AND NOT (item.already_sent OR reused)
                         AND (NOT reported OR sent_at < (SELECT started_at FROM runs WHERE id = %(run_id)s))
                        ) IS TRUE AS owed) AS report
    )
    WHERE run_id = %(run_id)s AND position BETWEEN %(first)s AND %(last)s AND outcome IS NULL
      AND (already_sent OR (SELECT state FROM transcript_transfers WHERE id = transfer_id) = ANY (%(final_states)s))
    RETURNING outcome
)
SELECT outcome, count(*) FROM decided GROUP BY outcome;

-- name: jobs_due
SELECT position, transfer_id, item.cccid, item.home_college, item.transfer_date::text, record, outcome, tries,
       state, CASE WHEN outcome IS NOT NULL OR state = 'unknown' THEN known.cause END,
       CASE WHEN outcome IS NOT NULL THEN answer END, attempt,
       CASE WHEN state IS NULL THEN 0 ELSE (SELECT count(*) FROM transcript_corrections WHERE id = transfer_id) END
FROM transcript_items AS item
LEFT JOIN LATERAL (SELECT * FROM transcript_transfers WHERE id = transfer_id LIMIT 1) AS known ON true
WHERE item.run_id = %(run_id)s AND position BETWEEN %(first)s AND %(last)s AND due_at <= now()
ORDER BY position;

-- name: commit_group
-- Writes what the last calls came to, and claims the next transfers as 'sending'. A claim needs the fence.
-- An outcome does not: a worker that was taken over still knows best what became of its own attempt.
INSERT INTO transcript_transfers AS known
    (id, cccid, teaching_college, home_college, transfer_date, state, cause, answer, reported, attempt,
     run_id, requested_by, legal_basis)
SELECT id, cccid, %(college)s, home, day, state, cause, answer, reported, attempt,
       %(run_id)s, %(requested_by)s, %(legal_basis)s
FROM json_to_recordset(%(rows)s::json) AS change (
    id text, cccid text, home text, day date, state text, cause text, answer text, reported boolean, attempt bigint
)
WHERE state <> 'sending'
   OR EXISTS (SELECT FROM campussync.fences WHERE name = %(lease)s AND token = %(token)s FOR SHARE)
ON CONFLICT (id) DO UPDATE
SET state = excluded.state, cause = excluded.cause, answer = excluded.answer, reported = excluded.reported,
    attempt = excluded.attempt, awaits_run = false,
    (cccid, teaching_college, home_college, transfer_date, run_id, requested_by, legal_basis, sent_at) = (
        SELECT cccid, teaching_college, home_college, transfer_date, run_id, requested_by, legal_basis, sent_at
        FROM (SELECT excluded.* WHERE excluded.state = 'sending'
              UNION ALL SELECT known.* WHERE excluded.state <> 'sending') AS disclosure
    )
WHERE CASE WHEN known.state = 'delivered' THEN excluded.state = 'delivered'
           WHEN known.attempt = excluded.attempt THEN true
           ELSE excluded.state = 'sending' AND (known.state = 'failed' OR known.state = 'unknown' AND %(resend)s) END
RETURNING CASE state WHEN 'sending' THEN id END;

-- name: conclude
INSERT INTO transcript_items AS item (run_id, position, outcome, cause, unreported, tries, due_at)
SELECT %(run_id)s, position, outcome, cause, unreported, tries, now() + make_interval(secs => retry_in)
FROM json_to_recordset(%(rows)s::json) AS job (
    position bigint, outcome text, cause text, unreported boolean, tries smallint, retry_in float
)
ON CONFLICT (run_id, position) DO UPDATE
SET outcome = excluded.outcome, cause = excluded.cause, unreported = excluded.unreported, tries = excluded.tries,
    due_at = excluded.due_at, record = CASE WHEN excluded.outcome IS NULL THEN item.record END;

-- name: close_items
UPDATE transcript_items
SET outcome = coalesce(outcome, %(outcome)s), due_at = NULL, record = NULL,
    cause = CASE WHEN outcome IS NULL THEN %(cause)s ELSE cause END
WHERE run_id = %(run_id)s AND due_at IS NOT NULL;

-- name: count_outcomes
SELECT outcome, count(*), count(*) FILTER (WHERE unreported), count(*) FILTER (WHERE cause = %(not_attempted)s),
       count(*) FILTER (WHERE withheld AND outcome = 'failed')
FROM transcript_items WHERE run_id = %(run_id)s GROUP BY outcome;

-- name: note_problems
INSERT INTO run_problems (run_id, record, masked_record, cause, detail)
SELECT run_id, transfer_id, transfer_id,
       CASE WHEN outcome IN ('failed', 'unknown') THEN outcome ELSE 'unreported' END || ': '
           || coalesce(cause, 'The run ended first.'),
       coalesce('Its status is ' || nullif(withheld_as, ''),
                (SELECT answer FROM transcript_transfers WHERE id = transfer_id AND state = 'failed'))
FROM transcript_items
WHERE run_id = %(run_id)s AND (outcome IN ('failed', 'unknown') OR unreported);
