CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    has_ended INTEGER NOT NULL,
    resource TEXT NOT NULL,
    placement TEXT NOT NULL
);
CREATE INDEX unfinished ON jobs (number) WHERE NOT has_ended;
CREATE TABLE records (
    number INTEGER PRIMARY KEY,
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (collection, name)
);
