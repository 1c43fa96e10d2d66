-- Format 3 adds a run list's columns of words.

CREATE TABLE lap_conditions (  -- the newest row of a name holds
    subject TEXT NOT NULL,
    number INTEGER NOT NULL,
    name TEXT NOT NULL,  -- a condition named treatment replaces the treatment of the lap's visit
    value TEXT NOT NULL,  -- empty in a row that removes the condition
    FOREIGN KEY (subject, number) REFERENCES laps ON DELETE CASCADE
);
CREATE INDEX lap_conditions_by_subject ON lap_conditions (subject);

PRAGMA user_version = 3;
