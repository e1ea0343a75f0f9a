-- For each column of a freeze, the base columns whose plain values may have gone into it.
CREATE TABLE campussync_ods.frozen_columns (
    schema        text NOT NULL,
    "table"       text NOT NULL,
    "column"      text NOT NULL,
    source_table  text NOT NULL,
    source_column text NOT NULL,  -- in lower case
    PRIMARY KEY (schema, "table", "column", source_table, source_column)
);
