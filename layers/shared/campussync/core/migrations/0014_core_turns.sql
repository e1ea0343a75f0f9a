-- The runs that wait for a lease. One that has not asked again by expires_at is passed over, but keeps its place.
CREATE TABLE lease_queue (
    name       text NOT NULL,
    run_id     text NOT NULL,
    since      timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (run_id, name)
);
