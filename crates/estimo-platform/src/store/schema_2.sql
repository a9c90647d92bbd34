-- Rows get a project. Those of version 1 get the empty one, which every project sees.
-- The order of the queue gets columns, so that the next job is found without reading the others.

ALTER TABLE jobs RENAME TO old_jobs;
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    has_ended INTEGER NOT NULL,
    resource TEXT NOT NULL,
    placement TEXT NOT NULL,
    project TEXT NOT NULL DEFAULT '',
    is_waiting INTEGER NOT NULL DEFAULT 0,
    priority INTEGER NOT NULL DEFAULT 0,
    waits_until TEXT,
    UNIQUE (id, project)
);
INSERT INTO jobs (number, id, has_ended, resource, placement) SELECT * FROM old_jobs;
DROP TABLE old_jobs;
UPDATE jobs SET
    is_waiting = resource ->> 'state' IS 'QUEUED',
    priority = ifnull(placement ->> 'priority', 0),
    waits_until = placement ->> 'waits_until'
WHERE NOT has_ended AND json_valid(resource) AND json_valid(placement);
CREATE INDEX queue ON jobs (is_waiting, priority DESC, number) WHERE NOT has_ended;
CREATE INDEX deadlines ON jobs (waits_until) WHERE is_waiting;

ALTER TABLE records RENAME TO old_records;
CREATE TABLE records (
    number INTEGER PRIMARY KEY,
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    project TEXT NOT NULL DEFAULT '',
    UNIQUE (collection, name, project)
);
INSERT INTO records (number, collection, name, record) SELECT * FROM old_records;
DROP TABLE old_records;
CREATE INDEX collections ON records (collection, number);
