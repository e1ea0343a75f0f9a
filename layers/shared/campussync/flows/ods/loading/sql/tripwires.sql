-- name: lay
CREATE STATISTICS campussync_ods.{name} ON (campussync_ods.refuse_older_snapshot('{name}', {spelled})) FROM {table};
ALTER STATISTICS campussync_ods.{name} SET STATISTICS 0;

-- name: spent
-- A standby that gives feedback shows its oldest snapshot through a session that has no database.
SELECT stxname FROM pg_statistic_ext AS tripwire
WHERE stxnamespace = 'campussync_ods'::regnamespace AND NOT EXISTS (
    SELECT FROM pg_stat_activity
    WHERE coalesce(datname = current_database(), true) AND pid <> pg_backend_pid()
      AND age(backend_xmin) >= age(tripwire.xmin)
);
