BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS state(id INTEGER PRIMARY KEY, version TEXT);
CREATE TABLE IF NOT EXISTS examples(
    key TEXT PRIMARY KEY, thing TEXT, content TEXT, file TEXT, source TEXT, model TEXT, vectors BLOB
);
CREATE INDEX IF NOT EXISTS things ON examples(thing);
CREATE TABLE IF NOT EXISTS thumbnails(key TEXT PRIMARY KEY, jpeg BLOB);
PRAGMA user_version = 1;
COMMIT;
