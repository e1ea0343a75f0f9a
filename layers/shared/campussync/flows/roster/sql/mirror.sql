-- name: totals
SELECT kind, sum(size) FROM roster_mirror WHERE feed = %(feed)s GROUP BY kind;

-- name: of_other_feeds
SELECT key, value FROM roster_mirror
WHERE kind = %(kind)s AND key = ANY (%(keys)s) AND feed <> %(feed)s;

-- name: groups
-- Of one key or of all. A key's last row is the one that counts.
SELECT key, value FROM (
    SELECT key, after, 0 FROM roster_changes
    WHERE %(is_draft)s AND run_id = %(run_id)s AND position < %(before)s AND kind = 'groups'
    UNION ALL
    SELECT key, value, 1 + (feed = %(feed)s)::integer FROM roster_mirror WHERE kind = 'groups'
) AS known (key, value, rank)
WHERE %(key)s::text IS NULL OR key = %(key)s ORDER BY rank;

-- name: of_kind
SELECT key, value FROM roster_mirror
WHERE kind = %(kind)s AND (%(key)s::text IS NULL OR key = %(key)s) AND strpos(value, %(mark)s) > 0;

-- name: pending
SELECT position, kind, key, before, after, old_key, adopted, effect, handle, is_part, is_refused, accepted FROM roster_changes
WHERE run_id = %(run_id)s AND position > %(after)s AND kind = %(kind)s AND (%(key)s::text IS NULL OR key = %(key)s)
  AND strpos(concat(before, after), %(mark)s) > 0
ORDER BY position;

-- name: handles
SELECT key, handle FROM roster_mirror WHERE kind = %(kind)s AND key = ANY (%(keys)s) AND handle IS NOT NULL;

-- name: was_open
SELECT key FROM roster_closings WHERE key = %(key)s AND was_open;

-- name: slices
SELECT string_agg(line, E'\n') FROM roster_mirror, string_to_table(value, E'\n') WITH ORDINALITY AS lines (line, place)
WHERE kind = 'memberships' AND key = %(key)s AND feed = %(feed)s GROUP BY place / %(lines)s;

-- name: by_index
-- One run can multiply these tables, so their statistics mislead, and a scan would test each row against each key.
SET LOCAL enable_seqscan = off;
SET LOCAL jit = off;

-- name: patch
WITH patched AS MATERIALIZED (
    SELECT key, (
        SELECT string_agg(line, E'\n' ORDER BY line) FROM (
            (SELECT string_to_table(value, E'\n') FROM roster_mirror
             WHERE kind = 'memberships' AND key = patch.key AND feed = %(feed)s
             EXCEPT ALL SELECT string_to_table(concat(gone, E'\n', added), E'\n'))
            UNION ALL SELECT string_to_table(added, E'\n')
        ) AS lines (line)
    ) AS value
    FROM unnest(%(keys)b::text[], %(gone)b::text[], %(added)b::text[]) AS patch (key, gone, added)
), emptied AS (
    DELETE FROM roster_mirror WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM roster_mirror WHERE (kind, key, feed) = ('memberships', patched.key, %(feed)s))
        FROM patched WHERE value IS NULL
    ))
)
INSERT INTO roster_mirror (kind, key, feed, value, run_id)
SELECT 'memberships', key, %(feed)s, value, %(run_id)s FROM patched WHERE value IS NOT NULL
ON CONFLICT (kind, key, feed) DO UPDATE SET value = excluded.value, run_id = excluded.run_id;

-- name: note_renamed
INSERT INTO roster_removed (kind, key, feed, value, new_key, run_id)
SELECT kind, key, feed, value, %(renamed)s::jsonb ->> key, %(run_id)s FROM roster_mirror
WHERE feed = %(feed)s AND kind = %(kind)s AND key = ANY (%(keys)s)
ON CONFLICT (kind, key, feed) DO UPDATE SET new_key = excluded.new_key, run_id = excluded.run_id, removed_at = now();

