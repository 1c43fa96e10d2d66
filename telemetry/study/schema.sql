-- A study's database, format 1. The to_format scripts add the rest.
-- Rows are added and never changed, except to erase someone who withdraws.
-- Times are seconds since 1970 on the study's clock.

CREATE TABLE settings (  -- the newest row of a name holds
    name TEXT NOT NULL,
    json TEXT NOT NULL
);

CREATE TABLE clock_anchors (
    boot_id TEXT PRIMARY KEY,
    booted_s REAL NOT NULL
);

CREATE TABLE subjects (
    id TEXT PRIMARY KEY COLLATE NOCASE
);

CREATE TABLE laps (  -- a number is taken before its lap is driven, so that no two laps can share one
    subject TEXT NOT NULL REFERENCES subjects ON DELETE CASCADE,
    number INTEGER NOT NULL,
    PRIMARY KEY (subject, number)
);

CREATE TABLE lap_files (
    subject TEXT NOT NULL,
    number INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    imported_from TEXT,  -- identifies the recording, so that importing it again adds nothing
    PRIMARY KEY (subject, number),
    FOREIGN KEY (subject, number) REFERENCES laps ON DELETE CASCADE
);

CREATE TABLE labels (  -- given for a lap directly; the newest row of a name holds
    subject TEXT NOT NULL,
    number INTEGER NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    FOREIGN KEY (subject, number) REFERENCES laps ON DELETE CASCADE
);

CREATE TABLE laps_set_aside (  -- driven again for a reason, so kept but never labelled
    subject TEXT NOT NULL,
    number INTEGER NOT NULL,
    reason TEXT NOT NULL,
    FOREIGN KEY (subject, number) REFERENCES laps ON DELETE CASCADE
);

CREATE TABLE arms (
    subject TEXT PRIMARY KEY REFERENCES subjects ON DELETE CASCADE,
    arm TEXT NOT NULL,
    is_placebo INTEGER NOT NULL
);

CREATE TABLE readings (  -- one blow into the breathalyser
    id INTEGER PRIMARY KEY,
    subject TEXT NOT NULL REFERENCES subjects ON DELETE CASCADE,
    test INTEGER NOT NULL,  -- shared by the subject's blows that make one breath test
    time_s REAL NOT NULL,
    g_per_l REAL,  -- NULL in a correction that strikes the blow out
    typed TEXT NOT NULL,
    unit TEXT NOT NULL,
    ratio REAL,  -- of blood to breath, for a breath unit
    device TEXT NOT NULL,
    corrects INTEGER,  -- the first row of the blow that this one replaces
    reason TEXT NOT NULL  -- for a correction, or for keeping a value that was queried
);
CREATE INDEX readings_by_subject ON readings (subject);

CREATE TABLE drinks (  -- the newest row of a first sip holds
    subject TEXT NOT NULL REFERENCES subjects ON DELETE CASCADE,
    first_sip_s REAL NOT NULL,
    last_sip_s REAL,  -- NULL while the drink is under way
    ethanol_g REAL  -- as served: 0 for a placebo, NULL where it is not known
);
CREATE INDEX drinks_by_subject ON drinks (subject);

CREATE TABLE answers (
    subject TEXT NOT NULL REFERENCES subjects ON DELETE CASCADE,
    time_s REAL NOT NULL,
    step TEXT NOT NULL,
    questionnaire TEXT NOT NULL,
    item TEXT NOT NULL,  -- an item's number from 1, or the name of a score
    value REAL NOT NULL
);

CREATE TABLE log (  -- the lab's day, from which each participant's place in the protocol is worked out
    subject TEXT REFERENCES subjects ON DELETE CASCADE,  -- NULL for the study as a whole
    time_s REAL NOT NULL,
    kind TEXT NOT NULL,
    step TEXT NOT NULL,
    text TEXT NOT NULL,
    json TEXT NOT NULL
);
CREATE INDEX log_by_subject ON log (subject);
