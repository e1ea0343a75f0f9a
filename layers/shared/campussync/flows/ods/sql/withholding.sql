-- name: relations
SELECT name, relation FROM campussync_ods.tables;

-- name: composites
SELECT name, ltrim(version, '+') FROM campussync_ods.composites
WHERE to_regclass(format('%I.%I', split_part(name, '.', 1), split_part(name, '.', 2))) IS NOT NULL;

-- name: columns_read
SELECT key, jsonb_array_elements_text(value)
FROM campussync_ods.composites, jsonb_each(coalesce(last_read, plan -> 'columns_read'))
WHERE name = %(name)s;

-- name: note_sources
INSERT INTO campussync_ods.frozen_columns
SELECT %(schema)s, %(table)s, source ->> 0, source ->> 1, source ->> 2 FROM jsonb_array_elements(%(sources)s) AS source;

-- name: frozen
SELECT attrelid::regclass::text, "column", source_table, source_column
FROM campussync_ods.frozen_columns
JOIN pg_attribute ON attrelid = to_regclass(format('%%I.%%I', schema, "table")) AND attname = "column"
WHERE source_table = ANY (%(names)s) AND coalesce(attrelid = ANY (%(only)s::text[]::regclass[]), true);

-- name: histories
SELECT attrelid::regclass::text, attname::text, name
FROM unnest(%(names)s::text[], %(marks)s::text[]) AS wanted (name, mark)
JOIN pg_constraint ON conname = mark::name
JOIN pg_attribute ON attrelid = conrelid AND attnum > 0 AND NOT attisdropped
WHERE attname NOT IN ('valid_from', 'valid_to') AND coalesce(attrelid = ANY (%(only)s::text[]::regclass[]), true);

-- name: plain_value
SELECT FROM {relation} WHERE {column}::text COLLATE "C" !~ '^[0-9a-f]{{64}}$' LIMIT 1;

-- name: narrowings
-- For each role that was granted one of these columns: statements that leave it all its other columns.
WITH granted AS (
    SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS reader, attname, attnum,
           attname = ANY (%(columns)s) AS is_withheld, bool_or(is_grantable) AS is_grantable
    FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped,
         LATERAL (VALUES (relacl), (attacl)) AS acls (acl), aclexplode(acl)
    WHERE c.oid = %(relation)s::regclass AND privilege_type = 'SELECT' AND grantee <> relowner
    GROUP BY grantee, attname, attnum
)
SELECT reader, bool_or(is_withheld),
       string_agg(format('GRANT SELECT (%%I) ON %%s TO %%s %%s', attname, %(relation)s::regclass, reader,
                         CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END), ';') FILTER (WHERE NOT is_withheld)
FROM granted GROUP BY reader ORDER BY reader;

-- name: is_ours_to_grant
SELECT FROM pg_class WHERE oid = %(relation)s::regclass AND pg_has_role(relowner, 'USAGE');

-- name: showing
-- A view reads with its owner's rights, and a materialized one keeps what it has read.
SELECT DISTINCT view.oid::regclass::text
FROM pg_attribute
JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = attrelid AND classid = 'pg_rewrite'::regclass
JOIN pg_rewrite AS rule ON rule.oid = objid
JOIN pg_class AS view ON view.oid = ev_class AND view.relkind IN ('v', 'm') AND view.relpersistence <> 't'
WHERE attrelid = %(relation)s::regclass AND attname = ANY (%(columns)s)
  AND (refobjsubid = attnum OR strpos(ev_action::text, ' :varattno 0 ') > 0)
  AND (view.relkind = 'm' OR has_column_privilege(view.relowner, attrelid, attnum, 'SELECT'))
ORDER BY 1;
