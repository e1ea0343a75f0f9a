-- name: tables
SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname <> 'campussync_capture';

-- name: matchable
-- No view or partition, which would show its table's rows without that table's exclusions.
SELECT nspname::text, relname::text FROM pg_class AS c JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind IN ('r', 'p') AND nspname !~ '^(pg_|information_schema$|campussync(_capture|_ods)?$)'
  AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid);

-- name: may_install
SELECT pg_has_role(relowner, 'USAGE') AND coalesce(has_schema_privilege(to_regnamespace('campussync_capture'), 'CREATE'),
                                                   has_database_privilege(current_database(), 'CREATE'))
FROM pg_class WHERE oid = %(table)s::regclass;

-- name: secondary_indexes
SELECT ARRAY(SELECT attname::text FROM unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY AS key (attnum, place)
             JOIN pg_attribute USING (attnum) WHERE attrelid = indrelid ORDER BY place)
FROM pg_index JOIN pg_class AS i ON i.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
WHERE indrelid = %(table)s::regclass AND indisvalid AND indexprs IS NULL AND amname = 'btree';

-- name: describe
-- The stamp takes in the xmin of catalog rows, which changes even when a column is rewritten to the same type,
-- or a trigger is disabled and enabled again.
WITH RECURSIVE found AS MATERIALIZED (
    SELECT wanted.name, c.oid, n.nspname, c.relname, c.relkind, c.relowner,
           (SELECT oid FROM pg_class WHERE relname = wanted.log AND relnamespace = ours.oid) AS log,
           (SELECT oid FROM pg_proc WHERE proname = wanted.function AND pronamespace = ours.oid) AS function
    FROM json_to_recordset(%(wanted)s) AS wanted (name text, schema name, "table" name, log name, function name)
    JOIN pg_namespace AS n ON n.nspname = wanted.schema
    JOIN pg_class AS c ON c.relname = wanted.table AND c.relnamespace = n.oid AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
    LEFT JOIN pg_namespace AS ours ON ours.nspname = 'campussync_capture'
), family AS (
    SELECT name, function, oid, 0 AS depth FROM found
    UNION
    SELECT name, function, inhrelid, depth + 1 FROM family JOIN pg_inherits ON inhparent = family.oid
), parts AS MATERIALIZED (
    SELECT name,
           json_agg(json_build_array(n.nspname, c.relname, depth > 0 AND c.relispartition) ORDER BY depth, c.oid) AS parts,
           sum(pg_relation_size(c.oid) + coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0))::bigint AS size,
           bool_and(triggers.row_is_on AND triggers.all_are_on) AS watched,
           coalesce(bool_or(triggers.are_off), false) AS are_off,
           string_agg(concat_ws(' ', c.oid, triggers.versions,
                                -- A new partition inherits only the row trigger. TRUNCATE gives it a new file.
                                CASE WHEN triggers.count = 1 THEN c.relfilenode END,
                                -- False if it was rewritten after this snapshot began, which would show it empty.
                                c.relfilenode = coalesce(pg_relation_filenode(c.oid), 0),
                                -- A crash empties an unlogged table.
                                CASE WHEN c.relpersistence = 'u' THEN extract(epoch FROM pg_postmaster_start_time()) END),
                      ',' ORDER BY c.oid) AS stamp,
           md5(string_agg(c.relfilenode::text, ',' ORDER BY c.oid)) AS files
    FROM family
    JOIN pg_class AS c USING (oid)
    JOIN pg_namespace AS n ON n.oid = c.relnamespace
    CROSS JOIN LATERAL (
        SELECT count(*), count(*) FILTER (WHERE tgtype & 1 = 1) = 1 AS row_is_on, bool_and(tgenabled = 'A') AS all_are_on,
               bool_or(tgenabled = 'D') AS are_off, string_agg(xmin::text, ' ' ORDER BY oid) AS versions
        FROM pg_trigger WHERE tgrelid = c.oid AND tgfoid = family.function
    ) AS triggers
    GROUP BY name
)
SELECT name, nspname AS schema, relname AS table, columns.list AS columns, parts.parts, parts.size, parts.files,
       CASE WHEN watched AND log IS NOT NULL THEN (
           SELECT description FROM pg_description WHERE objoid = function AND classoid = 'pg_proc'::regclass
       ) END AS capture,
       relkind::text AS kind, are_off, columns.unreadable, columns.generated,
       coalesce((SELECT relreplident <> 'f' OR NOT has_table_privilege(found.relowner, oid, 'SELECT')
                        OR relpersistence = 'p' AND EXISTS (SELECT FROM pg_publication WHERE puballtables)
                 FROM pg_class WHERE oid = log), false) AS is_old,
       md5(concat_ws('/', parts.stamp, columns.stamp, log)) AS stamp,
       md5(concat_ws('/', parts.stamp, parts.files, columns.all_labels, log)) AS file_stamp,
       (SELECT description FROM pg_description
        WHERE objoid = found.oid AND classoid = 'pg_class'::regclass AND objsubid = 0) AS comment,
       (SELECT json_agg(key ORDER BY indisprimary DESC, indnkeyatts, indexrelid)
        FROM pg_index, LATERAL (SELECT (indkey::int2[])[0:indnkeyatts - 1] AS key) AS keyed
        WHERE indrelid = found.oid AND indisunique AND indisvalid AND indpred IS NULL AND key <@ columns.never_null
          -- An index says nothing of the tables that inherit from its own.
          AND (relkind = 'p' OR json_array_length(parts.parts) = 1)) AS keys
