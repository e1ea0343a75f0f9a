-- name: create
INSERT INTO roster_plans (run_id, feed, action, removal, file, arrived_at)
VALUES (%(run_id)s, %(feed)s, %(action)s, %(removal)s, %(file)s, %(arrived_at)s)
RETURNING *;

-- name: of_run
SELECT * FROM roster_plans WHERE run_id = %(id)s OR applied_by = %(id)s;

-- name: open
SELECT * FROM roster_plans WHERE state IN ('held', 'queued') ORDER BY created_at;

-- name: feed
INSERT INTO roster_feeds (name, lacks_details) VALUES (%(feed)s, false) ON CONFLICT DO NOTHING;

-- name: heard
UPDATE roster_feeds SET heard_at = now() WHERE name = %(feed)s;

-- name: newest
-- Of the feed's last file, and of any that waits for a decision.
SELECT max(arrived_at), max(exported_at) FROM (
    SELECT arrived_at, exported_at FROM roster_feeds WHERE name = %(feed)s
    UNION ALL
    SELECT arrived_at, exported_at FROM roster_plans WHERE feed = %(feed)s AND state = 'held' AND NOT is_late
) AS files;

-- name: supersede
UPDATE roster_plans SET state = 'superseded'
WHERE state = 'held' AND feed = %(feed)s AND run_id <> %(run_id)s;

-- name: note_queued
UPDATE roster_feeds
SET last_plan = CASE WHEN %(changes)s THEN %(run_id)s ELSE last_plan END,
    retry_plan = CASE WHEN %(action)s = 'import' THEN %(run_id)s END,
    arrived_at = greatest(arrived_at, %(arrived_at)s),
    exported_at = CASE WHEN %(action)s = 'import' THEN coalesce(%(exported_at)s, exported_at) END
WHERE name = %(feed)s;

-- name: copy_problems
INSERT INTO run_problems SELECT %(to)s, record, cause, detail, masked_record, masked_detail
FROM run_problems WHERE run_id = %(from)s;

-- name: batch_end
-- The last position of the next batch: one phase, and as much of it as the target takes and memory allows.
WITH next AS (
    SELECT position, weight, coalesce(octet_length(before), 0) + coalesce(octet_length(after), 0) AS bytes
    FROM roster_changes
    WHERE run_id = %(run_id)s AND position > %(after)s ORDER BY position LIMIT %(rows)s
)
SELECT max(position) FROM (
    SELECT position, sum(weight) OVER so_far - weight AS weight_before, sum(bytes) OVER so_far - bytes AS bytes_before
    FROM next WHERE position >> 32 = (SELECT min(position) >> 32 FROM next)
    WINDOW so_far AS (ORDER BY position)
) AS phase
WHERE weight_before < %(size)s AND bytes_before < 2500000;

-- name: changes
-- As many as are asked for, short of filling memory.
SELECT position, kind, key, before, after, old_key, adopted, effect, handle, is_part, is_refused, accepted FROM (
    SELECT *, sum(weight) OVER (ORDER BY position) - weight AS weight_before FROM (
        SELECT * FROM roster_changes WHERE run_id = %(run_id)s AND position > %(after)s AND position <= %(until)s
        ORDER BY position LIMIT %(rows)s
    ) AS next
) AS so_far
WHERE %(rows)s::integer IS NULL OR weight_before < 50000 ORDER BY position;

-- name: refused
SELECT kind, key, old_key, after, coalesce(accepted, before) FROM roster_changes WHERE run_id = %(run_id)s AND is_refused;

-- name: refused_renames
SELECT kind, key, old_key FROM roster_changes
WHERE run_id = %(run_id)s AND position < %(before)s AND is_refused AND old_key IS NOT NULL AND before IS NOT NULL;

-- name: refuse
UPDATE roster_changes SET is_refused = true, accepted = %(accepted)s
WHERE run_id = %(run_id)s AND position = %(position)s;

-- name: made_good
-- The earlier runs of the feed that this plan leaves nothing to do about: its own, and any whose file it replaces.
SELECT unnest(ARRAY[run_id, applied_by]) FROM roster_plans
WHERE feed = %(feed)s AND action <> 'reconcile' AND created_at <= (SELECT created_at FROM roster_plans WHERE run_id = %(run_id)s)
  AND (run_id = %(run_id)s OR %(is_full)s OR file ->> 'etag' = %(etag)s)
  AND EXISTS (SELECT FROM problems WHERE flow = 'roster' AND problems.run_id IN (roster_plans.run_id, applied_by));

-- name: earlier_run
-- Runs work in the order in which they began.
SELECT id FROM runs
WHERE flow = 'roster' AND status = 'running' AND (started_at, id) < (%(started_at)s, %(id)s)
  AND NOT EXISTS (SELECT FROM leases WHERE name = 'roster' AND holder = %(id)s)
LIMIT 1;

-- name: pending_decision
SELECT id FROM runs
WHERE flow = 'roster' AND status = 'running' AND action = %(action)s AND id <> %(besides)s
  AND lower(parameters ->> 'runId') = ANY (%(names)s) AND NOT parameters @> '{"dryRun": true}';

-- name: collectors
-- Runs that have yet to take a waiting file.
SELECT count(*) FROM runs
WHERE flow = 'roster' AND status = 'running' AND action = 'import' AND id <> %(id)s
  AND NOT parameters ?| ARRAY['key', 'feed'] AND NOT (parameters ->> 'dryRun')::boolean;

-- name: was_aborted
SELECT FROM audit_trail WHERE operation = 'runs.abort' AND subject ->> 'runId' = %(id)s;

-- name: needed
SELECT run_id, applied_by FROM roster_plans
WHERE state IN ('held', 'queued') OR run_id IN (SELECT unnest(ARRAY[last_plan, retry_plan]) FROM roster_feeds)
   OR run_id IN (SELECT file ->> 'undoes' FROM roster_plans WHERE state IN ('held', 'queued'));
