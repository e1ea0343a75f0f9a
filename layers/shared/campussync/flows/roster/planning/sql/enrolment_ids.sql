-- name: replace
WITH staged AS (
    SELECT key AS class, string_agg(value, E'\n' ORDER BY line) AS ids
    FROM roster_staging WHERE kind = 'enrolment ids' GROUP BY key
), gone AS (
    DELETE FROM roster_enrolment_ids AS known
    WHERE feed = %(feed)s AND NOT EXISTS (SELECT FROM staged WHERE class = known.class)
)
INSERT INTO roster_enrolment_ids AS known SELECT %(feed)s, class, ids FROM staged
ON CONFLICT (feed, class) DO UPDATE SET ids = excluded.ids WHERE known.ids <> excluded.ids;

-- name: forget_moved
-- An id that now names another class no longer stands for its old seat, unless the feed reuses ids.
WITH staged AS (
    SELECT split_part(entry, E'\t', 1) AS id, key AS class FROM roster_staging, string_to_table(value, E'\n') AS entry
    WHERE kind = 'enrolment ids' AND NOT (SELECT reuses_enrolment_ids FROM roster_feeds WHERE name = %(feed)s)
), moved AS (
    SELECT known.class, array_agg(entry) AS entries
    FROM (SELECT class, string_to_table(ids, E'\n') AS entry FROM roster_enrolment_ids WHERE feed = %(feed)s) AS known
    JOIN staged ON id = split_part(entry, E'\t', 1) AND staged.class <> known.class
    WHERE EXISTS (SELECT FROM staged) GROUP BY known.class
)
UPDATE roster_enrolment_ids AS known
SET ids = array_to_string(ARRAY(SELECT id FROM string_to_table(ids, E'\n') AS id WHERE id <> ALL (entries)), E'\n')
FROM moved WHERE feed = %(feed)s AND known.class = moved.class;

-- name: add
INSERT INTO roster_enrolment_ids AS known
SELECT %(feed)s, key, string_agg(value, E'\n' ORDER BY line)
FROM roster_staging WHERE kind = 'enrolment ids' GROUP BY key
ON CONFLICT (feed, class) DO UPDATE
SET ids = (SELECT string_agg(DISTINCT id, E'\n') FROM string_to_table(known.ids || E'\n' || excluded.ids, E'\n') AS id)
WHERE known.ids <> excluded.ids;

-- name: reuses_ids
-- Whether it was seen to before, or this file does.
WITH staged AS (
    SELECT split_part(entry, E'\t', 1) AS id, split_part(entry, E'\t', 2) AS member
    FROM roster_staging, string_to_table(value, E'\n') AS entry WHERE kind = 'enrolment ids' LIMIT 5000
), known AS (
    SELECT split_part(entry, E'\t', 1) AS id, split_part(entry, E'\t', 2) AS member
    FROM (SELECT string_to_table(ids, E'\n') AS entry FROM roster_enrolment_ids WHERE feed = %(feed)s) AS entries
    WHERE EXISTS (SELECT FROM staged) AND split_part(entry, E'\t', 1) IN (SELECT id FROM staged)
)
SELECT reuses_enrolment_ids OR EXISTS (
    SELECT FROM (SELECT * FROM staged UNION ALL SELECT * FROM known) AS uses GROUP BY id HAVING min(member) <> max(member)
) FROM roster_feeds WHERE name = %(feed)s;

-- name: removals
-- Each class with its seats to remove, and under no class the ids that stand for none or for several.
WITH asked AS (
    SELECT key AS id, min(line) AS line FROM roster_staging WHERE kind = 'removal by id' GROUP BY key
), known AS (
    SELECT split_part(entry, E'\t', 1) AS id, class, substr(entry, strpos(entry, E'\t') + 1) AS seat
    FROM (SELECT class, string_to_table(ids, E'\n') AS entry FROM roster_enrolment_ids WHERE feed = %(feed)s) AS entries
    WHERE EXISTS (SELECT FROM asked) AND split_part(entry, E'\t', 1) IN (SELECT id FROM asked)
), meant AS (
    -- One whose role has changed is there with each.
    SELECT DISTINCT id, class, seat FROM known
    WHERE id IN (SELECT id FROM known GROUP BY id HAVING count(DISTINCT (class, split_part(seat, E'\t', 1))) = 1)
)
SELECT class, array_agg(line), array_agg(coalesce(seat, id)) FROM asked LEFT JOIN meant USING (id) GROUP BY class;

-- name: changed
-- The earlier seats of each id that this file gives to the same user with another role or class, unless the file
-- speaks of that seat too or another id holds it.
WITH staged AS (
    SELECT key AS class, line, split_part(entry, E'\t', 1) AS id, split_part(entry, E'\t', 2) AS member,
           split_part(entry, E'\t', 3) AS role
    FROM roster_staging, string_to_table(value, E'\n') AS entry WHERE kind = 'enrolment ids'
), known AS MATERIALIZED (
    SELECT class, split_part(entry, E'\t', 1) AS id, split_part(entry, E'\t', 2) AS member,
           split_part(entry, E'\t', 3) AS role
    FROM (SELECT class, string_to_table(ids, E'\n') AS entry FROM roster_enrolment_ids WHERE feed = %(feed)s) AS entries
    WHERE EXISTS (SELECT FROM staged) AND split_part(entry, E'\t', 2) IN (SELECT member FROM staged)
), unspoken AS (
    SELECT class, member, role, min(id) AS id
    FROM (SELECT class, member, role, id FROM known UNION ALL SELECT class, member, role, NULL FROM staged) AS seats
    GROUP BY class, member, role HAVING count(DISTINCT id) = 1 AND count(id) = count(*)
)
SELECT unspoken.class, member || E'\t' || unspoken.role, min(line), bool_or(staged.class = unspoken.class)
FROM unspoken JOIN staged USING (id, member)
-- A class that the member has since left is in no doubt.
WHERE staged.class = unspoken.class OR NOT (SELECT reuses_enrolment_ids FROM roster_feeds WHERE name = %(feed)s) OR (
    SELECT strpos(E'\n' || value, concat(E'\n', member, E'\t', unspoken.role, E'\x1f')) > 0 FROM roster_mirror
    WHERE (kind, key, feed) = ('memberships', unspoken.class, %(feed)s)
)
GROUP BY 1, 2;
