-- What each recent hold found, so that an allowance which names it covers nothing else.
CREATE TABLE section_holds (
    name  text PRIMARY KEY,
    harms text[] NOT NULL,
    at    timestamptz NOT NULL DEFAULT now()
);
