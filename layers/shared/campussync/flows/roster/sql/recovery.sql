-- name: known
SELECT run_id FROM roster_plans
WHERE run_id = ANY (%(all)s::text[]) AND (applied_by IS NOT NULL OR run_id = ANY (%(held)s::text[]) AND state <> 'draft');

-- name: replays
SELECT lost_run, CASE WHEN is_done THEN run_id END, is_done FROM roster_replays;

-- name: forget_unfinished
DELETE FROM roster_replays WHERE NOT is_done;

-- name: expect
INSERT INTO roster_replays (lost_run, feed, was_sent, arrived_at)
VALUES (%(run)s, %(feed)s, NOT %(held)s, %(arrived)s);

-- name: assign
UPDATE roster_replays SET run_id = %(run_id)s WHERE lost_run = %(lost_run)s;

-- name: of_run
SELECT lost_run, was_sent, arrived_at FROM roster_replays WHERE run_id = %(run_id)s;

-- name: finish
UPDATE roster_replays SET is_done = true WHERE run_id = %(run_id)s;

-- name: waive
UPDATE roster_replays SET is_done = true, run_id = NULL WHERE feed = %(feed)s AND NOT is_done;

-- name: first_missing
-- Before this run's own, if it is a replay.
SELECT feed FROM roster_replays
WHERE was_sent AND NOT is_done AND position < ALL (SELECT position FROM roster_replays WHERE run_id = %(run_id)s)
ORDER BY position LIMIT 1;

-- name: under_way
SELECT FROM runs WHERE flow = 'roster' AND status = 'running' AND requested_by = %(actor)s LIMIT 1;
