-- name: mirrored
SELECT key, value, handle FROM roster_mirror
WHERE kind = %(kind)s AND key > %(after)s AND feed = %(feed)s ORDER BY key LIMIT %(rows)s;

-- name: members
-- A group without members is included, since someone may have been added to it by hand. A large one has no value.
WITH either AS (
    (SELECT key, '' AS value, 0 AS size FROM roster_mirror
     WHERE kind = 'groups' AND key > %(after)s AND feed = %(feed)s ORDER BY key LIMIT %(rows)s)
    UNION ALL
    (SELECT key, '', 0 FROM roster_removed
     WHERE kind = 'groups' AND key > %(after)s AND feed = %(feed)s AND new_key IS NULL
       AND removed_at > now() - make_interval(days => %(days)s) ORDER BY key LIMIT %(rows)s)
    UNION ALL
    (SELECT key, CASE WHEN size <= %(large)s THEN value END, size FROM roster_mirror
     WHERE kind = 'memberships' AND key > %(after)s AND feed = %(feed)s ORDER BY key LIMIT %(rows)s)
), page AS (
    SELECT DISTINCT ON (key) key, value, size FROM either ORDER BY key, size DESC LIMIT %(rows)s
)
SELECT key, value, NULL FROM (SELECT *, sum(size) OVER (ORDER BY key) - size AS size_before FROM page) AS so_far
WHERE size_before < %(large)s ORDER BY key;

-- name: removed
SELECT key, value, NULL FROM roster_removed AS removed
WHERE kind = %(kind)s AND key > %(after)s AND feed = %(feed)s AND new_key IS NULL
  AND removed_at > now() - make_interval(days => %(days)s)
  AND NOT EXISTS (SELECT FROM roster_mirror WHERE kind = removed.kind AND key = removed.key)
ORDER BY key LIMIT %(rows)s;

-- name: history
-- Those of these records that the feed once removed while they were open, and with its old id each that it renamed.
SELECT key, NULL FROM roster_removed AS removed
WHERE kind = %(kind)s AND key = ANY (%(keys)s) AND feed = %(feed)s
  AND NOT EXISTS (SELECT FROM roster_closings WHERE key = removed.key AND NOT was_open)
UNION ALL
SELECT new_key, key FROM roster_removed AS removed
WHERE kind = %(kind)s AND new_key = ANY (%(keys)s) AND feed = %(feed)s
  AND NOT EXISTS (SELECT FROM roster_mirror WHERE kind = removed.kind AND key = removed.key);

-- name: parents
SELECT key, value::json ->> 3 FROM roster_mirror WHERE kind = 'groups' AND feed = %(feed)s;

-- name: left_off
SELECT reconciled_to FROM roster_feeds WHERE name = %(feed)s;

-- name: leave_off
UPDATE roster_feeds SET reconciled_to = %(place)s WHERE name = %(feed)s;
