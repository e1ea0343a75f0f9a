ALTER TABLE campussync_ods.composites
    ADD last_read      jsonb,   -- by table, the columns that it read when last computed in full; * if a function did
    ADD secret_columns text[];  -- those with values of a column that has become secret, until it is computed in full

-- Rights to a whole table or composite, narrowed until it has caught up.
CREATE TABLE campussync_ods.narrowed (
    relation     text NOT NULL,
    reader       text NOT NULL,
    is_grantable boolean NOT NULL,
    columns      text[] NOT NULL,  -- those that the reader was left
    PRIMARY KEY (relation, reader)
);