-- name: take
WITH taken AS (
    SELECT kind, key, before, coalesce(accepted, after, '') AS value, handle FROM roster_changes
    WHERE run_id = %(run_id)s AND position > %(after)s AND position <= %(until)s
      AND (NOT is_refused OR accepted IS NOT NULL) AND NOT is_part
), remembered AS (
    INSERT INTO roster_removed (kind, key, feed, value, run_id)
    SELECT kind, key, %(feed)s, before, %(run_id)s FROM taken WHERE value = '' AND kind <> 'memberships'
    ON CONFLICT (kind, key, feed) DO UPDATE
    SET value = excluded.value, new_key = NULL, run_id = excluded.run_id, removed_at = now()
), removed AS (
    -- Given a list of keys, the planner may read every row of the kind and test it against each.
    DELETE FROM roster_mirror WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM roster_mirror WHERE (kind, key, feed) = (taken.kind, taken.key, %(feed)s))
        FROM taken WHERE value = ''
    ))
)
INSERT INTO roster_mirror AS mirror (kind, key, feed, value, handle, run_id)
SELECT kind, key, %(feed)s, value, coalesce(%(handles)s::jsonb ->> key, handle), %(run_id)s FROM taken WHERE value <> ''
ON CONFLICT (kind, key, feed) DO UPDATE
SET value = excluded.value, handle = coalesce(excluded.handle, mirror.handle), run_id = excluded.run_id;

-- name: add_org_unit
UPDATE roster_mirror SET value = concat(left(value, -1), ',', to_json(%(org_unit)s::text), ']')
WHERE kind = 'groups' AND key = %(key)s AND feed = %(feed)s;

-- name: set_handles
UPDATE roster_mirror SET handle = %(handles)s::jsonb ->> key
WHERE kind = %(kind)s AND feed = %(feed)s AND key = ANY (%(keys)s);

-- name: forget
DELETE FROM roster_mirror WHERE feed = %(feed)s AND kind = %(kind)s AND key = ANY (%(keys)s);

-- name: adopted_members
SELECT key, (SELECT value FROM roster_mirror WHERE (kind, key, feed) = ('memberships', undone.key, %(feed)s)),
       string_agg(adopted, E'\n')
FROM roster_changes AS undone WHERE run_id = %(undone)s AND kind = 'memberships' AND adopted IS NOT NULL GROUP BY key;

-- name: forget_adopted
DELETE FROM roster_mirror WHERE (kind <> 'memberships' OR value = '') AND ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM roster_mirror WHERE (kind, key, feed) = (undone.kind, undone.key, %(feed)s))
    FROM roster_changes AS undone WHERE run_id = %(undone)s AND adopted IS NOT NULL
));

-- name: drop_members
WITH remaining AS (
    SELECT key, string_agg(line, E'\n' ORDER BY place) FILTER (WHERE NOT goes) AS value
    FROM roster_mirror, string_to_table(value, E'\n') WITH ORDINALITY AS lines (line, place),
         LATERAL (SELECT split_part(line, E'\t', 1) = ANY (%(keys)s) AND strpos(line, E'\tgroup\x1f') = 0 AS goes) AS seat
    WHERE kind = 'memberships' AND feed = %(feed)s
    GROUP BY key HAVING bool_or(goes)
), emptied AS (
    DELETE FROM roster_mirror AS mirror USING remaining
    WHERE (kind, mirror.key, feed) = ('memberships', remaining.key, %(feed)s) AND remaining.value IS NULL
)
UPDATE roster_mirror AS mirror SET value = remaining.value FROM remaining
WHERE (kind, mirror.key, feed) = ('memberships', remaining.key, %(feed)s) AND remaining.value IS NOT NULL;

-- name: referring
-- The rows that mention any of these ids, or belong to a group that has one.
SELECT kind, key, value FROM roster_mirror
WHERE feed = %(feed)s AND CASE kind
    WHEN 'groups' THEN value::json ->> 3 = ANY (%(keys)s) OR value::json ->> 4 = ANY (%(keys)s)
    WHEN 'memberships' THEN key = ANY (%(keys)s) OR EXISTS (
        SELECT FROM string_to_table(value, E'\n') AS line WHERE split_part(line, E'\t', 1) = ANY (%(keys)s))
END;

-- name: rewrite
INSERT INTO roster_mirror (kind, key, feed, value, run_id)
VALUES (%(kind)s, %(key)s, %(feed)s, %(value)s, %(run_id)s)
ON CONFLICT (kind, key, feed) DO UPDATE SET value = excluded.value;
