-- The load that has been at a moment of the ODS, and so looks right to a snapshot from before its swap.
ALTER TABLE campussync_ods.tables ADD level_load text;

-- IMMUTABLE is what has the planner call it. See loading/tripwires.py.
CREATE FUNCTION campussync_ods.refuse_older_snapshot(tripwire name, relation text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       AND NOT EXISTS (SELECT FROM pg_statistic_ext WHERE stxname = tripwire) THEN
        RAISE serialization_failure USING MESSAGE = relation || ' was reloaded after this transaction began',
                                          HINT = 'Run the transaction again.';
    END IF;
    RETURN true;
END $$;
GRANT EXECUTE ON FUNCTION campussync_ods.refuse_older_snapshot TO PUBLIC;
