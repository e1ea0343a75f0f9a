-- The latest deletion of each section, for search. A row is written before the target is asked, so that no crash loses it.
CREATE TABLE section_removals (
    id           text COLLATE "C" PRIMARY KEY,
    label        text NOT NULL,
    class_number bigint,
    course       text NOT NULL,  -- the subject and the catalog number, in capitals and with nothing between
    run_id       text COLLATE "C" NOT NULL,
    at           timestamptz NOT NULL DEFAULT now()
);
