-- name: keep
INSERT INTO roster_forgotten AS earlier SELECT feed, kind, key, value FROM roster_mirror WHERE feed = %(feed)s
ON CONFLICT (feed, kind, key) DO UPDATE
SET value = CASE earlier.kind WHEN 'memberships' THEN earlier.value || E'\n' ELSE '' END || excluded.value;

-- name: omitted
-- Set differences, because the staged file has neither an index nor statistics. An invalid member could be any.
WITH forgotten AS (
    SELECT kind, key, value FROM roster_forgotten
    WHERE feed = %(feed)s AND kind <> ALL (%(silent_on)s::text[])
      AND CASE kind WHEN 'groups' THEN value::json ->> 2 <> ALL (%(silent_on)s::text[]) ELSE true END
), known AS (
    SELECT kind, key, value FROM roster_staging
    UNION ALL SELECT kind, old_key, NULL FROM roster_staging WHERE old_key IS NOT NULL
    UNION ALL SELECT kind, key, value FROM roster_mirror WHERE feed = %(feed)s
), seats AS (
    SELECT key, split_part(string_to_table(value, E'\n'), E'\x1f', 1) AS seat FROM (
        SELECT key, value FROM forgotten WHERE kind = 'memberships'
        EXCEPT SELECT key, value FROM known WHERE kind = 'memberships'
    ) AS changed
    WHERE key NOT IN (SELECT key FROM roster_staging WHERE kind = 'memberships' AND strpos(value, E'\x1f?') > 0)
    EXCEPT SELECT key, split_part(string_to_table(value, E'\n'), E'\x1f', 1) FROM known WHERE kind = 'memberships'
)
SELECT kind, key, NULL FROM (
    SELECT kind, key FROM forgotten WHERE kind <> 'memberships' EXCEPT SELECT kind, key FROM known
) AS records
UNION ALL
SELECT 'memberships', key, string_agg(seat || E'\x1fx\t\t', E'\n') FROM seats
WHERE split_part(seat, E'\t', 1) NOT IN (SELECT old_key FROM roster_staging WHERE old_key IS NOT NULL)
GROUP BY key;

-- name: settle
DELETE FROM roster_forgotten
WHERE feed = %(feed)s AND kind <> ALL (%(silent_on)s::text[])
  AND CASE kind WHEN 'groups' THEN value::json ->> 2 <> ALL (%(silent_on)s::text[]) ELSE true END
  AND concat(rtrim(kind, 's'), ' ', key) NOT IN (SELECT record FROM run_problems WHERE run_id = %(run_id)s);