FROM found
JOIN parts USING (name)
CROSS JOIN LATERAL (
    SELECT json_agg(json_build_array(attname, ours, theirs, ours <> theirs OR loose, attnum, comment) ORDER BY attnum) AS list,
           array_agg(attnum) FILTER (WHERE attnotnull) AS never_null,
           array_agg(attname::text) FILTER (WHERE NOT has_column_privilege(found.oid, attnum, 'SELECT')) AS unreadable,
           json_object_agg(attname, made_from) FILTER (WHERE made_from IS NOT NULL) AS generated,
           string_agg(concat_ws(' ', attnum, version, labels), ',' ORDER BY attnum) AS stamp,
           string_agg(labels, ',' ORDER BY attnum) AS all_labels
    FROM (
        SELECT a.attname, a.attnum, a.attnotnull, a.xmin::text AS version, loose,
               format_type(a.atttypid, a.atttypmod) AS theirs,
               CASE WHEN a.attgenerated <> '' THEN ARRAY(
                   SELECT read.attname::text FROM pg_attrdef AS formula
                   JOIN pg_depend ON (classid, objid, objsubid) IN (('pg_attrdef'::regclass, formula.oid, 0),
                                                                    ('pg_class'::regclass, adrelid, adnum))
                   JOIN pg_attribute AS read ON (read.attrelid, read.attnum) = (refobjid, refobjsubid)
                   WHERE adrelid = a.attrelid AND adnum = a.attnum AND refobjid = adrelid
               ) END AS made_from,
               -- Only built-in types are sure to exist in the ODS. Others arrive as text.
               CASE WHEN loose THEN 'text'
                    WHEN base.oid < 10000 AND base.typname !~ '^_?(reg|aclitem|pg_)' AND NOT (in_array AND is_array)
                    THEN format_type(base.oid, base.typmod) || repeat('[]', in_array::int)
                    ELSE 'text' || repeat('[]', in_array::int) END AS ours,
               CASE WHEN base.oid >= 10000 THEN (
                   SELECT string_agg(enumlabel, ' ' ORDER BY oid) FROM pg_enum WHERE enumtypid = base.oid
               ) END AS labels,
               (SELECT description FROM pg_description
                WHERE objoid = a.attrelid AND classoid = 'pg_class'::regclass AND objsubid = a.attnum) AS comment
        FROM pg_attribute AS a
        CROSS JOIN LATERAL (
            -- Down through domains, and through arrays that are not built in.
            WITH RECURSIVE beneath (oid, typmod, arrays, depth) AS (
                SELECT a.atttypid, a.atttypmod, 0, 0
                UNION ALL
                SELECT t.* FROM beneath, LATERAL (
                    SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, greatest(typtypmod, typmod),
                           arrays + (typtype <> 'd')::int, depth + 1
                    FROM pg_type
                    WHERE oid = beneath.oid AND oid >= 10000 AND (typtype = 'd' OR typcategory = 'A' AND typelem <> 0)
                    OFFSET 0
                ) AS t
            )
            SELECT t.*, typmod, arrays > 0 AS in_array, arrays > 1 OR typcategory = 'A' AS is_array
            FROM (SELECT * FROM beneath ORDER BY depth DESC LIMIT 1) AS last,
                 LATERAL (SELECT oid, typname, typcategory FROM pg_type WHERE oid = last.oid OFFSET 0) AS t
        ) AS base
        CROSS JOIN LATERAL (
            SELECT a.attcollation >= 10000
                   AND NOT (SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation) AS loose
        ) AS collated
        WHERE a.attrelid = found.oid AND a.attnum > 0 AND NOT a.attisdropped
    ) AS each
) AS columns;

-- name: logs_parameters
-- Of a statement that takes no time.
SELECT FROM pg_settings
WHERE CASE WHEN name = 'pgaudit.log_parameter' THEN setting = 'on'
           WHEN current_setting('log_parameter_max_length', true) = '0' THEN false
           WHEN name = 'log_statement' THEN setting = 'all'
           WHEN name IN ('log_min_duration_statement', 'log_min_duration_sample') THEN setting::int BETWEEN 0 AND 99
           WHEN name = 'log_transaction_sample_rate' THEN setting::real > 0 END;

-- name: captured
SELECT obj_description(oid, 'pg_class') FROM pg_class
WHERE relnamespace = to_regnamespace('campussync_capture') AND relkind = 'r' AND starts_with(relname, 'log_');

