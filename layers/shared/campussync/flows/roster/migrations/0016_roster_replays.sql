-- The imports and undos that a restored ledger had lost, in the order in which they are made up for.
CREATE TABLE roster_replays (
    position   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    lost_run   text COLLATE "C" NOT NULL UNIQUE,
    feed       text NOT NULL,
    was_sent   boolean NOT NULL,  -- or only held
    arrived_at timestamptz,
    run_id     text COLLATE "C" UNIQUE,
    is_done    boolean NOT NULL DEFAULT false
);

-- For the search by a former username or address, which must not read every import's memberships.
CREATE INDEX roster_changes_of_known_persons ON roster_changes (run_id)
WHERE kind = 'persons' AND (before IS NOT NULL OR effect IN ('overwrite', 'link', 'restore'));
