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

-- name: add
INSERT INTO roster_enrolment_ids AS known
SELECT %(feed)s, key, string_agg(value, E'\n' ORDER BY line)
FROM roster_staging WHERE kind = 'enrolment ids' GROUP BY key
ON CONFLICT (feed, class) DO UPDATE
SET ids = (SELECT string_agg(DISTINCT id, E'\n') FROM string_to_table(known.ids || E'\n' || excluded.ids, E'\n') AS id)
WHERE known.ids <> excluded.ids;

-- name: removals
-- Each class with its seats to remove, and under no class the ids that stand for none or for several.
WITH asked AS (
    SELECT key AS id, min(line) AS line FROM roster_staging WHERE kind = 'removal by id' GROUP BY key
), known AS (
    SELECT split_part(entry, E'\t', 1) AS id, class, substr(entry, strpos(entry, E'\t') + 1) AS seat
    FROM (SELECT class, string_to_table(ids, E'\n') AS entry FROM roster_enrolment_ids WHERE feed = %(feed)s) AS entries
    WHERE EXISTS (SELECT FROM asked) AND split_part(entry, E'\t', 1) IN (SELECT id FROM asked)
), meant AS (
    SELECT id, min(class) AS class, min(seat) AS seat FROM known GROUP BY id HAVING count(DISTINCT (class, seat)) = 1
)
SELECT class, array_agg(line), array_agg(coalesce(seat, id)) FROM asked LEFT JOIN meant USING (id) GROUP BY class;
