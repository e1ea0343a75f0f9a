-- name: plans
-- The latest that wrote anything. `adopt` accepts the LMS as it is, and older writes have had time to be edited.
SELECT run_id, applied_to FROM roster_plans JOIN runs ON id = applied_by
WHERE applied_to > 0 AND NOT file @> '{"is_mirror_only": true}'
  AND started_at > (SELECT greatest(max(at), now() - interval '14 days') FROM audit_trail WHERE operation = 'roster.adopt')
ORDER BY started_at DESC LIMIT 12;

-- name: last_changes
SELECT change.* FROM unnest(ARRAY['persons', 'groups', 'memberships']) AS kinds (name), LATERAL (
    SELECT position, kind, key, before, after, old_key, adopted, effect, handle, is_part, is_refused, accepted
    FROM roster_changes
    WHERE run_id = %(run_id)s AND position <= %(applied_to)s AND kind = name AND NOT is_refused
      AND effect IS DISTINCT FROM 'adopt' AND weight <= 5000
    ORDER BY position DESC LIMIT 12
) AS change
ORDER BY position DESC;

-- name: mirrored
SELECT DISTINCT value FROM roster_mirror WHERE kind = %(kind)s AND key = %(key)s;

-- name: seats
SELECT DISTINCT line FROM roster_mirror, string_to_table(value, E'\n') AS line
WHERE kind = 'memberships' AND key = %(key)s AND starts_with(line, %(member)s || E'\t');
