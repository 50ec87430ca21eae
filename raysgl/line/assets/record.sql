CREATE TABLE verdicts (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  time REAL NOT NULL,
  camera TEXT, serial TEXT, product TEXT, path TEXT, model TEXT, verdict TEXT, is_flagged INTEGER,
  mark TEXT, mark_x REAL, mark_y REAL,
  cells TEXT NOT NULL -- the answer, as JSON
);
CREATE INDEX by_serial ON verdicts (serial);
CREATE INDEX by_flag ON verdicts (is_flagged);
CREATE INDEX by_mark ON verdicts (mark) WHERE mark IS NOT NULL;

CREATE TABLE minutes (minute INTEGER, verdict TEXT, count INTEGER, scores REAL, PRIMARY KEY (minute, verdict));
CREATE TABLE files (place BLOB PRIMARY KEY, stamp TEXT, content TEXT) WITHOUT ROWID;
CREATE TABLE servings (id INTEGER PRIMARY KEY, time REAL, run TEXT, run_from_line TEXT, model TEXT, back_to INTEGER);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);

CREATE TABLE pictures (id INTEGER PRIMARY KEY, size INTEGER, is_lasting INTEGER);
CREATE TABLE picture_bytes (id INTEGER PRIMARY KEY, data BLOB);

-- The bytes of the pictures that are not marked.
CREATE TABLE room (bytes INTEGER);
INSERT INTO room VALUES (0);
CREATE TRIGGER kept AFTER INSERT ON pictures BEGIN
  UPDATE room SET bytes = bytes + new.size;
END;
CREATE TRIGGER dropped AFTER DELETE ON pictures BEGIN
  UPDATE room SET bytes = bytes - old.size;
  DELETE FROM picture_bytes WHERE id = old.id;
END;
CREATE TRIGGER marked AFTER UPDATE OF mark ON verdicts BEGIN
  UPDATE room SET bytes = bytes
    + ((new.mark IS NULL) - (old.mark IS NULL)) * coalesce((SELECT size FROM pictures WHERE id = new.id), 0);
END;