-- name: lockers
SELECT DISTINCT pid FROM pg_locks
WHERE relation = to_regclass(%(table)s) AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND granted AND pid <> pg_backend_pid();

-- name: create_consumer
CREATE TABLE IF NOT EXISTS campussync_capture.consumer (
    only_one     boolean PRIMARY KEY DEFAULT true CHECK (only_one),
    id           text NOT NULL,
    acknowledged bigint NOT NULL DEFAULT 0
);

-- name: enrol
INSERT INTO campussync_capture.consumer (id) VALUES (%(id)s)
ON CONFLICT (only_one) DO UPDATE SET id = excluded.id, acknowledged = 0 WHERE %(replace)s;

-- name: advance
UPDATE campussync_capture.consumer SET acknowledged = greatest(acknowledged, %(to)s)
WHERE id = %(id)s AND acknowledged >= %(at_least)s;

-- name: let_back_up
-- pg_dump locks every table, so whoever could dump the source's table must be able to read ours.
DECLARE
    reader text;
BEGIN
    FOR reader IN
        SELECT DISTINCT CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END FROM (
            SELECT datdba FROM pg_database WHERE datname = current_database()
            UNION
            SELECT relowner FROM pg_class WHERE oid = {table}::regclass
            UNION
            SELECT grantee FROM pg_class, aclexplode(relacl)
            WHERE oid = {table}::regclass AND privilege_type = 'SELECT'
              AND (NOT relrowsecurity OR grantee IN (SELECT oid FROM pg_roles WHERE rolbypassrls))
        ) AS readers (role)
    LOOP
        EXECUTE 'GRANT USAGE ON SCHEMA campussync_capture TO ' || reader;
        EXECUTE 'GRANT SELECT ON campussync_capture.consumer, {log} TO ' || reader;
    END LOOP;
END

-- name: keep_from_subscribers
-- A subscriber stops at a table that it lacks, and a publication FOR ALL TABLES leaves out only unlogged ones.
-- A crash empties those. So the consumer's table goes with them: the ODS then sees that changes were lost.
DECLARE
    ours regclass;
BEGIN
    FOR ours IN
        SELECT oid FROM pg_class
        WHERE oid IN ('campussync_capture.consumer'::regclass, '{table}'::regclass) AND relpersistence = 'p'
          AND EXISTS (SELECT FROM pg_publication WHERE puballtables)
    LOOP
        EXECUTE 'ALTER TABLE ' || ours || ' SET UNLOGGED';
    END LOOP;
END

-- name: refuse_strangers
-- Anyone may put this function on a table, so it reads no row but its own table's.
IF pg_partition_root(TG_RELID) IS DISTINCT FROM coalesce(pg_partition_root(to_regclass({table})), 0) THEN
        INSERT INTO {log} (reload) VALUES (true);
        RETURN NULL;
    END IF;

-- name: note_keys
DECLARE
    {variables}
BEGIN
    IF to_regclass('{log}') IS NULL THEN
        RETURN NULL;  -- The ODS sees that its log is gone, and reloads.
    ELSIF TG_OP = 'TRUNCATE' THEN
        INSERT INTO {log} (reload) VALUES (true);
        RETURN NULL;
    END IF;
    {guard}
    BEGIN  -- Nothing is written in this block, so it uses up no subtransaction id.
        {assignments}
    EXCEPTION WHEN OTHERS THEN  -- A key column was renamed, dropped or retyped. The write must still succeed.
        INSERT INTO {log} (reload) VALUES (true);
        RETURN NULL;
    END;
    IF TG_OP <> 'INSERT' THEN
        INSERT INTO {log} VALUES ({old});
    END IF;
    IF TG_OP = 'INSERT' OR TG_OP = 'UPDATE' AND ({old}) IS DISTINCT FROM ({new}) THEN
        INSERT INTO {log} VALUES ({new});
    END IF;
    RETURN NULL;
END

-- name: note_any_change
BEGIN
    IF to_regclass('{log}') IS NOT NULL THEN
        INSERT INTO {log} DEFAULT VALUES;
    END IF;
    RETURN NULL;
END

-- name: bounds
SELECT DISTINCT ON (campussync_chunk) ARRAY[{as_text}]
FROM (
    SELECT {key}, ntile({chunks}) OVER (ORDER BY {key}) AS campussync_chunk
    FROM {table} TABLESAMPLE SYSTEM ({percent})
) AS sample
ORDER BY campussync_chunk, {key};

-- name: look_up
-- The LIMIT keeps it to one index probe for each key, however large the table.
SELECT {columns}, found.{first} IS NOT NULL
FROM (SELECT DISTINCT ON ({order}) * FROM ({keys}) AS keys ORDER BY {order}) AS wanted
LEFT JOIN LATERAL (SELECT {values} FROM {table} AS t WHERE {matches} LIMIT 1) AS found ON true;
