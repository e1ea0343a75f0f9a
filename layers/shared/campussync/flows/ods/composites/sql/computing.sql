-- name: differences
-- Compares two bags of rows by their text, which tells 1.0 from 1.00 and serves types that have no equality.
WITH differences AS MATERIALIZED (
    SELECT content, array_agg(place) FILTER (WHERE place IS NOT NULL) AS places,
           count(*) - 2 * count(place) AS lacking
    FROM (
        SELECT q.ctid AS place, ROW(q.*)::text COLLATE "C" AS content FROM {held}
        UNION ALL
        SELECT NULL, ROW(q.*)::text FROM ({wanted}) AS q
    ) AS each
    GROUP BY content HAVING count(*) <> 2 * count(place)
)

-- name: count
SELECT coalesce(sum(greatest(lacking, 0)), 0)::bigint, coalesce(sum(greatest(-lacking, 0)), 0)::bigint FROM differences;

-- name: write
-- The count makes the rows go before others come, for the sake of any unique index that was added.
, deleted AS (
    DELETE FROM {table}
    WHERE ctid = ANY (ARRAY(SELECT unnest(places[:-lacking]) FROM differences WHERE lacking < 0)) RETURNING *
), inserted AS (
    INSERT INTO {table}
    SELECT (parsed).* FROM (SELECT content::{table} AS parsed, lacking FROM differences WHERE lacking > 0 OFFSET 0) AS d,
         generate_series(1, lacking)
    WHERE (SELECT count(*) FROM deleted) >= 0
    RETURNING *
){noting}
SELECT (SELECT count(*) FROM inserted), (SELECT count(*) FROM deleted);

-- name: net_change
-- A row that was written again with the same values in every column that is read has changed nothing.
(SELECT * FROM (
    SELECT *, sum(campussync_sign) OVER (PARTITION BY ROW({columns})::text COLLATE "C") AS campussync_net
    FROM (SELECT *, -1 AS campussync_sign FROM {old} UNION ALL SELECT *, 1 FROM {new}) AS signed
) AS summed WHERE campussync_net <> 0)

-- name: has_changed
-- One new row that is none of the old ones settles it, without sorting them all.
SELECT EXISTS (
    SELECT FROM (SELECT ROW({columns})::text COLLATE "C" AS campussync_first FROM {new} LIMIT 1) AS first
    WHERE NOT EXISTS (SELECT FROM {old} WHERE ROW({columns})::text COLLATE "C" = campussync_first OFFSET 0)
) OR EXISTS (
    SELECT FROM {net_change} AS changed
);

-- name: adjust
-- Adds each group's change to its row where that is sure to be right, and gives the keys of all the changed groups.
WITH net AS (
    SELECT {groups}, bool_or(campussync_is_present) AS campussync_is_present, {totals} FROM ({shares}) AS q GROUP BY {groups}
), matched AS MATERIALIZED (
    SELECT net.*, held.*
    FROM net LEFT JOIN LATERAL (
        SELECT q.ctid AS campussync_place, ROW(q.*)::{table} AS campussync_was, {is_sure} AS campussync_is_sure
        FROM {table} AS q WHERE {same_group} LIMIT 1
    ) AS held ON true
), inserted AS (
    UPDATE {table} AS q SET {assignments} FROM matched AS net
    WHERE q.ctid = campussync_place AND campussync_is_sure AND ({differs})
    RETURNING q.*
), deleted AS (
    SELECT (campussync_was).* FROM matched AS net WHERE campussync_is_sure AND ({differs})
){noting}
SELECT {key}, campussync_is_sure IS TRUE AS campussync_is_done FROM matched AS net
WHERE campussync_is_sure IS NOT TRUE OR {differs}
