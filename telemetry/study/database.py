"""A study's SQLite file. Its errors are raised as OSError, like those of the study's other files."""

import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from telemetry.errors import InputError
from telemetry.files import write_atomically
from telemetry.status_output import print_status

FORMAT = 3
BACKUP = "study-format-{}.sqlite"
BUSY_TIMEOUT_S = 30
# The errno and the advice for each primary SQLite result code. Any other code is reported as EIO.
ERROR_CAUSES = {
    sqlite3.SQLITE_FULL: (errno.ENOSPC, "Free some space on its disk"),
    sqlite3.SQLITE_BUSY: (errno.EBUSY, "Close the other program that has it open, such as a database viewer"),
    sqlite3.SQLITE_READONLY: (
        errno.EROFS,
        "Check its permissions. If it was moved or replaced, restart racer",
    ),
    sqlite3.SQLITE_CORRUPT: (errno.EIO, "Restore it from a backup"),
    sqlite3.SQLITE_NOTADB: (errno.EIO, "Restore it from a backup"),
    sqlite3.SQLITE_IOERR: (errno.EIO, "Check its disk or network mount"),
    sqlite3.SQLITE_CANTOPEN: (errno.EIO, "Check its directory's permissions, and its disk or network mount"),
}
# What a blinded connection cannot read, apart from KEY_COLUMNS. The log's JSON holds each allocation.
HIDDEN_TABLES = frozenset({"arms", "visits", "readings", "drinks", "labels", "answers", "lap_conditions"})
HIDDEN_COLUMNS = frozenset({("log", "json")})
KEY_COLUMNS = frozenset({"subject", "number"})


class Grant(NamedTuple):
    """Permission to read a blinded study. Only telemetry.study.access creates one."""

    purpose: str


class BlindedError(InputError):
    """Its one argument is the study's path."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is a blinded study, and this command has no grant to read its treatments, "
            "doses, readings or labels."
        )


class StorageError(OSError):
    """A failed database operation. `errno` gives the cause."""

    def __str__(self) -> str:
        return str(self.strerror)


class Database:
    """Migrates an older format after a backup. A read-only file is migrated in memory."""

    def __init__(self, path: Path, *, migrates: bool = True) -> None:
        self._path, self._transactions, self.is_blinded = path, 0, False
        self.is_read_only = not all(os.access(entry, os.W_OK) for entry in (path, path.parent))
        try:
            self._connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} cannot be read: {error}.") from error
        if version > FORMAT:
            raise InputError(
                f"{path.parent} is in study format {version}, and this racer reads {FORMAT}. Upgrade racer."
            )
        if version < 1:
            raise InputError(f"{path} is empty or is not a study's database. Restore it from a backup.")
        # FULL would leave the rollback journal's removal unsynced, so a power cut could undo a commit.
        for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA"):
            self.execute(f"PRAGMA {pragma}")
        if version < FORMAT and migrates:
            try:
                self._migrate()
            except OSError as error:  # a full disk must not keep an emergency unblinding from the study
                print_status(f"{path.parent} is opened read-only, since it could not be migrated: {error}")
                self.is_read_only = True
                self._migrate()

    def _migrate(self) -> None:
        if self.is_read_only:
            with self._translate_errors(), closing(self._connection) as stored:
                self._connection = sqlite3.connect(":memory:", isolation_level=None)
                stored.backup(self._connection)
        with self.transaction():
            # Read again under the lock, since another process may have migrated it.
            stored_version = self.fetch_value("PRAGMA user_version")
            if stored_version < FORMAT and not self.is_read_only:
                backup = self._path.with_name(BACKUP.format(stored_version))
                content, temporary_path = self._connection.serialize(), backup.with_suffix(".part")
                write_atomically(backup, content, overwrite=True, temporary_path=temporary_path)
            for version in range(stored_version, FORMAT):
                for statement in _read_script(f"to_format_{version + 1}").split(";\n"):
                    self.execute(statement)
        self.execute(f"PRAGMA query_only = {self.is_read_only}")

    def set_blinded(self, is_blinded: bool) -> None:
        """While blinded, SQLite itself rejects any statement that reads a hidden column."""
        if is_blinded != self.is_blinded:
            self._connection.set_authorizer(_authorize_blinded if is_blinded else None)
            self.is_blinded = is_blinded

    @contextmanager
    def suspend_blinding(self) -> Iterator[None]:
        was_blinded = self.is_blinded
        self.set_blinded(False)
        try:
            yield
        finally:
            self.set_blinded(was_blinded)

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._translate_errors():
            return self._connection.execute(sql, parameters).fetchall()

    def fetch_value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The first cell of the first row, or None."""
        return next((row[0] for row in self.execute(sql, parameters)), None)

    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            self.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """An atomic transaction. A nested one joins the outer one."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        try:
            with self._translate_errors(), self._connection:
                yield
        finally:
            self._transactions += 1  # one that is rolled back changes things too

    @property
    def revision(self) -> object:
        """Differs after any change, by this program or another."""
        return self._transactions, self._connection.total_changes, self.fetch_value("PRAGMA data_version")

    def check_integrity(self) -> str | None:
        return next(
            (message for (message,) in self.execute("PRAGMA integrity_check") if message != "ok"), None
        )

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if primary_code == sqlite3.SQLITE_AUTH:
                raise BlindedError(self._path.parent) from error
            number, advice = ERROR_CAUSES.get(primary_code, (errno.EIO, ""))
            raise StorageError(number, ". ".join(filter(None, [f"{self._path}: {error}", advice]))) from error


def _authorize_blinded(action: int, table: str | None, column: str | None, *_: str | None) -> int:
    is_hidden = (table in HIDDEN_TABLES and column not in KEY_COLUMNS) or (table, column) in HIDDEN_COLUMNS
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_READ and is_hidden else sqlite3.SQLITE_OK


def create_empty_database() -> bytes:
    with closing(sqlite3.connect(":memory:")) as connection:
        for name in ("schema", *(f"to_format_{version}" for version in range(2, FORMAT + 1))):
            connection.executescript(_read_script(name))
        return connection.serialize()


def _read_script(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text()
