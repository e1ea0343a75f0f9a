ALTER TABLE campussync_ods.composites
    ADD last_read      jsonb,   -- the columns_read of the plan under which it was last computed in full
    ADD secret_columns text[];  -- those with values of a column that has become secret, until it is computed in full

-- Rights to a whole table or composite, narrowed until it has caught up.
CREATE TABLE campussync_ods.narrowed (
    relation     text NOT NULL,
    reader       text NOT NULL,
    is_grantable boolean NOT NULL,
    PRIMARY KEY (relation, reader)
);
