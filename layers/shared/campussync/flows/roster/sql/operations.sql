-- name: mirrored
SELECT kind, key, feed, value, run_id FROM roster_mirror
WHERE kind IN ('persons', 'groups', 'memberships') AND key = %(text)s
UNION ALL
(SELECT kind, key, feed, value, run_id FROM roster_mirror
 WHERE kind = 'memberships' AND key <> %(text)s AND strpos(E'\n' || value, E'\n' || %(text)s || E'\t') > 0 LIMIT 200);

-- name: waiting
-- Changes that the target does not have yet, or refused at the feed's last import.
SELECT run_id, state, created_at, is_refused, kind, key, coalesce(accepted, before), after, old_key
FROM roster_plans AS plan, LATERAL (
    SELECT is_refused, kind, key, before, after, old_key, accepted FROM roster_changes
    WHERE run_id = plan.run_id AND position > applied_to AND state IN ('held', 'queued')
    UNION ALL
    SELECT is_refused, kind, key, before, after, old_key, accepted FROM roster_changes
    WHERE run_id = plan.run_id AND is_refused AND plan.run_id IN (SELECT retry_plan FROM roster_feeds)
    OFFSET 0
) AS change
WHERE (state IN ('held', 'queued') OR run_id IN (SELECT retry_plan FROM roster_feeds))
  AND (%(text)s IN (key, old_key)
       OR kind = 'memberships' AND strpos(concat(E'\n', before, E'\n', after), E'\n' || %(text)s || E'\t') > 0)
LIMIT 200;

-- name: problems
-- Asked for as an ordered range, a run's problems come from the index, however many another run has.
SELECT problem.* FROM roster_plans AS plan JOIN roster_feeds ON retry_plan = plan.run_id, LATERAL (
    SELECT run_id, record, cause, detail FROM run_problems
    WHERE run_id BETWEEN coalesce(applied_by, plan.run_id) AND coalesce(applied_by, plan.run_id)
      AND (record IN ('person ' || %(text)s, 'group ' || %(text)s) OR starts_with(record, %(text)s || ' '))
    ORDER BY run_id LIMIT 50
) AS problem;

-- name: heard
-- A feed that has never had a file has been silent since it was first configured.
SELECT coalesce(
    (SELECT heard_at FROM roster_feeds WHERE name = %(feed)s),
    (SELECT min(pushed_at) FROM configurations WHERE document -> 'roster' -> 'feeds' ? %(feed)s)
);

-- name: feeds
SELECT name, heard_at AS "lastFileAt", last_plan AS "undoableRunId" FROM roster_feeds;

-- name: reset
WITH forgotten AS (
    UPDATE roster_feeds SET last_plan = NULL, retry_plan = NULL, exported_at = NULL WHERE name = %(feed)s
), superseded AS (
    UPDATE roster_plans SET state = 'superseded' WHERE feed = %(feed)s AND state IN ('held', 'queued')
), unnamed AS (
    DELETE FROM roster_enrolment_ids WHERE feed = %(feed)s
)
DELETE FROM roster_mirror WHERE feed = %(feed)s;

-- name: stop_retrying
UPDATE roster_feeds SET retry_plan = NULL
WHERE retry_plan = %(id)s AND EXISTS (SELECT FROM roster_changes WHERE run_id = %(id)s AND is_refused);
