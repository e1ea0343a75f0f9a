-- Whether each course was open in the LMS just before a feed last closed it.
CREATE TABLE roster_closings (
    key      text COLLATE "C" PRIMARY KEY,
    was_open boolean NOT NULL
);

-- What a feed's mirror had when it was reset, until a full file has said which of it is to go.
CREATE TABLE roster_forgotten (
    feed  text COLLATE "C" NOT NULL,
    kind  text COLLATE "C" NOT NULL,
    key   text COLLATE "C" NOT NULL,
    value text COLLATE "C" NOT NULL,
    PRIMARY KEY (feed, kind, key)
);
