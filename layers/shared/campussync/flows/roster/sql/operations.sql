-- name: heard
-- A feed that has never had a file has been silent since it was first configured.
SELECT coalesce(
    (SELECT heard_at FROM roster_feeds WHERE name = %(feed)s),
    (SELECT min(pushed_at) FROM configurations WHERE document -> 'roster' -> 'feeds' ? %(feed)s)
);

-- name: feeds
SELECT name, heard_at AS "lastFileAt", last_plan AS "undoableRunId" FROM roster_feeds;

-- name: stamp
-- It changes with all that a reset would drop: what the feed has imported, and its plans that wait.
SELECT md5(concat(
    (SELECT last_plan FROM roster_feeds WHERE name = %(feed)s), '/',
    (SELECT string_agg(concat(run_id, state, applied_to), ' ' ORDER BY run_id) FROM roster_plans
     WHERE feed = %(feed)s AND state IN ('held', 'queued'))
));

-- name: reset
WITH forgotten AS (
    UPDATE roster_feeds SET last_plan = NULL, retry_plan = NULL, exported_at = NULL, reconciled_to = NULL
    WHERE name = %(feed)s
), superseded AS (
    UPDATE roster_plans SET state = 'superseded' WHERE feed = %(feed)s AND state IN ('held', 'queued')
), removed AS (
    DELETE FROM roster_removed WHERE feed = %(feed)s
), unnamed AS (
    DELETE FROM roster_enrolment_ids WHERE feed = %(feed)s
)
DELETE FROM roster_mirror WHERE feed = %(feed)s;

-- name: stop_retrying
UPDATE roster_feeds SET retry_plan = NULL
WHERE retry_plan = %(id)s AND EXISTS (SELECT FROM roster_changes WHERE run_id = %(id)s AND is_refused);

-- name: reviewed
-- The next changes that may have a row of this sort.
WITH next AS (
    SELECT * FROM roster_changes
    WHERE run_id = %(run_id)s AND position > %(after)s AND kind = coalesce(%(kind)s, kind) AND is_refused >= %(refused)s
      AND CASE WHEN %(effect)s::text IN ('overwrite', 'link', 'restore', 'adopt') THEN concat(adopted, effect) <> ''
               WHEN %(effect)s::text IN ('delete', 'suspend', 'archive', 'drop', 'update') THEN before <> ''
               WHEN %(effect)s::text = 'create' THEN after <> ''
               ELSE true END
      AND (%(words)s::text[] = '{}' OR lower(concat(key, old_key, before, after, adopted)) LIKE ALL (%(words)s)
           OR key = ANY (%(named)s::text[])
           OR kind = 'memberships' AND %(named)s <> '{}'
              AND regexp_split_to_array(concat(before, E'\n', after), E'[\n\t]') && %(named)s)
    ORDER BY position LIMIT 1000
)
SELECT position, kind, key, before, after, old_key, adopted, effect, handle, is_part, is_refused, accepted
FROM (SELECT *, sum(weight) OVER (ORDER BY position) - weight AS weight_before FROM next) AS so_far
WHERE weight_before < 10000 ORDER BY position;

-- name: decision
SELECT actor, reason, at FROM audit_trail
WHERE at >= %(since)s AND operation IN ('roster.approve', 'roster.reject') AND %(id)s IN (subject ->> 'plan', subject ->> 'runId')
ORDER BY at DESC LIMIT 1;

-- name: distrust
WITH superseded AS (
    UPDATE roster_plans SET state = 'superseded' WHERE state = 'held' AND action = 'reconcile'
), interrupted AS (
    -- If later imports have reached the LMS, what is left of an earlier one must not follow them.
    UPDATE roster_plans SET memo = '{}', file = file || CASE WHEN %(is_overtaken)s THEN jsonb '{"is_mirror_only": true}' ELSE '{}' END
    WHERE state = 'queued'
), restarted AS (
    UPDATE roster_feeds SET reconciled_to = NULL
)
UPDATE roster_mirror SET handle = NULL WHERE handle IS NOT NULL;
