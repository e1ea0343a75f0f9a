-- name: keys
-- The ids of the people and groups that a text names.
WITH known AS (
    SELECT kind, key, value FROM roster_mirror WHERE kind IN ('persons', 'groups')
    UNION ALL
    SELECT kind, key, value FROM roster_removed
    UNION ALL
    SELECT kind, key, after FROM roster_changes
    WHERE run_id = ANY (ARRAY(SELECT run_id FROM roster_plans WHERE state IN ('held', 'queued'))) AND kind <> 'memberships'
    UNION ALL
    SELECT kind, key, after FROM roster_changes
    WHERE run_id = ANY (ARRAY(SELECT retry_plan FROM roster_feeds)) AND is_refused AND kind <> 'memberships'
)
SELECT key
FROM (SELECT kind, key, value::jsonb AS field FROM known WHERE key ~ %(whole)s OR value ~ %(longest)s OFFSET 0) AS likely,
LATERAL (
    -- A person is a username, a given name, a family name and an address. A group begins with a title and a code.
    SELECT key ~ %(whole)s OR field ->> 0 ~ %(whole)s OR CASE kind
               WHEN 'persons' THEN field ->> 2 ~ %(whole)s OR field ->> 3 ~ %(whole)s
                                   OR concat(field ->> 1, ' ', field ->> 2) ~ %(whole)s
               ELSE field ->> 1 ~ %(whole)s END AS is_whole
) AS match
WHERE is_whole OR CASE kind
    WHEN 'persons' THEN concat(field ->> 1, ' ', field ->> 2) ~ ALL (%(name_words)s)
    ELSE concat(field ->> 0, ' ', field ->> 1) ~ ALL (%(title_words)s) END
GROUP BY key ORDER BY bool_or(is_whole) IS TRUE DESC, key LIMIT %(limit)s;

-- name: mirrored
SELECT kind, key, feed, value, run_id FROM roster_mirror
WHERE kind IN ('persons', 'groups', 'memberships') AND key = %(text)s
UNION ALL
(SELECT kind, key, feed, value, run_id FROM roster_mirror
 WHERE kind = 'memberships' AND key <> %(text)s AND strpos(E'\n' || value, E'\n' || %(text)s || E'\t') > 0 LIMIT 200);

-- name: waiting
-- Changes that the target does not have yet, refused at the feed's last import, or was found by a reconcile to need.
WITH unapplied AS (
    SELECT run_id FROM roster_plans WHERE state IN ('held', 'queued')
    UNION ALL
    SELECT run_id FROM problems JOIN roster_plans USING (run_id)
    WHERE flow = 'roster' AND kind = 'drift' AND state = 'preview'
)
SELECT run_id, state, removal, created_at, is_refused, kind, key, coalesce(accepted, before), after, old_key
FROM roster_plans AS plan, LATERAL (
    SELECT is_refused, kind, key, before, after, old_key, accepted FROM roster_changes
    WHERE run_id = plan.run_id AND position > applied_to AND plan.run_id IN (TABLE unapplied)
    UNION ALL
    SELECT is_refused, kind, key, before, after, old_key, accepted FROM roster_changes
    WHERE run_id = plan.run_id AND is_refused AND plan.run_id IN (SELECT retry_plan FROM roster_feeds)
    OFFSET 0
) AS change
WHERE (run_id IN (TABLE unapplied) OR run_id IN (SELECT retry_plan FROM roster_feeds))
  AND (%(text)s IN (key, old_key)
       OR kind = 'memberships' AND strpos(concat(E'\n', before, E'\n', after), E'\n' || %(text)s || E'\t') > 0)
LIMIT 200;

-- name: problems
-- Asked for as an ordered range, a run's problems come from the index, however many another run has.
SELECT problem.* FROM roster_plans AS plan JOIN roster_feeds ON retry_plan = plan.run_id, LATERAL (
    SELECT run_id, record, cause, detail, masked_record FROM run_problems
    WHERE run_id BETWEEN coalesce(applied_by, plan.run_id) AND coalesce(applied_by, plan.run_id)
      AND (record IN ('person ' || %(text)s, 'group ' || %(text)s) OR starts_with(record, %(text)s || ' '))
    ORDER BY run_id LIMIT 50
) AS problem;

-- name: removed
SELECT kind, removed.feed, new_key, run_id, removed_at, coalesce(applied_by, run_id)
FROM roster_removed AS removed LEFT JOIN roster_plans USING (run_id)
WHERE kind IN ('persons', 'groups') AND key = %(text)s
  AND NOT EXISTS (SELECT FROM roster_mirror WHERE (kind, key, feed) = (removed.kind, removed.key, removed.feed));

-- name: former
-- The people who had this username or address until an import changed it, with the latest import that did.
SELECT DISTINCT ON (key) key, feed, run_id, coalesce(applied_by, run_id), created_at
FROM roster_changes JOIN roster_plans USING (run_id),
LATERAL (SELECT coalesce(before, adopted) AS was) AS earlier
WHERE kind = 'persons' AND (before IS NOT NULL OR effect IN ('overwrite', 'link', 'restore'))
  AND was ~ %(part)s AND position <= applied_to AND NOT is_refused
  AND EXISTS (SELECT FROM unnest(ARRAY[0, 3]) AS field
              WHERE was::jsonb ->> field ~ %(whole)s AND after::jsonb ->> field !~ %(whole)s)
ORDER BY key, created_at DESC LIMIT %(limit)s;
